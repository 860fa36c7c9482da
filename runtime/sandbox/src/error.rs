//! Why a sandbox did not start, or did not end properly. None of these is the command's own exit.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A failure of the sandbox itself.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the local sandbox needs linux; run paddock in a linux virtual machine, or use `--server`"
    )]
    Unsupported,
    #[error("this host cannot start a sandbox ({0}); run `paddock doctor` to see how to fix it")]
    Unavailable(String),
    #[error("no command to run; give one after `--`")]
    NoCommand,
    #[error("program `{}` was not found; install it, or give its path", .0.display())]
    ProgramNotFound(PathBuf),
    #[error(
        "`{}` is not an executable file; run `chmod +x` on it, and give a script a `#!` line",
        .0.display()
    )]
    NotExecutable(PathBuf),
    #[error(
        "`{}` needs the interpreter {interpreter:?}, which was not found; install it, or fix the \
         `#!` line",
        script.display()
    )]
    InterpreterNotFound {
        script: PathBuf,
        interpreter: PathBuf,
    },
    #[error("cannot show `{}` in the sandbox: {reason}", path.display())]
    Mount { path: PathBuf, reason: String },
    #[error("cannot start `{program}` in the sandbox: {reason}")]
    Spawn { program: String, reason: String },
    /// The text may quote file names from the workspace: make it inert before showing it.
    #[error("cannot set up the workspace: {0}")]
    Setup(ScriptError),
    #[error("runtime service `{name}` {reason}")]
    Service { name: String, reason: String },
    #[error("the sandbox has ended")]
    Ended,
    #[error("lost contact with the sandbox: {0}")]
    Lost(io::Error),
}

/// Why the set-up script or the closing script gave no result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ScriptError {
    /// The first line of its standard error, which is untrusted text.
    #[error("{0}")]
    Failed(String),
    #[error("it took longer than {seconds} s")]
    TimedOut { seconds: u64 },
    #[error("it is larger than the limit of {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("it needs more than the sandbox's memory limit; raise it with --memory")]
    OutOfMemory,
}
