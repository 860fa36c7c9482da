//! Issues, and how they stand to each other.
//!
//! ```text
//! grpc -> edits (one change) -> graph::save -> wakes, the relay, dependents
//! liveness: whatever `save` has touched is looked at again, until it has a next step
//! ```

pub mod advice;
pub mod blockers;
pub mod board;
pub mod comments;
pub mod create;
mod cycles;
pub mod edits;
pub mod fields;
pub mod graph;
mod grpc;
mod inbox;
mod liveness;
pub mod pace;
mod pull_request;
mod remedy;
mod reviews;
pub mod rules;
mod situation;
pub mod store;
pub mod wakes;
