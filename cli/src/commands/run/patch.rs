//! Saves the agent's changes.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::{
    data_dir::{DataDir, Part},
    files,
};

/// A file that was asked for is written even when it is empty, so that an older patch is never taken for this one.
pub fn save(asked: Option<&Path>, data: &DataDir, run_id: &str, patch: &[u8]) -> Result<Option<PathBuf>> {
    let write = |path: PathBuf| files::write(&path, patch).map(|()| path);
    let in_data_dir = || write(data.part(Part::Patches)?.join(format!("{run_id}.patch")));
    match asked.map(|path| write(path.to_owned())) {
        None if patch.is_empty() => Ok(None),
        None => in_data_dir().map(Some),
        Some(Ok(path)) => Ok(Some(path).filter(|_| !patch.is_empty())),
        Some(Err(error)) => Err(in_data_dir()
            .map_or(anyhow!("{error:#}"), |kept| anyhow!("{error:#}; it is in `{}`", kept.display()))),
    }
}
