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
mod patch;
mod remote;
mod result;
mod supervise;

use std::time::Duration;

use paddock_api::{
    Channel, Error,
    bounds::MAX_STORED_PATCH,
    field,
    policy::Runtime,
    runs::{ClaimRunRequest, FinishRunRequest, RecordResultRequest, Run, RunResult, StopReason},
};
use paddock_gateway::Traffic;
use paddock_sandbox::Spec;
use paddock_workspace::Workspace;
use secrecy::SecretString;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use crate::{
    dispatch::{Operator, Shift},
    driver::{Driver, check_host},
    output::{Echo, Hush},
    remote::submit,
    result::provenance,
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
    /// The companies whose runs it takes. With none, those of its key, or else the operator's own.
    pub company_ids: Vec<String>,
}

pub struct Job {
    /// The command, mounts and limits. The runner adds the workspace and the environment.
    pub spec: Spec,
    /// For a pod. Empty for the runner's own choice.
    pub image: String,
    pub workspace: Workspace,
    /// Lines for the start of the run's log.
    pub notes: Vec<String>,
    /// For a coding agent that Paddock knows, whose arguments and settings the runner then supplies.
    pub agent: Option<paddock_agents::Setup>,
    pub gateway: paddock_gateway::Settings,
    /// The names or ids of the companies, besides the operator's own, whose runs may reach private addresses.
    pub private_for: Vec<String>,
    pub lease: Duration,
    /// Standard output and standard error together.
    pub max_output_bytes: u64,
    pub echo: Echo,
    pub hush: Hush,
    pub stop: CancellationToken,
}

#[derive(Default)]
pub struct Report {
    /// With `unrecorded`, this is the run as it was claimed, with the ending and the verdict that the runner saw.
    pub run: Run,
    /// Why the runs service could not be told that the run has ended.
    pub unrecorded: Option<Error>,
    /// `None` if this host did not carry the run out.
    pub result: Option<RunResult>,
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
            Err(error) if error.reason.retryable() && Instant::now() < until => {
                sleep(RETRY_AFTER).await
            }
            reply => return reply.map(tonic::Response::into_inner),
        }
    }
}

impl Runner {
    /// An error means that the claim was refused. `save_patch` is called as soon as the agent has ended, before
    /// anything that needs a service.
    pub async fn carry_out(
        &self,
        run_id: String,
        job: Job,
        save_patch: impl FnOnce(&[u8]),
    ) -> paddock_api::Result<Report> {
        let as_runner = self.api.as_caller(&self.token);
        let lease = job.lease;
        let claim = ClaimRunRequest {
            run_id: run_id.clone(),
            runtime: Some(Runtime::sandbox()),
            lease: lease.try_into().ok(),
            company_ids: self.company_ids.clone(),
        };
        let claimed = as_runner.runs().claim_run(claim).await?.into_inner();
        let run = claimed.run.clone().unwrap_or_default();
        let log = Log::new(as_runner.clone(), &run_id);
        let span = supervise::span(&claimed);
        let ended = supervise::run(self, job, claimed, &log)
            .instrument(span)
            .await;
        save_patch(&ended.patch.content);

        let until = Instant::now() + lease;
        if !ended.patch.content.is_empty() {
            // The rest of the lease is for the report.
            let stored = timeout(lease / 2, parcel::put_output(&as_runner, &run_id, &ended)).await;
            if !matches!(stored, Ok(Ok(()))) {
                log.note("its changes could not be stored");
            }
        }
        ended.add_to(&log);
        Ok(self.report(run, ended, &log, until).await)
    }

    /// It is tried for as long as the lease could last, so that a short outage does not have good work done again.
    async fn report(&self, claimed: Run, ended: Ended, log: &Log, until: Instant) -> Report {
        // With its lease lost, the run has been ended already, or is about to be.
        let is_lost = ended.reason == Some(StopReason::ProcessLost);
        let mut has_warned = false;
        let finished = loop {
            match self.finish(&claimed.id, &ended, log).await {
                Err(error) if error.reason.retryable() && !is_lost && Instant::now() < until => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(%error, "the end of the run cannot be recorded; trying until its lease runs out");
                    }
                    sleep(RETRY_AFTER).await;
                }
                finished => break finished,
            }
        };

        let mut report = Report {
            run: claimed,
            unrecorded: None,
            result: ended.result,
            patch: ended.patch.content,
            traffic: ended.traffic,
            problem: ended.problem,
        };
        match finished {
            Ok(run) => report.run = run,
            Err(error) => {
                report.run.set_stop_reason(ended.reason.unwrap_or_default());
                report.run.set_verdict(ended.verdict.unwrap_or_default());
                report.run.exit_code = ended.exit_code;
                report.run.refusals = ended.refusals;
                report.unrecorded = Some(error);
            }
        }
        // A lease that was lost because a person ended the run is no problem.
        if is_lost
            && matches!(
                report.run.stop_reason(),
                StopReason::Cancelled | StopReason::Paused
            )
        {
            report.problem = None;
        }
        report
    }

    /// Sends the last of the log, the result and the ending. It is safe to repeat.
    async fn finish(&self, run_id: &str, ended: &Ended, log: &Log) -> paddock_api::Result<Run> {
        let mut runs = self.api.as_caller(&self.token).runs();
        let _ = log.flush().await;
        if ended.result.is_some() {
            let request = RecordResultRequest {
                run_id: run_id.into(),
                result: ended.result.clone(),
            };
            // Any other failure must not keep the run from ending. It is refused if an earlier try got through.
            if let Err(error) = runs.record_result(request).await.map_err(Error::from)
                && error.reason.retryable()
            {
                return Err(error);
            }
        }
        let patch = String::from_utf8_lossy(&ended.patch.content);
        let request = FinishRunRequest {
            run_id: run_id.into(),
            stop_reason: ended.reason.unwrap_or_default().into(),
            exit_code: ended.exit_code,
            refusals: ended.refusals.clone(),
            patch: if patch.len() <= MAX_STORED_PATCH {
                patch.into_owned()
            } else {
                String::new()
            },
        };
        field::required("run", runs.finish_run(request).await?.into_inner().run)
    }
}
