//! A runner's own copy of a remote repository. The remote's credentials stay with the runner.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::Error;
use crate::git::run_with_user_env;

/// A bare clone of a remote repository, which is removed when this is dropped.
pub struct Mirror {
    url: String,
    directory: TempDir,
    /// Held during a refresh, so that only one runs at a time.
    refreshing: Mutex<()>,
}

impl Mirror {
    /// Makes an empty mirror in `parent`. It fetches nothing yet, so a runner can start while the
    /// remote is down.
    pub fn new(url: &str, parent: &Path) -> Result<Self, Error> {
        let directory = tempfile::Builder::new()
            .prefix("mirror-")
            .tempdir_in(parent)
            .map_err(|cause| Error::staging(parent, cause))?;
        Ok(Self {
            url: url.into(),
            directory,
            refreshing: Mutex::default(),
        })
    }

    /// Brings the branches, the tags and the default branch up to date, and returns the clone's
    /// path.
    pub async fn refresh(&self) -> Result<PathBuf, Error> {
        let _refreshing = self.refreshing.lock().await;
        let clone = self.directory.path().join("copy.git");
        if clone.exists() {
            fetch(&clone).await?;
            follow_default_branch(&clone).await?;
        } else {
            self.clone_to(&clone).await?;
        }
        Ok(clone)
    }

    /// Clones under another name first, since a clone that is cancelled leaves its directory.
    async fn clone_to(&self, destination: &Path) -> Result<(), Error> {
        let draft = self.directory.path().join("draft");
        let _ = std::fs::remove_dir_all(&draft);
        let arguments = ["clone", "--quiet", "--bare", "--", &self.url, "draft"];
        run_with_user_env(self.directory.path(), &arguments).await?;
        std::fs::rename(&draft, destination).map_err(|cause| Error::staging(draft, cause))
    }
}

async fn fetch(clone: &Path) -> Result<(), Error> {
    let arguments = [
        "fetch",
        "--quiet",
        "--prune",
        "--force",
        "--tags",
        "origin",
        "refs/heads/*:refs/heads/*",
    ];
    run_with_user_env(clone, &arguments).await?;
    Ok(())
}

/// Points `HEAD` to the remote's default branch. A fetch leaves it on the branch that was the
/// default when the clone was made.
async fn follow_default_branch(clone: &Path) -> Result<(), Error> {
    let listing = run_with_user_env(clone, &["ls-remote", "--symref", "origin", "HEAD"]).await?;
    let default = listing
        .lines()
        .filter_map(|line| line.strip_prefix("ref: refs/heads/"))
        .find_map(|rest| rest.strip_suffix("\tHEAD"));
    if let Some(name) = default {
        let branch = format!("refs/heads/{name}");
        run_with_user_env(clone, &["symbolic-ref", "HEAD", &branch]).await?;
    }
    Ok(())
}
