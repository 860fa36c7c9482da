//! Runs: queued, claimed, kept alive by a lease, and ended exactly once.

pub mod claim;
mod ending;
mod grpc;
mod open;
mod refusal;
pub mod rules;
pub mod sponsors;
pub mod store;
