//! Writes the output files that a user asks for.

use std::{fs, io, io::Write, path::Path};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

/// Checks that `path` can be written, so that a bad path is found before an agent does its work.
pub fn check(path: &Path) -> Result<()> {
    let failure = cannot_write(path);
    let is_something_else = path.exists() && !path.is_file();
    if path == Path::new("-") || is_something_else {
        bail!("{failure}: give the name of a file");
    }
    let absolute = std::path::absolute(path)?;
    if !absolute.parent().is_some_and(Path::is_dir) {
        bail!("{failure}: there is no such folder");
    }
    if let Err(error) = temporary_file_beside(path) {
        bail!("{failure}: {}", error.kind());
    }
    Ok(())
}

/// Writes a file so that it appears whole or not at all.
///
/// An existing file keeps its mode. A symbolic link at `path` is replaced, not followed.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    replace(path, content).with_context(|| cannot_write(path))
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = temporary_file_beside(path)?;
    file.as_file_mut().write_all(content)?;
    if let Ok(old) = fs::symlink_metadata(path)
        && old.is_file()
    {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn temporary_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    let absolute = std::path::absolute(path)?;
    NamedTempFile::new_in(absolute.parent().unwrap_or(Path::new("/")))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_replaced_and_its_target_is_left_alone() {
        let directory = tempfile::tempdir().unwrap();
        let target = directory.path().join("target");
        let link = directory.path().join("link");
        fs::write(&target, "old").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();

        write(&link, b"new").unwrap();
        assert_eq!(fs::read_to_string(&link).unwrap(), "new");
        assert_eq!(fs::read_to_string(&target).unwrap(), "old");
    }
}
