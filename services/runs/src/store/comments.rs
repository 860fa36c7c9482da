//! The table of comments.

use paddock_api::{Result, Time, runs as pb};
use paddock_guard::{Permit, Stamped};
use paddock_store::{
    Conn, Json, ListQuery, Page, PageRequest, Transaction, Values, check_lists, list::equals, row,
    statements,
};
use paddock_trust::{Actor, AnyId, Id, IssueId, table::ReadIssue};

use super::locks::HeldLock;
use crate::rules::{comments::Comment, issues::Issue};

row! {
    struct CommentRow {
        id: AnyId,
        issue_id: IssueId,
        body: Stamped,
        author: Json<Actor>,
        artifact_id: Option<AnyId>,
        created_at: Time,
    }
}

statements! {
    fn insert_comments(rows: Values<CommentRow>) -> Write {
        "INSERT INTO comments {rows}"
    }

    fn select_id(id: AnyId) -> Read<AnyId> {
        "SELECT id FROM comments WHERE id = {id}"
    }
}

/// Stores a comment, together with the transaction's next query.
pub fn insert(tx: &mut Transaction, _: HeldLock<Issue>, comment: Comment) -> Result<()> {
    let row = CommentRow {
        id: comment.id,
        issue_id: comment.issue,
        body: comment.body,
        author: Json(comment.author),
        artifact_id: comment.artifact,
        created_at: comment.created,
    };
    insert_comments(Values(vec![row])).defer(tx)
}

pub async fn exists(conn: &mut Conn, id: AnyId) -> Result<bool> {
    Ok(select_id(id).optional(conn).await?.is_some())
}

/// One page of the comments on the permit's issue.
pub async fn list(
    permit: &Permit<ReadIssue>,
    newest_first: bool,
    page: PageRequest<'_>,
) -> Result<Page<pb::Comment>> {
    let list = comments_on(permit.action().0).newest_first(newest_first);
    list.page(&mut permit.reader(), page, |row| {
        let comment = Comment {
            id: row.id,
            issue: row.issue_id,
            author: row.author.0,
            body: row.body,
            artifact: row.artifact_id,
            created: row.created_at,
        };
        comment.message(permit.text_reader()).map(Some)
    })
    .await
}

fn comments_on(issue: IssueId) -> ListQuery<CommentRow> {
    ListQuery::table("comments").filter(equals("issue_id", issue))
}

check_lists!(comments_on(Id::generate()));
