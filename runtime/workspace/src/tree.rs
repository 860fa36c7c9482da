//! The entries of a commit's tree. Paths are bytes, as they are to git.

use crate::Error;
use crate::git::Git;

const DIRECTORY: &str = "040000";
const SYMLINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// The tree of one commit.
#[derive(Debug)]
pub(crate) struct GitTree {
    /// The output of `git ls-tree`.
    listing: Vec<u8>,
}

/// One file, link, submodule or directory of a tree.
#[derive(Clone, Copy)]
pub(crate) struct GitTreeEntry<'a> {
    pub mode: &'a str,
    pub id: &'a str,
    pub path: &'a [u8],
}

impl GitTree {
    /// Lists the whole tree of a commit.
    pub(crate) async fn read(git: &Git, commit: &str) -> Result<Self, Error> {
        // Directories are listed too, so that the bound on output also stops a vast tree of empty
        // ones.
        let arguments = ["ls-tree", "-r", "-t", "-z", "--full-tree", commit];
        let listing = git.bytes(&arguments, b"").await?;
        Ok(Self { listing })
    }

    /// The tree that this output of `git ls-tree -z` describes.
    pub(crate) fn from_listing(listing: Vec<u8>) -> Self {
        Self { listing }
    }

    pub(crate) fn listing(&self) -> &[u8] {
        &self.listing
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = GitTreeEntry<'_>> {
        self.listing
            .split(|&byte| byte == 0)
            .filter_map(parse_entry)
    }

    /// Every entry that is not a directory.
    pub(crate) fn files(&self) -> impl Iterator<Item = GitTreeEntry<'_>> {
        self.entries().filter(|entry| !entry.is_directory())
    }
}

impl<'a> GitTreeEntry<'a> {
    pub(crate) fn submodule(commit: &'a str, path: &'a str) -> Self {
        Self {
            mode: SUBMODULE,
            id: commit,
            path: path.as_bytes(),
        }
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.mode == DIRECTORY
    }

    pub(crate) fn is_symlink(&self) -> bool {
        self.mode == SYMLINK
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }
}

/// Parses `<mode> <type> <id>\t<path>`.
fn parse_entry(record: &[u8]) -> Option<GitTreeEntry<'_>> {
    let tab = record.iter().position(|&byte| byte == b'\t')?;
    let mut fields = std::str::from_utf8(&record[..tab]).ok()?.split(' ');
    let mode = fields.next()?;
    let _object_type = fields.next()?;
    let id = fields.next()?;
    let path = &record[tab + 1..];
    Some(GitTreeEntry { mode, id, path })
}
