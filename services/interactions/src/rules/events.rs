//! The events that tell watchers and the runs service what has happened to cards.

use paddock_api::interactions::CardState;
use paddock_trust::{CardId, CompanyId, IssueId};

use super::Card;

/// Something that has happened to a card, and is to be recorded.
pub struct CardEvent {
    pub company: CompanyId,
    pub issue: IssueId,
    pub card: CardId,
    /// The state in which the event left the card.
    pub state: CardState,
    /// Some of the card's items were judged, and it is still pending.
    pub is_partial: bool,
}

impl CardEvent {
    pub fn created(card: &Card) -> Self {
        Self {
            company: card.company,
            issue: card.issue,
            card: card.id,
            state: card.state,
            is_partial: false,
        }
    }

    pub fn answered(card: &Card) -> Self {
        Self {
            is_partial: card.state == CardState::Pending,
            ..Self::created(card)
        }
    }
}

/// An event that has been recorded.
pub struct RecordedEvent {
    /// The event's number. Numbers are in commit order.
    pub cursor: i64,
    /// The state in which the event left the card.
    pub state: CardState,
    /// Some of the card's items were judged, and it stayed pending.
    pub is_partial: bool,
    /// The card as it is now, which may be later than the event.
    pub card: Card,
}

/// Some consecutive events.
pub struct EventPage {
    pub events: Vec<RecordedEvent>,
    /// The cursor after which to read the next page.
    pub cursor: i64,
}
