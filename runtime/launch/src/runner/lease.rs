//! Keeps a run's lease and token fresh, and its runtime services as its record asks for them.
//!
//! The sandbox is told of each renewal, and stops the agent by itself when no more come.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use paddock_api::{
    Channel, Error,
    common::RuntimeService,
    runs::{RenewLeaseRequest, Run, Verdict},
};
use paddock_gateway::ApiProxy;
use paddock_sandbox::TimeLimit;
use paddock_trust::Reason;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use super::supervise::KILL_GRACE;
use crate::driver::SandboxControl;

/// A lease of 60 s is renewed every 10 s.
const RENEWALS_PER_LEASE: u32 = 6;

/// The time that an agent has left: until its lease ends, or until its deadline if that is sooner.
pub fn time_allowed(lease_end: Instant, deadline: Instant) -> TimeLimit {
    let end = lease_end.min(deadline);
    TimeLimit {
        time: end.saturating_duration_since(Instant::now()),
        grace: KILL_GRACE,
    }
}

/// The lease on one claimed run.
pub struct Lease<'a> {
    /// The API, called as the runner.
    pub api: &'a Channel,
    pub run: &'a Run,
    pub duration: Duration,
    /// It gets each new token, and can ask for an early renewal.
    pub api_proxy: &'a ApiProxy,
}

impl Lease<'_> {
    /// Renews the lease of a run that has no sandbox. It returns only when the run is no longer
    /// this runner's, with the reason.
    pub async fn keep(&self) -> Error {
        let (_, never_started) = oneshot::channel();
        self.keep_with_sandbox(never_started).await
    }

    /// As [`Self::keep`], and it also updates the sandbox once that arrives on `started`. The lease
    /// is kept while the sandbox is still being set up.
    pub async fn keep_with_sandbox(&self, mut started: oneshot::Receiver<LeasedSandbox>) -> Error {
        let mut lease_end = Instant::now() + self.duration;
        let mut sandbox = None;
        loop {
            tokio::select! {
                () = sleep(self.duration / RENEWALS_PER_LEASE) => {}
                () = self.api_proxy.run_changed() => {}
                arrived = &mut started, if !started.is_terminated() => {
                    sandbox = arrived.ok();
                    if let Some(sandbox) = &mut sandbox {
                        sandbox.update(self.run, lease_end).await;
                    }
                    continue;
                }
            }
            let asked_at = Instant::now();
            match timeout_at(lease_end, self.renew()).await {
                Ok(Ok(run)) => {
                    lease_end = asked_at + self.duration;
                    if let Some(sandbox) = &mut sandbox {
                        sandbox.update(&run, lease_end).await;
                    }
                }
                Ok(Err(error)) if error.reason.retryable() && Instant::now() < lease_end => {}
                Ok(Err(error)) => return error,
                Err(_) => return Error::plain(Reason::DeadlineExceeded),
            }
        }
    }

    /// Renews the lease and the token once, and returns the run's current record.
    async fn renew(&self) -> Result<Run, Error> {
        let run_id = self.run.id.clone();
        let request = RenewLeaseRequest { run_id };
        let renewed = self.api.runs().renew_lease(request).await?.into_inner();
        self.api_proxy.renew(renewed.token.into());
        Ok(renewed.run.unwrap_or_default())
    }
}

/// A running sandbox that follows its run's lease.
pub struct LeasedSandbox {
    pub control: Arc<dyn SandboxControl>,
    /// The end of the run's timeout.
    pub deadline: Instant,
    /// Set when a renewal shows one, so that it is known even if the service is away at the end.
    pub verdict: Arc<OnceLock<Verdict>>,
    pub declared_services: Vec<RuntimeService>,
    /// The names of the services that have been started. It begins empty.
    pub running_services: BTreeSet<String>,
}

impl LeasedSandbox {
    async fn update(&mut self, run: &Run, lease_end: Instant) {
        self.control
            .set_time_limit(time_allowed(lease_end, self.deadline));
        if run.verdict() != Verdict::Unspecified {
            self.verdict.get_or_init(|| run.verdict());
        }
        for RuntimeService { name, command, .. } in &self.declared_services {
            let mut states = run.services.iter();
            let is_wanted = states.any(|state| state.name == *name && state.running);
            if is_wanted == self.running_services.contains(name) {
                continue;
            }
            let outcome = if is_wanted {
                self.running_services.insert(name.clone());
                self.control.start_service(name, command).await
            } else {
                self.running_services.remove(name);
                self.control.stop_service(name, KILL_GRACE).await
            };
            if let Err(error) = outcome {
                tracing::warn!(%error, "a runtime service did not start or stop");
            }
        }
    }
}
