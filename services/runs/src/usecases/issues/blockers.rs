//! Adds and removes the blockers of an issue.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, field,
    runs::{SetBlockersRequest, SetBlockersResponse},
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_store::Conn;
use paddock_trust::{
    Id, IssueId, Reason,
    table::{ChangeBlockers, ReadIssue},
};

use crate::{
    rules::{
        issues::{
            Issue,
            blockers::{CycleSearch, MAX_CHANGES, MAX_DEPENDENTS, MAX_OPEN},
        },
        wakes::Cause,
    },
    store,
    usecases::{
        context::Context,
        graph,
        locking::{self, CallerLocks, MAX_WORK},
    },
};

pub async fn set_blockers(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeBlockers>,
    request: &SetBlockersRequest,
) -> Reply<SetBlockersResponse> {
    let change = BlockerChange::prepare(context, call, permit, request).await?;
    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let issue = change.apply(&mut tx, &locks).await?;
    let issue = Some(issue.message(permit.text_reader())?);
    context
        .reply_and_notify(tx, SetBlockersResponse { issue })
        .await
}

/// A change to an issue's blockers that has been checked.
pub struct BlockerChange {
    issue: IssueId,
    add: BTreeSet<IssueId>,
    remove: BTreeSet<IssueId>,
}

impl BlockerChange {
    /// Checks that the caller may read each new blocker, and that it exists.
    pub async fn prepare(
        context: &Context,
        call: &Call,
        permit: &Permit<ChangeBlockers>,
        request: &SetBlockersRequest,
    ) -> Result<Self> {
        let changes = request.add_issue_ids.len() + request.remove_issue_ids.len();
        field::count("request", changes, MAX_CHANGES)?;
        for blocker in &request.add_issue_ids {
            let may_read = context
                .guard
                .recheck(call, ReadIssue(Id::target(blocker)))
                .await?;
            store::issues::check_exists(&may_read).await?;
        }
        Ok(Self {
            issue: permit.action().0,
            remove: field::ids("remove_issue_ids", &request.remove_issue_ids)?,
            add: field::ids("add_issue_ids", &request.add_issue_ids)?,
        })
    }

    /// Has `parent` wait for the `child` that the caller has just made.
    pub(super) fn wait_for_child(parent: IssueId, child: IssueId) -> Self {
        Self {
            issue: parent,
            add: [child].into(),
            remove: BTreeSet::new(),
        }
    }

    pub async fn apply<A>(&self, tx: &mut Write<'_, A>, locks: &CallerLocks) -> Result<Issue> {
        let mut issue = locks.lock_issue(tx, self.issue, "").await?;
        let was_blocked = store::issues::pending(tx, issue.id).await?.blockers;

        let removed = store::blockers::remove(tx, locks.graph, issue.id, &self.remove).await?;
        if removed < self.remove.len() as u64 {
            return Err(Error::not_found("blocker of that issue"));
        }
        if !self.add.is_empty() && !issue.is_open() {
            let message = format!("the issue is {}", issue.status);
            return Err(Error::new(Reason::IllegalTransition, message));
        }
        let added = store::blockers::add(tx, locks.graph, issue.id, &self.add).await?;
        if !added.is_empty() {
            check_limits(tx, issue.id, &added).await?;
            check_for_cycle(tx, issue.id, added).await?;
            if store::issues::pending(tx, issue.id).await?.blockers {
                issue.note_new_blocker();
            }
        }

        graph::save_for_caller(tx, locks, &mut issue).await?;
        if was_blocked {
            let cause = Cause::change(&issue);
            graph::unblock_if_free(tx, locks.graph, &mut issue, cause).await?;
        }
        Ok(issue.into_inner())
    }
}

async fn check_limits(conn: &mut Conn, issue: IssueId, added: &BTreeSet<IssueId>) -> Result<()> {
    if store::blockers::count_open(conn, issue).await? > MAX_OPEN {
        return Err(Error::too_large(
            "blockers",
            MAX_OPEN as usize,
            "that are not done",
        ));
    }
    if store::blockers::any_blocks_more_than(conn, added, MAX_DEPENDENTS).await? {
        return Err(Error::too_large(
            "a blocker",
            MAX_DEPENDENTS as usize,
            "issues that it blocks",
        ));
    }
    Ok(())
}

async fn check_for_cycle(conn: &mut Conn, issue: IssueId, added: BTreeSet<IssueId>) -> Result<()> {
    // A query that returns this many rows breaks the transaction's limit on work and fails. So the
    // search never goes on with only some of the edges.
    let row_limit = MAX_WORK.rows + 1;
    let mut search = CycleSearch::new(issue, added);
    while let Some(query) = search.next_query() {
        let direction = query.direction;
        let reached = store::blockers::follow_edges(conn, query, row_limit).await?;
        search.record(direction, reached);
    }
    if search.has_found_cycle() {
        return Err(Error::plain(Reason::BlockerCycle));
    }
    Ok(())
}
