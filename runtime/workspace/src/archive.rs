//! Turns a directory into a tar stream and back, for a run that is carried out on another machine.

use std::io::{self, Read, Write};
use std::path::Path;

use tar::{Archive, Builder, EntryType, HeaderMode};

/// Writes the content of a directory as a tar stream. Links are not followed.
pub fn pack(directory: &Path, to: impl Write) -> io::Result<()> {
    let mut builder = Builder::new(io::BufWriter::new(to));
    builder.mode(HeaderMode::Deterministic);
    builder.follow_symlinks(false);
    builder.sparse(false);
    builder.append_dir_all("", directory)?;
    builder.into_inner()?.flush()
}

/// Unpacks a tar stream into `directory`.
///
/// It takes only plain files and directories, and only below `directory`, because a link could lead
/// to this host's own files.
pub fn unpack(from: impl Read, directory: &Path) -> io::Result<()> {
    std::fs::create_dir_all(directory)?;
    for entry in Archive::new(io::BufReader::new(from)).entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        let is_plain = matches!(kind, EntryType::Regular | EntryType::Directory);
        let was_unpacked = is_plain && entry.unpack_in(directory)?;
        if !was_unpacked {
            return Err(io::Error::other(
                "it holds something other than plain files",
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transfer(from: &Path, to: &Path) -> io::Result<()> {
        let mut packed = Vec::new();
        pack(from, &mut packed)?;
        unpack(&packed[..], to)
    }

    #[test]
    fn files_arrive_and_links_are_refused() {
        let from = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(from.path().join("a/empty")).unwrap();
        std::fs::write(from.path().join("a/b"), "content").unwrap();
        transfer(from.path(), to.path()).unwrap();
        assert!(to.path().join("a/empty").is_dir());
        assert_eq!(std::fs::read(to.path().join("a/b")).unwrap(), b"content");

        std::os::unix::fs::symlink("/etc", from.path().join("task")).unwrap();
        assert!(transfer(from.path(), to.path()).is_err());
        assert!(!to.path().join("task").exists());
    }
}
