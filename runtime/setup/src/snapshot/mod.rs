//! What a set-up left in the workspace and the home directory, as a directory on the host.
//!
//! A sandbox sends it as a tar stream, and never has a writable mount of the host's. Nothing changes
//! a snapshot once it is whole: a run sees it below a private layer, or gets a copy.

mod pack;
mod unpack;

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use paddock_sandbox::inside;
use paddock_workspace::{LoadGuard, StagingDir, Workspace};

pub(crate) use self::pack::pack;

/// The two directories of a sandbox that a snapshot has, from its root.
const WORKSPACE: &str = inside::WORKSPACE.split_at(1).1;
const HOME: &str = inside::HOME.split_at(1).1;

/// The directory of a draft or a cache entry that holds the files.
pub(crate) const FILES: &str = "files";

/// A whole snapshot, which stays on the disk for as long as this value lives.
pub struct Snapshot {
    root: PathBuf,
    pub bytes: u64,
    _keeper: Keeper,
}

#[expect(dead_code, reason = "each is held only to be dropped")]
enum Keeper {
    /// Removes the snapshot when it is dropped.
    Draft(StagingDir),
    /// Keeps the cache from removing it.
    CacheLock(File),
}

/// A snapshot that has just arrived, and that is removed unless it is put in the cache.
pub struct SnapshotDraft {
    pub(crate) directory: StagingDir,
    pub(crate) bytes: u64,
}

impl SnapshotDraft {
    /// Unpacks an untrusted stream into `directory`, without the files that `guard` withholds. It
    /// blocks.
    pub fn receive(
        stream: impl Read,
        directory: StagingDir,
        guard: &LoadGuard,
        max_bytes: u64,
    ) -> Result<Self> {
        let bytes = unpack::unpack(stream, &directory.path(FILES), guard, max_bytes)?;
        Ok(Self { directory, bytes })
    }

    /// Makes it a snapshot for one run alone.
    pub fn for_one_run(self) -> Snapshot {
        Snapshot {
            root: self.directory.path(FILES),
            bytes: self.bytes,
            _keeper: Keeper::Draft(self.directory),
        }
    }
}

impl Snapshot {
    pub(crate) fn cached(entry: &Path, bytes: u64, lock: File) -> Self {
        Self {
            root: entry.join(FILES),
            bytes,
            _keeper: Keeper::CacheLock(lock),
        }
    }

    /// The directory to give a sandbox as its lower layer.
    pub fn directory(&self) -> &Path {
        &self.root
    }

    /// Writes it as a tar archive, for a sandbox that can have no lower layer. It blocks.
    pub fn write_archive(&self, to: File) -> Result<()> {
        pack(&self.root, &HashSet::new(), to).context("cannot copy the set-up's files")
    }

    /// Tells git in the sandbox which paths are the set-up's, and so not the agent's changes.
    pub fn exclude_from_patch(&self, workspace: &Workspace) -> Result<()> {
        let tracked = workspace.checked_out_paths()?;
        let paths = untracked_paths(&self.root.join(WORKSPACE), &tracked)?;
        Ok(workspace.exclude_snapshot_paths(&paths)?)
    }
}

/// The outermost paths below `root` that neither are nor hold one of the `tracked` files.
fn untracked_paths(root: &Path, tracked: &HashSet<PathBuf>) -> io::Result<Vec<Vec<u8>>> {
    let tracked_directories = directories_of(tracked);
    let mut untracked = Vec::new();
    let mut directories = vec![PathBuf::new()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(root.join(&directory))? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            if tracked_directories.contains(path.as_path()) {
                // This is false for a link, which the checkout replaces with a directory.
                if entry.file_type()?.is_dir() {
                    directories.push(path);
                }
            } else if !tracked.contains(&path) {
                untracked.push(path.as_os_str().as_bytes().to_vec());
            }
        }
    }
    Ok(untracked)
}

/// Every directory that holds one of `files`, at any depth.
fn directories_of(files: &HashSet<PathBuf>) -> HashSet<&Path> {
    let mut directories = HashSet::new();
    for file in files {
        for directory in file.ancestors().skip(1) {
            if !directories.insert(directory) {
                break;
            }
        }
    }
    directories
}

#[cfg(test)]
mod tests;
