//! What callers do with issues.
//!
//! A change is prepared outside a transaction, where it is checked and other services are asked,
//! and is applied inside one. So a watchdog's repairs are made of the very same parts.

pub mod agents;
pub mod assign;
pub mod blockers;
pub mod create;
pub mod finish;
pub mod read;
pub mod status;
pub mod tasks;
pub mod update;
