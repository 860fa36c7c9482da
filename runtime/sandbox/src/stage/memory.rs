//! Measures the memory of everything in the sandbox.
//!
//! An ordinary user cannot count on a cgroup, and an address-space limit breaks the runtimes that
//! reserve far more than they use. So init samples `/proc`. Pages of files on disk are not counted,
//! since the kernel can take those back. A local sandbox's own files are in memory, so they count,
//! once, whether or not a process maps them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{MemfdFlags, fstat, major, memfd_create, minor};

use super::disks::Disks;
use super::processes;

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
const PROPORTIONAL_PRIVATE: MemoryMeasure = MemoryMeasure {
    file: "smaps_rollup",
    fields: &["Pss_Anon:", "SwapPss:"],
};
const RESIDENT_SHARED: MemoryMeasure = MemoryMeasure {
    file: "status",
    fields: &["RssShmem:"],
};
const PAGE_TABLES: MemoryMeasure = MemoryMeasure {
    file: "status",
    fields: &["VmPTE:"],
};

/// What the closing script may use beyond the files that the command has left.
const CLOSING_HEADROOM: u64 = 512 << 20;

/// Compares the sandbox's memory with its limit.
pub(super) struct MemoryMeter {
    limit: u64,
    /// A container has none, because its files are on its node's disk.
    files: Option<FilesInMemory>,
}

struct FilesInMemory {
    disks: Disks,
    /// The device that `smaps` gives for shared memory that is no file of those disks.
    anonymous_device: String,
}

impl MemoryMeter {
    /// A meter for processes only.
    pub(super) fn in_container(limit: u64) -> Self {
        Self { limit, files: None }
    }

    /// A meter for processes and for the files on `disks`.
    pub(super) fn with_disks(limit: u64, disks: Disks) -> io::Result<Self> {
        let files = Some(FilesInMemory {
            disks,
            anonymous_device: anonymous_device()?,
        });
        Ok(Self { limit, files })
    }

    /// Raises the limit if need be, so that a command that filled it with files still gets a patch.
    pub(super) fn make_room_for_closing(&mut self) -> io::Result<()> {
        if self.files.is_some() {
            self.limit = self.limit.max(self.file_bytes()? + CLOSING_HEADROOM);
        }
        Ok(())
    }

    /// Whether the files alone are past the limit. This takes almost no time.
    pub(super) fn is_exceeded_by_files(&self) -> io::Result<bool> {
        Ok(self.file_bytes()? > self.limit)
    }

    /// Whether the files and `processes` together are past the limit.
    pub(super) fn is_exceeded(&self, processes: &[PathBuf]) -> io::Result<bool> {
        let rest = self.file_bytes()? + PAGE_TABLES.total(processes) + detached_segments();
        // The exact measure is taken only when the cheap one, which overcounts, is past the limit.
        Ok(RESIDENT.total(processes) + rest > self.limit
            && self.exact_total(processes) + rest > self.limit)
    }

    fn file_bytes(&self) -> io::Result<u64> {
        match &self.files {
            Some(files) => files.disks.used_bytes(),
            None => Ok(0),
        }
    }

    /// The memory of `processes`, without the pages that are counted as files.
    fn exact_total(&self, processes: &[PathBuf]) -> u64 {
        let Some(files) = &self.files else {
            return PROPORTIONAL.total(processes);
        };
        let mut total = PROPORTIONAL_PRIVATE.total(processes);
        for process in processes {
            // Listing every mapping is slow, and few processes share memory.
            if RESIDENT_SHARED.of_process(process) > 0 {
                total += measure_process(process, |task| {
                    let mappings = fs::read(task.join("smaps")).ok()?;
                    mapped_from(&mappings, &files.anonymous_device)
                });
            }
        }
        total
    }
}

impl MemoryMeasure {
    fn total(&self, processes: &[PathBuf]) -> u64 {
        processes
            .iter()
            .map(|process| self.of_process(process))
            .sum()
    }

    fn of_process(&self, process: &Path) -> u64 {
        measure_process(process, |task| {
            let text = fs::read(task.join(self.file)).ok()?;
            sum_fields(&text, self.fields)
        })
    }
}

fn measure_process(process: &Path, of_task: impl Fn(&Path) -> Option<u64>) -> u64 {
    if let Some(bytes) = of_task(process) {
        return bytes;
    }
    // Once its first thread has exited, a process shows its memory only through the others.
    let threads = processes::threads_of(process);
    threads
        .iter()
        .find_map(|thread| of_task(thread))
        .unwrap_or(0)
}

/// The kernel's own tmpfs, as `smaps` writes it. It holds every memfd, System V segment and shared
/// anonymous mapping.
fn anonymous_device() -> io::Result<String> {
    let probe = memfd_create("probe", MemfdFlags::CLOEXEC)?;
    let device = fstat(probe)?.st_dev;
    Ok(format!("{:02x}:{:02x}", major(device), minor(device)))
}

/// A process's share of the pages that it maps from `device`, in bytes. Returns `None` if `smaps`
/// lists no mapping at all.
fn mapped_from(smaps: &[u8], device: &str) -> Option<u64> {
    const DEVICE_COLUMN: usize = 3;
    if smaps.is_empty() {
        return None;
    }
    let mut total = 0;
    let mut is_on_device = false;
    for line in String::from_utf8_lossy(smaps).lines() {
        // Each mapping has a heading, and then its fields, whose names start with a capital.
        if !line.starts_with(|first: char| first.is_ascii_uppercase()) {
            is_on_device = line.split_whitespace().nth(DEVICE_COLUMN) == Some(device);
        } else if is_on_device {
            total += sum_fields(line.as_bytes(), &["Pss:"]).unwrap_or(0);
        }
    }
    Some(total)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_summed_in_bytes_whatever_the_process_is_called() {
        let status = b"Name:\t\xff\nRssAnon:\t  2 kB\nRssFile:\t 9 kB\nVmSwap:\t 1 kB\n";
        assert_eq!(sum_fields(status, RESIDENT.fields), Some(3 * 1024));
        assert_eq!(sum_fields(status, PAGE_TABLES.fields), None);
    }

    #[test]
    fn only_the_mappings_of_one_device_are_summed() {
        let smaps = b"7f00-7f10 rw-s 00000000 00:01 7 /dev/zero (deleted)\nPss: 3 kB\n\
            Pss_Dirty: 3 kB\nff00-ff10 rw-s 00000000 00:2a 8 /tmp/a 00:01\nPss: 5 kB\n";
        assert_eq!(mapped_from(smaps, "00:01"), Some(3 * 1024));
        assert_eq!(mapped_from(b"", "00:01"), None);
    }
}
