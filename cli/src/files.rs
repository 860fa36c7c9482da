//! Writes the files that a user asks for.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

fn beside(path: &Path) -> std::io::Result<NamedTempFile> {
    NamedTempFile::new_in(
        std::path::absolute(path)?
            .parent()
            .unwrap_or(Path::new("/")),
    )
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}

/// Finds a bad path before the agent has done its work.
pub fn check(path: &Path) -> Result<()> {
    let is_file = path != Path::new("-") && (path.is_file() || !path.exists());
    ensure!(is_file, "{}: give the name of a file", cannot_write(path));
    ensure!(
        std::path::absolute(path)?
            .parent()
            .is_some_and(Path::is_dir),
        "{}: there is no such folder",
        cannot_write(path)
    );
    beside(path)
        .map(drop)
        .map_err(|error| anyhow!("{}: {}", cannot_write(path), error.kind()))
}

/// The file appears whole or not at all, and keeps the mode that it had. A link there is replaced, not followed.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut file = beside(path)?;
        file.as_file_mut().write_all(content)?;
        if let Some(old) = fs::symlink_metadata(path)
            .ok()
            .filter(fs::Metadata::is_file)
        {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| cannot_write(path))
}
