//! Lists the files that the diff under review touches.

use std::path::Path;
use std::{fs, io};

use crate::Workspace;

/// The file of the input directory that holds the output of `git diff-tree --raw -z`.
pub(crate) const LIST_FILE: &str = "changed-files";

/// A file that is added, altered, renamed or deleted.
#[derive(Debug, PartialEq, Eq)]
pub struct ChangedFile {
    /// As the merge base has it.
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// From the top of the repository. It is untrusted text.
    pub path: String,
    /// The id of its content.
    pub id: String,
    /// Whether it is neither a link nor a submodule.
    pub is_regular: bool,
}

impl Workspace {
    /// See [`changed_files`].
    pub fn changed_files(&self) -> io::Result<Vec<ChangedFile>> {
        changed_files(&self.staging.path("input"))
    }
}

/// The changed files of the workspace with this input directory. There are none without a base.
pub fn changed_files(input: &Path) -> io::Result<Vec<ChangedFile>> {
    let list = match fs::read(input.join(LIST_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        list => list?,
    };
    let list = String::from_utf8_lossy(&list);
    let mut fields = list.split_terminator('\0');
    let mut files = Vec::new();
    while let Some(header) = fields.next() {
        let file = parse_record(header, &mut fields);
        files.push(file.ok_or_else(|| io::Error::other("the list of changed files is damaged"))?);
    }
    Ok(files)
}

/// Splits the output of `git diff-tree --raw -z --patch` into the list and the patch. No field of
/// the list is empty, so it ends at the first two NULs.
pub(crate) fn split_from_patch(output: &[u8]) -> (&[u8], &[u8]) {
    match output.windows(2).position(|pair| pair == b"\0\0") {
        Some(end) => (&output[..=end], &output[end + 2..]),
        None => (output, b""),
    }
}

/// Parses `:<old mode> <new mode> <old id> <new id> <status>`, and takes its one or two paths.
fn parse_record<'a>(
    header: &str,
    paths: &mut impl Iterator<Item = &'a str>,
) -> Option<ChangedFile> {
    let words: Vec<_> = header.strip_prefix(':')?.split(' ').collect();
    let [old_mode, new_mode, old_id, new_id, status] = words[..] else {
        return None;
    };
    let old_path = paths.next()?;
    let is_renamed = status.starts_with('R');
    let new_path = if is_renamed { paths.next()? } else { old_path };
    Some(ChangedFile {
        old: file_version(old_mode, old_id, old_path),
        new: file_version(new_mode, new_id, new_path),
    })
}

fn file_version(mode: &str, id: &str, path: &str) -> Option<FileVersion> {
    (mode != "000000").then(|| FileVersion {
        path: path.into(),
        id: id.into(),
        is_regular: mode.starts_with("100"),
    })
}
