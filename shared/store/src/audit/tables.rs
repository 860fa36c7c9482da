//! The audit log's rows and statements.
//!
//! Whoever can write to the database can put anything in these tables. A field is [`Lenient`] where
//! a damaged value must be reported as such, and must not stop the log.

use std::time::Duration;

use paddock_api::Time;

use crate::{Lenient, Table, Values, row, statements};

/// `audit_runs` says which runs have packed records in each bucket of time of this length.
pub const BUCKET: Duration = Duration::from_secs(10);

/// The start of the bucket that `time` is in.
pub fn bucket_of(time: Time) -> Time {
    Time(time.0 - time.0.rem_euclid(BUCKET.as_micros() as i64))
}

row! {
    /// A row of `audit_new`, or of `audit` before it is chained.
    pub struct AuditRow {
        pub id: String,
        pub created_at: Time,
        pub company_id: Option<String>,
        pub run_id: Option<String>,
        pub refused: bool,
        pub summary: String,
        pub key_id: String,
        pub tag: Vec<u8>,
        pub pack: Option<Vec<u8>>,
    }

    pub struct ChainedRow {
        pub sequence: Lenient<i64>,
        pub link: Lenient<Vec<u8>>,
        pub record: Lenient<AuditRow>,
    }

    pub struct UnchainedRow {
        pub id: String,
        pub key_id: String,
        pub tag: Lenient<Vec<u8>>,
    }

    pub struct LastLinkRow {
        pub sequence: i64,
        pub link: Vec<u8>,
        pub key_id: String,
    }

    pub struct LinkRow {
        pub id: String,
        pub sequence: i64,
        pub link: Vec<u8>,
    }

    /// Says that a pack from the bucket that starts at `created_at` has a record of the run.
    #[derive(Clone, PartialEq, Eq, Hash)]
    pub struct RunBucketRow {
        pub run_id: String,
        pub created_at: Time,
    }
}

/// The sealed ends of the chain. They are null until the first record is chained.
pub type SealedEnds = Lenient<Option<Vec<u8>>>;

statements! {
    pub fn insert_new(rows: Values<AuditRow>) -> Write {
        "INSERT INTO audit_new {rows}"
    }

    /// Deletes and returns about `limit` of the oldest records that writes have committed.
    pub fn take_new(limit: i64) -> Write<AuditRow> {
        "DELETE FROM audit_new
         WHERE created_at <= (
             SELECT MAX(created_at)
             FROM (SELECT created_at FROM audit_new ORDER BY created_at LIMIT {limit}) AS first)
         RETURNING *"
    }

    pub fn insert(rows: Values<AuditRow>) -> Write {
        "INSERT INTO audit {rows}"
    }

    pub fn insert_run_buckets(rows: Values<RunBucketRow>) -> Write {
        "INSERT INTO audit_runs {rows} ON CONFLICT DO NOTHING"
    }

    pub fn buckets_of_run(run: &str, from: Time, to: Time) -> Read<Time> {
        "SELECT created_at FROM audit_runs
         WHERE run_id = {run} AND created_at >= {from} AND created_at <= {to}"
    }

    pub fn delete_run_buckets(cutoff: Time) -> Write {
        "DELETE FROM audit_runs WHERE created_at < {cutoff}"
    }

    pub fn pack_of(id: &str) -> Read<Lenient<Vec<u8>>> {
        "SELECT pack FROM audit WHERE id = {id}"
    }

    pub fn ends() -> Read<SealedEnds> {
        "SELECT ends FROM chain_ends"
    }

    pub fn lock_ends() -> Lock<SealedEnds> {
        "SELECT ends FROM chain_ends"
    }

    pub fn set_ends(sealed: Vec<u8>) -> Write {
        "UPDATE chain_ends SET ends = {sealed}"
    }

    pub fn oldest_unchained(limit: i64) -> Read<UnchainedRow> {
        "SELECT id, key_id, tag FROM audit WHERE sequence IS NULL ORDER BY created_at LIMIT {limit}"
    }

    pub fn set_links(links: Table<LinkRow>) -> Write {
        "UPDATE audit SET sequence = linked.sequence, link = linked.link
         FROM {links} AS linked WHERE audit.id = linked.id"
    }

    pub fn any_chained() -> Read<String> {
        "SELECT id FROM audit WHERE sequence IS NOT NULL LIMIT 1"
    }

    pub fn last_link() -> Read<LastLinkRow> {
        "SELECT sequence, link, key_id FROM audit
         WHERE sequence IS NOT NULL ORDER BY sequence DESC LIMIT 1"
    }

    pub fn chained_range(after: i64, until: i64) -> Read<ChainedRow> {
        "SELECT * FROM audit WHERE sequence > {after} AND sequence <= {until} ORDER BY sequence"
    }

    pub fn any_outside_range(after: i64, until: i64) -> Read<Lenient<i64>> {
        "SELECT sequence FROM audit WHERE sequence > {until} OR sequence <= {after} LIMIT 1"
    }

    pub fn id_if_older(sequence: i64, cutoff: Time) -> Read<String> {
        "SELECT id FROM audit WHERE sequence = {sequence} AND created_at < {cutoff}"
    }

    pub fn delete_through(sequence: i64) -> Write {
        "DELETE FROM audit WHERE sequence <= {sequence}"
    }
}
