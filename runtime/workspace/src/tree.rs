//! The entries of a commit's tree. Paths are bytes, as they are to git.

use crate::Error;
use crate::git::Git;

const DIRECTORY: &str = "040000";
const SYMLINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// The output of `git ls-tree`.
pub(crate) struct Tree(Vec<u8>);

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub mode: &'a str,
    pub id: &'a str,
    pub path: &'a [u8],
}

impl Tree {
    pub(crate) async fn read(git: &Git, commit: &str) -> Result<Self, Error> {
        // With directories, so that the bound on output also stops a vast tree of empty ones.
        git.bytes(&["ls-tree", "-r", "-t", "-z", "--full-tree", commit], b"")
            .await
            .map(Self)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.0.split(|&byte| byte == 0).filter_map(|record| {
            let tab = record.iter().position(|&byte| byte == b'\t')?;
            let mut fields = std::str::from_utf8(&record[..tab]).ok()?.split(' ');
            Some(Entry {
                mode: fields.next()?,
                id: fields.nth(1)?,
                path: &record[tab + 1..],
            })
        })
    }

    /// Everything but directories.
    pub(crate) fn files(&self) -> impl Iterator<Item = Entry<'_>> {
        self.entries().filter(|entry| !entry.is_directory())
    }
}

impl Entry<'_> {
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
