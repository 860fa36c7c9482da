//! Claims a run and carries it out in a sandbox.
//!
//! ```text
//! claim (admission) -> secrets -> sandbox -> supervise: output, lease, deadline -> report
//! ```
//!
//! The runner states the driver under its own identity. No secret is asked for before the claim has passed,
//! and once it has, every path ends in a report, so the run's token never outlives its agent.

mod brief;
mod dispatch;
mod driver;
mod hosted;
mod launch;
mod lease;
mod log;
mod output;
mod parcel;
mod remote;
mod supervise;

use std::time::Duration;

use paddock_api::{
    Channel, Error,
    bounds::MAX_STORED_PATCH,
    field,
    policy::Runtime,
    runs::{ClaimRunRequest, FinishRunRequest, Run, StopReason},
};
use paddock_gateway::Traffic;
use paddock_sandbox::Spec;
use paddock_workspace::Workspace;
use secrecy::SecretString;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use crate::{
    dispatch::{Operator, Shift},
    driver::{Driver, check_host},
    output::{Echo, Hush},
    remote::submit,
};
use crate::{log::Log, supervise::Ended};
pub use parcel::fetch_output;

const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Runner {
    /// It carries no credentials.
    pub api: Channel,
    pub token: SecretString,
    /// The gateway's credential. Without it, no secret is brokered.
    pub gateway: Option<SecretString>,
    pub driver: Driver,
}

pub struct Job {
    /// The command, mounts and limits. The runner adds the workspace and the environment.
    pub spec: Spec,
    /// For a pod. Empty for the runner's own choice.
    pub image: String,
    pub workspace: Workspace,
    /// For a coding agent that Paddock knows, whose arguments and settings the runner then supplies.
    pub agent: Option<paddock_agents::Setup>,
    pub gateway: paddock_gateway::Settings,
    pub lease: Duration,
    /// Standard output and standard error together.
    pub max_output_bytes: u64,
    pub echo: Echo,
    pub hush: Hush,
    pub stop: CancellationToken,
}

pub struct Report {
    pub run: Run,
    /// The agent's changes, which are untrusted. It is empty if there are none.
    pub patch: Vec<u8>,
    pub traffic: Traffic,
    /// Why the agent could not start, or what stopped it, when the stop reason does not say it all.
    pub problem: Option<anyhow::Error>,
}

/// For a call that is safe to repeat. It outlasts a short outage, such as a restart of the database.
async fn patiently<T, F: Future<Output = tonic::Result<tonic::Response<T>>>>(
    mut call: impl FnMut() -> F,
) -> paddock_api::Result<T> {
    let until = Instant::now() + PATIENCE;
    loop {
        match call().await.map_err(Error::from) {
            Err(error) if error.reason.retryable() && Instant::now() < until => sleep(RETRY_AFTER).await,
            reply => return reply.map(tonic::Response::into_inner),
        }
    }
}

impl Runner {
    /// An error means that the claim was refused, or that the report could not be made.
    pub async fn carry_out(&self, run_id: String, job: Job) -> paddock_api::Result<Report> {
        let (as_runner, lease) = (self.api.as_caller(&self.token), job.lease);
        let claim = ClaimRunRequest {
            run_id: run_id.clone(),
            runtime: Some(Runtime::sandbox()),
            lease: lease.try_into().ok(),
        };
        let claimed = as_runner.runs().claim_run(claim).await?.into_inner();
        let log = Log::new(as_runner, &run_id);
        let span = supervise::span(&claimed);
        let ended = supervise::run(self, job, claimed, &log).instrument(span).await;
        ended.add_to(&log);
        self.report(run_id, ended, &log, lease).await
    }

    /// It is tried for as long as the lease could last, so that a short outage does not have good work done again.
    async fn report(
        &self,
        run_id: String,
        ended: Ended,
        log: &Log,
        lease: Duration,
    ) -> paddock_api::Result<Report> {
        let stored_patch =
            Some(String::from_utf8_lossy(&ended.patch)).filter(|patch| patch.len() <= MAX_STORED_PATCH);
        let report = FinishRunRequest {
            run_id,
            stop_reason: ended.reason.unwrap_or_default().into(),
            exit_code: ended.exit_code,
            refusals: ended.refusals,
            patch: stored_patch.unwrap_or_default().into_owned(),
        };
        // With its lease lost, the run has been ended already, or is about to be.
        let until = Instant::now()
            + if ended.reason == Some(StopReason::ProcessLost) { Duration::ZERO } else { lease };
        let run = loop {
            let _ = log.flush().await;
            match self.api.as_caller(&self.token).runs().finish_run(report.clone()).await.map_err(Error::from)
            {
                Err(error) if error.reason.retryable() && Instant::now() < until => sleep(RETRY_AFTER).await,
                reply => break field::required("run", reply?.into_inner().run)?,
            }
        };
        // A lease that was lost because a person ended the run is no problem.
        let was_ended = ended.reason == Some(StopReason::ProcessLost)
            && matches!(run.stop_reason(), StopReason::Cancelled | StopReason::Paused);
        Ok(Report {
            run,
            patch: ended.patch,
            traffic: ended.traffic,
            problem: ended.problem.filter(|_| !was_ended),
        })
    }
}
