//! Stands in for `host` where there is no Linux: everything is refused.

use std::os::unix::net::UnixStream;

use crate::handle::HostEndpoints;
use crate::{Check, Error, Outcome, Spec};

pub(crate) enum LauncherProcess {}

impl LauncherProcess {
    pub(crate) fn wait(self, _: impl FnMut(Result<(), Error>)) -> Result<Outcome, Error> {
        match self {}
    }
}

pub(crate) fn check(_: &Spec) -> Result<(), Error> {
    Err(Error::Unsupported)
}

pub(crate) fn launch(
    _: &Spec,
    _: &UnixStream,
    _: UnixStream,
) -> Result<(LauncherProcess, HostEndpoints), Error> {
    Err(Error::Unsupported)
}

pub(crate) fn total_memory() -> u64 {
    u64::MAX
}

pub(crate) fn checks() -> Vec<Check> {
    let fix = "run paddock in a linux virtual machine, or use `--server`";
    vec![Check::failed(
        "operating system",
        "the local sandbox needs linux",
        fix,
    )]
}
