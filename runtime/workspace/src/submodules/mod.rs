//! Submodules: which are checked out, at what commit, and where that commit may come from.
//!
//! Only the target tip says which submodules exist and what their URLs are. The change chooses
//! nothing but a commit.
//!
//! | Who names the commit | Where it may come from |
//! |---|---|
//! | the target tip, or the merge base | the user's own clone, or any fetch |
//! | only the change | an anonymous fetch |
//!
//! So a change cannot show its reviewer private code that the target branch has never used. A nested
//! submodule follows the same rules, with the commits that those three name for its parent.

mod cache;
mod fetch;
mod gitmodules;
mod layout;
mod resolve;
mod url;

use std::path::{Path, PathBuf};

use tokio::time::Instant;

use self::cache::Cache;
pub(crate) use self::layout::SubmoduleFiles;
use self::resolve::Resolver;
use crate::SourceRepository;
use crate::git::Git;
use crate::staging::StagingDir;
use crate::tree::GitTree;

/// The submodules of a run, each parent before its children.
#[derive(Debug, Default)]
pub(crate) struct Submodules {
    found: Vec<Submodule>,
    /// Notes on those that are left empty, or are at another commit than the change names.
    pub notes: Vec<String>,
}

#[derive(Debug)]
struct Submodule {
    /// Relative to the workspace. It has no control characters.
    path: String,
    stored: StoredCommit,
    /// Whether this is the target tip's commit, in place of one that could not be fetched.
    is_substitute: bool,
}

/// A commit, with a directory of objects that has all of its files.
#[derive(Debug)]
struct StoredCommit {
    id: String,
    objects: PathBuf,
    tree: GitTree,
}

impl SourceRepository {
    /// Finds the submodules of `tree`, which is the commit's, and fetches what is missing.
    ///
    /// The first answer is kept. A person who agrees to load the withheld files has then seen the
    /// same ones that the next staging holds.
    pub(crate) async fn submodules(
        &self,
        tree: &GitTree,
        staging: &StagingDir,
        staging_dir: &Path,
    ) -> &Submodules {
        let resolve = || async {
            if !tree.files().any(|entry| entry.is_submodule()) {
                return Submodules::default();
            }
            let cache = Cache {
                directory: staging_dir.join("submodules"),
                staging,
                object_format: &self.object_format,
                deadline: Instant::now() + cache::TOTAL_FETCH_TIME,
            };
            Resolver::new(self, cache).resolve(tree).await
        };
        self.submodules.get_or_init(resolve).await
    }
}

impl StoredCommit {
    /// Reads a commit from `objects`, if all of it is there and git would check it out.
    async fn read(staging: &StagingDir, objects: PathBuf, id: &str) -> Option<Self> {
        if !objects.is_dir() {
            return None;
        }
        let git = scratch_git(staging, &objects);
        if git.resolve_commit(id).await? != id {
            return None;
        }
        // The listing comes before any other walk of the tree, since it alone is bounded.
        let tree = GitTree::read(&git, id).await.ok()?;
        let tree_name = format!("{id}^{{tree}}");
        let find_objects = ["rev-list", "--objects", "--quiet", &tree_name, "--"];
        let check_paths = ["read-tree", "--dry-run", id];
        let without_index = git
            .clone()
            .with_env("GIT_INDEX_FILE", staging.path("scratch/no-index"));
        tokio::try_join!(git.text(&find_objects), without_index.text(&check_paths)).ok()?;
        let id = id.into();
        Some(Self { id, objects, tree })
    }
}

/// Git in the scratch repository, with `objects` and none of the superproject's.
fn scratch_git(staging: &StagingDir, objects: &Path) -> Git {
    Git::in_scratch(&staging.path("scratch"), objects)
}
