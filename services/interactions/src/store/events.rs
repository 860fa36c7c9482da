//! The table of events, and the counter that numbers them.
//!
//! An event takes its number under the counter's lock, which is held until the commit. So numbers
//! are in commit order, and a reader's cursor never skips a late commit.

use paddock_api::{Result, interactions::CardState};
use paddock_guard::Permit;
use paddock_store::{
    Conn, ListQuery, Text, Transaction, Values, check_lists,
    list::{equals, literal, value},
    row,
    sea_query::{Asterisk, Expr, ExprTrait, JoinType, Order, Query},
    statements,
};
use paddock_trust::{
    CardId, CompanyId, Id, IssueId,
    table::{ListCards, Upkeep},
};

use super::cards::CardRow;
use crate::rules::{CardEvent, EventPage, RecordedEvent, only_readable_issue};

const PAGE_EVENTS: u32 = 100;
/// Each watcher holds a page while it sends it, so pages are small.
const PAGE_BYTES: usize = 128 << 10;

row! {
    struct NewEventRow {
        cursor: i64,
        company_id: CompanyId,
        issue_id: IssueId,
        card_id: CardId,
        state: Text<CardState>,
        is_partial: bool,
    }

    struct EventRow {
        cursor: i64,
        event_state: Text<CardState>,
        is_partial: bool,
        card: CardRow,
    }
}

statements! {
    pub fn select_last_cursor() -> Read<i64> {
        "SELECT value FROM event_counter"
    }

    fn lock_counter() -> Lock<i64> {
        "SELECT value FROM event_counter"
    }

    fn raise_counter(count: i64) -> Write<i64> {
        "UPDATE event_counter SET value = value + {count} RETURNING value"
    }

    fn insert_events(rows: Values<NewEventRow>) -> Write {
        "INSERT INTO events {rows}"
    }
}

/// Proof that a transaction holds the counter's lock. Only [`lock`] makes one.
pub struct EventLock(());

/// Takes the lock that orders all changes to cards. It is held until `tx` ends.
pub async fn lock(tx: &mut Transaction) -> Result<EventLock> {
    lock_counter().all(tx).await?;
    Ok(EventLock(()))
}

/// The cursor of the latest event.
pub async fn last_cursor(conn: &mut Conn) -> Result<i64> {
    select_last_cursor().one(conn).await
}

/// Numbers `events` and stores them.
pub async fn append(tx: &mut Transaction, _: &EventLock, events: Vec<CardEvent>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let count = events.len() as i64;
    let last = raise_counter(count).one(tx).await?;
    let first = last - count + 1;
    let mut rows = Vec::new();
    for (cursor, event) in (first..).zip(events) {
        rows.push(NewEventRow {
            cursor,
            company_id: event.company,
            issue_id: event.issue,
            card_id: event.card,
            state: Text(event.state),
            is_partial: event.is_partial,
        });
    }
    insert_events(Values(rows)).defer(tx)
}

/// The events after cursor `after` that the caller may see, on `issue` if that is given.
pub async fn visible_after(
    permit: &Permit<ListCards>,
    issue: Option<IssueId>,
    after: i64,
) -> Result<EventPage> {
    let filter = EventFilter {
        company: Some(permit.company()),
        issue,
        only_readable: only_readable_issue(permit.standing()),
    };
    read_page(permit, filter, after).await
}

/// The events of all companies after cursor `after`.
pub async fn all_after(permit: &Permit<Upkeep>, after: i64) -> Result<EventPage> {
    read_page(permit, EventFilter::default(), after).await
}

#[derive(Default)]
struct EventFilter {
    company: Option<CompanyId>,
    /// The issue that the caller asked for.
    issue: Option<IssueId>,
    /// The one issue that the caller may read.
    only_readable: Option<IssueId>,
}

async fn read_page<A>(permit: &Permit<A>, filter: EventFilter, after: i64) -> Result<EventPage> {
    let conn = &mut permit.reader();
    // It is read first, so that an empty page can move the cursor past events that did not match.
    let last = last_cursor(conn).await?;
    let mut events = Vec::new();
    for row in between(after, last, filter).all(conn).await? {
        events.push(RecordedEvent {
            cursor: row.cursor,
            state: row.event_state.0,
            is_partial: row.is_partial,
            card: row.card.into_card(permit.keys())?,
        });
    }
    let cursor = match events.last() {
        Some(event) => event.cursor,
        None => Ord::max(last, after),
    };
    Ok(EventPage { events, cursor })
}

/// One page of the events after cursor `after` and up to `last`, each with its card.
fn between(after: i64, last: i64, filter: EventFilter) -> ListQuery<EventRow> {
    let select = Query::select()
        .column(("c", Asterisk))
        .columns([("e", "cursor"), ("e", "is_partial")])
        .expr_as(Expr::col(("e", "state")), "event_state")
        .from_as("events", "e")
        .join_as(JoinType::Join, "cards", "c", literal("c.id = e.card_id"))
        .take();
    ListQuery::new(select)
        .require(Expr::col(("e", "cursor")).gt(value(after)))
        .require(Expr::col(("e", "cursor")).lte(value(last)))
        .filter(filter.company.map(|id| equals(("e", "company_id"), id)))
        .filter(filter.issue.map(|id| equals(("e", "issue_id"), id)))
        .filter(filter.only_readable.map(|id| equals(("e", "issue_id"), id)))
        .order_by(("e", "cursor"), Order::Asc)
        .limit(PAGE_EVENTS)
        .up_to_bytes(PAGE_BYTES)
}

check_lists!(between(
    0,
    1,
    EventFilter {
        company: Some(Id::generate()),
        issue: Some(Id::generate()),
        only_readable: Some(Id::generate()),
    }
));
