//! Makes sure that every issue that an agent owns has a next step, or a person who has been told.
//!
//! Whatever changes an issue, its blockers or its cards sets its `check_at`. So a sweep reads only
//! those issues, and any number of replicas can sweep: each judges afresh, under the graph's lock.

use paddock_api::{
    Result, Time,
    runs::{IssueStatus, Need, StopReason, WakeReason},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Transaction};
use paddock_trust::{AgentId, IssueId, RunId, table::Upkeep};

use super::{cards, context::Context, graph, issues, queue, runs, wakes};
use crate::{
    rules::{
        issues::{
            Issue, IssueRef,
            liveness::{self, LivenessAction, UNCLAIMED_AFTER},
        },
        queue::{QueueKind, Urgency},
        wakes::{Cause, NewWake},
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
};

const ISSUES_PER_ROUND: u32 = 200;
/// Few, since the company's other changes wait meanwhile.
const ISSUES_PER_COMMIT: usize = 10;

/// Checks every issue that is due.
pub async fn check_due(context: &Context) -> Result<()> {
    loop {
        let due_by = Time::now();
        let due = store::issues::due_for_check(
            &mut context.background_reader(),
            due_by,
            ISSUES_PER_ROUND,
        )
        .await?;
        if due.is_empty() {
            return Ok(());
        }
        // A card that was made before any of these fell due is a next step.
        cards::catch_up(context).await?;
        let permit = context.upkeep_permit().await?;
        for of_one_company in due.chunk_by(|a, b| a.company == b.company) {
            for issues in of_one_company.chunks(ISSUES_PER_COMMIT) {
                check_together(context, &permit, issues, due_by).await?;
            }
        }
        context.work.notify();
        if due.len() < ISSUES_PER_ROUND as usize {
            return Ok(());
        }
    }
}

/// Checks some issues of one company in one transaction.
async fn check_together(
    context: &Context,
    permit: &Permit<Upkeep>,
    issues: &[IssueRef],
    due_by: Time,
) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    let graph = store::graphs::lock(&mut tx, issues[0].company).await?;
    let mut runs_to_cancel = Vec::new();
    for issue in issues {
        runs_to_cancel.extend(check(&mut tx, graph, issue.id, due_by).await?);
    }
    tx.commit().await?;
    for run in runs_to_cancel {
        runs::ending::end_if(context, run, |_| Some(StopReason::Cancelled)).await?;
    }
    Ok(())
}

/// Checks one issue, and returns a run that must be cancelled because the issue has been.
async fn check(
    tx: &mut Write<'_, Upkeep>,
    graph: HeldLock<Graph>,
    id: IssueId,
    due_by: Time,
) -> Result<Option<RunId>> {
    let mut issue = store::issues::lock(tx, graph, id).await?;
    // Another replica has checked it, or it has changed again, since the list was read.
    if issue.check_at.is_none_or(|due| due > due_by) {
        return Ok(None);
    }
    issue.check_at = None;

    for blocker in store::blockers::take_closings(tx, graph, id).await? {
        if let Some(blocker) = store::issues::find(tx, blocker).await? {
            graph::tell_dependent(tx, graph, &mut issue, &blocker).await?;
        }
    }
    store::watchdogs::recheck_above(tx, graph, vec![id]).await?;

    let situation = issues::read::situation(tx, id).await?;
    let mut recovering_agent = None;
    match liveness::apply(&mut issue, &situation)? {
        LivenessAction::Nothing => {}
        LivenessAction::WatchQueue { agent, ready_since } => {
            watch_queue(tx, &mut issue, agent, ready_since).await?
        }
        LivenessAction::Recover(agent) => recovering_agent = Some(agent),
        LivenessAction::Escalate(need) => graph::escalate(tx, &mut issue, need).await?,
    }
    if issue.state() != issue.saved || recovering_agent.is_some() {
        graph::save_for_system(tx, graph, &mut issue).await?;
    } else {
        store::issues::save(tx, &issue).await?;
    }
    if let Some(agent) = recovering_agent {
        recover(tx, graph, &issue, agent).await?;
    }
    dispatched_run_on_cancelled(tx, &issue).await
}

/// Hands the issue to a person if its run has been ready for too long, and else has it checked
/// again then. A long queue is fine, as long as something is working through the agent's runs.
async fn watch_queue(
    conn: &mut Conn,
    issue: &mut Issue,
    agent: AgentId,
    ready_since: Time,
) -> Result<()> {
    let now = Time::now();
    let mut deadline = ready_since + UNCLAIMED_AFTER;
    if deadline <= now
        && let Some(last_running) = store::runs::last_running(conn, agent).await?
    {
        deadline = deadline.max(last_running + UNCLAIMED_AFTER);
    }
    if deadline <= now {
        return graph::escalate(conn, issue, Need::Unclaimed).await;
    }
    issue.check_at = Some(deadline);
    Ok(())
}

/// Wakes the agent once more. The new run keeps the boundary and the taint of its last one.
async fn recover(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &Locked<Issue>,
    agent: AgentId,
) -> Result<()> {
    let wake = NewWake {
        agent: Some(agent),
        reason: WakeReason::IssueAssignmentRecovery,
        cause: Cause::change(issue),
    };
    wakes::record(tx, issue, wake).await?;
    if let Some(last) = store::runs::last_started(tx, issue.id, agent).await? {
        let next = queue::enqueue(tx, issue, agent, QueueKind::Task, Urgency::Urgent).await?;
        queue::inherit(tx, graph, next, &last).await?;
    }
    Ok(())
}

/// The dispatched run that is still working on the issue although that was cancelled, if any.
async fn dispatched_run_on_cancelled(conn: &mut Conn, issue: &Issue) -> Result<Option<RunId>> {
    let Some(id) = issue.checkout else {
        return Ok(None);
    };
    if issue.status != IssueStatus::Cancelled {
        return Ok(None);
    }
    let run = store::runs::find(conn, id).await?;
    Ok(run.filter(|run| run.details.woken).map(|run| run.id))
}
