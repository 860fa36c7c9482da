//! Measures the file systems in which a local sandbox keeps its files. They are held in memory.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::fstatvfs;

/// About what the kernel needs for a file's inode and its name.
const BYTES_PER_FILE: u64 = 1024;

/// The root of each tmpfs. A descriptor still leads there when other mounts cover the tmpfs, or
/// when it has no path.
pub(super) struct Disks(Vec<File>);

impl Disks {
    pub(super) fn open(roots: &[&Path]) -> io::Result<Self> {
        let roots = roots.iter().map(File::open);
        Ok(Self(roots.collect::<io::Result<_>>()?))
    }

    /// The memory that their files take, including deleted files that are still open.
    pub(super) fn used_bytes(&self) -> io::Result<u64> {
        let mut total = 0;
        for root in &self.0 {
            let usage = fstatvfs(root)?;
            let blocks = usage.f_blocks.saturating_sub(usage.f_bfree);
            let files = usage.f_files.saturating_sub(usage.f_ffree);
            total += blocks * usage.f_frsize + files * BYTES_PER_FILE;
        }
        Ok(total)
    }
}
