//! What makes a card valid, and how it may end. No I/O.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time, field,
    interactions::{self as pb, CardState, Payload, payload::Kind},
};
use paddock_guard::Stamped;
use paddock_trust::{Actor, CardId, IssueId, Reason, Standing, table::Audience};
use prost::Message;

const MAX_PAYLOAD: usize = 64 << 10;
const MAX_REASON: usize = 4 << 10;
const LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);

pub struct Card {
    pub id: CardId,
    pub issue: IssueId,
    pub state: CardState,
    pub payload: Stamped<Payload>,
    pub digest: String,
    pub audience: Audience,
    pub created: Time,
    pub expires: Option<Time>,
    pub ending: Option<Ending>,
}

pub struct Ending {
    pub by: Actor,
    pub reason: Stamped,
    pub at: Time,
}

/// What a creator asks for.
pub struct Draft {
    pub payload: Option<Payload>,
    pub audience: pb::Audience,
    pub ttl: Option<prost_types::Duration>,
}

impl Card {
    pub fn new(id: CardId, issue: IssueId, creator: &Standing, draft: Draft, now: Time) -> Result<Self> {
        let payload = field::required("payload", draft.payload)?;
        if payload.encoded_len() > MAX_PAYLOAD {
            return Err(Error::too_large("payload", MAX_PAYLOAD, "bytes"));
        }
        let Kind::RequestConfirmation(confirmation) = field::required("payload", payload.kind.as_ref())?;
        field::filled("prompt", &confirmation.prompt, MAX_PAYLOAD)?;
        Ok(Self {
            id,
            issue,
            state: CardState::Pending,
            digest: hex::encode(paddock_keys::digest(&[&payload.encode_to_vec()])),
            payload: Stamped::by(creator, issue, payload),
            audience: Audience {
                creator: Some(creator.actor()),
                creator_agent: creator.agent(),
                human_only: draft.audience.human_only,
                allow_creator: draft.audience.allow_creator,
                addressee: field::optional_id("audience.addressee_id", &draft.audience.addressee_id)?,
            },
            created: now,
            expires: field::duration("ttl", draft.ttl, LIFETIMES)?.map(|ttl| now + ttl),
            ending: None,
        })
    }

    pub fn state_at(&self, now: Time) -> CardState {
        let is_overdue =
            self.state == CardState::Pending && self.expires.is_some_and(|expires| expires <= now);
        if is_overdue { CardState::Expired } else { self.state }
    }

    /// `seen` is the digest of what the resolver was shown. Withdrawing needs none.
    pub fn end(
        &mut self,
        state: CardState,
        by: &Standing,
        seen: Option<&str>,
        reason: &str,
        now: Time,
    ) -> Result<()> {
        let current = self.state_at(now);
        if current != CardState::Pending {
            return Err(Error::new(Reason::IllegalTransition, format!("the card is already {current}")));
        }
        if seen.is_some_and(|seen| seen != self.digest) {
            return Err(
                Error::plain(Reason::StaleTarget).next("read the card again, and echo its `target_digest`")
            );
        }
        let reason = Stamped::by(by, self.issue, field::text("reason", reason, MAX_REASON)?.to_owned());
        (self.state, self.ending) = (state, Some(Ending { by: by.actor(), reason, at: now }));
        Ok(())
    }
}
