//! The table of watchdogs. The graph's lock covers it.

use paddock_api::{Result, Time};
use paddock_guard::Stamped;
use paddock_store::{Conn, Row, sql};
use paddock_trust::{AgentId, IssueId, RunId};

use crate::issues::pace::HELD;

pub struct Watchdog {
    pub agent: AgentId,
    pub instructions: Stamped,
    pub set: Time,
}

pub async fn get(conn: &mut Conn, issue: IssueId) -> Result<Option<Watchdog>> {
    let read = |row: Row| {
        Ok(Watchdog {
            agent: row.parse("agent_id")?,
            instructions: row.get("instructions")?,
            set: row.get("set_at")?,
        })
    };
    sql!("SELECT * FROM watchdogs WHERE issue_id = $1", issue)
        .optional(conn)
        .await?
        .map(read)
        .transpose()
}

pub async fn replace(tx: &mut Conn, issue: IssueId, watchdog: Option<Watchdog>) -> Result<()> {
    sql!("DELETE FROM watchdogs WHERE issue_id = $1", issue)
        .execute(tx)
        .await?;
    let Some(Watchdog {
        agent,
        instructions,
        set,
    }) = watchdog
    else {
        return Ok(());
    };
    let insert = "INSERT INTO watchdogs (issue_id, agent_id, instructions, set_at, check_at) VALUES ($1, $2, $3, $4, $4)";
    sql!(insert, issue, agent, &instructions, set)
        .execute(tx)
        .await
        .map(drop)
}

pub async fn queued(conn: &mut Conn, issue: IssueId) -> Result<Vec<RunId>> {
    let query = sql!(
        "SELECT run_id FROM queue WHERE issue_id = $1 AND is_watchdog",
        issue
    );
    query
        .all(conn)
        .await?
        .iter()
        .map(|row| row.parse("run_id"))
        .collect()
}

/// Whether anything in the subtree is running, will run by itself, or is still to be looked at.
pub async fn is_moving(conn: &mut Conn, root: IssueId) -> Result<bool> {
    let query = "
        SELECT i.id FROM subtrees s JOIN issues i ON i.id = s.issue_id
        WHERE s.root_id = $1 AND (
            i.check_at <= $2
            OR EXISTS (SELECT 1 FROM runs r WHERE r.issue_id = i.id AND r.lease_expires_at IS NOT NULL)
            OR (i.rest_until <> $3 AND EXISTS (
                SELECT 1 FROM queue q WHERE q.issue_id = i.id AND NOT q.is_watchdog AND (q.urgent OR NOT i.handed_on AND NOT EXISTS (
                    SELECT 1 FROM blockers b JOIN issues x ON x.id = b.blocker_id WHERE b.issue_id = i.id AND x.status <> 'done')))))
        LIMIT 1";
    Ok(sql!(query, root, Time::now(), HELD)
        .optional(conn)
        .await?
        .is_some())
}
