//! Runs a command that prints a short-lived credential, and reads when that expires.
//!
//! The secrets service uses it for the commands that its operator has named, and a launcher for the
//! `aws`, `gcloud` or `az` of the person who starts a run.

mod output;

use std::{
    env,
    ffi::OsString,
    io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::{Duration, SystemTime},
};

use secrecy::zeroize::Zeroizing;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    time::timeout,
};

pub use self::output::Credential;

/// How long a credential is used if its command does not say when it expires.
pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(120);
/// This leaves time to answer within the deadline of a call.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_OUTPUT: usize = 64 << 10;

/// A program that prints a credential. It is started directly, with no shell.
#[derive(Clone, Debug, PartialEq)]
pub struct CredentialCommand {
    /// An absolute path.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Its `PATH`, if that is not this process's.
    pub search_path: Option<OsString>,
    /// How long the credential is used if the output does not say when it expires.
    pub lifetime: Duration,
}

/// Why a command gave no credential. No message holds any of its output.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot be run: {0}")]
    Io(#[from] io::Error),
    #[error("did not end within {TIMEOUT:?}")]
    TimedOut,
    #[error("failed with {status}")]
    Failed {
        status: ExitStatus,
        /// What it wrote to standard error, which is only for the person whose command it is.
        complaint: String,
    },
    #[error("printed {0}")]
    BadOutput(&'static str),
}

impl CredentialCommand {
    pub async fn run(&self) -> Result<Credential, CommandError> {
        let started = SystemTime::now();
        let running = timeout(TIMEOUT, self.read_output()).await;
        let printed = running.map_err(|_| CommandError::TimedOut)??;
        Credential::parse(&printed, started, self.lifetime).map_err(CommandError::BadOutput)
    }

    async fn read_output(&self) -> Result<Zeroizing<Vec<u8>>, CommandError> {
        let mut child = self.command().spawn()?;
        let (stdout, stderr) = tokio::try_join!(
            read_bounded(child.stdout.take()),
            read_bounded(child.stderr.take()),
        )?;
        let status = child.wait().await?;
        if !status.success() {
            let complaint = String::from_utf8_lossy(&stderr).trim().to_owned();
            return Err(CommandError::Failed { status, complaint });
        }
        Ok(stdout)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            // This process may be in a checkout, from which the program must load nothing.
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PADDOCK_") {
                command.env_remove(name);
            }
        }
        if let Some(path) = &self.search_path {
            command.env("PATH", path);
        }
        command
    }
}

async fn read_bounded(
    pipe: Option<impl AsyncRead + Unpin>,
) -> Result<Zeroizing<Vec<u8>>, CommandError> {
    let mut bytes = Zeroizing::new(Vec::new());
    if let Some(pipe) = pipe {
        let mut pipe = pipe.take(MAX_OUTPUT as u64 + 1);
        pipe.read_to_end(&mut bytes).await?;
    }
    if bytes.len() > MAX_OUTPUT {
        return Err(CommandError::BadOutput("more than 64 KiB"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    async fn run(script: &str) -> Result<Credential, CommandError> {
        let command = CredentialCommand {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), script.into()],
            search_path: None,
            lifetime: DEFAULT_LIFETIME,
        };
        command.run().await
    }

    #[tokio::test]
    async fn a_command_runs_outside_the_current_directory() {
        assert_eq!(run("pwd").await.unwrap().value.expose_secret(), "/");
    }

    #[tokio::test]
    async fn a_failure_repeats_none_of_the_output() {
        let error = run("echo hush; echo hush >&2; exit 3").await.err().unwrap();
        assert_eq!(error.to_string(), "failed with exit status: 3");
    }

    #[tokio::test]
    async fn endless_output_is_refused() {
        let error = run("yes").await.err().unwrap();
        assert_eq!(error.to_string(), "printed more than 64 KiB");
    }
}
