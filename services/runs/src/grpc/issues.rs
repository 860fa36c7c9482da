//! The handlers for issues, their comments and their wakes.

use paddock_api::{
    field,
    runs::{issue_service_server::IssueService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Id,
    table::{self, ChangeBlockers, ChangeIssue, ListIssues, ListWakes, ReadIssue},
};
use tonic::{Request, Response};

use super::page_request;
use crate::{
    RunsServer,
    rules::{
        self,
        filters::{IssueFilter, WakeFilter},
        issues::fields::IssueEdit,
        reviews::{Conclusion, WhichReview},
    },
    usecases::{
        comments,
        issues::{assign, blockers, create, finish, read, status, tasks, update},
        wakes,
    },
};

#[tonic::async_trait]
impl IssueService for RunsServer {
    async fn create_issue(
        &self,
        request: Request<CreateIssueRequest>,
    ) -> Reply<CreateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, create::action(&request)).await?;
        create::create(&self.context, &call, &permit, &request).await
    }

    async fn delegate_issue(
        &self,
        request: Request<DelegateIssueRequest>,
    ) -> Reply<DelegateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let child = CreateIssueRequest {
            contain: !request.standard,
            standard: request.standard,
            ..request.issue.clone().unwrap_or_default()
        };
        let permit = self.guard.check(&call, create::action(&child)).await?;
        let parent = field::required("issue.parent_id", permit.action().parent)?;
        field::required("issue.assignee_agent_id", permit.action().assignee)?;
        create::delegate(&self.context, &call, &permit, &request, parent, &child).await
    }

    async fn accept_tasks(
        &self,
        request: Request<AcceptTasksRequest>,
    ) -> Reply<AcceptTasksResponse> {
        let (call, request) = Call::split(request)?;
        let action = tasks::action(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let card = tasks::accept(&self.context, &call, permit, request).await?;
        Ok(Response::new(AcceptTasksResponse { card: Some(card) }))
    }

    async fn get_issue(&self, request: Request<GetIssueRequest>) -> Reply<GetIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = ReadIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let issue = read::get(&permit).await?.message(permit.text_reader())?;
        Ok(Response::new(GetIssueResponse { issue: Some(issue) }))
    }

    async fn list_issues(&self, request: Request<ListIssuesRequest>) -> Reply<ListIssuesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListIssues).await?;
        let filter = IssueFilter {
            parent: field::optional_id("parent_id", &request.parent_id)?,
            project: field::optional_id("project_id", &request.project_id)?,
            assignee: field::optional_id("assignee_agent_id", &request.assignee_agent_id)?,
            status: field::choice("status", request.status)?,
            ..IssueFilter::default()
        };
        let page = page_request(request.page_size, &request.page_token);
        let page = read::list(&permit, &filter, page).await?;
        Ok(Response::new(ListIssuesResponse {
            issues: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_situations(
        &self,
        request: Request<ListSituationsRequest>,
    ) -> Reply<ListSituationsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListIssues).await?;
        let filter = IssueFilter {
            subtree: field::optional_id("root_id", &request.root_id)?,
            id: field::optional_id("issue_id", &request.issue_id)?,
            in_inbox_only: request.for_people,
            roots_only: request.roots_only,
            newest_first: request.newest_first,
            ..IssueFilter::default()
        };
        let page = page_request(request.page_size, &request.page_token);
        let response = read::list_situations(&self.context, &permit, &filter, page).await?;
        Ok(Response::new(response))
    }

    async fn update_issue(
        &self,
        request: Request<UpdateIssueRequest>,
    ) -> Reply<UpdateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let edit = IssueEdit::parse(&request, permit.standing())?;
        update::update(&self.context, &call, &permit, &request, edit).await
    }

    async fn assign_issue(
        &self,
        request: Request<AssignIssueRequest>,
    ) -> Reply<AssignIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, assign::action(&request)).await?;
        assign::assign(&self.context, &call, &permit, &request).await
    }

    async fn move_issue(&self, request: Request<MoveIssueRequest>) -> Reply<MoveIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        status::move_issue(&self.context, &call, &permit, &request).await
    }

    async fn finish_issue(
        &self,
        request: Request<FinishIssueRequest>,
    ) -> Reply<FinishIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let conclusion = Conclusion::parse(&request, permit.standing())?;
        finish::finish(&self.context, &permit, &request, conclusion).await
    }

    async fn get_review(&self, request: Request<GetReviewRequest>) -> Reply<GetReviewResponse> {
        let (call, request) = Call::split(request)?;
        let action = ReadIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let run = field::optional_id("run_id", &request.run_id)?;
        let artifact = field::optional_id("artifact_id", &request.artifact_id)?;
        let review = field::optional_id("review_id", &request.review_id)?;
        let which = match (review.or(artifact), run) {
            (Some(id), _) => WhichReview::ById(id),
            (None, Some(run)) => WhichReview::LatestOfRun(run),
            (None, None) => WhichReview::Current,
        };
        Ok(Response::new(
            finish::get_review(&permit, which, run).await?,
        ))
    }

    async fn reopen_issue(
        &self,
        request: Request<ReopenIssueRequest>,
    ) -> Reply<ReopenIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = table::ReopenIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        status::reopen(&self.context, &permit, &request).await
    }

    async fn set_blockers(
        &self,
        request: Request<SetBlockersRequest>,
    ) -> Reply<SetBlockersResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeBlockers(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        blockers::set_blockers(&self.context, &call, &permit, &request).await
    }

    async fn wake_issue(&self, request: Request<WakeIssueRequest>) -> Reply<WakeIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = table::WakeIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        status::wake(&self.context, &permit, &request).await
    }

    async fn add_comment(&self, request: Request<AddCommentRequest>) -> Reply<AddCommentResponse> {
        let (call, request) = Call::split(request)?;
        let action = table::Comment(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        rules::comments::body(&request.body)?;
        let response = comments::add(&self.context, &self.comments, permit, request).await?;
        Ok(Response::new(response))
    }

    async fn list_comments(
        &self,
        request: Request<ListCommentsRequest>,
    ) -> Reply<ListCommentsResponse> {
        let (call, request) = Call::split(request)?;
        let action = ReadIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let page = page_request(request.page_size, &request.page_token);
        let page = comments::list(&permit, request.newest_first, page).await?;
        Ok(Response::new(ListCommentsResponse {
            comments: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_wakes(&self, request: Request<ListWakesRequest>) -> Reply<ListWakesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListWakes).await?;
        let filter = WakeFilter {
            issue: field::optional_id("issue_id", &request.issue_id)?,
            agent: field::optional_id("agent_id", &request.agent_id)?,
            run: field::optional_id("run_id", &request.run_id)?,
        };
        let page = page_request(request.page_size, &request.page_token);
        let page = wakes::list(&permit, &filter, page).await?;
        Ok(Response::new(ListWakesResponse {
            wakes: page.items,
            next_page_token: page.next_token,
        }))
    }
}
