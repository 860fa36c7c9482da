//! The table of reviews. An issue's lock covers its reviews.

use paddock_api::{
    Result, Time,
    runs::{Findings, Review, Verdict},
};
use paddock_guard::{Permit, Stamped};
use paddock_store::{Proto, Text, Transaction, Values, row, statements};
use paddock_trust::{AnyId, IssueId, RunId, table::ReadIssue};

use super::{locks::Locked, optional_enum};
use crate::rules::{
    issues::Issue,
    reviews::{ReviewRecord, WhichReview},
};

row! {
    struct ReviewRow {
        id: AnyId,
        issue_id: IssueId,
        run_id: Option<RunId>,
        verdict: Option<Text<Verdict>>,
        findings: Option<Proto<Findings>>,
        content: Option<Stamped<Review>>,
        artifact_id: Option<AnyId>,
        is_current: bool,
        created_at: Time,
    }
}

statements! {
    fn insert_review(rows: Values<ReviewRow>) -> Write {
        "INSERT INTO review_records {rows}"
    }

    fn update_current(issue: IssueId) -> Write {
        "UPDATE review_records SET is_current = FALSE WHERE issue_id = {issue} AND is_current"
    }

    fn select_by_id(issue: IssueId, id: AnyId) -> Read<ReviewRow> {
        "SELECT * FROM review_records WHERE issue_id = {issue} AND {id} IN (id, artifact_id)"
    }

    fn select_latest_of_run(issue: IssueId, run: RunId) -> Read<ReviewRow> {
        "SELECT * FROM review_records WHERE issue_id = {issue} AND run_id = {run}
         ORDER BY created_at DESC LIMIT 1"
    }

    fn select_current(issue: IssueId) -> Read<ReviewRow> {
        "SELECT * FROM review_records WHERE issue_id = {issue} AND is_current"
    }

    fn select_ids(issue: IssueId) -> Read<AnyId> {
        "SELECT id FROM review_records WHERE issue_id = {issue} ORDER BY created_at DESC LIMIT 200"
    }
}

/// Makes `review` the one that the issue is finished with.
pub async fn insert_current(
    tx: &mut Transaction,
    issue: &Locked<Issue>,
    review: ReviewRecord,
) -> Result<()> {
    supersede(tx, issue).await?;
    let row = ReviewRow {
        id: review.id,
        issue_id: issue.id,
        run_id: review.run,
        verdict: review.verdict.map(Text),
        findings: review.findings.map(Proto),
        content: review.content,
        artifact_id: review.artifact,
        is_current: true,
        created_at: Time::now(),
    };
    insert_review(Values(vec![row])).execute(tx).await?;
    Ok(())
}

/// Notes that the issue is not finished with its review any more. The record stays.
pub async fn supersede(tx: &mut Transaction, issue: &Locked<Issue>) -> Result<()> {
    update_current(issue.id).execute(tx).await?;
    Ok(())
}

/// One review of the permit's issue.
pub async fn find(permit: &Permit<ReadIssue>, which: WhichReview) -> Result<Option<ReviewRecord>> {
    let issue = permit.action().0;
    let query = match which {
        WhichReview::ById(id) => select_by_id(issue, id),
        WhichReview::LatestOfRun(run) => select_latest_of_run(issue, run),
        WhichReview::Current => select_current(issue),
    };
    let row = query.optional(&mut permit.reader()).await?;
    Ok(row.map(|row| ReviewRecord {
        id: row.id,
        run: row.run_id,
        verdict: optional_enum(row.verdict),
        findings: row.findings.map(|Proto(findings)| findings),
        content: row.content,
        artifact: row.artifact_id,
    }))
}

/// The ids of the latest reviews of the permit's issue, newest first.
pub async fn ids(permit: &Permit<ReadIssue>) -> Result<Vec<AnyId>> {
    select_ids(permit.action().0)
        .all(&mut permit.reader())
        .await
}
