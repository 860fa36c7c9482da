//! The table of runs that wait for a dispatcher. An issue's lock covers its rows.

use std::time::Duration;

use paddock_api::{Result, Time};
use paddock_store::{Conn, In, Proto, Transaction, row, statements};
use paddock_trust::{AgentId, CompanyId, IssueId, RunId};

use super::{
    locks::{Graph, HeldLock, Locked},
    readiness::is_ready,
};
use crate::rules::{
    dispatch::{Offer, ReadyRun},
    issues::{Issue, IssueDetails},
    queue::{QueueKind, QueuedRun, QueuedRuns, Urgency},
    runs::Run,
};

/// A claim that failed, or whose replica died, is tried again after this.
const TAKEN_FOR: Duration = Duration::from_secs(5);

row! {
    struct QueueRow {
        run_id: RunId,
        agent_id: AgentId,
        urgent: bool,
        submitted: bool,
        created_at: Time,
    }

    struct ReadinessRow {
        queued: QueueRow,
        is_ready: bool,
    }

    struct ReadyRow {
        run_id: RunId,
        company_id: CompanyId,
        agent_id: AgentId,
        submitted: bool,
        details: Proto<IssueDetails>,
        repository: String,
        running: u32,
    }
}

statements! {
    /// A number that changes whenever a run may have become ready, or has ended.
    pub fn change_counter() -> Read<i64> {
        "SELECT COALESCE((SELECT MAX(changed_at) FROM graphs), 0)
              + COALESCE((SELECT MAX(woken_at) FROM queue), 0)"
    }

    fn upsert_woken(
        run: RunId,
        company: CompanyId,
        issue: IssueId,
        agent: AgentId,
        is_watchdog: bool,
        urgent: bool,
        now: Time,
    ) -> Write<RunId> {
        "INSERT INTO queue (run_id, company_id, issue_id, agent_id, is_watchdog, urgent,
                            taken_until, created_at, woken_at)
         VALUES ({run}, {company}, {issue}, {agent}, {is_watchdog}, {urgent}, 0, {now}, {now})
         ON CONFLICT (issue_id, agent_id, is_watchdog)
         DO UPDATE SET urgent = queue.urgent OR excluded.urgent, woken_at = excluded.woken_at
         RETURNING run_id"
    }

    fn insert_submitted(
        run: RunId,
        company: CompanyId,
        issue: IssueId,
        agent: AgentId,
        now: Time,
    ) -> Write {
        "INSERT INTO queue (run_id, company_id, issue_id, agent_id, is_watchdog, urgent, submitted,
                            taken_until, created_at, woken_at)
         VALUES ({run}, {company}, {issue}, {agent}, FALSE, FALSE, TRUE, 0, {now}, {now})"
    }

    fn update_not_urgent(issue: IssueId) -> Write {
        "UPDATE queue SET urgent = FALSE WHERE issue_id = {issue}"
    }

    fn update_taken_until(run: RunId, until: Time) -> Write {
        "UPDATE queue SET taken_until = {until} WHERE run_id = {run}"
    }

    fn update_taken(run: RunId, now: Time, until: Time, agent: AgentId, limit: u32) -> Write {
        "UPDATE queue SET taken_until = {until} WHERE run_id = {run} AND taken_until <= {now}
           AND (SELECT COUNT(*) FROM runs WHERE agent_id = {agent} AND lease_expires_at IS NOT NULL)
             + (SELECT COUNT(*) FROM queue WHERE agent_id = {agent} AND taken_until > {now})
             < {limit}"
    }

    fn delete_entry(run: RunId) -> Write {
        "DELETE FROM queue WHERE run_id = {run}"
    }

    fn select_tasks(issue: IssueId) -> Read<QueueRow> {
        "SELECT * FROM queue WHERE issue_id = {issue} AND NOT is_watchdog ORDER BY created_at"
    }

    fn select_tasks_with_readiness(issue: IssueId) -> Read<ReadinessRow> {
        "SELECT q.*, {is_ready} AS is_ready FROM queue q JOIN issues i ON i.id = q.issue_id
         WHERE q.issue_id = {issue} AND NOT q.is_watchdog ORDER BY q.created_at",
        is_ready = is_ready()
    }

    fn select_watchdog_runs(issue: IssueId) -> Read<RunId> {
        "SELECT run_id FROM queue WHERE issue_id = {issue} AND is_watchdog"
    }

    fn select_ready(
        by: Time,
        agent: Option<AgentId>,
        in_companies: In<CompanyId>,
    ) -> Read<ReadyRow> {
        "SELECT head.*,
                (SELECT COUNT(*) FROM runs
                 WHERE agent_id = head.agent_id AND lease_expires_at IS NOT NULL) AS running
         FROM (
             SELECT q.run_id, q.company_id, q.agent_id, q.created_at, q.submitted,
                    i.priority, i.details, i.repository,
                    ROW_NUMBER() OVER (PARTITION BY i.repository, q.agent_id, q.submitted
                                       ORDER BY i.priority, q.created_at) AS place
             FROM queue q JOIN issues i ON i.id = q.issue_id
             WHERE q.taken_until <= {by} AND q.agent_id = COALESCE({agent}, q.agent_id)
               AND q.company_id {in_companies}
               AND (q.submitted OR NOT EXISTS (
                   SELECT 1 FROM pauses p
                   WHERE p.id IN (q.agent_id, q.company_id, i.project_id)
                     AND p.company_id = q.company_id))
               AND (q.is_watchdog OR q.submitted
                    OR (i.checkout_run_id IS NULL AND i.rest_until <= {by} AND {is_ready}))
         ) head
         LEFT JOIN graphs g ON g.company_id = head.company_id
         LEFT JOIN (SELECT company_id, COUNT(*) AS going FROM runs
                    WHERE lease_expires_at IS NOT NULL GROUP BY company_id) c
                ON c.company_id = head.company_id
         WHERE head.place = 1
         ORDER BY COALESCE(c.going, 0), COALESCE(g.served_at, 0), head.priority, head.created_at",
        is_ready = is_ready()
    }
}

impl From<QueueRow> for QueuedRun {
    fn from(row: QueueRow) -> Self {
        Self {
            run: row.run_id,
            agent: row.agent_id,
            urgency: if row.urgent {
                Urgency::Urgent
            } else {
                Urgency::Normal
            },
            submitted: row.submitted,
            created: row.created_at,
        }
    }
}

/// Queues `run`, unless its agent has a queued run of that kind on the issue already. Returns the
/// id of whichever is queued.
pub async fn add_or_merge(
    tx: &mut Transaction,
    _: HeldLock<Issue>,
    run: &Run,
    kind: QueueKind,
    urgency: Urgency,
) -> Result<RunId> {
    let is_watchdog = kind == QueueKind::Watchdog;
    let urgent = urgency == Urgency::Urgent;
    upsert_woken(
        run.id,
        run.company,
        run.issue,
        run.agent,
        is_watchdog,
        urgent,
        run.created,
    )
    .one(tx)
    .await
}

/// Queues a run that a person has submitted.
pub async fn add_submitted(tx: &mut Transaction, _: HeldLock<Issue>, run: &Run) -> Result<()> {
    insert_submitted(run.id, run.company, run.issue, run.agent, Time::now())
        .execute(tx)
        .await?;
    Ok(())
}

/// Has the issue's queued runs wait for its blockers, and for whoever it was handed to.
pub async fn clear_urgency(tx: &mut Transaction, issue: &Locked<Issue>) -> Result<()> {
    update_not_urgent(issue.id).execute(tx).await?;
    Ok(())
}

/// Keeps dispatchers off `run` until a later time.
pub async fn delay(
    tx: &mut Transaction,
    _: HeldLock<Issue>,
    run: RunId,
    until: Time,
) -> Result<()> {
    update_taken_until(run, until).execute(tx).await?;
    Ok(())
}

/// Keeps other dispatchers off the run for a while, and off its place within its agent's `limit`.
/// Returns false if another has it, or if the agent has no place left.
pub async fn take(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    ready: &ReadyRun,
    limit: u32,
    now: Time,
) -> Result<bool> {
    let update = update_taken(ready.run, now, now + TAKEN_FOR, ready.agent, limit);
    Ok(update.execute(tx).await? > 0)
}

/// Returns whether the run was queued.
pub async fn remove(tx: &mut Transaction, _: HeldLock<Issue>, run: RunId) -> Result<bool> {
    Ok(delete_entry(run).execute(tx).await? == 1)
}

/// The queued runs that would check the issue out, oldest first.
pub async fn tasks_of(conn: &mut Conn, issue: IssueId) -> Result<Vec<QueuedRun>> {
    let rows = select_tasks(issue).all(conn).await?;
    Ok(rows.into_iter().map(QueuedRun::from).collect())
}

/// As [`tasks_of`], divided by whether they are ready.
pub async fn tasks_by_readiness(conn: &mut Conn, issue: IssueId) -> Result<QueuedRuns> {
    let mut runs = QueuedRuns::default();
    for row in select_tasks_with_readiness(issue).all(conn).await? {
        if row.is_ready {
            runs.ready.push(row.queued.into());
        } else {
            runs.waiting.push(row.queued.into());
        }
    }
    Ok(runs)
}

/// The queued runs of the issue's watchdog.
pub async fn watchdog_runs_of(conn: &mut Conn, issue: IssueId) -> Result<Vec<RunId>> {
    select_watchdog_runs(issue).all(conn).await
}

/// The first run of each agent that could start by the time `by`, in the order of dispatch.
///
/// The company with the fewest runs going comes first, and of equals, the one that has waited
/// longest. Within a company, priority decides, and then age.
pub async fn ready(conn: &mut Conn, offer: &Offer<'_>, by: Time) -> Result<Vec<ReadyRun>> {
    let companies = In(offer.companies.iter().copied().collect());
    let rows = select_ready(by, offer.own_agent, companies)
        .all(conn)
        .await?;
    let runs = rows.into_iter().map(|row| ReadyRun {
        run: row.run_id,
        company: row.company_id,
        agent: row.agent_id,
        submitted: row.submitted,
        contained: row.details.0.contained,
        repository: row.repository,
        running: row.running,
    });
    Ok(runs.collect())
}
