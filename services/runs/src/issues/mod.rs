//! Issues, their comments, and the wakes that they cause.

pub mod comments;
pub mod create;
mod grpc;
pub mod rules;
pub mod store;
pub mod wakes;
