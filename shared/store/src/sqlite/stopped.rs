//! Gets a database's locks back from another Paddock process that was stopped while it held them.
//!
//! SIGSTOP cannot be put off, and only its holder can release a lock. So a process that has waited
//! for a while lets the holder run until its transaction has ended, and then stops it again. This
//! needs Linux's `/proc`.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::db::DATABASE_TIMEOUT;

/// How many tries for a lock, a millisecond apart, come between two looks at who holds it.
const TRIES_PER_LOOK: u32 = 200;
const HEAD_START: Duration = Duration::from_millis(10);

/// The directories of the databases that this process has opened. SQLite's busy handler is not told
/// which one waits.
static DIRECTORIES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Includes the files beside `database` in what [`release_locks`] looks at.
pub(crate) fn watch(database: &Path) {
    DIRECTORIES
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .extend(database.parent().map(Path::to_owned));
}

/// Whether it is time for [`release_locks`], after this many failed tries for a lock.
pub(crate) fn is_due(tries: u32) -> bool {
    tries > 0 && tries.is_multiple_of(TRIES_PER_LOOK)
}

/// Blocks while each stopped holder ends what it was doing.
pub(crate) fn release_locks() {
    let files = database_files();
    for holder in holders(&files)
        .into_iter()
        .filter(|holder| is_this_program(*holder) && is_stopped(*holder))
    {
        if kill_process(holder, Signal::CONT).is_err() {
            continue;
        }
        sleep(HEAD_START);
        // This one it puts off until its transactions have ended, and it begins no other.
        let _ = kill_process(holder, Signal::TSTP);
        let until = Instant::now() + DATABASE_TIMEOUT;
        while !is_stopped(holder) && holders(&files).contains(&holder) && Instant::now() < until {
            sleep(Duration::from_millis(1));
        }
        let _ = kill_process(holder, Signal::STOP);
    }
}

/// Their inode numbers. None is opened, since closing a file drops all of this process's POSIX
/// locks on it.
fn database_files() -> Vec<u64> {
    let directories = DIRECTORIES
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone();
    let entries = directories
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| Some(entry.metadata().ok()?.ino()))
        .collect()
}

/// The processes that have a write lock on one of `files`.
fn holders(files: &[u64]) -> Vec<Pid> {
    // As in `3: POSIX  ADVISORY  WRITE 4242 fe:01:1315 120 120`.
    let holder = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, _, _, "WRITE", pid, file, ..] = fields[..] else {
            return None;
        };
        let inode = file.rsplit(':').next()?.parse().ok()?;
        let pid = pid.parse().ok().filter(|pid| *pid > 0)?;
        Pid::from_raw(pid).filter(|_| files.contains(&inode))
    };
    fs::read_to_string("/proc/locks")
        .unwrap_or_default()
        .lines()
        .filter_map(holder)
        .collect()
}

fn is_this_program(pid: Pid) -> bool {
    let name = fs::read(format!("/proc/{}/comm", pid.as_raw_nonzero())).ok();
    name.is_some() && name == fs::read("/proc/self/comm").ok()
}

fn is_stopped(pid: Pid) -> bool {
    let status =
        fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap_or_default();
    status.lines().any(|line| line.starts_with("State:\tT"))
}
