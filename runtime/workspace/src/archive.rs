//! A directory as a stream of bytes, for a run that is carried out elsewhere.

use std::io::{self, Read, Write};
use std::path::Path;

use tar::{Archive, Builder, EntryType, HeaderMode};

pub fn pack(directory: &Path, to: impl Write) -> io::Result<()> {
    let mut builder = Builder::new(io::BufWriter::new(to));
    builder.mode(HeaderMode::Deterministic);
    builder.follow_symlinks(false);
    builder.sparse(false);
    builder.append_dir_all("", directory)?;
    builder.into_inner()?.flush()
}

/// Only plain files and directories, and only below `directory`. A link could lead to this host's own files.
pub fn unpack(from: impl Read, directory: &Path) -> io::Result<()> {
    std::fs::create_dir_all(directory)?;
    for entry in Archive::new(io::BufReader::new(from)).entries()? {
        let mut entry = entry?;
        if !matches!(
            entry.header().entry_type(),
            EntryType::Regular | EntryType::Directory
        ) || !entry.unpack_in(directory)?
        {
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

    #[test]
    fn files_arrive_and_links_are_refused() {
        let from = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        let send = || {
            let mut packed = Vec::new();
            pack(from.path(), &mut packed).and_then(|()| unpack(&packed[..], to.path()))
        };
        std::fs::create_dir_all(from.path().join("a/empty")).unwrap();
        std::fs::write(from.path().join("a/b"), "content").unwrap();
        send().unwrap();
        assert!(
            to.path().join("a/empty").is_dir()
                && std::fs::read(to.path().join("a/b")).unwrap() == b"content"
        );
        std::os::unix::fs::symlink("/etc", from.path().join("task")).unwrap();
        assert!(send().is_err() && !to.path().join("task").exists());
    }
}
