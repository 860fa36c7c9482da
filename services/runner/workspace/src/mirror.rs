//! A runner's own copy of a repository that is elsewhere. Its credentials stay with the runner.

use std::path::{Path, PathBuf};

use tokio::sync::Mutex;

use crate::{Error, pull::git};

pub struct Mirror {
    url: String,
    directory: tempfile::TempDir,
    turn: Mutex<()>,
}

impl Mirror {
    /// Nothing is fetched yet, so a forge that is down keeps no runner from starting.
    pub fn new(url: &str, parent: &Path) -> Result<Self, Error> {
        let directory = tempfile::Builder::new().prefix("mirror-").tempdir_in(parent);
        let directory = directory.map_err(|cause| Error::Staging { path: parent.into(), cause })?;
        Ok(Self { url: url.into(), directory, turn: Mutex::default() })
    }

    /// Brings its branches and tags up to date, and gives its path.
    pub async fn refresh(&self) -> Result<PathBuf, Error> {
        let (_turn, place) = (self.turn.lock().await, self.directory.path().join("copy.git"));
        if place.exists() {
            git(
                &place,
                &["fetch", "--quiet", "--prune", "--force", "--tags", "origin", "refs/heads/*:refs/heads/*"],
            )
            .await?;
        } else {
            // Under another name, since a clone that is cancelled leaves its directory.
            let draft = self.directory.path().join("draft");
            let _ = std::fs::remove_dir_all(&draft);
            git(self.directory.path(), &["clone", "--quiet", "--bare", "--", &self.url, "draft"]).await?;
            std::fs::rename(&draft, &place).map_err(|cause| Error::Staging { path: draft, cause })?;
        }
        Ok(place)
    }
}
