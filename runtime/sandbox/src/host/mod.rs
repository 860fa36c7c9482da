//! The host's side: turns a [`SandboxSpec`] into a plan, starts the launcher and follows it to its
//! end.

mod checks;
mod identity;
mod installation;
mod launch;
mod links;
mod lower_layer;
mod memory;
mod planner;
mod program;
mod toolchains;
mod view;

pub(crate) use checks::checks;
pub(crate) use launch::launch;
pub use lower_layer::{file_owner, has_overlays};
pub(crate) use memory::total_memory;
pub(crate) use toolchains::identity as toolchain_identity;

pub use crate::stage::restrict_writes;
use crate::{Error, SandboxSpec};

/// Finds the errors in a spec without starting anything.
pub(crate) fn check(spec: &SandboxSpec) -> Result<(), Error> {
    planner::plan(spec)?;
    Ok(())
}
