//! The handlers for issues and comments.

use paddock_api::{
    Error, field,
    interactions::Expiry,
    runs::{issue_service_server::IssueService, *},
};
use paddock_guard::{Call, Reply, Write, begin};
use paddock_trust::{
    AgentId, AnyId, Id, IssueId, ProjectId, Reason, RunId,
    table::{self, ChangeIssue, ListIssues, ListWakes, ReadIssue},
};
use tonic::{Request, Response};

use super::{
    comments, create, edits, fields,
    graph::{self, By},
    inbox, pull_request, reviews, situation, store,
    wakes::{self, Cause},
};
use crate::{RunsServer, cards::outbox, quarantine::store::Author, runs, visibility};

impl RunsServer {
    /// Commits, and tells those who wait for work.
    pub(crate) async fn publish<A, R: prost::Message>(
        &self,
        tx: Write<'_, A>,
        response: R,
    ) -> Reply<R> {
        tx.reply(response).await.inspect(|_| self.work.ring())
    }

    /// Also expires the cards that the change has made void, before the caller hears of it.
    async fn settle<R: prost::Message>(&self, tx: Write<'_, ChangeIssue>, response: R) -> Reply<R> {
        let issue = tx.permit().action().0;
        let reply = self.publish(tx, response).await?;
        self.hurry_outbox(issue).await;
        Ok(reply)
    }
}

#[tonic::async_trait]
impl IssueService for RunsServer {
    async fn create_issue(
        &self,
        request: Request<CreateIssueRequest>,
    ) -> Reply<CreateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, create::action(&request)).await?;
        let draft = self
            .draft(
                &call,
                &permit,
                (permit.new_id(&request.request_id)?, false),
                &request,
            )
            .await?;
        let mut tx = begin!(permit, request);
        let warnings = draft.advice.warnings.clone();
        graph::enter(&mut tx).await?;
        let (issue, _) = draft.insert(&mut tx).await?;
        self.publish(
            tx,
            CreateIssueResponse {
                issue: issue.message(permit.text_reader())?,
                warnings,
            },
        )
        .await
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
        if !request.non_blocking {
            self.guard.recheck(&call, ChangeIssue(parent)).await?;
        }
        let draft = self
            .draft(
                &call,
                &permit,
                (permit.new_id(&request.request_id)?, false),
                &child,
            )
            .await?;
        let mut tx = begin!(permit, request);
        let warnings = draft.advice.warnings.clone();
        graph::enter(&mut tx).await?;
        let (child, is_new) = draft.insert(&mut tx).await?;
        if is_new && !request.non_blocking {
            let issue_id = parent.to_string();
            let add_issue_ids = vec![child.id.to_string()];
            edits::set_blockers(
                &mut tx,
                &SetBlockersRequest {
                    issue_id,
                    add_issue_ids,
                    ..Default::default()
                },
            )
            .await?;
        }
        self.publish(
            tx,
            DelegateIssueResponse {
                issue: child.message(permit.text_reader())?,
                warnings,
            },
        )
        .await
    }

    async fn accept_tasks(
        &self,
        request: Request<AcceptTasksRequest>,
    ) -> Reply<AcceptTasksResponse> {
        let (call, request) = Call::split(request)?;
        Ok(Response::new(AcceptTasksResponse {
            card: Some(self.accept_suggested(&call, request).await?),
        }))
    }

    async fn get_issue(&self, request: Request<GetIssueRequest>) -> Reply<GetIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssue(Id::target(&request.issue_id)))
            .await?;
        Ok(Response::new(GetIssueResponse {
            issue: store::get(&permit).await?.message(permit.text_reader())?,
        }))
    }

    async fn list_issues(&self, request: Request<ListIssuesRequest>) -> Reply<ListIssuesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListIssues).await?;
        let page = store::visible(&permit)
            .filter(
                "parent_id = ?",
                field::optional_id::<IssueId>("parent_id", &request.parent_id)?,
            )
            .filter(
                "project_id = ?",
                field::optional_id::<ProjectId>("project_id", &request.project_id)?,
            )
            .filter(
                "assignee_id = ?",
                field::optional_id::<AgentId>("assignee_agent_id", &request.assignee_agent_id)?,
            )
            .filter(
                "status = ?",
                field::choice::<IssueStatus>("status", request.status)?
                    .map(|status| status.to_string()),
            )
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| store::read(row)?.message(visibility::reader_of(&permit, row)?),
            )
            .await?;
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
        let mut issues = Vec::new();
        let root = field::optional_id::<IssueId>("root_id", &request.root_id)?;
        let page = store::visible(&permit)
            .filter(
                "id = ?",
                field::optional_id::<IssueId>("issue_id", &request.issue_id)?,
            )
            .filter(
                "id IN (SELECT issue_id FROM subtrees WHERE root_id = ?)",
                root,
            )
            .narrow_first(root.is_some())
            .only(inbox::IS_LISTED, request.for_people)
            .only("parent_id IS NULL", request.roots_only)
            .newest_first(request.newest_first)
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| {
                    let issue = store::read(row)?;
                    let reader = visibility::reader_of(&permit, row)?;
                    let message = issue.message(reader);
                    issues.push((issue, reader));
                    message
                },
            )
            .await?;
        let mut situations = Vec::new();
        for (issue, reader) in issues.iter().take(page.items.len()) {
            let mut situation = situation::describe(&permit, issue, *reader).await?;
            if !request.issue_id.is_empty() && issue.is_open() {
                situation.warnings = self
                    .advise_on(*reader, issue, issue.assignee)
                    .await?
                    .warnings;
            }
            situations.push(situation);
        }
        let mut held_back = 0;
        if request.for_people && permit.standing().is_person() {
            held_back = inbox::count_held(&mut permit.reader(), permit.company()).await?;
        }
        Ok(Response::new(ListSituationsResponse {
            situations,
            next_page_token: page.next_token,
            held_back,
        }))
    }

    async fn update_issue(
        &self,
        request: Request<UpdateIssueRequest>,
    ) -> Reply<UpdateIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeIssue(Id::target(&request.issue_id)))
            .await?;
        let caller = permit.standing();
        let description = request
            .description
            .as_deref()
            .map(fields::description)
            .transpose()?;
        let title = request.title.as_deref().map(fields::title).transpose()?;
        let workspace = request
            .workspace
            .as_ref()
            .map(|asked| fields::workspace(asked, caller))
            .transpose()?;
        let contains = pull_request::must_contain(workspace.as_ref(), caller, request.standard)?;
        let mut warnings = Vec::new();
        if contains || description.is_some() {
            let stored = store::get(&permit).await?;
            // Before the workspace is stored, so that no standard run can check it out. An edit that is already out of
            // date will be refused, so it contains nothing.
            let is_outdated = request
                .etag
                .parse()
                .is_ok_and(|seen: i64| seen < stored.version);
            if contains && !is_outdated {
                pull_request::contain(&call.forward(&self.onward), stored.id).await?;
            }
            let description = description.as_deref().unwrap_or_default();
            warnings = self
                .advise(caller, stored.id, stored.assignee, description)
                .await?
                .warnings;
        }
        let mut tx = begin!(permit, request);
        let mut issue = graph::enter_one(&mut tx, &request.etag).await?;
        let author = Author::of(&permit, issue.id, issue.parent);
        if let Some(title) = title {
            issue.title = author.write(&mut tx, AnyId::generate(), ArtifactKind::Title, title)?;
            store::save_title(&mut tx, &issue).await?;
        }
        if let Some(text) = description {
            issue.description =
                author.write(&mut tx, AnyId::generate(), ArtifactKind::Description, text)?;
            store::save_description(&mut tx, &issue).await?;
        }
        if request.title.is_some() || request.description.is_some() {
            outbox::post(&mut tx, issue.id, Expiry::StaleTarget, None).await?;
        }
        if workspace.is_some() {
            issue.details.workspace = workspace;
            issue.details.workspace_checked = true;
            issue.details.contained |= contains;
        }
        issue.priority = fields::priority(
            field::choice("priority", request.priority)?,
            issue.priority,
            caller,
        );
        graph::save(&mut tx, &mut issue, By::Caller).await?;
        self.settle(
            tx,
            UpdateIssueResponse {
                issue: issue.message(permit.text_reader())?,
                warnings,
            },
        )
        .await
    }

    async fn assign_issue(
        &self,
        request: Request<AssignIssueRequest>,
    ) -> Reply<AssignIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, edits::assignment(&request)).await?;
        let advice = self.prepare_assign(&call, &permit).await?;
        let mut tx = begin!(permit, request);
        graph::enter(&mut tx).await?;
        let issue = edits::assign(&mut tx, &request, &advice)
            .await?
            .message(permit.text_reader())?;
        self.publish(
            tx,
            AssignIssueResponse {
                issue,
                warnings: advice.warnings,
            },
        )
        .await
    }

    async fn move_issue(&self, request: Request<MoveIssueRequest>) -> Reply<MoveIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeIssue(Id::target(&request.issue_id)))
            .await?;
        self.prepare_move(&call, &permit, &request).await?;
        let mut tx = begin!(permit, request);
        graph::enter(&mut tx).await?;
        let issue = edits::move_to(&mut tx, &request)
            .await?
            .message(permit.text_reader())?;
        self.settle(tx, MoveIssueResponse { issue }).await
    }

    async fn finish_issue(
        &self,
        request: Request<FinishIssueRequest>,
    ) -> Reply<FinishIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeIssue(Id::target(&request.issue_id)))
            .await?;
        let verdict = field::choice("verdict", request.verdict)?;
        if verdict.is_none() && permit.standing().resolution.containment().is_some() {
            return Err(Error::invalid("verdict", "is required of a contained run").into());
        }
        let review = request.review.clone().map(Review::checked).transpose()?;
        let mut tx = begin!(permit, request);
        // A run can always give its verdict. It can finish an issue only once for each time that a run has checked it out.
        tx.allow_past_quota();
        graph::enter(&mut tx).await?;
        let mut issue = store::edit(&mut tx, permit.action().0, &request.etag).await?;
        // A contained run cannot remove a blocker, and must always be able to give its verdict.
        let is_standard_run = permit.standing().run().is_some()
            && permit.standing().resolution.containment().is_none();
        if is_standard_run && graph::waits(&mut tx, issue.id).await?.blockers {
            return Err(Error::plain(Reason::IssueBlocked)
                .next("exit, and be woken when they are done; or remove them as blockers")
                .into());
        }
        issue.finish(
            verdict,
            review
                .as_ref()
                .map(Review::counts)
                .or(request.findings)
                .unwrap_or_default(),
        )?;
        reviews::record(&mut tx, &issue, review).await?;
        if permit
            .standing()
            .run()
            .is_some_and(|run| issue.checkout == Some(run.id))
        {
            runs::store::record_verdict(&mut tx, verdict).await?;
        }
        graph::save(&mut tx, &mut issue, By::Caller).await?;
        self.settle(
            tx,
            FinishIssueResponse {
                issue: issue.message(permit.text_reader())?,
            },
        )
        .await
    }

    async fn get_review(&self, request: Request<GetReviewRequest>) -> Reply<GetReviewResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssue(Id::target(&request.issue_id)))
            .await?;
        Ok(Response::new(reviews::get(&permit, &request).await?))
    }

    async fn reopen_issue(
        &self,
        request: Request<ReopenIssueRequest>,
    ) -> Reply<ReopenIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, table::ReopenIssue(Id::target(&request.issue_id)))
            .await?;
        let mut tx = begin!(permit, request);
        graph::enter(&mut tx).await?;
        let issue = edits::reopen(&mut tx, &request)
            .await?
            .message(permit.text_reader())?;
        self.publish(tx, ReopenIssueResponse { issue }).await
    }

    async fn set_blockers(
        &self,
        request: Request<SetBlockersRequest>,
    ) -> Reply<SetBlockersResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, table::ChangeBlockers(Id::target(&request.issue_id)))
            .await?;
        self.prepare_blockers(&call, &request).await?;
        let mut tx = begin!(permit, request);
        graph::enter(&mut tx).await?;
        let issue = edits::set_blockers(&mut tx, &request)
            .await?
            .message(permit.text_reader())?;
        self.publish(tx, SetBlockersResponse { issue }).await
    }

    async fn wake_issue(&self, request: Request<WakeIssueRequest>) -> Reply<WakeIssueResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, table::WakeIssue(Id::target(&request.issue_id)))
            .await?;
        let mut tx = begin!(permit, request);
        graph::enter(&mut tx).await?;
        let mut issue = store::edit(&mut tx, permit.action().0, "").await?;
        let Some(agent) = issue
            .helper()
            .or(issue.assignee)
            .filter(|_| issue.is_active())
        else {
            let error = Error::new(
                Reason::IllegalTransition,
                format!(
                    "the issue is {}, and no agent is at work on it",
                    issue.status
                ),
            );
            return Err(error
                .next("assign it, and move it to `todo` or reopen it")
                .into());
        };
        if issue.is_escalated() {
            issue.move_to(IssueStatus::Todo, None, None, Default::default())?;
        }
        graph::save(&mut tx, &mut issue, By::Caller).await?;
        wakes::tell(
            &mut tx,
            &issue,
            Some(agent),
            WakeReason::Manual,
            Cause::change(&issue),
        )
        .await?;
        self.publish(
            tx,
            WakeIssueResponse {
                issue: issue.message(permit.text_reader())?,
            },
        )
        .await
    }

    async fn add_comment(&self, request: Request<AddCommentRequest>) -> Reply<AddCommentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, table::Comment(Id::target(&request.issue_id)))
            .await?;
        Ok(Response::new(self.post(permit, request).await?))
    }

    async fn list_comments(
        &self,
        request: Request<ListCommentsRequest>,
    ) -> Reply<ListCommentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssue(Id::target(&request.issue_id)))
            .await?;
        let page = comments::list(&permit, &request).await?;
        Ok(Response::new(ListCommentsResponse {
            comments: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn list_wakes(&self, request: Request<ListWakesRequest>) -> Reply<ListWakesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListWakes).await?;
        let page = wakes::visible(&permit)
            .filter(
                "issue_id = ?",
                field::optional_id::<IssueId>("issue_id", &request.issue_id)?,
            )
            .filter(
                "agent_id = ?",
                field::optional_id::<AgentId>("agent_id", &request.agent_id)?,
            )
            .filter(
                "run_id = ?",
                field::optional_id::<RunId>("run_id", &request.run_id)?,
            )
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| wakes::message(row).map(Some),
            )
            .await?;
        Ok(Response::new(ListWakesResponse {
            wakes: page.items,
            next_page_token: page.next_token,
        }))
    }
}
