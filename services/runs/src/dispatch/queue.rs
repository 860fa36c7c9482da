//! The table of runs that wakes have queued. Each agent has at most one on an issue, and its wakes merge into that.

use paddock_api::{Result, Time, common::RunKind, runs::StopReason};
use paddock_guard::Write;
use paddock_store::{Conn, Row, sql};
use paddock_trust::{AgentId, IssueId, RunId};

use crate::{
    issues::{graph::SYSTEM, rules::Issue, wakes},
    runs::{self, rules::Run},
};

/// A number that changes whenever a run may have become ready, or has ended.
pub const LAST_CHANGE: &str = "
    SELECT COALESCE((SELECT MAX(changed_at) FROM graphs), 0) + COALESCE((SELECT MAX(woken_at) FROM queue), 0) AS value";

pub struct Entry {
    pub run: RunId,
    pub agent: AgentId,
    pub urgent: bool,
    pub submitted: bool,
    pub created: Time,
}

fn read(row: &Row) -> Result<Entry> {
    Ok(Entry {
        run: row.parse("run_id")?,
        agent: row.parse("agent_id")?,
        urgent: row.get("urgent")?,
        submitted: row.get("submitted")?,
        created: row.get("created_at")?,
    })
}

/// Those that would check the issue out.
pub async fn of_issue(conn: &mut Conn, issue: IssueId) -> Result<Vec<Entry>> {
    let query = sql!(
        "SELECT * FROM queue WHERE issue_id = $1 AND NOT is_watchdog ORDER BY created_at",
        issue
    );
    query.all(conn).await?.iter().map(read).collect()
}

/// The agent's queued run on a locked issue, which is made if there is none.
pub async fn join(
    tx: &mut Conn,
    issue: &Issue,
    agent: AgentId,
    is_watchdog: bool,
    urgent: bool,
) -> Result<RunId> {
    let mut run = Run::queued(issue.company, (issue.id, issue.project), agent, SYSTEM);
    let upsert = "
        INSERT INTO queue (run_id, company_id, issue_id, agent_id, is_watchdog, urgent, taken_until, created_at, woken_at)
        VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $7)
        ON CONFLICT (issue_id, agent_id, is_watchdog) DO UPDATE SET urgent = queue.urgent OR excluded.urgent, woken_at = excluded.woken_at
        RETURNING run_id";
    let id = sql!(
        upsert,
        run.id,
        issue.company,
        issue.id,
        agent,
        is_watchdog,
        urgent,
        run.created
    )
    .one(tx)
    .await?
    .parse("run_id")?;
    if id == run.id {
        run.kind = if is_watchdog {
            RunKind::Watchdog
        } else {
            RunKind::Task
        };
        run.details.woken = true;
        runs::store::insert(tx, &run).await?;
    }
    sql!(
        "UPDATE issues SET check_at = $2 WHERE id = $1",
        issue.id,
        run.created
    )
    .execute(tx)
    .await?;
    Ok(id)
}

pub async fn add_submitted(tx: &mut Conn, run: &Run) -> Result<()> {
    let insert = "
        INSERT INTO queue (run_id, company_id, issue_id, agent_id, is_watchdog, urgent, submitted, taken_until, created_at, woken_at)
        VALUES ($1, $2, $3, $4, FALSE, FALSE, TRUE, 0, $5, $5)";
    sql!(
        insert,
        run.id,
        run.company,
        run.issue,
        run.agent,
        Time::now()
    )
    .execute(tx)
    .await
    .map(drop)
}

pub async fn let_wait(tx: &mut Conn, issue: IssueId) -> Result<()> {
    sql!("UPDATE queue SET urgent = FALSE WHERE issue_id = $1", issue)
        .execute(tx)
        .await
        .map(drop)
}

pub async fn put_off(tx: &mut Conn, run: RunId, until: Time) -> Result<()> {
    sql!(
        "UPDATE queue SET taken_until = $2 WHERE run_id = $1",
        run,
        until
    )
    .execute(tx)
    .await
    .map(drop)
}

/// Whether it was there.
pub async fn remove(tx: &mut Conn, run: RunId) -> Result<bool> {
    Ok(sql!("DELETE FROM queue WHERE run_id = $1", run)
        .execute(tx)
        .await?
        == 1)
}

/// Ends a queued run that is no longer needed. It has no grant, and can now get none that counts.
pub async fn supersede<A>(tx: &mut Write<'_, A>, id: RunId) -> Result<Run> {
    remove(tx, id).await?;
    let mut run = runs::store::lock(tx, id).await?;
    run.end(Some(StopReason::Superseded), Time::now());
    runs::store::save(tx, &run).await.map(|()| run)
}

/// Those of agents that have no more to do with the issue.
pub async fn drop_stale<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    for entry in of_issue(tx, issue.id).await? {
        if !issue.is_active()
            || !(entry.submitted || [issue.assignee, issue.helper()].contains(&Some(entry.agent)))
        {
            supersede(tx, entry.run).await?;
        }
    }
    Ok(())
}

/// Takes a run that is starting off the queue. One that was started by hand takes over its agent's wakes.
pub async fn start<A>(tx: &mut Write<'_, A>, run: &Run) -> Result<()> {
    if remove(tx, run.id).await? || !run.takes_checkout() {
        return Ok(());
    }
    for entry in of_issue(tx, run.issue)
        .await?
        .into_iter()
        .filter(|entry| entry.agent == run.agent)
    {
        wakes::hand_on(tx, entry.run, run.id).await?;
        supersede(tx, entry.run).await?;
    }
    Ok(())
}

/// Has a queued run keep the boundary and taint of `from`, and with `is_retry`, follow it as its next attempt.
pub async fn inherit<A>(
    tx: &mut Write<'_, A>,
    id: RunId,
    from: &Run,
    is_retry: bool,
) -> Result<()> {
    let mut run = runs::store::lock(tx, id).await?;
    run.inherit(from);
    if is_retry {
        run.retry_of = Some(from.id);
        run.details.attempt = from.details.attempt + 1;
    }
    runs::store::save(tx, &run).await
}
