//! The host directory that holds one run's pack and diff.
//!
//! Its run keeps it locked. The kernel drops the lock however the run ends, so a directory that can be
//! locked is one that was left behind.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Error;

const PREFIX: &str = "workspace-";

#[derive(Debug)]
pub(crate) struct Staging {
    // In this order, so that the directory is gone before the lock is.
    directory: TempDir,
    _lock: File,
}

impl Staging {
    /// Makes a new directory in `parent`, and removes those that killed runs left there.
    pub(crate) fn create(parent: &Path) -> Result<Self, Error> {
        let create = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(parent)?;
            sweep(parent)?;
            // No lock is shared with other runs, or one that was suspended could hold them up. So another run's
            // sweep may take the new directory for abandoned before it is locked, and then this starts again.
            loop {
                let private = Permissions::from_mode(0o700);
                let directory = tempfile::Builder::new()
                    .prefix(PREFIX)
                    .permissions(private)
                    .tempdir_in(parent)?;
                if let Some(lock) = try_lock(directory.path())? {
                    return Ok(Self {
                        directory,
                        _lock: lock,
                    });
                }
            }
        };
        create().map_err(failed_at(parent))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn make_directory(&self, name: &str) -> Result<(), Error> {
        fs::create_dir_all(self.path(name)).map_err(failed_at(self.directory.path()))
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        if let Some((parent, _)) = name.rsplit_once('/') {
            self.make_directory(parent)?;
        }
        fs::write(self.path(name), content).map_err(failed_at(self.directory.path()))
    }

    /// Lets the sandbox's user read a subdirectory, whatever the umask. The directory above stays private.
    pub(crate) fn share(&self, name: &str) -> Result<(), Error> {
        make_readable(&self.path(name)).map_err(failed_at(self.directory.path()))
    }
}

/// Removes what killed runs left in `parent`.
pub fn remove_abandoned(parent: &Path) -> Result<(), Error> {
    Staging::create(parent).map(drop)
}

/// `None` if another process has the directory locked, or has removed it.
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

fn sweep(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        let is_ours = entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(PREFIX.as_bytes());
        if is_ours && let Ok(Some(_lock)) = try_lock(&entry.path()) {
            // What cannot be removed now is no reason to refuse this run.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

fn make_readable(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        let is_program = path.metadata()?.permissions().mode() & 0o100 != 0;
        return fs::set_permissions(
            path,
            Permissions::from_mode(if is_program { 0o755 } else { 0o644 }),
        );
    }
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    fs::read_dir(path)?.try_for_each(|entry| make_readable(&entry?.path()))
}

fn failed_at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Staging {
        path: path.into(),
        cause,
    }
}
