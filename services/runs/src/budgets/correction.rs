//! Lets an admin change what a step was charged.

use paddock_api::{
    Error, Result, Time, field,
    runs::{CorrectChargeRequest, CorrectChargeResponse, StepState, Usage},
};
use paddock_guard::Write;
use paddock_store::audit::Correction;
use paddock_trust::{Reason, StepId, table::CorrectCharge};

use super::store;
use crate::{runs, steps};

/// Changes the step's record and every account that it drew on, and puts both amounts in the audit record.
pub async fn correct(
    tx: &mut Write<'_, CorrectCharge>,
    request: &CorrectChargeRequest,
) -> Result<CorrectChargeResponse> {
    let permit = tx.permit();
    let id: StepId = field::id("step_id", &request.step_id)?;
    if request.tokens.is_none() && request.money_micros.is_none() {
        return Err(Error::invalid("tokens", "or `money_micros` is required"));
    }
    let (run, _) = steps::store::facts(tx, id).await?;
    let run = runs::store::lock_all(tx, [run])
        .await?
        .pop()
        .filter(|run| run.company == permit.company());
    let run = run.ok_or_else(|| Error::not_found("step"))?;

    let mut step = steps::store::of_run(tx, run.id, id).await?;
    if step.state == StepState::Running {
        let error = Error::new(
            Reason::StepInProgress,
            "the step is still running, so it has not been charged",
        );
        return Err(error.next("wait for it, or cancel its run first"));
    }
    let Some((before, charged_at)) = step.details.shown.usage.zip(step.details.shown.end_time)
    else {
        let message = format!("the step is {}, so it was never charged", step.state);
        return Err(Error::new(Reason::IllegalTransition, message));
    };
    let after = Usage {
        tokens: request.tokens.unwrap_or(before.tokens),
        money_micros: request.money_micros.unwrap_or(before.money_micros),
        ..before
    };

    let mut ledger = store::lock(tx, run.company, run.payers()).await?;
    ledger.correct(before, after, Time::from(charged_at));
    store::save(tx, run.company, &ledger).await?;
    step.details.shown.usage = Some(after);
    steps::store::save(tx, &[step])?;

    permit.concerns(id.any());
    permit.amend(|summary| {
        summary.issue = Some(run.issue);
        summary.correction = Some(Box::new(Correction {
            tokens_before: before.tokens,
            tokens_after: after.tokens,
            money_micros_before: before.money_micros,
            money_micros_after: after.money_micros,
        }));
    });
    Ok(CorrectChargeResponse {
        run_id: run.id.to_string(),
        before: Some(before),
        after: Some(after),
    })
}
