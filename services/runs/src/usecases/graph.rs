//! Saves a changed issue together with all that follows from the change, whoever made it.
//!
//! [`transition::apply`] lists the effects, and this module works through the list. Only a closing
//! changes other issues, and what it changes closes nothing, so the work never goes deeper than one
//! level.

use paddock_api::{
    Result, Time,
    interactions::Expiry,
    runs::{IssueStatus, Need, WakeReason},
};
use paddock_guard::Write;
use paddock_store::Conn;
use paddock_trust::IssueId;

use super::{inbox, locking::CallerLocks, queue, wakes};
use crate::{
    rules::{
        comments::Comment,
        issues::{
            Issue,
            transition::{self, ChangedBy, Effect},
        },
        wakes::{Cause, NewWake},
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
};

/// How many of a closed issue's dependents are told in the same transaction. The sweep tells the
/// rest.
const DEPENDENTS_TOLD_AT_ONCE: usize = 20;

/// Saves a change that the transaction's caller has made.
pub async fn save_for_caller<A>(
    tx: &mut Write<'_, A>,
    locks: &CallerLocks,
    issue: &mut Locked<Issue>,
) -> Result<()> {
    let by = ChangedBy::Caller(tx.permit().standing());
    save(tx, locks.graph, issue, by).await
}

/// Saves a change that the start or end of a run, or a sweep, has made.
pub async fn save_for_system<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    issue: &mut Locked<Issue>,
) -> Result<()> {
    save(tx, graph, issue, ChangedBy::System).await
}

async fn save<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    issue: &mut Locked<Issue>,
    by: ChangedBy<'_>,
) -> Result<()> {
    let transition = transition::apply(issue, by, Time::now());
    let dependents = carry_out(tx, graph, issue, by, transition.effects).await?;
    if transition.closes {
        store::cards::queue_expiry(tx, issue.id, Expiry::IssueClosed, None).await?;
        tell_dependents(tx, graph, issue, &dependents).await?;
        tell_parent(tx, graph, issue, &dependents).await?;
    }
    Ok(())
}

/// Carries out `effects` in order. Returns the open issues that `issue` blocks, if it found them.
async fn carry_out<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    issue: &mut Locked<Issue>,
    by: ChangedBy<'_>,
    effects: Vec<Effect>,
) -> Result<Vec<IssueId>> {
    let mut dependents = Vec::new();
    for effect in effects {
        match effect {
            Effect::UpdateInbox => inbox::update(tx, graph, issue, by).await?,
            Effect::Store => store::issues::save(tx, issue).await?,
            Effect::DropStaleRuns => queue::drop_stale(tx, graph, issue).await?,
            Effect::WakeAssignee => {
                let cause = Cause::change(issue);
                wakes::wake_assignee(tx, issue, WakeReason::IssueAssigned, cause).await?;
            }
            Effect::LetQueuedRunsWait => store::queue::clear_urgency(tx, issue).await?,
            Effect::WakeHandoffOwner => {
                let wake = NewWake {
                    agent: issue.helper(),
                    reason: WakeReason::IssueUnblockRequested,
                    cause: Cause::change(issue),
                };
                wakes::record(tx, issue, wake).await?;
            }
            Effect::RelayToParent { was_restarted } => {
                relay(tx, graph, issue, was_restarted).await?
            }
            Effect::RecheckDependents => {
                dependents = store::blockers::recheck_dependents(tx, graph, issue.id).await?
            }
        }
    }
    Ok(dependents)
}

/// Tells a contained child's parent that it has stopped. The parent is woken the first time, and
/// again whenever a trusted caller has restarted the child in between.
async fn relay<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    child: &Issue,
    was_restarted: bool,
) -> Result<()> {
    let Some(parent) = child.parent else {
        return Ok(());
    };
    let parent = store::issues::lock(tx, graph, parent).await?;
    let comment = Comment::relay(parent.id, child, Time::now());
    let cause = Cause {
        id: comment.id,
        ..Cause::outcome(child)
    };
    let is_new = !store::comments::exists(tx, comment.id).await?;
    if is_new {
        store::comments::insert(tx, parent.held(), comment)?;
    }
    if is_new || was_restarted {
        wakes::wake_assignee(tx, &parent, WakeReason::IssueCommented, cause).await?;
    }
    Ok(())
}

async fn tell_dependents<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    closed: &Issue,
    dependents: &[IssueId],
) -> Result<()> {
    let mut affected = dependents.to_vec();
    if closed.status == IssueStatus::Done {
        affected = store::blockers::unblocked_among(tx, affected).await?;
    }
    let (told_now, told_later) = affected.split_at(affected.len().min(DEPENDENTS_TOLD_AT_ONCE));
    for id in told_now {
        let mut dependent = store::issues::lock(tx, graph, *id).await?;
        tell_dependent(tx, graph, &mut dependent, closed).await?;
    }
    store::blockers::postpone_closing(tx, graph, closed.id, told_later).await
}

/// Wakes the parent once its last child has closed, unless it has been told as a dependent.
async fn tell_parent<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    closed: &Issue,
    dependents: &[IssueId],
) -> Result<()> {
    let Some(parent) = closed.parent.filter(|parent| !dependents.contains(parent)) else {
        return Ok(());
    };
    let mut parent = store::issues::lock(tx, graph, parent).await?;
    if !parent.is_active() || store::issues::has_open_children(tx, parent.id).await? {
        return Ok(());
    }
    parent.note_progress(Time::now());
    store::issues::save(tx, &parent).await?;
    let cause = Cause::outcome(closed);
    wakes::wake_assignee(tx, &parent, WakeReason::IssueChildrenCompleted, cause).await
}

/// Tells `dependent` that `blocker` has closed, unless one of them has moved on since.
pub async fn tell_dependent<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    dependent: &mut Locked<Issue>,
    blocker: &Issue,
) -> Result<()> {
    if !dependent.is_open() {
        return Ok(());
    }
    let cause = Cause::outcome(blocker);
    match blocker.status {
        IssueStatus::Done => unblock_if_free(tx, graph, dependent, cause).await,
        IssueStatus::Cancelled => {
            wakes::wake_owner(tx, dependent, WakeReason::IssueUnblockRequested, cause).await
        }
        _ => Ok(()),
    }
}

/// If no blocker is left, puts the issue back to work and wakes its owner with the verdicts.
pub async fn unblock_if_free<A>(
    tx: &mut Write<'_, A>,
    graph: HeldLock<Graph>,
    issue: &mut Locked<Issue>,
    cause: Cause,
) -> Result<()> {
    let pending = store::issues::pending(tx, issue.id).await?;
    if pending.blockers {
        return Ok(());
    }
    let effects = transition::unblock(issue, pending, Time::now());
    carry_out(tx, graph, issue, ChangedBy::System, effects).await?;
    let cause = Cause {
        outcomes: store::blockers::done(tx, issue.id).await?,
        ..cause
    };
    wakes::wake_owner(tx, issue, WakeReason::IssueBlockersResolved, cause).await
}

/// Hands an issue that no run holds to a person. The caller saves it.
pub async fn escalate(conn: &mut Conn, issue: &mut Issue, need: Need) -> Result<()> {
    metrics::counter!("paddock_issues_escalated_total", "need" => need.to_string()).increment(1);
    let person = store::issues::nearest_person(conn, issue).await?;
    issue.escalate(need, person);
    Ok(())
}
