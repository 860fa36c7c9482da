//! Starts a claimed run's sandbox, and watches it until the agent exits or must be stopped.

use std::{
    collections::BTreeSet,
    pin::{Pin, pin},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures_util::future::maybe_done;
use paddock_api::{
    ServiceName,
    runs::{RecordResultRequest, StopReason, Verdict},
};
use paddock_gateway::{ApiProxy, Proxy};
use paddock_sandbox::{CommandExit, Pty, SandboxOutcome};
use paddock_server::{Listener, sockets::Sockets};
use paddock_text::SecretValues;
use strum::VariantArray;
use tokio::{
    io::AsyncRead,
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{
    ClaimedRun, Job, RunLog, Runner,
    ending::{EndedRun, Stop},
    environment,
    interactive::{self, TerminalRelay},
    lease::{Lease, LeasedSandbox, time_allowed},
    patch::Patch,
    result,
    secrets::SandboxWithSecrets,
    setup::{PreparedBuild, RunSetup},
    streams::{self, OutputLimit},
};
use crate::{
    driver::{ProgramSource, RunOutline, RunningSandbox},
    transfer,
};

/// The time between SIGTERM and SIGKILL.
pub const KILL_GRACE: Duration = Duration::from_secs(2);
/// How long a reader that has stalled can keep a stopped run waiting.
const STALLED_READER_TIMEOUT: Duration = Duration::from_secs(4);
/// The timeout for storing the diff and the first result.
const EARLY_RECORD_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs the job's agent to its end.
///
/// The diff and the commits are stored while it starts, so that a verdict has them even if this
/// process never reports.
pub async fn supervise(runner: &Runner, job: Job, claimed: &ClaimedRun, log: &RunLog) -> EndedRun {
    for note in &job.notes {
        log.note(note);
    }
    let api = runner.authenticated();
    let run_id = &claimed.run.id;
    let first_result = result::at_start(&job.workspace);
    let record = RecordResultRequest {
        run_id: run_id.clone(),
        result: Some(first_result.clone()),
    };
    let mut runs = api.runs();
    let store_diff = transfer::upload_diff(&api, run_id, job.workspace.diff());

    let run_and_log = async {
        tokio::select! {
            ended = run_agent(runner, job, claimed, log) => ended,
            never = log.keep_flushing() => match never {},
        }
    };
    let (ended, stored_diff, _) = tokio::join!(
        run_and_log,
        timeout(EARLY_RECORD_TIMEOUT, store_diff),
        timeout(EARLY_RECORD_TIMEOUT, runs.record_result(record)),
    );
    if !matches!(stored_diff, Ok(Ok(()))) {
        log.note("the diff could not be stored, so the console will not show it");
    }
    let mut ended = ended.unwrap_or_else(EndedRun::never_started);
    ended.result = Some(result::at_end(first_result, &ended));
    ended
}

/// An error means that the agent never started. The job, and so its workspace, lives until the end.
async fn run_agent(
    runner: &Runner,
    job: Job,
    claimed: &ClaimedRun,
    log: &RunLog,
) -> Result<EndedRun, Stop> {
    let deadline = Instant::now() + claimed.timeout();
    if job.workspace.loads_guarded && !claimed.is_trusted() {
        return Err(
            anyhow!("a contained or tainted run never loads a checkout's agent files").into(),
        );
    }

    let masked = SecretValues::default();
    let api_proxy = ApiProxy::new(runner.api.clone(), claimed.token.clone(), masked.clone());
    let proxy = Proxy::for_run(
        api_proxy.clone(),
        runner.gateway.clone(),
        &claimed.issue.id,
        &claimed.launch,
        environment::gateway_settings(&job, claimed),
    )
    .await?;

    let supervisor = Supervisor {
        runner,
        job: &job,
        claimed,
        log,
        deadline,
        api_proxy,
        proxy,
        masked,
        output_limit: OutputLimit::new(job.options.max_output_bytes),
        verdict: Arc::default(),
    };
    supervisor.run().await
}

/// One run, from the moment that its gateway is ready.
struct Supervisor<'a> {
    runner: &'a Runner,
    job: &'a Job,
    claimed: &'a ClaimedRun,
    log: &'a RunLog,
    /// The end of the run's timeout.
    deadline: Instant,
    api_proxy: Arc<ApiProxy>,
    proxy: Arc<Proxy>,
    /// The values to mask in whatever leaves the sandbox.
    masked: SecretValues,
    output_limit: OutputLimit,
    /// The verdict, once a renewal of the lease has shown one.
    verdict: Arc<OnceLock<Verdict>>,
}

impl Supervisor<'_> {
    async fn run(&self) -> Result<EndedRun, Stop> {
        let (started_sender, started) = oneshot::channel();
        let mut must_stop = pin!(self.wait_for_reason_to_stop(started));
        let setup = RunSetup {
            runner: self.runner,
            job: self.job,
            claimed: self.claimed,
            log: self.log,
            api_proxy: &self.api_proxy,
            deadline: self.deadline,
        };
        let build = tokio::select! {
            build = Box::pin(setup.run()) => build?,
            stop = &mut must_stop => return Err(stop),
        };
        let starting = self.start_sandbox(&build);
        let sandbox = tokio::select! {
            sandbox = starting.instrument(tracing::info_span!("start sandbox")) => sandbox?,
            stop = &mut must_stop => return Err(stop),
        };
        let _ = started_sender.send(LeasedSandbox {
            control: sandbox.control.clone(),
            deadline: self.deadline,
            verdict: self.verdict.clone(),
            declared_services: self.claimed.launch.services.clone(),
            running_services: BTreeSet::new(),
        });
        let mut ended = self.watch(sandbox, must_stop).await;
        ended.setup.clone_from(&build.result);
        ended.dependencies.clone_from(&build.dependencies);
        Ok(ended)
    }

    async fn start_sandbox(&self, build: &PreparedBuild) -> Result<RunningSandbox, Stop> {
        let spec = environment::agent_spec(self.job, self.claimed, &self.proxy, build).await?;
        let launch = &self.claimed.launch;
        let outline = RunOutline {
            name: &format!("run-{}", self.claimed.run.id),
            run_id: &self.claimed.run.id,
            image: self.job.image_for(self.claimed),
            limits: spec.limits,
            timeout: self.claimed.timeout(),
            has_secrets: !launch.binding_ids.is_empty(),
            log: self.log,
        };
        let reserved = self.job.driver.reserve(outline).await?;
        let sandbox =
            SandboxWithSecrets::inject(reserved, spec, self.runner, self.claimed, &self.masked)
                .await?;
        let lease_end = Instant::now() + self.job.options.lease;
        let time_limit = time_allowed(lease_end, self.deadline);
        Ok(sandbox.start(time_limit).await?)
    }

    /// Resolves when the agent must be stopped. It keeps the run's lease for as long as it is
    /// polled.
    async fn wait_for_reason_to_stop(&self, started: oneshot::Receiver<LeasedSandbox>) -> Stop {
        let api = self.runner.authenticated();
        let lease = Lease {
            api: &api,
            run: &self.claimed.run,
            duration: self.job.options.lease,
            api_proxy: &self.api_proxy,
        };
        tokio::select! {
            biased;
            () = self.job.stop.cancelled() => self.requested_stop(),
            cause = self.proxy.fatal_error.wait() => model_unusable(cause),
            () = sleep_until(self.deadline) => Stop::plain(StopReason::DeadlineExceeded),
            () = self.output_limit.exceeded.cancelled() => self.too_much_output(),
            error = lease.keep_with_sandbox(started) => {
                Stop::because(StopReason::ProcessLost, error)
            }
        }
    }

    /// Serves the running sandbox until it has ended, and its output and last calls are settled.
    async fn watch(
        &self,
        sandbox: RunningSandbox,
        mut must_stop: Pin<&mut impl Future<Output = Stop>>,
    ) -> EndedRun {
        let _api_server = self.serve_api(sandbox.api_connections);
        let serve_proxy = self.proxy.clone().serve(sandbox.proxy_connections);
        let _proxy_server = AbortOnDropHandle::new(tokio::spawn(serve_proxy));
        let copy_output = self.copy_output(sandbox.stdout, sandbox.stderr, sandbox.terminal);
        let mut copy_output = pin!(maybe_done(copy_output));

        let mut stop = None;
        let mut ending = sandbox.outcome;
        let mut output_is_open = true;
        let outcome = loop {
            tokio::select! {
                outcome = &mut ending => break outcome,
                reason = &mut must_stop, if stop.is_none() => {
                    sandbox.control.stop(KILL_GRACE);
                    stop = Some(reason);
                }
                () = &mut copy_output, if output_is_open => output_is_open = false,
            }
        };
        self.job.output.lock.release();

        let settle = async { tokio::join!(copy_output, self.proxy.drain()) };
        let mut settle = pin!(maybe_done(settle));
        if stop.is_none() {
            // This keeps the lease while a slow reader takes the last of the output.
            tokio::select! {
                () = &mut settle => {}
                _ = must_stop => {}
            }
        }
        settle.await;
        self.conclude(stop, outcome)
    }

    /// Serves the API to the sandbox until the returned handle is dropped.
    fn serve_api(&self, connections: Sockets) -> AbortOnDropHandle<()> {
        let api_proxy = self.api_proxy.clone();
        let listener = Listener::new(connections)
            .on_refusal(move |error| api_proxy.clone().record_listener_refusal(error));
        let never = CancellationToken::new();
        let serve = listener.serve(self.api_proxy.channel(), ServiceName::VARIANTS, never);
        AbortOnDropHandle::new(tokio::spawn(async move {
            let _ = serve.await;
        }))
    }

    async fn copy_output(
        &self,
        stdout: impl AsyncRead + Unpin,
        stderr: impl AsyncRead + Unpin,
        terminal: Option<Pty>,
    ) {
        let output = &self.job.output;
        let limit = &self.output_limit;
        let copy_both = async {
            if let Some(pty) = terminal {
                let relay = TerminalRelay {
                    job: self.job,
                    log: self.log,
                    masked: &self.masked,
                    limit,
                };
                return relay.run(pty, stderr).await;
            }
            tokio::join!(
                streams::copy(
                    stdout,
                    output.stdout(),
                    self.log,
                    self.masked.clone(),
                    limit
                ),
                streams::copy(
                    stderr,
                    output.stderr(),
                    self.log,
                    self.masked.clone(),
                    limit
                ),
            );
        };
        let give_up = async {
            self.job.stop.cancelled().await;
            sleep(STALLED_READER_TIMEOUT).await;
        };
        tokio::select! {
            () = copy_both => {}
            () = give_up => {}
        }
    }

    /// Sums the run up. `stop` is why the runner stopped the agent, if it did.
    fn conclude(&self, stop: Option<Stop>, outcome: Result<SandboxOutcome>) -> EndedRun {
        let mut ended = EndedRun {
            refusals: self.api_proxy.refusals.kinds(),
            traffic: self.proxy.traffic(),
            verdict: self.verdict.get().copied(),
            ..EndedRun::default()
        };
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                ended.set_stop(Stop::because(StopReason::ProcessLost, error));
                return ended;
            }
        };
        match stop.or_else(|| self.stop_seen_afterwards(outcome.ending)) {
            Some(stop) => ended.set_stop(stop),
            None => ended.exit_code = Some(outcome.ending.code()),
        }
        ended.patch = match outcome.closing.transpose() {
            Ok(changes) => Patch::read(&changes.unwrap_or_default(), &self.masked),
            Err(error) => Patch::failed(&error.to_string(), &self.masked),
        };
        ended.transcript = interactive::read_transcript(self.job, outcome.export, &self.masked);
        let failure = &ended.patch.notes.failure;
        if ended.problem.is_none() && !failure.is_empty() {
            ended.problem = Some(anyhow!("there is no patch: {failure}"));
        }
        ended
    }

    /// Why an agent that ended before the runner stopped it still counts as stopped.
    fn stop_seen_afterwards(&self, ending: CommandExit) -> Option<Stop> {
        if let Some(cause) = self.proxy.fatal_error.get() {
            Some(model_unusable(cause))
        } else if ending == CommandExit::Expired {
            Some(self.expired())
        } else if ending == CommandExit::OutOfMemory {
            Some(self.out_of_memory())
        } else if self.output_limit.exceeded.is_cancelled() {
            Some(self.too_much_output())
        } else {
            None
        }
    }

    fn out_of_memory(&self) -> Stop {
        let counted = match self.job.driver.programs() {
            ProgramSource::Host => "processes and files",
            ProgramSource::Image => "processes",
        };
        let problem =
            anyhow!("the agent's {counted} went past its memory limit; raise it with --memory");
        Stop::because(StopReason::ResourceLimit, problem)
    }

    /// The job's `stop` was cancelled. Whoever stops a runner has not asked for the work from its
    /// queue to be given up, so such a run counts as lost, and is retried.
    fn requested_stop(&self) -> Stop {
        let is_from_queue = self.claimed.run.woken || self.claimed.submission.is_some();
        if !is_from_queue {
            return Stop::plain(StopReason::Cancelled);
        }
        let problem = anyhow!(
            "the runner stopped it: the run had been ended, or the runner was shutting down"
        );
        Stop::because(StopReason::ProcessLost, problem)
    }

    /// The sandbox stopped the agent by itself, as it does while this process is suspended.
    fn expired(&self) -> Stop {
        if Instant::now() >= self.deadline {
            return Stop::plain(StopReason::DeadlineExceeded);
        }
        let problem = anyhow!(
            "the run's lease ran out while paddock was suspended, so the agent was stopped; \
             a longer --lease allows more"
        );
        Stop::because(StopReason::ProcessLost, problem)
    }

    fn too_much_output(&self) -> Stop {
        let limit = self.job.options.max_output_bytes;
        let problem = anyhow!(
            "the agent wrote more than {limit} bytes of output; raise the limit with --max-output"
        );
        Stop::because(StopReason::ResourceLimit, problem)
    }
}

/// The gateway found that the agent will never get an answer from its model.
fn model_unusable(cause: &str) -> Stop {
    Stop::because(StopReason::LaunchFailed, anyhow!("{cause}"))
}
