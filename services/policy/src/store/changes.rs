//! The change log, from which every service learns that what it has cached of trust is out of date.
//!
//! Whatever changes or deletes a row that a standing or `DescribeTools` is read from must call
//! [`record`] in the same transaction. An entry takes its number under the lock of the counter's
//! row, so numbers are in commit order.

use paddock_api::{Error, Result, Time, policy::ChangeCursor};
use paddock_guard::Changes;
use paddock_store::{Conn, Transaction, Values, row, statements};
use paddock_trust::AnyId;

/// How many entries are kept. A reader that is further behind is told that everything has changed.
const KEPT: i64 = 2_000;

row! {
    struct NewChangeRow {
        number: i64,
        subject_id: AnyId,
        created_at: Time,
    }

    struct ChangeRow {
        number: i64,
        /// It is empty in the log's first entry, which a migration made.
        subject_id: String,
        created_at: Time,
    }
}

impl ChangeRow {
    /// A cursor has the entry's time too, so that it does not fit a database that was restored and
    /// has given the number out again.
    fn cursor(&self) -> ChangeCursor {
        ChangeCursor {
            number: self.number,
            time: self.created_at.0,
        }
    }
}

statements! {
    fn raise_counter(count: i64) -> Write<i64> {
        "UPDATE change_counter SET value = value + {count} RETURNING value"
    }

    fn insert_changes(rows: Values<NewChangeRow>) -> Write {
        "INSERT INTO changes {rows}"
    }

    fn delete_between(after: i64, last: i64) -> Write {
        "DELETE FROM changes WHERE number > {after} AND number <= {last}"
    }

    fn select_from(number: i64) -> Read<ChangeRow> {
        "SELECT * FROM changes WHERE number >= {number} ORDER BY number"
    }

    fn select_latest() -> Read<ChangeRow> {
        "SELECT * FROM changes ORDER BY number DESC LIMIT 1"
    }
}

/// Records that the things with these ids have changed, and drops as many of the oldest entries.
pub async fn record(tx: &mut Transaction, subjects: Vec<AnyId>) -> Result<()> {
    if subjects.is_empty() {
        return Ok(());
    }
    let count = subjects.len() as i64;
    let last = raise_counter(count).one(tx).await?;
    let previous = last - count;
    let mut rows = Vec::new();
    for (number, subject_id) in (previous + 1..).zip(subjects) {
        rows.push(NewChangeRow {
            number,
            subject_id,
            created_at: Time::now(),
        });
    }
    insert_changes(Values(rows)).execute(tx).await?;
    delete_between(previous - KEPT, last - KEPT)
        .execute(tx)
        .await?;
    Ok(())
}

/// Records a change that may affect any caller.
pub async fn record_everything(tx: &mut Transaction) -> Result<()> {
    record(tx, vec![Changes::EVERYTHING]).await
}

/// What has changed after `cursor`. If the log does not have that entry, the answer is everything.
pub async fn since(conn: &mut Conn, cursor: ChangeCursor) -> Result<Changes> {
    let is_first_read = cursor.number == 0;
    if is_first_read {
        return everything(conn).await;
    }
    let rows = select_from(cursor.number).all(conn).await?;
    let Some((first, later)) = rows.split_first() else {
        return everything(conn).await;
    };
    if first.cursor() != cursor {
        return everything(conn).await;
    }

    let mut subjects = Vec::new();
    for row in later {
        let Ok(subject) = row.subject_id.parse() else {
            return Err(Error::internal("a change has no subject"));
        };
        subjects.push(subject);
    }
    let cursor = later.last().unwrap_or(first).cursor();
    Ok(Changes { cursor, subjects })
}

async fn everything(conn: &mut Conn) -> Result<Changes> {
    let latest = select_latest().one(conn).await?;
    Ok(Changes {
        cursor: latest.cursor(),
        subjects: vec![Changes::EVERYTHING],
    })
}
