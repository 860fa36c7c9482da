//! How a run ended, as its runner saw it.

use anyhow::Result;
use paddock_agents::Transcript;
use paddock_api::{
    Channel,
    runs::{DependencyResult, Refusal, RunResult, SetupResult, StopReason, Verdict},
};
use paddock_gateway::Traffic;

use super::{RunLog, patch::Patch};
use crate::{driver::ReserveError, transfer};

/// Why the runner stopped an agent, or never started it.
pub struct Stop {
    pub reason: StopReason,
    /// The cause, if the reason does not say it all.
    pub problem: Option<anyhow::Error>,
}

impl Stop {
    pub fn plain(reason: StopReason) -> Self {
        let problem = None;
        Self { reason, problem }
    }

    pub fn because(reason: StopReason, problem: impl Into<anyhow::Error>) -> Self {
        let problem = Some(problem.into());
        Self { reason, problem }
    }
}

impl From<anyhow::Error> for Stop {
    /// Any error before the agent starts is a failed launch.
    fn from(problem: anyhow::Error) -> Self {
        Self::because(StopReason::LaunchFailed, problem)
    }
}

impl From<ReserveError> for Stop {
    fn from(error: ReserveError) -> Self {
        match error {
            ReserveError::NotContained(cause) => Self::because(StopReason::AdmissionRefused, cause),
            ReserveError::Failed(cause) => cause.into(),
        }
    }
}

/// All that the runner knows of a run that is over.
#[derive(Default)]
pub struct EndedRun {
    /// `None` if the agent exited by itself.
    pub reason: Option<StopReason>,
    pub problem: Option<anyhow::Error>,
    pub exit_code: Option<i32>,
    /// The verdict that the last renewal of the lease showed.
    pub verdict: Option<Verdict>,
    pub refusals: Vec<Refusal>,
    pub patch: Patch,
    pub transcript: Option<Result<Transcript>>,
    /// `None` if the run got no workspace.
    pub result: Option<RunResult>,
    pub setup: Option<SetupResult>,
    pub dependencies: Option<DependencyResult>,
    pub traffic: Traffic,
}

impl EndedRun {
    pub fn never_started(stop: Stop) -> Self {
        let mut ended = Self::default();
        ended.set_stop(stop);
        ended
    }

    pub fn set_stop(&mut self, stop: Stop) {
        self.reason = Some(stop.reason);
        self.problem = stop.problem;
    }

    /// Stores the traffic, the problem and the patch as the run's output.
    pub async fn upload(&self, api: &Channel, run_id: &str) -> Result<()> {
        let problem = self.problem.as_ref();
        transfer::upload_output(api, run_id, &self.traffic, problem, &self.patch.content).await
    }

    /// Logs the model calls that failed and the requests that the gateway refused.
    pub fn log_traffic(&self, log: &RunLog) {
        for (failure, count) in &self.traffic.failures {
            log.note(&format!("{failure} ×{count}"));
        }
        for blocked in &self.traffic.blocked {
            log.note(&format!("blocked: {} ×{}", blocked.detail, blocked.count));
        }
    }

    pub fn log_problem(&self, log: &RunLog) {
        if let Some(problem) = &self.problem {
            log.note(&format!("{problem:#}"));
        }
    }
}
