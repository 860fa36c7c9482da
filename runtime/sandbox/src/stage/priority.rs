//! Keeps the sandbox's processes at a lower priority than Paddock's own.
//!
//! The kernel derives a process's I/O priority from its nice value, so this lowers both.
//!
//! Where autogroup scheduling is on, the kernel first divides the processors among sessions, and a
//! process's nice value counts only inside its own. Each new session starts at 0, and any process
//! can start one. So init looks for new sessions for as long as the sandbox lives.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::process::{getpriority_process, setpriority_process};

/// What is added to Paddock's own nice value. It leaves about a tenth of Paddock's weight.
const NICE_INCREMENT: i32 = 10;
const MAX_NICE: i32 = 19;

/// The nice value for the children of this process.
fn lowered_nice() -> io::Result<i32> {
    let own = getpriority_process(None)?;
    Ok(MAX_NICE.min(own + NICE_INCREMENT))
}

pub(super) fn lower_this_process() -> io::Result<()> {
    Ok(setpriority_process(None, lowered_nice()?)?)
}

/// Gives the session of each of `processes`, other than init, the nice value of its processes.
///
/// The kernel takes ten such changes a second from the whole host, so call this again and again.
pub(super) fn lower_sessions(processes: &[PathBuf]) -> io::Result<()> {
    if !has_autogroups() {
        return Ok(());
    }
    // A session's value cannot be set below 0 without a privilege.
    let nice = lowered_nice()?.max(0);
    for process in processes {
        let file = process.join("autogroup");
        if process.ends_with("1") || session_nice(&file).is_none_or(|current| current >= nice) {
            continue;
        }
        // Any other failure is that of one process, which has ended or has hidden its files.
        let written = fs::write(&file, nice.to_string());
        if written.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            break;
        }
    }
    Ok(())
}

fn has_autogroups() -> bool {
    let setting = fs::read_to_string("/proc/sys/kernel/sched_autogroup_enabled");
    setting.is_ok_and(|setting| setting.trim() == "1")
}

/// Reads a file such as `/autogroup-12 nice 0`.
fn session_nice(file: &Path) -> Option<i32> {
    let text = fs::read_to_string(file).ok()?;
    text.split_whitespace().last()?.parse().ok()
}
