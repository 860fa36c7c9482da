//! Makes the audit log show tampering to anyone who has its key.
//!
//! Each row gets a sequence number, and a link that covers its tag and the link before it, so it
//! cannot be removed or moved. The writer adds these after the row's own write has committed, which
//! keeps writes from queueing on one lock. The two ends are sealed too, so the chain cannot be cut.

use std::time::Duration;

use paddock_api::{Error, Result, Time, common::AuditCheck};
use paddock_keys::{Keyring, SealingKey};
use prost::Message;
use secrecy::ExposeSecret;

use super::tables::{self, BUCKET, ChainedRow, LinkRow, SealedEnds};
use crate::{Conn, Table, Transaction};

/// How many rows are linked, removed or verified at a time.
const ROWS_AT_ONCE: i64 = 1_000;
/// A longer gap between two readings of the clock may be a jump. It is doubted for as long again.
const MAX_TRUSTED_GAP: Duration = Duration::from_secs(24 * 60 * 60);

/// The last row that was removed, and the last that was chained.
#[derive(Clone, Message)]
pub struct ChainEnds {
    #[prost(int64, tag = "1")]
    start: i64,
    #[prost(bytes = "vec", tag = "2")]
    start_link: Vec<u8>,
    #[prost(int64, tag = "3")]
    end: i64,
    #[prost(bytes = "vec", tag = "4")]
    end_link: Vec<u8>,
    /// The time when expired rows were last looked for.
    #[prost(int64, tag = "5")]
    last_seen: i64,
    /// The two sides of the last long gap between such times.
    #[prost(int64, tag = "6")]
    gap_from: i64,
    #[prost(int64, tag = "7")]
    gap_to: i64,
}

impl ChainEnds {
    /// Returns `None` if the ends have been tampered with, or were sealed by a key that is gone.
    fn unseal(stored: Option<SealedEnds>, keys: &Keyring) -> Option<Self> {
        let Some(sealed) = stored?.0? else {
            return Some(Self::default());
        };
        let opened = keys.open(&sealed, &[b"ends"]).ok()?;
        Self::decode(opened.expose_secret()).ok()
    }

    async fn read(conn: &mut Conn, keys: &Keyring) -> Result<Option<Self>> {
        let stored = tables::ends().optional(conn).await?;
        Ok(Self::unseal(stored, keys))
    }

    /// Reads the ends, and keeps every other replica off the chain until `tx` ends.
    pub async fn lock(tx: &mut Transaction, keys: &Keyring) -> Result<Option<Self>> {
        let stored = tables::lock_ends().optional(tx).await?;
        Ok(Self::unseal(stored, keys))
    }

    async fn save(&self, tx: &mut Transaction, keys: &Keyring) -> Result<()> {
        let sealed = keys.seal(&self.encode_to_vec(), &[b"ends"]);
        let sealed = sealed.map_err(Error::internal)?;
        tables::set_ends(sealed).execute(tx).await?;
        Ok(())
    }

    /// The time by which rows' ages are measured. After a long gap, which may be a clock that has
    /// jumped, that is for a while the start of the gap.
    fn trusted_time(&mut self, now: Time) -> Time {
        if self.last_seen != 0 && now.since(Time(self.last_seen)) > MAX_TRUSTED_GAP {
            self.gap_from = self.last_seen;
            self.gap_to = now.0;
        }
        self.last_seen = now.0;
        let doubted = Time(self.gap_to)..Time(self.gap_to) + MAX_TRUSTED_GAP;
        if doubted.contains(&now) {
            Time(self.gap_from)
        } else {
            now
        }
    }
}

fn link(key: &SealingKey, previous_link: &[u8], sequence: i64, tag: &[u8]) -> Vec<u8> {
    let link = key.tag(&[b"link", previous_link, &sequence.to_be_bytes(), tag]);
    link.into()
}

/// Returns the id of the key that the log was written with, if that is not among `keys`.
pub async fn lost_key(conn: &mut Conn, keys: &Keyring) -> Result<Option<String>> {
    if ChainEnds::read(conn, keys).await?.is_some() {
        return Ok(None);
    }
    let last = tables::last_link().optional(conn).await?;
    let key_id = last.map(|last| last.key_id);
    Ok(key_id.filter(|id| keys.find(id).is_err()))
}

/// Lets the chain go on after its key was lost. The earlier rows still fail their check.
pub async fn continue_under_new_key(mut tx: Transaction, keys: &Keyring) -> Result<()> {
    let another_replica_did = ChainEnds::lock(&mut tx, keys).await?.is_some();
    if !another_replica_did && let Some(last) = tables::last_link().optional(&mut tx).await? {
        let ends = ChainEnds {
            end: last.sequence,
            end_link: last.link,
            ..ChainEnds::default()
        };
        ends.save(&mut tx, keys).await?;
    }
    tx.commit().await
}

/// Chains the rows that have no link yet, and removes those older than `retention` if it is given.
/// Returns whether more are left to chain.
pub async fn extend(
    tx: &mut Transaction,
    mut ends: ChainEnds,
    keys: &Keyring,
    retention: Option<Duration>,
) -> Result<bool> {
    let unchained = tables::oldest_unchained(ROWS_AT_ONCE).all(tx).await?;
    let has_more = unchained.len() as i64 == ROWS_AT_ONCE;
    let ends_were_erased = ends.end == 0 && tables::any_chained().optional(tx).await?.is_some();
    if ends_were_erased {
        return Ok(false);
    }

    let mut links = Vec::new();
    for row in unchained {
        let key = keys.find(&row.key_id).unwrap_or(keys.newest());
        let tag = row.tag.0.unwrap_or_default();
        ends.end += 1;
        ends.end_link = link(key, &ends.end_link, ends.end, &tag);
        links.push(LinkRow {
            id: row.id,
            sequence: ends.end,
            link: ends.end_link.clone(),
        });
    }
    tables::set_links(Table(links)).execute(tx).await?;
    if let Some(retention) = retention {
        let cutoff = ends.trusted_time(Time::now()) - retention;
        remove_older(tx, keys, &mut ends, cutoff).await?;
    }
    ends.save(tx, keys).await?;
    Ok(has_more)
}

/// Removes the rows older than `cutoff` from the start of the chain. It stops at a row that fails
/// its check, so that backdating a row cannot get it, or a break, cleared away.
async fn remove_older(
    tx: &mut Transaction,
    keys: &Keyring,
    ends: &mut ChainEnds,
    cutoff: Time,
) -> Result<()> {
    let oldest = tables::id_if_older(ends.start + 1, cutoff);
    if oldest.optional(tx).await?.is_none() {
        return Ok(());
    }
    let oldest_rows = tables::chained_range(ends.start, ends.start + ROWS_AT_ONCE);
    for row in oldest_rows.all(tx).await? {
        match check_row(keys, row, ends.start + 1, &ends.start_link) {
            Ok(checked) if checked.created_at < cutoff => {
                ends.start += 1;
                ends.start_link = checked.link;
            }
            _ => break,
        }
    }
    let expired_buckets = tables::delete_run_buckets(cutoff - BUCKET);
    expired_buckets.execute(tx).await?;
    tables::delete_through(ends.start).execute(tx).await?;
    Ok(())
}

struct CheckedRow {
    created_at: Time,
    link: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
enum Damage {
    #[error("is missing")]
    Missing,
    #[error("has been changed")]
    Changed,
    #[error("names a key that the key file does not have")]
    UnknownKey,
}

/// Checks that `row` is intact, has the number `sequence`, and follows `previous_link`.
fn check_row(
    keys: &Keyring,
    row: ChainedRow,
    sequence: i64,
    previous_link: &[u8],
) -> Result<CheckedRow, Damage> {
    if row.sequence.0 != Some(sequence) {
        return Err(Damage::Missing);
    }
    let record = row.record.0.ok_or(Damage::Changed)?;
    let key = keys.find(&record.key_id).map_err(|_| Damage::UnknownKey)?;
    let link = link(key, previous_link, sequence, &record.tag);
    if !record.is_intact(key) || row.link.0.as_ref() != Some(&link) {
        return Err(Damage::Changed);
    }
    Ok(CheckedRow {
        created_at: record.created_at,
        link,
    })
}

/// Checks the next rows after number `after`, up to which an earlier call found the chain good.
pub async fn verify(conn: &mut Conn, keys: &Keyring, after: i64) -> Result<AuditCheck> {
    let broken = |fault: String| {
        Ok(AuditCheck {
            sequence: after,
            fault,
            ..AuditCheck::default()
        })
    };
    let Some(ends) = ChainEnds::read(conn, keys).await? else {
        let fault = "the chain's ends have been changed, or their key is not in the key file";
        return broken(fault.into());
    };

    let mut sequence = ends.start;
    let mut link = ends.start_link.clone();
    if after > ends.start {
        let last_good = tables::chained_range(after - 1, after);
        let Some(row) = last_good.optional(conn).await? else {
            return broken(format!("record {after} {}", Damage::Missing));
        };
        let Some(stored_link) = row.link.0 else {
            return broken(format!("record {after} {}", Damage::Changed));
        };
        sequence = after;
        link = stored_link;
    }

    let until = ends.end.min(sequence.saturating_add(ROWS_AT_ONCE));
    let rows = tables::chained_range(sequence, until).all(conn).await?;
    let mut rows = rows.into_iter();
    while sequence < until {
        sequence += 1;
        let row = rows.next().ok_or(Damage::Missing);
        match row.and_then(|row| check_row(keys, row, sequence, &link)) {
            Ok(checked) => link = checked.link,
            Err(damage) => return broken(format!("record {sequence} {damage}")),
        }
    }

    let complete = sequence >= ends.end;
    if complete && (link != ends.end_link || has_stray_rows(conn, keys, &ends).await?) {
        return broken(format!(
            "the records do not match the chain's ends, which are at {} and {}",
            ends.start, ends.end
        ));
    }
    Ok(AuditCheck {
        sequence,
        link: hex::encode(link),
        complete,
        fault: String::new(),
    })
}

/// Whether some chained row lies outside `ends`.
async fn has_stray_rows(conn: &mut Conn, keys: &Keyring, ends: &ChainEnds) -> Result<bool> {
    let outside = tables::any_outside_range(ends.start, ends.end);
    if outside.optional(conn).await?.is_none() {
        return Ok(false);
    }
    // Another replica may have chained more rows meanwhile, and then the ends have moved too.
    let latest = ChainEnds::read(conn, keys).await?;
    Ok(latest.is_none_or(|latest| latest.end == ends.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_do_not_age_across_a_jump_of_the_clock_until_a_day_has_confirmed_it() {
        let hour = Duration::from_secs(3600);
        let start = Time(0) + 1000 * hour;
        let after_jump = start + 5000 * hour;
        let mut ends = ChainEnds::default();

        assert_eq!(ends.trusted_time(start), start);
        assert_eq!(ends.trusted_time(after_jump), start);
        assert_eq!(ends.trusted_time(after_jump + 23 * hour), start);
        let confirmed = after_jump + 25 * hour;
        assert_eq!(ends.trusted_time(confirmed), confirmed);
    }
}
