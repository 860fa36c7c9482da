//! Why a workspace could not be prepared.

use std::io;
use std::path::{Path, PathBuf};

/// A failure to read a repository or to stage a workspace.
///
/// Text that comes from git may quote the repository: make it inert before showing it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the remote `{remote}` has no pull request {number}; check the number, or choose another \
         with --remote"
    )]
    NoPull { remote: String, number: u64 },
    #[error("git was not found; install it and put it on PATH")]
    GitMissing,
    #[error("`{}` is not a directory; give the repository's path with `--repo`", .0.display())]
    NoDirectory(PathBuf),
    #[error("`{}` is not in a git repository; give one with `--repo`", .0.display())]
    NotARepository(PathBuf),
    #[error(
        "the repository at `{path}` belongs to another user; if you trust it, add it with \
         `git config --global --add safe.directory '{path}'`", path = .0.display()
    )]
    ForeignOwner(PathBuf),
    #[error(
        "the repository at `{}` has no commit on its current branch; commit something first, or \
         pass --dirty",
        .0.display()
    )]
    NoCommits(PathBuf),
    #[error("the repository at `{}` has no working tree; leave out --dirty", .0.display())]
    NoWorkingTree(PathBuf),
    #[error("{0:?} is not a valid ref; name one branch, tag or commit")]
    InvalidRef(String),
    #[error("`{0}` names no commit in this repository; check the spelling, or fetch it first")]
    UnknownRef(String),
    #[error(
        "`{0}` names no commit in this shallow clone; fetch it, or deepen the clone with \
         `git fetch --unshallow` (in github actions, `fetch-depth: 0`)"
    )]
    BeyondShallow(String),
    #[error(
        "this shallow clone does not reach the merge base, so the change cannot be told from the \
         rest; deepen it with `git fetch --unshallow` (in github actions, `fetch-depth: 0`)"
    )]
    ShallowMergeBase,
    #[error(
        "the ref and the base share no history; give the commit that the ref started from with \
         --base"
    )]
    Unrelated,
    #[error(
        "cannot tell which branch is this repository's default; name the base with --base, \
         or record the default with `git fetch {remote} && git remote set-head {remote} --auto`"
    )]
    UnknownDefault { remote: String },
    #[error("cannot tell which branch is this repository's default; name the base with --base")]
    UnknownLocalDefault,
    #[error(
        "that branch has been merged into `{0}` already; give the commit that it started from with \
         --base"
    )]
    AlreadyMerged(String),
    #[error(
        "the remote has no test merge of the latest commits of pull request {0}, so their target \
         branch is unknown; name that branch with --base"
    )]
    StalePull(u64),
    #[error(
        "the repository has no remote `upstream` or `origin` to fetch a pull request from; name \
         one with --remote"
    )]
    NoRemote,
    #[error(
        "this partial clone lacks files that the run needs; fetch them with `{fetch}`, then run \
         again"
    )]
    PartialClone { fetch: String },
    #[error(
        "{what} is larger than {} MiB, which is too large to review; choose another ref or a \
         nearer base",
        limit >> 20
    )]
    TooLarge { what: &'static str, limit: u64 },
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error(
        "cannot write to `{}`: {cause}; free some space, or set PADDOCK_DATA_DIR to a writable \
         directory",
        path.display()
    )]
    Staging { path: PathBuf, cause: io::Error },
}

impl Error {
    pub(crate) fn staging(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        let path = path.into();
        Self::Staging { path, cause }
    }

    /// The error for a git command, which is named by its first argument.
    pub(crate) fn git(arguments: &[&str], message: impl ToString) -> Self {
        Self::Git {
            command: arguments.first().copied().unwrap_or_default().to_owned(),
            message: message.to_string(),
        }
    }

    /// Replaces git's refusal to open `directory` with an error that says what to do.
    pub(crate) fn explain_open(self, directory: &Path) -> Self {
        match &self {
            Self::Git { message, .. } if message.starts_with("not a git repository") => {
                Self::NotARepository(directory.into())
            }
            Self::Git { message, .. } if message.contains("dubious ownership") => {
                Self::ForeignOwner(directory.into())
            }
            _ => self,
        }
    }

    /// Whether the repository is sound, and only the commit that a change started from is in doubt.
    pub fn is_uncertain_base(&self) -> bool {
        matches!(
            self,
            Self::UnknownDefault { .. }
                | Self::UnknownLocalDefault
                | Self::ShallowMergeBase
                | Self::Unrelated
                | Self::AlreadyMerged(_)
        )
    }
}
