//! Begins a step: judges it, has its batch decide it, and then does what must follow elsewhere.

use std::{slice, sync::Arc, time::Duration};

use paddock_api::{
    RECHECK_EVERY, Result,
    gate::{MODEL_TOOL, WRITE_TOOL},
    interactions::{Confirmation, OpenStepCardRequest},
    policy::TaintRunRequest,
    runs::{BeginStepResponse, Decision},
};
use paddock_guard::{Call, Permit};
use paddock_trust::{Id, StepId, table::TakeStep};
use tokio::time::{Instant, timeout_at};

use super::{StepServices, batch, judge::judge_all, own_run};
use crate::{
    rules::steps::{APPROVAL_LASTS, Proposal, StepCaller, gate::JudgedStep, judge::Judgement},
    store,
    usecases::context::Context,
};

/// A request to begin a step, after its fields have been checked.
pub struct NewStep<'a> {
    pub request_id: &'a str,
    pub proposal: Arc<Proposal>,
    /// There is no person to ask, so a step that needs one is denied.
    pub unattended: bool,
    /// How long the call may be held while a person is needed.
    pub wait: Duration,
}

/// Answers a step. While the answer is one that a person can change, it waits and tries again.
pub async fn begin(
    context: &Context,
    steps: &StepServices,
    call: &Call,
    mut permit: Permit<TakeStep>,
    step: NewStep<'_>,
) -> Result<BeginStepResponse> {
    let deadline = Instant::now() + step.wait;
    loop {
        let response = attempt(context, steps, call, permit, &step).await?;
        if !wait_for_person(context, call, &response, deadline).await? {
            return Ok(response);
        }
        permit = context.guard.check(call, TakeStep).await?;
    }
}

/// One pass through the gate, with what must follow it in the other services.
async fn attempt(
    context: &Context,
    steps: &StepServices,
    call: &Call,
    permit: Permit<TakeStep>,
    step: &NewStep<'_>,
) -> Result<BeginStepResponse> {
    let judged = JudgedStep {
        judgement: judge(context, steps, call, &permit, &step.proposal).await?,
        request: permit.scoped_request_id(step.request_id)?.map(Vec::from),
        unattended: step.unattended,
        proposal: step.proposal.clone(),
    };
    let permit = Arc::new(permit);
    let answer = batch::begin(&steps.batcher, permit.clone(), judged).await?;

    let mut response = answer.response;
    if answer.taints {
        context
            .as_caller(call)
            .grants()
            .taint_run(TaintRunRequest {})
            .await?;
    }
    if let Some(card) = answer.card {
        open_card(context, call, &permit, card, &mut response).await?;
    }
    Ok(response)
}

async fn judge(
    context: &Context,
    steps: &StepServices,
    call: &Call,
    permit: &Permit<TakeStep>,
    proposal: &Arc<Proposal>,
) -> Result<Judgement> {
    let is_gateway = StepCaller::of(permit).is_gateway();
    match proposal.asked.tool.as_str() {
        MODEL_TOOL if is_gateway => Ok(Judgement::of_model_call()),
        WRITE_TOOL if is_gateway => Ok(Judgement::of_brokered_write(proposal, permit.standing())),
        _ => {
            let proposals = slice::from_ref(proposal);
            let mut judgements = judge_all(context, &steps.tools, call, permit, proposals).await?;
            Ok(judgements.remove(0))
        }
    }
}

/// Has interactions open the step's card, and notes the card's id on the step and in `response`.
async fn open_card(
    context: &Context,
    call: &Call,
    permit: &Permit<TakeStep>,
    card: Confirmation,
    response: &mut BeginStepResponse,
) -> Result<()> {
    let Some(caller) = permit.standing().run() else {
        return Ok(());
    };
    let request = OpenStepCardRequest {
        step_id: response.step_id.clone(),
        issue_id: caller.issue.to_string(),
        confirmation: Some(card),
        ttl: APPROVAL_LASTS.try_into().ok(),
    };
    let opened = context
        .as_caller(call)
        .cards()
        .open_step_card(request)
        .await?;
    response.card_id = opened.into_inner().card.unwrap_or_default().id;

    // The card exists by now, so its id is kept even if the run has ended or is past its quota.
    let mut tx = permit.begin_write().await?;
    tx.allow_past_quota();
    let run = store::runs::lock_without_graph(&mut tx, caller.id).await?;
    let mut step = store::steps::get(&mut tx, &run, StepId::target(&response.step_id)).await?;
    step.details.shown.card_id.clone_from(&response.card_id);
    store::steps::save(&mut tx, run.held(), &[step])?;
    tx.commit().await
}

/// What a person must do before a step can get another answer.
#[derive(Clone, Copy)]
enum Awaited {
    Approval(StepId),
    ResumedRun,
}

/// Holds the call until a person has acted on `response`. Returns false if none did in time, or if
/// there is nothing for one to do.
async fn wait_for_person(
    context: &Context,
    call: &Call,
    response: &BeginStepResponse,
    deadline: Instant,
) -> Result<bool> {
    let Some(ruling) = &response.ruling else {
        return Ok(false);
    };
    let awaited = match ruling.decision() {
        Decision::Confirm => Awaited::Approval(StepId::target(&response.step_id)),
        Decision::Stop if !ruling.retryable => Awaited::ResumedRun,
        _ => return Ok(false),
    };
    let mut is_serving = context.subscribe();
    while Instant::now() < deadline && *is_serving.borrow_and_update() {
        let permit = context.guard.recheck(call, TakeStep).await?;
        let is_waiting = match awaited {
            Awaited::Approval(step) => {
                store::steps::is_awaiting_approval(&mut permit.reader(), step).await?
            }
            Awaited::ResumedRun => own_run(&permit).await?.details.halt.is_some(),
        };
        if !is_waiting {
            return Ok(true);
        }
        let next_check = deadline.min(Instant::now() + RECHECK_EVERY);
        let _ = timeout_at(next_check, is_serving.changed()).await;
    }
    Ok(false)
}
