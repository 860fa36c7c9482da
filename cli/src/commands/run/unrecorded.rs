//! Says how a run ended when the runs service could not record it, as when its disk is full.

use paddock_api::{
    Channel,
    common::Preset,
    runs::{GetRunRequest, Run, RunStatus, StopReason, Verdict},
};

/// The run as its record would have had it. `seen` has the ending and the verdict that the runner saw.
///
/// If the runner saw no verdict and the record cannot be read, the run counts as lost, so that nothing passes for approved.
pub async fn ending(api: &Channel, seen: Run) -> Run {
    let reply = api
        .runs()
        .get_run(GetRunRequest {
            run_id: seen.id.clone(),
        })
        .await;
    let stored = match reply.ok().and_then(|reply| reply.into_inner().run) {
        Some(stored) => stored,
        None if seen.verdict() != Verdict::Unspecified => seen.clone(),
        None => {
            let reason =
                Some(seen.stop_reason()).filter(|reason| *reason != StopReason::Unspecified);
            return ended_as(seen, reason.unwrap_or(StopReason::ProcessLost));
        }
    };
    if stored.end_time.is_some() {
        return stored;
    }

    let lacks_verdict =
        stored.preset() == Preset::LowTrustReview && stored.verdict() == Verdict::Unspecified;
    let reason = match (seen.stop_reason(), stored.halt(), seen.exit_code) {
        (StopReason::Unspecified, StopReason::Unspecified, Some(0)) if lacks_verdict => {
            StopReason::NoVerdict
        }
        (StopReason::Unspecified, StopReason::Unspecified, Some(0)) => StopReason::Completed,
        (StopReason::Unspecified, StopReason::Unspecified, _) => StopReason::AgentFailed,
        (StopReason::Unspecified, halt, _) => halt,
        (stopped, ..) => stopped,
    };
    let mut run = Run {
        exit_code: seen.exit_code,
        refusals: seen.refusals,
        ..stored
    };
    if lacks_verdict {
        run.set_verdict(Verdict::Inconclusive);
    }
    ended_as(run, reason)
}

pub fn ended_as(mut run: Run, reason: StopReason) -> Run {
    run.set_stop_reason(reason);
    run.set_status(match reason {
        StopReason::Completed | StopReason::NoVerdict => RunStatus::Succeeded,
        StopReason::Cancelled | StopReason::Paused | StopReason::Superseded => RunStatus::Cancelled,
        StopReason::DeadlineExceeded => RunStatus::TimedOut,
        _ => RunStatus::Failed,
    });
    run
}
