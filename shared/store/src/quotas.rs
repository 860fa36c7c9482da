//! Counts the bytes that each owner has stored today.
//!
//! Adding to a count locks its row, so it is the last thing that a transaction does before it commits.

use std::collections::BTreeMap;

use paddock_api::{Result, Time};
use paddock_trust::AnyId;

use crate::{Conn, Query, Value, sql};

const SECONDS_IN_A_DAY: u64 = 86_400;

fn today() -> i64 {
    (Time::now().since(Time(0)).as_secs() / SECONDS_IN_A_DAY).cast_signed()
}

/// The counts of those of `owners` that have stored anything today.
pub async fn used(conn: &mut Conn, owners: Vec<AnyId>) -> Result<BTreeMap<AnyId, u64>> {
    let query = sql!(
        "SELECT owner_id, bytes FROM quotas WHERE day = $1 AND owner_id IN (?)",
        today()
    );
    let rows = query.among(owners).all(conn).await?;
    rows.iter()
        .map(|row| {
            Ok((
                row.parse("owner_id")?,
                row.get::<i64>("bytes")?.unsigned_abs(),
            ))
        })
        .collect()
}

/// Adds to one owner's count, and returns the new count.
pub async fn add(tx: &mut Conn, owner: AnyId, bytes: u64) -> Result<u64> {
    let upsert = "
        INSERT INTO quotas (day, owner_id, bytes) VALUES ($1, $2, $3)
        ON CONFLICT (day, owner_id) DO UPDATE SET bytes = quotas.bytes + excluded.bytes RETURNING bytes";
    let row = sql!(upsert, today(), owner, bytes.cast_signed())
        .one(tx)
        .await?;
    Ok(row.get::<i64>("bytes")?.unsigned_abs())
}

/// Adds to several owners' counts. The map's order keeps two transactions from waiting for each other.
pub fn add_all(tx: &mut Conn, added: &BTreeMap<AnyId, u64>) -> Result<()> {
    let upsert = "
        INSERT INTO quotas (day, owner_id, bytes) VALUES ?
        ON CONFLICT (day, owner_id) DO UPDATE SET bytes = quotas.bytes + excluded.bytes";
    let day = today();
    let row = |(owner, bytes): (&AnyId, &u64)| {
        [
            Value::from(day),
            (*owner).into(),
            bytes.cast_signed().into(),
        ]
    };
    Query::with_rows(upsert, added.iter().map(row).collect()).defer(tx)
}

pub(crate) async fn forget_old(tx: &mut Conn) -> Result<()> {
    sql!("DELETE FROM quotas WHERE day < $1", today())
        .execute(tx)
        .await
        .map(drop)
}
