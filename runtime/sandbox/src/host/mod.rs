//! The host's side: turns a [`SandboxSpec`] into a plan, starts the launcher and follows it to its
//! end.

mod checks;
mod identity;
mod installation;
mod launch;
mod links;
mod memory;
mod planner;
mod program;
mod view;

pub(crate) use checks::checks;
pub(crate) use launch::launch;
pub(crate) use memory::total_memory;

use crate::{Error, SandboxSpec};

/// Finds the errors in a spec without starting anything.
pub(crate) fn check(spec: &SandboxSpec) -> Result<(), Error> {
    planner::plan(spec)?;
    Ok(())
}
