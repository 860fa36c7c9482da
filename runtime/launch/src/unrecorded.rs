//! Works out how a run ended when the runs service could not record it, as when its disk is full.

use paddock_api::{
    Channel,
    common::Preset,
    runs::{Run, RunStatus, StopReason, Verdict},
};

use crate::records::get_run;

/// Returns the run as its record would have had it. `seen` has the ending and the verdict that the
/// runner saw.
pub async fn reconstruct(api: &Channel, seen: Run) -> Run {
    let stored = get_run(api, &seen.id).await.ok();
    combine(seen, stored)
}

fn combine(seen: Run, stored: Option<Run>) -> Run {
    let stored = match stored {
        Some(stored) => stored,
        None if seen.verdict() != Verdict::Unspecified => seen.clone(),
        // With no verdict and no record the run counts as lost, so nothing passes for approved.
        None => {
            let reason = match seen.stop_reason() {
                StopReason::Unspecified => StopReason::ProcessLost,
                reason => reason,
            };
            return ended_as(seen, reason);
        }
    };
    if stored.end_time.is_some() {
        return stored;
    }

    let lacks_verdict =
        stored.preset() == Preset::LowTrustReview && stored.verdict() == Verdict::Unspecified;
    let reason = if seen.stop_reason() != StopReason::Unspecified {
        seen.stop_reason()
    } else if stored.halt() != StopReason::Unspecified {
        stored.halt()
    } else if seen.exit_code != Some(0) {
        StopReason::AgentFailed
    } else if lacks_verdict {
        StopReason::NoVerdict
    } else {
        StopReason::Completed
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

/// Gives `run` this stop reason, and the status that goes with it.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn review(verdict: Verdict) -> Run {
        Run {
            preset: Preset::LowTrustReview.into(),
            verdict: verdict.into(),
            exit_code: Some(0),
            ..Default::default()
        }
    }

    #[test]
    fn without_the_record_only_a_verdict_that_was_seen_counts() {
        let approved = combine(review(Verdict::Approve), None);
        assert_eq!(approved.stop_reason(), StopReason::Completed);

        let silent = combine(review(Verdict::Unspecified), None);
        assert_eq!(silent.stop_reason(), StopReason::ProcessLost);
        assert_eq!(silent.status(), RunStatus::Failed);
    }

    #[test]
    fn the_record_supplies_a_halt_or_the_lack_of_a_verdict() {
        let seen = review(Verdict::Unspecified);
        let silent = combine(seen.clone(), Some(seen.clone()));
        assert_eq!(silent.stop_reason(), StopReason::NoVerdict);
        assert_eq!(silent.verdict(), Verdict::Inconclusive);

        let mut halted = seen.clone();
        halted.set_halt(StopReason::StepLimit);
        let run = combine(seen, Some(halted));
        assert_eq!(run.stop_reason(), StopReason::StepLimit);
    }
}
