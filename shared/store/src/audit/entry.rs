//! The content of a row of the log: one record, or a compressed pack of many.
//!
//! Each row has a keyed tag, so it cannot be changed or forged without the service's key.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use paddock_api::Time;
use paddock_keys::{Keyring, SealingKey};
use paddock_trust::{AnyId, Id};

use super::{
    Summary,
    tables::{AuditRow, RunBucketRow, bucket_of},
};

/// The `run_id` of a pack whose records belong to runs.
pub const SEVERAL_RUNS: &str = "*";
/// No record of a pack is later than its first by more than this.
pub const PACK_SPAN: Duration = Duration::from_millis(100);
/// Fewer records than this get a row each, which any SQL tool can read.
const MIN_PACK_RECORDS: usize = 8;
const MAX_PACK_RECORDS: usize = 512;
const MAX_UNPACKED_BYTES: usize = 16 << 20;
const TYPICAL_SUMMARY_BYTES: usize = 640;

#[derive(Clone)]
pub struct Entry {
    time: Time,
    company: Option<String>,
    run: Option<String>,
    refused: bool,
    /// A summary as JSON, or the digest of `pack`.
    text: String,
    pack: Option<Vec<u8>>,
}

impl Entry {
    pub fn new(summary: &Summary) -> Self {
        let mut json = Vec::with_capacity(TYPICAL_SUMMARY_BYTES);
        let _ = serde_json::to_writer(&mut json, summary);
        Self {
            time: Time::now(),
            company: summary.company.map(|id| id.to_string()),
            run: summary.run.map(|id| id.to_string()),
            refused: summary.reason.is_some(),
            text: String::from_utf8(json).unwrap_or_default(),
            pack: None,
        }
    }

    /// Gives it an id, and a tag under the newest key.
    pub fn into_row(self, keys: &Keyring) -> AuditRow {
        let key = keys.newest();
        let mut row = AuditRow {
            id: AnyId::generate().to_string(),
            created_at: self.time,
            company_id: self.company,
            run_id: self.run,
            refused: self.refused,
            summary: self.text,
            key_id: key.id().to_owned(),
            tag: Vec::new(),
            pack: self.pack,
        };
        row.tag = row.expected_tag(key).into();
        row
    }
}

impl From<AuditRow> for Entry {
    fn from(row: AuditRow) -> Self {
        Self {
            time: row.created_at,
            company: row.company_id,
            run: row.run_id,
            refused: row.refused,
            text: row.summary,
            pack: row.pack,
        }
    }
}

impl AuditRow {
    fn expected_tag(&self, key: &SealingKey) -> [u8; 32] {
        key.tag(&[
            b"record",
            &self.created_at.0.to_be_bytes(),
            &[self.refused.into()],
            self.id.as_bytes(),
            self.company_id.as_deref().unwrap_or_default().as_bytes(),
            self.run_id.as_deref().unwrap_or_default().as_bytes(),
            self.summary.as_bytes(),
        ])
    }

    /// Whether the row is as it was stored.
    pub fn is_intact(&self, key: &SealingKey) -> bool {
        let is_pack_intact = match &self.pack {
            Some(pack) => digest(pack) == self.summary,
            None => self.summary.starts_with('{'),
        };
        is_pack_intact && self.tag == self.expected_tag(key)
    }
}

fn digest(pack: &[u8]) -> String {
    hex::encode(paddock_keys::digest(&[pack]))
}

/// What records must have in common to share a pack: whatever a list filters on in SQL.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PackKind<'a> {
    company: Option<&'a str>,
    refused: bool,
    has_run: bool,
}

#[derive(Default)]
pub struct PackedEntries {
    pub entries: Vec<Entry>,
    /// Where to find the runs whose records are in packs.
    pub run_buckets: HashSet<RunBucketRow>,
}

/// Packs the records that are alike and close in time, and leaves the others as they are.
pub fn pack(mut records: Vec<Entry>) -> PackedEntries {
    records.sort_by_key(|record| record.time);
    let mut by_kind: BTreeMap<PackKind<'_>, Vec<&Entry>> = BTreeMap::new();
    for record in &records {
        let kind = PackKind {
            company: record.company.as_deref(),
            refused: record.refused,
            has_run: record.run.is_some(),
        };
        by_kind.entry(kind).or_default().push(record);
    }

    let mut packed = PackedEntries::default();
    for alike in by_kind.values() {
        let mut rest = alike.as_slice();
        while let Some(&first) = rest.first() {
            let close = rest.partition_point(|record| record.time <= first.time + PACK_SPAN);
            let count = if close < MIN_PACK_RECORDS {
                packed.entries.push(first.clone());
                1
            } else {
                let count = close.min(MAX_PACK_RECORDS);
                packed.add_pack(first, &rest[..count]);
                count
            };
            rest = &rest[count..];
        }
    }
    packed
}

impl PackedEntries {
    fn add_pack(&mut self, first: &Entry, records: &[&Entry]) {
        let mut lines = String::with_capacity(records.len() * TYPICAL_SUMMARY_BYTES);
        for record in records {
            lines.extend([&record.time.0.to_string(), " ", &record.text, "\n"]);
            if let Some(run) = &record.run {
                self.run_buckets.insert(RunBucketRow {
                    run_id: run.clone(),
                    created_at: bucket_of(first.time),
                });
            }
        }
        let pack = lz4_flex::compress_prepend_size(lines.as_bytes());
        self.entries.push(Entry {
            time: first.time,
            company: first.company.clone(),
            run: first.run.as_ref().map(|_| SEVERAL_RUNS.to_owned()),
            refused: first.refused,
            text: digest(&pack),
            pack: Some(pack),
        });
    }
}

/// Decompresses a pack into a line for each record: its time, a space and its summary. Returns
/// `None` if the pack is damaged.
pub fn unpack(pack: &[u8]) -> Option<String> {
    let (size, compressed) = lz4_flex::block::uncompressed_size(pack).ok()?;
    if size > MAX_UNPACKED_BYTES {
        return None;
    }
    let lines = lz4_flex::decompress(compressed, size).ok()?;
    String::from_utf8(lines).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(company: &str, micros: i64) -> Entry {
        Entry {
            time: Time(micros),
            company: Some(company.into()),
            run: Some("run".into()),
            refused: false,
            text: "{}".into(),
            pack: None,
        }
    }

    #[test]
    fn only_records_of_one_company_and_moment_share_a_pack() {
        let mut records: Vec<Entry> = (0..8).map(|micros| record("a", micros)).collect();
        records.push(record("a", 200_000));
        records.push(record("b", 3));

        let packed = pack(records);
        let [of_a, late, of_b] = &packed.entries[..] else {
            panic!("{} entries", packed.entries.len());
        };
        let lines = unpack(of_a.pack.as_ref().unwrap()).unwrap();
        assert_eq!(lines.lines().count(), 8);
        assert_eq!(lines.lines().last(), Some("7 {}"));
        assert_eq!(of_a.run.as_deref(), Some(SEVERAL_RUNS));
        assert!(late.pack.is_none() && of_b.pack.is_none());
        assert_eq!(packed.run_buckets.len(), 1);
    }
}
