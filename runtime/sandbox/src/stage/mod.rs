//! The re-executed side: the launcher, which makes the namespaces, and init, which lives in them.
//!
//! Both have one thread, so they may fork. Their standard input is the control socket.

mod confine;
mod init;
mod memory;
mod mounts;
mod seccomp;
mod services;
pub(crate) mod sys;
mod tree;

use std::fmt::Display;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{WaitOptions, waitpid};

use crate::wire::{self, Event, Failure};

/// Marks a process as a stage. An option, so that a `main` without `enter` refuses it and stops.
pub(crate) const ARGUMENT: &str = "--sandbox-stage";

pub(crate) const IN_CONTAINER: &str = "in-container";

pub(crate) fn run() -> ! {
    let control = sys::close_inherited().and_then(|()| io::stdin().as_fd().try_clone_to_owned());
    let Ok(control) = control.map(UnixStream::from) else {
        std::process::exit(1)
    };
    if let Err(failure) = launch(&control) {
        // If the host is gone too, there is nobody left to tell.
        let _ = wire::send(&control, &Event::Failed(failure), &[]);
        std::process::exit(1);
    }
    std::process::exit(0)
}

fn launch(control: &UnixStream) -> Result<(), Failure> {
    if std::env::args_os()
        .nth(2)
        .is_some_and(|argument| argument == IN_CONTAINER)
    {
        rustix::process::getppid()
            .filter(|parent| parent.is_init())
            .ok_or("it is not")
            .doing("being a container's second process")?;
        sys::OWNS_CONTAINER.get_or_init(|| ());
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
            .doing("adopting orphans")?;
        wire::send(control, &Event::Unshared, &[]).doing("calling the host")?;
        return init::run(control);
    }
    sys::unshare_all().doing("creating namespaces")?;
    wire::send(control, &Event::Unshared, &[]).doing("calling the host")?;
    // Only a child enters the new pid namespace.
    match sys::fork().doing("starting init")? {
        None => init::run(control),
        Some(init) => rustix::io::retry_on_intr(|| waitpid(Some(init), WaitOptions::empty()))
            .map(drop)
            .doing("waiting for init"),
    }
}

trait Doing<T> {
    /// Names the part of building the sandbox that the host refused.
    fn doing(self, what: &str) -> Result<T, Failure>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> Result<T, Failure> {
        self.map_err(|error| {
            Failure::Unavailable(format!("{what}: {}", error.to_string().to_lowercase()))
        })
    }
}
