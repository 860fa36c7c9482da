//! Carries one run out on this host.
//!
//! ```text
//! claim (admission) -> set-up -> reserve a sandbox -> secrets -> supervise the agent -> report
//! ```
//!
//! The runner states the driver under its own identity. No secret is asked for before the claim has
//! passed. Once it has, every path ends in a report, so the run's token never outlives its agent.

mod brief;
mod claimed;
mod ending;
mod environment;
mod finish;
mod hosted;
mod interactive;
mod lease;
mod log;
mod patch;
mod result;
mod secrets;
mod setup;
mod streams;
mod supervise;

use std::{fs::File, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use paddock_agents::CodingAgentSetup;
use paddock_api::{
    Channel,
    policy::Runtime,
    runs::{ClaimRunRequest, Parcel, StopReason},
};
use paddock_gateway::ApiProxy;
use paddock_sandbox::SandboxSpec;
use paddock_text::SecretValues;
use paddock_workspace::Workspace;
use secrecy::SecretString;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::{claimed::ClaimedRun, log::RunLog, result::provenance, setup::JobBuild};
use self::{
    ending::{EndedRun, Stop},
    lease::Lease,
};
use crate::{Interaction, Output, Report, SandboxOptions, driver::SandboxDriver, transfer};

const PREPARE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const PATCH_NOT_STORED: &str = "its changes could not be stored";

/// The credentials with which this host claims runs and carries them out.
#[derive(Clone)]
pub struct Runner {
    /// It carries no credentials.
    pub api: Channel,
    /// The runner's credential.
    pub token: SecretString,
    /// The gateway's credential. Without it, no secret is brokered.
    pub gateway: Option<SecretString>,
    /// The companies whose runs it takes. With none, those of its key, or else the operator's own.
    pub company_ids: Vec<String>,
}

/// Everything that this host supplies for one run.
pub struct Job {
    pub driver: Arc<dyn SandboxDriver>,
    /// The command, mounts and limits. The runner adds the workspace and the environment.
    pub spec: SandboxSpec,
    /// The image to run in. It is empty for the agent's own, or else the driver's.
    pub image: String,
    pub workspace: Workspace,
    /// With `None`, the run gets no set-up, whatever its repository or its agent declares.
    pub build: Option<Arc<JobBuild>>,
    /// Lines for the start of the run's log.
    pub notes: Vec<String>,
    /// Set if the command is a coding agent, whose arguments and settings the runner then adds.
    pub coding_agent: Option<CodingAgentSetup>,
    /// Set if a person works with the command at this process's terminal.
    pub interaction: Option<Interaction>,
    /// The gateway's settings, the output limit and the lease. The rest is in `spec` already.
    pub options: SandboxOptions,
    pub output: Output,
    /// Cancel this to stop the agent.
    pub stop: CancellationToken,
}

impl Job {
    /// The image that the run's sandboxes get. It is empty for the driver's own choice.
    fn image_for<'a>(&'a self, claimed: &'a ClaimedRun) -> &'a str {
        paddock_api::field::given(&self.image).unwrap_or(&claimed.launch.image)
    }
}

/// Builds the job for a run that was taken from the queue.
pub trait PrepareJob {
    /// `input` is the workspace that was sent with a submitted run. `stop` is for the job.
    fn prepare(
        &self,
        claimed: &ClaimedRun,
        input: Option<File>,
        stop: CancellationToken,
    ) -> impl Future<Output = Result<Job>> + Send;
}

impl Runner {
    /// The API, called as the runner.
    pub fn authenticated(&self) -> Channel {
        self.api.as_caller(&self.token)
    }

    /// Claims one run whose job is ready, and carries it out. An error means that the claim was
    /// refused. `save_patch` is called as soon as the agent has ended, before anything that needs
    /// a service.
    pub(crate) async fn claim_and_run(
        &self,
        run_id: &str,
        job: Job,
        save_patch: impl FnOnce(&[u8]),
    ) -> paddock_api::Result<Report> {
        let api = self.authenticated();
        let lease = job.options.lease;
        let claim = ClaimRunRequest {
            run_id: run_id.into(),
            runtime: Some(Runtime::sandbox()),
            lease: lease.try_into().ok(),
            company_ids: self.company_ids.clone(),
        };
        let claimed = ClaimedRun::from(api.runs().claim_run(claim).await?.into_inner());
        let log = RunLog::new(api.clone(), run_id);
        let supervising = supervise::supervise(self, job, &claimed, &log);
        let ended = supervising.instrument(claimed.span()).await;
        save_patch(&ended.patch.content);

        let lease_end = Instant::now() + lease;
        if !ended.patch.content.is_empty() {
            // The rest of the lease is for the report.
            let stored = timeout(lease / 2, ended.upload(&api, run_id)).await;
            if !matches!(stored, Ok(Ok(()))) {
                log.note(PATCH_NOT_STORED);
            }
        }
        ended.log_traffic(&log);
        ended.log_problem(&log);
        Ok(finish::report(&api, claimed.run, ended, &log, lease_end).await)
    }

    /// Carries out a run that was taken from the queue with this `lease`.
    pub async fn run_claimed(
        &self,
        claimed: ClaimedRun,
        jobs: &impl PrepareJob,
        lease: Duration,
        stop: CancellationToken,
    ) -> Report {
        let span = claimed.span();
        let api = self.authenticated();
        let log = RunLog::new(api.clone(), &claimed.run.id);
        let work = async {
            let ended = match self.prepare(&claimed, jobs, lease, stop).await {
                Ok(job) => supervise::supervise(self, job, &claimed, &log).await,
                Err(stop) => EndedRun::never_started(stop),
            };
            store_output(&api, &claimed, &ended, &log).await;
            finish::report(&api, claimed.run, ended, &log, Instant::now() + lease).await
        };
        work.instrument(span).await
    }

    /// Builds the job, and keeps the run's lease meanwhile.
    async fn prepare(
        &self,
        claimed: &ClaimedRun,
        jobs: &impl PrepareJob,
        lease: Duration,
        stop: CancellationToken,
    ) -> Result<Job, Stop> {
        let api = self.authenticated();
        let api_proxy = ApiProxy::new(
            self.api.clone(),
            claimed.token.clone(),
            SecretValues::default(),
        );
        let lease = Lease {
            api: &api,
            run: &claimed.run,
            duration: lease,
            api_proxy: &api_proxy,
        };
        let preparing = async {
            let mut input = None;
            if claimed.submission.is_some() {
                input = Some(transfer::download(&api, &claimed.run.id, Parcel::Input).await?);
            }
            jobs.prepare(claimed, input, stop.clone()).await
        };
        tokio::select! {
            prepared = timeout(PREPARE_TIMEOUT, preparing) => match prepared {
                Ok(job) => Ok(job?),
                Err(_) => Err(anyhow!("its workspace was not ready in time").into()),
            },
            () = stop.cancelled() => Err(Stop::plain(StopReason::ProcessLost)),
            error = lease.keep() => Err(Stop::because(StopReason::ProcessLost, error)),
        }
    }
}

/// Stores the output of a run from the queue, and ends its log with what went wrong.
async fn store_output(api: &Channel, claimed: &ClaimedRun, ended: &EndedRun, log: &RunLog) {
    let is_submitted = claimed.submission.is_some();
    let has_output = is_submitted || !ended.patch.content.is_empty();
    let upload_failed = has_output && ended.upload(api, &claimed.run.id).await.is_err();
    if upload_failed {
        log.note(PATCH_NOT_STORED);
    }
    // Whoever submitted a run reads its traffic from the output, and would be shown it twice.
    if !is_submitted || upload_failed {
        ended.log_traffic(log);
    }
    ended.log_problem(log);
}
