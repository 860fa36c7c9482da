//! Makes and answers cards. Each change commits with its event.

use paddock_api::{
    Error, Result, Time,
    interactions::{self as pb, Expiry},
};
use paddock_guard::Write;
use paddock_store::Json;
use paddock_trust::{CardId, Id, Reason};

use crate::{
    rules::{Card, Draft, Verb},
    store::{
        cards::{self, Keys},
        events,
    },
};

pub async fn create<A>(tx: &mut Write<'_, A>, draft: Draft, keys: Keys) -> Result<Option<pb::Card>> {
    let (permit, now) = (tx.permit(), Time::now());
    let card = Card::new(CardId::generate(), permit.target()?, permit.standing(), draft, now)?;
    if let Some(first) = cards::insert(tx, &card, keys).await? {
        if !first.is_repeated_by(&card) || first.step != card.step {
            return Err(Error::new(
                Reason::AlreadyExists,
                "another card on the issue has that idempotency key",
            )
            .next("use a new key"));
        }
        return first.message(permit.standing());
    }
    permit.concerns(card.id.any());

    let mut happened = Vec::new();
    if keys.target.is_some() {
        // A creator supersedes only its own cards, or anyone could expire anyone's.
        let own = match card.audience.creator_agent {
            Some(agent) => ("creator_agent = ?", vec![agent.into()]),
            None => ("creator = ?", vec![Json(card.audience.creator).into()]),
        };
        let same_target =
            cards::pending_on(card.issue, now).filter("target_key = ?", keys.target).require_any([own]);
        let stale = cards::ids(tx, same_target.filter("digest <> ?", Some(&card.digest))).await?;
        happened = cards::expire(tx, stale, Expiry::StaleTarget).await?;
    }
    happened.push((&card).into());
    events::append(tx, happened).await?;
    card.message(permit.standing())
}

pub async fn answer<A>(
    tx: &mut Write<'_, A>,
    id: &str,
    verb: Verb,
    seen: Option<&str>,
    reason: &str,
) -> Result<Option<pb::Card>> {
    let (permit, mut card) = (tx.permit(), cards::lock(tx, CardId::target(id)).await?);
    card.answer(verb, permit.standing(), seen, reason, Time::now())?;
    permit.concerns(card.id.any());
    paddock_server::trace::link(&tracing::Span::current(), &card.trace_parent);
    cards::save_answer(tx, &card).await?;
    events::append(
        tx,
        vec![events::Event { is_partial: card.state == pb::CardState::Pending, ..(&card).into() }],
    )
    .await?;
    card.message(permit.standing())
}
