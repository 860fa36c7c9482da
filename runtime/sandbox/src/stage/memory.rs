//! Measures the memory of everything in the sandbox.
//!
//! An ordinary user cannot count on a cgroup, and an address-space limit breaks the runtimes that
//! reserve far more than they use. So init samples `/proc`. Pages of files on disk are not counted,
//! since the kernel can take those back.

use std::fs;
use std::path::{Path, PathBuf};

/// One measure of a process's memory: the sum of some fields of a file in `/proc/<pid>`.
struct MemoryMeasure {
    file: &'static str,
    fields: &'static [&'static str],
}

/// This measure is cheap to read, but counts a page once for each process that shares it.
const RESIDENT: MemoryMeasure = MemoryMeasure {
    file: "status",
    fields: &["RssAnon:", "RssShmem:", "VmSwap:"],
};
/// This measure is exact, but walks the page tables.
const PROPORTIONAL: MemoryMeasure = MemoryMeasure {
    file: "smaps_rollup",
    fields: &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"],
};
const PAGE_TABLES: MemoryMeasure = MemoryMeasure {
    file: "status",
    fields: &["VmPTE:"],
};

/// Whether the sandbox uses more than `limit` bytes.
pub(super) fn exceeds(limit: u64) -> bool {
    let processes = numbered_entries(Path::new("/proc"));
    let overhead = PAGE_TABLES.total(&processes) + detached_segments();
    // The exact measure is taken only when the cheap one, which overcounts, is past the limit.
    RESIDENT.total(&processes) + overhead > limit
        && PROPORTIONAL.total(&processes) + overhead > limit
}

impl MemoryMeasure {
    fn total(&self, processes: &[PathBuf]) -> u64 {
        processes
            .iter()
            .map(|process| self.of_process(process))
            .sum()
    }

    fn of_process(&self, process: &Path) -> u64 {
        if let Some(bytes) = self.of_task(process) {
            return bytes;
        }
        // Once its first thread has exited, a process shows its memory only through the others.
        let threads = numbered_entries(&process.join("task"));
        threads
            .iter()
            .find_map(|thread| self.of_task(thread))
            .unwrap_or(0)
    }

    fn of_task(&self, task: &Path) -> Option<u64> {
        let text = fs::read(task.join(self.file)).ok()?;
        sum_fields(&text, self.fields)
    }
}

/// Adds up lines such as `RssAnon: 12 kB`, in bytes. Returns `None` if there is no such line.
fn sum_fields(text: &[u8], fields: &[&str]) -> Option<u64> {
    // The text holds the process's name, which can be any bytes.
    let text = String::from_utf8_lossy(text);
    let mut total = None;
    for line in text.lines() {
        if let Some(value) = fields.iter().find_map(|field| line.strip_prefix(field))
            && let Some(number) = value.split_whitespace().next()
            && let Ok(kibibytes) = number.parse::<u64>()
        {
            total = Some(total.unwrap_or(0) + kibibytes * 1024);
        }
    }
    total
}

/// The bytes of System V shared memory that no process has attached, and that therefore count
/// towards none.
fn detached_segments() -> u64 {
    const ATTACHED_COLUMN: usize = 6;
    const RSS_COLUMN: usize = 14;
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let mut total = 0;
    for row in table.lines().skip(1) {
        let columns: Vec<_> = row.split_whitespace().collect();
        if columns.get(ATTACHED_COLUMN) == Some(&"0")
            && let Some(rss) = columns.get(RSS_COLUMN)
        {
            total += rss.parse::<u64>().unwrap_or(0);
        }
    }
    total
}

/// The entries of a directory whose names are numbers: processes or threads.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_summed_in_bytes_whatever_the_process_is_called() {
        let status = b"Name:\t\xff\nRssAnon:\t  2 kB\nRssFile:\t 9 kB\nVmSwap:\t 1 kB\n";
        assert_eq!(sum_fields(status, RESIDENT.fields), Some(3 * 1024));
        assert_eq!(sum_fields(status, PAGE_TABLES.fields), None);
    }
}
