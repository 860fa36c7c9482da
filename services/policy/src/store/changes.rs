//! The log from which every service learns that what it remembers of trust is no longer true.
//!
//! Whatever changes or deletes a row that [`crate::authority`] or `DescribeTools` reads must call [`note`] in the same transaction.

use paddock_api::{Result, Time, policy::ChangeCursor};
use paddock_guard::Changes;
use paddock_store::{Conn, Query, Row, sql};
use paddock_trust::{AnyId, Id};

/// A reader that is further behind forgets everything.
const KEPT: i64 = 2_000;

/// [`Id::UNKNOWN`] stands for everything.
pub async fn note(tx: &mut Conn, subjects: Vec<AnyId>) -> Result<()> {
    if subjects.is_empty() {
        return Ok(());
    }
    let count = subjects.len() as i64;
    let last: i64 = sql!(
        "UPDATE change_counter SET value = value + $1 RETURNING value",
        count
    )
    .one(tx)
    .await?
    .get("value")?;
    let rows = (last - count + 1..)
        .zip(subjects)
        .map(|(number, subject)| [number.into(), subject.into(), Time::now().into()]);
    Query::with_rows(
        "INSERT INTO changes (number, subject_id, created_at) VALUES ?",
        rows.collect(),
    )
    .execute(tx)
    .await?;
    sql!(
        "DELETE FROM changes WHERE number > $1 AND number <= $2",
        last - count - KEPT,
        last - KEPT
    )
    .execute(tx)
    .await
    .map(drop)
}

/// For a statement that returns the `id` of each row that it changes.
pub async fn apply(tx: &mut Conn, statement: Query) -> Result<()> {
    let changed = statement
        .all(tx)
        .await?
        .iter()
        .map(|row| row.parse("id"))
        .collect::<Result<_>>()?;
    note(tx, changed).await
}

fn cursor(row: &Row) -> Result<ChangeCursor> {
    Ok(ChangeCursor {
        number: row.get("number")?,
        time: row.get("created_at")?,
    })
}

pub async fn since(conn: &mut Conn, after: ChangeCursor) -> Result<Changes> {
    if after.number == 0 {
        return everything(conn).await;
    }
    let rows = sql!(
        "SELECT * FROM changes WHERE number >= $1 ORDER BY number",
        after.number
    )
    .all(conn)
    .await?;
    match (rows.first().map(cursor).transpose()?, rows.last()) {
        (Some(first), Some(last)) if first == after => Ok(Changes {
            cursor: cursor(last)?,
            subjects: rows[1..]
                .iter()
                .map(|row| row.parse("subject_id"))
                .collect::<Result<_>>()?,
        }),
        _ => everything(conn).await,
    }
}

async fn everything(conn: &mut Conn) -> Result<Changes> {
    let last = sql!("SELECT * FROM changes ORDER BY number DESC LIMIT 1")
        .one(conn)
        .await?;
    Ok(Changes {
        cursor: cursor(&last)?,
        subjects: vec![AnyId::UNKNOWN],
    })
}
