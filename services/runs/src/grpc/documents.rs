//! The handlers for documents.

use paddock_api::{
    field,
    runs::{document_service_server::DocumentService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Id,
    table::{ChangeIssue, ReadIssue},
};
use tonic::{Request, Response};

use super::page_request;
use crate::{
    RunsServer,
    rules::{documents::DocumentName, issues::fields::MAX_TEXT},
    usecases::documents,
};

#[tonic::async_trait]
impl DocumentService for RunsServer {
    async fn put_document(
        &self,
        request: Request<PutDocumentRequest>,
    ) -> Reply<PutDocumentResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let name = DocumentName::parse(&request.name)?;
        let body = field::text("body", &request.body, MAX_TEXT)?;
        documents::put(&permit, &request, name, body).await
    }

    async fn get_document(
        &self,
        request: Request<GetDocumentRequest>,
    ) -> Reply<GetDocumentResponse> {
        let (call, request) = Call::split(request)?;
        let action = ReadIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let name = DocumentName::parse(&request.name)?;
        let document = documents::get(&permit, name, request.revision).await?;
        let document = Some(document.message(permit.text_reader())?);
        Ok(Response::new(GetDocumentResponse { document }))
    }

    async fn list_documents(
        &self,
        request: Request<ListDocumentsRequest>,
    ) -> Reply<ListDocumentsResponse> {
        let (call, request) = Call::split(request)?;
        let action = ReadIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let page = page_request(request.page_size, &request.page_token);
        let page = documents::list(&permit, page).await?;
        Ok(Response::new(ListDocumentsResponse {
            documents: page.items,
            next_page_token: page.next_token,
        }))
    }
}
