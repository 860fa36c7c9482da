//! The transaction that a company's steps share, since they all draw on its budget.

use std::{collections::BTreeMap, sync::Arc};

use paddock_api::{
    Error, Result,
    runs::{self as pb, FinishStepRequest},
};
use paddock_guard::{Batch, BatchedWrite, Permit};
use paddock_trust::{AnyId, Id, RunId, table::TakeStep};

use super::{
    finish,
    gate::{self, Asked, Decided},
    record::Step,
    store::{self, Names},
};
use crate::{
    RunsServer,
    budgets::{
        self,
        rules::{Account, Ledger},
    },
    runs::{self, rules::Run},
};

pub struct Visit {
    permit: Arc<Permit<TakeStep>>,
    work: Work,
}

enum Work {
    Begin(Asked),
    /// With the digest of the action, if that is what names the step.
    Finish(FinishStepRequest, Option<[u8; 32]>),
}

#[allow(clippy::large_enum_variant, reason = "it is moved once, to its caller")]
pub enum Done {
    Decided(Decided),
    Finished(Option<pb::Step>),
}

impl RunsServer {
    pub(super) async fn decide(
        &self,
        permit: Arc<Permit<TakeStep>>,
        asked: Asked,
    ) -> Result<Decided> {
        match self
            .desk
            .run(Visit {
                permit,
                work: Work::Begin(asked),
            })
            .await?
        {
            Done::Decided(decided) => Ok(decided),
            Done::Finished(_) => Err(Error::internal("a step ended before it began")),
        }
    }

    pub(super) async fn report(
        &self,
        permit: Permit<TakeStep>,
        request: FinishStepRequest,
        action: Option<[u8; 32]>,
    ) -> Result<Option<pb::Step>> {
        match self
            .desk
            .run(Visit {
                permit: permit.into(),
                work: Work::Finish(request, action),
            })
            .await?
        {
            Done::Finished(step) => Ok(step),
            Done::Decided(_) => Err(Error::internal("a report began a step")),
        }
    }
}

/// One visit's own copy of what it may change. None of it counts unless the visit succeeds.
pub struct Papers {
    pub run: Run,
    pub ledger: Ledger,
    /// The step to store.
    pub step: Option<Step>,
}

struct Desk<'a> {
    tx: &'a mut Batch,
    runs: BTreeMap<RunId, Run>,
    accounts: BTreeMap<String, Account>,
    changed: Vec<Step>,
}

impl Visit {
    fn run(&self) -> RunId {
        self.permit
            .standing()
            .run()
            .map_or(RunId::UNKNOWN, |run| run.id)
    }

    fn names(&self) -> Names {
        match (&self.work, self.permit.standing().run()) {
            (Work::Begin(asked), Some(run)) => asked.names(run.issue),
            (Work::Finish(request, _), _) => Names {
                id: request.step_id.parse().ok(),
                ..Names::default()
            },
            _ => Names::default(),
        }
    }
}

impl BatchedWrite for Visit {
    type Done = Done;

    fn lane(&self) -> Option<AnyId> {
        Some(self.permit.company().any())
    }

    /// A step's key belongs to its issue.
    fn subject(&self) -> Option<AnyId> {
        self.permit.standing().run().map(|run| run.issue.any())
    }

    fn quota_owner(&self) -> Option<AnyId> {
        self.permit.standing().quota_owner()
    }

    async fn run_all(tx: &mut Batch, all: Vec<Self>) -> Result<Vec<Result<Done>>> {
        let company = all
            .first()
            .map_or(Id::UNKNOWN, |visit| visit.permit.company());
        let runs = runs::store::lock_all(tx, all.iter().map(Self::run).collect::<Vec<_>>()).await?;
        let payers = runs
            .iter()
            .filter(|run| run.started.is_some())
            .flat_map(Run::payers)
            .map(|payer| payer.id)
            .collect();
        let accounts = budgets::store::lock_known(tx, company, payers)
            .await?
            .0
            .into_iter()
            .map(|account| (account.payer().id, account))
            .collect();
        // Only now, since the lock of the company's account covers the keys.
        let named = store::named(tx, all.iter().map(Self::names).collect()).await?;

        let runs = runs.into_iter().map(|run| (run.id, run)).collect();
        let mut desk = Desk {
            tx,
            runs,
            accounts,
            changed: Vec::new(),
        };
        let mut outcomes = Vec::new();
        for (visit, named) in all.into_iter().zip(named) {
            let outcome = desk.serve(&visit, named).await;
            outcomes.push(desk.tx.conclude(&visit.permit, outcome)?);
        }
        store::save(desk.tx, &desk.changed)?;
        budgets::store::save(
            desk.tx,
            company,
            &Ledger(desk.accounts.into_values().collect()),
        )
        .await
        .map(|()| outcomes)
    }
}

impl Desk<'_> {
    async fn serve(
        &mut self,
        visit @ Visit { permit, work }: &Visit,
        named: Option<Step>,
    ) -> Result<Done> {
        let run = runs::store::still_held(self.runs.remove(&visit.run()))?;
        let ledger = Ledger::new(
            run.payers()
                .iter()
                .filter_map(|payer| self.accounts.get(&payer.id).cloned())
                .collect(),
        );
        let id = run.id;
        let before = (run.details.clone(), run.tainted);
        let mut papers = Papers {
            run,
            ledger,
            step: None,
        };
        let done = match work {
            Work::Begin(asked) => {
                Done::Decided(gate::decide(self.tx, permit, &mut papers, asked, named).await?)
            }
            Work::Finish(request, action) => {
                let step = match action.filter(|_| request.step_id.is_empty()) {
                    Some(action) => store::running(self.tx, id, action).await?,
                    None => named
                        .filter(|step| step.run == id)
                        .ok_or_else(|| Error::not_found("step"))?,
                };
                Done::Finished(finish::report(permit, &mut papers, step, request)?)
            }
        };
        let Papers {
            run,
            ledger,
            mut step,
        } = papers;
        if let Some(step) = &mut step {
            // A step can always be finished, but past the quota its result is not kept.
            if matches!(work, Work::Finish(..)) && !self.tx.has_quota(permit) {
                step.drop_result();
            }
            self.tx.count_stored(permit, step.stored_bytes());
        }
        if (&run.details, run.tainted) != (&before.0, before.1) {
            runs::store::save_after_step(self.tx, &run, before.0.halt.is_some()).await?;
        }
        self.accounts.extend(
            ledger
                .0
                .into_iter()
                .map(|account| (account.payer().id, account)),
        );
        self.changed.extend(step);
        Ok(done)
    }
}
