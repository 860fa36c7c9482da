//! The domain types and pure decisions of cards: which payloads and answers are valid, how a card
//! changes state, and what each reader sees of it. Nothing here does I/O.

mod answers;
mod card;
mod events;
mod expiry;
mod keys;
mod payloads;
mod quota;
#[cfg(test)]
mod testing;
mod view;

pub use answers::Verb;
pub use card::{Card, CardAccess, CardDraft, EndedBy, Submission};
pub use events::{CardEvent, EventPage, RecordedEvent};
pub use expiry::{ExpiringCards, ExpiryCause};
pub use keys::{KeyDigest, KeyDigests};
pub use quota::{UNANSWERED_COUNTS_FOR, check_unanswered};
pub use view::only_readable_issue;
