//! The description of a sandbox that a caller asks for.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, HostCapacity, TerminalSize, host};

/// One sandbox: its command and all that it may see. Not `Debug`, because `env` holds credentials.
#[derive(Clone)]
pub struct SandboxSpec {
    /// The program and its arguments. A bare name is looked up on `search_path`. A relative path is
    /// the host file under `caller_dir` if there is one, and otherwise a path in the workspace.
    pub command: Vec<OsString>,
    /// The base of relative host paths. By default, the current directory.
    pub caller_dir: PathBuf,
    /// Where programs are looked up on the host. By default, this process's `PATH`.
    pub search_path: OsString,
    /// Variables set on top of `PATH`, `HOME`, `USER`, `LOGNAME`, `LANG` and `TERM`.
    pub env: BTreeMap<OsString, OsString>,
    /// More host programs to show in the same way as the command's, such as those of runtime
    /// services.
    pub tools: Vec<OsString>,
    /// Programs to show like `tools`, but only if the host has them outside `hidden`. The two
    /// scripts do not get them.
    pub toolchains: Vec<OsString>,
    /// A program inside, with its arguments, that is started with `command` appended.
    pub wrapper: Vec<OsString>,
    /// A host directory whose `workspace` and `home/agent` those two directories start out as. It is
    /// never written to. This needs [`has_overlays`](crate::has_overlays), and its files must belong
    /// to [`file_owner`](crate::file_owner).
    pub lower_layer: Option<PathBuf>,
    /// Host files and directories to show read-only at the same path. Their `bin` joins `PATH`.
    pub mounts_ro: Vec<PathBuf>,
    /// Host paths that stay hidden even when a directory above them is shown.
    pub hidden: Vec<PathBuf>,
    /// A host directory to show at [`INPUT_DIR`](crate::inside::INPUT_DIR). It must be
    /// world-readable.
    pub input: Option<PathBuf>,
    /// Runs before the command. If it fails, the command never starts.
    pub setup: Option<SandboxScript>,
    /// Runs once the command and everything that it started are dead, however they ended.
    pub closing: Option<SandboxScript>,
    /// Runs after `closing`, with an output of its own, so that neither can cost the other's.
    pub export: Option<SandboxScript>,
    pub stdin: StdinSource,
    /// Gives the command a private terminal of this size, in place of `stdin` and its two pipes.
    pub terminal: Option<TerminalSize>,
    pub limits: ResourceLimits,
    /// How long the command may run, unless
    /// [`ControlHandle::set_time_limit`](crate::ControlHandle::set_time_limit) gives it longer.
    pub time_limit: Option<TimeLimit>,
    /// Whether this is process 1 of a container that provides the isolation. The container must
    /// already have the directories of [`inside`](crate::inside). Nothing is mounted, and programs
    /// are the container's own.
    pub in_container: bool,
}

impl SandboxSpec {
    /// A sandbox with nothing in it but the system and `command`.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            command: command.into_iter().map(Into::into).collect(),
            caller_dir: std::env::current_dir().unwrap_or_else(|_| "/".into()),
            search_path: std::env::var_os("PATH").unwrap_or_default(),
            env: BTreeMap::new(),
            tools: Vec::new(),
            toolchains: Vec::new(),
            wrapper: Vec::new(),
            lower_layer: None,
            mounts_ro: Vec::new(),
            hidden: Vec::new(),
            input: None,
            setup: None,
            closing: None,
            export: None,
            stdin: StdinSource::Null,
            terminal: None,
            limits: ResourceLimits::default(),
            time_limit: None,
            in_container: false,
        }
    }

    /// Sets one variable for the command and the runtime services.
    pub fn set_env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// `search_path` without the directories in `hidden`, where a checkout could supply a program.
    pub fn search_path_outside_hidden(&self) -> OsString {
        let home = std::env::home_dir().unwrap_or_default();
        let mut hidden = Vec::new();
        for path in &self.hidden {
            // A repository of dotfiles is the home directory itself, with every toolchain in it.
            if let Ok(real) = self.caller_dir.join(path).canonicalize()
                && !home.starts_with(&real)
            {
                hidden.push(real);
            }
        }
        let outside = std::env::split_paths(&self.search_path).filter(|directory| {
            let real = directory.canonicalize().unwrap_or_default();
            let is_inside = |hidden| directory.starts_with(hidden) || real.starts_with(hidden);
            !hidden.iter().any(is_inside)
        });
        std::env::join_paths(outside).unwrap_or_default()
    }

    /// Text that changes when another version of one of `toolchains`, or other mounts, would be
    /// shown.
    pub fn toolchain_identity(&self) -> String {
        host::toolchain_identity(self)
    }

    /// Finds a missing program or a bad mount without starting anything. Starting checks the same.
    pub fn check(&self) -> Result<(), Error> {
        host::check(self)
    }
}

/// What the command reads on its standard input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StdinSource {
    Null,
    /// This process's own input, copied through a pipe. A terminal counts as [`StdinSource::Null`].
    Forward,
}

/// A time limit that the sandbox keeps by itself, so that it holds while the caller is suspended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TimeLimit {
    /// The time until every process gets SIGTERM. The command then ends as
    /// [`CommandExit::Expired`](crate::Ending).
    pub time: Duration,
    /// The time between that SIGTERM and SIGKILL.
    pub grace: Duration,
}

/// Bounds on the sandbox as a whole. The caller bounds output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceLimits {
    /// Processes and threads. Beyond it, `fork` fails.
    pub processes: u64,
    /// Memory in use by all processes and, unless a container holds them, by the sandbox's files.
    /// Beyond it, the run ends with [`CommandExit::OutOfMemory`](crate::Ending).
    pub memory_bytes: u64,
    /// The workspace, the home directory, `/tmp` and `/dev/shm` together. Beyond it, writes fail.
    pub disk_bytes: u64,
    /// Open files of each process.
    pub open_files: u64,
}

impl Default for ResourceLimits {
    /// The limits of a sandbox that is alone on this host.
    fn default() -> Self {
        let host = HostCapacity::of_this_host();
        let disk_bytes = host.default_disk();
        Self {
            processes: 4096,
            memory_bytes: host.default_memory(disk_bytes),
            disk_bytes,
            open_files: 16_384,
        }
    }
}

/// A trusted shell script, confined as the command is.
///
/// It gets none of the command's variables, and has [`STATE_DIR`](crate::inside::STATE_DIR) as its
/// working, home and temporary directory, so that nothing the command wrote can configure it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxScript {
    /// The text of the script, which `/bin/sh -eu` runs.
    pub script: String,
    pub timeout: Duration,
    /// The most that it may write to standard output.
    pub max_output_bytes: u64,
}

/// The user and the group that a file belongs to.
#[derive(Clone, Copy, Debug)]
pub struct FileOwner {
    pub uid: u32,
    pub gid: u32,
}
