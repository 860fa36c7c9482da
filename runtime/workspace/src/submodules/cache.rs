//! Keeps fetched commits for later runs.
//!
//! An entry holds the objects of one commit, as one identity fetched it from one URL. It appears by
//! a rename and never changes, so runs share entries without a lock. What was fetched as the user
//! is never found by a look-up for an anonymous fetch.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::StoredCommit;
use super::fetch::{Fetch, FetchError, Identity};
use crate::git::Git;
use crate::provenance::without_credentials;
use crate::staging::StagingDir;
use crate::{Error, layout};

const FETCH_TIME: Duration = Duration::from_secs(120);
pub(super) const TOTAL_FETCH_TIME: Duration = Duration::from_secs(300);
const MAX_UNUSED_TIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The repository that a fetch goes into, in the run's staging directory.
const DRAFT: &str = "fetched";

/// One run's use of the cache.
pub(super) struct Cache<'a> {
    pub directory: PathBuf,
    pub staging: &'a StagingDir,
    pub object_format: &'a str,
    /// When the run's fetches must have ended.
    pub deadline: Instant,
}

impl Cache<'_> {
    /// Returns what one of the fetches has brought before, or else tries them in order.
    pub(super) async fn get(&self, fetches: &[Fetch<'_>]) -> Result<StoredCommit, FetchError> {
        for fetch in fetches {
            let entry = self.entry(*fetch).await.map_err(|_| FetchError::Cache)?;
            // Most entries that are asked for in vain do not exist.
            let _ = mark_used(&entry);
            if let Some(stored) = StoredCommit::read(self.staging, entry, fetch.commit).await {
                return Ok(stored);
            }
        }
        let mut failure = FetchError::UnusableUrl;
        for fetch in fetches {
            match self.fill(*fetch).await {
                Ok(stored) => return Ok(stored),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn fill(&self, fetch: Fetch<'_>) -> Result<StoredCommit, FetchError> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        if time_left.is_zero() {
            return Err(FetchError::TimedOut);
        }
        let draft = self.new_draft().map_err(|_| FetchError::Cache)?;
        fetch.run(&draft, time_left.min(FETCH_TIME)).await?;
        let fetched = StoredCommit::read(self.staging, draft.join("objects"), fetch.commit).await;
        let mut stored = fetched.ok_or(FetchError::UnusableCommit)?;

        let entry = self.entry(fetch).await.map_err(|_| FetchError::Cache)?;
        fs::create_dir_all(&self.directory).map_err(|_| FetchError::Cache)?;
        remove_unused(&self.directory);
        if fs::rename(&stored.objects, &entry).is_err() {
            // Another run was first, or the entry is damaged.
            let other = StoredCommit::read(self.staging, entry.clone(), fetch.commit).await;
            if other.is_none() {
                let _ = fs::remove_dir_all(&entry);
                fs::rename(&stored.objects, &entry).map_err(|_| FetchError::Cache)?;
            }
        }
        stored.objects = entry;
        Ok(stored)
    }

    fn new_draft(&self) -> Result<PathBuf, Error> {
        let draft = self.staging.path(DRAFT);
        if draft.exists() {
            fs::remove_dir_all(&draft).map_err(|cause| Error::staging(&draft, cause))?;
        }
        layout::write_repository(self.staging, DRAFT, self.object_format, "")?;
        let head = format!("{DRAFT}/HEAD");
        self.staging.write(&head, "ref: refs/heads/none\n")?;
        Ok(draft)
    }

    async fn entry(&self, fetch: Fetch<'_>) -> Result<PathBuf, Error> {
        // A token in the URL may be new for each run.
        let url = without_credentials(fetch.url).unwrap_or_else(|| fetch.url.into());
        let git = Git::in_isolation(&self.staging.path("scratch"));
        let digest = git
            .bytes(&["hash-object", "--stdin"], url.as_bytes())
            .await?;
        let digest = String::from_utf8_lossy(digest.trim_ascii());
        let identity = match fetch.identity {
            Identity::User => "user",
            Identity::Anonymous => "anonymous",
        };
        let name = format!("{identity}-{digest}-{}", fetch.commit);
        Ok(self.directory.join(name))
    }
}

fn mark_used(entry: &Path) -> io::Result<()> {
    File::open(entry)?.set_modified(SystemTime::now())
}

/// Removes the entries that no run has used for a long time, as far as it can.
fn remove_unused(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if let Ok(metadata) = entry.metadata()
            && let Ok(last_used) = metadata.modified()
            && last_used.elapsed().is_ok_and(|age| age > MAX_UNUSED_TIME)
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
