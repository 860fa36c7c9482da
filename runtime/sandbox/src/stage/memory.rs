//! Measures the memory of everything in the sandbox.
//!
//! An ordinary user cannot count on a cgroup, and an address-space limit breaks the runtimes that
//! reserve far more than they use. So init samples `/proc`. Pages of files on disk are not counted,
//! since the kernel can take those back.

use std::fs;
use std::path::{Path, PathBuf};

/// Cheap to read, but counts a page once for each process that shares it.
const RESIDENT: (&str, &[&str]) = ("status", &["RssAnon:", "RssShmem:", "VmSwap:"]);
/// Exact, but walks the page tables.
const PROPORTIONAL: (&str, &[&str]) = ("smaps_rollup", &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
const PAGE_TABLES: (&str, &[&str]) = ("status", &["VmPTE:"]);

pub(super) fn exceeds(limit: u64) -> bool {
    let processes = numbered(Path::new("/proc"));
    let total = |measure| {
        processes
            .iter()
            .map(|process| of_process(process, measure))
            .sum::<u64>()
    };
    let besides = total(PAGE_TABLES) + detached_segments();
    total(RESIDENT) + besides > limit && total(PROPORTIONAL) + besides > limit
}

fn of_process(process: &Path, (file, fields): (&str, &[&str])) -> u64 {
    let read = |task: &Path| sum_fields(&fs::read(task.join(file)).ok()?, fields);
    // Once its first thread has exited, a process shows its memory only through the others.
    read(process)
        .or_else(|| {
            numbered(&process.join("task"))
                .iter()
                .find_map(|task| read(task))
        })
        .unwrap_or(0)
}

fn sum_fields(text: &[u8], fields: &[&str]) -> Option<u64> {
    // Lossy, because the text holds the process's name, which can be any bytes.
    let text = String::from_utf8_lossy(text);
    let values = text
        .lines()
        .filter_map(|line| fields.iter().find_map(|field| line.strip_prefix(field)));
    let kibibytes = values.filter_map(|value| value.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.reduce(|a, b| a + b).map(|sum| sum * 1024)
}

/// System V shared memory that no process has attached, and that therefore shows in none.
fn detached_segments() -> u64 {
    const ATTACHED: usize = 6;
    const RSS: usize = 14;
    let table = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let rows = table
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row.get(ATTACHED) == Some(&"0"))
        .filter_map(|row| row.get(RSS)?.parse::<u64>().ok())
        .sum()
}

fn numbered(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(|e| {
            e.file_name()
                .as_encoded_bytes()
                .iter()
                .all(u8::is_ascii_digit)
        })
        .map(|e| e.path())
        .collect()
}
