//! Process 1 of a run's pod. It connects to the runner, checks that the pod's network is isolated,
//! and runs the command that the runner sends.

use std::{collections::BTreeMap, ffi::OsString, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use paddock_sandbox::{Sandbox, SandboxOutcome, SandboxSpec, inside::INPUT_DIR};
use paddock_server::sockets::{self, Socket};
use paddock_workspace::archive;
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_util::io::SyncIoBridge;

use crate::{
    dialer::RunnerDialer,
    wire::{
        BOOTSTRAP_VARIABLE, ConnectionKey, ControlConnection, FromPod, PodBootstrap, PodChannel,
        StartRequest, ToPod,
    },
};

// A network plugin may take a while to learn of a new pod. Until then it may block everything, or
// nothing, so both the connection and the canary are tried for some time.
const REACH_RUNNER_TIMEOUT: Duration = Duration::from_secs(60);
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
const ISOLATION_TIMEOUT: Duration = Duration::from_secs(10);

/// How many probes of the canary must all fail, so that one lost packet does not pass for
/// isolation.
const PROBES: u32 = 5;
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
const PROBE_TIMEOUT: Duration = Duration::from_millis(400);

/// How long the last of the command's output may take to reach the runner.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A command that has started, with the connections that take its output to the runner.
struct PodCommand {
    started: paddock_sandbox::StartedSandbox,
    stdout_connection: Socket,
    stderr_connection: Socket,
}

/// The `main` of `paddock pod`.
pub async fn run() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let bootstrap =
        std::env::var(BOOTSTRAP_VARIABLE).context("this command is only for the pod of a run")?;
    let bootstrap: PodBootstrap = serde_json::from_str(&bootstrap)?;
    let dialer = RunnerDialer::new(&bootstrap)?;
    let mut runner = connect_to_runner(&dialer, &bootstrap)
        .await
        .with_context(|| format!("cannot reach the runner at {}", bootstrap.runner))?;

    let isolated = is_isolated(bootstrap.canary).await;
    runner.send(&FromPod::Isolated(isolated)).await?;
    let ToPod::Start(request) = runner.receive().await? else {
        bail!("the runner sent an unexpected message")
    };

    let key = request.key;
    let command = tokio::select! {
        command = start_command(&dialer, *request) => command,
        // The runner sends nothing during the start, unless it gives up.
        message = runner.receive::<ToPod>() => {
            message?;
            return Ok(());
        }
    };
    match command {
        Ok(command) => supervise(&mut runner, command, dialer, key).await?,
        Err(error) => runner.send(&FromPod::Failed(format!("{error:#}"))).await?,
    }
    // The runner closes the connection when it has read everything.
    while runner.receive::<ToPod>().await.is_ok() {}
    Ok(())
}

async fn connect_to_runner(
    dialer: &RunnerDialer,
    bootstrap: &PodBootstrap,
) -> Result<ControlConnection> {
    let deadline = Instant::now() + REACH_RUNNER_TIMEOUT;
    loop {
        match dialer.dial(bootstrap.ticket, PodChannel::Control).await {
            Ok(socket) => return Ok(ControlConnection::new(socket)),
            Err(_) if Instant::now() < deadline => sleep(RECONNECT_DELAY).await,
            Err(error) => return Err(error),
        }
    }
}

/// Whether the canary is out of reach, or becomes so in time.
async fn is_isolated(canary: SocketAddr) -> bool {
    let deadline = Instant::now() + ISOLATION_TIMEOUT;
    loop {
        let probes = (0..PROBES).map(|number| reaches_after(PROBE_INTERVAL * number, canary));
        let reached = join_all(probes).await.contains(&true);
        if !reached {
            return true;
        }
        if Instant::now() > deadline {
            return false;
        }
    }
}

async fn reaches_after(delay: Duration, address: SocketAddr) -> bool {
    sleep(delay).await;
    let connection = timeout(PROBE_TIMEOUT, TcpStream::connect(address)).await;
    matches!(connection, Ok(Ok(_)))
}

/// Downloads the workspace, and starts the command.
async fn start_command(dialer: &RunnerDialer, request: StartRequest) -> Result<PodCommand> {
    let input = SyncIoBridge::new(dialer.dial(request.key, PodChannel::Input).await?);
    tokio::task::spawn_blocking(|| archive::unpack(input, INPUT_DIR.as_ref()))
        .await?
        .context("the workspace did not arrive")?;

    let mut env = image_variables();
    env.extend(request.env);
    let stdout_connection = dialer.dial(request.key, PodChannel::Stdout).await?;
    let stderr_connection = dialer.dial(request.key, PodChannel::Stderr).await?;
    let spec = SandboxSpec {
        env,
        setup: request.setup,
        closing: request.closing,
        limits: request.limits,
        time_limit: request.allowed,
        in_container: true,
        ..SandboxSpec::new(request.command)
    };
    Ok(PodCommand {
        started: Sandbox::start(spec).await?,
        stdout_connection,
        stderr_connection,
    })
}

/// The image's own variables, such as the one that says where its toolchain is.
fn image_variables() -> BTreeMap<OsString, OsString> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let Some(text) = name.to_str()
            && ![BOOTSTRAP_VARIABLE, "PATH", "HOME"].contains(&text)
            && !text.starts_with("KUBERNETES_")
        {
            variables.insert(name, value);
        }
    }
    variables
}

/// Forwards the command's output and connections until it ends, and reports how it ended.
async fn supervise(
    runner: &mut ControlConnection,
    command: PodCommand,
    dialer: RunnerDialer,
    key: ConnectionKey,
) -> Result<()> {
    let mut started = command.started;
    runner.send(&FromPod::CommandRunning).await?;
    let api = sockets::of_unix(started.api);
    let proxy = sockets::of_tcp(started.proxy);
    tokio::spawn(dialer.clone().forward_all(api, key, PodChannel::Api));
    tokio::spawn(dialer.forward_all(proxy, key, PodChannel::Proxy));
    let outputs = [
        tokio::spawn(forward_output(started.stdout, command.stdout_connection)),
        tokio::spawn(forward_output(started.stderr, command.stderr_connection)),
    ];

    let control = started.sandbox.control();
    let outcome = loop {
        tokio::select! {
            outcome = started.sandbox.wait() => break outcome?,
            request = runner.receive() => handle_request(&control, request?).await?,
        }
    };
    let _ = timeout(OUTPUT_DRAIN_TIMEOUT, join_all(outputs)).await;
    report_outcome(runner, outcome).await
}

async fn forward_output(mut output: impl AsyncRead + Unpin, mut connection: Socket) {
    let _ = tokio::io::copy(&mut output, &mut connection).await;
    let _ = connection.shutdown().await;
    // Closing it with unread bytes would reset it, and lose the last of the output.
    let _ = tokio::io::copy(&mut connection, &mut tokio::io::sink()).await;
}

async fn handle_request(control: &paddock_sandbox::ControlHandle, request: ToPod) -> Result<()> {
    let service_result = match request {
        ToPod::Stop { grace } => {
            control.stop(grace);
            return Ok(());
        }
        ToPod::Allow(time_limit) => {
            control.set_time_limit(time_limit);
            return Ok(());
        }
        ToPod::StartService { name, command } => control.start_service(&name, command).await,
        ToPod::StopService { name, grace } => control.stop_service(&name, grace).await,
        ToPod::Start(_) => bail!("the runner sent an unexpected message"),
    };
    if let Err(error) = service_result {
        tracing::warn!(%error, "a runtime service did not start or stop");
    }
    Ok(())
}

async fn report_outcome(runner: &mut ControlConnection, outcome: SandboxOutcome) -> Result<()> {
    let closing = match &outcome.closing {
        Some(Ok(_)) => Some(Ok(())),
        Some(Err(error)) => Some(Err(error.clone())),
        None => None,
    };
    let ending = outcome.ending;
    runner.send(&FromPod::Ended { ending, closing }).await?;
    if let Some(Ok(output)) = outcome.closing {
        runner.send_bytes(&output).await?;
    }
    Ok(())
}
