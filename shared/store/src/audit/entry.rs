//! A row of the log: one record, or a pack of many. Each has a keyed tag, so it cannot be changed or forged.

use std::{collections::BTreeMap, time::Duration};

use paddock_api::{Result, Time, field::or_empty};
use paddock_keys::{Key, Keyring};
use paddock_trust::{AnyId, Id};

use super::Summary;
use crate::{Row, Value};

/// The `run_id` of a pack whose records are of runs.
pub const SEVERAL: &str = "*";
/// No record of a pack is later than its first by more than this.
pub const PACK_SPAN: Duration = Duration::from_millis(100);
/// Fewer records than this get a row each, which any tool can read.
const SMALLEST_PACK: usize = 8;
const LARGEST_PACK: usize = 512;
const MAX_UNPACKED: usize = 16 << 20;

#[derive(Clone)]
pub struct Entry {
    pub time: Time,
    /// These two are empty for none.
    pub company: String,
    pub run: String,
    pub refused: bool,
    /// A summary as JSON, or a digest of `pack`.
    pub text: String,
    pub pack: Option<Vec<u8>>,
}

fn digest(pack: &[u8]) -> String {
    hex::encode(paddock_keys::digest(&[pack]))
}

impl Entry {
    pub fn new(summary: &Summary) -> Self {
        let mut text = Vec::with_capacity(640);
        let _ = serde_json::to_writer(&mut text, summary);
        let company = or_empty(summary.company);
        let run = or_empty(summary.run);
        let text = String::from_utf8(text).unwrap_or_default();
        Self {
            time: Time::now(),
            company,
            run,
            refused: summary.reason.is_some(),
            text,
            pack: None,
        }
    }

    pub fn read(row: &Row) -> Result<Self> {
        let company = row.text("company_id")?;
        let run = row.text("run_id")?;
        let text = row.text("summary")?;
        Ok(Self {
            time: row.get("created_at")?,
            company,
            run,
            refused: row.get("refused")?,
            text,
            pack: row.maybe("pack")?,
        })
    }

    fn tag(&self, key: &Key, id: &str) -> [u8; 32] {
        let [id, company, run, text] =
            [id, &self.company, &self.run, &self.text].map(str::as_bytes);
        key.tag(&[
            b"record",
            &self.time.0.to_be_bytes(),
            &[self.refused.into()],
            id,
            company,
            run,
            text,
        ])
    }

    /// Whether `row`, which this was read from, is as it was stored.
    pub fn is_whole(&self, row: &Row, key: &Key) -> Result<bool> {
        let is_pack_whole = match &self.pack {
            Some(pack) => digest(pack) == self.text,
            None => self.text.starts_with('{'),
        };
        Ok(is_pack_whole && row.get::<Vec<u8>>("tag")? == self.tag(key, &row.text("id")?))
    }

    pub fn tagged(self, keys: &Keyring) -> [Value; 9] {
        let id = AnyId::generate().to_string();
        let tag = self.tag(keys.newest(), &id);
        self.columns(id, keys.newest().id(), tag.into())
    }

    pub fn columns(self, id: String, key_id: &str, tag: Vec<u8>) -> [Value; 9] {
        let given = |text: String| Some(text).filter(|text| !text.is_empty()).into();
        [
            id.into(),
            self.time.into(),
            given(self.company),
            given(self.run),
            self.refused.into(),
            self.text.into(),
            key_id.into(),
            tag.into(),
            self.pack.into(),
        ]
    }
}

/// Packs the records that are alike and close in time. `note` hears of the run of each that is packed, with its pack's time.
pub fn pack(mut records: Vec<Entry>, mut note: impl FnMut(&str, Time)) -> Vec<Entry> {
    records.sort_by_key(|record| record.time);
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    let mut rows = Vec::new();
    for record in &records {
        kinds
            .entry((&record.company, record.refused, record.run.is_empty()))
            .or_default()
            .push(record);
    }
    for mut rest in kinds.values().map(Vec::as_slice) {
        while let Some(first) = rest.first() {
            let close = rest
                .partition_point(|record| record.time <= first.time + PACK_SPAN)
                .min(LARGEST_PACK);
            let (taken, later) = rest.split_at(if close < SMALLEST_PACK { 1 } else { close });
            rest = later;
            if let [only] = taken {
                rows.push((*only).clone());
                continue;
            }
            let mut lines = String::with_capacity(taken.len() * 640);
            for record in taken {
                lines.extend([&record.time.0.to_string(), " ", &record.text, "\n"]);
                if !record.run.is_empty() {
                    note(&record.run, first.time);
                }
            }
            let pack = lz4_flex::compress_prepend_size(lines.as_bytes());
            let run = if first.run.is_empty() { "" } else { SEVERAL };
            rows.push(Entry {
                run: run.into(),
                text: digest(&pack),
                pack: Some(pack),
                ..(*first).clone()
            });
        }
    }
    rows
}

/// A line for each record: its time, a space, and its summary. `None` if it is damaged.
pub fn unpack(pack: &[u8]) -> Option<String> {
    let (size, compressed) = lz4_flex::block::uncompressed_size(pack)
        .ok()
        .filter(|(size, _)| *size <= MAX_UNPACKED)?;
    String::from_utf8(lz4_flex::decompress(compressed, size).ok()?).ok()
}
