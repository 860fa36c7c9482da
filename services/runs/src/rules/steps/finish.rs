//! Ends steps, and settles what they reserved.

use paddock_api::{
    Error, Result, Time,
    gate::KEPT_RESULT,
    runs::{Executor, StepState as State, Usage},
};
use paddock_guard::Stamped;
use paddock_trust::{Reason, Standing};

use super::step::{Step, StepCaller};
use crate::rules::{budgets::Ledger, runs::Run};

/// How a step ended.
pub struct StepEnding {
    pub state: State,
    pub result: String,
    /// The tokens and the money that it used. With none, it is charged its whole reservation.
    pub used: Option<Usage>,
}

/// What an admin says that a step should have been charged.
pub struct ChargeCorrection {
    tokens: Option<u64>,
    money_micros: Option<u64>,
}

impl ChargeCorrection {
    pub fn new(tokens: Option<u64>, money_micros: Option<u64>) -> Result<Self> {
        if tokens.is_none() && money_micros.is_none() {
            return Err(Error::invalid("tokens", "or `money_micros` is required"));
        }
        Ok(Self {
            tokens,
            money_micros,
        })
    }

    pub fn applied_to(&self, charged: Usage) -> Usage {
        Usage {
            tokens: self.tokens.unwrap_or(charged.tokens),
            money_micros: self.money_micros.unwrap_or(charged.money_micros),
            ..charged
        }
    }
}

/// Of a run's `open` steps, the oldest that is running for `action`. The agent's own come before
/// the gateway's.
pub fn oldest_running(open: Vec<Step>, action: [u8; 32]) -> Result<Step> {
    open.into_iter()
        .filter(|step| step.state == State::Running && step.details.action == action)
        .min_by_key(|step| (step.executor() == Executor::Gateway, step.created))
        .ok_or_else(|| Error::not_found("running step"))
}

/// Checks that `caller` may report that a step ended in `state`.
pub fn check_reportable(state: State, caller: StepCaller<'_>) -> Result<()> {
    match state {
        State::Succeeded | State::Failed | State::Unknown => Ok(()),
        // This frees the step's key, so the agent's word is not enough.
        State::NotDone if caller.is_gateway() => Ok(()),
        _ => Err(Error::invalid(
            "state",
            "must be `succeeded`, `failed` or `unknown`",
        )),
    }
}

/// Checks that `caller` is the one to say how `step` ended.
pub fn check_reporter(step: &Step, caller: StepCaller<'_>) -> Result<()> {
    if step.executor() == Executor::Gateway && !caller.is_gateway() {
        let message = "only the gateway finishes a step that it carries out";
        return Err(Error::new(Reason::ServiceCredentialRequired, message));
    }
    Ok(())
}

/// Checks that a step's outcome is a person's to change. `why` says why it is not while it runs.
pub fn check_not_running(step: &Step, why: &str) -> Result<()> {
    if step.state == State::Running {
        let message = format!("the step is still running, so {why}");
        return Err(Error::new(Reason::StepInProgress, message)
            .next("wait for it, or cancel its run first"));
    }
    Ok(())
}

/// Takes a run's word for how its running step ended.
pub fn report(
    step: &mut Step,
    run: &mut Run,
    ledger: &mut Ledger,
    ending: &StepEnding,
    reporter: &Standing,
    now: Time,
) -> Result<()> {
    if step.state != State::Running {
        return Err(illegal_move(step));
    }
    let reserved = reservation(step);
    let mut used = match ending.used {
        Some(used) => Usage {
            tokens: used.tokens,
            money_micros: used.money_micros,
            ..reserved
        },
        None => reserved,
    };
    // The gateway has seen what the provider charged. Anyone else could name any amount.
    if ending.used.is_some() && !step.details.metered {
        let capped = ledger.cap_report(reserved, used);
        used = capped.charged;
        if capped.halt.is_some() {
            run.details.halt = capped.halt;
        }
    }
    charge(step, ledger, ending.state, used, now);
    keep_result(step, ledger, ending, reporter);

    match ending.state {
        // A model call comes between any two tries of a tool, and a provider's outage is not the
        // agent's doing.
        _ if step.details.metered => {}
        // Nor is a host that is away, or that asks for a pause.
        State::NotDone => {}
        State::Succeeded => run.note_step_succeeded(),
        _ => run.note_step_failed(&step.details.action),
    }
    Ok(())
}

/// Takes a person's word for a step whose outcome is unknown. It has been charged already.
pub fn settle(
    step: &mut Step,
    ledger: &mut Ledger,
    ending: &StepEnding,
    person: &Standing,
) -> Result<()> {
    if step.state != State::Unknown {
        return Err(illegal_move(step));
    }
    step.state = ending.state;
    step.details.shown.settled_by = Some(person.actor().into());
    keep_result(step, ledger, ending, person);
    Ok(())
}

/// Charges in full a running step whose run has ended without finishing it.
pub fn abandon(step: &mut Step, ledger: &mut Ledger, now: Time) {
    charge(step, ledger, State::Unknown, reservation(step), now);
}

fn reservation(step: &Step) -> Usage {
    step.details.shown.usage.unwrap_or_default()
}

fn charge(step: &mut Step, ledger: &mut Ledger, state: State, used: Usage, now: Time) {
    ledger.settle(reservation(step), used);
    step.state = state;
    // Without an outside effect, there is nothing for a person to settle.
    if state == State::Unknown && !step.details.outside_effect {
        step.state = State::Unfinished;
    }
    step.details.shown.usage = Some(used);
    step.details.shown.end_time = Some(now.into());
}

/// Keeps the result of a step with an outside effect, to be replayed in place of a second attempt.
fn keep_result(step: &mut Step, ledger: &mut Ledger, ending: &StepEnding, author: &Standing) {
    if !step.details.outside_effect {
        return;
    }
    if ending.state != State::Unknown {
        ledger.close_effect();
    }
    let kept = &ending.result[..ending.result.floor_char_boundary(KEPT_RESULT)];
    step.details.truncated = kept.len() < ending.result.len();
    step.result = Some(Stamped::by(author, step.issue, kept.to_owned()));
}

fn illegal_move(step: &Step) -> Error {
    Error::new(
        Reason::IllegalTransition,
        format!("the step is {}", step.state),
    )
}
