//! Makes and answers cards. Each change commits with its event, and events take their numbers under one lock, so changes
//! that arrive together share a transaction.

use std::{collections::BTreeMap, time::Duration};

use paddock_api::{
    Error, Result, Time,
    interactions::{self as pb, CreateCardResponse, Expiry},
};
use paddock_guard::{Batch, BatchedWrite, Permit, RequestKey, Tx};
use paddock_server::trace;
use paddock_store::{Json, row_bytes};
use paddock_trust::{AnyId, CardId, Id, Reason};
use tracing::Span;

use crate::{
    InteractionsServer,
    rules::{Card, Draft, Verb},
    store::{
        cards::{self, Keys},
        events::{self, Event},
    },
};

/// Of the cards of one untrusted run, with the work that it creates, that nobody has answered.
const MAX_UNANSWERED: u32 = 100;
/// A card that was withdrawn or has expired still counts for this long, since people were told of it.
const UNANSWERED_COUNTS_FOR: Duration = Duration::from_secs(24 * 60 * 60);

pub enum Change {
    Create(Draft, Keys),
    /// `seen` is the digest of what the resolver was shown.
    Answer {
        card: CardId,
        verb: Verb,
        seen: Option<String>,
        reason: String,
    },
}

pub struct Write {
    permit: Permit<()>,
    once: Option<RequestKey>,
    change: Change,
    span: Span,
}

impl InteractionsServer {
    /// Gives the card as it then is.
    pub(super) async fn change<A>(
        &self,
        permit: Permit<A>,
        once: Option<RequestKey>,
        change: Change,
    ) -> Result<Option<pb::Card>> {
        let write = Write {
            permit: permit.for_any_action(),
            once,
            change,
            span: Span::current(),
        };
        self.writes.run(write).await.inspect(|_| self.bell.ring())
    }
}

/// What one transaction has read, and has yet to store.
struct Desk<'a> {
    tx: &'a mut Batch,
    stored: BTreeMap<CardId, Card>,
    rows: Vec<cards::Columns>,
    events: Vec<Event>,
    /// How many of the new cards count against each quota's owner.
    opened: BTreeMap<AnyId, u32>,
}

impl BatchedWrite for Write {
    type Done = Option<pb::Card>;

    fn subject(&self) -> Option<AnyId> {
        self.permit.lineage().map(|target| target.issue.any())
    }

    fn quota_owner(&self) -> Option<AnyId> {
        self.permit.standing().quota_owner()
    }

    async fn run_all(tx: &mut Batch, all: Vec<Self>) -> Result<Vec<Result<Self::Done>>> {
        events::lock(tx).await?;
        tx.look_up(all.iter().filter_map(|write| write.once).collect())
            .await?;
        let answered: Vec<_> = all
            .iter()
            .filter_map(|write| {
                if let Change::Answer { card, .. } = write.change {
                    Some(card)
                } else {
                    None
                }
            })
            .collect();
        let stored = cards::several(tx, answered)
            .await?
            .into_iter()
            .map(|card| (card.id, card))
            .collect();
        let mut desk = Desk {
            tx,
            stored,
            rows: Vec::new(),
            events: Vec::new(),
            opened: BTreeMap::new(),
        };
        let mut outcomes = Vec::new();
        for Self {
            permit,
            once,
            change,
            span,
        } in all
        {
            let outcome = desk.apply(&permit, once, change, &span).await;
            outcomes.push(desk.tx.conclude(&permit, outcome)?);
        }
        cards::save(desk.tx, desk.rows).await?;
        events::append(desk.tx, desk.events)
            .await
            .map(|()| outcomes)
    }
}

impl Desk<'_> {
    /// Every method's response is a card and nothing else, so one type stands for all that are remembered.
    async fn apply(
        &mut self,
        permit: &Permit<()>,
        once: Option<RequestKey>,
        change: Change,
        span: &Span,
    ) -> Result<Option<pb::Card>> {
        if let Some(CreateCardResponse { card }) = self.tx.replay(once)? {
            return Ok(card);
        }
        self.tx.check_quota(permit)?;
        let trace_parent = span.in_scope(trace::current).unwrap_or_default();
        let card = match change {
            Change::Create(draft, keys) => {
                let card = Card::new(
                    CardId::generate(),
                    permit.target()?,
                    permit.standing(),
                    draft,
                    Time::now(),
                )?;
                self.create(
                    permit,
                    Card {
                        trace_parent,
                        ..card
                    },
                    keys,
                )
                .await?
            }
            Change::Answer {
                card,
                verb,
                seen,
                reason,
            } => {
                let issue = permit.target()?.issue;
                let mut card = self
                    .stored
                    .remove(&card)
                    .filter(|card| card.issue == issue)
                    .ok_or_else(|| Error::not_found("card"))?;
                card.answer(
                    verb,
                    permit.standing(),
                    seen.as_deref(),
                    &reason,
                    Time::now(),
                )?;
                trace::link(
                    span,
                    &std::mem::replace(&mut card.trace_parent, trace_parent),
                );
                self.rows.push(cards::columns(&card, None, self.tx.keys())?);
                self.events.push(Event {
                    is_partial: card.state == pb::CardState::Pending,
                    ..(&card).into()
                });
                card
            }
        };
        permit.concerns(card.id.any());
        let response = CreateCardResponse {
            card: card.message(permit.standing())?,
        };
        self.tx.remember(once, &response)?;
        Ok(response.card)
    }

    async fn create(&mut self, permit: &Permit<()>, card: Card, keys: Keys) -> Result<Card> {
        if let Some(key) = keys.idempotency
            && let Some(first) = cards::by_key(self.tx, card.issue, key).await?
        {
            if !first.is_repeated_by(&card) || first.step != card.step {
                return Err(Error::new(
                    Reason::AlreadyExists,
                    "another card on the issue has that idempotency key",
                )
                .next("use a new key"));
            }
            return Ok(first);
        }
        if let Some(owner) = card.quota_owner {
            self.take_place(permit, owner).await?;
        }
        if keys.target.is_some() {
            // A creator supersedes only its own cards, or anyone could expire anyone's.
            let own = match card.audience.creator_agent {
                Some(agent) => ("creator_agent = ?", vec![agent.into()]),
                None => ("creator = ?", vec![Json(card.audience.creator).into()]),
            };
            let same_target = cards::pending_on(card.issue, card.created)
                .filter("target_key = ?", keys.target)
                .require_any([own]);
            let stale = cards::ids(
                self.tx,
                same_target.filter("digest <> ?", Some(&card.digest)),
            )
            .await?;
            self.events
                .extend(cards::expire(self.tx, stale, Expiry::StaleTarget).await?);
        }
        let row = cards::columns(&card, Some(keys), self.tx.keys())?;
        self.tx.count_stored(permit, row_bytes(&row));
        self.rows.push(row);
        self.events.push((&card).into());
        Ok(card)
    }

    /// Counts one more unanswered card for `owner`, or refuses it.
    async fn take_place(&mut self, permit: &Permit<()>, owner: AnyId) -> Result<()> {
        let stored =
            cards::count_unanswered(self.tx, owner, Time::now() - UNANSWERED_COUNTS_FOR).await?;
        let opened = self.opened.entry(owner).or_default();
        if stored + *opened >= MAX_UNANSWERED {
            permit.amend(|summary| summary.reason = Some(Reason::LimitExceeded));
            let message = format!(
                "an untrusted run may have {MAX_UNANSWERED} cards that nobody has answered, and this is one more"
            );
            return Err(Error::new(Reason::LimitExceeded, message)
                .next("wait until one of them is answered"));
        }
        *opened += 1;
        Ok(())
    }
}
