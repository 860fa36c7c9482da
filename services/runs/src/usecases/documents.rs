//! Writes and reads the documents of issues.

use paddock_api::{
    Error, Result, Time, field,
    runs::{self as pb, ArtifactKind, PutDocumentRequest, PutDocumentResponse},
};
use paddock_guard::{Permit, Reply, Stamped, begin};
use paddock_store::{Page, PageRequest};
use paddock_trust::{
    AnyId, Id,
    table::{ChangeIssue, ReadIssue},
};

use super::{locking, text};
use crate::{
    rules::documents::{self, Document, DocumentName},
    store,
};

/// Stores the next revision of a document.
pub async fn put(
    permit: &Permit<ChangeIssue>,
    request: &PutDocumentRequest,
    name: DocumentName<'_>,
    body: &str,
) -> Reply<PutDocumentResponse> {
    let mut tx = begin!(permit, *request);
    let issue = locking::lock_target(&mut tx, "").await?;
    let revisions = store::documents::count_revisions(&mut tx, issue.id).await?;
    documents::check_revision_limit(revisions)?;
    let latest = store::documents::outdate(&mut tx, &issue, &name).await?;
    field::etag(&field::or_empty(request.base_revision), latest.into())?;

    let document = Document {
        id: AnyId::generate(),
        issue: issue.id,
        name: Stamped::by(permit.standing(), issue.id, name.text.to_owned()),
        revision: latest + 1,
        body: None,
        author: permit.actor(),
        created: Time::now(),
    };
    let body = text::stamp(&mut tx, &issue, document.id, ArtifactKind::Document, body)?;
    store::documents::insert(&mut tx, issue.held(), &name, &document, &body).await?;

    permit.record_subject(document.id);
    let document = Some(document.message(permit.text_reader())?);
    tx.reply(PutDocumentResponse { document }).await
}

/// Reads one revision. Revision zero is the latest.
pub async fn get(
    permit: &Permit<ReadIssue>,
    name: DocumentName<'_>,
    revision: u32,
) -> Result<Document> {
    let document = store::documents::find(permit, &name, revision).await?;
    document.ok_or_else(|| Error::not_found("document or revision"))
}

pub async fn list(permit: &Permit<ReadIssue>, page: PageRequest<'_>) -> Result<Page<pb::Document>> {
    store::documents::list(permit, page).await
}
