//! Runs: queued, claimed, kept alive by a lease, and ended exactly once.

pub mod follow_up;
pub mod lifecycle;
pub mod logs;
pub mod open;
pub mod payloads;
pub mod refusal;
mod run;
pub mod sponsors;

pub use run::{DEFAULT_LEASE, Run, RunDetails, RunRef};
