//! Saves the agent's changes.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

use crate::data_dir::{DataDir, Part};

fn beside(path: &Path) -> std::io::Result<NamedTempFile> {
    NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(Path::new("/")))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the patch to `{}`", path.display())
}

/// Finds a bad path before the agent has done its work.
pub fn check(path: &Path) -> Result<()> {
    anyhow::ensure!(
        path != Path::new("-") && (path.is_file() || !path.exists()),
        "{}: give the name of a file",
        cannot_write(path)
    );
    beside(path).map(drop).map_err(|error| anyhow!("{}: {}", cannot_write(path), error.kind()))
}

/// The file appears whole or not at all.
fn write(path: PathBuf, patch: &[u8]) -> Result<PathBuf> {
    let write = || {
        let mut file = beside(&path)?;
        file.as_file_mut().write_all(patch)?;
        file.persist(&path).map_err(|failed| failed.error)
    };
    write().with_context(|| cannot_write(&path))?;
    Ok(path)
}

/// A file that was asked for is written even when it is empty, so that an older patch is never taken for this one.
pub fn save(asked: Option<&Path>, data: &DataDir, run_id: &str, patch: &[u8]) -> Result<Option<PathBuf>> {
    let in_data_dir = || write(data.part(Part::Patches)?.join(format!("{run_id}.patch")), patch);
    match asked.map(|path| write(path.to_owned(), patch)) {
        None if patch.is_empty() => Ok(None),
        None => in_data_dir().map(Some),
        Some(Ok(path)) => Ok(Some(path).filter(|_| !patch.is_empty())),
        Some(Err(error)) => Err(in_data_dir()
            .map_or(anyhow!("{error:#}"), |kept| anyhow!("{error:#}; it is in `{}`", kept.display()))),
    }
}
