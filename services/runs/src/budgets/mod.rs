//! Budgets: limits, what has been spent, and what is reserved.

mod correction;
mod grpc;
pub mod rules;
pub mod store;
