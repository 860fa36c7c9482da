//! All the service's SQL, with one file to a table or a group of tables.
//!
//! Each function takes and returns the types of [`crate::rules`], so no row, column name or piece
//! of SQL leaves this module. A write that a lock covers demands proof of it: see [`locks`].

pub mod accounts;
pub mod artifacts;
pub mod blockers;
pub mod cards;
pub mod comments;
pub mod documents;
pub mod gauges;
pub mod graphs;
pub mod inbox;
pub mod issues;
pub mod locks;
pub mod logs;
pub mod notices;
pub mod queue;
mod readiness;
pub mod results;
pub mod reviews;
pub mod runs;
pub mod steps;
pub mod transfers;
mod visibility;
pub mod wakes;
pub mod watchdogs;

use paddock_store::Text;

/// The value of an enum column that may be null.
fn optional_enum<T>(column: Option<Text<T>>) -> Option<T> {
    column.map(|Text(value)| value)
}
