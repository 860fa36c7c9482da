//! What this service keeps of cards, which interactions owns: how far their events have been
//! followed, which cards are pending, and the outbox of those that must expire.

use paddock_api::{
    Result, Time,
    field::or_empty,
    interactions::{Ending, ExpireCardsRequest, Expiry},
};
use paddock_store::{Conn, In, Text, Transaction, Values, row, statements};
use paddock_trust::{AnyId, Id, IssueId, RunId};

use super::locks::{Graph, HeldLock};

/// How far the events of cards have been followed.
pub struct CardCursor {
    pub position: i64,
    /// Events up to here were applied before pending cards were tracked. They are read again only
    /// to learn which cards are pending.
    pub applied_until: i64,
}

/// A request that interactions has yet to be sent.
pub struct OutboxMessage {
    pub id: AnyId,
    pub request: ExpireCardsRequest,
}

row! {
    struct CursorRow {
        value: i64,
        replayed_until: i64,
    }

    struct PendingCardRow<'a> {
        card_id: &'a str,
        issue_id: &'a str,
    }

    struct OutboxRow {
        id: AnyId,
        issue_id: IssueId,
        expiry: Text<Expiry>,
        run_id: Option<RunId>,
        created_at: Time,
    }
}

statements! {
    fn select_cursor() -> Read<CursorRow> {
        "SELECT * FROM card_cursor"
    }

    fn update_cursor(from: i64, to: i64) -> Write {
        "UPDATE card_cursor SET value = {to} WHERE value = {from}"
    }

    fn insert_pending(rows: Values<PendingCardRow<'_>>) -> Write {
        "INSERT INTO pending_cards {rows} ON CONFLICT DO NOTHING"
    }

    fn delete_pending(in_cards: In<&str>) -> Write {
        "DELETE FROM pending_cards WHERE card_id {in_cards}"
    }

    fn count_pending_of(issue: IssueId) -> Read<u32> {
        "SELECT COUNT(*) FROM pending_cards WHERE issue_id = {issue}"
    }

    fn insert_message(rows: Values<OutboxRow>) -> Write {
        "INSERT INTO outbox {rows}"
    }

    fn select_messages() -> Read<OutboxRow> {
        "SELECT * FROM outbox ORDER BY created_at LIMIT 1000"
    }

    fn select_messages_of(issue: IssueId) -> Read<OutboxRow> {
        "SELECT * FROM outbox WHERE issue_id = {issue} ORDER BY created_at LIMIT 1000"
    }

    fn delete_message(id: AnyId) -> Write {
        "DELETE FROM outbox WHERE id = {id}"
    }
}

pub async fn cursor(conn: &mut Conn) -> Result<CardCursor> {
    let row = select_cursor().one(conn).await?;
    Ok(CardCursor {
        position: row.value,
        applied_until: row.replayed_until,
    })
}

/// Returns false if another replica has moved the cursor since it was read.
pub async fn advance_cursor(tx: &mut Transaction, cursor: &CardCursor, to: i64) -> Result<bool> {
    Ok(update_cursor(cursor.position, to).execute(tx).await? == 1)
}

/// Notes which cards have been opened, and which have ended.
pub async fn update_pending(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    opened: &[&Ending],
    ended: &[&Ending],
) -> Result<()> {
    let rows = opened.iter().map(|card| PendingCardRow {
        card_id: &card.card_id,
        issue_id: &card.issue_id,
    });
    let insert = insert_pending(Values(rows.collect()));
    let delete = delete_pending(In(ended.iter().map(|card| card.card_id.as_str()).collect()));
    insert.execute(tx).await?;
    delete.execute(tx).await?;
    Ok(())
}

pub async fn count_pending(conn: &mut Conn, issue: IssueId) -> Result<u32> {
    count_pending_of(issue).one(conn).await
}

/// Queues the message that some of the issue's cards can no longer be answered.
pub async fn queue_expiry(
    tx: &mut Transaction,
    issue: IssueId,
    expiry: Expiry,
    run: Option<RunId>,
) -> Result<()> {
    let row = OutboxRow {
        id: AnyId::generate(),
        issue_id: issue,
        expiry: Text(expiry),
        run_id: run,
        created_at: Time::now(),
    };
    insert_message(Values(vec![row])).execute(tx).await?;
    Ok(())
}

/// The oldest messages in the outbox, of one issue or of all.
pub async fn outbox(conn: &mut Conn, issue: Option<IssueId>) -> Result<Vec<OutboxMessage>> {
    let query = match issue {
        Some(issue) => select_messages_of(issue),
        None => select_messages(),
    };
    let mut messages = Vec::new();
    for row in query.all(conn).await? {
        let request = ExpireCardsRequest {
            issue_id: row.issue_id.to_string(),
            expiry: row.expiry.0.into(),
            run_id: or_empty(row.run_id),
            before: Some(row.created_at.into()),
        };
        messages.push(OutboxMessage {
            id: row.id,
            request,
        });
    }
    Ok(messages)
}

pub async fn remove_from_outbox(tx: &mut Transaction, id: AnyId) -> Result<()> {
    delete_message(id).execute(tx).await?;
    Ok(())
}
