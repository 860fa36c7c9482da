//! Budgets: limits, what has been spent, and what is reserved.

mod grpc;
pub mod rules;
pub mod store;
