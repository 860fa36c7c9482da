//! The documents of issues. A name is its writer's text like any other, so it is stamped, and found by its digest.

mod store;

use paddock_api::{
    Result, field,
    runs::{document_service_server::DocumentService, *},
};
use paddock_guard::{Call, Reply, Stamped, begin};
use paddock_trust::{
    AnyId, Id,
    table::{ChangeIssue, ReadIssue},
};
use tonic::{Request, Response};

use crate::{
    RunsServer,
    issues::{fields::MAX_TEXT, graph},
    quarantine::store::Author,
};

fn name_digest(name: &str) -> Result<[u8; 32]> {
    Ok(paddock_keys::digest(&[
        field::name("name", name)?.as_bytes()
    ]))
}

#[tonic::async_trait]
impl DocumentService for RunsServer {
    async fn put_document(
        &self,
        request: Request<PutDocumentRequest>,
    ) -> Reply<PutDocumentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeIssue(Id::target(&request.issue_id)))
            .await?;
        let id = AnyId::generate();
        let digest = name_digest(&request.name)?;
        let body = field::text("body", &request.body, MAX_TEXT)?;
        let mut tx = begin!(permit, request);
        let issue = graph::enter_one(&mut tx, "").await?;
        let latest = store::outdate(&mut tx, issue.id, digest).await?;
        field::etag(&field::or_empty(request.base_revision), latest.into())?;

        let name = Stamped::by(permit.standing(), issue.id, request.name.clone());
        let body = Author::of(&permit, issue.id, issue.parent).write(
            &mut tx,
            id,
            ArtifactKind::Document,
            body.into(),
        )?;
        let document =
            store::insert(&mut tx, (id, issue.id, digest), latest + 1, [name, body]).await?;
        tx.reply(PutDocumentResponse {
            document: Some(document),
        })
        .await
    }

    async fn get_document(
        &self,
        request: Request<GetDocumentRequest>,
    ) -> Reply<GetDocumentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssue(Id::target(&request.issue_id)))
            .await?;
        let document = store::get(&permit, name_digest(&request.name)?, request.revision).await?;
        Ok(Response::new(GetDocumentResponse {
            document: Some(document),
        }))
    }

    async fn list_documents(
        &self,
        request: Request<ListDocumentsRequest>,
    ) -> Reply<ListDocumentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssue(Id::target(&request.issue_id)))
            .await?;
        let page = store::list(&permit, &request).await?;
        Ok(Response::new(ListDocumentsResponse {
            documents: page.items,
            next_page_token: page.next_token,
        }))
    }
}
