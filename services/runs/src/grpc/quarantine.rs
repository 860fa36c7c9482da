//! The handlers for quarantine.

use paddock_api::{
    field,
    runs::{quarantine_service_server::QuarantineService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{Id, table::ReadQuarantine};
use tonic::{Request, Response};

use super::page_request;
use crate::{
    RunsServer,
    rules::{filters::ArtifactFilter, issues::fields::MAX_TEXT},
    usecases::quarantine,
};

#[tonic::async_trait]
impl QuarantineService for RunsServer {
    async fn list_artifacts(
        &self,
        request: Request<ListArtifactsRequest>,
    ) -> Reply<ListArtifactsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadQuarantine).await?;
        let filter = ArtifactFilter {
            issue: field::optional_id("issue_id", &request.issue_id)?,
            run: field::optional_id("run_id", &request.run_id)?,
            unpromoted_only: request.unpromoted_only,
            newest_first: request.newest_first,
        };
        let page = page_request(request.page_size, &request.page_token);
        let page = quarantine::list(&permit, &filter, page).await?;
        Ok(Response::new(ListArtifactsResponse {
            artifacts: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn get_artifact(
        &self,
        request: Request<GetArtifactRequest>,
    ) -> Reply<GetArtifactResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadQuarantine).await?;
        let artifact = quarantine::get(&permit, Id::target(&request.artifact_id)).await?;
        let artifact = Some(artifact.message(permit.text_reader())?);
        Ok(Response::new(GetArtifactResponse { artifact }))
    }

    async fn promote_artifact(
        &self,
        request: Request<PromoteArtifactRequest>,
    ) -> Reply<PromoteArtifactResponse> {
        let (call, request) = Call::split(request)?;
        let artifact = Id::target(&request.artifact_id);
        let action = quarantine::promotion_of(&self.guard, artifact).await?;
        let permit = self.guard.check(&call, action).await?;
        let cleaned = field::filled("text", &request.text, MAX_TEXT)?;
        quarantine::promote(&self.context, &permit, &request, artifact, cleaned).await
    }
}
