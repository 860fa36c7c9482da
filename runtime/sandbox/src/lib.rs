//! The local Linux sandbox. It needs no system package and no root.
//!
//! The calling binary re-executes itself, so its `main` must call [`enter`] before anything else.
//!
//! ```text
//! paddock              `host`: plans the file tree, maps user ids, holds the control socket
//!  `- launcher         `stage`: makes the namespaces, then only waits
//!      `- init, pid 1  builds the tree, starts and watches everything below
//!          |- set-up script
//!          |- the command, and runtime services     no capabilities, Landlock, seccomp
//!          `- closing and export scripts, once all of those are dead
//! ```
//!
//! Init exits when the control socket closes, and the kernel then kills its whole pid namespace.
//! That one rule ends the process tree on drop, on error and on `kill -9` of the caller. Every
//! failure to confine is an error: nothing ever runs on the host or in a weaker sandbox.

// On other systems only the types remain, and every start is refused.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod capacity;
mod doctor;
mod error;
mod handle;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod host;
pub mod inside;
mod plan;
mod pty;
mod spec;
#[cfg(target_os = "linux")]
mod stage;
mod wire;

pub use capacity::{HostCapacity, MAX_DEFAULT_BYTES};
pub use doctor::{HostCheck, diagnose};
pub use error::{Error, ScriptError};
pub use handle::{CommandExit, ControlHandle, Sandbox, SandboxOutcome, StartedSandbox};
pub use host::{file_owner, has_overlays, restrict_writes};
pub use pty::{Pty, TerminalSize};
pub use spec::{FileOwner, ResourceLimits, SandboxScript, SandboxSpec, StdinSource, TimeLimit};

/// Runs the launcher or init, and never returns, if this process was started as a stage of a
/// sandbox. Otherwise it returns at once.
///
/// Call it first in `main`, before any thread starts.
pub fn enter() {
    #[cfg(target_os = "linux")]
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == stage::ARGUMENT)
    {
        stage::run();
    }
}
