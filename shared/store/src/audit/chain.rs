//! Makes the audit log show tampering to anyone who has its key.
//!
//! Just after a row commits, it gets a number and a link that covers its tag and the link before it, so it cannot be
//! removed or moved. Chaining apart from the write keeps writes from queueing on one lock. The two ends are sealed too, so
//! the chain cannot be cut.

use std::time::Duration;

use paddock_api::{Error, Result, Time, common::AuditCheck};
use paddock_keys::{Key, Keyring};
use prost::Message;
use secrecy::ExposeSecret;

use super::entry::Entry;
use crate::{Conn, Query, Row, sql};

const LINK_BATCH: i64 = 1_000;
const REMOVE_BATCH: i64 = 1_000;
const VERIFY_BATCH: i64 = 1_000;
const DOUBTED_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// The last record that was removed, and the last that was chained.
#[derive(Clone, Message)]
struct Ends {
    #[prost(int64, tag = "1")]
    start: i64,
    #[prost(bytes = "vec", tag = "2")]
    start_link: Vec<u8>,
    #[prost(int64, tag = "3")]
    end: i64,
    #[prost(bytes = "vec", tag = "4")]
    end_link: Vec<u8>,
    /// The time when old records were last looked for.
    #[prost(int64, tag = "5")]
    last_seen: i64,
    /// The two sides of the last long gap in that time.
    #[prost(int64, tag = "6")]
    gap_from: i64,
    #[prost(int64, tag = "7")]
    gap_to: i64,
}

impl Ends {
    async fn store(&self, tx: &mut Conn, keys: &Keyring) -> Result<()> {
        let sealed = keys
            .seal(&self.encode_to_vec(), &[b"ends"])
            .map_err(Error::internal)?;
        sql!("UPDATE chain_ends SET ends = $1", sealed)
            .execute(tx)
            .await
            .map(drop)
    }

    /// A long gap may be a clock that has jumped, so for a while records age only up to its start.
    fn trusted(&mut self, now: Time) -> Time {
        if self.last_seen != 0 && now.since(Time(self.last_seen)) > DOUBTED_FOR {
            self.gap_from = self.last_seen;
            self.gap_to = now.0;
        }
        self.last_seen = now.0;
        let is_doubted = (Time(self.gap_to)..Time(self.gap_to) + DOUBTED_FOR).contains(&now);
        if is_doubted { Time(self.gap_from) } else { now }
    }
}

fn link(key: &Key, before: &[u8], sequence: i64, tag: &[u8]) -> Vec<u8> {
    key.tag(&[b"link", before, &sequence.to_be_bytes(), tag])
        .into()
}

/// `None` if they have been tampered with, or were sealed by a key that is gone.
fn read_ends(keys: &Keyring, row: Option<Row>) -> Option<Ends> {
    let Some(sealed) = row?.maybe::<Vec<u8>>("ends").ok()? else {
        return Some(Ends::default());
    };
    Ends::decode(keys.open(&sealed, &[b"ends"]).ok()?.expose_secret()).ok()
}

/// The id of the key that the log was written with, if that is not among `keys`.
pub async fn lost_key(conn: &mut Conn, keys: &Keyring) -> Result<Option<String>> {
    if read_ends(
        keys,
        sql!("SELECT ends FROM chain_ends").optional(conn).await?,
    )
    .is_some()
    {
        return Ok(None);
    }
    let id = last(conn)
        .await?
        .map(|row| row.text("key_id"))
        .transpose()?;
    Ok(id.filter(|id| keys.find(id).is_err()))
}

async fn last(conn: &mut Conn) -> Result<Option<Row>> {
    sql!("SELECT * FROM audit WHERE sequence IS NOT NULL ORDER BY sequence DESC LIMIT 1")
        .optional(conn)
        .await
}

/// Lets the chain go on under a new key. What came before still fails its check.
pub async fn go_on_without_key(mut tx: Conn, keys: &Keyring) -> Result<()> {
    let is_done = read_ends(keys, lock(&mut tx).await?).is_some();
    if let Some(last) = last(&mut tx).await?.filter(|_| !is_done) {
        Ends {
            end: last.get("sequence")?,
            end_link: last.get("link")?,
            ..Ends::default()
        }
        .store(&mut tx, keys)
        .await?;
    }
    tx.commit().await
}

/// Keeps every other replica off the chain until `tx` ends.
pub async fn lock(tx: &mut Conn) -> Result<Option<Row>> {
    sql!("SELECT ends FROM chain_ends")
        .locking()
        .optional(tx)
        .await
}

/// Chains the records that have committed, and removes those older than `retention`. Says whether any are left
/// to chain. Broken ends stop the chain, and not the service: records still get their tags.
pub async fn extend(
    tx: &mut Conn,
    locked: Option<Row>,
    keys: &Keyring,
    retention: Option<Duration>,
) -> Result<bool> {
    let Some(mut ends) = read_ends(keys, locked) else {
        return Ok(false);
    };
    let loose = sql!(
        "SELECT id, key_id, tag FROM audit WHERE sequence IS NULL ORDER BY created_at LIMIT $1",
        LINK_BATCH
    )
    .all(tx)
    .await?;
    if ends.end == 0
        && sql!("SELECT id FROM audit WHERE sequence IS NOT NULL LIMIT 1")
            .optional(tx)
            .await?
            .is_some()
    {
        return Ok(false);
    }

    let mut linked = Vec::new();
    for row in &loose {
        let key = keys.find(&row.text("key_id")?).unwrap_or(keys.newest());
        ends.end += 1;
        ends.end_link = link(
            key,
            &ends.end_link,
            ends.end,
            &row.get::<Vec<u8>>("tag").unwrap_or_default(),
        );
        linked.push([
            row.text("id")?.into(),
            ends.end.into(),
            ends.end_link.clone().into(),
        ]);
    }
    let update = "UPDATE audit SET sequence = v.column2, link = v.column3 FROM (VALUES ?) AS v WHERE audit.id = v.column1";
    Query::with_rows(update, linked).execute(tx).await?;
    if let Some(retention) = retention {
        let cutoff = ends.trusted(Time::now()) - retention;
        remove_older(tx, keys, &mut ends, cutoff).await?;
    }
    ends.store(tx, keys).await?;
    Ok(loose.len() as i64 == LINK_BATCH)
}

/// Only records that check out are removed, so that backdating one does not get it, or a break, cleared away.
async fn remove_older(tx: &mut Conn, keys: &Keyring, ends: &mut Ends, cutoff: Time) -> Result<()> {
    let oldest = sql!(
        "SELECT id FROM audit WHERE sequence = $1 AND created_at < $2",
        ends.start + 1,
        cutoff
    );
    if oldest.optional(tx).await?.is_none() {
        return Ok(());
    }
    for row in stretch(tx, ends.start, ends.start + REMOVE_BATCH).await? {
        let Ok(link) = check(keys, &row, ends.start + 1, &ends.start_link) else {
            break;
        };
        if row.get::<Time>("created_at")? >= cutoff {
            break;
        }
        ends.start = ends.start + 1;
        ends.start_link = link;
    }
    sql!(
        "DELETE FROM audit_runs WHERE created_at < $1",
        cutoff - super::STRETCH
    )
    .execute(tx)
    .await?;
    sql!("DELETE FROM audit WHERE sequence <= $1", ends.start)
        .execute(tx)
        .await
        .map(drop)
}

async fn stretch(conn: &mut Conn, after: i64, until: i64) -> Result<Vec<Row>> {
    sql!(
        "SELECT * FROM audit WHERE sequence > $1 AND sequence <= $2 ORDER BY sequence",
        after,
        until
    )
    .all(conn)
    .await
}

/// The record's link, or what is wrong with it.
fn check(keys: &Keyring, row: &Row, sequence: i64, before: &[u8]) -> Result<Vec<u8>, &'static str> {
    const CHANGED: &str = "has been changed";
    if row.get::<i64>("sequence").ok() != Some(sequence) {
        return Err("is missing");
    }
    let key = keys
        .find(&row.text("key_id").map_err(|_| CHANGED)?)
        .map_err(|_| "names a key that the key file does not have")?;
    let recompute = || -> Result<_> {
        let link = link(key, before, sequence, &row.get::<Vec<u8>>("tag")?);
        Ok(
            (Entry::read(row)?.is_whole(row, key)? && row.get::<Vec<u8>>("link")? == link)
                .then_some(link),
        )
    };
    recompute().ok().flatten().ok_or(CHANGED)
}

/// Checks the next stretch after record `after`, which an earlier call found good.
pub async fn verify(conn: &mut Conn, keys: &Keyring, after: i64) -> Result<AuditCheck> {
    let broken = |fault: String| {
        Ok(AuditCheck {
            sequence: after,
            fault,
            ..AuditCheck::default()
        })
    };
    let Some(ends) = read_ends(
        keys,
        sql!("SELECT ends FROM chain_ends").optional(conn).await?,
    ) else {
        return broken(
            "the chain's ends have been changed, or their key is not in the key file".into(),
        );
    };
    let mut sequence = ends.start;
    let mut link = ends.start_link.clone();
    if after > ends.start {
        let Some(row) = stretch(conn, after - 1, after).await?.pop() else {
            return broken(format!("record {after} is missing"));
        };
        sequence = after;
        link = row.get("link")?;
    }

    let until = ends.end.min(sequence.saturating_add(VERIFY_BATCH));
    let mut rows = stretch(conn, sequence, until).await?.into_iter();
    while sequence < until {
        sequence += 1;
        match rows
            .next()
            .map_or(Err("is missing"), |row| check(keys, &row, sequence, &link))
        {
            Ok(next) => link = next,
            Err(problem) => return broken(format!("record {sequence} {problem}")),
        }
    }
    let complete = sequence >= ends.end;
    if complete {
        // Another replica may have chained more since, and then the ends have moved too.
        let outside = "SELECT sequence FROM audit WHERE sequence > $1 OR sequence <= $2 LIMIT 1";
        let stray = sql!(outside, ends.end, ends.start).optional(conn).await?;
        let now = read_ends(
            keys,
            sql!("SELECT ends FROM chain_ends").optional(conn).await?,
        );
        if link != ends.end_link || (stray.is_some() && now.is_none_or(|now| now.end == ends.end)) {
            return broken(format!(
                "the records do not match the chain's ends, which are at {} and {}",
                ends.start, ends.end
            ));
        }
    }
    Ok(AuditCheck {
        sequence,
        link: hex::encode(link),
        complete,
        fault: String::new(),
    })
}
