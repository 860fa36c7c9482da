//! Lists the sandbox's processes and their threads, as directories of `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

/// Every process in the sandbox, including init.
pub(super) fn all() -> Vec<PathBuf> {
    numbered_entries(Path::new("/proc"))
}

pub(super) fn threads_of(process: &Path) -> Vec<PathBuf> {
    numbered_entries(&process.join("task"))
}

fn numbered_entries(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else {
        return Vec::new();
    };
    let mut numbered = Vec::new();
    for entry in entries.filter_map(Result::ok) {
        let name = entry.file_name();
        if name.as_encoded_bytes().iter().all(u8::is_ascii_digit) {
            numbered.push(entry.path());
        }
    }
    numbered
}
