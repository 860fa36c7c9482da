//! The handlers for steps.

use std::sync::Arc;

use paddock_api::{
    Error, RECHECK_EVERY, Result, Time,
    bounds::MAX_PLAN,
    field,
    gate::{GATEWAY_ACTIONS, MODEL_TOOL, WRITE_TOOL},
    interactions::OpenStepCardRequest,
    policy::{DescribeToolsRequest, TaintRunRequest},
    runs::{step_service_server::StepService, *},
};
use paddock_guard::{Call, Fact, Permit, Reply, begin};
use paddock_trust::{
    Id, Reason, RunId, StepId,
    table::{self, ListRuns, TakeStep},
};
use prost::Message;
use tokio::time::{Instant, timeout_at};
use tonic::{Request, Response};

use super::{
    finish::finish,
    gate,
    judge::{Judgement, judge},
    proposal,
    record::{APPROVAL_LASTS, executor},
    store,
};
use crate::{RunsServer, budgets, runs, visibility};

type Proposals = Vec<Arc<proposal::Proposal>>;

impl RunsServer {
    async fn judge_all(
        &self,
        call: &Call,
        permit: &Permit<TakeStep>,
        proposals: &Proposals,
    ) -> Result<Vec<Judgement>> {
        let names: Vec<_> = proposals
            .iter()
            .map(|proposal| proposal.asked.tool.clone())
            .collect();
        let describe = async {
            let request = DescribeToolsRequest {
                names: names.clone(),
            };
            let catalog = call
                .forward(&self.onward)
                .grants()
                .describe_tools(request)
                .await?
                .into_inner();
            let bytes = catalog.encoded_len() + names.concat().len();
            Ok(Fact {
                value: Arc::new(catalog),
                depends_on: permit
                    .standing()
                    .agent()
                    .map(|agent| agent.any())
                    .into_iter()
                    .chain([permit.company().any()])
                    .collect(),
                good_until: Time(i64::MAX),
                bytes,
            })
        };
        let catalog = permit
            .recall(&self.catalogs, (permit.actor().id, names.clone()), describe)
            .await?;
        let parses_shell = catalog
            .tools
            .iter()
            .any(|tool| !tool.shell_argument.is_empty());
        let proposals = proposals.clone();
        let run = permit.standing().clone();
        let judge_all = move || {
            proposals
                .iter()
                .map(|proposal| judge(proposal, &catalog, &run))
                .collect()
        };
        // A hostile script can keep the parser busy for a while, which must not stall other calls.
        if parses_shell {
            tokio::task::spawn_blocking(judge_all)
                .await
                .map_err(Error::internal)
        } else {
            Ok(judge_all())
        }
    }

    /// One pass through the gate, with what must follow it in the other services.
    async fn attempt(
        &self,
        call: &Call,
        permit: Permit<TakeStep>,
        asked: &BeginStepRequest,
        step: &Proposals,
    ) -> Result<BeginStepResponse> {
        let mut judgements = match (executor(&permit), step[0].asked.tool.as_str()) {
            (Executor::Gateway, MODEL_TOOL) => vec![Judgement::of_model_call()],
            (Executor::Gateway, WRITE_TOOL) => {
                vec![Judgement::of_brokered_write(&step[0], permit.standing())]
            }
            _ => self.judge_all(call, &permit, step).await?,
        };
        let onward = call.forward(&self.onward);
        let request = permit.request_key(&asked.request_id)?.map(Vec::from);
        let permit = Arc::new(permit);
        let asked = gate::Asked {
            request,
            unattended: asked.unattended,
            proposal: step[0].clone(),
            judgement: judgements.remove(0),
        };
        let gate::Decided {
            mut response,
            card,
            taints,
        } = self.decide(permit.clone(), asked).await?;
        if taints {
            onward.grants().taint_run(TaintRunRequest {}).await?;
        }
        if let (Some(card), Some(run)) = (card, permit.standing().run()) {
            let step_id = response.step_id.clone();
            let issue_id = run.issue.to_string();
            let ttl = APPROVAL_LASTS.try_into().ok();
            let opened = onward
                .cards()
                .open_step_card(OpenStepCardRequest {
                    step_id,
                    issue_id,
                    confirmation: Some(card),
                    ttl,
                })
                .await?;
            response.card_id = opened.into_inner().card.unwrap_or_default().id;

            let mut tx = permit.write().await?;
            tx.allow_past_quota();
            runs::store::lock(&mut tx, run.id).await?;
            let mut step =
                store::of_run(&mut tx, run.id, StepId::target(&response.step_id)).await?;
            step.details.shown.card_id.clone_from(&response.card_id);
            store::save(&mut tx, &[step])?;
            tx.commit().await?;
        }
        Ok(response)
    }

    /// Holds the call until a person has acted on `answer`. It is false if none did in time.
    async fn wait_for_person(
        &self,
        call: &Call,
        answer: &BeginStepResponse,
        until: Instant,
    ) -> Result<bool> {
        let ruling = answer.ruling.clone().unwrap_or_default();
        let mut news = self.news.subscribe();
        let is_halt = ruling.decision() == Decision::Stop && !ruling.retryable;
        while (is_halt || ruling.decision() == Decision::Confirm)
            && Instant::now() < until
            && *news.borrow_and_update()
        {
            let permit = self.guard.recheck(call, TakeStep).await?;
            let is_unchanged = match is_halt {
                true => runs::store::get_own(&permit).await?.details.halt.is_some(),
                false => {
                    store::is_awaiting(&mut permit.reader(), StepId::target(&answer.step_id))
                        .await?
                }
            };
            if !is_unchanged {
                return Ok(true);
            }
            let _ = timeout_at(until.min(Instant::now() + RECHECK_EVERY), news.changed()).await;
        }
        Ok(false)
    }
}

#[tonic::async_trait]
impl StepService for RunsServer {
    async fn validate_plan(
        &self,
        request: Request<ValidatePlanRequest>,
    ) -> Reply<ValidatePlanResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, TakeStep).await?;
        field::count("steps", request.steps.len(), MAX_PLAN)?;
        let read = |(number, step)| {
            proposal::Proposal::read(step)
                .map(Arc::new)
                .map_err(|error| error.about(format_args!("step {number}")))
        };
        let plan: Proposals = (1..).zip(request.steps).map(read).collect::<Result<_>>()?;
        let judgements = self.judge_all(&call, &permit, &plan).await?;

        let costs = plan.iter().zip(&judgements).map(|(step, judged)| {
            step.reservation(judged.tool.as_ref().map_or(0, |tool| tool.cost))
        });
        let total = costs.fold(Usage::default(), budgets::rules::sum);
        let run = runs::store::get_own(&permit).await?;
        let ledger = budgets::store::peek(&permit, run.company, &run.payers()).await?;
        let budget = run
            .details
            .halt
            .clone()
            .or_else(|| ledger.refusal(total, &run.payer()));
        let rulings: Vec<_> = judgements
            .into_iter()
            .map(|judgement| judgement.ruling)
            .collect();
        let valid = budget.is_none()
            && rulings
                .iter()
                .all(|ruling| ruling.decision() != Decision::Deny);
        Ok(Response::new(ValidatePlanResponse {
            valid,
            rulings,
            total: Some(total),
            budget,
        }))
    }

    async fn begin_step(&self, request: Request<BeginStepRequest>) -> Reply<BeginStepResponse> {
        let (call, mut request) = Call::split(request)?;
        let mut permit = self.guard.check(&call, TakeStep).await?;
        let until = Instant::now() + field::wait(request.wait)?;
        let mut asked = field::required("step", request.step.take())?;
        asked.on_host |= executor(&permit) == Executor::Gateway;
        let step: Proposals = vec![proposal::Proposal::read(asked)?.into()];
        loop {
            let answer = self.attempt(&call, permit, &request, &step).await?;
            if !self.wait_for_person(&call, &answer, until).await? {
                return Ok(Response::new(answer));
            }
            permit = self.guard.check(&call, TakeStep).await?;
        }
    }

    async fn finish_step(&self, request: Request<FinishStepRequest>) -> Reply<FinishStepResponse> {
        let (call, mut request) = Call::split(request)?;
        let permit = self.guard.check(&call, TakeStep).await?;
        let is_an_ending = match request.state() {
            StepState::Succeeded | StepState::Failed | StepState::Unknown => true,
            // This frees the step's key, so the agent's word is not enough.
            StepState::NotDone => executor(&permit) == Executor::Gateway,
            _ => false,
        };
        if !is_an_ending {
            return Err(
                Error::invalid("state", "must be `succeeded`, `failed` or `unknown`").into(),
            );
        }
        let action = request
            .step
            .take()
            .map(proposal::Proposal::read)
            .transpose()?
            .map(|step| step.action());
        Ok(Response::new(FinishStepResponse {
            step: self.report(permit, request, action).await?,
        }))
    }

    async fn record_refusal(
        &self,
        request: Request<RecordRefusalRequest>,
    ) -> Reply<RecordRefusalResponse> {
        let (call, request) = Call::split(request)?;
        // Outside the run's rate limit, which it could use up to keep a refusal out of the log.
        let permit = self
            .guard
            .identify_again(&call, None)
            .await?
            .check(table::ReportRefusal)?;
        let action = GATEWAY_ACTIONS
            .into_iter()
            .find(|action| *action == request.action);
        let action =
            action.ok_or_else(|| Error::invalid("action", "must be one of the gateway's"))?;
        let reason = request
            .reason
            .parse()
            .map_err(|_| Error::invalid("reason", "must be a known one"))?;
        permit.amend(|summary| {
            summary.action = action.into();
            summary.reason = Some(reason);
            summary.source = None;
        });
        let mut tx = permit.write().await?;
        // Or a run could use up its quota to keep a refusal out of the log. The gateway limits how many it records.
        tx.allow_past_quota();
        tx.reply(RecordRefusalResponse {}).await
    }

    async fn settle_step(&self, request: Request<SettleStepRequest>) -> Reply<SettleStepResponse> {
        let (call, request) = Call::split(request)?;
        let id = StepId::target(&request.step_id);
        let (run, issue) = store::facts(&mut self.guard.facts(), id).await?;
        let permit = self.guard.check(&call, table::SettleStep(issue)).await?;
        let mut tx = begin!(permit, request);
        let run = runs::store::lock(&mut tx, run).await?;
        let mut step = store::of_run(&mut tx, run.id, id).await?;
        if step.state == StepState::Running {
            let error = Error::new(
                Reason::StepInProgress,
                "the step is still running, so its effect may yet happen",
            );
            return Err(error.next("wait for it, or cancel its run first").into());
        }
        step.details.shown.settled_by = Some(permit.actor().into());
        let state = if request.happened {
            StepState::Succeeded
        } else {
            StepState::NotDone
        };
        let mut ledger = budgets::store::lock(&mut tx, run.company, run.payers()).await?;
        finish(
            &permit,
            &mut ledger,
            &mut step,
            (state, &request.result),
            None,
        )?;
        budgets::store::save(&mut tx, run.company, &ledger).await?;
        store::save(&mut tx, std::slice::from_ref(&step))?;
        tx.reply(SettleStepResponse {
            step: step.message(permit.text_reader())?,
        })
        .await
    }

    async fn list_steps(&self, request: Request<ListStepsRequest>) -> Reply<ListStepsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListRuns).await?;
        let page = store::visible(&permit)
            .newest_first(request.newest_first)
            // Spelt out, so that its index is used.
            .only("state = 'unknown'", request.state() == StepState::Unknown)
            .filter(
                "run_id = ?",
                field::optional_id::<RunId>("run_id", &request.run_id)?,
            )
            .filter(
                "state = ?",
                field::choice::<StepState>("state", request.state)?.map(|state| state.to_string()),
            )
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| {
                    store::read(row, permit.keys())?.message(visibility::reader_of(&permit, row)?)
                },
            )
            .await?;
        Ok(Response::new(ListStepsResponse {
            steps: page.items,
            next_page_token: page.next_token,
        }))
    }
}
