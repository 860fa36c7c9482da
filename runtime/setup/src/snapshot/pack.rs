//! Writes a workspace and a home directory as a tar stream.

use std::{
    collections::HashSet,
    fs::{self, File, Metadata},
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use tar::{Builder, Header, HeaderMode};

use super::{HOME, WORKSPACE, directories_of};

const BUFFER_BYTES: usize = 256 << 10;

/// Packs what the two directories below `root` hold, without following links. It leaves out the
/// workspace's `.git`, and its `tracked` files, which every run checks out for itself.
pub fn pack(root: &Path, tracked: &HashSet<PathBuf>, to: impl Write) -> io::Result<()> {
    let tracked_directories = directories_of(tracked);
    let mut builder = Builder::new(BufWriter::with_capacity(BUFFER_BYTES, to));
    let mut directories = vec![PathBuf::from(HOME), PathBuf::from(WORKSPACE)];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(root.join(&directory))? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            let in_workspace = path.strip_prefix(WORKSPACE).ok();
            if in_workspace == Some(Path::new(".git")) {
                continue;
            }
            let is_tracked = in_workspace
                .is_some_and(|path| tracked.contains(path) || tracked_directories.contains(path));
            let metadata = entry.metadata()?;
            if !is_tracked {
                append(&mut builder, &entry.path(), &path, &metadata)
                    .map_err(|error| io::Error::other(format!("/{}: {error}", path.display())))?;
            }
            if metadata.is_dir() {
                directories.push(path);
            }
        }
    }
    builder.into_inner()?.flush()
}

/// Appends a file, a directory or a link. A socket or a FIFO is of no use to a later run.
fn append(
    builder: &mut Builder<impl Write>,
    source: &Path,
    path: &Path,
    metadata: &Metadata,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_metadata_in_mode(metadata, HeaderMode::Complete);
    if metadata.is_file() {
        let content = File::open(source)?.take(metadata.len());
        builder.append_data(&mut header, path, content)
    } else if metadata.is_dir() {
        builder.append_data(&mut header, path, io::empty())
    } else if metadata.is_symlink() {
        builder.append_link(&mut header, path, fs::read_link(source)?)
    } else {
        Ok(())
    }
}
