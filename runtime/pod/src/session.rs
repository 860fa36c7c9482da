//! The runner's side of one connected pod: it sends the command and the workspace, passes requests
//! on, and receives the outcome.

use std::{future::pending, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use paddock_sandbox::{SandboxOutcome, SandboxSpec, TimeLimit};
use paddock_server::sockets::{Socket, Sockets};
use paddock_workspace::archive;
use tokio::{
    io::AsyncWriteExt,
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::io::SyncIoBridge;

use crate::{
    driver::JobGuard,
    listener::{IssuedKey, PodListener},
    wire::{ControlConnection, FromPod, PodChannel, StartRequest, ToPod},
};

/// How long a pod may take to end after a stop, which includes its closing script.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(150);
/// How long connections stay open after the end, for output that is still on its way.
const OUTPUT_DRAIN_TIME: Duration = Duration::from_secs(5);

/// A pod that is isolated, and has been told nothing of its run. Dropping it deletes its Job.
pub struct IsolatedPod {
    pub(crate) listener: Arc<PodListener>,
    pub(crate) connection: ControlConnection,
    pub(crate) _job: JobGuard,
    pub(crate) _ticket: IssuedKey,
}

/// A pod whose command is running.
pub struct StartedPod {
    pub control: PodControlHandle,
    /// Completes when the command has ended. Dropping it ends the pod.
    pub outcome: BoxFuture<'static, Result<SandboxOutcome>>,
    pub stdout: Socket,
    pub stderr: Socket,
    /// The connections that the agent makes to its API socket.
    pub api: Sockets,
    /// The connections that the agent makes to its proxy.
    pub proxy: Sockets,
}

/// Sends requests to a running pod. Each does what the method of the same name does for a local
/// sandbox, but none waits for an answer.
#[derive(Clone)]
pub struct PodControlHandle {
    requests: mpsc::UnboundedSender<ToPod>,
}

impl PodControlHandle {
    pub fn stop(&self, grace: Duration) {
        self.send(ToPod::Stop { grace });
    }

    pub fn set_time_limit(&self, time_limit: TimeLimit) {
        self.send(ToPod::Allow(time_limit));
    }

    pub fn start_service(&self, name: &str, command: &[String]) {
        self.send(ToPod::StartService {
            name: name.into(),
            command: command.into(),
        });
    }

    pub fn stop_service(&self, name: &str, grace: Duration) {
        self.send(ToPod::StopService {
            name: name.into(),
            grace,
        });
    }

    fn send(&self, request: ToPod) {
        // It fails only if the pod has ended.
        let _ = self.requests.send(request);
    }
}

impl IsolatedPod {
    /// Starts the command, and returns once the workspace is set up and the command is running.
    pub async fn start(mut self, spec: SandboxSpec) -> Result<StartedPod> {
        let (key, incoming) = self.listener.issue_key([
            PodChannel::Input,
            PodChannel::Stdout,
            PodChannel::Stderr,
            PodChannel::Api,
            PodChannel::Proxy,
        ])?;
        let [mut input, mut stdout, mut stderr, api, proxy] = incoming;
        let request = StartRequest {
            key: key.key,
            command: [spec.wrapper, spec.command].concat(),
            env: spec.env.into_iter().collect(),
            setup: spec.setup,
            closing: spec.closing,
            limits: spec.limits,
            allowed: spec.time_limit,
        };
        self.connection
            .send(&ToPod::Start(Box::new(request)))
            .await?;

        let connect_streams = async {
            send_workspace(accept(&mut input).await?, spec.input).await?;
            let stdout = accept(&mut stdout).await?;
            let stderr = accept(&mut stderr).await?;
            Ok((stdout, stderr))
        };
        let ((stdout, stderr), ()) = tokio::try_join!(connect_streams, self.wait_until_running())?;

        let (requests, request_queue) = mpsc::unbounded_channel();
        Ok(StartedPod {
            control: PodControlHandle { requests },
            outcome: self.wait_for_outcome(request_queue, key).boxed(),
            stdout,
            stderr,
            api,
            proxy,
        })
    }

    async fn wait_until_running(&mut self) -> Result<()> {
        match self.connection.receive().await? {
            FromPod::CommandRunning => Ok(()),
            FromPod::Failed(reason) => bail!("{reason:.1000}"),
            _ => bail!("the run's pod sent an unexpected message"),
        }
    }

    async fn wait_for_outcome(
        mut self,
        mut requests: mpsc::UnboundedReceiver<ToPod>,
        key: IssuedKey,
    ) -> Result<SandboxOutcome> {
        let message = self.forward_requests(&mut requests).await?;
        let FromPod::Ended { ending, closing } = message else {
            bail!("lost contact with the sandbox in the run's pod")
        };
        let closing = match closing {
            Some(Ok(())) => {
                let output = timeout(STOP_TIMEOUT, self.connection.receive_bytes()).await??;
                Some(Ok(output.into()))
            }
            Some(Err(error)) => Some(Err(error)),
            None => None,
        };
        tokio::spawn(async move {
            sleep(OUTPUT_DRAIN_TIME).await;
            drop(key);
        });
        Ok(SandboxOutcome {
            ending,
            closing,
            export: None,
        })
    }

    /// Sends requests to the pod until the pod sends a message, and returns that message.
    async fn forward_requests(
        &mut self,
        requests: &mut mpsc::UnboundedReceiver<ToPod>,
    ) -> Result<FromPod> {
        let mut stop_deadline = None;
        loop {
            tokio::select! {
                message = self.connection.receive() => {
                    return message.context(
                        "lost the run's pod; it may have been evicted, or run out of memory or \
                         disk",
                    );
                }
                Some(request) = requests.recv() => {
                    if matches!(request, ToPod::Stop { .. }) && stop_deadline.is_none() {
                        stop_deadline = Some(Instant::now() + STOP_TIMEOUT);
                    }
                    self.connection.send(&request).await?;
                }
                () = sleep_until_or_forever(stop_deadline) => {
                    bail!("the run's pod did not stop when it was told to")
                }
            }
        }
    }
}

async fn accept(incoming: &mut Sockets) -> Result<Socket> {
    incoming.next().await.context("the pod has gone")
}

async fn send_workspace(socket: Socket, directory: Option<PathBuf>) -> Result<()> {
    let directory = directory.context("there is no workspace")?;
    let mut bridge = SyncIoBridge::new(socket);
    let packing = tokio::task::spawn_blocking(move || {
        let packed = archive::pack(&directory, &mut bridge);
        packed.map(|()| bridge.into_inner())
    });
    let mut socket = packing
        .await?
        .context("the workspace could not be sent to the pod")?;
    let _ = socket.shutdown().await;
    Ok(())
}

async fn sleep_until_or_forever(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
