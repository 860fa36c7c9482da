//! Takes runs from the runs service as they become ready, and carries them out side by side.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use paddock_api::{
    Error,
    policy::Runtime,
    runs::{ClaimRunsRequest, claim_runs_response::Event},
};
use paddock_launch::{ClaimedRun, Runner, driver::ProgramSource};
use paddock_trust::{Class, Reason};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{RunObserver, RunnerService};

/// The service sends something at least every 10 s, so a stream this quiet is broken.
const STREAM_TIMEOUT: Duration = Duration::from_secs(30);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);

pub struct Dispatcher {
    service: Arc<RunnerService>,
    runner: Runner,
    observer: Arc<dyn RunObserver>,
    active: ActiveRuns,
    tasks: JoinSet<()>,
    /// Whether the current outage has been logged.
    has_warned: bool,
}

impl Dispatcher {
    pub fn new(
        service: Arc<RunnerService>,
        runner: Runner,
        observer: Arc<dyn RunObserver>,
    ) -> Self {
        Self {
            service,
            runner,
            observer,
            active: ActiveRuns::default(),
            tasks: JoinSet::new(),
            has_warned: false,
        }
    }

    /// Claims runs until there is a reason not to, and then waits for those that are going.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<()> {
        let outcome = shutdown.run_until_cancelled(self.claim_runs()).await;
        let grace = self.service.settings.shutdown_grace;
        if shutdown.is_cancelled() && !self.active.ids().is_empty() {
            tracing::warn!("stopping; the runs that are going have {grace:?} to end");
        }
        let mut all_ended = pin!(self.tasks.join_all());
        if timeout(grace, &mut all_ended).await.is_err() {
            self.active.stop_all();
            all_ended.await;
        }
        outcome.unwrap_or(Ok(()))
    }

    /// Follows the stream of claims, and opens it again after any error but a refusal.
    async fn claim_runs(&mut self) -> Result<()> {
        loop {
            let Err(error) = self.follow_stream().await else {
                return Ok(());
            };
            if error.is_refusal() || error.reason.class() == Class::Invalid {
                return Err(error.into());
            }
            if !self.has_warned {
                self.has_warned = true;
                tracing::warn!(%error, "no runs can be claimed for now");
            }
            sleep(RECONNECT_INTERVAL).await;
        }
    }

    /// Succeeds only if the runner was to exit when idle, and it is.
    async fn follow_stream(&mut self) -> paddock_api::Result<()> {
        let settings = &self.service.settings;
        let until_idle = settings.until_idle;
        let request = ClaimRunsRequest {
            runtime: Some(Runtime::sandbox()),
            lease: settings.sandbox.lease.try_into().ok(),
            slots: settings.slots,
            held_run_ids: self.active.ids(),
            only_ready: false,
            until_idle,
            repositories: self.service.repositories.names(),
            company_ids: self.runner.company_ids.clone(),
        };
        let mut runs = self.runner.authenticated().runs();
        let mut stream = runs.claim_runs(request).await?.into_inner();
        self.has_warned = false;
        loop {
            let Ok(received) = timeout(STREAM_TIMEOUT, stream.message()).await else {
                return Err(Error::plain(Reason::Unavailable));
            };
            match received? {
                Some(message) => self.handle(message.event),
                None if until_idle => return Ok(()),
                None => return Err(Error::plain(Reason::Unavailable)),
            }
        }
    }

    fn handle(&mut self, event: Option<Event>) {
        match event {
            Some(Event::Claimed(claimed)) => self.start(claimed.into()),
            Some(Event::EndedRunId(run_id)) => self.active.stop(&run_id),
            None => {}
        }
        // A finished task stays in the set until it is joined.
        while self.tasks.try_join_next().is_some() {}
    }

    fn start(&mut self, claimed: ClaimedRun) {
        let run_id = claimed.run.id.clone();
        let stop = self.active.add(&run_id);
        self.observer.started(&claimed.run);

        let service = self.service.clone();
        let runner = self.runner.clone();
        let observer = self.observer.clone();
        let active = self.active.clone();
        self.tasks.spawn(async move {
            let settings = &service.settings;
            let lease = settings.sandbox.lease;
            let mut report = runner.run_claimed(claimed, &*service, lease, stop).await;
            active.remove(&run_id);
            // Whoever submitted a run has been sent its patch, and a cluster's runner has no
            // lasting disk.
            if !report.run.woken || settings.driver.programs() != ProgramSource::Host {
                report.patch.clear();
            }
            observer.ended(report);
        });
    }
}

/// The runs that this runner holds, each with the token that stops it.
#[derive(Clone, Default)]
struct ActiveRuns(Arc<Mutex<BTreeMap<String, CancellationToken>>>);

impl ActiveRuns {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, CancellationToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ids(&self) -> Vec<String> {
        self.lock().keys().cloned().collect()
    }

    /// Returns the token that stops the run.
    fn add(&self, run_id: &str) -> CancellationToken {
        let stop = CancellationToken::new();
        self.lock().insert(run_id.into(), stop.clone());
        stop
    }

    fn remove(&self, run_id: &str) {
        self.lock().remove(run_id);
    }

    fn stop(&self, run_id: &str) {
        if let Some(stop) = self.lock().get(run_id) {
            stop.cancel();
        }
    }

    fn stop_all(&self) {
        for stop in self.lock().values() {
            stop.cancel();
        }
    }
}
