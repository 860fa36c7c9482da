//! The table of reviews: one record for each time that an issue was finished.

use paddock_api::{
    Result, Time, field,
    runs::{ArtifactKind, GetReviewRequest, GetReviewResponse, Review, Verdict},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{Proto, Row, sql};
use paddock_trust::{AnyId, Id, Reader, RunId, table::ReadIssue};

use super::rules::Issue;
use crate::{quarantine::store::Author, results};

/// Records the verdict, the counts and the review that a locked issue has just been finished with.
pub async fn record<A>(tx: &mut Write<'_, A>, issue: &Issue, review: Option<Review>) -> Result<()> {
    let id = AnyId::generate();
    let run = tx.permit().standing().run().map(|run| run.id);
    let content = review.map(|review| Stamped::by(tx.permit().standing(), issue.id, review));
    let mut artifact = None;
    if let Some(content) = &content {
        let text = content.derive(|review| Ok(review.markdown()))?;
        Author::of(tx.permit(), issue.id, issue.parent).keep(
            tx,
            id,
            ArtifactKind::Review,
            &text,
        )?;
        artifact = text.quarantine().filter(|_| !text.is_empty()).map(|_| id);
    }

    supersede(tx, issue).await?;
    sql!(
        "INSERT INTO review_records (id, issue_id, run_id, verdict, findings, artifact_id, is_current, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, TRUE, $7)",
        id,
        issue.id,
        run,
        issue.verdict.map(|verdict| verdict.to_string()),
        Proto(&issue.findings),
        artifact,
        Time::now(),
    )
    .execute(tx)
    .await?;
    if let Some(content) = &content {
        sql!(
            "UPDATE review_records SET content = $2 WHERE id = $1",
            id,
            content
        )
        .execute(tx)
        .await?;
    }
    Ok(())
}

/// Notes that a locked issue is no longer finished with its review. The record stays.
pub async fn supersede<A>(tx: &mut Write<'_, A>, issue: &Issue) -> Result<()> {
    let update = "UPDATE review_records SET is_current = FALSE WHERE issue_id = $1 AND is_current";
    sql!(update, issue.id).execute(tx).await.map(drop)
}

pub async fn get(
    permit: &Permit<ReadIssue>,
    request: &GetReviewRequest,
) -> Result<GetReviewResponse> {
    let issue = permit.action().0;
    let asked_run = field::optional_id::<RunId>("run_id", &request.run_id)?;
    let asked_artifact = field::optional_id::<AnyId>("artifact_id", &request.artifact_id)?;
    let asked_id = field::optional_id::<AnyId>("review_id", &request.review_id)?;
    // A review and its artifact have one id, unless the review is from an earlier stored format.
    let query = match (asked_id.or(asked_artifact), asked_run) {
        (Some(id), _) => {
            sql!(
                "SELECT * FROM review_records WHERE issue_id = $1 AND $2 IN (id, artifact_id)",
                issue,
                id
            )
        }
        (None, Some(run)) => sql!(
            "SELECT * FROM review_records WHERE issue_id = $1 AND run_id = $2 ORDER BY created_at DESC LIMIT 1",
            issue,
            run
        ),
        (None, None) => sql!(
            "SELECT * FROM review_records WHERE issue_id = $1 AND is_current",
            issue
        ),
    };

    let mut response = GetReviewResponse::default();
    let mut run = asked_run;
    if let Some(row) = query.optional(&mut permit.reader()).await? {
        response = message(&row, permit.text_reader())?;
        run = row.maybe_parse("run_id")?;
    }
    let all = sql!(
        "SELECT id FROM review_records WHERE issue_id = $1 ORDER BY created_at DESC LIMIT 200",
        issue
    );
    let rows = all.all(&mut permit.reader()).await?;
    response.all_review_ids = rows
        .iter()
        .map(|row| row.text("id"))
        .collect::<Result<_>>()?;
    if let Some(run) = run {
        response.result = results::get(permit, run).await?;
    }
    Ok(response)
}

fn message(row: &Row, reader: Reader<'_>) -> Result<GetReviewResponse> {
    let verdict = row.maybe_parse::<Verdict>("verdict")?;
    let mut response = GetReviewResponse {
        artifact_id: row.text("artifact_id")?,
        run_id: row.text("run_id")?,
        verdict: verdict.unwrap_or_default().into(),
        ..Default::default()
    };
    // Stored format 2 kept no counts of a review that had been replaced.
    if verdict.is_some() && row.maybe::<Vec<u8>>("findings")?.is_some() {
        response.findings = Some(row.proto("findings")?);
    }
    if let Some(content) = row.maybe::<Stamped<Review>>("content")? {
        let shown = content.show(reader)?;
        response.withheld = shown.content.is_none();
        response.review = shown.content;
        response.source_trust = shown.stamp;
    }
    Ok(response)
}
