//! Sets, raises and lists budgets, and pauses whoever draws on one.

use std::slice;

use paddock_api::{
    Error, Result, field,
    policy::CheckTargetsRequest,
    runs::{
        self as pb, Level, Payer, RaiseBudgetRequest, RaiseBudgetResponse, SetBudgetsRequest,
        SetBudgetsResponse, StopReason,
    },
};
use paddock_guard::{Call, Permit, Reply, begin};
use paddock_store::{Page, PageRequest};
use paddock_trust::{
    Reason,
    table::{ChangeBudget, Changing, Pause, ReadPolicy, Unpause},
};

use super::{
    context::Context,
    runs::ending::{self, RunEnding},
};
use crate::store;

/// Sets the request's budgets. `payers` has the payer of each, in the same order.
pub async fn set(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeBudget>,
    request: &SetBudgetsRequest,
    payers: Vec<Payer>,
) -> Reply<SetBudgetsResponse> {
    if !request.before_creation {
        check_payers(context, call, permit, &payers).await?;
    }
    let mut tx = begin!(permit, *request);
    let mut ledger =
        store::accounts::lock_without_run(&mut tx, permit.company(), payers.clone()).await?;
    for (payer, budget) in payers.iter().zip(&request.budgets) {
        let Some(account) = ledger.account_of(payer) else {
            return Err(Error::invalid("payer.level", "is not that of the id").into());
        };
        if request.lower_only {
            account.lower_limits(budget);
        } else {
            account.set_limits(budget);
        }
    }
    store::accounts::save(&mut tx, permit.company(), ledger).await?;
    tx.reply(SetBudgetsResponse {}).await
}

pub async fn raise(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeBudget>,
    request: &RaiseBudgetRequest,
    payer: Payer,
) -> Reply<RaiseBudgetResponse> {
    check_payers(context, call, permit, slice::from_ref(&payer)).await?;
    permit.record_subject(field::id("payer.id", &payer.id)?);

    let mut tx = begin!(permit, *request);
    let mut ledger =
        store::accounts::lock_without_run(&mut tx, permit.company(), vec![payer]).await?;
    let mut response = RaiseBudgetResponse::default();
    for account in &mut ledger.accounts {
        if !account.raise(request.by.unwrap_or_default()) {
            let message = "there is no such lifetime or monthly limit to raise";
            let next = "raise one run with --run, or change `perRun` with `paddock apply`";
            return Err(Error::new(Reason::NotFound, message).next(next).into());
        }
        response.account = Some(account.message());
    }
    store::accounts::save(&mut tx, permit.company(), ledger).await?;
    tx.reply(response).await
}

pub async fn list(
    permit: &Permit<ReadPolicy>,
    payer: Option<&Payer>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Account>> {
    store::accounts::list(permit, payer, page).await
}

/// Pauses `payer`, ends its runs, and returns how many those were.
///
/// The flag commits first, so from then on no step or claim is admitted, however far the ending of
/// the runs gets.
pub async fn pause(
    context: &Context,
    call: &Call,
    permit: &Permit<Pause>,
    payer: &Payer,
) -> Result<u32> {
    save_paused(context, call, permit, payer, true).await?;
    let runs = store::runs::drawing_on(&mut permit.reader(), permit.company(), payer).await?;
    for run in &runs {
        ending::end(
            context,
            call,
            permit,
            *run,
            RunEnding::Stopped(StopReason::Paused),
        )
        .await?;
    }
    Ok(runs.len().try_into().unwrap_or(u32::MAX))
}

pub async fn unpause(
    context: &Context,
    call: &Call,
    permit: &Permit<Unpause>,
    payer: &Payer,
) -> Result<()> {
    save_paused(context, call, permit, payer, false).await
}

async fn save_paused<A: Changing>(
    context: &Context,
    call: &Call,
    permit: &Permit<A>,
    payer: &Payer,
    paused: bool,
) -> Result<()> {
    check_payers(context, call, permit, slice::from_ref(payer)).await?;
    permit.record_subject(field::id("payer.id", &payer.id)?);

    let company = permit.company();
    let mut tx = permit.begin_write().await?;
    let mut ledger =
        store::accounts::lock_without_run(&mut tx, company, vec![payer.clone()]).await?;
    for account in &mut ledger.accounts {
        account.paused = paused;
    }
    store::accounts::set_paused(&mut tx, ledger.held(), company, payer, paused).await?;
    store::accounts::save(&mut tx, company, ledger).await?;
    tx.commit().await
}

/// Fails unless each of `payers` is in the caller's company, at the level that it states.
async fn check_payers<A>(
    context: &Context,
    call: &Call,
    permit: &Permit<A>,
    payers: &[Payer],
) -> Result<()> {
    let mut targets = CheckTargetsRequest::default();
    for payer in payers {
        match payer.level() {
            Level::Agent => targets.agent_ids.push(payer.id.clone()),
            Level::Project => targets.project_ids.push(payer.id.clone()),
            Level::Run => {
                let id = field::id("payer.id", &payer.id)?;
                if store::runs::find_in_company(permit, id).await?.is_none() {
                    return Err(Error::not_found("run"));
                }
            }
            Level::Company | Level::Unspecified => {}
        }
    }
    context
        .as_caller(call)
        .grants()
        .check_targets(targets)
        .await?;
    Ok(())
}
