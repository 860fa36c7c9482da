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
        let directory = tempfile::Builder::new()
            .prefix("mirror-")
            .tempdir_in(parent);
        let directory = directory.map_err(|cause| Error::Staging {
            path: parent.into(),
            cause,
        })?;
        Ok(Self {
            url: url.into(),
            directory,
            turn: Mutex::default(),
        })
    }

    /// Brings its branches, its tags and its default branch up to date, and gives its path.
    pub async fn refresh(&self) -> Result<PathBuf, Error> {
        let _turn = self.turn.lock().await;
        let place = self.directory.path().join("copy.git");
        if place.exists() {
            git(
                &place,
                &[
                    "fetch",
                    "--quiet",
                    "--prune",
                    "--force",
                    "--tags",
                    "origin",
                    "refs/heads/*:refs/heads/*",
                ],
            )
            .await?;
            follow_default_branch(&place).await?;
        } else {
            // Under another name, since a clone that is cancelled leaves its directory.
            let draft = self.directory.path().join("draft");
            let _ = std::fs::remove_dir_all(&draft);
            git(
                self.directory.path(),
                &["clone", "--quiet", "--bare", "--", &self.url, "draft"],
            )
            .await?;
            std::fs::rename(&draft, &place)
                .map_err(|cause| Error::Staging { path: draft, cause })?;
        }
        Ok(place)
    }
}

/// A fetch leaves `HEAD` on the branch that was the default when the copy was made.
async fn follow_default_branch(copy: &Path) -> Result<(), Error> {
    let listed = git(copy, &["ls-remote", "--symref", "origin", "HEAD"]).await?;
    let default = listed.lines().find_map(|line| {
        line.strip_prefix("ref: refs/heads/")?
            .strip_suffix("\tHEAD")
    });
    if let Some(name) = default {
        git(
            copy,
            &["symbolic-ref", "HEAD", &format!("refs/heads/{name}")],
        )
        .await?;
    }
    Ok(())
}
