//! The handlers for budgets and pauses.

use paddock_api::{
    Error, Result, field,
    runs::{budget_service_server::BudgetService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    AnyId, CompanyId,
    table::{ChangeBudget, CorrectCharge, Pause, ReadPolicy, Unpause},
};
use tonic::{Request, Response};

use super::page_request;
use crate::{
    RunsServer,
    rules::{self, steps::finish::ChargeCorrection},
    usecases::{budgets, steps},
};

const MAX_BUDGETS: usize = 2_000;

#[tonic::async_trait]
impl BudgetService for RunsServer {
    async fn set_budgets(&self, request: Request<SetBudgetsRequest>) -> Reply<SetBudgetsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeBudget).await?;
        field::required("budgets", request.budgets.first())?;
        field::count("budgets", request.budgets.len(), MAX_BUDGETS)?;
        let mut payers = Vec::new();
        for budget in &request.budgets {
            payers.push(parse_payer_above_runs(
                budget.payer.as_ref(),
                permit.company(),
            )?);
        }
        if request.before_creation && !request.lower_only {
            return Err(Error::invalid("before_creation", "needs `lower_only`").into());
        }
        budgets::set(&self.context, &call, &permit, &request, payers).await
    }

    async fn raise_budget(
        &self,
        request: Request<RaiseBudgetRequest>,
    ) -> Reply<RaiseBudgetResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeBudget).await?;
        let payer = parse_payer(request.payer.as_ref(), permit.company())?;
        budgets::raise(&self.context, &call, &permit, &request, payer).await
    }

    async fn correct_charge(
        &self,
        request: Request<CorrectChargeRequest>,
    ) -> Reply<CorrectChargeResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, CorrectCharge).await?;
        let step = field::id("step_id", &request.step_id)?;
        let correction = ChargeCorrection::new(request.tokens, request.money_micros)?;
        steps::finish::correct_charge(&permit, &request, step, correction).await
    }

    async fn set_paused(&self, request: Request<SetPausedRequest>) -> Reply<SetPausedResponse> {
        let (call, request) = Call::split(request)?;
        let mut cancelled_runs = 0;
        if request.paused {
            let permit = self.guard.check(&call, Pause).await?;
            let payer = parse_payer_above_runs(request.payer.as_ref(), permit.company())?;
            cancelled_runs = budgets::pause(&self.context, &call, &permit, &payer).await?;
        } else {
            let permit = self.guard.check(&call, Unpause).await?;
            let payer = parse_payer_above_runs(request.payer.as_ref(), permit.company())?;
            budgets::unpause(&self.context, &call, &permit, &payer).await?;
        }
        Ok(Response::new(SetPausedResponse { cancelled_runs }))
    }

    async fn list_budgets(
        &self,
        request: Request<ListBudgetsRequest>,
    ) -> Reply<ListBudgetsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let payer = match &request.payer {
            Some(payer) => Some(parse_payer(Some(payer), permit.company())?),
            None => None,
        };
        let page = page_request(request.page_size, &request.page_token);
        let page = budgets::list(&permit, payer.as_ref(), page).await?;
        Ok(Response::new(ListBudgetsResponse {
            accounts: page.items,
            next_page_token: page.next_token,
        }))
    }
}

/// Reads a payer of the caller's `company`. The company's own id may be left out.
fn parse_payer(payer: Option<&Payer>, company: CompanyId) -> Result<Payer> {
    let payer = field::required("payer", payer)?;
    let level = field::required("payer.level", field::choice("payer.level", payer.level)?)?;
    if level != Level::Company {
        let id: AnyId = field::id("payer.id", &payer.id)?;
        return Ok(rules::budgets::payer(level, id));
    }
    let named: Option<CompanyId> = field::optional_id("payer.id", &payer.id)?;
    if named.is_some_and(|named| named != company) {
        return Err(Error::not_found("company"));
    }
    Ok(rules::budgets::payer(Level::Company, company))
}

fn parse_payer_above_runs(payer: Option<&Payer>, company: CompanyId) -> Result<Payer> {
    let payer = parse_payer(payer, company)?;
    if payer.level() == Level::Run {
        return Err(Error::invalid(
            "payer",
            "must be an agent, a project or the company",
        ));
    }
    Ok(payer)
}
