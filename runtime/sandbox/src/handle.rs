//! The async API of a sandbox. One thread for each sandbox does the blocking work of `host`.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::oneshot;

use crate::wire::{self, InitRequest};
use crate::{Error, Pty, SandboxSpec, ScriptError, TimeLimit, host};

/// A sandbox whose command is running.
pub struct StartedSandbox {
    pub sandbox: Sandbox,
    /// The command's standard output. Read both pipes while waiting, or the command blocks on a
    /// full one. They end with the sandbox.
    pub stdout: pipe::Receiver,
    /// The command's standard error, and all the output of runtime services.
    pub stderr: pipe::Receiver,
    /// Accepts connections made to [`API_SOCKET`](crate::inside::API_SOCKET). It has no path on the
    /// host, and connections queue until they are accepted.
    pub api: UnixListener,
    /// The same for [`PROXY`](crate::inside::PROXY), which exists only on the sandbox's own
    /// loopback.
    pub proxy: TcpListener,
    /// The command's terminal, if [`SandboxSpec::terminal`] asked for one.
    pub terminal: Option<Pty>,
}

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommandExit {
    Exited(i32),
    Signaled(i32),
    /// The sandbox passed [`ResourceLimits::memory_bytes`](crate::ResourceLimits) and was killed.
    OutOfMemory,
    /// The time limit, [`SandboxSpec::time_limit`], ran out.
    Expired,
}

impl CommandExit {
    /// The status that a shell would report: the exit code, or 128 plus the signal.
    pub fn code(self) -> i32 {
        const SIGKILL: i32 = 9;
        match self {
            Self::Exited(code) => code,
            Self::Signaled(signal) => 128 + signal,
            Self::OutOfMemory | Self::Expired => 128 + SIGKILL,
        }
    }
}

/// The result of a sandbox that has ended.
#[derive(Debug)]
pub struct SandboxOutcome {
    pub ending: CommandExit,
    /// The standard output of [`SandboxSpec::closing`], if there was such a script.
    pub closing: Option<Result<Vec<u8>, ScriptError>>,
    /// The same for [`SandboxSpec::export`].
    pub export: Option<Result<Vec<u8>, ScriptError>>,
}

/// Owns a running sandbox. Dropping it kills every process inside, and skips the closing script.
pub struct Sandbox {
    control: ControlHandle,
    outcome: Option<oneshot::Receiver<Result<SandboxOutcome, Error>>>,
}

/// The host's ends of the command's pipes and of the sandbox's two listeners.
pub(crate) struct HostEndpoints {
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub api: std::os::unix::net::UnixListener,
    pub proxy: std::net::TcpListener,
    pub terminal: Option<OwnedFd>,
}

/// What the blocking thread of one sandbox owns.
struct SandboxThread {
    spec: SandboxSpec,
    control: ControlHandle,
    /// Init's end of the control socket.
    init_socket: UnixStream,
    started: oneshot::Sender<Result<HostEndpoints, Error>>,
    outcome: oneshot::Sender<Result<SandboxOutcome, Error>>,
}

impl SandboxThread {
    /// Starts the sandbox and waits for its end. A send fails only when the [`Sandbox`] has been
    /// dropped, and then nobody needs the result.
    fn run(self) {
        let connection = &self.control.connection;
        let launched = host::launch(&self.spec, &connection.socket, self.init_socket);
        let (launcher, endpoints) = match launched {
            Ok(launched) => launched,
            Err(error) => {
                let _ = self.started.send(Err(error));
                return;
            }
        };
        let _ = self.started.send(Ok(endpoints));
        // It holds credentials, which are not needed again.
        drop(self.spec);

        let outcome = launcher.wait(|answer| connection.deliver_answer(answer));
        *lock(&connection.waiting) = None;
        let _ = self.outcome.send(outcome);
    }
}

impl Sandbox {
    /// Builds the sandbox, runs the set-up script and starts the command. Cancelling the future
    /// ends all of that.
    pub async fn start(spec: SandboxSpec) -> Result<StartedSandbox, Error> {
        let (host_socket, init_socket) = UnixStream::pair().map_err(Error::Lost)?;
        let control = ControlHandle {
            connection: Arc::new(InitConnection {
                socket: host_socket,
                sending: Mutex::new(()),
                waiting: Mutex::new(Some(VecDeque::new())),
            }),
        };
        let (started_sender, started) = oneshot::channel();
        let (outcome_sender, outcome) = oneshot::channel();
        let sandbox = Self {
            control: control.clone(),
            outcome: Some(outcome),
        };
        let thread = SandboxThread {
            spec,
            control,
            init_socket,
            started: started_sender,
            outcome: outcome_sender,
        };
        std::thread::Builder::new()
            .name("sandbox".into())
            .spawn(move || thread.run())
            .map_err(Error::Lost)?;

        let endpoints = started.await.map_err(|_| Error::Ended)??;
        sandbox.attach(endpoints).map_err(Error::Lost)
    }

    /// Registers the endpoints with the async runtime.
    fn attach(self, endpoints: HostEndpoints) -> io::Result<StartedSandbox> {
        endpoints.api.set_nonblocking(true)?;
        endpoints.proxy.set_nonblocking(true)?;
        Ok(StartedSandbox {
            sandbox: self,
            stdout: pipe::Receiver::from_owned_fd(endpoints.stdout)?,
            stderr: pipe::Receiver::from_owned_fd(endpoints.stderr)?,
            api: UnixListener::from_std(endpoints.api)?,
            proxy: TcpListener::from_std(endpoints.proxy)?,
            terminal: endpoints.terminal.map(Pty::new).transpose()?,
        })
    }

    /// A handle for other tasks to use while this one waits.
    pub fn control(&self) -> ControlHandle {
        self.control.clone()
    }

    /// See [`ControlHandle::stop`].
    pub fn stop(&self, grace: Duration) {
        self.control.stop(grace);
    }

    /// Waits until the closing script is done and no process is left. Safe to cancel and call
    /// again.
    pub async fn wait(&mut self) -> Result<SandboxOutcome, Error> {
        let outcome = self.outcome.as_mut().ok_or(Error::Ended)?.await;
        self.outcome = None;
        outcome.map_err(|_| Error::Ended)?
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // It fails only if init is gone already.
        let _ = self.control.connection.socket.shutdown(Shutdown::Write);
    }
}

/// Sends requests to a running sandbox, without keeping it alive.
#[derive(Clone)]
pub struct ControlHandle {
    connection: Arc<InitConnection>,
}

type Waiter = oneshot::Sender<Result<(), Error>>;

/// The host's end of the control socket.
struct InitConnection {
    socket: UnixStream,
    /// Held during a send, to keep messages whole and in the order of `waiting`.
    sending: Mutex<()>,
    /// The callers that wait for an answer, oldest first. `None` once the sandbox has ended.
    waiting: Mutex<Option<VecDeque<Waiter>>>,
}

impl InitConnection {
    /// Sends a request that has no answer.
    fn notify(&self, request: &InitRequest) {
        let _sending = lock(&self.sending);
        // It fails only if the sandbox has ended.
        let _ = wire::send(&self.socket, request, &[]);
    }

    /// Sends a request, and waits for its answer.
    async fn call(&self, request: InitRequest) -> Result<(), Error> {
        let (waiter, answer) = oneshot::channel();
        {
            let _sending = lock(&self.sending);
            match lock(&self.waiting).as_mut() {
                Some(waiting) => waiting.push_back(waiter),
                None => return Err(Error::Ended),
            }
            wire::send(&self.socket, &request, &[]).map_err(|_| Error::Ended)?;
        }
        answer.await.map_err(|_| Error::Ended)?
    }

    fn deliver_answer(&self, answer: Result<(), Error>) {
        if let Some(waiting) = lock(&self.waiting).as_mut()
            && let Some(waiter) = waiting.pop_front()
        {
            let _ = waiter.send(answer);
        }
    }
}

impl ControlHandle {
    /// Sends SIGTERM to every process, and SIGKILL once the command has exited or `grace` has
    /// passed. Returns at once. A later call can shorten the grace, and the closing script still
    /// runs.
    pub fn stop(&self, grace: Duration) {
        self.connection.notify(&InitRequest::Stop { grace });
    }

    /// Replaces [`SandboxSpec::time_limit`], counting from now. It does not revive a command whose
    /// time has run out.
    pub fn set_time_limit(&self, time_limit: TimeLimit) {
        self.connection
            .notify(&InitRequest::SetTimeLimit(time_limit));
    }

    /// Starts a side process with the command's confinement and variables. Its program must be
    /// inside already: in the system, the workspace, [`SandboxSpec::tools`] or a mount.
    pub async fn start_service(
        &self,
        name: &str,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<(), Error> {
        let request = InitRequest::StartService {
            name: name.into(),
            command: command.into_iter().map(Into::into).collect(),
        };
        self.connection.call(request).await
    }

    /// Sends SIGTERM to a service's process group, and SIGKILL after `grace`. Returns without
    /// waiting.
    pub async fn stop_service(&self, name: &str, grace: Duration) -> Result<(), Error> {
        let request = InitRequest::StopService {
            name: name.into(),
            grace,
        };
        self.connection.call(request).await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
