//! Saves the agent's changes to a file, wherever there is room.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use paddock_host::data_dir::{DataDir, Part};

use crate::files;

/// What became of a patch.
#[derive(Default)]
pub struct SavedPatch {
    /// Where it is. `None` if it is empty, or could be written nowhere.
    pub path: Option<PathBuf>,
    /// Set if it is not in its usual place.
    pub warning: Option<String>,
    /// Set if it is not in the file that was asked for, or is nowhere.
    pub failure: Option<anyhow::Error>,
}

/// Where a run's patch goes when no file was asked for.
pub fn usual_path(data: &DataDir, run_id: &str) -> Result<PathBuf> {
    Ok(data.part(Part::Patches)?.join(format!("{run_id}.patch")))
}

/// Saves the patch to the file that was `asked` for, or else anywhere. That file is written even
/// for an empty patch, so that an older one is never taken for this one.
pub fn save(asked: Option<&Path>, data: &DataDir, run_id: &str, patch: &[u8]) -> SavedPatch {
    let Some(asked) = asked else {
        return save_anywhere(data, run_id, patch);
    };
    let mut saved = SavedPatch::default();
    match files::write(asked, patch) {
        Ok(()) if patch.is_empty() => {}
        Ok(()) => saved.path = Some(asked.into()),
        Err(error) => {
            saved.path = save_anywhere(data, run_id, patch).path;
            saved.failure = Some(match &saved.path {
                Some(path) => anyhow!("{error:#}; it is in `{}`", path.display()),
                None => anyhow!("{error:#}"),
            });
        }
    }
    saved
}

/// Saves the patch in the data directory, or else among the temporary files.
fn save_anywhere(data: &DataDir, run_id: &str, patch: &[u8]) -> SavedPatch {
    let mut saved = SavedPatch::default();
    if patch.is_empty() {
        return saved;
    }
    let first_error = match save_in_data_dir(data, run_id, patch) {
        Ok(path) => {
            saved.path = Some(path);
            return saved;
        }
        Err(error) => format!("{error:#}"),
    };
    match save_in_temp_dir(run_id, patch) {
        Ok(path) => {
            let shown = path.display();
            saved.warning = Some(format!("{first_error}; the patch is in `{shown}` instead"));
            saved.path = Some(path);
        }
        Err(error) => {
            let context = format!("the patch could not be saved: {first_error}");
            saved.failure = Some(error.context(context));
        }
    }
    saved
}

fn save_in_data_dir(data: &DataDir, run_id: &str, patch: &[u8]) -> Result<PathBuf> {
    let path = usual_path(data, run_id)?;
    files::write(&path, patch)?;
    Ok(path)
}

fn save_in_temp_dir(run_id: &str, patch: &[u8]) -> Result<PathBuf> {
    let mut file = tempfile::Builder::new()
        .prefix(&format!("paddock-{run_id}-"))
        .suffix(".patch")
        .tempfile()?;
    file.write_all(patch)?;
    Ok(file.into_temp_path().keep()?)
}
