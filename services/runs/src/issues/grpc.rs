//! The handlers for issues and comments.

use paddock_api::{
    Error, Result, field,
    interactions::Expiry,
    policy::{GetAgentRequest, RegisterIssueRequest},
    runs::{issue_service_server::IssueService, *},
};
use paddock_guard::{Call, Reply, Stamped, Write, begin};
use paddock_trust::{
    AgentId, AnyId, Id, Identity, IssueId, ProjectId,
    table::{self, Assign, ChangeIssue, ListIssues, ListWakes, ReadIssue},
};
use tonic::{Request, Response};

use super::{comments, create, reviews, rules, store, wakes};
use crate::{RunsRoom, cards::outbox, quarantine::store::Author, runs};

/// Saves a change, and wakes whoever must hear of the status that it led to.
async fn save<A>(tx: &mut Write<'_, A>, mut issue: rules::Issue, was: IssueStatus) -> Result<Option<Issue>> {
    store::save(tx, &mut issue).await?;
    if issue.status != was {
        if issue.is_open() {
            wakes::assigned(tx, &issue).await?;
        } else {
            wakes::child_closed(tx, &issue).await?;
            outbox::post(tx, issue.id, Expiry::IssueClosed, None).await?;
        }
    }
    issue.message(tx.permit().standing())
}

impl RunsRoom {
    /// Commits, and expires the cards that the change has made void before the caller hears of it.
    async fn settle<R: prost::Message>(&self, tx: Write<'_, ChangeIssue>, response: R) -> Reply<R> {
        let (issue, reply) = (tx.permit().action().0, tx.reply(response).await?);
        self.hurry_outbox(issue).await;
        Ok(reply)
    }
}

#[tonic::async_trait]
impl IssueService for RunsRoom {
    async fn create_issue(&self, request: Request<CreateIssueRequest>) -> Reply<CreateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = table::CreateIssue {
            parent: field::optional_target(&request.parent_id),
            project: field::optional_target(&request.project_id),
            assignee: field::optional_target(&request.assignee_agent_id),
        };
        let permit = self.guard.check(&call, action).await?;
        let (title, description) = (rules::title(&request.title)?, rules::description(&request.description)?);
        let id: IssueId = permit.new_id(&request.request_id)?;

        let registration = RegisterIssueRequest {
            issue_id: id.to_string(),
            parent_issue_id: request.parent_id.clone(),
            project_id: request.project_id.clone(),
            assignee_agent_id: request.assignee_agent_id.clone(),
            policy: request.policy.clone(),
            contain: request.contain,
            tainted: false,
        };
        let lineage = self.register(&call, registration).await?;

        let mut tx = begin!(permit, request);
        let stamp = |text| Stamped::by(permit.standing(), id, text);
        let issue =
            create::insert(&mut tx, &lineage, stamp(title), stamp(description), request.backlog).await?;
        tx.reply(CreateIssueResponse { issue: issue.message(permit.standing())? }).await
    }

    async fn accept_tasks(&self, request: Request<AcceptTasksRequest>) -> Reply<AcceptTasksResponse> {
        let (call, request) = Call::split(request)?;
        Ok(Response::new(AcceptTasksResponse { card: Some(self.accept_suggested(&call, request).await?) }))
    }

    async fn get_issue(&self, request: Request<GetIssueRequest>) -> Reply<GetIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadIssue(Id::target(&request.issue_id))).await?;
        Ok(Response::new(GetIssueResponse { issue: store::get(&permit).await?.message(permit.standing())? }))
    }

    async fn list_issues(&self, request: Request<ListIssuesRequest>) -> Reply<ListIssuesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListIssues).await?;
        let page = store::visible(&permit)
            .filter("parent_id = ?", field::optional_id::<IssueId>("parent_id", &request.parent_id)?)
            .filter("project_id = ?", field::optional_id::<ProjectId>("project_id", &request.project_id)?)
            .filter(
                "assignee_id = ?",
                field::optional_id::<AgentId>("assignee_agent_id", &request.assignee_agent_id)?,
            )
            .filter(
                "status = ?",
                field::choice::<IssueStatus>("status", request.status)?.map(|status| status.to_string()),
            )
            .page(&mut permit.reader(), request.page_size, &request.page_token, |row| {
                store::read(row)?.message(permit.standing())
            })
            .await?;
        Ok(Response::new(ListIssuesResponse { issues: page.items, next_page_token: page.next_token }))
    }

    async fn update_issue(&self, request: Request<UpdateIssueRequest>) -> Reply<UpdateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeIssue(Id::target(&request.issue_id))).await?;
        let mut tx = begin!(permit, request);
        let mut issue = store::edit(&mut tx, &request.etag).await?;
        let (author, was) = (Author::of(&permit, issue.id, issue.parent), issue.status);
        if let Some(title) = &request.title {
            issue.title =
                author.write(&mut tx, AnyId::generate(), ArtifactKind::Title, rules::title(title)?).await?;
        }
        if let Some(text) = &request.description {
            issue.description = author
                .write(&mut tx, AnyId::generate(), ArtifactKind::Description, rules::description(text)?)
                .await?;
        }
        outbox::post(&mut tx, issue.id, Expiry::StaleTarget, None).await?;
        let issue = save(&mut tx, issue, was).await?;
        self.settle(tx, UpdateIssueResponse { issue }).await
    }

    async fn assign_issue(&self, request: Request<AssignIssueRequest>) -> Reply<AssignIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action =
            Assign { issue: Id::target(&request.issue_id), agent: field::optional_target(&request.agent_id) };
        let permit = self.guard.check(&call, action).await?;
        // A bridge cannot read agents. Those in its scope were looked up when its key was made.
        if action.agent.is_some() && !matches!(permit.standing().identity, Identity::Bridge { .. }) {
            call.forward(&self.onward)
                .config()
                .get_agent(GetAgentRequest { agent_id: request.agent_id.clone() })
                .await?;
        }
        let mut tx = begin!(permit, request);
        let mut issue = store::edit(&mut tx, &request.etag).await?;
        if issue.assign(action.agent)? {
            store::save(&mut tx, &mut issue).await?;
            wakes::assigned(&mut tx, &issue).await?;
        }
        tx.reply(AssignIssueResponse { issue: issue.message(permit.standing())? }).await
    }

    async fn move_issue(&self, request: Request<MoveIssueRequest>) -> Reply<MoveIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeIssue(Id::target(&request.issue_id))).await?;
        let mut tx = begin!(permit, request);
        let mut issue = store::edit(&mut tx, &request.etag).await?;
        let was = issue.status;
        issue.move_to(request.status())?;
        let issue = save(&mut tx, issue, was).await?;
        self.settle(tx, MoveIssueResponse { issue }).await
    }

    async fn finish_issue(&self, request: Request<FinishIssueRequest>) -> Reply<FinishIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeIssue(Id::target(&request.issue_id))).await?;
        let verdict = field::choice("verdict", request.verdict)?;
        if verdict.is_none() && permit.standing().resolution.containment().is_some() {
            return Err(Error::invalid("verdict", "is required of a contained run").into());
        }
        let review = request.review.clone().map(Review::checked).transpose()?;
        let mut tx = begin!(permit, request);
        let mut issue = store::edit(&mut tx, &request.etag).await?;
        let was = issue.status;
        issue
            .finish(verdict, review.as_ref().map(Review::counts).or(request.findings).unwrap_or_default())?;
        reviews::replace(&mut tx, &issue, review).await?;
        if permit.standing().run().is_some_and(|run| issue.checkout == Some(run.id)) {
            runs::store::record_verdict(&mut tx, verdict).await?;
        }
        let issue = save(&mut tx, issue, was).await?;
        self.settle(tx, FinishIssueResponse { issue }).await
    }

    async fn get_review(&self, request: Request<GetReviewRequest>) -> Reply<GetReviewResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadIssue(Id::target(&request.issue_id))).await?;
        Ok(Response::new(reviews::get(&permit).await?))
    }

    async fn reopen_issue(&self, request: Request<ReopenIssueRequest>) -> Reply<ReopenIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, table::ReopenIssue(Id::target(&request.issue_id))).await?;
        let mut tx = begin!(permit, request);
        let mut issue = store::edit(&mut tx, &request.etag).await?;
        let was = issue.status;
        issue.reopen()?;
        reviews::replace(&mut tx, &issue, None).await?;
        let issue = save(&mut tx, issue, was).await?;
        tx.reply(ReopenIssueResponse { issue }).await
    }

    async fn add_comment(&self, request: Request<AddCommentRequest>) -> Reply<AddCommentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, table::Comment(Id::target(&request.issue_id))).await?;
        let (id, body) =
            (AnyId::generate(), field::filled("body", &request.body, rules::MAX_TEXT)?.to_owned());
        let mut tx = begin!(permit, request);
        let issue = store::edit(&mut tx, "").await?;
        let body = Author::of(&permit, issue.id, issue.parent)
            .write(&mut tx, id, ArtifactKind::Comment, body)
            .await?;
        let comment = comments::add(&mut tx, id, &issue, &body, None).await?;
        tx.reply(AddCommentResponse { comment: Some(comment) }).await
    }

    async fn list_comments(&self, request: Request<ListCommentsRequest>) -> Reply<ListCommentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadIssue(Id::target(&request.issue_id))).await?;
        let page = comments::list(&permit, request.page_size, &request.page_token).await?;
        Ok(Response::new(ListCommentsResponse { comments: page.items, next_page_token: page.next_token }))
    }

    async fn list_wakes(&self, request: Request<ListWakesRequest>) -> Reply<ListWakesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListWakes).await?;
        let page = wakes::visible(&permit)
            .filter("issue_id = ?", field::optional_id::<IssueId>("issue_id", &request.issue_id)?)
            .filter("agent_id = ?", field::optional_id::<AgentId>("agent_id", &request.agent_id)?)
            .page(&mut permit.reader(), request.page_size, &request.page_token, |row| {
                wakes::message(row).map(Some)
            })
            .await?;
        Ok(Response::new(ListWakesResponse { wakes: page.items, next_page_token: page.next_token }))
    }
}
