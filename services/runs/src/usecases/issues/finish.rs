//! Finishes an issue with a verdict and a review, and reads those back.

use paddock_api::{
    Error, Result, field, reflect,
    runs::{
        ArtifactKind, FinishIssueRequest, FinishIssueResponse, GetReviewResponse, Review, RunResult,
    },
};
use paddock_guard::{Permit, Reply, Stamped, Write, begin};
use paddock_trust::{
    AnyId, Id, Reason, RunId,
    table::{ChangeIssue, ReadIssue},
};

use crate::{
    rules::{
        artifacts::is_artifact,
        issues::Issue,
        reviews::{Conclusion, ReviewRecord, WhichReview},
    },
    store::{self, locks::Locked},
    usecases::{context::Context, graph, locking, text},
};

pub async fn finish(
    context: &Context,
    permit: &Permit<ChangeIssue>,
    request: &FinishIssueRequest,
    conclusion: Conclusion,
) -> Reply<FinishIssueResponse> {
    let caller = permit.standing();
    let mut tx = begin!(permit, *request);
    // A run can always give its verdict. An issue is finished only once for each checkout.
    tx.allow_past_quota();
    let locks = locking::lock_graph(&mut tx).await?;
    let mut issue = locks
        .lock_issue(&mut tx, permit.action().0, &request.etag)
        .await?;

    // A contained run cannot remove a blocker, and must always be able to give its verdict.
    let is_standard_run = caller.run().is_some() && caller.resolution.containment().is_none();
    if is_standard_run && store::issues::pending(&mut tx, issue.id).await?.blockers {
        let next = "exit, and be woken when they are done; or remove them as blockers";
        return Err(Error::plain(Reason::IssueBlocked).next(next).into());
    }
    issue.finish(conclusion.verdict, conclusion.findings)?;
    record_review(&mut tx, &issue, conclusion.review).await?;
    if let Some(run) = caller.run()
        && issue.checkout == Some(run.id)
    {
        store::runs::save_verdict(&mut tx, &locks.fence, run.id, issue.verdict).await?;
    }
    graph::save_for_caller(&mut tx, &locks, &mut issue).await?;

    let response = FinishIssueResponse {
        issue: Some(issue.message(permit.text_reader())?),
    };
    let reply = context.reply_and_notify(tx, response).await?;
    context.outbox.try_deliver_for(issue.id).await;
    Ok(reply)
}

/// Records the verdict, the counts and the review that the issue has just been finished with.
async fn record_review(
    tx: &mut Write<'_, ChangeIssue>,
    issue: &Locked<Issue>,
    review: Option<Review>,
) -> Result<()> {
    let caller = tx.permit().standing();
    let mut record = ReviewRecord {
        id: AnyId::generate(),
        run: caller.run().map(|run| run.id),
        verdict: issue.verdict,
        findings: Some(issue.findings),
        content: review.map(|review| Stamped::by(caller, issue.id, review)),
        artifact: None,
    };
    if let Some(content) = &record.content {
        let markdown = content.derive(|review| Ok(review.markdown()))?;
        text::keep_if_quarantined(tx, issue, record.id, ArtifactKind::Review, &markdown)?;
        if is_artifact(&markdown) {
            record.artifact = Some(record.id);
        }
    }
    store::reviews::insert_current(tx, issue, record).await
}

/// Reads a review with the result of its run. If there is no such review, the result is that of
/// `asked_run`.
pub async fn get_review(
    permit: &Permit<ReadIssue>,
    which: WhichReview,
    asked_run: Option<RunId>,
) -> Result<GetReviewResponse> {
    let mut response = GetReviewResponse::default();
    let mut run = asked_run;
    if let Some(record) = store::reviews::find(permit, which).await? {
        response = record.message(permit.text_reader())?;
        run = record.run;
    }
    response.all_review_ids = field::strings(&store::reviews::ids(permit).await?);
    if let Some(run) = run {
        response.result = inert_result(permit, run).await?;
    }
    Ok(response)
}

/// A run's result holds an agent's words with no stamp. So only a person gets it, made inert.
async fn inert_result(permit: &Permit<ReadIssue>, run: RunId) -> Result<Option<RunResult>> {
    if !permit.standing().is_person() {
        return Ok(None);
    }
    let Some(result) = store::results::find(permit, run).await? else {
        return Ok(None);
    };
    let inert = reflect::with_strings(&result, |text| {
        *text = paddock_text::inert_line(text).into_owned();
    })?;
    Ok(Some(inert))
}
