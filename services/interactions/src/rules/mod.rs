//! What makes a card and an answer valid, and how a card may end. No I/O.

mod answers;
mod card;
mod payloads;

pub use answers::Verb;
pub use card::{Card, Draft, Ending, ISSUE_TARGET, key_digest};
