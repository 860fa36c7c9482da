//! Stands in for `host` where there is no Linux: everything is refused.

use std::os::unix::net::UnixStream;

use crate::handle::HostEndpoints;
use crate::{Error, HostCheck, SandboxOutcome, SandboxSpec};

pub(crate) enum LauncherProcess {}

impl LauncherProcess {
    pub(crate) fn wait(self, _: impl FnMut(Result<(), Error>)) -> Result<SandboxOutcome, Error> {
        match self {}
    }
}

pub(crate) fn check(_: &SandboxSpec) -> Result<(), Error> {
    Err(Error::Unsupported)
}

pub(crate) fn launch(
    _: &SandboxSpec,
    _: &UnixStream,
    _: UnixStream,
) -> Result<(LauncherProcess, HostEndpoints), Error> {
    Err(Error::Unsupported)
}

pub(crate) fn total_memory() -> u64 {
    u64::MAX
}

pub(crate) fn checks() -> Vec<HostCheck> {
    let fix = "run paddock in a linux virtual machine, or use `--server`";
    vec![HostCheck::failed(
        "operating system",
        "the local sandbox needs linux",
        fix,
    )]
}
