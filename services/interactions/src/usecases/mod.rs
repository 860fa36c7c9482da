//! What the interactions service does. Use cases own the transactions and the calls to policy.

mod batch;
pub mod events;
pub mod expiry;
mod writer;

pub use writer::CardWriter;
