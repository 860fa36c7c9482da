//! The user's repository, and the commits that a run is about.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::git::Git;
use crate::pull::Pull;

/// A repository whose refs have been resolved. Moving them afterwards does not change the run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// The top of the working tree, or the repository itself if it is bare.
    pub root: PathBuf,
    /// The commit under review.
    pub commit: String,
    /// The commit that the base names.
    pub base: Option<String>,
    pub(crate) given: PathBuf,
    /// Shared by all linked worktrees. Holds the objects.
    pub(crate) common_dir: PathBuf,
    pub(crate) object_format: String,
    pub(crate) is_shallow: bool,
    /// The user's index, if they have the commit under review checked out.
    pub(crate) index: Option<PathBuf>,
}

impl Source {
    /// Finds the repository that `directory` is in, and resolves the refs. Writes nothing.
    pub async fn open(directory: &Path, reference: &str, base: Option<&str>) -> Result<Self, Error> {
        if let Some(name) = [reference].into_iter().chain(base).find(|name| !is_plausible(name)) {
            return Err(Error::InvalidRef(name.into()));
        }
        let given = directory.canonicalize().ok().filter(|path| path.is_dir());
        let given = given.ok_or_else(|| Error::NoDirectory(directory.into()))?;
        let git = Git::in_source(&given);

        // A path can hold a newline, so each one has a command to itself.
        let (facts, common_dir, top, index, head, commit, base_commit) = tokio::join!(
            git.text(&["rev-parse", "--is-shallow-repository", "--show-object-format"]),
            git.path(&["rev-parse", "--git-common-dir"]),
            git.path(&["rev-parse", "--show-toplevel"]),
            git.path(&["rev-parse", "--git-path", "index"]),
            resolve(&git, Some("HEAD")),
            resolve(&git, Some(reference).filter(|&name| name != "HEAD")),
            resolve(&git, base),
        );
        let facts = facts.map_err(|error| explain(error, &given))?;
        let is_shallow = facts.starts_with("true");
        let common_dir = common_dir?.canonicalize().map_err(|_| Error::NotARepository(given.clone()))?;
        let top = top.ok();
        let root = top.clone().unwrap_or_else(|| common_dir.clone());

        let unknown = |name: &str| match name {
            "HEAD" => Error::NoCommits(root.clone()),
            _ if is_shallow => Error::BeyondShallow(name.into()),
            _ => Error::UnknownRef(name.into()),
        };
        let commit = if reference == "HEAD" { head.clone() } else { commit };
        let commit = commit.ok_or_else(|| unknown(reference))?;
        let base = base.map(|name| base_commit.ok_or_else(|| unknown(name))).transpose()?;

        Ok(Self {
            index: index.ok().filter(|_| top.is_some() && head.as_ref() == Some(&commit)),
            object_format: facts.lines().nth(1).unwrap_or("sha1").into(),
            root,
            commit,
            base,
            given,
            common_dir,
            is_shallow,
        })
    }

    /// One commit with no files, for work that is about no repository. It is kept in `directory`.
    pub async fn empty(directory: &Path) -> Result<Self, Error> {
        let place = directory.join("empty.git");
        if !place.exists() {
            let failed = |cause| Error::Staging { path: directory.into(), cause };
            let draft = tempfile::tempdir_in(directory).map_err(failed)?;
            let git = Git::in_scratch(draft.path(), &draft.path().join("objects"));
            git.text(&["init", "--quiet", "--bare", "--template="]).await?;
            let tree = git.text(&["mktree"]).await?;
            let commit = git
                .text(&[
                    "-c",
                    "user.name=Paddock",
                    "-c",
                    "user.email=paddock@paddock.invalid",
                    "commit-tree",
                    "-m",
                    "Nothing",
                    &tree,
                ])
                .await?;
            git.text(&["update-ref", "HEAD", &commit]).await?;
            // If this fails, another runner was first.
            let _ = std::fs::rename(draft.path(), &place);
        }
        Self::open(&place, "HEAD", None).await
    }

    /// Fetches pull request `number`, and compares it with `base`, or else with the branch that it is for.
    pub async fn of_pull(
        directory: &Path,
        remote: Option<&str>,
        number: u64,
        base: Option<&str>,
    ) -> Result<Self, Error> {
        let pull = Pull::fetch(directory, remote, number).await?;
        Self::open(directory, &pull.head, base.or(pull.base.as_deref())).await
    }

    /// Takes the main branch as the base or, for a commit that is on it already, that commit's parent.
    pub async fn choose_base(&mut self) {
        let git = Git::in_source(&self.given);
        for name in ["upstream/HEAD", "origin/HEAD", "origin/main", "origin/master", "main", "master"] {
            self.base = resolve(&git, Some(name)).await;
            if self.base.is_some() {
                break;
            }
        }
        if self.base.is_none() || self.is_merged().await {
            self.base = resolve(&git, Some(&format!("{}^", self.commit))).await;
        }
    }

    /// Whether the base has the commit already, so that there is no change between them.
    pub async fn is_merged(&self) -> bool {
        let Some(base) = &self.base else { return false };
        Git::in_source(&self.given).text(&["merge-base", "--is-ancestor", &self.commit, base]).await.is_ok()
    }
}

/// Rules out options, negations and ranges.
fn is_plausible(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['-', '^'])
        && !name.contains("..")
        && !name.contains(char::is_control)
}

async fn resolve(git: &Git, name: Option<&str>) -> Option<String> {
    git.text(&["rev-parse", "--verify", "--quiet", &format!("{}^{{commit}}", name?)]).await.ok()
}

fn explain(error: Error, directory: &Path) -> Error {
    match &error {
        Error::Git { message, .. } if message.starts_with("not a git repository") => {
            Error::NotARepository(directory.into())
        }
        Error::Git { message, .. } if message.contains("dubious ownership") => {
            Error::ForeignOwner(directory.into())
        }
        _ => error,
    }
}
