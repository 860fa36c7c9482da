//! The handlers for steps.

use std::sync::Arc;

use paddock_api::{
    Error,
    bounds::MAX_PLAN,
    field,
    gate::GATEWAY_ACTIONS,
    runs::{step_service_server::StepService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Id,
    table::{ListRuns, ReportRefusal, SettleStep, TakeStep},
};
use tonic::{Request, Response};

use super::page_request;
use crate::{
    RunsServer,
    rules::{
        filters::StepFilter,
        steps::{
            Proposal, StepCaller,
            finish::{StepEnding, check_reportable},
        },
    },
    usecases::steps::{
        self,
        begin::NewStep,
        finish::{ReportedStep, StepReport},
    },
};

#[tonic::async_trait]
impl StepService for RunsServer {
    async fn validate_plan(
        &self,
        request: Request<ValidatePlanRequest>,
    ) -> Reply<ValidatePlanResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, TakeStep).await?;
        field::count("steps", request.steps.len(), MAX_PLAN)?;
        let mut plan = Vec::new();
        for (number, step) in (1..).zip(request.steps) {
            let proposal = Proposal::parse(step)
                .map_err(|error| error.about(format_args!("step {number}")))?;
            plan.push(Arc::new(proposal));
        }
        let response =
            steps::plan::validate(&self.context, &self.steps, &call, &permit, &plan).await?;
        Ok(Response::new(response))
    }

    async fn begin_step(&self, request: Request<BeginStepRequest>) -> Reply<BeginStepResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, TakeStep).await?;
        let wait = field::wait(request.wait)?;
        let mut asked = field::required("step", request.step)?;
        asked.on_host |= StepCaller::of(&permit).is_gateway();
        let step = NewStep {
            request_id: &request.request_id,
            proposal: Arc::new(Proposal::parse(asked)?),
            unattended: request.unattended,
            wait,
        };
        let response = steps::begin::begin(&self.context, &self.steps, &call, permit, step).await?;
        Ok(Response::new(response))
    }

    async fn finish_step(&self, request: Request<FinishStepRequest>) -> Reply<FinishStepResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, TakeStep).await?;
        let state = request.state();
        check_reportable(state, StepCaller::of(&permit))?;
        let step = match request.step.map(Proposal::parse).transpose()? {
            Some(proposal) if request.step_id.is_empty() => {
                ReportedStep::ByAction(proposal.action())
            }
            _ => ReportedStep::ById(Id::target(&request.step_id)),
        };
        let ending = StepEnding {
            state,
            result: request.result,
            used: request.used,
        };
        let step = steps::finish::report(&self.steps, permit, StepReport { step, ending }).await?;
        Ok(Response::new(FinishStepResponse { step: Some(step) }))
    }

    async fn record_refusal(
        &self,
        request: Request<RecordRefusalRequest>,
    ) -> Reply<RecordRefusalResponse> {
        let (call, request) = Call::split(request)?;
        // Outside the run's rate limit, which it could use up to keep a refusal out of the log.
        let caller = self.guard.identify_again(&call, None).await?;
        let permit = caller.check(ReportRefusal)?;
        let action = GATEWAY_ACTIONS
            .into_iter()
            .find(|action| *action == request.action)
            .ok_or_else(|| Error::invalid("action", "must be one of the gateway's"))?;
        let Ok(reason) = request.reason.parse() else {
            return Err(Error::invalid("reason", "must be a known one").into());
        };
        steps::record_refusal(&permit, action, reason).await?;
        Ok(Response::new(RecordRefusalResponse {}))
    }

    async fn settle_step(&self, request: Request<SettleStepRequest>) -> Reply<SettleStepResponse> {
        let (call, request) = Call::split(request)?;
        let step = steps::finish::look_up(&self.guard, Id::target(&request.step_id)).await?;
        let action = SettleStep(step.map_or(Id::NONEXISTENT, |step| step.issue));
        let permit = self.guard.check(&call, action).await?;
        let step = step.ok_or_else(|| Error::not_found("step"))?;
        steps::finish::settle(&permit, &request, step).await
    }

    async fn list_steps(&self, request: Request<ListStepsRequest>) -> Reply<ListStepsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListRuns).await?;
        let filter = StepFilter {
            run: field::optional_id("run_id", &request.run_id)?,
            state: field::choice("state", request.state)?,
            newest_first: request.newest_first,
        };
        let page = page_request(request.page_size, &request.page_token);
        let page = steps::list(&permit, &filter, page).await?;
        Ok(Response::new(ListStepsResponse {
            steps: page.items,
            next_page_token: page.next_token,
        }))
    }
}
