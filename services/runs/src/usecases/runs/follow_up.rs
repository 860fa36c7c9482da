//! Carries out what follows the end of a run, as [`crate::rules::runs::follow_up`] decides it.

use paddock_api::{Result, Time};
use paddock_guard::Write;
use paddock_store::Transaction;
use paddock_trust::RunId;

use crate::{
    rules::{
        issues::Issue,
        queue::{QueueKind, Urgency},
        runs::{
            Run,
            follow_up::{self, FollowUp},
        },
        wakes::Cause,
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
    usecases::{graph, queue, watchdogs},
};

/// Frees the issue of a run that has ended, and queues the next run or tells a person.
pub async fn free_issue<A>(tx: &mut Write<'_, A>, graph: HeldLock<Graph>, run: &Run) -> Result<()> {
    let mut issue = store::issues::lock(tx, graph, run.issue).await?;
    let was_queued = store::queue::remove(tx, issue.held(), run.id).await?;
    if !run.takes_checkout() {
        return after_watchdog(tx, graph, &mut issue, run).await;
    }
    if !was_queued && issue.checkout != Some(run.id) {
        return Ok(());
    }

    let pending = store::issues::pending(tx, issue.id).await?;
    let follow_up = follow_up::apply(&mut issue, run, was_queued, pending, Time::now());
    // If another run has the issue, whatever that one leaves will be checked.
    if let FollowUp::Escalate(need) = follow_up
        && issue.checkout.is_none()
    {
        graph::escalate(tx, &mut issue, need).await?;
    }
    if follow_up.keeps_wakes() {
        let next = requeue(tx, &issue, run, QueueKind::Task).await?;
        link_to_earlier(tx, graph, next, run, follow_up).await?;
    }
    graph::save_for_system(tx, graph, &mut issue).await?;
    queue::drop_stale(tx, graph, &issue).await
}

async fn after_watchdog<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    issue: &mut Locked<Issue>,
    run: &Run,
) -> Result<()> {
    store::watchdogs::recheck_above(tx, graph, vec![issue.id]).await?;
    let follow_up = FollowUp::of(run);
    if !follow_up.keeps_wakes() {
        return Ok(());
    }
    if let FollowUp::Escalate(need) = follow_up {
        return watchdogs::give_up(tx, graph, issue, need, Cause::once(run.id.any())).await;
    }
    let next = requeue(tx, issue, run, QueueKind::Watchdog).await?;
    // An issue's rest does not hold its watchdog back, so the queue must.
    store::queue::delay(
        tx,
        issue.held(),
        next,
        follow_up::retry_time(run, Time::now()),
    )
    .await?;
    link_to_earlier(tx, graph, next, run, follow_up).await
}

/// Queues another run of the same agent, which takes over the wakes of the one that has `ended`.
async fn requeue(
    tx: &mut Transaction,
    issue: &Locked<Issue>,
    ended: &Run,
    kind: QueueKind,
) -> Result<RunId> {
    let next = queue::enqueue(tx, issue, ended.agent, kind, Urgency::Urgent).await?;
    store::wakes::transfer(tx, issue.held(), ended.id, next).await?;
    Ok(next)
}

/// A run that goes on by itself keeps the boundary and the taint of the one that has `ended`.
async fn link_to_earlier(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    next: RunId,
    ended: &Run,
    follow_up: FollowUp,
) -> Result<()> {
    match follow_up {
        FollowUp::Retry => queue::make_retry(tx, graph, next, ended).await,
        FollowUp::Resume => queue::inherit(tx, graph, next, ended).await,
        FollowUp::Nothing | FollowUp::Escalate(_) => Ok(()),
    }
}
