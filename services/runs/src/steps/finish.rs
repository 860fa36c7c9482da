//! Ends steps, and settles what they reserved.

use paddock_api::{
    Error, Result, Time,
    gate::KEPT_RESULT,
    runs::{self as pb, Executor, FinishStepRequest, StepState as State, Usage},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_trust::{Reader, Reason, table::TakeStep};

use super::{
    desk::Papers,
    record::{Step, executor},
    store,
};
use crate::{
    budgets::{self, rules::Ledger},
    runs::rules::Run,
};

/// With no `used`, the step is charged its whole reservation.
fn charge(step: &mut Step, ledger: &mut Ledger, state: State, used: Option<Usage>) {
    let reserved = step.details.shown.usage.unwrap_or_default();
    let used = used.map_or(reserved, |used| Usage {
        tokens: used.tokens,
        money_micros: used.money_micros,
        ..reserved
    });
    ledger.settle(reserved, used);
    step.state = state;
    // Without an outside effect, there is nothing for a person to settle.
    if state == State::Unknown && !step.details.outside_effect {
        step.state = State::Unfinished;
    }
    step.details.shown.usage = Some(used);
    step.details.shown.end_time = Some(Time::now().into());
}

/// Ends a step that is running, or settles one whose outcome is unknown.
pub fn finish<A>(
    permit: &Permit<A>,
    ledger: &mut Ledger,
    step: &mut Step,
    (state, result): (State, &str),
    used: Option<Usage>,
) -> Result<()> {
    match step.state {
        State::Running => charge(step, ledger, state, used),
        State::Unknown => step.state = state,
        other => {
            return Err(Error::new(
                Reason::IllegalTransition,
                format!("the step is {other}"),
            ));
        }
    }
    if step.details.outside_effect {
        if state != State::Unknown {
            ledger.close_effect();
        }
        let kept = &result[..result.floor_char_boundary(KEPT_RESULT)];
        step.details.truncated = kept.len() < result.len();
        step.result = Some(Stamped::by(permit.standing(), step.issue, kept.to_owned()));
    }
    permit.concerns(step.id.any());
    Ok(())
}

/// Cuts the usage that a run reports for `step` down to what its budgets have left. A run that reports more is halted.
fn cap_report(papers: &mut Papers, step: &Step, used: Option<Usage>) -> Option<Usage> {
    let Usage {
        tokens,
        money_micros,
        ..
    } = used?;
    let reserved = step.details.shown.usage.unwrap_or_default();
    let (charged, halt) = papers.ledger.cap_report(
        reserved,
        Usage {
            tokens,
            money_micros,
            ..reserved
        },
    );
    if halt.is_some() && step.state == State::Running {
        papers.run.details.halt = halt;
    }
    Some(charged)
}

/// Takes a run's word for how its step ended.
pub fn report(
    permit: &Permit<TakeStep>,
    papers: &mut Papers,
    mut step: Step,
    request: &FinishStepRequest,
) -> Result<Option<pb::Step>> {
    if step.executor() == Executor::Gateway && executor(permit) != Executor::Gateway {
        let error = Error::new(
            Reason::ServiceCredentialRequired,
            "only the gateway finishes a step that it carries out",
        );
        permit.amend(|summary| summary.reason = Some(error.reason));
        return Err(error);
    }
    // Only a person settles what is unknown, so after the first report this changes nothing.
    if step.state != State::Running && step.details.shown.start_time.is_some() {
        return step.message(Reader::on_own_issue(permit.standing()));
    }
    // The gateway has seen what the provider charged. Anyone else could name any amount.
    let used = if step.details.metered {
        request.used
    } else {
        cap_report(papers, &step, request.used)
    };
    finish(
        permit,
        &mut papers.ledger,
        &mut step,
        (request.state(), &request.result),
        used,
    )?;
    match request.state() {
        // There is one between any two tries of a tool, and a provider's outage is not the agent's fault.
        _ if step.details.metered => {}
        // Nor is a host that is away, or that asks for a pause.
        State::NotDone => {}
        State::Succeeded => papers.run.note_progress(),
        _ => papers.run.note_setback(&step.details.action),
    }
    papers
        .step
        .insert(step)
        .message(Reader::on_own_issue(permit.standing()))
}

/// What an ended run leaves: its approvals lapse, and a step that it never finished is charged in full. Says
/// whether any card was still open.
pub async fn close_all<A>(tx: &mut Write<'_, A>, run: &Run) -> Result<bool> {
    let mut open = store::open(tx, run.id).await?;
    let mut had_cards = false;
    if open.iter().any(|step| step.state == State::Running) {
        let mut ledger = budgets::store::lock(tx, run.company, run.payers()).await?;
        open.iter_mut()
            .filter(|step| step.state == State::Running)
            .for_each(|step| charge(step, &mut ledger, State::Unknown, None));
        budgets::store::save(tx, run.company, &ledger).await?;
    }
    for step in &mut open {
        had_cards |= step.state == State::AwaitingApproval;
        if step.waits_on_approval() {
            step.expire(Time::now());
        }
    }
    store::save(tx, &open).map(|()| had_cards)
}
