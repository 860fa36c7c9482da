//! Gives an issue to an agent, or to nobody.

use paddock_api::{
    Result, field,
    runs::{AssignIssueRequest, AssignIssueResponse},
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_trust::{AgentId, Id, IssueId, table::Assign};

use super::agents;
use crate::{
    rules::issues::{Issue, advice::Advice},
    store,
    usecases::{
        context::Context,
        graph,
        locking::{self, CallerLocks},
    },
};

/// The action to check for `request`.
pub fn action(request: &AssignIssueRequest) -> Assign {
    Assign {
        issue: Id::target(&request.issue_id),
        agent: field::optional_target(&request.agent_id),
    }
}

pub async fn assign(
    context: &Context,
    call: &Call,
    permit: &Permit<Assign>,
    request: &AssignIssueRequest,
) -> Reply<AssignIssueResponse> {
    let assignment = Assignment::prepare(context, call, permit, request).await?;
    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let issue = assignment.apply(&mut tx, &locks).await?;
    let response = AssignIssueResponse {
        issue: Some(issue.message(permit.text_reader())?),
        warnings: assignment.advice.warnings,
    };
    context.reply_and_notify(tx, response).await
}

/// An assignment that has been checked.
pub struct Assignment<'a> {
    issue: IssueId,
    agent: Option<AgentId>,
    etag: &'a str,
    advice: Advice,
}

impl<'a> Assignment<'a> {
    pub async fn prepare(
        context: &Context,
        call: &Call,
        permit: &Permit<Assign>,
        request: &'a AssignIssueRequest,
    ) -> Result<Self> {
        let agent = permit.action().agent;
        agents::check_exists(context, call, permit.standing(), agent).await?;
        let issue = store::issues::get(permit).await?;
        let advice = agents::advise_on(context, permit.text_reader(), &issue, agent).await?;
        Ok(Self {
            issue: issue.id,
            agent,
            etag: &request.etag,
            advice,
        })
    }

    pub async fn apply<A>(&self, tx: &mut Write<'_, A>, locks: &CallerLocks) -> Result<Issue> {
        let mut issue = locks.lock_issue(tx, self.issue, self.etag).await?;
        issue.details.contained |= self.advice.contained;
        let has_new_assignee = issue.assign(self.agent)?;
        if has_new_assignee {
            graph::save_for_caller(tx, locks, &mut issue).await?;
        } else {
            store::issues::save(tx, &issue).await?;
        }
        Ok(issue.into_inner())
    }
}
