//! What has happened to cards, numbered in commit order.

use paddock_api::{Result, interactions::CardState};
use paddock_guard::Permit;
use paddock_store::{Conn, Query, Row, Select, sql};
use paddock_trust::{
    CardId, CompanyId, IssueId,
    table::{ListCards, Upkeep},
};

use super::cards;
use crate::rules::Card;

pub const HEAD: &str = "SELECT value FROM event_counter";
const EVENTS: &str = "SELECT c.*, e.cursor, e.state AS event_state, e.is_partial FROM events e JOIN cards c ON c.id = e.card_id WHERE e.cursor > $1 AND e.cursor <= $2";
const NEXT_FEW: &str = "ORDER BY e.cursor LIMIT 100";
/// Each watcher holds a batch while it sends it.
const BATCH_BYTES: usize = 128 << 10;

pub struct Event {
    pub company: CompanyId,
    pub issue: IssueId,
    pub card: CardId,
    pub state: CardState,
    pub is_partial: bool,
}

/// Some events, each with its cursor and its card as it is now, and the cursor to go on from.
pub struct Batch {
    pub events: Vec<(i64, CardState, Card)>,
    pub cursor: i64,
    /// The cursors of those that left a card pending, and did not open it.
    pub partial_answers: Vec<i64>,
}

impl From<&Card> for Event {
    fn from(card: &Card) -> Self {
        Self {
            company: card.company,
            issue: card.issue,
            card: card.id,
            state: card.state,
            is_partial: false,
        }
    }
}

pub async fn head(conn: &mut Conn) -> Result<i64> {
    sql!(HEAD).one(conn).await?.get("value")
}

/// Whoever changes any card takes this first.
pub async fn lock(tx: &mut Conn) -> Result<()> {
    sql!(HEAD).locking().all(tx).await.map(drop)
}

pub async fn append(tx: &mut Conn, events: Vec<Event>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let count = events.len() as i64;
    let last: i64 = sql!(
        "UPDATE event_counter SET value = value + $1 RETURNING value",
        count
    )
    .one(tx)
    .await?
    .get("value")?;
    let rows = (last - count + 1..).zip(events).map(|(cursor, event)| {
        [
            cursor.into(),
            event.company.into(),
            event.issue.into(),
            event.card.into(),
            event.state.to_string().into(),
            event.is_partial.into(),
        ]
    });
    Query::with_rows(
        "INSERT INTO events (cursor, company_id, issue_id, card_id, state, is_partial) VALUES ?",
        rows.collect(),
    )
    .defer(tx)
}

/// The next events that the caller may see.
pub async fn visible(
    permit: &Permit<ListCards>,
    issue: Option<IssueId>,
    after: i64,
) -> Result<Batch> {
    let narrow = |select: Select| {
        select
            .filter("e.company_id = ?", Some(permit.company()))
            .filter("e.issue_id = ?", issue)
            .filter("e.issue_id = ?", cards::only_issue(permit))
    };
    next(permit, after, narrow).await
}

pub async fn every(permit: &Permit<Upkeep>, after: i64) -> Result<Batch> {
    next(permit, after, |select| select).await
}

async fn next<A>(
    permit: &Permit<A>,
    after: i64,
    narrow: impl FnOnce(Select) -> Select,
) -> Result<Batch> {
    let conn = &mut permit.reader();
    let head = head(conn).await?;
    let read = |row: &Row| {
        Ok((
            row.get("cursor")?,
            row.parse("event_state")?,
            cards::read(row, permit.keys())?,
        ))
    };
    let rows = narrow(Select::new(sql!(EVENTS, after, head)))
        .up_to_bytes(BATCH_BYTES)
        .all(conn, NEXT_FEW)
        .await?;
    let events: Vec<_> = rows.iter().map(read).collect::<Result<_>>()?;
    let partial = rows
        .iter()
        .filter(|row| row.get("is_partial").unwrap_or(false));
    let partial_answers = partial
        .map(|row| row.get("cursor"))
        .collect::<Result<_>>()?;
    Ok(Batch {
        cursor: events
            .last()
            .map_or(head.max(after), |(cursor, ..)| *cursor),
        events,
        partial_answers,
    })
}
