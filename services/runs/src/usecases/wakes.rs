//! Records wakes, and queues the runs that are to deal with them.

use paddock_api::{
    Result,
    runs::{Wake, WakeReason},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Page, PageRequest, Transaction};
use paddock_trust::table::ListWakes;

use super::queue;
use crate::{
    rules::{
        filters::WakeFilter,
        issues::Issue,
        wakes::{Cause, NewWake},
    },
    store::{self, locks::Locked},
};

/// Wakes the issue's assignee, if it has one.
pub async fn wake_assignee<A>(
    tx: &mut Write<'_, A>,
    issue: &Locked<Issue>,
    reason: WakeReason,
    cause: Cause,
) -> Result<()> {
    if issue.assignee.is_none() {
        return Ok(());
    }
    wake_owner(tx, issue, reason, cause).await
}

/// Wakes the issue's assignee or, with none, a person.
pub async fn wake_owner<A>(
    tx: &mut Write<'_, A>,
    issue: &Locked<Issue>,
    reason: WakeReason,
    cause: Cause,
) -> Result<()> {
    match NewWake::for_owner(issue, tx.permit().standing(), reason, cause) {
        Some(wake) => record(tx, issue, wake).await,
        None => Ok(()),
    }
}

/// Records a wake, unless the same cause has had one already.
pub async fn record(tx: &mut Transaction, issue: &Locked<Issue>, mut wake: NewWake) -> Result<()> {
    if !wake.applies_to(issue) || store::wakes::exists(tx, wake.id(issue.id)).await? {
        return Ok(());
    }
    let run = match wake.agent {
        Some(agent) => {
            Some(queue::enqueue(tx, issue, agent, wake.queue_kind(), wake.urgency()).await?)
        }
        None => None,
    };
    if wake.cause.trace_parent.is_none() {
        wake.cause.trace_parent = paddock_server::trace::current();
    }
    store::wakes::insert(tx, issue, wake, run).await
}

pub async fn list(
    permit: &Permit<ListWakes>,
    filter: &WakeFilter,
    page: PageRequest<'_>,
) -> Result<Page<Wake>> {
    store::wakes::list(permit, filter, page).await
}
