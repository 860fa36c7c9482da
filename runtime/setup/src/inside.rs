//! What `paddock inside` does in a sandbox.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use paddock_sandbox::inside::INPUT_DIR;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{services::ServicePlan, snapshot};

/// Runs a set-up script, with all of its output on standard error. If it succeeds, this writes what
/// it left to standard output. Returns the exit code.
pub fn set_up(script: &str) -> Result<i32> {
    let tracked = paddock_workspace::checked_out_paths(Path::new(INPUT_DIR))?;
    let mut shell = Command::new("sh")
        .args(["-ec", script])
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .process_group(0)
        .spawn()
        .context("cannot start `sh`")?;
    let status = shell.wait()?;
    // A daemon that it started, such as a compiler's, could still be writing files.
    let _ = kill_process_group(Pid::from_child(&shell), Signal::KILL);
    if !status.success() {
        return Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
    }
    // This is standard output without its buffer for lines.
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    snapshot::pack(Path::new("/"), &tracked, stdout).context("cannot keep what set-up made")?;
    Ok(0)
}

/// Starts the services of a [`ServicePlan`], and then becomes `command`. It returns only an error.
pub fn start_services(plan_file: &Path, command: &[OsString]) -> Result<i32> {
    let plan: ServicePlan = serde_json::from_slice(&fs::read(plan_file)?)?;
    for failure in plan.start_all() {
        writeln!(io::stderr(), "paddock: {}", failure.trim_end())?;
    }
    become_command(command)
}

/// Becomes `command`, which can write only in `home` and to devices. It returns only an error.
pub fn confine(home: &Path, command: &[OsString]) -> Result<i32> {
    let writable = [home, Path::new("/dev"), Path::new("/dev/shm")];
    paddock_sandbox::restrict_writes(&writable).context("cannot confine it")?;
    become_command(command)
}

fn become_command(command: &[OsString]) -> Result<i32> {
    let (program, arguments) = command.split_first().context("there is no command")?;
    let error = Command::new(program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot start `{}`", program.display()))
}
