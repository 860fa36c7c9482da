//! The table of cards.

use paddock_api::{
    Error, Result, Time,
    interactions::{CardState, Expiry},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_keys::Keyring;
use paddock_server::trace;
use paddock_store::{Conn, Json, Row, Select, sql};
use paddock_trust::{
    Actor, CardId, Id, IssueId, RunKind,
    table::{Audience, ListCards},
};

use super::events::Event;
use crate::rules::{Card, Ending};

const SOME: &str = "ORDER BY id LIMIT 1000";

/// The digests of the keys that a creator gave.
#[derive(Clone, Copy, Default)]
pub struct Keys {
    pub idempotency: Option<[u8; 32]>,
    pub target: Option<[u8; 32]>,
}

/// Gives the card that has the same idempotency key, if there is one, and then stores nothing.
pub async fn insert<A>(tx: &mut Write<'_, A>, card: &Card, keys: Keys) -> Result<Option<Card>> {
    let sealing = tx.permit().keys();
    let inserted = sql!(
        "INSERT INTO cards (id, company_id, issue_id, kind, state, payload, outcome, digest, idempotency_key, target_key, step_id,
                            quiet, creator, creator_agent, human_only, allow_creator, addressee, created_at, expires_at, trace_parent)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)
         ON CONFLICT (issue_id, idempotency_key) DO NOTHING",
        card.id,
        card.company,
        card.issue,
        &card.kind,
        card.state.to_string(),
        card.payload.seal(sealing, card.id.any())?,
        card.outcome.seal(sealing, card.id.any())?,
        &card.digest,
        keys.idempotency,
        keys.target,
        card.step,
        card.quiet,
        Json(card.audience.creator),
        card.audience.creator_agent,
        card.audience.human_only,
        card.audience.allow_creator,
        card.audience.addressee,
        card.created,
        card.expires,
        trace::current(),
    );
    if inserted.execute(tx).await? == 1 {
        return Ok(None);
    }
    let first = sql!(
        "SELECT * FROM cards WHERE issue_id = $1 AND idempotency_key = $2",
        card.issue,
        keys.idempotency
    );
    read(&first.one(tx).await?, sealing).map(Some)
}

/// The card's issue and audience. For a card that does not exist, they match nothing.
pub async fn facts(conn: &mut Conn, id: CardId) -> Result<(IssueId, Audience)> {
    let query = "SELECT issue_id, creator, creator_agent, human_only, allow_creator, addressee FROM cards WHERE id = $1";
    match sql!(query, id).optional(conn).await? {
        Some(row) => Ok((row.parse("issue_id")?, audience(&row)?)),
        None => Ok((IssueId::UNKNOWN, Audience::default())),
    }
}

pub async fn get<A>(permit: &Permit<A>, id: CardId) -> Result<Card> {
    let query = sql!("SELECT * FROM cards WHERE id = $1 AND issue_id = $2", id, permit.target()?.issue);
    read(&query.one(&mut permit.reader()).await?, permit.keys())
}

/// Reads the card and keeps every other writer off it until `tx` ends.
pub async fn lock<A>(tx: &mut Write<'_, A>, id: CardId) -> Result<Card> {
    let permit = tx.permit();
    let lock = "UPDATE cards SET quiet = quiet WHERE id = $1 AND issue_id = $2 RETURNING *";
    read(&sql!(lock, id, permit.target()?.issue).one(tx).await?, permit.keys())
}

pub async fn save_answer<A>(tx: &mut Write<'_, A>, card: &Card) -> Result<()> {
    let ending = card.ending.as_ref();
    sql!(
        "UPDATE cards SET state = $2, outcome = $3, resolver = $4, resolver_agent = $5, reason = $6, resolved_at = $7,
                          trace_parent = $8 WHERE id = $1",
        card.id,
        card.state.to_string(),
        card.outcome.seal(tx.permit().keys(), card.id.any())?,
        Json(ending.map(|ending| ending.by)),
        ending.and_then(|ending| ending.agent),
        ending.map_or(None::<Vec<u8>>.into(), |ending| paddock_store::Value::from(&ending.reason)),
        card.resolved,
        trace::current(),
    )
    .execute(tx)
    .await
    .map(drop)
}

/// The pending cards on an issue that were made before `before`.
pub fn pending_on(issue: IssueId, before: Time) -> Select {
    Select::new(sql!(
        "SELECT id FROM cards WHERE issue_id = $1 AND state = 'pending' AND created_at <= $2",
        issue,
        before
    ))
}

/// Some of the cards that `select` finds.
pub async fn ids(conn: &mut Conn, select: Select) -> Result<Vec<CardId>> {
    select.all(conn, SOME).await?.iter().map(|row| row.parse("id")).collect()
}

pub async fn overdue(conn: &mut Conn, now: Time) -> Result<Vec<CardId>> {
    ids(conn, Select::new(sql!("SELECT id FROM cards WHERE state = 'pending' AND expires_at <= $1", now)))
        .await
}

/// Expires those of `cards` that are still pending.
pub async fn expire(tx: &mut Conn, cards: Vec<CardId>, expiry: Expiry) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for card in cards {
        let update = "
            UPDATE cards SET state = 'expired', expiry = $2, resolved_at = $3 WHERE id = $1 AND state = 'pending'
            RETURNING company_id, issue_id";
        if let Some(row) = sql!(update, card, expiry.to_string(), Time::now()).optional(tx).await? {
            events.push(Event {
                company: row.parse("company_id")?,
                issue: row.parse("issue_id")?,
                card,
                state: CardState::Expired,
                is_partial: false,
            });
        }
    }
    Ok(events)
}

/// The one issue whose cards the caller may read, if it may not read all of its company's.
pub fn only_issue(permit: &Permit<ListCards>) -> Option<IssueId> {
    permit.standing().run().filter(|run| run.kind == RunKind::SkillTest).map(|run| run.issue)
}

/// The cards that the caller may read, and that may be in `state`. Expiry is judged when each is read.
pub fn visible(permit: &Permit<ListCards>, state: Option<CardState>) -> Select {
    Select::new(sql!("SELECT * FROM cards WHERE company_id = $1", permit.company()))
        .filter("issue_id = ?", only_issue(permit))
        .filter(
            "state = ?",
            state.filter(|state| *state != CardState::Expired).map(|state| state.to_string()),
        )
}

fn audience(row: &Row) -> Result<Audience> {
    Ok(Audience {
        creator: row.json("creator")?,
        creator_agent: row.maybe_parse("creator_agent")?,
        human_only: row.get("human_only")?,
        allow_creator: row.get("allow_creator")?,
        addressee: row.maybe_parse("addressee")?,
    })
}

pub fn read(row: &Row, keys: &Keyring) -> Result<Card> {
    let id: CardId = row.parse("id")?;
    let ending = |by: Actor| {
        Ok::<_, Error>(Ending { by, agent: row.maybe_parse("resolver_agent")?, reason: row.get("reason")? })
    };
    Ok(Card {
        id,
        company: row.parse("company_id")?,
        issue: row.parse("issue_id")?,
        kind: row.get("kind")?,
        state: row.parse("state")?,
        expiry: row.maybe_parse("expiry")?,
        payload: Stamped::unseal(&row.get::<Vec<u8>>("payload")?, keys, id.any())?,
        outcome: Stamped::unseal(&row.get::<Vec<u8>>("outcome")?, keys, id.any())?,
        digest: row.get("digest")?,
        step: row.maybe_parse("step_id")?,
        quiet: row.get("quiet")?,
        trace_parent: row.text("trace_parent")?,
        audience: audience(row)?,
        created: row.get("created_at")?,
        expires: row.maybe("expires_at")?,
        resolved: row.maybe("resolved_at")?,
        ending: row.json::<Option<Actor>>("resolver")?.map(ending).transpose()?,
    })
}
