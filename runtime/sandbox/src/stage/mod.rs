//! The re-executed side: the launcher, which makes the namespaces, and init, which lives in them.
//!
//! Both have one thread, so they may fork. Their standard input is the control socket.

mod confine;
mod disks;
mod init;
mod memory;
mod monitor;
mod mounts;
mod priority;
mod processes;
mod rootfs;
mod script;
mod seccomp;
mod services;
mod spawn;
pub(crate) mod sys;
mod terminal;

use std::fmt::Display;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::process::{self, WaitOptions};

pub use self::confine::restrict_writes;
use crate::wire::{self, InitError, InitEvent};

/// The first argument of a stage. It looks like an option, so that a `main` that does not call
/// `enter` refuses it and stops.
pub(crate) const ARGUMENT: &str = "--sandbox-stage";

/// The second argument, when a container provides the isolation.
pub(crate) const IN_CONTAINER: &str = "in-container";

/// The `main` of a stage.
pub(crate) fn run() -> ! {
    let Ok(control) = take_control_socket() else {
        std::process::exit(1)
    };
    let in_container = std::env::args_os()
        .nth(2)
        .is_some_and(|argument| argument == IN_CONTAINER);
    let result = if in_container {
        run_in_container(&control)
    } else {
        run_in_namespaces(&control)
    };
    if let Err(error) = result {
        // If the host is gone too, there is nobody left to tell.
        let _ = report(&control, &InitEvent::Failed(error), &[]);
        std::process::exit(1);
    }
    std::process::exit(0)
}

fn take_control_socket() -> io::Result<UnixStream> {
    sys::close_inherited()?;
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    Ok(socket.into())
}

/// Becomes init directly, since the container's namespaces exist already.
fn run_in_container(control: &UnixStream) -> Result<(), InitError> {
    if !process::getppid().is_some_and(|parent| parent.is_init()) {
        return Err("its parent is not process 1").context("starting init in a container");
    }
    sys::claim_container();
    process::set_child_subreaper(Some(process::getpid())).context("adopting orphans")?;
    report(control, &InitEvent::ReadyForPlan, &[])?;
    init::run(control)
}

/// Makes the namespaces, and forks init into them. The parent only waits.
fn run_in_namespaces(control: &UnixStream) -> Result<(), InitError> {
    sys::unshare_all().context("creating namespaces")?;
    report(control, &InitEvent::ReadyForPlan, &[])?;
    // Only a child enters the new pid namespace.
    let Some(init) = sys::fork().context("starting init")? else {
        return init::run(control);
    };
    retry_on_intr(|| process::waitpid(Some(init), WaitOptions::empty())).context(
        "waiting for \
        init",
    )?;
    Ok(())
}

/// Sends an event to the host.
fn report(control: &UnixStream, event: &InitEvent, fds: &[BorrowedFd]) -> Result<(), InitError> {
    wire::send(control, event, fds).context("reporting to the host")
}

/// Turns any error into an [`InitError`].
trait InitContext<T> {
    /// Names the part of building or running the sandbox that failed.
    fn context(self, action: &str) -> Result<T, InitError>;
}

impl<T, E: Display> InitContext<T> for Result<T, E> {
    fn context(self, action: &str) -> Result<T, InitError> {
        self.map_err(|error| {
            let cause = error.to_string().to_lowercase();
            InitError::Unavailable(format!("{action}: {cause}"))
        })
    }
}
