//! Starts the launcher and exchanges messages with init. Everything here blocks.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Seek, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::fchown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::io::retry_on_intr;

use super::{identity, planner};
use crate::handle::HostEndpoints;
use crate::plan::{InitPlan, SandboxUser};
use crate::wire::{self, InitEvent, ReceivedMessage};
use crate::{Error, SandboxOutcome, SandboxSpec, StdinSource, stage};

/// A running launcher. Dropping it ends the sandbox, and returns when no process is left.
pub(crate) struct LauncherProcess<'a> {
    socket: &'a UnixStream,
    process: Child,
}

/// Starts a sandbox, and returns once its command is running. `socket` and `init_socket` are the
/// two ends of the control socket.
pub(crate) fn launch<'a>(
    spec: &SandboxSpec,
    socket: &'a UnixStream,
    init_socket: UnixStream,
) -> Result<(LauncherProcess<'a>, HostEndpoints), Error> {
    let plan = planner::plan(spec)?;
    let process = spawn_launcher(&plan, init_socket)
        .map_err(|error| unavailable("starting the launcher", error))?;
    let launcher = LauncherProcess { socket, process };

    let InitEvent::ReadyForPlan = launcher.next_event()?.message else {
        return Err(unexpected_message());
    };
    if !plan.in_container {
        identity::write_maps(launcher.process.id(), plan.user)
            .map_err(|error| unavailable("mapping user ids", error))?;
    }

    let stdin = Pipe::owned_by(plan.user)?;
    let stdout = Pipe::owned_by(plan.user)?;
    let stderr = Pipe::owned_by(plan.user)?;
    let command_ends = [
        stdin.reader.as_fd(),
        stdout.writer.as_fd(),
        stderr.writer.as_fd(),
    ];
    wire::send(socket, &plan, &command_ends).map_err(Error::Lost)?;

    let mut event = launcher.next_event()?;
    let InitEvent::CommandRunning = event.message else {
        return Err(unexpected_message());
    };
    let terminal = spec.terminal.and_then(|_| event.fds.pop());
    let Ok([api, proxy]) = <[OwnedFd; 2]>::try_from(event.fds) else {
        return Err(unexpected_message());
    };
    if spec.stdin == StdinSource::Forward && !io::stdin().is_terminal() {
        forward_stdin(stdin.writer).map_err(Error::Lost)?;
    }
    let endpoints = HostEndpoints {
        stdout: stdout.reader.into(),
        stderr: stderr.reader.into(),
        api: api.into(),
        proxy: proxy.into(),
        terminal,
    };
    Ok((launcher, endpoints))
}

/// Runs this executable again as the launcher. It gets no variable or argument of the host's, so
/// `/proc/1` inside has none to show.
fn spawn_launcher(plan: &InitPlan, init_socket: UnixStream) -> io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("paddock").arg(stage::ARGUMENT);
    if plan.in_container {
        command.arg(stage::IN_CONTAINER);
    }
    command
        .env_clear()
        .current_dir("/")
        .stdin(OwnedFd::from(init_socket))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // It leaves the terminal's foreground group, so that Ctrl-C reaches only the caller.
        .process_group(0)
        .spawn()
}

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
}

impl Pipe {
    /// Makes a pipe that belongs to the sandbox's user. Opening `/dev/stdout` opens the pipe
    /// afresh, which only its owner may do.
    fn owned_by(user: SandboxUser) -> Result<Self, Error> {
        const ACTION: &str = "making a pipe";
        let (reader, writer) = io::pipe().map_err(|error| unavailable(ACTION, error))?;
        if user.demoted {
            fchown(&reader, Some(user.uid), Some(user.gid))
                .map_err(|error| unavailable(ACTION, error))?;
        }
        Ok(Self { reader, writer })
    }
}

/// Copies this process's standard input to the command.
///
/// The descriptor itself is not passed on, because it would let the command act on the file behind
/// it. The thread is detached, because a read of standard input cannot be interrupted.
fn forward_stdin(pipe: PipeWriter) -> io::Result<()> {
    let stdin = io::stdin().as_fd().try_clone_to_owned()?;
    std::thread::Builder::new()
        .name("sandbox-stdin".into())
        .spawn(move || copy_without_splice(stdin, pipe))?;
    Ok(())
}

/// Copies with plain reads and writes. `io::copy` would splice, and hold the pipe's lock while it
/// waits for input.
fn copy_without_splice(source: OwnedFd, mut pipe: PipeWriter) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = retry_on_intr(|| rustix::io::read(&source, &mut buffer[..]))?;
        if length == 0 {
            return Ok(());
        }
        pipe.write_all(&buffer[..length])?;
    }
}

impl LauncherProcess<'_> {
    /// Waits until the sandbox has ended, and meanwhile passes on the answers to service requests.
    pub(crate) fn wait(
        self,
        mut on_answer: impl FnMut(Result<(), Error>),
    ) -> Result<SandboxOutcome, Error> {
        let mut export = None;
        loop {
            let mut event = self.next_event()?;
            match event.message {
                InitEvent::Answer(answer) => on_answer(answer.map_err(Error::from)),
                InitEvent::Exported(result) => {
                    let output = read_output(event.fds.pop()).map_err(Error::Lost)?;
                    export = Some(result.and(Ok(output)));
                }
                InitEvent::Ended { ending, closing } => {
                    let output = read_output(event.fds.pop()).map_err(Error::Lost)?;
                    let closing = closing.map(|result| result.and(Ok(output)));
                    return Ok(SandboxOutcome {
                        ending,
                        closing,
                        export,
                    });
                }
                _ => return Err(unexpected_message()),
            }
        }
    }

    /// Receives the next event, and turns a reported failure into an error.
    fn next_event(&self) -> Result<ReceivedMessage<InitEvent>, Error> {
        let event = wire::receive(self.socket).map_err(Error::Lost)?;
        if let InitEvent::Failed(error) = event.message {
            return Err(error.into());
        }
        Ok(event)
    }
}

impl Drop for LauncherProcess<'_> {
    fn drop(&mut self) {
        // The launcher outlives init, and init outlives every other process in its namespace.
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

/// Reads a script's output, if any. Init made the file and checked its size, and no process can
/// still write to it.
fn read_output(fd: Option<OwnedFd>) -> io::Result<Vec<u8>> {
    let Some(fd) = fd else {
        return Ok(Vec::new());
    };
    let mut file = File::from(fd);
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    Ok(output)
}

fn unavailable(action: &str, error: io::Error) -> Error {
    Error::Unavailable(format!("{action}: {error}"))
}

fn unexpected_message() -> Error {
    Error::Lost(io::Error::other("it sent an unexpected message"))
}
