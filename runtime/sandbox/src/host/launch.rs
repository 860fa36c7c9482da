//! Starts the launcher and speaks to init. Everything here blocks.

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Seek};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::{identity, planner};
use crate::handle::Ends;
use crate::wire::{self, Event};
use crate::{Error, Outcome, Spec, Stdin, stage};

/// A started launcher. Dropping it ends the sandbox, and returns when no process is left.
pub(crate) struct Running<'a> {
    socket: &'a UnixStream,
    launcher: Child,
}

/// Returns once the command is running. `socket` and `theirs` are the two ends of the control socket.
pub(crate) fn launch<'a>(
    spec: &Spec,
    socket: &'a UnixStream,
    theirs: UnixStream,
) -> Result<(Running<'a>, Ends), Error> {
    let plan = planner::plan(spec)?;
    let unavailable =
        |doing: &'static str| move |error| Error::Unavailable(format!("{doing}: {error}"));

    // The launcher starts with no host variable or argument, so /proc/1 inside has none to show.
    let launcher = Command::new("/proc/self/exe")
        .arg0("paddock")
        .arg(stage::ARGUMENT)
        .args(plan.in_container.then_some(stage::IN_CONTAINER))
        .env_clear()
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Out of the terminal's foreground group, so that Ctrl-C reaches only the caller.
        .process_group(0)
        .spawn()
        .map_err(unavailable("starting the launcher"))?;
    let running = Running { socket, launcher };

    let (Event::Unshared, _) = running.next()? else {
        return Err(out_of_turn());
    };
    if !plan.in_container {
        identity::write_maps(running.launcher.id(), plan.identity)
            .map_err(unavailable("mapping user ids"))?;
    }

    let pipe = || {
        let (reader, writer) = io::pipe()?;
        // Opening /dev/stdout opens the pipe afresh, which only its owner may do.
        if plan.identity.demoted {
            std::os::unix::fs::fchown(&reader, Some(plan.identity.uid), Some(plan.identity.gid))?;
        }
        Ok((reader, writer))
    };
    let pipe = || pipe().map_err(unavailable("making a pipe"));
    let stdin = pipe()?;
    let stdout = pipe()?;
    let stderr = pipe()?;
    wire::send(
        socket,
        &plan,
        &[stdin.0.as_fd(), stdout.1.as_fd(), stderr.1.as_fd()],
    )
    .map_err(Error::Lost)?;

    let (Event::Started, listeners) = running.next()? else {
        return Err(out_of_turn());
    };
    let [door, proxy] = <[OwnedFd; 2]>::try_from(listeners).map_err(|_| out_of_turn())?;
    if spec.stdin == Stdin::Forward && !io::stdin().is_terminal() {
        forward_stdin(stdin.1).map_err(Error::Lost)?;
    }
    Ok((
        running,
        Ends {
            stdout: stdout.0.into(),
            stderr: stderr.0.into(),
            door: door.into(),
            proxy: proxy.into(),
        },
    ))
}

/// Copies, because the caller's own descriptor would let the command act on the file behind it. The
/// thread is detached: a read of standard input cannot be interrupted.
fn forward_stdin(mut pipe: PipeWriter) -> io::Result<()> {
    let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Plain reads and writes: `io::copy` would splice, and hold the pipe's lock while it waits for input.
    let copy = move || -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match rustix::io::retry_on_intr(|| rustix::io::read(&mut stdin, &mut buffer[..]))? {
                0 => return Ok(()),
                length => io::Write::write_all(&mut pipe, &buffer[..length])?,
            }
        }
    };
    std::thread::Builder::new()
        .name("sandbox-stdin".into())
        .spawn(copy)
        .map(drop)
}

impl Running<'_> {
    /// Passes on the answers to service requests until the sandbox has ended.
    pub(crate) fn wait(
        self,
        mut on_answer: impl FnMut(Result<(), Error>),
    ) -> Result<Outcome, Error> {
        loop {
            match self.next()? {
                (Event::Answer(answer), _) => on_answer(answer.map_err(Error::from)),
                (Event::Ended { ending, closing }, mut output) => {
                    let output = output
                        .pop()
                        .map(read_output)
                        .transpose()
                        .map_err(Error::Lost)?;
                    let closing = closing.map(|result| result.map(|()| output.unwrap_or_default()));
                    return Ok(Outcome { ending, closing });
                }
                _ => return Err(out_of_turn()),
            }
        }
    }

    fn next(&self) -> Result<(Event, Vec<OwnedFd>), Error> {
        match wire::receive(self.socket).map_err(Error::Lost)? {
            (Event::Failed(failure), _) => Err(failure.into()),
            received => Ok(received),
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // The launcher outlives init, and init outlives every other process in its namespace.
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.launcher.wait();
    }
}

/// Reads a file that init made, whose size it has checked, and that no process can still write to.
fn read_output(fd: OwnedFd) -> io::Result<Vec<u8>> {
    let mut file = File::from(fd);
    let mut output = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut output)?;
    Ok(output)
}

fn out_of_turn() -> Error {
    Error::Lost(io::Error::other("a message came out of turn"))
}
