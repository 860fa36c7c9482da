//! A run from the queue to its end.
//!
//! ```text
//! open or submit -> claim -> running, logs, payloads -> ending -> follow_up
//! ```

pub mod access;
pub mod claim;
pub mod ending;
mod follow_up;
pub mod logs;
pub mod open;
pub mod payloads;
pub mod running;
