//! Hands the runs that wakes have queued to whoever can run them.
//!
//! ```text
//! wake -> queue -> pick (fairly, by priority, within limits) -> take -> claim -> stream
//! ```

mod pick;
mod stream;

pub use stream::{RunStream, start};
