//! Sets the watchdogs of issues, and wakes each when its subtree has stopped.

use std::cmp::Ordering;

use paddock_api::{
    Result, Time,
    runs::{Need, SetWatchdogRequest, SetWatchdogResponse, WakeReason},
};
use paddock_guard::{Permit, Reply, Stamped, Write, begin};
use paddock_trust::{
    AgentId, IssueId,
    table::{ChangeWatchdog, ReadIssue, Upkeep},
};

use super::{context::Context, graph, locking, queue, wakes};
use crate::{
    rules::{
        issues::Issue,
        wakes::{Cause, NewWake},
        watchdogs::{MAX_WAKES, Watchdog},
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
};

/// Makes `agent` the watchdog of the permit's issue, or with none, removes its watchdog.
pub async fn set(
    permit: &Permit<ChangeWatchdog>,
    request: &SetWatchdogRequest,
    agent: Option<AgentId>,
    instructions: &str,
) -> Reply<SetWatchdogResponse> {
    let mut set_at = Time::now();
    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let issue = locks.lock_issue(&mut tx, permit.action().0, "").await?;

    if let Some(earlier) = store::watchdogs::find(&mut tx, issue.id).await? {
        // Only a person starts the count of wakes afresh, or an agent and its watchdog could keep
        // each other going.
        if !permit.standing().is_person() {
            set_at = earlier.set_at;
        }
        if Some(earlier.agent) != agent {
            for run in store::queue::watchdog_runs_of(&mut tx, issue.id).await? {
                queue::supersede(&mut tx, locks.graph, &issue, run).await?;
            }
        }
    }
    let watchdog = agent.map(|agent| Watchdog {
        agent,
        instructions: Stamped::by(permit.standing(), issue.id, instructions.to_owned()),
        set_at,
    });
    store::watchdogs::replace(&mut tx, locks.graph, issue.id, watchdog).await?;
    tx.reply(SetWatchdogResponse {}).await
}

pub async fn get(permit: &Permit<ReadIssue>) -> Result<Option<Watchdog>> {
    store::watchdogs::find(&mut permit.reader(), permit.action().0).await
}

/// Checks each watchdog under which something has happened since its last check.
pub async fn check_due(context: &Context) -> Result<()> {
    for root in store::watchdogs::due_for_check(&mut context.background_reader()).await? {
        let permit = context.upkeep_permit().await?;
        let mut tx = permit.begin_write().await?;
        let graph = store::graphs::lock(&mut tx, root.company).await?;
        check(&mut tx, graph, root.id).await?;
        tx.commit().await?;
        context.work.notify();
    }
    Ok(())
}

async fn check(tx: &mut Write<'_, Upkeep>, graph: HeldLock<Graph>, root: IssueId) -> Result<()> {
    store::watchdogs::mark_checked(tx, graph, root).await?;
    let mut issue = store::issues::lock(tx, graph, root).await?;
    let Some(watchdog) = store::watchdogs::find(tx, root).await? else {
        return Ok(());
    };

    // Whatever is going on will have the watchdog checked again when it ends.
    if store::watchdogs::is_subtree_moving(tx, root).await? {
        for run in store::queue::watchdog_runs_of(tx, root).await? {
            // The stop that it was woken for is over, and was not reviewed.
            store::wakes::delete(tx, issue.held(), run).await?;
            queue::supersede(tx, graph, &issue, run).await?;
        }
        return Ok(());
    }

    let cause = watchdog.cause(store::watchdogs::fingerprint(tx, root).await?);
    let wakes_so_far = store::wakes::count_for_watchdog(tx, root, watchdog.set_at).await?;
    match wakes_so_far.cmp(&MAX_WAKES) {
        Ordering::Less => {
            wakes::record(tx, &issue, stopped_subtree(Some(watchdog.agent), cause)).await
        }
        Ordering::Equal => give_up(tx, graph, &mut issue, Need::NoProgress, cause).await,
        // The last of them was the wake that told a person.
        Ordering::Greater => Ok(()),
    }
}

/// Tells a person that the watchdog of `root` is getting nowhere.
pub async fn give_up<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    root: &mut Locked<Issue>,
    need: Need,
    cause: Cause,
) -> Result<()> {
    wakes::record(tx, root, stopped_subtree(None, cause)).await?;
    if root.is_active() && root.checkout.is_none() && !root.is_for_person() {
        graph::escalate(tx, root, need).await?;
        graph::save_for_system(tx, graph, root).await?;
    }
    Ok(())
}

fn stopped_subtree(agent: Option<AgentId>, cause: Cause) -> NewWake {
    NewWake {
        agent,
        reason: WakeReason::TaskWatchdogStoppedSubtree,
        cause,
    }
}
