//! Makes sure that every issue that an agent owns has a next step, or a person who has been told.
//!
//! Whatever changes an issue, its blockers or its cards sets its `check_at`. So a sweep reads only those, and any
//! number of replicas can sweep: each issue is judged afresh, under the graph's lock.

use std::time::Duration;

use paddock_api::{
    Result, Time,
    runs::{IssueStatus, Need, NextStep, StopReason, WakeReason},
};
use paddock_guard::Write;
use paddock_store::{Row, sql};
use paddock_trust::{CompanyId, IssueId, RunId, table::Upkeep};

use super::{
    blockers,
    graph::{self, By},
    pace::HELD,
    rules::{Issue, Waits},
    situation::Facts,
    store,
    wakes::{self, Cause},
};
use crate::{RunsServer, dispatch::queue, runs, watchdog};

const BATCH: i64 = 200;
/// Few, since the company's other changes wait meanwhile.
const PER_COMMIT: usize = 10;
/// How long a run may be ready while no run of its agent starts.
const UNCLAIMED_AFTER: Duration = Duration::from_secs(60 * 60);

impl RunsServer {
    pub(crate) async fn check_liveness(&self) -> Result<()> {
        loop {
            let due_by = Time::now();
            let due =
                "SELECT id, company_id FROM issues WHERE check_at <= $1 ORDER BY check_at LIMIT $2";
            let due = sql!(due, due_by, BATCH)
                .all(&mut self.guard.facts())
                .await?;
            if due.is_empty() {
                return Ok(());
            }
            // A card that was made before any of these fell due is a next step.
            self.catch_up_on_cards().await?;
            let permit = self.upkeep().await?;
            let company = |row: &Row| row.parse::<CompanyId>("company_id").ok();
            for rows in due
                .chunk_by(|a, b| company(a) == company(b))
                .flat_map(|rows| rows.chunks(PER_COMMIT))
            {
                let mut tx = permit.write().await?;
                let mut evicted = Vec::new();
                graph::lock(&mut tx, rows[0].parse("company_id")?).await?;
                for row in rows {
                    evicted.extend(check(&mut tx, row.parse("id")?, due_by).await?);
                }
                tx.commit().await?;
                for run in evicted {
                    self.end_by_itself(run, |_| Some(StopReason::Cancelled))
                        .await?;
                }
            }
            self.work.ring();
            if due.len() < BATCH as usize {
                return Ok(());
            }
        }
    }
}

/// Gives a dispatched run that is still working on the issue although it was cancelled.
async fn check(tx: &mut Write<'_, Upkeep>, id: IssueId, due_by: Time) -> Result<Option<RunId>> {
    let mut issue = store::lock(tx, id).await?;
    if issue.check_at.take_if(|due| *due <= due_by).is_none() {
        return Ok(None);
    }
    for blocker in blockers::take_closings(tx, id).await? {
        if let Some(blocker) = store::find(tx, blocker).await? {
            graph::tell_dependent(tx, &mut issue, &blocker).await?;
        }
    }
    watchdog::stir(tx, vec![id]).await?;
    let facts = Facts::of(tx, &issue).await?;
    if facts.has_moving_blocker() {
        issue.note_blocker_moving();
    }
    issue.drop_idle_status(Waits {
        blockers: !facts.blockers.is_empty(),
        cards: facts.cards > 0,
    });

    let mut recover = None;
    match facts.next_step(&issue) {
        NextStep::NoneNeeded | NextStep::Running | NextStep::Person => {}
        NextStep::Queued => watch_queue(tx, &mut issue, &facts).await?,
        _ if issue.rest_until == HELD && facts.wanting_to_run(&issue).is_some() => {
            graph::escalate(tx, &mut issue, Need::NoProgress).await?
        }
        NextStep::Stranded
            if issue.borrowed && facts.blockers.is_empty() && issue.helper().is_none() =>
        {
            issue.assign(None)?;
        }
        NextStep::Stranded => {
            match issue
                .helper()
                .or(issue.assignee)
                .filter(|_| !issue.details.pace.recovered && facts.blockers.is_empty())
            {
                Some(agent) => (issue.details.pace.recovered, recover) = (true, Some(agent)),
                None => {
                    let need = if facts.blockers.is_empty() {
                        Need::Stranded
                    } else {
                        Need::BlockerStalled
                    };
                    graph::escalate(tx, &mut issue, need).await?;
                }
            }
        }
        _ => {}
    }
    if issue.mark() != issue.before || recover.is_some() {
        graph::save(tx, &mut issue, By::System).await?;
    } else {
        store::save(tx, &issue).await?;
    }
    if let Some(agent) = recover {
        wakes::tell(
            tx,
            &issue,
            Some(agent),
            WakeReason::IssueAssignmentRecovery,
            Cause::change(&issue),
        )
        .await?;
        if let Some(last) = runs::store::last_started(tx, id, agent).await? {
            let next = queue::join(tx, &issue, agent, false, true).await?;
            queue::inherit(tx, next, &last, false).await?;
        }
    }
    match issue
        .checkout
        .filter(|_| issue.status == IssueStatus::Cancelled)
    {
        Some(run) => Ok(runs::store::find_any(tx, run)
            .await?
            .filter(|run| run.details.woken)
            .map(|run| run.id)),
        None => Ok(None),
    }
}

/// A long queue is no fault, as long as something is working through it.
async fn watch_queue(tx: &mut Write<'_, Upkeep>, issue: &mut Issue, facts: &Facts) -> Result<()> {
    let Some(entry) = facts
        .wanting_to_run(issue)
        .filter(|_| !issue.is_for_person())
    else {
        return Ok(());
    };
    let now = Time::now();
    let mut since = entry.created.max(issue.rest_until).max(issue.updated);
    if since + UNCLAIMED_AFTER <= now {
        since = since.max(runs::store::last_seen(tx, entry.agent).await?);
    }
    if since + UNCLAIMED_AFTER <= now {
        return graph::escalate(tx, issue, Need::Unclaimed).await;
    }
    issue.check_at = Some(since + UNCLAIMED_AFTER);
    Ok(())
}
