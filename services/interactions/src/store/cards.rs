//! The table of cards.

use paddock_api::{
    Error, Result, Time, field,
    interactions::{CardState, Expiry},
};
use paddock_guard::{Permit, Stamped, Tx};
use paddock_keys::Keyring;
use paddock_store::{Conn, Json, Query, Row, Select, Value, sql};
use paddock_trust::{
    Actor, AnyId, CardId, Id, IssueId, RunKind,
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

pub type Columns = [Value; 27];

/// `new` has the keys of a card that is not stored yet. Of any other, only what an answer changes counts.
pub fn columns(card: &Card, new: Option<Keys>, sealing: &Keyring) -> Result<Columns> {
    let ending = card.ending.as_ref();
    let keys = new.unwrap_or_default();
    Ok([
        card.id.into(),
        card.company.into(),
        card.issue.into(),
        (&card.kind).into(),
        card.state.to_string().into(),
        if new.is_some() {
            card.payload.seal(sealing, card.id.any())?
        } else {
            Vec::new().into()
        },
        card.outcome.seal(sealing, card.id.any())?,
        (&card.digest).into(),
        keys.idempotency.into(),
        keys.target.into(),
        card.step.into(),
        card.quiet.into(),
        Json(card.audience.creator).into(),
        card.audience.creator_agent.into(),
        card.audience.human_only.into(),
        card.audience.allow_creator.into(),
        card.audience.addressee.into(),
        card.created.into(),
        card.expires.into(),
        field::given(&card.trace_parent).into(),
        Json(ending.map(|ending| ending.by)).into(),
        ending.and_then(|ending| ending.agent).into(),
        ending.map_or(None::<Vec<u8>>.into(), |ending| Value::from(&ending.reason)),
        card.resolved.into(),
        card.expiry.map(|expiry| expiry.to_string()).into(),
        Json(&card.ancestors).into(),
        card.quota_owner.into(),
    ])
}

pub async fn save(tx: &mut impl Tx, rows: Vec<Columns>) -> Result<()> {
    let upsert = "
        INSERT INTO cards (id, company_id, issue_id, kind, state, payload, outcome, digest, idempotency_key, target_key, step_id, quiet,
                           creator, creator_agent, human_only, allow_creator, addressee, created_at, expires_at, trace_parent, resolver,
                           resolver_agent, reason, resolved_at, expiry, ancestors, quota_owner_id)
        VALUES ?
        ON CONFLICT (id) DO UPDATE SET state = excluded.state, outcome = excluded.outcome, resolver = excluded.resolver,
            resolver_agent = excluded.resolver_agent, reason = excluded.reason, resolved_at = excluded.resolved_at, trace_parent = excluded.trace_parent";
    Query::with_rows(upsert, rows).execute(tx).await.map(drop)
}

pub async fn by_key(tx: &mut impl Tx, issue: IssueId, key: [u8; 32]) -> Result<Option<Card>> {
    let found = sql!(
        "SELECT * FROM cards WHERE issue_id = $1 AND idempotency_key = $2",
        issue,
        key
    )
    .optional(tx)
    .await?;
    found.map(|row| read(&row, tx.keys())).transpose()
}

pub async fn several(tx: &mut impl Tx, ids: Vec<CardId>) -> Result<Vec<Card>> {
    sql!("SELECT * FROM cards WHERE id IN (?)")
        .among(ids)
        .all(tx)
        .await?
        .iter()
        .map(|row| read(row, tx.keys()))
        .collect()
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
    let query = sql!(
        "SELECT * FROM cards WHERE id = $1 AND issue_id = $2",
        id,
        permit.target()?.issue
    );
    read(&query.one(&mut permit.reader()).await?, permit.keys())
}

/// The pending cards on an issue that were made before `before`.
pub fn pending_on(issue: IssueId, before: Time) -> Select {
    Select::new(sql!(
        "SELECT id FROM cards WHERE issue_id = $1 AND state = 'pending' AND created_at <= $2",
        issue,
        before
    ))
}

/// How many of `owner`'s cards are pending, or were made after `since` and ended with no answer.
pub async fn count_unanswered(conn: &mut Conn, owner: AnyId, since: Time) -> Result<u32> {
    let query = "
        SELECT COUNT(*) AS unanswered FROM cards
        WHERE quota_owner_id = $1 AND state IN ('pending', 'cancelled', 'expired') AND (state = 'pending' OR created_at > $2)";
    sql!(query, owner, since).one(conn).await?.get("unanswered")
}

/// Some of the cards that `select` finds.
pub async fn ids(conn: &mut Conn, select: Select) -> Result<Vec<CardId>> {
    select
        .all(conn, SOME)
        .await?
        .iter()
        .map(|row| row.parse("id"))
        .collect()
}

pub async fn overdue(conn: &mut Conn, now: Time) -> Result<Vec<CardId>> {
    ids(
        conn,
        Select::new(sql!(
            "SELECT id FROM cards WHERE state = 'pending' AND expires_at <= $1",
            now
        )),
    )
    .await
}

/// Expires those of `cards` that are still pending.
pub async fn expire(tx: &mut Conn, cards: Vec<CardId>, expiry: Expiry) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for card in cards {
        let update = "
            UPDATE cards SET state = 'expired', expiry = $2, resolved_at = $3 WHERE id = $1 AND state = 'pending'
            RETURNING company_id, issue_id";
        if let Some(row) = sql!(update, card, expiry.to_string(), Time::now())
            .optional(tx)
            .await?
        {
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
    permit
        .standing()
        .run()
        .filter(|run| run.kind == RunKind::SkillTest)
        .map(|run| run.issue)
}

/// The cards that the caller may read, and that may be in `state`. Expiry is judged when each is read.
pub fn visible(permit: &Permit<ListCards>, state: Option<CardState>) -> Select {
    Select::of_company("cards", permit.company())
        .filter("issue_id = ?", only_issue(permit))
        .filter(
            "state = ?",
            state
                .filter(|state| *state != CardState::Expired)
                .map(|state| state.to_string()),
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
        Ok::<_, Error>(Ending {
            by,
            agent: row.maybe_parse("resolver_agent")?,
            reason: row.get("reason")?,
        })
    };
    Ok(Card {
        id,
        company: row.parse("company_id")?,
        issue: row.parse("issue_id")?,
        ancestors: row.json::<Option<_>>("ancestors")?.unwrap_or_default(),
        quota_owner: row.maybe_parse("quota_owner_id")?,
        kind: row.get("kind")?,
        state: row.parse("state")?,
        expiry: row.maybe_parse("expiry")?,
        payload: Stamped::unseal_or(
            &row.get::<Vec<u8>>("payload")?,
            keys,
            id.any(),
            Default::default(),
        )?,
        outcome: Stamped::unseal_or(
            &row.get::<Vec<u8>>("outcome")?,
            keys,
            id.any(),
            Default::default(),
        )?,
        digest: row.get("digest")?,
        step: row.maybe_parse("step_id")?,
        quiet: row.get("quiet")?,
        trace_parent: row.text("trace_parent")?,
        audience: audience(row)?,
        created: row.get("created_at")?,
        expires: row.maybe("expires_at")?,
        resolved: row.maybe("resolved_at")?,
        ending: row
            .json::<Option<Actor>>("resolver")?
            .map(ending)
            .transpose()?,
    })
}
