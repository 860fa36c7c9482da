//! The handlers for quarantine.

use paddock_api::{
    Error, field,
    runs::{quarantine_service_server::QuarantineService, *},
};
use paddock_guard::{Call, Reply, begin};
use paddock_trust::{
    AnyId, Id, IssueId, RunId,
    table::{Promote, ReadQuarantine},
};
use tonic::{Request, Response};

use super::store;
use crate::{RunsServer, issues};

const PREVIEW_CHARACTERS: usize = 200;

#[tonic::async_trait]
impl QuarantineService for RunsServer {
    async fn list_artifacts(
        &self,
        request: Request<ListArtifactsRequest>,
    ) -> Reply<ListArtifactsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadQuarantine).await?;
        let page = store::all(&permit)
            .filter(
                "issue_id = ?",
                field::optional_id::<IssueId>("issue_id", &request.issue_id)?,
            )
            .filter(
                "run_id = ?",
                field::optional_id::<RunId>("run_id", &request.run_id)?,
            )
            .only("promoted_comment_id IS NULL", request.unpromoted_only)
            .newest_first(request.newest_first)
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| {
                    let mut artifact = store::message(row, permit.text_reader())?;
                    if let Some(content) = &mut artifact.content {
                        content.text = content.text.chars().take(PREVIEW_CHARACTERS).collect();
                    }
                    Ok(Some(artifact))
                },
            )
            .await?;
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
        let wanted =
            store::all(&permit).filter("id = ?", Some(AnyId::target(&request.artifact_id)));
        let row = wanted
            .first(&mut permit.reader())
            .await?
            .ok_or_else(|| Error::not_found("artifact"))?;
        Ok(Response::new(GetArtifactResponse {
            artifact: Some(store::message(&row, permit.text_reader())?),
        }))
    }

    async fn promote_artifact(
        &self,
        request: Request<PromoteArtifactRequest>,
    ) -> Reply<PromoteArtifactResponse> {
        let (call, request) = Call::split(request)?;
        let artifact = AnyId::target(&request.artifact_id);
        let destination = store::destination(&mut self.guard.facts(), artifact).await?;
        let permit = self.guard.check(&call, Promote(destination)).await?;
        let id = AnyId::generate();
        let cleaned = field::filled("text", &request.text, issues::fields::MAX_TEXT)?.to_owned();

        let mut tx = begin!(permit, request);
        let mut issue = issues::graph::enter_one(&mut tx, "").await?;
        let original = store::mark_promoted(&mut tx, artifact, id)
            .await?
            .ok_or_else(|| Error::not_found("artifact"))?;
        let comment = issues::comments::add(
            &mut tx,
            id,
            &mut issue,
            original.promote(&permit, cleaned),
            Some(artifact),
        )
        .await?;
        tx.reply(PromoteArtifactResponse { comment })
            .await
            .inspect(|_| self.work.ring())
    }
}
