//! The user's repository, and the commits that a run is about.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::branches::RepositoryKind;
use crate::git::Git;
use crate::pull::PullRequest;
use crate::remotes::Remotes;
use crate::snapshot::{Snapshot, SnapshotOptions, WorkingTree};
use crate::staging::StagingDir;
use crate::submodules::Submodules;
use crate::{Error, Provenance, merge_base, provenance};

/// The fetches that a shallow clone is given, one after another, until it reaches a pull request's
/// merge base.
const DEEPENINGS: [&str; 3] = ["--deepen=64", "--deepen=1024", "--unshallow"];

/// A repository whose refs have been resolved. Moving them afterwards does not change the run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceRepository {
    /// The top of the working tree, or the repository itself if it is bare.
    pub root: PathBuf,
    /// The commit under review.
    pub commit: String,
    /// The commit that the base names.
    pub base: Option<String>,
    /// The commit that the diff starts from. There is one whenever there is a base.
    pub merge_base: Option<String>,
    /// The branch that was taken as the base for its name alone, since git has no default branch on
    /// record.
    pub assumed_base: Option<String>,
    /// The base, if the caller or a pull request named it, and it is no pull request itself.
    pub(crate) given_base: Option<String>,
    /// The tip of the remote's default branch, if it was fetched with a pull request.
    pub(crate) remote_default: Option<String>,
    /// The URL of the main remote, without credentials.
    url: Option<String>,
    pub(crate) kind: RepositoryKind,
    /// The directory that the user gave, which may be anywhere in the repository.
    pub(crate) given: PathBuf,
    /// The git directory that all linked worktrees share. It holds the objects.
    pub(crate) common_dir: PathBuf,
    pub(crate) object_format: String,
    /// The user's index, if they have the commit under review checked out, and what is uncommitted
    /// is left out.
    pub(crate) index: Option<PathBuf>,
    /// The copy of the working tree, if that is what is under review.
    pub(crate) snapshot: Option<Arc<Snapshot>>,
    pub(crate) submodules: Arc<OnceCell<Submodules>>,
}

/// What `git rev-parse` says about a repository as a whole.
struct RepositoryFormat {
    is_shallow: bool,
    object_format: String,
    kind: RepositoryKind,
}

impl SourceRepository {
    /// Finds the repository that `directory` is in, and resolves the refs and their merge base.
    /// Writes nothing.
    pub async fn open(
        directory: &Path,
        reference: &str,
        base: Option<&str>,
    ) -> Result<Self, Error> {
        Self::open_with(directory, reference, base, None).await
    }

    /// Like [`Self::open`], for a new commit on `HEAD` that has the uncommitted changes and the
    /// untracked files that are not ignored. If there are none, the commit is `HEAD` itself.
    pub async fn of_working_tree(
        directory: &Path,
        base: Option<&str>,
        options: &SnapshotOptions,
    ) -> Result<Self, Error> {
        Self::open_with(directory, "HEAD", base, Some(options)).await
    }

    async fn open_with(
        directory: &Path,
        reference: &str,
        base: Option<&str>,
        snapshot_options: Option<&SnapshotOptions>,
    ) -> Result<Self, Error> {
        check_ref_name(reference)?;
        if let Some(base) = base {
            check_ref_name(base)?;
        }
        let given = match directory.canonicalize() {
            Ok(path) if path.is_dir() => path,
            _ => return Err(Error::NoDirectory(directory.into())),
        };
        let git = Git::in_source(&given);

        // These run at once, for speed. A path can hold a newline, so each has a command to itself.
        let other_ref = (reference != "HEAD").then_some(reference);
        let (format, common_dir, work_tree, index, head, other, base_commit, url) = tokio::join!(
            RepositoryFormat::read(&git),
            git.path(&["rev-parse", "--git-common-dir"]),
            git.path(&["rev-parse", "--show-toplevel"]),
            git.path(&["rev-parse", "--git-path", "index"]),
            git.resolve_commit("HEAD"),
            resolve_if_given(&git, other_ref),
            resolve_if_given(&git, base),
            main_remote_url(&git),
        );
        let format = format.map_err(|error| error.explain_open(&given))?;
        let common_dir = common_dir?
            .canonicalize()
            .map_err(|_| Error::NotARepository(given.clone()))?;
        let has_work_tree = work_tree.is_ok();
        let root = work_tree.unwrap_or_else(|_| common_dir.clone());
        let index = index.ok().filter(|_| has_work_tree);

        let mut snapshot = None;
        if let Some(options) = snapshot_options {
            let Some(index) = &index else {
                return Err(Error::NoWorkingTree(root));
            };
            let working_tree = WorkingTree {
                root: &root,
                index,
                objects: &common_dir.join("objects"),
                object_format: &format.object_format,
                head: head.as_deref(),
            };
            snapshot = Some(Arc::new(Snapshot::take(working_tree, options).await?));
        }

        let commit = if let Some(snapshot) = &snapshot {
            Some(snapshot.commit.clone())
        } else if reference == "HEAD" {
            head.clone()
        } else {
            other
        };
        let Some(commit) = commit else {
            return Err(format.unknown_ref_error(reference, &root));
        };
        if let Some(name) = base
            && base_commit.is_none()
        {
            return Err(format.unknown_ref_error(name, &root));
        }
        let is_checked_out = snapshot.is_none() && head.as_ref() == Some(&commit);

        let base_is_pull_request = base.is_some_and(paddock_trust::is_pull_request_ref);

        let mut source = Self {
            root,
            commit,
            given_base: base_commit.clone().filter(|_| !base_is_pull_request),
            base: base_commit,
            merge_base: None,
            assumed_base: None,
            remote_default: None,
            url,
            kind: format.kind,
            given,
            common_dir,
            object_format: format.object_format,
            index: index.filter(|_| is_checked_out),
            snapshot,
            submodules: Arc::default(),
        };
        if let Some(base) = &source.base {
            source.merge_base = Some(source.merge_base_with(base).await?);
        }
        Ok(source)
    }

    /// Opens a repository of one commit with no files, for work that is about no repository. It is
    /// kept in `directory`, and made on first use.
    pub async fn empty(directory: &Path) -> Result<Self, Error> {
        let repository = directory.join("empty.git");
        if !repository.exists() {
            let draft = tempfile::tempdir_in(directory)
                .map_err(|cause| Error::staging(directory, cause))?;
            init_with_empty_commit(draft.path()).await?;
            // If this fails, another runner was first.
            let _ = std::fs::rename(draft.path(), &repository);
        }
        Self::open(&repository, "HEAD", None).await
    }

    /// Fetches pull request `number`, and compares it with `base`, or else with its target branch.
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
        let remotes = Remotes::read(&git)
            .await
            .map_err(|error| error.explain_open(&given))?;
        let remote = remote.or(remotes.main()).ok_or(Error::NoRemote)?;
        let pull = PullRequest::look_up(directory, remote, number).await?;
        pull.fetch(directory, None).await?;

        let mut deepenings = DEEPENINGS.into_iter();
        let mut source = loop {
            let base = match base {
                Some(base) => Some(base.to_owned()),
                None => pull.base(&git).await?,
            };
            let opened = Self::open(directory, pull.head_commit(), base.as_deref()).await;
            if let Err(Error::ShallowMergeBase | Error::BeyondShallow(_)) = opened
                && let Some(depth) = deepenings.next()
            {
                pull.fetch(directory, Some(depth)).await?;
                continue;
            }
            break opened?;
        };
        source.url = remote_url(&git, remote).await;
        source.remote_default = pull.default_tip();
        Ok(source)
    }

    /// The repository and the commits, in a form that is safe to publish.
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

    /// Whether the base has the commit already, so that there is no change between them.
    pub fn is_merged(&self) -> bool {
        self.merge_base.as_ref() == Some(&self.commit)
    }

    /// Git in the user's repository, which can also read the commit if that is a working tree's.
    pub(crate) fn git(&self) -> Git {
        self.with_snapshot_objects(Git::in_source(&self.given))
    }

    /// Like [`Self::git`], in a run's scratch repository.
    pub(crate) fn scratch_git(&self, staging: &StagingDir) -> Git {
        let git = Git::in_scratch(&staging.path("scratch"), &self.common_dir.join("objects"));
        self.with_snapshot_objects(git)
    }

    fn with_snapshot_objects(&self, git: Git) -> Git {
        match &self.snapshot {
            Some(snapshot) => git.borrowing(&snapshot.objects()),
            None => git,
        }
    }

    /// The commit without what is uncommitted, which is the one that a branch can point to.
    pub(crate) fn last_committed(&self) -> &str {
        let head = self.snapshot.as_ref().and_then(|copy| copy.head.as_deref());
        head.unwrap_or(&self.commit)
    }

    /// The two ends of the diff: the commit, and the merge base if there is one.
    pub(crate) fn tips(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.commit.as_str()).chain(self.merge_base.as_deref())
    }

    /// The commits at which a shallow clone's history ends, one to a line.
    pub(crate) fn shallow_commits(&self) -> String {
        std::fs::read_to_string(self.common_dir.join("shallow")).unwrap_or_default()
    }

    pub(crate) async fn merge_base_with(&self, base: &str) -> Result<String, Error> {
        let commit = self.last_committed();
        merge_base::find(&self.git(), commit, base, &self.shallow_commits()).await
    }
}

impl RepositoryFormat {
    async fn read(git: &Git) -> Result<Self, Error> {
        let arguments = [
            "rev-parse",
            "--is-shallow-repository",
            "--show-object-format",
            "--is-bare-repository",
        ];
        let output = git.text(&arguments).await?;
        let mut answers = output.lines();
        let is_shallow = answers.next() == Some("true");
        let object_format = answers.next().unwrap_or("sha1").to_owned();
        let kind = match answers.next() {
            Some("true") => RepositoryKind::Bare,
            _ => RepositoryKind::WorkingCopy,
        };
        Ok(Self {
            is_shallow,
            object_format,
            kind,
        })
    }

    /// The error for a name that stands for no commit in the repository at `root`.
    fn unknown_ref_error(&self, name: &str, root: &Path) -> Error {
        match name {
            "HEAD" => Error::NoCommits(root.into()),
            _ if self.is_shallow => Error::BeyondShallow(name.into()),
            _ => Error::UnknownRef(name.into()),
        }
    }
}

/// Refuses a name that git would take for an option, a negation or a range.
fn check_ref_name(name: &str) -> Result<(), Error> {
    if name.is_empty()
        || name.starts_with(['-', '^'])
        || name.contains("..")
        || name.contains(char::is_control)
    {
        return Err(Error::InvalidRef(name.into()));
    }
    Ok(())
}

async fn resolve_if_given(git: &Git, name: Option<&str>) -> Option<String> {
    git.resolve_commit(name?).await
}

async fn main_remote_url(git: &Git) -> Option<String> {
    let remotes = Remotes::read(git).await.ok()?;
    remote_url(git, remotes.main()?).await
}

/// A remote's URL without credentials. `remote` is a remote's name, or a URL itself.
async fn remote_url(git: &Git, remote: &str) -> Option<String> {
    let key = format!("remote.{remote}.url");
    let configured = git.text(&["config", "--get", &key]).await;
    provenance::without_credentials(configured.as_deref().unwrap_or(remote))
}

async fn init_with_empty_commit(directory: &Path) -> Result<(), Error> {
    let git = Git::in_scratch(directory, &directory.join("objects"));
    git.text(&["init", "--quiet", "--bare", "--template="])
        .await?;
    let tree = git.text(&["mktree"]).await?;
    let arguments = [
        "-c",
        "user.name=Paddock",
        "-c",
        "user.email=paddock@paddock.invalid",
        "commit-tree",
        "-m",
        "Nothing",
        &tree,
    ];
    let commit = git.text(&arguments).await?;
    git.text(&["update-ref", "HEAD", &commit]).await?;
    Ok(())
}
