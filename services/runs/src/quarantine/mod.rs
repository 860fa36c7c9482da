//! What untrusted writers left, and its promotion by people.

mod grpc;
pub mod store;
