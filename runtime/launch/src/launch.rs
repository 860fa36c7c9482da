//! The one way to launch a run.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use paddock_api::{
    Channel,
    runs::{CancelRunRequest, Run, StopReason},
};
use paddock_sandbox::SandboxSpec;
use paddock_text::inert_line;

use crate::{
    Frontend, Job, Output, Placement, Report, RunRequest, StagedWorkspace, agent_files,
    driver::LocalDriver,
    placement::Destination,
    records::{self, ReadyKey, RunBindings, RunTarget},
    submit, unrecorded, warnings,
};

/// Why a launch produced no report.
pub struct LaunchError {
    pub cause: anyhow::Error,
    /// The run, if one had been created. It has been cancelled, unless it had ended already.
    pub run: Option<Run>,
}

impl From<anyhow::Error> for LaunchError {
    fn from(cause: anyhow::Error) -> Self {
        Self { cause, run: None }
    }
}

/// Sets a run up as the caller of `api`, carries it out here or on the server, and cleans up.
///
/// Whatever can be found wrong on this host is found before the issue and the run are created.
/// From then on every path, including an error or a stop, ends the run and removes the bindings
/// and keys that were stored for it. The issue and the run stay as its record.
///
/// To interrupt a launch, cancel `request.stop` and go on awaiting this. If the future is dropped
/// or the process is killed instead, what is left behind is of no use to any other run.
pub async fn launch(
    api: &Channel,
    placement: Placement,
    request: RunRequest,
    workspace: StagedWorkspace,
    frontend: &impl Frontend,
) -> Result<Report, LaunchError> {
    let target = RunTarget::look_up(api, &request).await?;
    let destination = placement.resolve(api, &request.sandbox).await?;
    if request.interaction.is_some() && matches!(destination, Destination::Server { .. }) {
        let message = "an interactive run needs a sandbox on this host, \
                       and so a runner's credential that the server accepts";
        return Err(anyhow!(message).into());
    }
    let spec = match destination {
        Destination::Here(_) => request.local_spec(&target.agent.command, &workspace.source)?,
        Destination::Server { .. } => request.program.plain_spec(&target.agent.command),
    };
    check_model_keys(&request, &target, &destination)?;
    let source = &workspace.source;
    let keys = prepare_model_keys(&request, &source.root, frontend).await?;
    let bindings = RunBindings::plan(api, &request, &keys, &target.agent.id).await?;
    let run = records::create_run(api, &request, &target, &bindings, &workspace, frontend).await?;

    let queued = QueuedRun {
        api,
        request: &request,
        destination: &destination,
        run: &run,
        has_setup: !target.build(&request).setup.is_empty(),
    };
    let outcome = match bindings.create(api, &run, request.timeout).await {
        Ok(stored_keys) => tokio::select! {
            outcome = queued.execute(spec, workspace, frontend) => outcome,
            never = records::renew_keys(api, &stored_keys, frontend) => match never {},
        },
        Err(error) => Err(error),
    };
    let outcome = match outcome {
        Ok(report) => Ok(report),
        Err(cause) => {
            let run = Some(queued.cancel().await);
            Err(LaunchError { cause, run })
        }
    };

    // The agent has ended. From here on, a service that fails costs only a warning.
    for error in bindings.remove(api).await {
        let effect = "the run's bindings could not be removed (see `paddock binding list`)";
        frontend.warn(effect, &error);
    }
    let mut report = outcome?;
    if let Some(error) = report.unrecorded.clone() {
        let effect = "the run's end could not be recorded, so its record will say `process_lost`";
        frontend.warn(effect, &error.into());
        report.run = unrecorded::reconstruct(api, report.run).await;
    }
    Ok(report)
}

/// Fails if the request brings a model key that the run could never use.
fn check_model_keys(
    request: &RunRequest,
    target: &RunTarget<'_>,
    destination: &Destination,
) -> Result<()> {
    if request.model_keys.is_empty() {
        return Ok(());
    }
    if let Destination::Here(runner) = destination {
        ensure!(
            runner.gateway.is_some(),
            "this host has no gateway's credential, so it cannot broker a key"
        );
    }
    ensure!(
        !target.agent_is_contained(),
        "the agent's own boundary decides which keys it may use; \
         declare a brokered binding, and list it there"
    );
    Ok(())
}

/// Gets a first credential for each key that a cloud's tool prints.
async fn prepare_model_keys<'a>(
    request: &'a RunRequest,
    checkout: &Path,
    frontend: &impl Frontend,
) -> Result<Vec<ReadyKey<'a>>> {
    let mut keys = Vec::new();
    for key in &request.model_keys {
        let preparing = ReadyKey::prepare(key, checkout, frontend);
        let prepared = request.stop.run_until_cancelled(preparing).await;
        keys.push(prepared.context("interrupted")??);
    }
    Ok(keys)
}

/// A run that has been created, and that nobody has claimed yet.
struct QueuedRun<'a> {
    api: &'a Channel,
    request: &'a RunRequest,
    destination: &'a Destination,
    run: &'a Run,
    has_setup: bool,
}

impl QueuedRun<'_> {
    /// Settles the workspace, and sees the run through while the frontend attends to it.
    async fn execute(
        &self,
        spec: SandboxSpec,
        staged: StagedWorkspace,
        frontend: &impl Frontend,
    ) -> Result<Report> {
        let request = self.request;
        let setting = request.load_agent_files;
        let settling = agent_files::settle(self.api, self.run, setting, staged, frontend);
        let settled = request.stop.run_until_cancelled(settling).await;
        let workspace = settled.context("interrupted")??;

        let mut notes = workspace.notes.clone();
        notes.extend(warnings::script_on_host(&spec));
        notes.extend(warnings::loopback_egress(&request.sandbox.egress));
        for note in notes {
            frontend.note(&inert_line(&note));
        }
        frontend.workspace_ready(&workspace);

        let job = Job {
            driver: Arc::new(LocalDriver),
            spec,
            image: String::new(),
            workspace,
            build: request.build.clone(),
            notes: Vec::new(),
            coding_agent: request.program.coding_agent().cloned(),
            interaction: request.interaction.clone(),
            options: request.sandbox.clone(),
            output: Output::to(request.output),
            stop: request.stop.clone(),
        };
        let output_lock = job.output.lock.clone();
        tokio::select! {
            report = self.run_or_submit(job, frontend) => report,
            never = frontend.attend(self.run, &output_lock) => match never {},
        }
    }

    async fn run_or_submit(&self, job: Job, frontend: &impl Frontend) -> Result<Report> {
        let run_id = &self.run.id;
        let save_patch = |patch: &[u8]| frontend.save_patch(run_id, patch);
        match self.destination {
            Destination::Here(runner) => Ok(runner.claim_and_run(run_id, job, save_patch).await?),
            Destination::Server { image } => {
                submit::attach_build(&job, self.has_setup).await?;
                let report = submit::submit(self.api, run_id, image, &job).await?;
                save_patch(&report.patch);
                Ok(report)
            }
        }
    }

    /// Cancels the run, which nobody else would claim, and returns it as it then is. If it has
    /// ended already, this only reads how.
    async fn cancel(&self) -> Run {
        let run_id = self.run.id.clone();
        let reply = self
            .api
            .runs()
            .cancel_run(CancelRunRequest { run_id })
            .await;
        if let Some(cancelled) = reply.ok().and_then(|reply| reply.into_inner().run) {
            return cancelled;
        }
        let reason = match self.destination {
            Destination::Here(_) => StopReason::LaunchFailed,
            Destination::Server { .. } => StopReason::ProcessLost,
        };
        unrecorded::ended_as(self.run.clone(), reason)
    }
}
