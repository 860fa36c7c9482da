//! Starts init's children. Every one of them is confined.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

use super::InitContext;
use super::confine::Confinement;
use super::terminal::PtyPair;
use crate::inside;
use crate::plan::InitPlan;
use crate::wire::InitError;

/// Starts the command, the runtime services and the two scripts.
pub(super) struct Spawner<'a> {
    pub plan: &'a InitPlan,
    pub confinement: Confinement,
    /// The pipe for the command's standard error, which runtime services share.
    pub stderr: OwnedFd,
}

impl Spawner<'_> {
    /// Starts a process in the workspace, with the agent's variables.
    pub(super) fn spawn_agent(
        &self,
        argv: &[OsString],
        stdin: Stdio,
        stdout: OwnedFd,
    ) -> Result<Pid, InitError> {
        let mut command = self.agent_command(argv);
        command
            .stdin(stdin)
            .stdout(stdout)
            .stderr(self.share_stderr()?);
        self.spawn(command, None)
    }

    /// Starts the same process on a terminal.
    pub(super) fn spawn_on_terminal(
        &self,
        argv: &[OsString],
        terminal: &PtyPair,
    ) -> Result<Pid, InitError> {
        self.spawn(self.agent_command(argv), Some(terminal))
    }

    fn agent_command(&self, argv: &[OsString]) -> Command {
        let program = argv.first().map_or(OsStr::new(""), OsString::as_os_str);
        let mut command = Command::new(program);
        command
            .args(argv.iter().skip(1))
            .envs(self.plan.env.iter().cloned())
            .current_dir(inside::WORKSPACE);
        command
    }

    /// Starts a runtime service. All its output goes to the command's standard error.
    pub(super) fn spawn_service(&self, argv: &[OsString]) -> Result<Pid, InitError> {
        self.spawn_agent(argv, Stdio::null(), self.share_stderr()?)
    }

    /// Starts a script in the state directory, with none of the agent's variables.
    pub(super) fn spawn_script(
        &self,
        script: &str,
        stdout: File,
        stderr: File,
    ) -> Result<Pid, InitError> {
        let shell = if self.plan.in_container {
            "sh"
        } else {
            "/bin/sh"
        };
        let mut command = Command::new(shell);
        command
            .args(["-euc", script])
            .current_dir(inside::STATE_DIR)
            .env("PATH", &self.plan.script_path)
            .env("HOME", inside::STATE_DIR)
            .env("TMPDIR", inside::STATE_DIR)
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr);
        self.spawn(command, None)
    }

    fn share_stderr(&self) -> Result<OwnedFd, InitError> {
        self.stderr.try_clone().context("sharing a pipe")
    }

    fn spawn(&self, mut command: Command, terminal: Option<&PtyPair>) -> Result<Pid, InitError> {
        match self.spawn_confined(&mut command, terminal) {
            Ok(child) => Ok(Pid::from_child(&child)),
            Err(error) => {
                let program = Path::new(command.get_program());
                Err(InitError::Spawn {
                    program: program.display().to_string(),
                    reason: self.explain(program, &error),
                })
            }
        }
    }

    fn spawn_confined(
        &self,
        command: &mut Command,
        terminal: Option<&PtyPair>,
    ) -> io::Result<Child> {
        self.confinement.apply_to(command)?;
        if let Some(terminal) = terminal {
            terminal.attach(command)?;
        }
        command.spawn()
    }

    /// Says why a program did not start, and what to do about it.
    fn explain(&self, program: &Path, error: &io::Error) -> String {
        let reason = match error.kind() {
            ErrorKind::NotFound if self.plan.in_container => {
                "it, or its interpreter, is not in the image; choose another with `--image` or the \
                 agent's `image`"
            }
            ErrorKind::NotFound if !Path::new(inside::WORKSPACE).join(program).exists() => {
                "there is no such file on the host or in the workspace; check the path"
            }
            ErrorKind::NotFound => "its interpreter is not inside; add it with `--mount-ro`",
            ErrorKind::PermissionDenied => {
                "it is not executable for the sandbox's user; check its mode"
            }
            _ => return error.to_string().to_lowercase(),
        };
        reason.to_owned()
    }
}
