//! Keeps a run's lease and token fresh, and its runtime services in the state that its record asks for.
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
use paddock_gateway::Door;
use paddock_sandbox::Allowed;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use crate::{driver::Control, supervise::GRACE};

/// A lease of 60 s is renewed every 10 s.
const RENEWALS_PER_LEASE: u32 = 6;

/// A sandbox whose agent has started.
pub struct Live {
    pub control: Control,
    /// The end of the run's timeout.
    pub deadline: Instant,
    /// Set when a renewal shows one, so that it is known even if the service is away at the end.
    pub verdict: Arc<OnceLock<Verdict>>,
}

/// The time that an agent has, if its lease ends at `good_until`.
pub fn allowed(good_until: Instant, deadline: Instant) -> Allowed {
    Allowed {
        time: good_until
            .min(deadline)
            .saturating_duration_since(Instant::now()),
        grace: GRACE,
    }
}

pub struct Services<'a> {
    declared: &'a [RuntimeService],
    /// The lease is kept while the sandbox is still being set up.
    started: oneshot::Receiver<Live>,
    live: Option<Live>,
    running: BTreeSet<&'a str>,
}

impl<'a> Services<'a> {
    /// Also gives the way to say that the sandbox has started.
    pub fn new(declared: &'a [RuntimeService]) -> (oneshot::Sender<Live>, Self) {
        let (sender, started) = oneshot::channel();
        (
            sender,
            Self {
                declared,
                started,
                live: None,
                running: BTreeSet::new(),
            },
        )
    }

    async fn follow(&mut self, run: &Run, good_until: Instant) {
        let Some(Live {
            control,
            deadline,
            verdict,
        }) = &self.live
        else {
            return;
        };
        control.allow(allowed(good_until, *deadline));
        if run.verdict() != Verdict::Unspecified {
            verdict.get_or_init(|| run.verdict());
        }
        for service in self.declared {
            let wanted = run
                .services
                .iter()
                .any(|state| state.name == service.name && state.running);
            let outcome = match wanted {
                true if self.running.insert(&service.name) => {
                    control.start_service(&service.name, &service.command).await
                }
                false if self.running.remove(service.name.as_str()) => {
                    control.stop_service(&service.name, GRACE).await
                }
                _ => Ok(()),
            };
            if let Err(error) = outcome {
                tracing::warn!(%error, "a runtime service did not start or stop");
            }
        }
    }
}

/// Returns only when the run is no longer this runner's, with the reason.
pub async fn keep(
    as_runner: &Channel,
    run: &Run,
    lease: Duration,
    door: &Door,
    mut services: Services<'_>,
) -> Error {
    let mut good_until = Instant::now() + lease;
    loop {
        tokio::select! {
            () = sleep(lease / RENEWALS_PER_LEASE) => {}
            () = door.news() => {}
            started = &mut services.started, if !services.started.is_terminated() => {
                services.live = started.ok();
                services.follow(run, good_until).await;
                continue;
            }
        }
        let asked = Instant::now();
        let mut client = as_runner.runs();
        match timeout_at(
            good_until,
            client.renew_lease(RenewLeaseRequest {
                run_id: run.id.clone(),
            }),
        )
        .await
        {
            Ok(Ok(renewed)) => {
                let renewed = renewed.into_inner();
                good_until = asked + lease;
                door.renew(renewed.token.into());
                services
                    .follow(&renewed.run.unwrap_or_default(), good_until)
                    .await;
            }
            Ok(Err(status)) => {
                let error = Error::from(status);
                if !error.reason.retryable() || Instant::now() >= good_until {
                    return error;
                }
            }
            Err(_) => return Error::plain(paddock_trust::Reason::DeadlineExceeded),
        }
    }
}
