//! The handlers for budgets and pauses.

use std::slice;

use paddock_api::{
    Error, Result, field,
    policy::CheckTargetsRequest,
    runs::{budget_service_server::BudgetService, *},
};
use paddock_guard::{Call, Permit, Reply, begin};
use paddock_store::Select;
use paddock_trust::{
    AnyId, CompanyId, Reason,
    table::{ChangeBudget, CorrectCharge, Pause, ReadPolicy},
};
use tonic::{Request, Response};

use super::{correction, rules, store};
use crate::{RunsServer, runs};

const MAX_BUDGETS: usize = 2_000;

fn read_payer<A>(permit: &Permit<A>, payer: Option<&Payer>) -> Result<Payer> {
    let payer = field::required("payer", payer)?;
    Ok(
        match field::required("payer.level", field::choice("payer.level", payer.level)?)? {
            Level::Company => {
                if field::optional_id("payer.id", &payer.id)?
                    .is_some_and(|named: CompanyId| named != permit.company())
                {
                    return Err(Error::not_found("company"));
                }
                rules::payer(Level::Company, permit.company())
            }
            level => rules::payer(level, field::id::<AnyId>("payer.id", &payer.id)?),
        },
    )
}

fn not_a_run(payer: Payer) -> Result<Payer> {
    if payer.level() == Level::Run {
        Err(Error::invalid(
            "payer",
            "must be an agent, a project or the company",
        ))
    } else {
        Ok(payer)
    }
}

#[tonic::async_trait]
impl BudgetService for RunsServer {
    async fn set_budgets(&self, request: Request<SetBudgetsRequest>) -> Reply<SetBudgetsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeBudget).await?;
        field::required("budgets", request.budgets.first())?;
        field::count("budgets", request.budgets.len(), MAX_BUDGETS)?;
        let payers = request
            .budgets
            .iter()
            .map(|budget| not_a_run(read_payer(&permit, budget.payer.as_ref())?));
        let payers: Vec<_> = payers.collect::<Result<_>>()?;
        match (request.before_creation, request.lower_only) {
            (false, _) => self.check_payers(&call, &permit, &payers).await?,
            (true, false) => {
                return Err(Error::invalid("before_creation", "needs `lower_only`").into());
            }
            (true, true) => {}
        }

        let mut tx = begin!(permit, request);
        let mut ledger = store::lock(&mut tx, permit.company(), payers.clone()).await?;
        for (payer, new) in payers.iter().zip(&request.budgets) {
            let account = ledger
                .0
                .iter_mut()
                .find(|account| account.payer() == *payer);
            let budget = &mut account
                .ok_or_else(|| Error::invalid("payer.level", "is not that of the id"))?
                .budget;
            let pick = |old, new| rules::lower(new, if request.lower_only { old } else { None });
            budget.lifetime = pick(budget.lifetime, new.lifetime);
            budget.monthly = pick(budget.monthly, new.monthly);
            budget.per_run = pick(budget.per_run, new.per_run);
        }
        store::save(&mut tx, permit.company(), &ledger).await?;
        tx.reply(SetBudgetsResponse {}).await
    }

    async fn raise_budget(
        &self,
        request: Request<RaiseBudgetRequest>,
    ) -> Reply<RaiseBudgetResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeBudget).await?;
        let payer = read_payer(&permit, request.payer.as_ref())?;
        self.check_payers(&call, &permit, slice::from_ref(&payer))
            .await?;
        permit.concerns(field::id("payer.id", &payer.id)?);
        let mut tx = begin!(permit, request);
        let mut ledger = store::lock(&mut tx, permit.company(), vec![payer]).await?;
        if !ledger
            .0
            .iter_mut()
            .all(|account| account.raise(request.by.unwrap_or_default()))
        {
            return Err(Error::new(
                Reason::NotFound,
                "there is no such lifetime or monthly limit to raise",
            )
            .next("raise one run with --run, or change `perRun` with `paddock apply`")
            .into());
        }
        store::save(&mut tx, permit.company(), &ledger).await?;
        tx.reply(RaiseBudgetResponse {
            account: ledger.0.first().map(rules::Account::message),
        })
        .await
    }

    async fn correct_charge(
        &self,
        request: Request<CorrectChargeRequest>,
    ) -> Reply<CorrectChargeResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, CorrectCharge).await?;
        let mut tx = begin!(permit, request);
        let response = correction::correct(&mut tx, &request).await?;
        tx.reply(response).await
    }

    async fn set_paused(&self, request: Request<SetPausedRequest>) -> Reply<SetPausedResponse> {
        let (call, request) = Call::split(request)?;
        let caller = self.guard.identify(&call, None).await?;
        let cancelled_runs = match request.paused {
            true => self.pause(&call, &caller.check(Pause)?, &request).await?,
            false => {
                self.pause(
                    &call,
                    &caller.check(paddock_trust::table::Unpause)?,
                    &request,
                )
                .await?
            }
        };
        Ok(Response::new(SetPausedResponse { cancelled_runs }))
    }

    async fn list_budgets(
        &self,
        request: Request<ListBudgetsRequest>,
    ) -> Reply<ListBudgetsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let accounts = match &request.payer {
            Some(payer) => Select::of_company("accounts", permit.company())
                .filter("id = ?", Some(read_payer(&permit, Some(payer))?.id)),
            None => store::of_all_but_runs(permit.company()),
        };
        let page = accounts
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| Ok(Some(store::read(row)?.message())),
            )
            .await?;
        Ok(Response::new(ListBudgetsResponse {
            accounts: page.items,
            next_page_token: page.next_token,
        }))
    }
}

impl RunsServer {
    /// Fails unless each of `payers` is in the caller's company, at the level that it states.
    async fn check_payers<A>(
        &self,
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
                    let run = runs::store::find(permit, field::id("payer.id", &payer.id)?).await?;
                    run.ok_or_else(|| Error::not_found("run"))?;
                }
                Level::Company | Level::Unspecified => {}
            }
        }
        call.forward(&self.onward)
            .grants()
            .check_targets(targets)
            .await?;
        Ok(())
    }

    /// The flag commits first, so from then on no step or claim is admitted, however far the cancelling gets.
    async fn pause<A>(
        &self,
        call: &Call,
        permit: &Permit<A>,
        request: &SetPausedRequest,
    ) -> Result<u32> {
        let payer = not_a_run(read_payer(permit, request.payer.as_ref())?)?;
        self.check_payers(call, permit, slice::from_ref(&payer))
            .await?;
        permit.concerns(field::id("payer.id", &payer.id)?);
        let mut tx = permit.write().await?;
        let mut ledger = store::lock(&mut tx, permit.company(), vec![payer.clone()]).await?;
        ledger
            .0
            .iter_mut()
            .for_each(|account| account.paused = request.paused);
        store::save(&mut tx, permit.company(), &ledger).await?;
        store::note_pause(&mut tx, permit.company(), &payer, request.paused).await?;
        tx.commit().await?;

        let live = if request.paused {
            runs::store::live(permit, &payer).await?
        } else {
            Vec::new()
        };
        for facts in &live {
            self.end_run(call, permit, *facts, Some(StopReason::Paused), None)
                .await?;
        }
        Ok(live.len().try_into().unwrap_or(u32::MAX))
    }
}
