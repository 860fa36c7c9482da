//! The table of comments.

use paddock_api::{
    Result, Time,
    runs::{Comment, Promotion},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{Json, Page, Row, Select, sql};
use paddock_trust::{Actor, AnyId, Standing, table::ReadIssue};

use super::{rules::Issue, wakes};

/// Adds the caller's comment to a locked issue, and wakes its assignee.
pub async fn add<A>(
    tx: &mut Write<'_, A>,
    id: AnyId,
    issue: &Issue,
    body: &Stamped,
    promoted_from: Option<AnyId>,
) -> Result<Comment> {
    let permit = tx.permit();
    permit.concerns(id);
    let insert = "
        INSERT INTO comments (id, issue_id, body, author, artifact_id, created_at) VALUES ($1, $2, $3, $4, $5, $6) RETURNING *";
    let row =
        sql!(insert, id, issue.id, body, Json(permit.actor()), promoted_from, Time::now()).one(tx).await?;
    wakes::commented(tx, issue, id).await?;
    message(&row, permit.standing())
}

pub async fn list(permit: &Permit<ReadIssue>, size: i32, token: &str) -> Result<Page<Comment>> {
    Select::new(sql!("SELECT * FROM comments WHERE TRUE"))
        .filter("issue_id = ?", Some(permit.action().0))
        .page(&mut permit.reader(), size, token, |row| message(row, permit.standing()).map(Some))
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
