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

pub(crate) fn toolchain_identity(_spec: &SandboxSpec) -> String {
    String::new()
}

pub fn has_overlays() -> bool {
    false
}

pub fn file_owner() -> Result<Option<crate::FileOwner>, Error> {
    Ok(None)
}

pub fn restrict_writes(_directories: &[&std::path::Path]) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
