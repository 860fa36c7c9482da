//! Saves the agent's changes, wherever there is room.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use crate::{
    data_dir::{DataDir, Part},
    files,
};

#[derive(Default)]
pub struct Saved {
    /// Where the patch is. `None` if it is empty, or could be written nowhere.
    pub path: Option<PathBuf>,
    /// It is not in its usual place.
    pub warning: Option<String>,
    /// It is not in the file that was asked for, or it is nowhere.
    pub failure: Option<anyhow::Error>,
}

/// Where a run's patch goes when no file was asked for.
pub fn usual_path(data: &DataDir, run_id: &str) -> Result<PathBuf> {
    Ok(data.part(Part::Patches)?.join(format!("{run_id}.patch")))
}

/// A file that was asked for is written even when it is empty, so that an older patch is never taken for this one.
pub fn save(asked: Option<&Path>, data: &DataDir, run_id: &str, patch: &[u8]) -> Saved {
    let Some(asked) = asked else {
        return save_anywhere(data, run_id, patch);
    };
    let Err(error) = files::write(asked, patch) else {
        return Saved {
            path: (!patch.is_empty()).then(|| asked.into()),
            ..Saved::default()
        };
    };
    let path = save_anywhere(data, run_id, patch).path;
    let elsewhere = path
        .as_ref()
        .map(|path| format!("; it is in `{}`", path.display()))
        .unwrap_or_default();
    Saved {
        path,
        warning: None,
        failure: Some(anyhow!("{error:#}{elsewhere}")),
    }
}

/// In the data directory, or else among the temporary files.
fn save_anywhere(data: &DataDir, run_id: &str, patch: &[u8]) -> Saved {
    if patch.is_empty() {
        return Saved::default();
    }
    let error =
        match usual_path(data, run_id).and_then(|path| files::write(&path, patch).map(|()| path)) {
            Ok(path) => {
                return Saved {
                    path: Some(path),
                    ..Saved::default()
                };
            }
            Err(error) => error,
        };
    match save_temporarily(run_id, patch)
        .with_context(|| format!("the patch could not be saved: {error:#}"))
    {
        Ok(path) => {
            let warning = format!("{error:#}; the patch is in `{}` instead", path.display());
            Saved {
                path: Some(path),
                warning: Some(warning),
                failure: None,
            }
        }
        Err(failure) => Saved {
            failure: Some(failure),
            ..Saved::default()
        },
    }
}

fn save_temporarily(run_id: &str, patch: &[u8]) -> Result<PathBuf> {
    let mut file = tempfile::Builder::new()
        .prefix(&format!("paddock-{run_id}-"))
        .suffix(".patch")
        .tempfile()?;
    file.write_all(patch)?;
    Ok(file.keep()?.1)
}
