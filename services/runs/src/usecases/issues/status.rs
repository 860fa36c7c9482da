//! Moves, reopens and wakes an issue.

use paddock_api::{
    Result, field,
    policy::CheckTargetsRequest,
    runs::{
        ArtifactKind, IssueStatus, MoveIssueRequest, MoveIssueResponse, Party, ReopenIssueRequest,
        ReopenIssueResponse, WakeIssueRequest, WakeIssueResponse, WakeReason, party::Who,
    },
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_trust::{
    AnyId, Id, IssueId, PersonId,
    table::{Assign, ChangeIssue, ReopenIssue, WakeIssue},
};

use super::agents;
use crate::{
    rules::{
        issues::{Issue, Move, fields},
        wakes::{Cause, NewWake},
    },
    store,
    usecases::{
        cards,
        context::Context,
        graph,
        locking::{self, CallerLocks},
        text, wakes,
    },
};

pub async fn move_issue(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeIssue>,
    request: &MoveIssueRequest,
) -> Reply<MoveIssueResponse> {
    let change = StatusChange::prepare(context, call, permit, request).await?;
    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let issue = change.apply(&mut tx, &locks).await?;
    let response = MoveIssueResponse {
        issue: Some(issue.message(permit.text_reader())?),
    };
    let reply = context.reply_and_notify(tx, response).await?;
    context.outbox.try_deliver_for(issue.id).await;
    Ok(reply)
}

/// A change of status that has been checked.
pub struct StatusChange<'a> {
    issue: IssueId,
    etag: &'a str,
    status: IssueStatus,
    owner: Option<Party>,
    action: &'a str,
}

impl<'a> StatusChange<'a> {
    /// Checks whoever the issue is to be handed to.
    pub async fn prepare(
        context: &Context,
        call: &Call,
        permit: &Permit<ChangeIssue>,
        request: &'a MoveIssueRequest,
    ) -> Result<Self> {
        let caller = permit.standing();
        let issue = permit.action().0;
        let status = request.status();
        let action = fields::action(&request.action)?;
        match request.owner.as_ref().and_then(|owner| owner.who.as_ref()) {
            // To name an agent is to wake it, so it takes the right to assign to it.
            Some(Who::AgentId(agent)) => {
                let agent = Some(Id::target(agent));
                context.guard.recheck(call, Assign { issue, agent }).await?;
                agents::check_exists(context, call, caller, agent).await?;
            }
            Some(Who::PersonId(person)) => {
                let person: PersonId = field::id("owner.person_id", person)?;
                let targets = CheckTargetsRequest {
                    person_ids: vec![person.to_string()],
                    ..Default::default()
                };
                context
                    .as_caller(call)
                    .grants()
                    .check_targets(targets)
                    .await?;
            }
            // The card that it is to wait for may have been made a moment ago.
            None if matches!(status, IssueStatus::Blocked | IssueStatus::InReview) => {
                cards::catch_up(context).await?
            }
            None => {}
        }
        let owner = request
            .owner
            .clone()
            .map(|owner| fields::handoff_owner(owner, caller));
        Ok(Self {
            issue,
            etag: &request.etag,
            status,
            owner,
            action,
        })
    }

    pub async fn apply<A>(self, tx: &mut Write<'_, A>, locks: &CallerLocks) -> Result<Issue> {
        let mut issue = locks.lock_issue(tx, self.issue, self.etag).await?;
        let mut wanted = Move {
            owner: self.owner,
            ..Move::to(self.status)
        };
        if !self.action.is_empty() {
            wanted.action = Some(text::stamp(
                tx,
                &issue,
                AnyId::generate(),
                ArtifactKind::Action,
                self.action,
            )?);
        }
        let pending = store::issues::pending(tx, issue.id).await?;
        issue.move_to(wanted, pending)?;
        graph::save_for_caller(tx, locks, &mut issue).await?;
        Ok(issue.into_inner())
    }
}

pub async fn reopen(
    context: &Context,
    permit: &Permit<ReopenIssue>,
    request: &ReopenIssueRequest,
) -> Reply<ReopenIssueResponse> {
    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let issue = apply_reopen(&mut tx, &locks, permit.action().0, &request.etag).await?;
    let issue = Some(issue.message(permit.text_reader())?);
    context
        .reply_and_notify(tx, ReopenIssueResponse { issue })
        .await
}

pub async fn apply_reopen<A>(
    tx: &mut Write<'_, A>,
    locks: &CallerLocks,
    id: IssueId,
    etag: &str,
) -> Result<Issue> {
    let mut issue = locks.lock_issue(tx, id, etag).await?;
    issue.reopen()?;
    store::reviews::supersede(tx, &issue).await?;
    graph::save_for_caller(tx, locks, &mut issue).await?;
    Ok(issue.into_inner())
}

/// Wakes the issue's agent by hand, whatever the issue waits for.
pub async fn wake(
    context: &Context,
    permit: &Permit<WakeIssue>,
    request: &WakeIssueRequest,
) -> Reply<WakeIssueResponse> {
    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let mut issue = locks.lock_issue(&mut tx, permit.action().0, "").await?;
    let agent = issue.wake_by_hand()?;
    graph::save_for_caller(&mut tx, &locks, &mut issue).await?;
    let wake = NewWake {
        agent: Some(agent),
        reason: WakeReason::Manual,
        cause: Cause::change(&issue),
    };
    wakes::record(&mut tx, &issue, wake).await?;
    let issue = Some(issue.message(permit.text_reader())?);
    context
        .reply_and_notify(tx, WakeIssueResponse { issue })
        .await
}
