//! Ends steps, and settles what they reserved.

use paddock_api::{
    Error, Result, Time,
    gate::KEPT_RESULT,
    runs::{StepState as State, Usage},
};
use paddock_guard::{Stamped, Write};
use paddock_trust::Reason;

use super::{record::Step, store};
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
    (step.details.shown.usage, step.details.shown.end_time) = (Some(used), Some(Time::now().into()));
}

/// Ends a step that is running, or settles one whose outcome is unknown. The caller holds `run`'s lock.
pub async fn finish<A>(
    tx: &mut Write<'_, A>,
    run: &Run,
    step: &mut Step,
    state: State,
    result: &str,
    used: Option<Usage>,
) -> Result<()> {
    match step.state {
        State::Running => {
            let mut ledger = budgets::store::lock(tx, run.company, run.payers()).await?;
            charge(step, &mut ledger, state, used);
            budgets::store::save(tx, run.company, &ledger).await?;
        }
        State::Unknown => step.state = state,
        other => return Err(Error::new(Reason::IllegalTransition, format!("the step is {other}"))),
    }
    if step.details.outside_effect {
        let kept = &result[..result.floor_char_boundary(KEPT_RESULT)];
        step.details.truncated = kept.len() < result.len();
        step.result = Some(Stamped::by(tx.permit().standing(), step.issue, kept.to_owned()));
    }
    tx.permit().concerns(step.id.any());
    store::save(tx, step).await
}

/// What an ended run leaves: its approvals lapse, and a step that it never finished is charged in full. Says
/// whether any card was still open.
pub async fn close_all<A>(tx: &mut Write<'_, A>, run: &Run) -> Result<bool> {
    let (mut open, mut had_cards) = (store::open(tx, run.id).await?, false);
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
        store::save(tx, step).await?;
    }
    Ok(had_cards)
}
