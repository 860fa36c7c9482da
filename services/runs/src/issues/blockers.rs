//! The table of blockers. Only `done` resolves an edge. Whoever changes it holds the graph's lock.

use paddock_api::{Error, Result, Time, runs::Outcome};
use paddock_store::{Conn, sql};
use paddock_trust::{IssueId, Reason};

use super::{rules::Issue, store};

const MAX_OPEN: usize = 200;

/// Whether the edge is new.
pub async fn add(tx: &mut Conn, issue: IssueId, blocker: IssueId) -> Result<bool> {
    let reaches = "
        WITH RECURSIVE awaited (id) AS (
            SELECT id FROM issues WHERE id = $2
            UNION
            SELECT b.blocker_id FROM blockers b JOIN awaited ON b.issue_id = awaited.id
        )
        SELECT id FROM awaited WHERE id = $1";
    if sql!(reaches, issue, blocker).optional(tx).await?.is_some() {
        return Err(Error::plain(Reason::BlockerCycle));
    }
    let insert = "INSERT INTO blockers (issue_id, blocker_id) SELECT $1, id FROM issues WHERE id = $2 ON CONFLICT DO NOTHING";
    let is_new = sql!(insert, issue, blocker).execute(tx).await? == 1;
    let count = "SELECT COUNT(*) AS open FROM blockers b JOIN issues i ON i.id = b.blocker_id WHERE b.issue_id = $1 AND i.status <> 'done'";
    if sql!(count, issue).one(tx).await?.get::<u32>("open")? as usize > MAX_OPEN {
        return Err(Error::too_large("blockers", MAX_OPEN, "that are not done"));
    }
    Ok(is_new)
}

pub async fn remove(tx: &mut Conn, issue: IssueId, blocker: IssueId) -> Result<()> {
    let removed = sql!("DELETE FROM blockers WHERE issue_id = $1 AND blocker_id = $2", issue, blocker)
        .execute(tx)
        .await?;
    if removed == 0 { Err(Error::not_found("blocker of that issue")) } else { Ok(()) }
}

pub async fn unresolved(conn: &mut Conn, issue: IssueId) -> Result<Vec<Issue>> {
    let query = "
        SELECT i.* FROM blockers b JOIN issues i ON i.id = b.blocker_id
        WHERE b.issue_id = $1 AND i.status <> 'done' ORDER BY i.created_at";
    sql!(query, issue).all(conn).await?.iter().map(store::read).collect()
}

/// The latest to be done, oldest first.
pub async fn resolved(conn: &mut Conn, issue: IssueId) -> Result<Vec<Outcome>> {
    let query = "
        SELECT i.* FROM blockers b JOIN issues i ON i.id = b.blocker_id
        WHERE b.issue_id = $1 AND i.status = 'done' ORDER BY i.created_at DESC LIMIT 200";
    sql!(query, issue).all(conn).await?.iter().rev().map(|row| Ok(store::read(row)?.outcome())).collect()
}

/// Has each open issue that waits for `blocker` looked at again, and gives them.
pub async fn stir_dependents(tx: &mut Conn, blocker: IssueId) -> Result<Vec<IssueId>> {
    let update = "
        UPDATE issues SET check_at = $2
        WHERE id IN (SELECT issue_id FROM blockers WHERE blocker_id = $1) AND status NOT IN ('done', 'cancelled') RETURNING id";
    sql!(update, blocker, Time::now()).all(tx).await?.iter().map(|row| row.parse("id")).collect()
}
