//! Puts runs on the queue, and takes them off it.

use paddock_api::{Result, Time, common::RunKind, runs::StopReason};
use paddock_store::Transaction;
use paddock_trust::{Actor, AgentId, RunId};

use crate::{
    rules::{
        issues::Issue,
        queue::{QueueKind, Urgency},
        runs::Run,
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
};

/// Returns the agent's queued run on the issue, which is made if there is none.
pub async fn enqueue(
    tx: &mut Transaction,
    issue: &Locked<Issue>,
    agent: AgentId,
    kind: QueueKind,
    urgency: Urgency,
) -> Result<RunId> {
    let mut run = Run::queued(issue.scope(), agent, Actor::SYSTEM, Time::now());
    run.details.woken = true;
    if kind == QueueKind::Watchdog {
        run.kind = RunKind::Watchdog;
    }
    let queued = store::queue::add_or_merge(tx, issue.held(), &run, kind, urgency).await?;
    if queued == run.id {
        store::runs::insert(tx, &run).await?;
    }
    store::issues::schedule_check(tx, issue, run.created).await?;
    Ok(queued)
}

/// Ends a queued run that is not needed. It has no grant, and can get none that counts afterwards.
pub async fn supersede(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &Locked<Issue>,
    id: RunId,
) -> Result<()> {
    store::queue::remove(tx, issue.held(), id).await?;
    let mut run = store::runs::lock(tx, graph, id).await?;
    run.end(Some(StopReason::Superseded), Time::now());
    store::runs::save(tx, &run).await
}

/// Has `run` take over the wakes of the `queued` run, which is ended.
pub async fn replace(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &Locked<Issue>,
    queued: RunId,
    run: &Run,
) -> Result<()> {
    store::wakes::transfer(tx, issue.held(), queued, run.id).await?;
    supersede(tx, graph, issue, queued).await
}

/// Ends the queued runs of agents that have no more to do with the issue.
pub async fn drop_stale(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &Locked<Issue>,
) -> Result<()> {
    for queued in store::queue::tasks_of(tx, issue.id).await? {
        if !issue.still_wants(&queued) {
            supersede(tx, graph, issue, queued.run).await?;
        }
    }
    Ok(())
}

/// Takes a run that is starting off the queue. One that was started by hand replaces whatever run
/// its agent has queued.
pub async fn dequeue(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &Locked<Issue>,
    run: &Run,
) -> Result<()> {
    let was_queued = store::queue::remove(tx, issue.held(), run.id).await?;
    if was_queued || !run.takes_checkout() {
        return Ok(());
    }
    for queued in store::queue::tasks_of(tx, issue.id).await? {
        if queued.agent == run.agent {
            replace(tx, graph, issue, queued.run, run).await?;
        }
    }
    Ok(())
}

/// Has the `queued` run keep the boundary and the taint of `earlier`.
pub async fn inherit(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    queued: RunId,
    earlier: &Run,
) -> Result<()> {
    let mut run = store::runs::lock(tx, graph, queued).await?;
    run.inherit(earlier);
    store::runs::save(tx, &run).await
}

/// As [`inherit`], and makes the `queued` run the attempt that follows `earlier`.
pub async fn make_retry(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    queued: RunId,
    earlier: &Run,
) -> Result<()> {
    let mut run = store::runs::lock(tx, graph, queued).await?;
    run.become_retry_of(earlier);
    store::runs::save(tx, &run).await
}
