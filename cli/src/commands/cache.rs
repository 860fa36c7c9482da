//! `paddock cache`: lists and removes the results of set-ups that this host keeps.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytesize::ByteSize;
use paddock_setup::{CacheEntry, SetupCache};
use serde_json::{Value, json};

use crate::{
    input,
    options::Options,
    print::{Printer, line, note},
};

/// How much of an entry's id and commit a table shows.
const SHORT_ID: usize = 12;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the cached set-ups, the one that was used last first
    List,
    /// Remove cached set-ups, except those that a run is using
    Prune {
        /// Remove only those that no run has used for this long
        #[arg(long, value_name = "TIME", value_parser = input::duration)]
        unused_for: Option<Duration>,
        /// Remove only those of the repositories whose URL or directory contains this
        #[arg(long, value_name = "TEXT")]
        repository: Option<String>,
    },
}

impl Command {
    pub fn execute(self, options: &Options) -> Result<()> {
        let cache = options.setup_cache()?;
        let mut entries = cache.list()?;
        let Self::Prune {
            unused_for,
            repository,
        } = self
        else {
            return list(&entries, &cache, options);
        };
        entries.retain(|entry| {
            let idle = entry.last_used.elapsed().unwrap_or_default();
            let part = repository.as_deref().unwrap_or_default();
            idle >= unused_for.unwrap_or_default() && entry.label.repository.contains(part)
        });
        prune(&entries, &cache, options)
    }
}

fn list(entries: &[CacheEntry], cache: &SetupCache, options: &Options) -> Result<()> {
    if options.json {
        return line(Value::from_iter(entries.iter().map(as_json)));
    }
    let mut rows = Vec::new();
    for entry in entries {
        let mut row = as_json(entry);
        row["id"] = format!("{:.SHORT_ID$}", entry.id).into();
        row["commit"] = format!("{:.SHORT_ID$}", entry.label.commit).into();
        row["size"] = ByteSize(entry.bytes).to_string().into();
        rows.push(row);
    }
    let columns = ["id", "size", "last_used", "commit", "company", "repository"];
    Printer { json: false }.rows(rows, &columns)?;
    let total = ByteSize(entries.iter().map(|entry| entry.bytes).sum());
    note(format_args!("{total} of {}", ByteSize(cache.max_bytes)));
    Ok(())
}

fn as_json(entry: &CacheEntry) -> Value {
    let last_used = entry.last_used.max(SystemTime::UNIX_EPOCH);
    json!({
        "id": entry.id,
        "company": entry.label.company,
        "repository": entry.label.repository,
        "commit": entry.label.commit,
        "bytes": entry.bytes,
        "last_used": humantime::format_rfc3339_seconds(last_used).to_string(),
    })
}

fn prune(entries: &[CacheEntry], cache: &SetupCache, options: &Options) -> Result<()> {
    // This also removes what killed runs left half written.
    drop(cache.draft_directory()?);
    let mut removed = 0;
    let mut bytes = 0;
    for entry in entries {
        if cache.remove(entry)? {
            removed += 1;
            bytes += entry.bytes;
        }
    }
    let in_use = entries.len() - removed;
    if options.json {
        return line(json!({"removed": removed, "bytes": bytes, "in_use": in_use}));
    }
    line(format_args!(
        "removed {removed}, which took {}",
        ByteSize(bytes)
    ))?;
    if in_use > 0 {
        note(format_args!("kept {in_use} that runs are using"));
    }
    Ok(())
}
