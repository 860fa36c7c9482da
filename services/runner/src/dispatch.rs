//! Takes runs from the runs service as they become ready, and carries them out side by side.

use std::{collections::BTreeMap, future::pending, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use paddock_api::{
    Error,
    policy::Runtime,
    runs::{
        ClaimRunResponse, ClaimRunsRequest, Parcel, Run, StopReason, claim_runs_response::Event,
    },
};
use paddock_gateway::Door;
use paddock_trust::Reason;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Job, Report, Runner,
    lease::{self, Services},
    log::Log,
    parcel,
    supervise::{self, Ended},
};

/// The service says something at least every 10 s.
const SILENCE: Duration = Duration::from_secs(30);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const PREPARE_WITHIN: Duration = Duration::from_secs(10 * 60);

/// What the runner's operator has decided.
pub trait Operator: Send + Sync + 'static {
    /// Gets a claimed run's workspace and command ready. `input` is the workspace of one that was submitted.
    fn prepare(
        &self,
        claimed: &ClaimRunResponse,
        input: Option<std::fs::File>,
        stop: CancellationToken,
    ) -> impl Future<Output = Result<Job>> + Send;
    fn started(&self, run: &Run);
    fn ended(&self, run_id: &str, report: Report);
}

pub struct Shift {
    pub slots: u32,
    pub lease: Duration,
    pub until_idle: bool,
    pub repositories: Vec<String>,
    /// Once this is cancelled, runs have `grace` to end. The rest are stopped, and tried again elsewhere.
    pub over: CancellationToken,
    pub grace: Duration,
}

type Held = Arc<std::sync::Mutex<BTreeMap<String, CancellationToken>>>;

fn held(held: &Held) -> std::sync::MutexGuard<'_, BTreeMap<String, CancellationToken>> {
    held.lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

struct Dispatcher<S> {
    runner: Runner,
    operator: Arc<S>,
    shift: Shift,
    held: Held,
    runs: JoinSet<()>,
    is_cut_off: bool,
}

impl Runner {
    pub async fn dispatch(self, operator: impl Operator, shift: Shift) -> Result<()> {
        let over = shift.over.clone();
        let grace = shift.grace;
        let mut dispatcher = Dispatcher {
            runner: self,
            operator: operator.into(),
            shift,
            held: Held::default(),
            runs: JoinSet::new(),
            is_cut_off: false,
        };
        let outcome = over
            .run_until_cancelled(dispatcher.claim_all())
            .await
            .unwrap_or(Ok(()));
        if over.is_cancelled() && !held(&dispatcher.held).is_empty() {
            tracing::warn!("stopping; the runs that are going have {grace:?} to end");
        }
        let stopping = async {
            sleep(grace).await;
            held(&dispatcher.held)
                .values()
                .for_each(CancellationToken::cancel);
            pending().await
        };
        tokio::select! { _ = dispatcher.runs.join_all() => outcome, never = stopping => never }
    }

    async fn take_on(
        &self,
        operator: &impl Operator,
        claimed: ClaimRunResponse,
        lease: Duration,
        stop: CancellationToken,
    ) -> Report {
        let as_runner = self.api.as_caller(&self.token);
        let run = claimed.run.clone().unwrap_or_default();
        let log = Log::new(as_runner.clone(), &run.id);
        let door = Door::new(
            self.api.clone(),
            claimed.token.clone().into(),
            Default::default(),
        );
        let is_submitted = claimed.submission.is_some();
        let preparing = async {
            let input = if is_submitted {
                Some(parcel::fetch(&as_runner, &run.id, Parcel::Input).await?)
            } else {
                None
            };
            operator.prepare(&claimed, input, stop.clone()).await
        };
        let prepared = tokio::select! {
            job = timeout(PREPARE_WITHIN, preparing) => {
                job.context("its workspace was not ready in time").flatten().map_err(|problem| Ended::early(StopReason::LaunchFailed, Some(problem)))
            }
            () = stop.cancelled() => Err(Ended::early(StopReason::ProcessLost, None)),
            lost = lease::keep(&as_runner, &run, lease, &door, Services::new(&[]).1) => Err(Ended::early(StopReason::ProcessLost, Some(lost.into()))),
        };
        let ended = match prepared {
            Ok(job) => supervise::run(self, job, claimed, &log).await,
            Err(ended) => ended,
        };
        let has_output = is_submitted || !ended.patch.content.is_empty();
        let is_lost = has_output
            && parcel::put_output(&as_runner, &run.id, &ended)
                .await
                .is_err();
        if is_lost {
            log.note(format_args!("its changes could not be stored"));
        }
        if !is_submitted || is_lost {
            ended.add_to(&log);
        } else if let Some(problem) = &ended.problem {
            log.note(format_args!("{problem:#}"));
        }
        self.report(run, ended, &log, Instant::now() + lease).await
    }
}

impl<S: Operator> Dispatcher<S> {
    /// Outlasts any outage. Only a refusal of the runner itself ends it.
    async fn claim_all(&mut self) -> Result<()> {
        loop {
            match self.follow_stream().await {
                Ok(()) => return Ok(()),
                Err(error)
                    if error.is_refusal()
                        || error.reason.class() == paddock_trust::Class::Invalid =>
                {
                    return Err(error.into());
                }
                Err(error) if !std::mem::replace(&mut self.is_cut_off, true) => {
                    tracing::warn!(%error, "no runs can be claimed for now")
                }
                Err(_) => {}
            }
            sleep(RECONNECT_AFTER).await;
        }
    }

    async fn follow_stream(&mut self) -> paddock_api::Result<()> {
        let request = ClaimRunsRequest {
            runtime: Some(Runtime::sandbox()),
            lease: self.shift.lease.try_into().ok(),
            slots: self.shift.slots,
            held_run_ids: held(&self.held).keys().cloned().collect(),
            only_ready: false,
            until_idle: self.shift.until_idle,
            repositories: self.shift.repositories.clone(),
            company_ids: self.runner.company_ids.clone(),
        };
        let mut events = self
            .runner
            .api
            .as_caller(&self.runner.token)
            .runs()
            .claim_runs(request)
            .await?
            .into_inner();
        self.is_cut_off = false;
        while let Some(message) = timeout(SILENCE, events.message())
            .await
            .map_err(|_| Error::plain(Reason::Unavailable))??
        {
            match message.event {
                Some(Event::Claimed(claimed)) => self.start(claimed),
                Some(Event::EndedRunId(run_id)) => held(&self.held)
                    .get(&run_id)
                    .into_iter()
                    .for_each(CancellationToken::cancel),
                None => {}
            }
            while self.runs.try_join_next().is_some() {}
        }
        if self.shift.until_idle {
            Ok(())
        } else {
            Err(Error::plain(Reason::Unavailable))
        }
    }

    fn start(&mut self, claimed: ClaimRunResponse) {
        let run = claimed.run.clone().unwrap_or_default();
        let stop = CancellationToken::new();
        held(&self.held).insert(run.id.clone(), stop.clone());
        self.operator.started(&run);
        let runner = self.runner.clone();
        let operator = self.operator.clone();
        let all = self.held.clone();
        let lease = self.shift.lease;
        let span = supervise::span(&claimed);
        let work = async move {
            let report = runner.take_on(&*operator, claimed, lease, stop).await;
            held(&all).remove(&run.id);
            operator.ended(&run.id, report);
        };
        self.runs.spawn(work.instrument(span));
    }
}
