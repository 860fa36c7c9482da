//! The service's domain types, and every decision that needs no I/O.
//!
//! Nothing here is async, reads the clock or knows of the database. A function takes the state and
//! the time, changes the state, and returns what its caller must then do.

pub mod artifacts;
pub mod budgets;
pub mod comments;
pub mod dispatch;
pub mod documents;
pub mod filters;
#[cfg(test)]
pub mod fixtures;
pub mod issues;
pub mod notices;
pub mod queue;
pub mod reviews;
pub mod runs;
pub mod steps;
pub mod wakes;
pub mod watchdogs;
pub mod webhooks;

use paddock_trust::Id;

/// The id that stands for `parts`, so that a repeat finds what the first attempt made.
pub fn derived_id<T: Id>(parts: &[&str]) -> T {
    let parts: Vec<_> = parts.iter().map(|part| part.as_bytes()).collect();
    T::derived(paddock_keys::array(&paddock_keys::digest(&parts)))
}
