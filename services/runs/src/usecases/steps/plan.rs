//! Says what each step of a plan would be told, and changes nothing.

use std::sync::Arc;

use paddock_api::{
    Result,
    runs::{Decision, Usage, ValidatePlanResponse},
};
use paddock_guard::{Call, Permit};
use paddock_trust::table::TakeStep;

use super::{StepServices, judge::judge_all, own_run};
use crate::{
    rules::{budgets::amounts, steps::Proposal},
    store,
    usecases::context::Context,
};

pub async fn validate(
    context: &Context,
    steps: &StepServices,
    call: &Call,
    permit: &Permit<TakeStep>,
    plan: &[Arc<Proposal>],
) -> Result<ValidatePlanResponse> {
    let judgements = judge_all(context, &steps.tools, call, permit, plan).await?;
    let mut total = Usage::default();
    let mut rulings = Vec::new();
    for (proposal, judgement) in plan.iter().zip(judgements) {
        let tool_cost = judgement.tool.map_or(0, |tool| tool.cost);
        total = amounts::sum(total, proposal.reservation(tool_cost));
        rulings.push(judgement.ruling);
    }

    let run = own_run(permit).await?;
    let ledger = store::accounts::peek(&mut permit.reader(), &run).await?;
    let stop = run
        .details
        .halt
        .clone()
        .or_else(|| ledger.refusal(total, &run.payer()));
    let is_denied = rulings
        .iter()
        .any(|ruling| ruling.decision() == Decision::Deny);
    Ok(ValidatePlanResponse {
        valid: stop.is_none() && !is_denied,
        rulings,
        total: Some(total),
        budget: stop,
    })
}
