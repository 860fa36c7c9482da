//! The transaction that a company's steps share, since they all draw on its budget.
//!
//! It locks the runs, then their accounts, and then looks up every earlier step with one query.
//! Each write is decided on its own copy of the accounts, which counts only if the write succeeds.

use std::sync::Arc;

use paddock_api::{Error, Result, Time, field, runs as pb};
use paddock_guard::{
    Permit,
    batch::{Batch, BatchFailed, BatchedWrite, Batcher, Outcome},
};
use paddock_store::audit::StepSummary;
use paddock_trust::{AnyId, Reader, StepId, table::TakeStep};

use crate::{
    rules::{
        budgets::{AccountSet, Ledger},
        notices::Event,
        runs::Run,
        steps::{
            Step, StepCaller, StepLookup,
            finish::{self, StepEnding},
            gate::{Gate, GateOutcome, JudgedStep, StepAnswer},
        },
    },
    store::{
        self,
        locks::{Fence, Locked, LockedRuns},
    },
};

/// Has the next batch decide a step.
pub async fn begin(
    batcher: &Arc<Batcher<StepWrite>>,
    permit: Arc<Permit<TakeStep>>,
    step: JudgedStep,
) -> Result<StepAnswer> {
    let request = StepRequest::Begin(step);
    match batcher.submit(StepWrite { permit, request }).await? {
        StepOutput::Begun(answer) => Ok(answer),
        StepOutput::Finished(_) => Err(Error::internal("a step ended before it began")),
    }
}

/// Has the next batch record how a step ended, and returns the step.
pub async fn finish(
    batcher: &Arc<Batcher<StepWrite>>,
    permit: Arc<Permit<TakeStep>>,
    report: StepReport,
) -> Result<pb::Step> {
    let request = StepRequest::Finish(report);
    match batcher.submit(StepWrite { permit, request }).await? {
        StepOutput::Finished(step) => Ok(step),
        StepOutput::Begun(_) => Err(Error::internal("a report began a step")),
    }
}

/// A run's word for how one of its steps ended.
pub struct StepReport {
    pub step: ReportedStep,
    pub ending: StepEnding,
}

#[derive(Clone, Copy)]
pub enum ReportedStep {
    ById(StepId),
    /// The oldest running step with this digest of its tool and arguments.
    ByAction([u8; 32]),
}

/// The beginning or the end of one step, which waits for its batch.
pub struct StepWrite {
    permit: Arc<Permit<TakeStep>>,
    request: StepRequest,
}

#[allow(clippy::large_enum_variant, reason = "it is moved once, to its batch")]
enum StepRequest {
    Begin(JudgedStep),
    Finish(StepReport),
}

#[allow(clippy::large_enum_variant, reason = "it is moved once, to its caller")]
pub enum StepOutput {
    Begun(StepAnswer),
    Finished(pb::Step),
}

impl StepWrite {
    /// How to find the stored step that this write bears on.
    fn lookup(&self) -> StepLookup {
        let Some(run) = self.permit.standing().run() else {
            return StepLookup::default();
        };
        match &self.request {
            StepRequest::Begin(step) => step.lookup(run.issue),
            StepRequest::Finish(report) => match report.step {
                ReportedStep::ById(id) => StepLookup {
                    id: Some(id),
                    ..StepLookup::default()
                },
                ReportedStep::ByAction(_) => StepLookup::default(),
            },
        }
    }
}

impl BatchedWrite for StepWrite {
    const KIND: &'static str = "step";

    type Action = TakeStep;
    type Output = StepOutput;

    fn lane(&self) -> Option<AnyId> {
        Some(self.permit.company().any())
    }

    /// A step's key belongs to its issue, so a batch has one step for each issue.
    fn subject(&self) -> Option<AnyId> {
        self.permit.standing().run().map(|run| run.issue.any())
    }

    fn quota_owner(&self) -> Option<AnyId> {
        self.permit.standing().quota_owner()
    }

    async fn run_batch(
        tx: &mut Batch<TakeStep>,
        writes: Vec<Self>,
    ) -> Result<Vec<Outcome<StepOutput>>, BatchFailed> {
        let Some(first) = writes.first() else {
            return Ok(Vec::new());
        };
        let company = first.permit.company();
        let callers = writes
            .iter()
            .filter_map(|write| write.permit.standing().run());
        let run_ids = callers.map(|run| run.id).collect();
        let lookups = writes.iter().map(Self::lookup).collect();

        let runs = store::runs::lock_all_without_graph(tx, run_ids).await?;
        let accounts = store::accounts::lock_for_batch(tx, company, &runs).await?;
        let found = store::steps::look_up(tx, accounts.held(), lookups).await?;

        let mut batch = StepBatch {
            tx,
            runs,
            accounts,
            steps: Vec::new(),
        };
        let mut outcomes = Vec::new();
        for (write, found) in writes.into_iter().zip(found) {
            let result = batch.apply(&write, found).await;
            outcomes.push(batch.tx.finish_write(&write.permit, result)?);
        }
        store::steps::save(batch.tx, batch.runs.held(), &batch.steps)?;
        store::accounts::save_for_batch(batch.tx, company, batch.accounts).await?;
        Ok(outcomes)
    }
}

/// A batch's transaction, with what it has locked.
struct StepBatch<'a> {
    tx: &'a mut Batch<TakeStep>,
    runs: LockedRuns,
    accounts: Locked<AccountSet>,
    /// The steps to store, all together at the end.
    steps: Vec<Step>,
}

/// What one write may change. None of it counts unless the write succeeds.
struct CallingRun<'a> {
    permit: &'a Permit<TakeStep>,
    fence: Fence,
    run: Locked<Run>,
    ledger: Ledger,
    /// The step to store.
    step: Option<Step>,
}

impl StepBatch<'_> {
    /// `found` is the step that the write's lookup led to.
    async fn apply(&mut self, write: &StepWrite, found: Option<Step>) -> Result<StepOutput> {
        let fence = self.runs.fence(write.permit.standing())?;
        let run = self.runs.take_caller(&fence)?;
        let details_before = run.details.clone();
        let was_tainted = run.tainted;
        let mut caller = CallingRun {
            permit: &write.permit,
            fence,
            ledger: self.accounts.ledger_of(&run.payers()),
            run,
            step: None,
        };

        let output = match &write.request {
            StepRequest::Begin(step) => {
                StepOutput::Begun(self.begin(&mut caller, step, found).await?)
            }
            StepRequest::Finish(report) => {
                StepOutput::Finished(self.finish(&mut caller, report, found).await?)
            }
        };

        let CallingRun {
            run, ledger, step, ..
        } = caller;
        if let Some(halt) = &run.details.halt
            && details_before.halt.is_none()
        {
            let notice = run.notice(Event::RunHalted, halt.stop_reason());
            store::notices::post(self.tx, &notice).await?;
        }
        if run.details != details_before || run.tainted != was_tainted {
            store::runs::save(self.tx, &run).await?;
        }
        if let Some(step) = step {
            self.tx.charge_quota(&write.permit, step.stored_bytes());
            self.steps.push(step);
        }
        self.accounts.update(ledger);
        Ok(output)
    }

    async fn begin(
        &mut self,
        caller: &mut CallingRun<'_>,
        asked: &JudgedStep,
        earlier: Option<Step>,
    ) -> Result<StepAnswer> {
        let run_lock = caller.run.held();
        let mut gate = Gate::new(
            StepCaller::of(caller.permit),
            asked,
            &mut caller.run,
            &mut caller.ledger,
            Time::now(),
        );
        match earlier {
            Some(first) if asked.repeats(&first) => gate.repeat_answer(&first)?,
            key_holder => {
                self.tx.check_quota(caller.permit)?;
                if let Some(needed) = gate.decide(key_holder)? {
                    let last_asked =
                        store::steps::last_with_approval(self.tx, run_lock, needed.digest).await?;
                    gate.decide_approval(needed, last_asked);
                }
            }
        }
        let outcome = gate.finish();

        if let Some(step) = &outcome.step
            && let Some(key) = outcome.key
        {
            store::steps::grant_key(self.tx, &caller.fence, self.accounts.held(), key, step.id)?;
        }
        record_decision(caller.permit, asked, &outcome);
        caller.step = outcome.step;
        Ok(outcome.answer)
    }

    async fn finish(
        &mut self,
        caller: &mut CallingRun<'_>,
        report: &StepReport,
        found: Option<Step>,
    ) -> Result<pb::Step> {
        let permit = caller.permit;
        let mut step = match report.step {
            ReportedStep::ById(_) => found
                .filter(|step| step.run == caller.run.id)
                .ok_or_else(|| Error::not_found("step"))?,
            ReportedStep::ByAction(action) => {
                let open = store::steps::latest_open(self.tx, &caller.run).await?;
                finish::oldest_running(open, action)?
            }
        };
        if let Err(refusal) = finish::check_reporter(&step, StepCaller::of(permit)) {
            permit.amend(|summary| summary.reason = Some(refusal.reason));
            return Err(refusal);
        }
        let reader = Reader::on_own_issue(permit.standing());
        // Only a person settles what is unknown, so a report after the first changes nothing.
        if step.has_finished() {
            return step.message(reader);
        }

        finish::report(
            &mut step,
            &mut caller.run,
            &mut caller.ledger,
            &report.ending,
            permit.standing(),
            Time::now(),
        )?;
        // A step can always be finished, but past the quota its result is not kept.
        if !self.tx.has_quota(permit) {
            step.drop_result();
        }
        permit.record_subject(step.id.any());
        let message = step.message(reader)?;
        caller.step = Some(step);
        Ok(message)
    }
}

/// Adds the gate's decision to the call's audit record.
fn record_decision(permit: &Permit<TakeStep>, asked: &JudgedStep, outcome: &GateOutcome) {
    let response = &outcome.answer.response;
    let ruling = response.ruling.clone().unwrap_or_default();
    permit.amend(|summary| {
        summary.step = Some(StepSummary {
            tool: asked.judgement.tool.as_ref().map(|tool| tool.name.clone()),
            decision: ruling.decision().to_string(),
            rule: field::given(&ruling.rule).map(str::to_owned),
            budget_percent: outcome.budget_percent,
        });
        summary.reason = ruling.reason.parse().ok();
        summary.subject = response.step_id.parse().ok();
    });
}
