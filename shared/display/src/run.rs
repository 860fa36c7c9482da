//! Why a run stopped, and why each of its steps and calls came out as it did.

use paddock_api::{
    Time,
    common::{Actor, AuditRecord},
    runs::{Decision, Run, Step, StepState, StopReason, Usage},
};
use paddock_trust::Reason;

use crate::amounts;

/// A step's record says all that these would.
const STEP_ACTIONS: [&str; 2] = ["step.take", "card.open_step"];

/// Whether a call says anything that its run's steps, and its other calls, do not.
pub fn adds_to_steps(call: &AuditRecord) -> bool {
    // What runs passed on is the same call again, seen by the next service.
    call.step.is_none()
        && !(call.allowed && (STEP_ACTIONS.contains(&call.action.as_str()) || call.via == "runs"))
}

/// `steps` has the oldest first.
pub fn why_stopped(run: &Run, steps: &[Step]) -> Option<String> {
    use StopReason::*;
    let said = steps
        .iter()
        .rev()
        .filter_map(|step| step.ruling.as_ref())
        .find(|ruling| ruling.decision() == Decision::Stop && !ruling.retryable);
    let reason = if run.stop_reason() == Unspecified {
        run.halt()
    } else {
        run.stop_reason()
    };
    let why = match reason {
        Unspecified => return None,
        AdmissionRefused | LaunchFailed | CostExceeded if !run.admission_faults.is_empty() => {
            let faults =
                run.admission_faults.iter().map(|fault| format!("{} ({})", fault.detail, fault.reason));
            faults.collect::<Vec<_>>().join("; ")
        }
        Completed | AgentFailed => format!("the agent exited with {}", run.exit_code.unwrap_or(-1)),
        NoVerdict => "the agent exited and gave no verdict".into(),
        Cancelled => "it was cancelled".into(),
        Superseded => "it was no longer needed, and never started".into(),
        Paused => "its agent, project or company was paused".into(),
        DeadlineExceeded => {
            format!("its time of {} ran out", amounts::time(millis(run.start_time, run.deadline)))
        }
        ProcessLost => "its holder stopped renewing the lease".into(),
        AdmissionRefused => {
            "a runtime condition did not hold; `paddock logs` or `paddock audit list --refused` has which"
                .into()
        }
        LaunchFailed => "its workspace, secrets or sandbox could not be set up".into(),
        ResourceLimit => "it went past its limit on memory or output".into(),
        NoProgress => "its steps kept failing or being denied".into(),
        StepLimit | TokenExhausted | ToolBudgetExceeded | CostExceeded => {
            said.map(|ruling| ruling.message.clone()).unwrap_or_default()
        }
    };
    Some(format!("{reason}: {why}"))
}

pub fn millis(from: Option<prost_types::Timestamp>, to: Option<prost_types::Timestamp>) -> u64 {
    from.zip(to)
        .and_then(|(from, to)| {
            Time::from(to)
                .since(from.into())
                .as_millis()
                .try_into()
                .ok()
        })
        .unwrap_or(0)
}

pub fn cost(step: &Step) -> String {
    amounts::describe(step.usage.map(|usage| Usage {
        steps: 0,
        time_millis: millis(step.start_time, step.end_time).max(1),
        ..usage
    }))
}

/// `name` says who someone is.
pub fn why(step: &Step, name: impl Fn(&Actor) -> String) -> String {
    let ruling = step.ruling.clone().unwrap_or_default();
    let person = step.decided_by.as_ref().map(&name);
    let by = person
        .map(|person| format!(" by {person}"))
        .unwrap_or_default();
    let held = step.held_for.as_ref().map(|held| {
        format!(
            "held for a person by the rule `{}` ({}), then ",
            held.rule, held.message
        )
    });
    let allowed = if held.is_some() {
        format!("approved{by}")
    } else {
        "allowed".into()
    };
    let rule = if ruling.rule.is_empty() {
        String::new()
    } else {
        format!(", by the rule `{}`", ruling.rule)
    };
    let outcome = match step.state() {
        StepState::AwaitingApproval => format!("left waiting on card {}", step.card_id),
        StepState::Approved => format!("{allowed}, and not taken yet"),
        StepState::Running => format!("{allowed}, and still running"),
        StepState::Unknown => {
            format!(
                "{allowed}; its outcome is unknown until `paddock step settle {}`",
                step.id
            )
        }
        StepState::Unfinished => {
            format!(
                "{allowed}; its outcome was never reported, and it was charged {}",
                cost(step)
            )
        }
        state if let Some(person) = &step.settled_by => {
            let found = if state == StepState::NotDone {
                "did not happen"
            } else {
                "happened"
            };
            format!(
                "{allowed}; its outcome was unknown, and {} said that it {found}",
                name(person)
            )
        }
        StepState::NotDone => format!("{allowed}; the gateway found that it did not happen"),
        StepState::Replayed => {
            format!(
                "replayed from step {}, which had the same key",
                step.original_step_id
            )
        }
        StepState::Denied => format!("denied{by} ({}{rule}): {}", ruling.reason, ruling.message),
        StepState::Stopped => format!("stopped ({}): {}", ruling.stop_reason(), ruling.message),
        state => format!("{allowed}; it {state}, and cost {}", cost(step)),
    };
    held.unwrap_or_default() + &outcome
}

pub fn call_story(call: &AuditRecord) -> String {
    if let Ok(reason) = call.reason.parse::<Reason>()
        && call.method.ends_with("/RecordRefusal")
    {
        return format!(
            "call {}: refused ({reason}) by the gateway: {}",
            call.action,
            reason.meaning()
        );
    }
    let within = if call.source.is_empty() {
        "the built-in rules".into()
    } else {
        format!("the policy of {}", call.source)
    };
    match call.reason.parse::<Reason>() {
        Ok(reason) => format!(
            "call {}: refused ({reason}) by {within}: {}",
            call.action,
            reason.meaning()
        ),
        Err(_) => format!("call {}: allowed by {within}", call.action),
    }
}
