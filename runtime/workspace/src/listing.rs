//! Lists and reads the files of a commit, for what decides how a repository is set up.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::git::Git;
use crate::tree::GitTree;
use crate::{Error, SourceRepository, Workspace};

/// The staged file that holds the listing of the commit's tree.
pub(crate) const TREE_FILE: &str = "input/tree";

/// A file, a link or a submodule of a commit.
#[derive(Clone, Debug, Default)]
pub struct TrackedFile {
    /// From the top of the repository. It is untrusted text.
    pub path: String,
    /// The id of its content.
    pub id: String,
    pub is_submodule: bool,
}

impl SourceRepository {
    /// Every file of the commit.
    pub async fn files(&self) -> Result<Vec<TrackedFile>, Error> {
        let tree = GitTree::read(&Git::in_source(&self.given), &self.commit).await?;
        Ok(tracked_files(&tree))
    }

    /// The files of the commit that are in no directory.
    pub async fn top_files(&self) -> Result<Vec<TrackedFile>, Error> {
        let arguments = ["ls-tree", "-z", "--full-tree", &self.commit];
        let listing = Git::in_source(&self.given).bytes(&arguments, b"").await?;
        Ok(tracked_files(&GitTree::from_listing(listing)))
    }

    /// The content of one of the commit's files, with no filter applied.
    pub async fn read_file(&self, file: &TrackedFile) -> Result<Vec<u8>, Error> {
        let arguments = ["cat-file", "blob", &file.id];
        match Git::in_source(&self.given).bytes(&arguments, b"").await {
            Err(Error::Git { .. }) if self.is_partial_clone() => {
                let fetch = format!("git archive {} >/dev/null", self.commit);
                Err(Error::PartialClone { fetch })
            }
            content => content,
        }
    }
}

impl Workspace {
    /// Every file of the commit, whether or not it is withheld.
    pub fn files(&self) -> io::Result<Vec<TrackedFile>> {
        let listing = fs::read(self.staging.path(TREE_FILE))?;
        Ok(tracked_files(&GitTree::from_listing(listing)))
    }

    /// See [`checked_out_paths`].
    pub fn checked_out_paths(&self) -> io::Result<HashSet<PathBuf>> {
        checked_out_paths(&self.staging.path("input"))
    }
}

/// The paths that a sandbox with this input directory checks out, with those inside submodules.
pub fn checked_out_paths(input: &Path) -> io::Result<HashSet<PathBuf>> {
    let mut paths = HashSet::new();
    for list in ["checkout", "submodule-files"] {
        let list = fs::read(input.join(list))?;
        let names = list
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty());
        paths.extend(names.map(|name| PathBuf::from(OsStr::from_bytes(name))));
    }
    Ok(paths)
}

fn tracked_files(tree: &GitTree) -> Vec<TrackedFile> {
    let mut files = Vec::new();
    for entry in tree.files() {
        files.push(TrackedFile {
            path: String::from_utf8_lossy(entry.path).into_owned(),
            id: entry.id.to_owned(),
            is_submodule: entry.is_submodule(),
        });
    }
    files
}
