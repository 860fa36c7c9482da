//! The table of cards.

use paddock_api::{Result, Time, interactions::CardState};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, Row, Select, sql};
use paddock_trust::{
    CardId, Id, IssueId, RunKind,
    table::{Audience, ListCards},
};

use crate::rules::{Card, Ending};

pub async fn insert<A>(tx: &mut Write<'_, A>, card: &Card) -> Result<()> {
    tx.permit().concerns(card.id.any());
    sql!(
        "INSERT INTO cards (id, company_id, issue_id, state, payload, digest, creator, creator_agent, human_only,
                            allow_creator, addressee, created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
        card.id,
        tx.permit().company(),
        card.issue,
        card.state.to_string(),
        &card.payload,
        &card.digest,
        Json(card.audience.creator),
        card.audience.creator_agent,
        card.audience.human_only,
        card.audience.allow_creator,
        card.audience.addressee,
        card.created,
        card.expires,
    )
    .execute(tx)
    .await
    .map(drop)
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
    read(
        &sql!("SELECT * FROM cards WHERE id = $1 AND issue_id = $2", id, permit.target()?.issue)
            .one(&mut permit.reader())
            .await?,
    )
}

/// Reads the card and keeps every other writer off it until `tx` ends.
pub async fn lock<A>(tx: &mut Write<'_, A>, id: CardId) -> Result<Card> {
    tx.permit().concerns(id.any());
    let lock = "UPDATE cards SET state = state WHERE id = $1 AND issue_id = $2 RETURNING *";
    read(&sql!(lock, id, tx.permit().target()?.issue).one(tx).await?)
}

pub async fn save_ending<A>(tx: &mut Write<'_, A>, card: &Card) -> Result<()> {
    let Some(Ending { by, reason, at }) = &card.ending else { return Ok(()) };
    let update = "UPDATE cards SET state = $2, resolver = $3, reason = $4, resolved_at = $5 WHERE id = $1";
    sql!(update, card.id, card.state.to_string(), Json(by), reason, *at).execute(tx).await.map(drop)
}

/// The cards that the caller may read, and that may be in `state`. Expiry is judged when each is read.
pub fn visible(permit: &Permit<ListCards>, state: Option<CardState>) -> Select {
    let only = permit.standing().run().filter(|run| run.kind == RunKind::SkillTest).map(|run| run.issue);
    Select::new(sql!("SELECT * FROM cards WHERE company_id = $1", permit.company()))
        .filter("issue_id = ?", only)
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

pub fn read(row: &Row) -> Result<Card> {
    let ending = |at: Time| {
        Ok::<_, paddock_api::Error>(Ending { by: row.json("resolver")?, reason: row.get("reason")?, at })
    };
    Ok(Card {
        id: row.parse("id")?,
        issue: row.parse("issue_id")?,
        state: row.parse("state")?,
        payload: row.get("payload")?,
        digest: row.get("digest")?,
        audience: audience(row)?,
        created: row.get("created_at")?,
        expires: row.maybe("expires_at")?,
        ending: row.maybe("resolved_at")?.map(ending).transpose()?,
    })
}
