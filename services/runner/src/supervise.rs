//! Runs the sandbox until the agent exits or must be stopped.

use std::{
    future::pending,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use futures_util::{FutureExt, future::maybe_done};
use paddock_api::{
    ServiceName, Time,
    runs::{ClaimRunResponse, RecordResultRequest, Refusal, RunResult, StopReason, Verdict},
};
use paddock_gateway::{Door, Proxy, Traffic};
use paddock_sandbox::Ending;
use paddock_server::{Listener, trace};
use paddock_text::Secrets;
use secrecy::SecretString;
use strum::VariantArray;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::{Instrument, Span};

use crate::{
    Job, Runner,
    brief::Task,
    driver::Started,
    launch::Assignment,
    lease::{self, Live, Services},
    log::Log,
    output::{Allowance, pump},
    patch::Patch,
    result,
};

/// Between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Ended {
    /// `None` when the agent exited by itself.
    pub reason: Option<StopReason>,
    pub exit_code: Option<i32>,
    /// As the last renewal of the lease showed it.
    pub verdict: Option<Verdict>,
    pub refusals: Vec<Refusal>,
    pub patch: Patch,
    /// `None` if the run got no workspace.
    pub result: Option<RunResult>,
    pub traffic: Traffic,
    pub problem: Option<anyhow::Error>,
}

impl Ended {
    pub fn add_to(&self, log: &Log) {
        self.traffic
            .failures
            .iter()
            .for_each(|(what, count)| log.note(format_args!("{what} ×{count}")));
        self.traffic.blocked.iter().for_each(|blocked| {
            log.note(format_args!(
                "blocked: {} ×{}",
                blocked.detail, blocked.count
            ))
        });
        self.problem
            .iter()
            .for_each(|problem| log.note(format_args!("{problem:#}")));
    }

    /// The agent never started.
    pub fn early(reason: StopReason, problem: Option<anyhow::Error>) -> Self {
        Self {
            reason: Some(reason),
            problem,
            ..Self::default()
        }
    }
}

/// It continues the trace of whoever submitted the run, and is linked to whatever woke it.
pub fn span(claimed: &ClaimRunResponse) -> Span {
    let run = claimed.run.clone().unwrap_or_default();
    let span = tracing::info_span!(
        "invoke_agent",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.id = run.agent_id,
        paddock.run.id = run.id,
        paddock.issue.id = run.issue_id,
        paddock.preset = %run.preset(),
    );
    claimed
        .submission
        .iter()
        .for_each(|submission| trace::set_parent(&span, &submission.trace_parent));
    claimed
        .trace_links
        .iter()
        .for_each(|cause| trace::link(&span, cause));
    span
}

pub async fn run(runner: &Runner, job: Job, claimed: ClaimRunResponse, log: &Log) -> Ended {
    let diff = job.workspace.diff();
    let run_id = claimed
        .run
        .as_ref()
        .map(|run| run.id.clone())
        .unwrap_or_default();
    let as_runner = runner.api.as_caller(&runner.token);
    let keeping = tokio::time::timeout(
        GRACE * 5,
        crate::parcel::put_diff(&as_runner, &run_id, diff),
    );
    // At once, so that a verdict has its commits even if this process never reports.
    job.notes.iter().for_each(|note| log.note(note));
    let start = result::at_start(&job.workspace);
    let request = RecordResultRequest {
        run_id: run_id.clone(),
        result: Some(start.clone()),
    };
    let mut runs = as_runner.runs();
    let recording = tokio::time::timeout(GRACE * 5, runs.record_result(request));

    let (mut ended, kept, _) = tokio::join!(watch(runner, job, claimed, log), keeping, recording);
    if !matches!(kept, Ok(Ok(()))) {
        log.note(format_args!(
            "the diff could not be stored, so the console will not show it"
        ));
    }
    ended.result = Some(result::at_end(start, &ended));
    ended
}

async fn watch(runner: &Runner, job: Job, claimed: ClaimRunResponse, log: &Log) -> Ended {
    tokio::select! {
        ended = attempt(runner, job, claimed, log) => ended.unwrap_or_else(|problem| {
            let reason = if problem.is::<paddock_pod::Unfenced>() { StopReason::AdmissionRefused } else { StopReason::LaunchFailed };
            Ended::early(reason, Some(problem))
        }),
        never = log.keep_flushing() => match never {},
    }
}

async fn attempt(
    runner: &Runner,
    mut job: Job,
    claimed: ClaimRunResponse,
    log: &Log,
) -> Result<Ended> {
    let run = claimed.run.unwrap_or_default();
    let issue = claimed.issue.unwrap_or_default();
    let launch = claimed.launch.unwrap_or_default();
    // Both times are the server's, so this host's clock does not matter.
    let timeout = run
        .deadline
        .zip(run.start_time)
        .map(|(deadline, start)| Time::from(deadline).since(start.into()));
    let deadline = Instant::now() + timeout.unwrap_or_default();

    let is_trusted = !run.is_untrusted();
    ensure!(
        is_trusted || !job.workspace.loads_guarded,
        "a contained or tainted run never loads a checkout's agent files"
    );

    let token = SecretString::from(claimed.token);
    let secrets = Secrets::default();
    let assignment = Assignment {
        task: Task {
            run: &run,
            issue: &issue,
            wakes: &claimed.wakes,
            watching: claimed.watchdog_instructions.as_ref(),
        },
        token: &token,
        launch: &launch,
    };
    assignment.describe(&job.workspace, &mut job.spec)?;
    let is_named = |company: &String| {
        *company == launch.company_name || company.eq_ignore_ascii_case(&launch.company_id)
    };
    job.gateway.public_only = !launch.operators_company && !job.private_for.iter().any(is_named);
    let door = Door::new(runner.api.clone(), token.clone(), secrets.clone());
    let proxy = Proxy::new(
        door.clone(),
        runner.gateway.clone(),
        (&issue.id, &launch),
        job.gateway.clone(),
    )
    .await?;
    assignment.connect(&proxy, &mut job)?;

    let allowance = Allowance::new(job.max_output_bytes);
    let as_runner = runner.api.as_caller(&runner.token);
    let (started_sender, services) = Services::new(&launch.services);
    let must_stop = async {
        tokio::select! {
            biased;
            // Whoever stops a runner has not asked for its work to be given up.
            () = job.stop.cancelled() => match run.woken || claimed.submission.is_some() {
                true => (StopReason::ProcessLost, Some(anyhow!("the runner stopped it: the run had been ended, or the runner was shutting down"))),
                false => (StopReason::Cancelled, None),
            },
            why = proxy.hopeless.wait() => hopeless(why),
            () = sleep_until(deadline) => (StopReason::DeadlineExceeded, None),
            () = allowance.spent.cancelled() => (StopReason::ResourceLimit, Some(too_much_output(job.max_output_bytes))),
            lost = lease::keep(&as_runner, &run, job.lease, &door, services) => (StopReason::ProcessLost, Some(lost.into())),
        }
    };
    tokio::pin!(must_stop);

    let starting = async {
        let image = paddock_api::field::given(&job.image).unwrap_or(&launch.image);
        let place = runner
            .driver
            .reserve(
                log,
                (&job.spec, image),
                timeout.unwrap_or_default(),
                !launch.binding_ids.is_empty(),
            )
            .await?;
        assignment
            .inject(
                &runner.api.as_caller(&token).via(&runner.token),
                &mut job.spec,
                &secrets,
            )
            .await?;
        job.spec.allowed = Some(lease::allowed(Instant::now() + job.lease, deadline));
        place.start(job.spec).await
    };
    let Started {
        control,
        mut outcome,
        stdout: out,
        stderr: err,
        door: socket,
        proxy: port,
    } = tokio::select! {
        started = starting.instrument(tracing::info_span!("start sandbox")) => started?,
        (reason, problem) = &mut must_stop => return Ok(Ended::early(reason, problem)),
    };
    let verdict = Arc::new(OnceLock::new());
    let _ = started_sender.send(Live {
        control: control.clone(),
        deadline,
        verdict: verdict.clone(),
    });
    let listener = Listener::new(socket).on_refusal({
        let door = door.clone();
        move |error| door.clone().note_turned_away(error)
    });
    let _serving = AbortOnDropHandle::new(tokio::spawn(listener.serve(
        door.channel(),
        ServiceName::VARIANTS,
        CancellationToken::new(),
    )));
    let _proxying = AbortOnDropHandle::new(tokio::spawn(proxy.clone().serve(port)));

    let (to_out, to_err) = job.echo.streams();
    let streaming = async {
        let both = async {
            tokio::join!(
                pump(out, (to_out, log), secrets.clone(), &allowance, &job.hush),
                pump(err, (to_err, log), secrets.clone(), &allowance, &job.hush)
            )
        };
        // A reader that has stalled must not keep a cancelled run waiting.
        let abandoned = async {
            job.stop.cancelled().await;
            sleep(GRACE * 2).await;
        };
        tokio::select! { _ = both => {}, () = abandoned => {} }
    };
    let waiting = async {
        let stopped = tokio::select! {
            outcome = &mut outcome => return (None, outcome),
            stopped = &mut must_stop => stopped,
        };
        control.stop(GRACE);
        (Some(stopped), outcome.await)
    };
    let mut streaming = pin!(maybe_done(streaming));
    let (stopped, outcome) = tokio::select! { ended = waiting => ended, never = streaming.as_mut().then(|()| pending()) => never };
    job.hush.lifted.cancel();
    // The lease is kept while a slow reader takes the last of the output, and the last calls are settled.
    let mut winding_up = pin!(maybe_done(async { tokio::join!(streaming, proxy.drain()) }));
    if stopped.is_none() {
        tokio::select! { () = &mut winding_up => {}, _ = must_stop => {} }
    }
    winding_up.await;
    let stopped = stopped.or_else(|| proxy.hopeless.get().map(|why| hopeless(why)));

    let mut ended = Ended {
        refusals: door.refusals.kinds(),
        traffic: proxy.traffic(),
        ..Ended::default()
    };
    ended.verdict = verdict.get().copied();
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(lost) => {
            return Ok(Ended {
                reason: Some(StopReason::ProcessLost),
                problem: Some(lost),
                ..ended
            });
        }
    };
    let stopped =
        stopped.or_else(|| (outcome.ending == Ending::Expired).then(|| expired(deadline)));
    let over_limit = match outcome.ending {
        Ending::OutOfMemory => Some(anyhow!(
            "the agent went past its memory limit; raise it with --memory"
        )),
        _ => allowance
            .spent
            .is_cancelled()
            .then(|| too_much_output(job.max_output_bytes)),
    };
    match stopped.or(over_limit.map(|problem| (StopReason::ResourceLimit, Some(problem)))) {
        Some((reason, problem)) => (ended.reason, ended.problem) = (Some(reason), problem),
        None => ended.exit_code = Some(outcome.ending.code()),
    }
    ended.patch = match outcome.closing.transpose() {
        Ok(output) => Patch::read(&output.unwrap_or_default(), &secrets),
        Err(error) => Patch::failed(&error.to_string(), &secrets),
    };
    if let Some(failure) = paddock_api::field::given(&ended.patch.notes.failure) {
        ended
            .problem
            .get_or_insert(anyhow!("there is no patch: {failure}"));
    }
    Ok(ended)
}

/// The sandbox stopped the agent by itself, as it does while this process is suspended.
fn expired(deadline: Instant) -> (StopReason, Option<anyhow::Error>) {
    if Instant::now() >= deadline {
        return (StopReason::DeadlineExceeded, None);
    }
    let why = "the run's lease ran out while paddock was suspended, so the agent was stopped; a longer --lease allows more";
    (StopReason::ProcessLost, Some(anyhow!(why)))
}

fn too_much_output(limit: u64) -> anyhow::Error {
    anyhow!("the agent wrote more than {limit} bytes of output; raise the limit with --max-output")
}

fn hopeless(why: &str) -> (StopReason, Option<anyhow::Error>) {
    (StopReason::LaunchFailed, Some(anyhow!("{why}")))
}
