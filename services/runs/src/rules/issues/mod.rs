//! Issues, and how they stand to each other.
//!
//! [`Issue`] has the moves that one issue can make. [`transition`] says what follows from a move
//! for everything around the issue, and [`liveness`] makes sure that it has a next step afterwards.

pub mod advice;
pub mod blockers;
pub mod draft;
pub mod fields;
pub mod inbox;
mod issue;
pub mod liveness;
mod moves;
pub mod pull_request;
mod remedy;
pub mod situation;
mod throttle;
pub mod transition;

pub use issue::{Issue, IssueDetails, IssueRef, IssueScope, IssueState, Pending};
pub use moves::Move;
pub use throttle::UNTIL_A_PERSON_ACTS;
