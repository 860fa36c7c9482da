//! The changes that a caller can make to an issue. Each is prepared outside a transaction, where it is checked and
//! other services are asked, and is applied inside one. So a watchdog's batch is made of the very same parts.

use paddock_api::{
    Error, Result, field,
    policy::{CheckTargetsRequest, GetAgentRequest},
    runs::{
        AddCommentRequest, ArtifactKind, AssignIssueRequest, Comment, IssueStatus,
        MoveIssueRequest, Party, ReopenIssueRequest, SetBlockersRequest, party::Who,
    },
};
use paddock_guard::{Call, Permit, Write};
use paddock_trust::{
    AgentId, AnyId, Id, Identity, PersonId, Reason,
    table::{Assign, ChangeIssue, ReadIssue},
};

use super::{
    advice::Advice,
    blockers, comments, fields,
    graph::{self, By},
    reviews,
    rules::Issue,
    store,
    wakes::Cause,
};
use crate::{RunsServer, quarantine::store::Author};

const MAX_BLOCKER_CHANGES: usize = 50;
const MAX_ACTION: usize = 4 << 10;

pub fn assignment(request: &AssignIssueRequest) -> Assign {
    Assign {
        issue: Id::target(&request.issue_id),
        agent: field::optional_target(&request.agent_id),
    }
}

impl RunsServer {
    pub(crate) async fn check_agent<A>(
        &self,
        call: &Call,
        permit: &Permit<A>,
        agent: Option<AgentId>,
    ) -> Result<()> {
        // A bridge cannot read agents. Those in its scope were looked up when its key was made.
        if let Some(agent) =
            agent.filter(|_| !matches!(permit.standing().identity, Identity::Bridge { .. }))
        {
            call.forward(&self.onward)
                .config()
                .get_agent(GetAgentRequest {
                    agent_id: agent.to_string(),
                })
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn prepare_assign(
        &self,
        call: &Call,
        permit: &Permit<Assign>,
    ) -> Result<Advice> {
        let agent = permit.action().agent;
        self.check_agent(call, permit, agent).await?;
        self.advise_on(permit.text_reader(), &store::get(permit).await?, agent)
            .await
    }

    pub(crate) async fn prepare_move(
        &self,
        call: &Call,
        permit: &Permit<ChangeIssue>,
        request: &MoveIssueRequest,
    ) -> Result<()> {
        field::text("action", &request.action, MAX_ACTION)?;
        match request.owner.as_ref().and_then(|owner| owner.who.as_ref()) {
            // To name an agent is to wake it, so it takes the right to assign to it.
            Some(Who::AgentId(agent)) => {
                let agent = Some(Id::target(agent));
                self.guard
                    .recheck(
                        call,
                        Assign {
                            issue: permit.action().0,
                            agent,
                        },
                    )
                    .await?;
                self.check_agent(call, permit, agent).await
            }
            Some(Who::PersonId(person)) => {
                let person: PersonId = field::id("owner.person_id", person)?;
                let targets = CheckTargetsRequest {
                    person_ids: vec![person.to_string()],
                    ..Default::default()
                };
                call.forward(&self.onward)
                    .grants()
                    .check_targets(targets)
                    .await?;
                Ok(())
            }
            // The card may have been made a moment ago.
            None if matches!(
                request.status(),
                IssueStatus::Blocked | IssueStatus::InReview
            ) =>
            {
                self.catch_up_on_cards().await
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn prepare_blockers(
        &self,
        call: &Call,
        request: &SetBlockersRequest,
    ) -> Result<()> {
        field::count(
            "request",
            request.add_issue_ids.len() + request.remove_issue_ids.len(),
            MAX_BLOCKER_CHANGES,
        )?;
        for blocker in &request.add_issue_ids {
            store::check_exists(
                &self
                    .guard
                    .recheck(call, ReadIssue(Id::target(blocker)))
                    .await?,
            )
            .await?;
        }
        Ok(())
    }
}

async fn save<A>(tx: &mut Write<'_, A>, mut issue: Issue) -> Result<Issue> {
    graph::save(tx, &mut issue, By::Caller)
        .await
        .map(|()| issue)
}

pub async fn assign<A>(
    tx: &mut Write<'_, A>,
    request: &AssignIssueRequest,
    advice: &Advice,
) -> Result<Issue> {
    let Assign { issue, agent } = assignment(request);
    let mut issue = store::edit(tx, issue, &request.etag).await?;
    issue.details.contained |= advice.contained;
    if issue.assign(agent)? {
        save(tx, issue).await
    } else {
        store::save(tx, &issue).await.map(|()| issue)
    }
}

pub async fn move_to<A>(tx: &mut Write<'_, A>, request: &MoveIssueRequest) -> Result<Issue> {
    let mut issue = store::edit(tx, Id::target(&request.issue_id), &request.etag).await?;
    let author = Author::of(tx.permit(), issue.id, issue.parent);
    let action = author.write(
        tx,
        AnyId::generate(),
        ArtifactKind::Action,
        request.action.trim().into(),
    )?;
    // An id is the caller's own choice, and no standard agent is shown an untrusted caller's choices.
    let is_untrusted = tx.permit().standing().writes_untrusted_text();
    let is_free_text = |owner: &Party| is_untrusted && matches!(owner.who, Some(Who::PersonId(_)));
    let owner = request.owner.clone().map(|owner| {
        if is_free_text(&owner) {
            Party::default()
        } else {
            owner
        }
    });
    let waits = graph::waits(tx, issue.id).await?;
    issue.move_to(
        request.status(),
        owner,
        Some(action).filter(|action| !action.is_empty()),
        waits,
    )?;
    save(tx, issue).await
}

pub async fn reopen<A>(tx: &mut Write<'_, A>, request: &ReopenIssueRequest) -> Result<Issue> {
    let mut issue = store::edit(tx, Id::target(&request.issue_id), &request.etag).await?;
    issue.reopen()?;
    reviews::supersede(tx, &issue).await?;
    save(tx, issue).await
}

pub async fn set_blockers<A>(tx: &mut Write<'_, A>, request: &SetBlockersRequest) -> Result<Issue> {
    let mut issue = store::edit(tx, Id::target(&request.issue_id), "").await?;
    let was_blocked = graph::waits(tx, issue.id).await?.blockers;
    blockers::remove(
        tx,
        issue.id,
        &field::ids("remove_issue_ids", &request.remove_issue_ids)?,
    )
    .await?;
    let wanted = field::ids("add_issue_ids", &request.add_issue_ids)?;
    if !wanted.is_empty() && !issue.is_open() {
        return Err(Error::new(
            Reason::IllegalTransition,
            format!("the issue is {}", issue.status),
        ));
    }
    let is_new = blockers::add(tx, issue.id, &wanted).await?;
    if is_new && graph::waits(tx, issue.id).await?.blockers {
        issue.note_blocker();
    }
    let mut issue = save(tx, issue).await?;
    if was_blocked {
        let cause = Cause::change(&issue);
        graph::unblock_if_free(tx, &mut issue, cause).await?;
    }
    Ok(issue)
}

pub fn comment_body(request: &AddCommentRequest) -> Result<&str> {
    field::filled("body", &request.body, fields::MAX_TEXT)
}

pub async fn comment<A>(
    tx: &mut Write<'_, A>,
    issue: &mut Issue,
    request: &AddCommentRequest,
) -> Result<Option<Comment>> {
    let id = AnyId::generate();
    let body = comment_body(request)?.to_owned();
    let body = Author::of(tx.permit(), issue.id, issue.parent).write(
        tx,
        id,
        ArtifactKind::Comment,
        body,
    )?;
    comments::add(tx, id, issue, body, None).await
}
