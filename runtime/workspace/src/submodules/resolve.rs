//! Walks a commit's submodules, and gets each one's commit from where the rules allow.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use super::cache::Cache;
use super::fetch::{Fetch, FetchError, Identity};
use super::gitmodules::{self, Declaration};
use super::{StoredCommit, Submodule, Submodules, scratch_git, url};
use crate::git::Git;
use crate::remotes::Remotes;
use crate::tree::GitTree;
use crate::{SourceRepository, notes};

const MAX_SUBMODULES: usize = 200;
const MAX_DEPTH: usize = 5;
/// The files and directories of all submodules together.
const MAX_ENTRIES: usize = 1_000_000;

/// The commits that a tree names for its submodules, by path.
type Gitlinks = BTreeMap<String, String>;

/// The repository under review, or a submodule that has submodules of its own.
struct Superproject {
    /// Its path in the workspace with a final slash, or nothing.
    prefix: String,
    depth: usize,
    url: String,
    /// The git directories in which the user may have a clone of it.
    clones: Vec<PathBuf>,
    declarations: Vec<Declaration>,
    in_change: Gitlinks,
    at_tip: Gitlinks,
    at_merge_base: Gitlinks,
}

/// Where one submodule's commits can be found.
struct Origin {
    /// There is none if a relative URL leads off its host.
    url: Option<String>,
    clones: Vec<PathBuf>,
}

/// The commits that the target branch names for one submodule.
#[derive(Clone, Copy)]
struct TrustedCommits<'a> {
    at_tip: &'a str,
    at_merge_base: Option<&'a str>,
}

/// Why a submodule stays empty.
#[derive(Debug, thiserror::Error)]
enum Skipped {
    #[error("the target branch is unknown; name it with --base")]
    NoTarget,
    #[error("the target branch does not have them")]
    NotInTarget,
    #[error("the target branch sets `update = none` for them")]
    Disabled,
    #[error("they are over the limits on submodules")]
    OverLimit,
    #[error("{0}; check them out with `git submodule update --init --recursive`")]
    Unavailable(#[from] FetchError),
}

pub(super) struct Resolver<'a> {
    source: &'a SourceRepository,
    cache: Cache<'a>,
    queue: VecDeque<Superproject>,
    submodules: Submodules,
    /// The paths of the submodules that stay empty, by the reason.
    skipped: BTreeMap<String, Vec<String>>,
    attempts: usize,
    entries: usize,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(source: &'a SourceRepository, cache: Cache<'a>) -> Self {
        Self {
            source,
            cache,
            queue: VecDeque::new(),
            submodules: Submodules::default(),
            skipped: BTreeMap::new(),
            attempts: 0,
            entries: 0,
        }
    }

    pub(super) async fn resolve(mut self, tree: &GitTree) -> Submodules {
        match self.top_level(tree).await {
            Some(top_level) => self.queue.push_back(top_level),
            None => {
                for path in gitlinks(tree).into_keys() {
                    self.skip(path, &Skipped::NoTarget);
                }
            }
        }
        while let Some(parent) = self.queue.pop_front() {
            for (path, wanted) in &parent.in_change {
                if let Err(reason) = self.add(&parent, path, wanted).await {
                    self.skip(format!("{}{path}", parent.prefix), &reason);
                }
            }
        }
        for (reason, paths) in &self.skipped {
            let paths = notes::some_of(paths);
            let note = format!("submodules are empty in this run ({paths}), because {reason}");
            self.submodules.notes.push(note);
        }
        self.submodules
    }

    fn skip(&mut self, path: String, reason: &Skipped) {
        let paths = self.skipped.entry(reason.to_string()).or_default();
        paths.push(path);
    }

    async fn top_level(&self, tree: &GitTree) -> Option<Superproject> {
        let source = self.source;
        let tip = source.target_tip().await.ok()??.commit;
        let git = source.scratch_git(self.cache.staging);
        let at_merge_base = async {
            // The run's own merge base may be with another commit, or there may be none.
            let merge_base = source.merge_base_with(&tip).await.ok()?;
            GitTree::read(&git, &merge_base).await.ok()
        };
        let (at_tip, at_merge_base, declarations, url) = tokio::join!(
            GitTree::read(&git, &tip),
            at_merge_base,
            gitmodules::read(&git, &tip),
            remote_url(source),
        );
        Some(Superproject {
            prefix: String::new(),
            depth: 0,
            url: url.unwrap_or_else(|| source.root.to_string_lossy().into_owned()),
            clones: vec![source.common_dir.clone()],
            declarations,
            in_change: gitlinks(tree),
            at_tip: gitlinks(&at_tip.ok()?),
            at_merge_base: at_merge_base.as_ref().map(gitlinks).unwrap_or_default(),
        })
    }

    /// Adds the submodule at `path` in `parent`, for which the change names the commit `wanted`.
    async fn add(
        &mut self,
        parent: &Superproject,
        path: &str,
        wanted: &str,
    ) -> Result<(), Skipped> {
        let declaration = parent.declarations.iter().find(|each| each.path == path);
        let (Some(declaration), Some(at_tip)) = (declaration, parent.at_tip.get(path)) else {
            return Err(Skipped::NotInTarget);
        };
        if declaration.is_disabled {
            return Err(Skipped::Disabled);
        }
        self.attempts += 1;
        if self.attempts > MAX_SUBMODULES || parent.depth >= MAX_DEPTH {
            return Err(Skipped::OverLimit);
        }
        let trusted = TrustedCommits {
            at_tip,
            at_merge_base: parent.at_merge_base.get(path).map(String::as_str),
        };
        let origin = self.origin(parent, declaration).await;
        let path = format!("{}{path}", parent.prefix);

        let stored = if wanted == trusted.at_tip || Some(wanted) == trusted.at_merge_base {
            self.get_trusted(&origin, wanted).await?
        } else {
            self.get_moved(&origin, &path, wanted, trusted).await?
        };
        let entries = self.entries + stored.tree.entries().count();
        if entries > MAX_ENTRIES {
            return Err(Skipped::OverLimit);
        }
        self.entries = entries;

        let submodule = Submodule {
            path,
            is_substitute: stored.id != wanted,
            stored,
        };
        self.queue_children(&submodule, origin, trusted, parent.depth + 1)
            .await;
        self.submodules.found.push(submodule);
        Ok(())
    }

    async fn origin(&self, parent: &Superproject, declaration: &Declaration) -> Origin {
        let mut clones = Vec::new();
        for git_dir in &parent.clones {
            let clone = git_dir.join("modules").join(&declaration.name);
            if clone.is_dir() {
                clones.push(clone);
            }
        }
        // A linked worktree has clones of its own, and an old clone lies in the working tree.
        let checkout = self
            .source
            .root
            .join(&parent.prefix)
            .join(&declaration.path);
        if checkout.join(".git").exists() {
            let git = Git::in_source(&checkout);
            let found = git.path(&["rev-parse", "--git-common-dir"]).await;
            clones.extend(found.ok().filter(|clone| !clones.contains(clone)));
        }
        let url = url::resolve(&declaration.url, &parent.url);
        Origin { url, clones }
    }

    /// Gets a commit that the target branch names.
    async fn get_trusted(&self, origin: &Origin, commit: &str) -> Result<StoredCommit, FetchError> {
        for clone in &origin.clones {
            let objects = clone.join("objects");
            if let Some(stored) = StoredCommit::read(self.cache.staging, objects, commit).await {
                return Ok(stored);
            }
        }
        let url = origin.url.as_deref().ok_or(FetchError::UnusableUrl)?;
        let mut fetches = vec![Fetch {
            url,
            commit,
            identity: Identity::User,
        }];
        // A public repository may be named by an SSH address, for which the user has no key.
        let anonymous_url = url::anonymous(url);
        fetches.extend(anonymous_url.as_deref().map(|url| anonymous(url, commit)));
        self.cache.get(&fetches).await
    }

    /// Gets a commit that only the change names, or else the target tip's.
    async fn get_moved(
        &mut self,
        origin: &Origin,
        path: &str,
        commit: &str,
        trusted: TrustedCommits<'_>,
    ) -> Result<StoredCommit, FetchError> {
        let url = origin.url.as_deref().and_then(url::anonymous);
        let fetch = url.as_deref().map(|url| anonymous(url, commit));
        let failure = match self.cache.get(fetch.as_slice()).await {
            Ok(stored) => return Ok(stored),
            Err(failure) => failure,
        };
        let substitute = self.get_trusted(origin, trusted.at_tip).await?;
        self.submodules.notes.push(format!(
            "the submodule {path:?} is at the target branch's commit {:.12}; the change moves it \
             to {commit:.12}, which may only be fetched anonymously, and {failure}",
            substitute.id
        ));
        Ok(substitute)
    }

    /// Queues a submodule as a superproject, if it has submodules itself.
    async fn queue_children(
        &mut self,
        submodule: &Submodule,
        origin: Origin,
        trusted: TrustedCommits<'_>,
        depth: usize,
    ) {
        let stored = &submodule.stored;
        let in_change = gitlinks(&stored.tree);
        if in_change.is_empty() {
            return;
        }
        let mut declarations = Vec::new();
        let mut at_tip = Gitlinks::new();
        if let Ok(tip) = self.get_trusted(&origin, trusted.at_tip).await {
            let git = scratch_git(self.cache.staging, &tip.objects);
            declarations = gitmodules::read(&git, &tip.id).await;
            at_tip = gitlinks(&tip.tree);
        }
        let mut at_merge_base = Gitlinks::new();
        if in_change != at_tip
            && let Some(commit) = trusted.at_merge_base
            && let Ok(merge_base) = self.get_trusted(&origin, commit).await
        {
            at_merge_base = gitlinks(&merge_base.tree);
        }
        self.queue.push_back(Superproject {
            prefix: format!("{}/", submodule.path),
            depth,
            url: origin.url.unwrap_or_default(),
            clones: origin.clones,
            declarations,
            in_change,
            at_tip,
            at_merge_base,
        });
    }
}

fn anonymous<'a>(url: &'a str, commit: &'a str) -> Fetch<'a> {
    Fetch {
        url,
        commit,
        identity: Identity::Anonymous,
    }
}

/// A path that is not UTF-8 is left out, and so stays an empty directory.
fn gitlinks(tree: &GitTree) -> Gitlinks {
    let mut gitlinks = Gitlinks::new();
    for entry in tree.files().filter(|entry| entry.is_submodule()) {
        if let Ok(path) = std::str::from_utf8(entry.path) {
            gitlinks.insert(path.into(), entry.id.into());
        }
    }
    gitlinks
}

/// The main remote's URL as the user has it, which may be with credentials.
async fn remote_url(source: &SourceRepository) -> Option<String> {
    let git = source.git();
    let remotes = Remotes::read(&git).await.ok()?;
    let key = format!("remote.{}.url", remotes.main()?);
    git.text(&["config", "--get", &key]).await.ok()
}
