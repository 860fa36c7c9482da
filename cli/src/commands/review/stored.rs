//! `paddock issue review`: a review's result, made again from its record.

use anyhow::{Context, Result, ensure};
use paddock_api::{
    Channel, all,
    runs::{GetReviewRequest, GetRunRequest, ListRunsRequest, Run},
};

use super::{Output, outcome::Outcome};
use crate::{
    commands::run::{patch, summary::Summary},
    data_dir::DataDir,
    failure,
    session::{Options, Session},
};

/// Shows the review that `run_id` gave, or else the one that the issue is finished with, or else its last run's.
pub async fn show(
    session: &Session,
    options: &Options,
    issue_id: String,
    run_id: Option<String>,
    output: &Output,
) -> Result<()> {
    let api = &session.api;
    let as_json = session.print.json;
    output.check()?;
    let request = GetReviewRequest {
        issue_id: issue_id.clone(),
        run_id: run_id.clone().unwrap_or_default(),
        ..Default::default()
    };
    let record = api.issues().get_review(request).await?.into_inner();
    let is_recorded = record.findings.is_some() || record.review.is_some() || record.withheld;

    let mut summary = Summary {
        verdict_without_run: record.verdict(),
        findings: record.findings,
        ..Summary::default()
    };
    let mut author = run_id.clone().unwrap_or(record.run_id);
    if author.is_empty() && !is_recorded {
        let request = ListRunsRequest {
            issue_id: issue_id.clone(),
            ..Default::default()
        };
        let runs = all!(api.runs(), list_runs, request, runs);
        let last = runs.into_iter().rfind(|run| run.start_time.is_some());
        author = last
            .context("the issue has no review, and no run has started on it")?
            .id;
    }
    if !author.is_empty() {
        let run = api
            .runs()
            .get_run(GetRunRequest {
                run_id: author.clone(),
            })
            .await?
            .into_inner()
            .run;
        // A run that finished another issue than its own has a cost and a patch that are not this review's.
        summary.run = run.filter(|run| run.issue_id == issue_id);
        ensure!(
            summary.run.is_some() || is_recorded,
            "that run is not one of this issue's"
        );
    }
    let outcome = Outcome::load(api, issue_id, author).await?;
    summary.complete(api).await?;
    summary.withheld_files = summary
        .result
        .withheld_files
        .clone()
        .unwrap_or_default()
        .names;
    if let Some(run) = summary.run.clone() {
        let restored = restore_patch(api, &options.data_dir()?, run, &mut summary).await;
        summary.tolerate("the patch could not be fetched", restored);
    }

    output.present(&outcome, &summary, as_json)?;
    if output.is_for_people(as_json) {
        summary.print();
    }
    summary.problem.iter().for_each(failure::report);
    outcome
        .offer_promotion(api, output.is_for_people(as_json))
        .await
}

/// Puts the run's patch in its usual place. The file that the run wrote may be on another host, or have been changed.
async fn restore_patch(
    api: &Channel,
    data: &DataDir,
    run: Run,
    summary: &mut Summary,
) -> Result<()> {
    let run_id = run.id.clone();
    let stored = paddock_runner::fetch_output(api, run).await?;
    summary.refused_by_gateway = stored.traffic.blocked;
    if !stored.patch.is_empty() {
        summary.add_patch(patch::save(None, data, &run_id, &stored.patch));
        return Ok(());
    }
    summary.patch = patch::usual_path(data, &run_id)
        .ok()
        .filter(|path| path.is_file());
    if summary.patch.is_none() && summary.result.patch_bytes > 0 {
        summary.warn(format!(
            "the run left a patch of {} bytes, which is no longer stored; see `paddock quarantine list --run {run_id}`",
            summary.result.patch_bytes
        ));
    }
    Ok(())
}
