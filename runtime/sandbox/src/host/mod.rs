//! The host's side: turns a [`SandboxSpec`] into a plan, starts the launcher and follows it to its
//! end.

mod checks;
mod identity;
mod installation;
mod launch;
mod links;
mod planner;
mod program;
mod view;

pub(crate) use checks::checks;
pub(crate) use launch::launch;

use crate::{Error, SandboxSpec};

/// Finds the errors in a spec without starting anything.
pub(crate) fn check(spec: &SandboxSpec) -> Result<(), Error> {
    planner::plan(spec)?;
    Ok(())
}

#[allow(
    clippy::useless_conversion,
    reason = "the field is narrower on 32-bit targets"
)]
/// The host's memory, in bytes.
pub(crate) fn total_memory() -> u64 {
    let info = rustix::system::sysinfo();
    u64::from(info.totalram) * u64::from(info.mem_unit)
}
