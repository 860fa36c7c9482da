//! The bounds on one run's dependency diffs. The manual lists them.

use std::time::Duration;

/// For all downloads and diffs together.
pub const MAX_TIME: Duration = Duration::from_secs(120);

pub const MAX_LOCKFILES: usize = 100;
pub const MAX_LOCKFILE_BYTES: usize = 32 << 20;
/// The packages that are downloaded.
pub const MAX_PACKAGES: usize = 200;
/// One archive, or one page of a registry's index.
pub const MAX_DOWNLOAD_BYTES: usize = 32 << 20;
/// What one archive unpacks to.
pub const MAX_UNPACKED_BYTES: u64 = 128 << 20;
pub const MAX_ARCHIVE_ENTRIES: usize = 20_000;
/// The largest file whose lines are compared.
pub const MAX_FILE_BYTES: usize = 4 << 20;
pub const MAX_PACKAGE_DIFF_BYTES: usize = 512 << 10;
pub const MAX_TOTAL_DIFF_BYTES: usize = 16 << 20;
/// The lines of one list, in the index or at the top of a diff.
pub const MAX_LIST_LINES: usize = 1_000;
/// The longest text of an outsider's in such a line.
pub const MAX_QUOTED_BYTES: usize = 300;
/// What the host reads from the sandbox.
pub const MAX_REPORT_BYTES: u64 = 64 << 20;
