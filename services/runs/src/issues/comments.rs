//! The table of comments.

use paddock_api::{
    Result, Time,
    runs::{Comment, ListCommentsRequest, Promotion, WakeReason},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{Conn, Json, Page, Row, Select, sql};
use paddock_trust::{Actor, AnyId, IssueId, Standing, table::ReadIssue};

use super::{
    rules::Issue,
    store,
    wakes::{self, Cause},
};

/// Adds the caller's comment to a locked issue, and wakes its assignee.
pub async fn add<A>(
    tx: &mut Write<'_, A>,
    id: AnyId,
    issue: &mut Issue,
    body: &Stamped,
    promoted_from: Option<AnyId>,
) -> Result<Option<Comment>> {
    let (permit, caller) = (tx.permit(), tx.permit().standing());
    permit.concerns(id);
    let row = insert(tx, id, issue.id, (permit.actor(), body), promoted_from).await?;
    if caller.is_person() {
        issue.note_person();
        store::save(tx, issue).await?;
    }
    // An agent's own comment does not wake it, whichever of its runs wrote it.
    if caller.agent() != issue.assignee {
        wakes::assignee(tx, issue, WakeReason::IssueCommented, Cause::once(id)).await?;
    }
    row.map(|row| message(&row, caller)).transpose()
}

/// `None` if there is a comment with that id already.
pub async fn insert(
    tx: &mut Conn,
    id: AnyId,
    issue: IssueId,
    (author, body): (Actor, &Stamped),
    promoted_from: Option<AnyId>,
) -> Result<Option<Row>> {
    let insert = "
        INSERT INTO comments (id, issue_id, body, author, artifact_id, created_at) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT DO NOTHING RETURNING *";
    sql!(insert, id, issue, body, Json(author), promoted_from, Time::now()).optional(tx).await
}

pub async fn list(permit: &Permit<ReadIssue>, request: &ListCommentsRequest) -> Result<Page<Comment>> {
    Select::new(sql!("SELECT * FROM comments WHERE TRUE"))
        .filter("issue_id = ?", Some(permit.action().0))
        .newest_first(request.newest_first)
        .page(&mut permit.reader(), request.page_size, &request.page_token, |row| {
            message(row, permit.standing()).map(Some)
        })
        .await
}

fn message(row: &Row, reader: &Standing) -> Result<Comment> {
    Ok(Comment {
        id: row.get("id")?,
        issue_id: row.get("issue_id")?,
        body: row.get::<Stamped>("body")?.text(reader)?,
        author: Some(row.json::<Actor>("author")?.into()),
        create_time: row.timestamp("created_at")?,
        promotion: row.maybe("artifact_id")?.map(|artifact_id| Promotion { artifact_id }),
    })
}
