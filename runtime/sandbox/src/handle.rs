//! The async face of a sandbox. One thread for each sandbox does the blocking work of `host`.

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

use crate::wire::{self, Request};
use crate::{Allowed, Error, Spec, StepError, host};

/// A sandbox whose command is running.
pub struct Started {
    pub sandbox: Sandbox,
    /// Read both pipes while waiting, or the command blocks on a full one. They end with the sandbox.
    pub stdout: pipe::Receiver,
    /// Also carries all the output of runtime services.
    pub stderr: pipe::Receiver,
    /// Accepts connections made to [`DOOR`](crate::inside::DOOR). It has no path on the host, and
    /// connections queue until they are accepted.
    pub door: UnixListener,
    /// The same for [`PROXY`](crate::inside::PROXY), which exists only on the sandbox's own loopback.
    pub proxy: TcpListener,
}

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signaled(i32),
    /// The sandbox passed [`Limits::memory_bytes`](crate::Limits) and was killed.
    OutOfMemory,
    /// The time that it was [`Allowed`] ran out.
    Expired,
}

impl Ending {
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

#[derive(Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// The standard output of [`Spec::closing`], if there was such a step.
    pub closing: Option<Result<Vec<u8>, StepError>>,
}

/// Owns a running sandbox. Dropping it kills every process inside, and skips the closing step.
pub struct Sandbox {
    control: Control,
    outcome: Option<oneshot::Receiver<Result<Outcome, Error>>>,
}

/// The host's ends of the command's pipes and of the door.
pub(crate) struct Ends {
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub door: std::os::unix::net::UnixListener,
    pub proxy: std::net::TcpListener,
}

impl Sandbox {
    /// Builds the sandbox, runs the set-up step and starts the command. Cancelling it ends all of that.
    pub async fn start(spec: Spec) -> Result<Started, Error> {
        let (ours, theirs) = UnixStream::pair().map_err(Error::Lost)?;
        let control = Control(Arc::new(Shared {
            socket: ours,
            sending: Mutex::new(()),
            waiting: Mutex::new(Some(VecDeque::new())),
        }));
        let (report_start, started) = oneshot::channel();
        let (report_outcome, outcome) = oneshot::channel();
        let sandbox = Self {
            control: control.clone(),
            outcome: Some(outcome),
        };

        // A send fails only when the sandbox has been dropped, and then nobody wants the news.
        let supervise = move || match host::launch(&spec, &control.0.socket, theirs) {
            Err(error) => drop(report_start.send(Err(error))),
            Ok((running, ends)) => {
                drop((spec, report_start.send(Ok(ends))));
                let outcome = running.wait(|answer| control.answer(answer));
                *lock(&control.0.waiting) = None;
                drop(report_outcome.send(outcome));
            }
        };
        std::thread::Builder::new()
            .name("sandbox".into())
            .spawn(supervise)
            .map_err(Error::Lost)?;

        let ends = started.await.map_err(|_| Error::Ended)??;
        sandbox.attach(ends).map_err(Error::Lost)
    }

    fn attach(self, ends: Ends) -> io::Result<Started> {
        ends.door.set_nonblocking(true)?;
        ends.proxy.set_nonblocking(true)?;
        Ok(Started {
            sandbox: self,
            stdout: pipe::Receiver::from_owned_fd(ends.stdout)?,
            stderr: pipe::Receiver::from_owned_fd(ends.stderr)?,
            door: UnixListener::from_std(ends.door)?,
            proxy: TcpListener::from_std(ends.proxy)?,
        })
    }

    /// A handle for other tasks to use while this one waits.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// See [`Control::stop`].
    pub fn stop(&self, grace: Duration) {
        self.control.stop(grace);
    }

    /// Waits until the closing step is done and no process is left. Safe to cancel and call again.
    pub async fn wait(&mut self) -> Result<Outcome, Error> {
        let outcome = self.outcome.as_mut().ok_or(Error::Ended)?.await;
        self.outcome = None;
        outcome.map_err(|_| Error::Ended)?
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // It fails only if init is gone already.
        let _ = self.control.0.socket.shutdown(Shutdown::Write);
    }
}

/// Steers a running sandbox, without keeping it alive.
#[derive(Clone)]
pub struct Control(Arc<Shared>);

type Waiter = oneshot::Sender<Result<(), Error>>;

struct Shared {
    socket: UnixStream,
    /// Keeps messages whole, and in the order of `waiting`.
    sending: Mutex<()>,
    /// Who waits for an answer, oldest first. `None` once the sandbox has ended.
    waiting: Mutex<Option<VecDeque<Waiter>>>,
}

impl Control {
    /// Sends SIGTERM to every process, and SIGKILL once the command has exited or `grace` has passed.
    /// Returns at once. A later call can shorten the grace, and the closing step still runs.
    pub fn stop(&self, grace: Duration) {
        let _sending = lock(&self.0.sending);
        // It fails only if there is nothing left to stop.
        let _ = wire::send(&self.0.socket, &Request::Stop { grace }, &[]);
    }

    /// Replaces [`Spec::allowed`], counting from now. It does not revive a command whose time has run out.
    pub fn allow(&self, allowed: Allowed) {
        let _sending = lock(&self.0.sending);
        // It fails only if the sandbox has ended.
        let _ = wire::send(&self.0.socket, &Request::Allow(allowed), &[]);
    }

    /// Starts a side process with the command's confinement and variables. Its program must be inside
    /// already: in the system, the workspace, [`Spec::tools`] or a mount.
    pub async fn start_service(
        &self,
        name: &str,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<(), Error> {
        let command = command.into_iter().map(Into::into).collect();
        self.ask(Request::StartService {
            name: name.into(),
            command,
        })
        .await
    }

    /// Sends SIGTERM to a service's process group, and SIGKILL after `grace`. Returns without waiting.
    pub async fn stop_service(&self, name: &str, grace: Duration) -> Result<(), Error> {
        self.ask(Request::StopService {
            name: name.into(),
            grace,
        })
        .await
    }

    async fn ask(&self, request: Request) -> Result<(), Error> {
        let (waiter, answer) = oneshot::channel();
        {
            let _sending = lock(&self.0.sending);
            lock(&self.0.waiting)
                .as_mut()
                .ok_or(Error::Ended)?
                .push_back(waiter);
            wire::send(&self.0.socket, &request, &[]).map_err(|_| Error::Ended)?;
        }
        answer.await.map_err(|_| Error::Ended)?
    }

    fn answer(&self, answer: Result<(), Error>) {
        if let Some(waiter) = lock(&self.0.waiting).as_mut().and_then(VecDeque::pop_front) {
            drop(waiter.send(answer));
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
