//! The snapshots of trusted set-ups that this host keeps.
//!
//! Each entry is a directory that is named by its key, and that appears whole, by a rename. A run
//! holds a shared lock on the entry that it uses, and an entry is removed only under an exclusive
//! one. So any number of processes can share the cache.

use std::{
    cmp::Reverse,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use paddock_workspace::StagingDir;
use serde::{Deserialize, Serialize};

use crate::{InputsDigest, Snapshot, SnapshotDraft};

/// The file of an entry that describes it. Its time is that of the entry's last use.
const RECORD_FILE: &str = "entry.json";
/// This changes whenever a snapshot would come out differently, as with a new name to withhold.
const FORMAT: &str = concat!("1 ", env!("CARGO_PKG_VERSION"));

/// All that a set-up's result depends on, and all that decides who may see it.
pub struct CacheKey<'a> {
    pub company_id: &'a str,
    pub repository: &'a str,
    /// The commit, unless the default branch has it. Whoever can write to one branch must not
    /// decide what the changes for another get.
    pub other_commit: Option<&'a str>,
    pub toolchains: &'a str,
    pub script: &'a str,
    pub inputs: &'a InputsDigest,
    /// Each variable, as `NAME=VALUE`.
    pub variables: &'a [String],
    /// Each place that it could download from.
    pub routes: &'a [String],
}

impl CacheKey<'_> {
    fn digest(&self) -> String {
        let parts = serde_json::json!([
            FORMAT,
            self.company_id,
            self.repository,
            self.other_commit,
            self.toolchains,
            self.script,
            self.inputs.0,
            self.variables,
            self.routes,
        ]);
        hex::encode(paddock_keys::digest(&[parts.to_string().as_bytes()]))
    }
}

/// What people are shown of an entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EntryLabel {
    pub company: String,
    pub repository: String,
    /// The commit that the set-up ran on.
    pub commit: String,
}

#[derive(Serialize, Deserialize)]
struct EntryRecord {
    label: EntryLabel,
    bytes: u64,
}

/// One entry, as it is listed.
#[derive(Debug)]
pub struct CacheEntry {
    pub id: String,
    pub label: EntryLabel,
    pub bytes: u64,
    pub last_used: SystemTime,
}

/// The cache in one directory. All of its methods block.
#[derive(Clone, Debug)]
pub struct SetupCache {
    pub directory: PathBuf,
    pub max_bytes: u64,
}

impl SetupCache {
    pub const DEFAULT_MAX_BYTES: u64 = 20 << 30;

    /// Makes a directory for a [`SnapshotDraft`], from which it can be renamed into the cache.
    pub fn draft_directory(&self) -> Result<StagingDir> {
        Ok(StagingDir::create(&self.directory)?)
    }

    /// Where the entry for a key is, or would be.
    pub fn slot(&self, key: &CacheKey<'_>) -> PathBuf {
        self.directory.join(key.digest())
    }

    pub fn find(slot: &Path) -> Option<Snapshot> {
        open_entry(slot).ok()
    }

    pub fn has_room_for(&self, draft: &SnapshotDraft) -> bool {
        draft.bytes <= self.max_bytes
    }

    /// Keeps a draft in `slot`, and removes the entries that were used longest ago until the cache
    /// fits.
    pub fn insert(&self, slot: &Path, label: EntryLabel, draft: SnapshotDraft) -> Result<Snapshot> {
        let bytes = draft.bytes;
        let source = draft.directory.path("entry");
        fs::create_dir(&source)?;
        let record = serde_json::to_vec(&EntryRecord { label, bytes })?;
        fs::write(source.join(RECORD_FILE), record)?;
        let files = crate::snapshot::FILES;
        fs::rename(draft.directory.path(files), source.join(files))?;

        let lock = File::open(&source)?;
        lock.lock_shared()?;
        flush_file_system(&lock)?;
        if fs::rename(&source, slot).is_err() {
            // Another run was first, or the entry there is damaged and has to go.
            self.shrink_to(self.max_bytes)?;
            fs::rename(source.join(files), draft.directory.path(files))?;
            return Ok(draft.for_one_run());
        }
        self.shrink_to(self.max_bytes)?;
        Ok(Snapshot::cached(slot, bytes, lock))
    }

    /// Every entry, the one that was used last first.
    pub fn list(&self) -> Result<Vec<CacheEntry>> {
        let mut entries = Vec::new();
        if !self.directory.exists() {
            return Ok(entries);
        }
        for item in fs::read_dir(&self.directory)? {
            let id = item?.file_name().to_string_lossy().into_owned();
            if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                continue;
            }
            // A damaged entry is listed as the oldest, so that pruning removes it.
            let described = describe(&self.directory.join(&id), id.clone());
            entries.push(described.unwrap_or_else(|_| CacheEntry {
                id,
                label: EntryLabel::default(),
                bytes: 0,
                last_used: SystemTime::UNIX_EPOCH,
            }));
        }
        entries.sort_by_key(|entry| Reverse(entry.last_used));
        Ok(entries)
    }

    /// Removes an entry, and returns whether it did. One that a run is using stays.
    pub fn remove(&self, entry: &CacheEntry) -> Result<bool> {
        let path = self.directory.join(&entry.id);
        let Ok(lock) = File::open(&path) else {
            return Ok(false);
        };
        if lock.try_lock().is_err() || !is_still_at(&lock, &path) {
            return Ok(false);
        }
        // If this process is killed midway, the rest is removed like any abandoned draft.
        let rubbish = self.draft_directory()?;
        fs::rename(&path, rubbish.path("entry"))
            .with_context(|| format!("cannot remove `{}`", path.display()))?;
        Ok(true)
    }

    fn shrink_to(&self, max_bytes: u64) -> Result<()> {
        let entries = self.list()?;
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        for entry in entries.iter().rev() {
            let is_damaged = entry.bytes == 0;
            if (total > max_bytes || is_damaged) && self.remove(entry)? {
                total -= entry.bytes;
            }
        }
        Ok(())
    }
}

fn open_entry(path: &Path) -> Result<Snapshot> {
    let lock = File::open(path)?;
    lock.try_lock_shared()?;
    anyhow::ensure!(is_still_at(&lock, path), "it has just been removed");
    let record_file = File::open(path.join(RECORD_FILE))?;
    record_file.set_modified(SystemTime::now())?;
    let record: EntryRecord = serde_json::from_reader(io::BufReader::new(record_file))?;
    Ok(Snapshot::cached(path, record.bytes, lock))
}

fn describe(path: &Path, id: String) -> Result<CacheEntry> {
    let record_file = path.join(RECORD_FILE);
    let record: EntryRecord = serde_json::from_slice(&fs::read(&record_file)?)?;
    Ok(CacheEntry {
        id,
        label: record.label,
        bytes: record.bytes,
        last_used: record_file.metadata()?.modified()?,
    })
}

/// Whether `path` still names the directory that was opened.
fn is_still_at(directory: &File, path: &Path) -> bool {
    match (directory.metadata(), path.metadata()) {
        (Ok(opened), Ok(named)) => opened.ino() == named.ino(),
        _ => false,
    }
}

/// Without this, a power cut could leave an entry whose files are empty.
#[cfg(target_os = "linux")]
fn flush_file_system(directory: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(directory)?)
}

#[cfg(not(target_os = "linux"))]
fn flush_file_system(_directory: &File) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}

#[cfg(test)]
mod tests {
    use paddock_workspace::LoadGuard;

    use super::*;

    /// What a snapshot with no files takes: three directories.
    const EMPTY_BYTES: u64 = 3 * 4096;

    fn with_key<T>(script: &str, work: impl FnOnce(&CacheKey<'_>) -> T) -> T {
        work(&CacheKey {
            company_id: "company",
            repository: "repository",
            other_commit: None,
            toolchains: "",
            script,
            inputs: &InputsDigest(String::new()),
            variables: &[],
            routes: &[],
        })
    }

    fn insert(cache: &SetupCache, script: &str) -> Snapshot {
        let directory = cache.draft_directory().unwrap();
        let draft = SnapshotDraft::receive(io::empty(), directory, &LoadGuard::new(&[]), u64::MAX);
        let slot = with_key(script, |key| cache.slot(key));
        let inserted = cache.insert(&slot, EntryLabel::default(), draft.unwrap());
        inserted.unwrap()
    }

    fn has(cache: &SetupCache, script: &str) -> bool {
        with_key(script, |key| cache.slot(key)).exists()
    }

    #[test]
    fn the_entry_that_was_used_longest_ago_goes_unless_a_run_is_using_it() {
        let directory = tempfile::tempdir().unwrap();
        let cache = SetupCache {
            directory: directory.path().into(),
            max_bytes: 3 * EMPTY_BYTES,
        };
        let in_use = insert(&cache, "in use");
        drop(insert(&cache, "used again"));
        drop(insert(&cache, "idle"));
        assert!(with_key("used again", |key| SetupCache::find(&cache.slot(key))).is_some());

        drop(insert(&cache, "new"));
        assert!(has(&cache, "in use") && has(&cache, "used again") && has(&cache, "new"));
        assert!(!has(&cache, "idle"));
        drop(in_use);
    }

    #[test]
    fn a_second_writer_leaves_nothing_behind() {
        let directory = tempfile::tempdir().unwrap();
        let cache = SetupCache {
            directory: directory.path().into(),
            max_bytes: EMPTY_BYTES,
        };
        drop(insert(&cache, "same"));
        drop(insert(&cache, "same"));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
        assert!(has(&cache, "same"));
    }
}
