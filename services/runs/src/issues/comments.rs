//! The table of comments.

use paddock_api::{
    Result, Time,
    runs::{Comment, ListCommentsRequest, Promotion, WakeReason},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{Conn, Json, Page, Query, Row, Select, sql};
use paddock_trust::{Actor, AnyId, IssueId, Reader, table::ReadIssue};

use super::{
    rules::Issue,
    store,
    wakes::{self, Cause},
};

/// A comment as it is stored.
pub struct Record {
    pub id: AnyId,
    pub issue: IssueId,
    pub author: Actor,
    pub body: Stamped,
    /// The artifact that it is a promoted copy of.
    pub artifact: Option<AnyId>,
    pub created: Time,
}

/// Adds the caller's comment to a locked issue, and wakes its assignee.
pub async fn add<A>(
    tx: &mut Write<'_, A>,
    id: AnyId,
    issue: &mut Issue,
    body: Stamped,
    artifact: Option<AnyId>,
) -> Result<Option<Comment>> {
    let permit = tx.permit();
    let caller = tx.permit().standing();
    permit.concerns(id);
    let record = Record {
        id,
        issue: issue.id,
        author: permit.actor(),
        body,
        artifact,
        created: Time::now(),
    };
    insert(tx, &record)?;
    // An agent's own comment does not wake it, whichever of its runs wrote it.
    let wakes_assignee = issue.assignee.is_some() && caller.agent() != issue.assignee;
    let driver_before = issue.details.driving_run.clone();
    if wakes_assignee {
        issue.note_driver(caller);
    }
    if caller.is_person() {
        issue.note_person();
    }
    if caller.is_person() || issue.details.driving_run != driver_before {
        store::save(tx, issue).await?;
    }
    if wakes_assignee {
        wakes::assignee(tx, issue, WakeReason::IssueCommented, Cause::once(id)).await?;
    }
    record.message(permit.text_reader()).map(Some)
}

pub fn insert(
    tx: &mut Conn,
    Record {
        id,
        issue,
        author,
        body,
        artifact,
        created,
    }: &Record,
) -> Result<()> {
    let row = [
        (*id).into(),
        (*issue).into(),
        body.into(),
        Json(author).into(),
        (*artifact).into(),
        (*created).into(),
    ];
    Query::with_rows(
        "INSERT INTO comments (id, issue_id, body, author, artifact_id, created_at) VALUES ?",
        vec![row],
    )
    .defer(tx)
}

pub async fn exists(conn: &mut Conn, id: AnyId) -> Result<bool> {
    Ok(sql!("SELECT id FROM comments WHERE id = $1", id)
        .optional(conn)
        .await?
        .is_some())
}

pub async fn list(
    permit: &Permit<ReadIssue>,
    request: &ListCommentsRequest,
) -> Result<Page<Comment>> {
    Select::new(sql!("SELECT * FROM comments WHERE TRUE"))
        .filter("issue_id = ?", Some(permit.action().0))
        .newest_first(request.newest_first)
        .page(
            &mut permit.reader(),
            request.page_size,
            &request.page_token,
            |row| read(row)?.message(permit.text_reader()).map(Some),
        )
        .await
}

fn read(row: &Row) -> Result<Record> {
    Ok(Record {
        id: row.parse("id")?,
        issue: row.parse("issue_id")?,
        author: row.json("author")?,
        body: row.get("body")?,
        artifact: row.maybe_parse("artifact_id")?,
        created: row.get("created_at")?,
    })
}

impl Record {
    fn message(&self, reader: Reader<'_>) -> Result<Comment> {
        Ok(Comment {
            id: self.id.to_string(),
            issue_id: self.issue.to_string(),
            body: self.body.text(reader)?,
            author: Some(self.author.into()),
            create_time: Some(self.created.into()),
            promotion: self.artifact.map(|id| Promotion {
                artifact_id: id.to_string(),
            }),
        })
    }
}
