//! Tells the runs service that a run has ended.

use paddock_api::{
    Channel, Error, Result,
    bounds::MAX_STORED_PATCH,
    field,
    runs::{FinishRunRequest, RecordResultRequest, Run, StopReason},
};
use tokio::time::{Instant, sleep};

use super::{RunLog, ending::EndedRun};
use crate::{Report, retry::RETRY_INTERVAL};

/// Records the ending as the runner, and builds the report. `claimed` is the run as it was claimed.
pub async fn report(
    api: &Channel,
    claimed: Run,
    ended: EndedRun,
    log: &RunLog,
    lease_end: Instant,
) -> Report {
    let finished = finish_with_retries(api, &claimed.id, &ended, log, lease_end).await;
    let mut report = Report {
        run: claimed,
        unrecorded: None,
        result: ended.result,
        patch: ended.patch.content,
        transcript: ended.transcript,
        traffic: ended.traffic,
        problem: ended.problem,
    };
    match finished {
        Ok(run) => report.run = run,
        Err(error) => {
            report.run.set_stop_reason(ended.reason.unwrap_or_default());
            report.run.set_verdict(ended.verdict.unwrap_or_default());
            report.run.exit_code = ended.exit_code;
            report.run.refusals = ended.refusals;
            report.unrecorded = Some(error);
        }
    }
    // A lease that was lost because a person ended the run is no problem.
    let was_ended_by_person = matches!(
        report.run.stop_reason(),
        StopReason::Cancelled | StopReason::Paused
    );
    if ended.reason == Some(StopReason::ProcessLost) && was_ended_by_person {
        report.problem = None;
    }
    report
}

/// Retries for as long as the lease could last, so that a short outage does not cause good work to
/// be done again.
async fn finish_with_retries(
    api: &Channel,
    run_id: &str,
    ended: &EndedRun,
    log: &RunLog,
    lease_end: Instant,
) -> Result<Run> {
    // With its lease lost, the run has been ended already, or is about to be.
    let is_lost = ended.reason == Some(StopReason::ProcessLost);
    let mut has_warned = false;
    loop {
        let error = match finish(api, run_id, ended, log).await {
            Ok(run) => return Ok(run),
            Err(error) => error,
        };
        if is_lost || !error.reason.retryable() || Instant::now() >= lease_end {
            return Err(error);
        }
        if !has_warned {
            has_warned = true;
            tracing::warn!(
                %error,
                "the end of the run cannot be recorded; trying until its lease runs out"
            );
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Sends the last of the log, the result and the ending. It is safe to repeat.
async fn finish(api: &Channel, run_id: &str, ended: &EndedRun, log: &RunLog) -> Result<Run> {
    let _ = log.flush().await;
    if ended.result.is_some() {
        let request = RecordResultRequest {
            run_id: run_id.into(),
            result: ended.result.clone(),
        };
        // Only a passing failure may keep the run from ending. The result is refused, for example,
        // if an earlier attempt got through.
        if let Err(error) = api.runs().record_result(request).await.map_err(Error::from)
            && error.reason.retryable()
        {
            return Err(error);
        }
    }
    let mut request = FinishRunRequest {
        run_id: run_id.into(),
        stop_reason: ended.reason.unwrap_or_default().into(),
        exit_code: ended.exit_code,
        refusals: ended.refusals.clone(),
        patch: String::new(),
    };
    let patch = String::from_utf8_lossy(&ended.patch.content);
    if patch.len() <= MAX_STORED_PATCH {
        request.patch = patch.into_owned();
    }
    let reply = api.runs().finish_run(request).await?;
    field::required("run", reply.into_inner().run)
}
