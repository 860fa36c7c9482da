//! Runs the set-up script or the closing script, and captures its output.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};

use super::InitContext;
use super::monitor::Monitor;
use super::spawn::Spawner;
use crate::wire::InitError;
use crate::{CommandExit, SandboxScript, ScriptError, inside};

/// How much of a failed script's standard error is reported.
const MAX_ERROR_BYTES: u64 = 400;

/// A script's standard output, or why the script failed.
pub(super) type ScriptResult = Result<File, ScriptError>;

/// Runs a script to its end. The outer error is a failure of init, not of the script.
pub(super) fn run(
    script: &SandboxScript,
    spawner: &Spawner,
    monitor: &Monitor,
) -> Result<ScriptResult, InitError> {
    let (stdout, script_stdout) = capture_file().context("capturing a script's output")?;
    let (stderr, script_stderr) = capture_file().context("capturing a script's output")?;
    let pid = spawner.spawn_script(&script.script, script_stdout, script_stderr)?;
    let ending = monitor.wait_for_script(pid, Instant::now().checked_add(script.timeout))?;

    let limit = script.max_output_bytes;
    let length = stdout
        .metadata()
        .context("measuring a script's output")?
        .len();
    if length > limit {
        return Ok(Err(ScriptError::TooLarge { limit }));
    }
    Ok(match ending {
        Some(CommandExit::Exited(0)) => Ok(stdout),
        Some(CommandExit::OutOfMemory) => Err(ScriptError::OutOfMemory),
        Some(ending) => {
            let message = first_line(stderr)
                .unwrap_or_else(|| format!("it ended with status {}", ending.code()));
            Err(ScriptError::Failed(message))
        }
        None => Err(ScriptError::TimedOut {
            seconds: script.timeout.as_secs(),
        }),
    })
}

/// Opens a nameless file in the state directory, whose size limit bounds it. Returns one handle for
/// init and one for the script.
fn capture_file() -> io::Result<(File, File)> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let fd = rustix::fs::open(inside::STATE_DIR, flags, Mode::RUSR | Mode::WUSR)?;
    let file = File::from(fd);
    Ok((file.try_clone()?, file))
}

fn first_line(mut file: File) -> Option<String> {
    file.rewind().ok()?;
    let mut lines = BufReader::new(file.take(MAX_ERROR_BYTES)).split(b'\n');
    let line = lines.next()?.ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}
