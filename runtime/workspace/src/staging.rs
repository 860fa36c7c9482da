//! The host directory that holds one run's pack and diff.
//!
//! Its run keeps it locked. The kernel drops the lock however the run ends, so a directory that can
//! be locked is one that was left behind.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Error;

const PREFIX: &str = "workspace-";

/// One run's staging directory, which is removed when this is dropped. Its methods take paths
/// relative to it.
#[derive(Debug)]
pub struct StagingDir {
    // Fields drop in this order, so the directory is gone before the lock is.
    directory: TempDir,
    _lock: File,
}

impl StagingDir {
    /// Makes a new directory in `parent`, and removes those that killed runs left there.
    pub fn create(parent: &Path) -> Result<Self, Error> {
        Self::create_and_lock(parent).map_err(|cause| Error::staging(parent, cause))
    }

    fn create_and_lock(parent: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(parent)?;
        remove_unlocked(parent)?;
        // No lock is shared with other runs, or one that was suspended could hold them up. So
        // another run may take the new directory for abandoned before it is locked, and then this
        // starts again.
        loop {
            let directory = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            if let Some(lock) = try_lock(directory.path())? {
                return Ok(Self {
                    directory,
                    _lock: lock,
                });
            }
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn make_directory(&self, name: &str) -> Result<(), Error> {
        fs::create_dir_all(self.path(name)).map_err(|cause| self.error(cause))
    }

    /// Writes a file, and makes the directories above it.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        if let Some((parent, _)) = name.rsplit_once('/') {
            self.make_directory(parent)?;
        }
        fs::write(self.path(name), content).map_err(|cause| self.error(cause))
    }

    /// Lets the sandbox's user read a subdirectory, whatever the umask. The directory above stays
    /// private.
    pub(crate) fn make_readable(&self, name: &str) -> Result<(), Error> {
        make_tree_readable(&self.path(name)).map_err(|cause| self.error(cause))
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::staging(self.directory.path(), cause)
    }
}

/// Removes what killed runs left in `parent`.
pub fn remove_abandoned(parent: &Path) -> Result<(), Error> {
    StagingDir::create(parent)?;
    Ok(())
}

/// Locks a directory. Returns `None` if another process has it locked, or has removed it.
fn try_lock(directory: &Path) -> io::Result<Option<File>> {
    let file = match File::open(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match file.try_lock() {
        Ok(()) => Ok(directory.exists().then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Removes the staging directories in `parent` that no run has locked.
fn remove_unlocked(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        let name = entry.file_name();
        let is_ours = name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
        if is_ours && let Ok(Some(_lock)) = try_lock(&entry.path()) {
            // What cannot be removed now is no reason to refuse this run.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

fn make_tree_readable(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        let is_program = path.metadata()?.permissions().mode() & 0o100 != 0;
        let mode = if is_program { 0o755 } else { 0o644 };
        return fs::set_permissions(path, Permissions::from_mode(mode));
    }
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(path)? {
        make_tree_readable(&entry?.path())?;
    }
    Ok(())
}
