//! Shows people what untrusted writers have left, and lets them promote a cleaned copy.

use paddock_api::{
    Error, Result,
    runs::{self as pb, PromoteArtifactRequest, PromoteArtifactResponse},
};
use paddock_guard::{Guard, Permit, Reply, begin};
use paddock_store::{Page, PageRequest};
use paddock_trust::{
    AnyId, Id,
    table::{Promote, ReadQuarantine},
};

use super::{comments, context::Context, locking};
use crate::{
    rules::{artifacts::Artifact, filters::ArtifactFilter},
    store,
};

pub async fn list(
    permit: &Permit<ReadQuarantine>,
    filter: &ArtifactFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Artifact>> {
    store::artifacts::list(permit, filter, page).await
}

pub async fn get(permit: &Permit<ReadQuarantine>, id: AnyId) -> Result<Artifact> {
    store::artifacts::find(permit, id)
        .await?
        .ok_or_else(|| Error::not_found("artifact"))
}

/// The action to check before promoting an artifact. It is on the issue that the copy would go to.
pub async fn promotion_of(guard: &Guard, artifact: AnyId) -> Result<Promote> {
    let issue =
        store::artifacts::promotion_issue(&mut guard.reader_before_check(), artifact).await?;
    Ok(Promote(issue.unwrap_or(Id::NONEXISTENT)))
}

/// Posts `cleaned` as a comment that anyone may read, with a record of where it came from.
pub async fn promote(
    context: &Context,
    permit: &Permit<Promote>,
    request: &PromoteArtifactRequest,
    artifact: AnyId,
    cleaned: &str,
) -> Reply<PromoteArtifactResponse> {
    let comment_id = AnyId::generate();
    let mut tx = begin!(permit, *request);
    let mut issue = locking::lock_target(&mut tx, "").await?;
    let original = store::artifacts::mark_promoted(&mut tx, artifact, comment_id)
        .await?
        .ok_or_else(|| Error::not_found("artifact"))?;
    let body = original.promote(permit, cleaned.to_owned());
    let comment = comments::insert(&mut tx, &mut issue, comment_id, body, Some(artifact)).await?;
    let response = PromoteArtifactResponse {
        comment: Some(comment),
    };
    context.reply_and_notify(tx, response).await
}
