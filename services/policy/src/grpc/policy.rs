//! The handlers of `PolicyService`: questions about trust, and each issue's own policy.

use paddock_api::{
    common, convert, field,
    policy::{policy_service_server::PolicyService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Id, IssueId,
    table::{ChangeIssuePolicy, ReadIssuePolicy, ReadPolicy, ReadSelf},
};
use tonic::{Request, Response};

use super::PolicyHandlers;
use crate::{
    rules::policies,
    store,
    usecases::{explain, issues},
};

#[tonic::async_trait]
impl PolicyService for PolicyHandlers {
    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<GetCallerResponse> {
        let (call, _) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadSelf).await?;
        let standing = permit.standing();
        let preset = standing.resolution.preset().map(common::Preset::from);
        Ok(Response::new(GetCallerResponse {
            identity: Some(convert::write_identity(standing)),
            preset: preset.unwrap_or_default().into(),
        }))
    }

    async fn resolve(&self, request: Request<ResolveRequest>) -> Reply<ResolveResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let agent = field::id("agent_id", &request.agent_id)?;
        let standing = explain::hypothetical_standing(&permit, agent, &request.issue_id).await?;
        Ok(Response::new(ResolveResponse {
            resolution: Some((&standing.resolution).into()),
            tainted: standing.run().is_some_and(|run| run.tainted),
        }))
    }

    async fn authorize(&self, request: Request<AuthorizeRequest>) -> Reply<AuthorizeResponse> {
        let (call, request) = Call::split(request)?;
        let question = request.question.unwrap_or_default();
        let issue = field::optional_target(&question.issue_id);
        let caller = self.guard.identify(&call, issue).await?;
        let answer = Some(explain::authorize(&self.guard, caller, &question).await?);
        Ok(Response::new(AuthorizeResponse { answer }))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let agent = field::id("agent_id", &request.agent_id)?;
        let standing = explain::hypothetical_standing(&permit, agent, &request.issue_id).await?;
        let question = request.question.unwrap_or_default();
        let explanation = explain::explain(&permit, &standing, &question).await?;
        Ok(Response::new(explanation))
    }

    async fn get_issue_policy(
        &self,
        request: Request<GetIssuePolicyRequest>,
    ) -> Reply<GetIssuePolicyResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let permit = self.guard.check(&call, ReadIssuePolicy(issue)).await?;
        let stored = store::issues::policy(&permit).await?;
        Ok(Response::new(GetIssuePolicyResponse {
            policy: Some((&stored.policy).into()),
            inherited: stored.inherited.as_ref().map(Into::into),
            etag: stored.version.to_string(),
        }))
    }

    async fn set_issue_policy(
        &self,
        request: Request<SetIssuePolicyRequest>,
    ) -> Reply<SetIssuePolicyResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let permit = self.guard.check(&call, ChangeIssuePolicy(issue)).await?;
        let policy = policies::parse_storable(permit.company(), request.policy.as_ref())?;
        issues::set_policy(&permit, &policy, &request).await
    }
}
