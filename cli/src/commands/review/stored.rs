//! `paddock issue review`: shows a review's result again, from its record.

use anyhow::{Context, Result, ensure};
use paddock_api::{
    Channel, all,
    runs::{GetReviewRequest, GetRunRequest, ListRunsRequest, Run},
};
use paddock_host::data_dir::DataDir;

use super::{Output, written::WrittenReview};
use crate::{
    commands::run::{patch, summary::Summary},
    options::Options,
    session::Session,
};

/// Shows the review that `run_id` gave, or else the one that the issue was finished with, or else
/// its last run's.
pub async fn show(
    session: &Session,
    options: &Options,
    issue_id: String,
    run_id: Option<String>,
    output: &Output,
) -> Result<()> {
    let api = &session.api;
    output.check_files()?;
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

    let mut run_id = run_id.unwrap_or(record.run_id);
    if run_id.is_empty() && !is_recorded {
        run_id = last_started_run(api, &issue_id).await?;
    }
    if !run_id.is_empty() {
        summary.run = run_on_issue(api, &run_id, &issue_id).await?;
        ensure!(
            summary.run.is_some() || is_recorded,
            "that run is not one of this issue's"
        );
    }
    let written = WrittenReview::load(api, issue_id, run_id).await?;
    summary.load_records(api).await?;
    if let Some(withheld) = &summary.result.withheld_files {
        summary.withheld_files = withheld.names.clone();
    }
    if let Some(run) = summary.run.clone() {
        let restored = restore_patch(api, &options.data_dir()?, run, &mut summary).await;
        summary.warn_on_error("the patch could not be fetched", restored);
    }

    output.present(&written, &summary, options)?;
    if !output.is_for_people(options) {
        summary.print_problem();
        return Ok(());
    }
    summary.print();
    summary.print_problem();
    written.offer_promotion(api).await
}

async fn last_started_run(api: &Channel, issue_id: &str) -> Result<String> {
    let request = ListRunsRequest {
        issue_id: issue_id.into(),
        ..Default::default()
    };
    let runs = all!(api.runs(), list_runs, request, runs);
    let last = runs.into_iter().rfind(|run| run.start_time.is_some());
    let last = last.context("the issue has no review, and no run has started on it")?;
    Ok(last.id)
}

/// The run, if it is on this issue. One that finished another issue than its own has a cost and a
/// patch that are not this review's.
async fn run_on_issue(api: &Channel, run_id: &str, issue_id: &str) -> Result<Option<Run>> {
    let run_id = run_id.into();
    let reply = api.runs().get_run(GetRunRequest { run_id }).await?;
    let run = reply.into_inner().run;
    Ok(run.filter(|run| run.issue_id == issue_id))
}

/// Puts the run's patch in its usual place. The file that the run wrote may be on another host, or
/// have been changed.
async fn restore_patch(
    api: &Channel,
    data: &DataDir,
    run: Run,
    summary: &mut Summary,
) -> Result<()> {
    let run_id = run.id.clone();
    let stored = paddock_launch::fetch_output(api, run).await?;
    summary.refused_by_gateway = stored.traffic.blocked;
    if !stored.patch.is_empty() {
        summary.add_patch(patch::save(None, data, &run_id, &stored.patch));
        return Ok(());
    }
    let usual_path = patch::usual_path(data, &run_id).ok();
    summary.patch = usual_path.filter(|path| path.is_file());
    let size = summary.result.patch_bytes;
    if summary.patch.is_none() && size > 0 {
        summary.warn(format!(
            "the run left a patch of {size} bytes, which is no longer stored; \
             see `paddock quarantine list --run {run_id}`"
        ));
    }
    Ok(())
}
