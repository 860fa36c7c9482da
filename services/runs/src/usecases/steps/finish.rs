//! Records how steps ended: by a run's report, by a person's word, or by an admin's correction.

use paddock_api::{
    Error, Result,
    runs::{
        self as pb, CorrectChargeRequest, CorrectChargeResponse, SettleStepRequest,
        SettleStepResponse, StepState,
    },
};
use paddock_guard::{Guard, Permit, Reply, begin};
use paddock_store::audit::Correction;
use paddock_trust::{
    Reason, StepId,
    table::{CorrectCharge, SettleStep, TakeStep},
};

pub use super::batch::{ReportedStep, StepReport};
use super::{StepServices, batch};
use crate::{
    rules::steps::{
        StepRef,
        finish::{self, ChargeCorrection, StepEnding},
    },
    store,
};

/// Takes a run's word for how its step ended, as part of the next batch.
pub async fn report(
    steps: &StepServices,
    permit: Permit<TakeStep>,
    report: StepReport,
) -> Result<pb::Step> {
    batch::finish(&steps.batcher, permit.into(), report).await
}

/// Looks a step up before the check. Nothing of it may go into a response without a permit.
pub async fn look_up(guard: &Guard, id: StepId) -> Result<Option<StepRef>> {
    store::steps::find_ref(&mut guard.reader_before_check(), id).await
}

/// Takes a person's word for whether a step with an unknown outcome happened.
pub async fn settle(
    permit: &Permit<SettleStep>,
    request: &SettleStepRequest,
    target: StepRef,
) -> Reply<SettleStepResponse> {
    let ending = StepEnding {
        state: if request.happened {
            StepState::Succeeded
        } else {
            StepState::NotDone
        },
        result: request.result.clone(),
        used: None,
    };
    let mut tx = begin!(permit, *request);
    let run = store::runs::lock_without_graph(&mut tx, target.run).await?;
    let mut step = store::steps::get(&mut tx, &run, target.id).await?;
    finish::check_not_running(&step, "its effect may yet happen")?;

    let mut ledger = store::accounts::lock(&mut tx, &run).await?;
    finish::settle(&mut step, &mut ledger, &ending, permit.standing())?;
    store::accounts::save(&mut tx, run.company, ledger).await?;

    permit.record_subject(step.id.any());
    let response = SettleStepResponse {
        step: Some(step.message(permit.text_reader())?),
    };
    store::steps::save(&mut tx, run.held(), &[step])?;
    tx.reply(response).await
}

/// Changes what a step was charged, in its record and in every account that it drew on. Both
/// amounts go into the audit record.
pub async fn correct_charge(
    permit: &Permit<CorrectCharge>,
    request: &CorrectChargeRequest,
    id: StepId,
    correction: ChargeCorrection,
) -> Reply<CorrectChargeResponse> {
    let mut tx = begin!(permit, *request);
    let target = store::steps::find_ref(&mut tx, id)
        .await?
        .filter(|step| step.company == permit.company())
        .ok_or_else(|| Error::not_found("step"))?;
    let run = store::runs::lock_without_graph(&mut tx, target.run).await?;
    let mut step = store::steps::get(&mut tx, &run, id).await?;
    finish::check_not_running(&step, "it has not been charged")?;
    let (Some(before), Some(charged_at)) = (step.details.shown.usage, step.details.shown.end_time)
    else {
        let message = format!("the step is {}, so it was never charged", step.state);
        return Err(Error::new(Reason::IllegalTransition, message).into());
    };

    let after = correction.applied_to(before);
    let mut ledger = store::accounts::lock(&mut tx, &run).await?;
    ledger.correct(before, after, charged_at.into());
    store::accounts::save(&mut tx, run.company, ledger).await?;
    step.details.shown.usage = Some(after);
    store::steps::save(&mut tx, run.held(), &[step])?;

    permit.amend(|summary| {
        summary.subject = Some(id.any());
        summary.issue = Some(run.issue);
        summary.correction = Some(Box::new(Correction {
            tokens_before: before.tokens,
            tokens_after: after.tokens,
            money_micros_before: before.money_micros,
            money_micros_after: after.money_micros,
        }));
    });
    let response = CorrectChargeResponse {
        run_id: run.id.to_string(),
        before: Some(before),
        after: Some(after),
    };
    tx.reply(response).await
}
