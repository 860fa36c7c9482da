//! Runs git on the host, in one of two places.
//!
//! In the user's repository it only answers questions about names. Everything that reads content runs
//! in a scratch repository that borrows the user's objects and has nothing else of theirs: no
//! configuration, attributes, replace refs, hooks or remotes. So no filter, text conversion or lazy
//! fetch can start, and temporary files land in the scratch.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::Error;

/// The largest listing or diff. A few objects can describe a tree of any size.
const MOST_OUTPUT: u64 = 256 << 20;

#[derive(Clone)]
pub(crate) struct Git {
    directory: PathBuf,
    env: Vec<(&'static str, OsString)>,
}

impl Git {
    pub(crate) fn in_source(directory: &Path) -> Self {
        // These lead git to the user's `safe.directory` setting and their global ignore list.
        let kept = ["HOME", "XDG_CONFIG_HOME", "SUDO_UID"];
        let env = kept
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)))
            .collect();
        Self {
            directory: directory.into(),
            env,
        }
    }

    pub(crate) fn in_scratch(scratch: &Path, borrowed_objects: &Path) -> Self {
        Self {
            directory: scratch.into(),
            env: Vec::new(),
        }
        .with("GIT_DIR", scratch)
        .with("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(borrowed_objects))
        .with("GIT_CONFIG_NOSYSTEM", "1")
        .with("GIT_ATTR_NOSYSTEM", "1")
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    pub(crate) async fn text(&self, arguments: &[&str]) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments, b"").await?)
            .trim_end()
            .to_owned())
    }

    /// Runs a command that prints one path, which may hold any byte, and makes the path absolute.
    pub(crate) async fn path(&self, arguments: &[&str]) -> Result<PathBuf, Error> {
        let mut output = self.bytes(arguments, b"").await?;
        output.pop();
        Ok(self.directory.join(OsString::from_vec(output)))
    }

    pub(crate) async fn bytes(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        let name = arguments.first().copied().unwrap_or_default();
        let failed = |message: String| Error::Git {
            command: name.into(),
            message,
        };
        let mut child = self
            .command(arguments)
            .spawn()
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Error::GitMissing,
                _ => failed(error.to_string()),
            })?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(failed("it has no pipes".into()));
        };

        let write = async move {
            // If git stops reading, its status says why.
            let _ = stdin.write_all(input).await;
            Ok(())
        };
        let read = async {
            let mut output = Vec::new();
            stdout
                .take(MOST_OUTPUT + 1)
                .read_to_end(&mut output)
                .await
                .map_err(|e| failed(e.to_string()))?;
            if output.len() as u64 > MOST_OUTPUT {
                let what = if name == "diff-tree" {
                    "the diff"
                } else {
                    "the list of files"
                };
                return Err(Error::TooLarge {
                    what,
                    limit: MOST_OUTPUT,
                });
            }
            Ok(output)
        };
        let wait = async {
            child
                .wait_with_output()
                .await
                .map_err(|error| failed(error.to_string()))
        };
        let ((), output, ended) = tokio::try_join!(write, read, wait)?;

        if ended.status.success() {
            return Ok(output);
        }
        let errors = String::from_utf8_lossy(&ended.stderr);
        let fatal = errors.lines().find_map(|line| line.strip_prefix("fatal: "));
        Err(failed(
            fatal
                .or(errors.lines().next())
                .unwrap_or_default()
                .to_owned(),
        ))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            .args(["-c", "core.fsmonitor="])
            .args(arguments)
            .current_dir(&self.directory)
            .env_clear()
            .env("PATH", absolute_search_path())
            .env("LC_ALL", "C")
            // Git sets up zlib afresh for each object. Without slack, glibc hands that memory back to the
            // kernel every time, which doubles the time that packing takes.
            .env("MALLOC_TOP_PAD_", "4194304")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            // Grafts, like replace refs, would give commits parents that they do not have.
            .env("GIT_GRAFT_FILE", "/dev/null/none")
            .env("GIT_NO_LAZY_FETCH", "1")
            // Stops the same fetch in a git too old for the variable above.
            .env("GIT_ALLOW_PROTOCOL", "")
            .envs(self.env.iter().map(|(name, value)| (name, value)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }
}

/// With `.` on the search path, the checkout under review could supply its own `git`.
pub(crate) fn absolute_search_path() -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let kept = std::env::join_paths(
        std::env::split_paths(&path).filter(|directory| directory.is_absolute()),
    );
    kept.ok()
        .filter(|path| !path.is_empty())
        .unwrap_or_else(|| "/usr/bin:/bin".into())
}

/// Quotes a path as git does, so that a colon or a newline in it separates nothing.
fn quoted(path: impl AsRef<OsStr>) -> OsString {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).to_string(),
    };
    format!(
        "\"{}\"",
        path.as_ref()
            .as_encoded_bytes()
            .iter()
            .map(escape)
            .collect::<String>()
    )
    .into()
}
