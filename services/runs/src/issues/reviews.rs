//! The table of reviews.

use paddock_api::{
    Result,
    runs::{ArtifactKind, GetReviewResponse, Review},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::sql;
use paddock_trust::{AnyId, Id, table::ReadIssue};

use super::rules::Issue;
use crate::quarantine::store::Author;

/// Replaces the review of a locked issue. An earlier one stays in quarantine, if it was there.
pub async fn replace<A>(tx: &mut Write<'_, A>, issue: &Issue, review: Option<Review>) -> Result<()> {
    sql!("DELETE FROM reviews WHERE issue_id = $1", issue.id).execute(tx).await?;
    let Some(review) = review else { return Ok(()) };
    let (id, review) = (AnyId::generate(), Stamped::by(tx.permit().standing(), issue.id, review));
    let text = review.derive(|review| Ok(review.markdown()))?;
    Author::of(tx.permit(), issue.id, issue.parent).keep(tx, id, ArtifactKind::Review, &text)?;
    let artifact = text.quarantine().filter(|_| !text.is_empty()).map(|_| id);
    let insert = "INSERT INTO reviews (issue_id, content, artifact_id) VALUES ($1, $2, $3)";
    sql!(insert, issue.id, &review, artifact).execute(tx).await.map(drop)
}

pub async fn get(permit: &Permit<ReadIssue>) -> Result<GetReviewResponse> {
    let query = sql!("SELECT * FROM reviews WHERE issue_id = $1", permit.action().0);
    let Some(row) = query.optional(&mut permit.reader()).await? else { return Ok(Default::default()) };
    let shown = row.get::<Stamped<Review>>("content")?.show(permit.text_reader())?;
    Ok(GetReviewResponse {
        withheld: shown.content.is_none(),
        review: shown.content,
        source_trust: shown.stamp,
        artifact_id: row.text("artifact_id")?,
    })
}
