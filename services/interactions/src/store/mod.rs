//! All of the interactions service's SQL. Rows become domain types here, and use cases own
//! transactions.
//!
//! One lock covers every card and event. Each function that changes them takes an
//! [`EventLock`](events::EventLock) as proof that its transaction holds it.

pub mod cards;
pub mod events;
pub mod expiry;
