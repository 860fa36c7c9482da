//! Counts the bytes that each untrusted run or bridge key has stored today.
//!
//! Adding to a count locks its row, so a transaction does that last, just before it commits.

use std::collections::BTreeMap;

use paddock_api::{Result, Time};
use paddock_trust::AnyId;

use crate::{Conn, In, Transaction, Values, row, statements};

const SECONDS_IN_A_DAY: u64 = 86_400;

row! {
    struct QuotaRow {
        day: i64,
        owner_id: AnyId,
        bytes: i64,
    }
}

const ADD_TO_COUNT: &str =
    "ON CONFLICT (day, owner_id) DO UPDATE SET bytes = quotas.bytes + excluded.bytes";

statements! {
    fn select_counts(day: i64, in_owners: In<AnyId>) -> Read<QuotaRow> {
        "SELECT * FROM quotas WHERE day = {day} AND owner_id {in_owners}"
    }

    fn add_one(day: i64, owner: AnyId, bytes: i64) -> Write<u64> {
        "INSERT INTO quotas (day, owner_id, bytes) VALUES ({day}, {owner}, {bytes}) {ADD_TO_COUNT}
         RETURNING bytes"
    }

    fn add_many(rows: Values<QuotaRow>) -> Write {
        "INSERT INTO quotas {rows} {ADD_TO_COUNT}"
    }

    fn delete_before(day: i64) -> Write {
        "DELETE FROM quotas WHERE day < {day}"
    }
}

/// The number of days since the Unix epoch, in UTC.
fn today() -> i64 {
    (Time::now().since(Time(0)).as_secs() / SECONDS_IN_A_DAY).cast_signed()
}

/// Returns the counts of those of `owners` that have stored anything today.
pub async fn used(conn: &mut Conn, owners: Vec<AnyId>) -> Result<BTreeMap<AnyId, u64>> {
    let rows = select_counts(today(), In(owners)).all(conn).await?;
    let counts = rows
        .into_iter()
        .map(|row| (row.owner_id, row.bytes.unsigned_abs()));
    Ok(counts.collect())
}

/// Adds to one owner's count, and returns the new count.
pub async fn add(tx: &mut Transaction, owner: AnyId, bytes: u64) -> Result<u64> {
    add_one(today(), owner, bytes.cast_signed()).one(tx).await
}

/// Adds to several owners' counts. The map's order keeps two transactions from deadlocking.
pub fn add_all(tx: &mut Transaction, added: &BTreeMap<AnyId, u64>) -> Result<()> {
    let day = today();
    let rows = added.iter().map(|(owner, bytes)| QuotaRow {
        day,
        owner_id: *owner,
        bytes: bytes.cast_signed(),
    });
    add_many(Values(rows.collect())).defer(tx)
}

/// Deletes the counts of earlier days.
pub(crate) async fn delete_expired(tx: &mut Transaction) -> Result<()> {
    delete_before(today()).execute(tx).await?;
    Ok(())
}
