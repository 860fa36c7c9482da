//! Runs one set-up, or another helper, in a sandbox of its own, and receives what it made.
//!
//! The sandbox gets no token and no secret, and nothing answers on its API socket.

use std::{collections::VecDeque, io::Read, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use paddock_agents::load_guard;
use paddock_gateway::Proxy;
use paddock_sandbox::{CommandExit, SandboxSpec, TimeLimit};
use paddock_setup::{SetupCache, Snapshot, SnapshotDraft};
use paddock_text::SecretValues;
use paddock_workspace::Workspace;
use tokio::{task::spawn_blocking, time::Instant};
use tokio_util::{
    io::{InspectReader, SyncIoBridge},
    task::AbortOnDropHandle,
};

use super::{RunSetup, prepared::add_snapshot};
use crate::{
    driver::{ReserveError, RunOutline, RunningSandbox},
    runner::{
        ending::Stop,
        environment,
        streams::{self, OutputLimit},
        supervise::KILL_GRACE,
    },
};

/// A set-up also has at most half of the time that its run has left.
const MAX_TIME: Duration = Duration::from_secs(30 * 60);
/// Further output is dropped.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// How much of the end of a failed set-up's output the agent gets.
const KEPT_OUTPUT_BYTES: usize = 16 << 10;

pub struct SetupSandbox<'a> {
    /// No other sandbox has the same.
    pub name: String,
    pub spec: SandboxSpec,
    pub workspace: &'a Workspace,
    pub proxy: Arc<Proxy>,
    /// What an earlier set-up made.
    pub below: Option<Arc<Snapshot>>,
}

/// A sandbox that runs `paddock inside` before the agent starts, and prints its result.
pub struct HelperSandbox<'a> {
    /// No other sandbox has the same.
    pub name: String,
    /// `workspace` has configured it.
    pub spec: SandboxSpec,
    pub workspace: &'a Workspace,
    pub proxy: Arc<Proxy>,
    pub time: Duration,
}

/// Why a helper has no result.
pub enum Failure {
    /// The run can go on. `output` is the last that the script printed.
    Setup {
        cause: anyhow::Error,
        output: String,
    },
    /// The run cannot.
    Run(Stop),
}

impl From<anyhow::Error> for Failure {
    fn from(cause: anyhow::Error) -> Self {
        let output = String::new();
        Self::Setup { cause, output }
    }
}

impl SetupSandbox<'_> {
    pub async fn run(
        self,
        setup: &RunSetup<'_>,
        cache: &SetupCache,
    ) -> Result<SnapshotDraft, Failure> {
        let time_left = setup.deadline.saturating_duration_since(Instant::now());
        let time = MAX_TIME.min(time_left / 2);
        let below_bytes = self.below.as_ref().map_or(0, |snapshot| snapshot.bytes);
        let max_bytes = self.spec.limits.disk_bytes.saturating_add(below_bytes);
        let directory = cache.draft_directory()?;

        let mut spec = self.spec;
        self.workspace.configure(&mut spec);
        if let Some(snapshot) = &self.below {
            let programs = setup.job.driver.programs();
            add_snapshot(&mut spec, self.workspace, snapshot, programs).await?;
        }
        let helper = HelperSandbox {
            name: self.name,
            spec,
            workspace: self.workspace,
            proxy: self.proxy,
            time,
        };
        let receive = move |stream: &mut dyn Read| {
            SnapshotDraft::receive(stream, directory, load_guard(), max_bytes)
                .context("its files could not be kept")
        };
        helper.run(setup, receive).await
    }
}

impl HelperSandbox<'_> {
    /// `receive` reads the helper's standard output, and may block.
    pub async fn run<T: Send + 'static>(
        self,
        setup: &RunSetup<'_>,
        receive: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let sandbox = self.start(setup).await?;
        drop(sandbox.api_connections);
        let serve_proxy = self.proxy.clone().serve(sandbox.proxy_connections);
        let _proxy_server = AbortOnDropHandle::new(tokio::spawn(serve_proxy));

        let mut stream = SyncIoBridge::new(sandbox.stdout);
        let receive = move || receive(&mut stream);
        let mut last_output = VecDeque::new();
        let stderr = InspectReader::new(sandbox.stderr, |bytes| keep_end(&mut last_output, bytes));
        let limit = OutputLimit::new(MAX_OUTPUT_BYTES);
        let shown = setup.job.output.stderr();
        let (outcome, received, ()) = tokio::join!(
            sandbox.outcome,
            spawn_blocking(receive),
            streams::copy(stderr, shown, setup.log, SecretValues::default(), &limit),
        );
        self.proxy.drain().await;

        let received = received.map_err(anyhow::Error::from)?;
        conclude(outcome?.ending, received, self.time).map_err(|cause| Failure::Setup {
            cause,
            output: String::from_utf8_lossy(last_output.make_contiguous()).into_owned(),
        })
    }

    async fn start(&self, setup: &RunSetup<'_>) -> Result<RunningSandbox, Failure> {
        let mut spec = self.spec.clone();
        spec.closing = None;
        spec.time_limit = Some(TimeLimit {
            time: self.time,
            grace: KILL_GRACE,
        });
        environment::add_proxy(&mut spec, self.workspace, &self.proxy)?;

        let outline = RunOutline {
            name: &self.name,
            run_id: &setup.claimed.run.id,
            image: setup.job.image_for(setup.claimed),
            limits: spec.limits,
            timeout: setup.claimed.timeout(),
            has_secrets: false,
            log: setup.log,
        };
        match setup.job.driver.reserve(outline).await {
            Ok(reserved) => Ok(reserved.start(spec).await?),
            Err(ReserveError::Failed(cause)) => Err(cause.into()),
            Err(not_contained) => Err(Failure::Run(not_contained.into())),
        }
    }
}

fn keep_end(kept: &mut VecDeque<u8>, bytes: &[u8]) {
    kept.extend(bytes);
    kept.drain(..kept.len().saturating_sub(KEPT_OUTPUT_BYTES));
}

/// A stream that is refused also makes the sandbox fail, and a sandbox that is stopped also cuts
/// the stream short. This names the first cause.
fn conclude<T>(ending: CommandExit, received: Result<T>, time: Duration) -> Result<T> {
    match ending {
        CommandExit::Expired => bail!("it took more than {} s", time.as_secs()),
        CommandExit::OutOfMemory => bail!("it went past its memory limit; raise it with --memory"),
        CommandExit::Exited(_) | CommandExit::Signaled(_) => {}
    }
    let result = received?;
    match ending.code() {
        0 => Ok(result),
        code => Err(anyhow!("it exited with {code}")),
    }
}
