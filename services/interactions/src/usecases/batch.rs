//! The transaction in which cards are created and answered.
//!
//! Each change commits with its event, and events take their numbers under one lock. So the changes
//! that arrive together are a batch, which takes that lock and commits once.

use std::collections::BTreeMap;

use paddock_api::{
    Error, Result, Time,
    interactions::{self as pb, CreateCardResponse, Expiry},
};
use paddock_guard::{
    Permit, RequestKey, Tx,
    batch::{Batch, BatchFailed, BatchedWrite, Outcome, Replays},
};
use paddock_server::trace;
use paddock_trust::{AnyId, CardId, Id, table::AnyChange};
use tracing::Span;

use crate::{
    rules::{self, Card, CardDraft, CardEvent, KeyDigest, Submission, UNANSWERED_COUNTS_FOR},
    store::{
        cards::{self, UnsavedCards},
        events::{self, EventLock},
        expiry,
    },
};

#[allow(clippy::large_enum_variant, reason = "it is moved once")]
pub enum CardChange {
    Create(CardDraft),
    Answer {
        card: CardId,
        submission: Submission,
    },
}

/// One caller's change, waiting for its batch.
pub struct CardWrite {
    pub permit: Permit<AnyChange>,
    pub request_key: Option<RequestKey>,
    pub change: CardChange,
    /// The span of the call.
    pub span: Span,
}

impl BatchedWrite for CardWrite {
    const KIND: &'static str = "card";

    type Action = AnyChange;
    type Output = Option<pb::Card>;

    fn subject(&self) -> Option<AnyId> {
        self.permit.lineage().map(|target| target.issue.any())
    }

    fn quota_owner(&self) -> Option<AnyId> {
        self.permit.standing().quota_owner()
    }

    async fn run_batch(
        tx: &mut Batch<AnyChange>,
        writes: Vec<Self>,
    ) -> Result<Vec<Outcome<Self::Output>>, BatchFailed> {
        let mut batch = CardBatch::start(tx, &writes).await?;
        let mut outcomes = Vec::new();
        for write in writes {
            let permit = &write.permit;
            let result = batch
                .apply(permit, write.request_key, write.change, &write.span)
                .await;
            outcomes.push(batch.tx.finish_write(permit, result)?);
        }
        batch.save().await?;
        Ok(outcomes)
    }
}

/// What one batch has read, and what it has yet to store.
struct CardBatch<'a> {
    tx: &'a mut Batch<AnyChange>,
    lock: EventLock,
    replays: Replays,
    /// The stored cards that the batch's writes answer.
    to_answer: BTreeMap<CardId, Card>,
    unsaved: UnsavedCards,
    events: Vec<CardEvent>,
    /// How many cards the batch has created for each quota owner.
    created_for: BTreeMap<AnyId, u32>,
}

impl<'a> CardBatch<'a> {
    /// Takes the lock, and then reads what all the writes need.
    async fn start(tx: &'a mut Batch<AnyChange>, writes: &[CardWrite]) -> Result<Self> {
        let mut request_keys = Vec::new();
        let mut answered_ids = Vec::new();
        for write in writes {
            request_keys.extend(write.request_key);
            if let CardChange::Answer { card, .. } = write.change {
                answered_ids.push(card);
            }
        }

        let lock = events::lock(tx).await?;
        let replays = Replays::look_up(tx, request_keys).await?;
        let to_answer = cards::with_ids(tx, answered_ids).await?;
        Ok(Self {
            tx,
            lock,
            replays,
            to_answer: to_answer.into_iter().map(|card| (card.id, card)).collect(),
            unsaved: UnsavedCards::default(),
            events: Vec::new(),
            created_for: BTreeMap::new(),
        })
    }

    async fn save(self) -> Result<()> {
        self.unsaved.save(self.tx, &self.lock).await?;
        events::append(self.tx, &self.lock, self.events).await
    }

    /// Carries out one write, unless it is a retry.
    async fn apply(
        &mut self,
        permit: &Permit<AnyChange>,
        request_key: Option<RequestKey>,
        change: CardChange,
        span: &Span,
    ) -> Result<Option<pb::Card>> {
        // Every method's response is a card and nothing else, so one type stands for them all.
        if let Some(CreateCardResponse { card }) = self.replays.find(self.tx, request_key)? {
            return Ok(card);
        }
        self.tx.check_quota(permit)?;
        let card = match change {
            CardChange::Create(draft) => self.create(permit, draft, span).await?,
            CardChange::Answer { card, submission } => {
                self.answer(permit, card, submission, span)?
            }
        };
        permit.record_subject(card.id.any());
        let response = CreateCardResponse {
            card: Some(card.shown_to(permit.standing(), Time::now())?),
        };
        self.replays.save(self.tx, request_key, &response)?;
        Ok(response.card)
    }

    /// Returns the new card or, for a repeat, the first card with its idempotency key.
    async fn create(
        &mut self,
        permit: &Permit<AnyChange>,
        draft: CardDraft,
        span: &Span,
    ) -> Result<Card> {
        let keys = draft.keys;
        let id = CardId::generate();
        let mut card = Card::new(id, permit.target()?, permit.standing(), draft, Time::now())?;
        card.trace_parent = trace_parent(span);

        if let Some(key) = keys.idempotency
            && let Some(first) = cards::find_by_idempotency_key(self.tx, card.issue, key).await?
        {
            first.check_repeat(&card)?;
            return Ok(first);
        }
        if let Some(owner) = card.quota_owner {
            self.count_unanswered(permit, owner).await?;
        }
        if let Some(target) = keys.target {
            self.expire_superseded(&card, target).await?;
        }
        let bytes = self.unsaved.add_new(&card, keys, self.tx.keys())?;
        self.tx.charge_quota(permit, bytes);
        self.events.push(CardEvent::created(&card));
        Ok(card)
    }

    /// Counts one more unanswered card for `owner`, or refuses it if that is one too many.
    async fn count_unanswered(&mut self, permit: &Permit<AnyChange>, owner: AnyId) -> Result<()> {
        let since = Time::now() - UNANSWERED_COUNTS_FOR;
        let stored = cards::count_unanswered(self.tx, owner, since).await?;
        let in_batch = self.created_for.entry(owner).or_default();
        if let Err(refusal) = rules::check_unanswered(stored + *in_batch) {
            permit.amend(|summary| summary.reason = Some(refusal.reason));
            return Err(refusal);
        }
        *in_batch += 1;
        Ok(())
    }

    async fn expire_superseded(&mut self, new: &Card, target: KeyDigest) -> Result<()> {
        let superseded = expiry::superseded_by(self.tx, new, target).await?;
        let expired = expiry::expire(self.tx, &self.lock, superseded, Expiry::StaleTarget).await?;
        self.events.extend(expired);
        Ok(())
    }

    fn answer(
        &mut self,
        permit: &Permit<AnyChange>,
        id: CardId,
        submission: Submission,
        span: &Span,
    ) -> Result<Card> {
        let issue = permit.target()?.issue;
        let mut card = match self.to_answer.remove(&id) {
            Some(card) if card.issue == issue => card,
            _ => return Err(Error::not_found("card")),
        };
        card.answer(submission, permit.standing(), Time::now())?;
        // The trace of this call links to that of the card's previous change.
        trace::link(span, &card.trace_parent);
        card.trace_parent = trace_parent(span);

        self.unsaved.add_answered(&card, self.tx.keys())?;
        self.events.push(CardEvent::answered(&card));
        Ok(card)
    }
}

fn trace_parent(span: &Span) -> String {
    span.in_scope(trace::current).unwrap_or_default()
}
