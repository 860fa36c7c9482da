//! The user's repository, and the commits that a run is about.

use std::path::{Path, PathBuf};

use crate::default_branch::{Branch, Branches};
use crate::git::Git;
use crate::pull::Pull;
use crate::remotes::Remotes;
use crate::{Error, Provenance, merge_base, provenance};

/// The fetches that a shallow clone is given, one after another, until it reaches a pull request's merge base.
const DEEPENINGS: [&str; 3] = ["--deepen=64", "--deepen=1024", "--unshallow"];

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
    /// What the diff starts from. There is one whenever there is a base.
    pub merge_base: Option<String>,
    /// The branch that was taken as the base for its name alone, since git has no default branch on record.
    pub assumed_base: Option<String>,
    /// Of the main remote, without credentials.
    url: Option<String>,
    is_bare: bool,
    pub(crate) given: PathBuf,
    /// Shared by all linked worktrees. Holds the objects.
    pub(crate) common_dir: PathBuf,
    pub(crate) object_format: String,
    /// The user's index, if they have the commit under review checked out.
    pub(crate) index: Option<PathBuf>,
}

impl Source {
    /// Finds the repository that `directory` is in, and resolves the refs and their merge base. Writes nothing.
    pub async fn open(
        directory: &Path,
        reference: &str,
        base: Option<&str>,
    ) -> Result<Self, Error> {
        if let Some(name) = [reference]
            .into_iter()
            .chain(base)
            .find(|name| !is_plausible(name))
        {
            return Err(Error::InvalidRef(name.into()));
        }
        let given = directory.canonicalize().ok().filter(|path| path.is_dir());
        let given = given.ok_or_else(|| Error::NoDirectory(directory.into()))?;
        let git = Git::in_source(&given);

        // A path can hold a newline, so each one has a command to itself.
        let (facts, common_dir, top, index, head, commit, base_commit, url) = tokio::join!(
            git.text(&[
                "rev-parse",
                "--is-shallow-repository",
                "--show-object-format",
                "--is-bare-repository"
            ]),
            git.path(&["rev-parse", "--git-common-dir"]),
            git.path(&["rev-parse", "--show-toplevel"]),
            git.path(&["rev-parse", "--git-path", "index"]),
            resolve(&git, Some("HEAD")),
            resolve(&git, Some(reference).filter(|&name| name != "HEAD")),
            resolve(&git, base),
            main_url(&git),
        );
        let facts = facts.map_err(|error| explain(error, &given))?;
        let is_shallow = facts.starts_with("true");
        let common_dir = common_dir?
            .canonicalize()
            .map_err(|_| Error::NotARepository(given.clone()))?;
        let top = top.ok();
        let root = top.clone().unwrap_or_else(|| common_dir.clone());

        let unknown = |name: &str| match name {
            "HEAD" => Error::NoCommits(root.clone()),
            _ if is_shallow => Error::BeyondShallow(name.into()),
            _ => Error::UnknownRef(name.into()),
        };
        let commit = if reference == "HEAD" {
            head.clone()
        } else {
            commit
        };
        let commit = commit.ok_or_else(|| unknown(reference))?;
        let base = base
            .map(|name| base_commit.ok_or_else(|| unknown(name)))
            .transpose()?;

        let mut source = Self {
            index: index
                .ok()
                .filter(|_| top.is_some() && head.as_ref() == Some(&commit)),
            object_format: facts.lines().nth(1).unwrap_or("sha1").into(),
            is_bare: facts.lines().nth(2) == Some("true"),
            root,
            commit,
            base: None,
            merge_base: None,
            assumed_base: None,
            url,
            given,
            common_dir,
        };
        if let Some(base) = base {
            source.merge_base = Some(source.merge_base_with(&base).await?);
            source.base = Some(base);
        }
        Ok(source)
    }

    pub fn provenance(&self) -> Provenance {
        let directory = self.root.to_string_lossy().into_owned();
        Provenance {
            repository: self.url.clone().unwrap_or_else(|| directory.clone()),
            directory,
            commit: self.commit.clone(),
            base: self.base.clone(),
            merge_base: self.merge_base.clone(),
        }
    }

    /// The commits at which a shallow clone's history ends, one to a line.
    pub(crate) fn shallow_commits(&self) -> String {
        std::fs::read_to_string(self.common_dir.join("shallow")).unwrap_or_default()
    }

    async fn merge_base_with(&self, base: &str) -> Result<String, Error> {
        merge_base::find(
            &Git::in_source(&self.given),
            &self.commit,
            base,
            &self.shallow_commits(),
        )
        .await
    }

    /// One commit with no files, for work that is about no repository. It is kept in `directory`.
    pub async fn empty(directory: &Path) -> Result<Self, Error> {
        let place = directory.join("empty.git");
        if !place.exists() {
            let failed = |cause| Error::Staging {
                path: directory.into(),
                cause,
            };
            let draft = tempfile::tempdir_in(directory).map_err(failed)?;
            let git = Git::in_scratch(draft.path(), &draft.path().join("objects"));
            git.text(&["init", "--quiet", "--bare", "--template="])
                .await?;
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
    /// A shallow clone is deepened until it has their merge base.
    pub async fn of_pull(
        directory: &Path,
        remote: Option<&str>,
        number: u64,
        base: Option<&str>,
    ) -> Result<Self, Error> {
        let given = directory
            .canonicalize()
            .map_err(|_| Error::NoDirectory(directory.into()))?;
        let git = Git::in_source(&given);
        let remotes = Remotes::of(&git)
            .await
            .map_err(|error| explain(error, &given))?;
        let remote = remote.or(remotes.main()).ok_or(Error::NoRemote)?;
        let pull = Pull::list(directory, remote, number).await?;
        pull.fetch(directory, None).await?;

        let mut deepenings = DEEPENINGS.into_iter();
        let mut source = loop {
            let its_own = if base.is_none() {
                pull.base(&git).await?
            } else {
                None
            };
            let opened = Self::open(directory, &pull.head, base.or(its_own.as_deref())).await;
            let is_too_shallow = matches!(
                opened,
                Err(Error::ShallowMergeBase | Error::BeyondShallow(_))
            );
            match deepenings.next().filter(|_| is_too_shallow) {
                Some(depth) => pull.fetch(directory, Some(depth)).await?,
                None => break opened?,
            }
        };
        source.url = remote_url(&git, remote).await;
        Ok(source)
    }

    /// Takes the default branch as the base or, for a commit that is on it already, that commit's parent.
    /// Only a repository's first commit is left without a base.
    pub async fn choose_base(&mut self) -> Result<(), Error> {
        let git = Git::in_source(&self.given);
        let branches = Branches::of(&git, &self.root, self.is_bare).await?;
        let mut candidates = branches.candidates(&self.commit).into_iter();
        let default = candidates.next().ok_or_else(|| branches.unknown())?;
        let merge_base = self.merge_base_with(&default.commit).await?;
        for other in candidates {
            if self.merge_base_with(&other.commit).await? != merge_base {
                return Err(branches.unknown());
            }
        }
        if merge_base != self.commit {
            self.assumed_base = Some(default.name).filter(|_| !branches.has_record());
            self.base = Some(default.commit);
            self.merge_base = Some(merge_base);
            return Ok(());
        }

        // The last commit of a merged branch is only a part of its change.
        if branches.has_tip(&self.commit) && !self.was_tip_of(&git, &default).await? {
            return Err(Error::AlreadyMerged(default.name));
        }
        self.base = resolve(&git, Some(&format!("{}^", self.commit))).await;
        self.merge_base = self.base.clone();
        if self.base.is_none() && merge_base::has_parent(&git, &self.commit).await? {
            return Err(Error::ShallowMergeBase);
        }
        Ok(())
    }

    /// Whether the commit, which `branch` contains, is on its line of first parents.
    async fn was_tip_of(&self, git: &Git, branch: &Branch) -> Result<bool, Error> {
        let range = format!("{}..{}", self.commit, branch.commit);
        let later = git
            .text(&["rev-list", "--first-parent", "--parents", &range, "--"])
            .await?;
        Ok(later
            .lines()
            .last()
            .is_none_or(|oldest| oldest.split(' ').nth(1) == Some(self.commit.as_str())))
    }

    /// Whether the base has the commit already, so that there is no change between them.
    pub fn is_merged(&self) -> bool {
        self.merge_base.as_ref() == Some(&self.commit)
    }
}

async fn main_url(git: &Git) -> Option<String> {
    remote_url(git, Remotes::of(git).await.ok()?.main()?).await
}

/// `remote` is a remote's name, or a URL itself.
async fn remote_url(git: &Git, remote: &str) -> Option<String> {
    let configured = git
        .text(&["config", "--get", &format!("remote.{remote}.url")])
        .await;
    provenance::without_credentials(configured.as_deref().unwrap_or(remote))
}

/// Rules out options, negations and ranges.
fn is_plausible(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['-', '^'])
        && !name.contains("..")
        && !name.contains(char::is_control)
}

async fn resolve(git: &Git, name: Option<&str>) -> Option<String> {
    git.text(&[
        "rev-parse",
        "--verify",
        "--quiet",
        &format!("{}^{{commit}}", name?),
    ])
    .await
    .ok()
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
