//! The handlers of `GrantService`, which only the other services call. Each checks the original
//! caller again.

use paddock_api::{
    Result, field,
    policy::{grant_service_server::GrantService, *},
};
use paddock_guard::{Call, Credentials, Reply};
use paddock_trust::{
    AgentId, CompanyId, Id, IssueId, PersonId, Role, RunId,
    table::{
        CheckTargets, ClaimRun, ContainIssue, CreateIssue, EndRun, HoldRun, Identify, PreviewRun,
        TakeStep, Upkeep,
    },
};
use tonic::{Request, Response};

use super::PolicyHandlers;
use crate::{
    rules::{GrantParties, PersonRef, config::is_startable, parse_lease},
    store,
    usecases::{authority, grants, issues, launch, targets, tools},
};

impl PolicyHandlers {
    /// What the decision table needs to know of a run's grant, if it has one.
    async fn parties_to(&self, run: RunId) -> Result<Option<GrantParties>> {
        store::grants::find_parties(&mut self.guard.reader_before_check(), run).await
    }
}

#[tonic::async_trait]
impl GrantService for PolicyHandlers {
    async fn identify(&self, request: Request<IdentifyRequest>) -> Reply<IdentifyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Identify).await?;
        let credentials = Credentials {
            caller: field::given(&request.credential).map(Into::into),
            service: field::given(&request.service_credential).map(Into::into),
        };
        let issue = field::optional_target(&request.issue_id);
        let answer = authority::identify_for_service(&permit, &credentials, issue).await?;
        Ok(Response::new(answer))
    }

    async fn read_changes(
        &self,
        request: Request<ReadChangesRequest>,
    ) -> Reply<ReadChangesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Identify).await?;
        let cursor = request.after.unwrap_or_default();
        let changes = permit.changes_since(cursor).await?;
        Ok(Response::new(ReadChangesResponse {
            cursor: Some(changes.cursor),
            subject_ids: field::strings(&changes.subjects),
        }))
    }

    async fn register_issue(
        &self,
        request: Request<RegisterIssueRequest>,
    ) -> Reply<RegisterIssueResponse> {
        let (call, request) = Call::split(request)?;
        let action = CreateIssue {
            parent: field::optional_target(&request.parent_issue_id),
            project: field::optional_target(&request.project_id),
            assignee: field::optional_target(&request.assignee_agent_id),
        };
        let permit = self.guard.check(&call, action).await?;
        Ok(Response::new(issues::register(&permit, &request).await?))
    }

    async fn contain_issue(
        &self,
        request: Request<ContainIssueRequest>,
    ) -> Reply<ContainIssueResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let permit = self.guard.check(&call, ContainIssue(issue)).await?;
        issues::contain(&permit).await?;
        Ok(Response::new(ContainIssueResponse {}))
    }

    async fn check_targets(
        &self,
        request: Request<CheckTargetsRequest>,
    ) -> Reply<CheckTargetsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, CheckTargets).await?;
        targets::check(&permit, &request).await?;
        Ok(Response::new(CheckTargetsResponse {}))
    }

    async fn grant_run(&self, request: Request<GrantRunRequest>) -> Reply<GrantRunResponse> {
        let (call, request) = Call::split(request)?;
        let action = ClaimRun {
            issue: IssueId::target(&request.issue_id),
            agent: AgentId::target(&request.agent_id),
        };
        let permit = self.guard.check(&call, action).await?;
        let granted = launch::grant(&permit, &self.signer, &request).await?;
        Ok(Response::new(granted))
    }

    async fn preview_run(&self, request: Request<PreviewRunRequest>) -> Reply<PreviewRunResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let permit = self.guard.recheck(&call, PreviewRun(issue)).await?;
        Ok(Response::new(launch::preview(&permit, &request).await?))
    }

    async fn describe_agents(
        &self,
        request: Request<DescribeAgentsRequest>,
    ) -> Reply<DescribeAgentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Upkeep).await?;
        let ids = field::ids("agent_ids", &request.agent_ids)?;
        let mut agents = Vec::new();
        for agent in store::resources::agents(&permit, Vec::from_iter(ids)).await? {
            agents.push(describe_agents_response::Agent {
                startable: is_startable(&agent),
                id: agent.id,
                name: agent.name,
                concurrency: agent.concurrency,
            });
        }
        Ok(Response::new(DescribeAgentsResponse { agents }))
    }

    async fn renew_grant(&self, request: Request<RenewGrantRequest>) -> Reply<RenewGrantResponse> {
        let (call, request) = Call::split(request)?;
        let run = RunId::target(&request.run_id);
        let parties = self.parties_to(run).await?;
        let holder = parties.and_then(|parties| parties.holder);
        let permit = self.guard.check(&call, HoldRun { holder }).await?;
        let lease = parse_lease(request.lease)?;
        let token = grants::renew(&permit, &self.signer, run, lease).await?;
        Ok(Response::new(RenewGrantResponse { token }))
    }

    async fn describe_tools(
        &self,
        request: Request<DescribeToolsRequest>,
    ) -> Reply<DescribeToolsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, TakeStep).await?;
        field::count("names", request.names.len(), field::MAX_LIST)?;
        let description = tools::describe(&permit, &request.names).await?;
        Ok(Response::new(description))
    }

    async fn taint_run(&self, request: Request<TaintRunRequest>) -> Reply<TaintRunResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.check(&call, TakeStep).await?;
        grants::taint(&permit).await?;
        Ok(Response::new(TaintRunResponse {}))
    }

    async fn check_approver(
        &self,
        request: Request<CheckApproverRequest>,
    ) -> Reply<CheckApproverResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Upkeep).await?;
        let person = PersonRef {
            company: CompanyId::target(&request.company_id),
            id: PersonId::target(&request.person_id),
        };
        let role = store::people::enabled_role(&mut permit.reader(), person).await?;
        let allowed = role.is_some_and(|role| role >= Role::Approver);
        Ok(Response::new(CheckApproverResponse { allowed }))
    }

    async fn end_grant(&self, request: Request<EndGrantRequest>) -> Reply<EndGrantResponse> {
        let (call, request) = Call::split(request)?;
        // The request's word for the agent and the issue counts only if the run has no grant yet.
        let action = match self.parties_to(RunId::target(&request.run_id)).await? {
            Some(GrantParties { agent, issue, .. }) => EndRun { issue, agent },
            None => EndRun {
                issue: IssueId::target(&request.issue_id),
                agent: AgentId::target(&request.agent_id),
            },
        };
        let permit = self.guard.check(&call, action).await?;
        let run = field::id("run_id", &request.run_id)?;
        grants::end(&permit, run).await?;
        Ok(Response::new(EndGrantResponse {}))
    }
}
