//! Says why a run stopped.

use std::fmt;

use paddock_api::runs::{Decision, Run, Step, StopReason};

use crate::amounts::{self, millis_between};

/// Why a run ended or was halted. It displays as "REASON: DETAIL".
pub struct StopExplanation {
    pub reason: StopReason,
    pub detail: String,
}

impl fmt::Display for StopExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.detail)
    }
}

/// Explains why `run` ended or was halted, if it was. `steps` has the oldest first.
pub fn why_stopped(run: &Run, steps: &[Step]) -> Option<StopExplanation> {
    use StopReason::*;

    let reason = match run.stop_reason() {
        Unspecified => run.halt(),
        reason => reason,
    };
    let detail = match reason {
        Unspecified => return None,
        AdmissionRefused | LaunchFailed | CostExceeded if !run.admission_faults.is_empty() => {
            admission_problems(run)
        }
        Completed | AgentFailed => format!("the agent exited with {}", run.exit_code.unwrap_or(-1)),
        NoVerdict => "the agent exited and gave no verdict".into(),
        Cancelled => "it was cancelled".into(),
        Superseded => "it was no longer needed, and never started".into(),
        Paused => "its agent, project or company was paused".into(),
        DeadlineExceeded => {
            let allowed = amounts::time(millis_between(run.start_time, run.deadline));
            format!("its time of {allowed} ran out")
        }
        ProcessLost => "its holder stopped renewing the lease".into(),
        AdmissionRefused => "a runtime condition did not hold; `paddock logs` or \
                             `paddock audit list --refused` has which"
            .into(),
        LaunchFailed => "its workspace, secrets or sandbox could not be set up".into(),
        ResourceLimit => "it went past its limit on memory or output".into(),
        NoProgress => "its steps kept failing or being denied".into(),
        StepLimit | TokenExhausted | ToolBudgetExceeded | CostExceeded => last_stop_message(steps),
    };
    Some(StopExplanation { reason, detail })
}

fn admission_problems(run: &Run) -> String {
    let problems: Vec<_> = run
        .admission_faults
        .iter()
        .map(|problem| format!("{} ({})", problem.detail, problem.reason))
        .collect();
    problems.join("; ")
}

/// Returns the message of the latest ruling that stopped the run for good.
fn last_stop_message(steps: &[Step]) -> String {
    for step in steps.iter().rev() {
        if let Some(ruling) = &step.ruling
            && ruling.decision() == Decision::Stop
            && !ruling.retryable
        {
            return ruling.message.clone();
        }
    }
    String::new()
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::Ruling;

    use super::*;

    fn stopped_step(message: &str) -> Step {
        let ruling = Ruling {
            decision: Decision::Stop.into(),
            message: message.into(),
            ..Ruling::default()
        };
        Step {
            ruling: Some(ruling),
            ..Step::default()
        }
    }

    #[test]
    fn a_live_run_has_no_explanation() {
        assert!(why_stopped(&Run::default(), &[]).is_none());
    }

    #[test]
    fn a_halted_run_is_explained_by_the_last_ruling_that_cannot_be_retried() {
        let run = Run {
            halt: StopReason::StepLimit.into(),
            ..Run::default()
        };
        let mut retryable = stopped_step("try later");
        retryable.ruling.as_mut().unwrap().retryable = true;
        let steps = [stopped_step("first"), stopped_step("second"), retryable];

        let explanation = why_stopped(&run, &steps).unwrap();
        assert_eq!(explanation.to_string(), "step_limit: second");
    }
}
