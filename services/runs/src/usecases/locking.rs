//! How a caller's write begins: with its first locks, and the fence that stops an ended run.

use paddock_api::{Result, field};
use paddock_guard::Write;
use paddock_store::{Conn, Transaction, WorkLimit};
use paddock_trust::{IssueId, RunId, RunKind, Standing};

use crate::{
    rules::{issues::Issue, watchdogs},
    store::{
        self,
        locks::{Fence, Graph, HeldLock, Locked, LockedRuns},
    },
};

/// The most that one caller's change may do while the company's other changes wait for it.
pub const MAX_WORK: WorkLimit = WorkLimit {
    statements: 2_000,
    rows: 40_000,
};

/// What a caller holds in order to change statuses, assignees or blockers.
pub struct CallerLocks {
    pub graph: HeldLock<Graph>,
    pub fence: Fence,
}

impl CallerLocks {
    /// Locks an issue that the caller has been allowed to change. An empty `etag` matches any.
    pub async fn lock_issue(
        &self,
        tx: &mut Transaction,
        id: IssueId,
        etag: &str,
    ) -> Result<Locked<Issue>> {
        let issue = store::issues::lock(tx, self.graph, id).await?;
        field::etag(etag, issue.version)?;
        Ok(issue)
    }
}

/// Begins a caller's change to statuses, assignees or blockers.
pub async fn lock_graph<A>(tx: &mut Write<'_, A>) -> Result<CallerLocks> {
    let permit = tx.permit();
    let graph = store::graphs::lock(tx, permit.company()).await?;
    let runs = store::runs::lock_all(tx, graph, own_run(permit.standing())).await?;
    let fence = pass_fence(tx, &runs, permit.standing()).await?;
    tx.limit_work(MAX_WORK);
    Ok(CallerLocks { graph, fence })
}

/// Begins a caller's write that changes none of those, and locks the permit's issue.
pub async fn lock_target<A>(tx: &mut Write<'_, A>, etag: &str) -> Result<Locked<Issue>> {
    let caller = tx.permit().standing();
    let id = tx.permit().target()?.issue;
    // A watchdog's fence looks at its whole subtree, which only the graph's lock holds still.
    if caller
        .run()
        .is_some_and(|run| run.kind == RunKind::Watchdog)
    {
        let locks = lock_graph(tx).await?;
        return locks.lock_issue(tx, id, etag).await;
    }
    let runs = store::runs::lock_all_without_graph(tx, own_run(caller)).await?;
    let issue = store::issues::lock_without_graph(tx, runs.fence(caller)?, id).await?;
    field::etag(etag, issue.version)?;
    Ok(issue)
}

/// Refuses a run that has ended, and a watchdog's run whose subtree has changed since it started.
/// The transaction holds the graph's lock.
pub async fn pass_fence(conn: &mut Conn, runs: &LockedRuns, caller: &Standing) -> Result<Fence> {
    let fence = runs.fence(caller)?;
    if let Some(run) = runs.caller(&fence)
        && !run.takes_checkout()
    {
        let watchdog = store::watchdogs::find(conn, run.issue).await?;
        watchdogs::check_still_watching(run, watchdog.as_ref())?;
        let fingerprint = store::watchdogs::fingerprint(conn, run.issue).await?;
        watchdogs::check_subtree_unchanged(run, fingerprint)?;
    }
    Ok(fence)
}

fn own_run(caller: &Standing) -> Vec<RunId> {
    match caller.run() {
        Some(run) => vec![run.id],
        None => Vec::new(),
    }
}
