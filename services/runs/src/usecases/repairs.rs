//! Applies a watchdog's repairs to its subtree, all in one transaction.
//!
//! Each repair is one of the ordinary changes to an issue, and passes that change's own check.

use paddock_api::{
    Error, Result, field,
    runs::{Repair, RepairSubtreeRequest, RepairSubtreeResponse, repair::Change},
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_trust::{
    Action, Id, IssueId, Reason,
    table::{self, ChangeBlockers, ChangeIssue, ReopenIssue},
};

use super::{
    comments,
    context::Context,
    issues::{
        assign::{self, Assignment},
        blockers::BlockerChange,
        create,
        status::{self, StatusChange},
    },
    locking::{self, CallerLocks},
};
use crate::rules::{self, issues::draft::Draft};

/// A repair that has passed its own check.
enum CheckedRepair<'a> {
    Comment { issue: IssueId, body: &'a str },
    Reopen { issue: IssueId, etag: &'a str },
    Assign(Assignment<'a>),
    Blockers(BlockerChange),
    Create(Box<Draft>),
    Move(StatusChange<'a>),
}

pub async fn repair_subtree(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeIssue>,
    request: &RepairSubtreeRequest,
) -> Reply<RepairSubtreeResponse> {
    let checker = RepairChecker {
        context,
        call,
        root: permit.action().0,
    };
    let mut repairs = Vec::new();
    for (number, repair) in (1..).zip(&request.repairs) {
        let checked = checker.check(repair).await;
        repairs.push(checked.map_err(|error| about_repair(error, number))?);
    }

    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let mut changed = Vec::new();
    for (number, repair) in (1..).zip(repairs) {
        let applied = apply(&mut tx, &locks, repair).await;
        changed.push(applied.map_err(|error| about_repair(error, number))?);
    }
    let response = RepairSubtreeResponse {
        issue_ids: field::strings(&changed),
    };
    let reply = context.reply_and_notify(tx, response).await?;

    for issue in changed {
        context.outbox.try_deliver_for(issue).await;
    }
    Ok(reply)
}

fn about_repair(error: Error, number: usize) -> Error {
    error.about(format_args!("repair {number}"))
}

/// Checks the repairs of one call, before its transaction begins.
struct RepairChecker<'a> {
    context: &'a Context,
    call: &'a Call,
    root: IssueId,
}

impl RepairChecker<'_> {
    async fn check<'r>(&self, repair: &'r Repair) -> Result<CheckedRepair<'r>> {
        let Self { context, call, .. } = self;
        match field::required("change", repair.change.as_ref())? {
            Change::Comment(request) => {
                let issue = Id::target(&request.issue_id);
                self.permit(table::Comment(issue)).await?;
                let body = rules::comments::body(&request.body)?;
                Ok(CheckedRepair::Comment { issue, body })
            }
            Change::Reopen(request) => {
                let issue = Id::target(&request.issue_id);
                self.permit(ReopenIssue(issue)).await?;
                let etag = &request.etag;
                Ok(CheckedRepair::Reopen { issue, etag })
            }
            Change::Assign(request) => {
                let permit = self.permit(assign::action(request)).await?;
                let assignment = Assignment::prepare(context, call, &permit, request).await?;
                Ok(CheckedRepair::Assign(assignment))
            }
            Change::Blockers(request) => {
                let permit = self
                    .permit(ChangeBlockers(Id::target(&request.issue_id)))
                    .await?;
                let change = BlockerChange::prepare(context, call, &permit, request).await?;
                Ok(CheckedRepair::Blockers(change))
            }
            Change::Create(request) => {
                let permit = self.permit(create::action(request)).await?;
                let draft =
                    create::register(context, call, &permit, Id::generate(), request, None).await?;
                Ok(CheckedRepair::Create(Box::new(draft)))
            }
            Change::Move(request) => {
                let permit = self
                    .permit(ChangeIssue(Id::target(&request.issue_id)))
                    .await?;
                let change = StatusChange::prepare(context, call, &permit, request).await?;
                Ok(CheckedRepair::Move(change))
            }
        }
    }

    /// Checks `action`, and that its issue is in the subtree.
    async fn permit<A: Action>(&self, action: A) -> Result<Permit<A>> {
        let permit = self.context.guard.check(self.call, action).await?;
        if !permit
            .lineage()
            .is_some_and(|target| target.is_under(self.root))
        {
            return Err(Error::new(
                Reason::OutsideSubtree,
                "that is not in the subtree",
            ));
        }
        Ok(permit)
    }
}

/// Returns the issue that the repair has changed or made.
async fn apply(
    tx: &mut Write<'_, ChangeIssue>,
    locks: &CallerLocks,
    repair: CheckedRepair<'_>,
) -> Result<IssueId> {
    let changed = match repair {
        CheckedRepair::Comment { issue, body } => {
            let mut issue = locks.lock_issue(tx, issue, "").await?;
            comments::write(tx, &mut issue, body).await?;
            issue.into_inner()
        }
        CheckedRepair::Reopen { issue, etag } => {
            status::apply_reopen(tx, locks, issue, etag).await?
        }
        CheckedRepair::Assign(assignment) => assignment.apply(tx, locks).await?,
        CheckedRepair::Blockers(change) => change.apply(tx, locks).await?,
        CheckedRepair::Create(draft) => create::insert(tx, locks, *draft).await?.issue,
        CheckedRepair::Move(change) => change.apply(tx, locks).await?,
    };
    Ok(changed.id)
}
