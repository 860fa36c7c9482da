//! Issues, their comments, and the wakes that they cause.

pub mod comments;
pub mod create;
mod grpc;
mod reviews;
pub mod rules;
pub mod store;
pub mod wakes;
