//! Runs git on the host, in one of two places.
//!
//! In the user's repository it only answers questions about names. Everything that reads content
//! runs in a scratch repository that borrows the user's objects and has nothing else of theirs: no
//! configuration, attributes, replace refs, hooks or remotes. So no filter, text conversion or lazy
//! fetch can start, and temporary files land in the scratch repository.
//!
//! Only [`run_with_user_env`] and the fetch of a submodule are different, and they are only for
//! talking to a remote.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdout, Command};

use crate::Error;

/// The largest listing or diff. A few objects can describe a tree of any size.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// Runs git in one directory, with a clean environment and no network.
#[derive(Clone)]
pub(crate) struct Git {
    directory: PathBuf,
    env: Vec<(&'static str, OsString)>,
    /// Other directories of objects that it can read.
    borrowed_objects: Vec<PathBuf>,
}

impl Git {
    /// Runs git in the user's repository.
    pub(crate) fn in_source(directory: &Path) -> Self {
        let mut git = Self::in_directory(directory);
        // These lead git to the user's `safe.directory` setting and their global ignore list.
        for name in [
            "HOME",
            "XDG_CONFIG_HOME",
            "GIT_CONFIG_GLOBAL",
            "GIT_CONFIG_SYSTEM",
            "SUDO_UID",
        ] {
            if let Some(value) = std::env::var_os(name) {
                git.env.push((name, value));
            }
        }
        git
    }

    /// Runs git in a scratch repository, which can also read the objects in `borrowed_objects`.
    pub(crate) fn in_scratch(scratch: &Path, borrowed_objects: &Path) -> Self {
        Self::in_isolation(scratch).borrowing(borrowed_objects)
    }

    /// Runs git in a scratch repository that has only its own objects.
    pub(crate) fn in_isolation(scratch: &Path) -> Self {
        Self::in_directory(scratch)
            .with_env("GIT_DIR", scratch)
            .with_env("GIT_CONFIG_NOSYSTEM", "1")
            .with_env("GIT_ATTR_NOSYSTEM", "1")
    }

    fn in_directory(directory: &Path) -> Self {
        Self {
            directory: directory.into(),
            env: Vec::new(),
            borrowed_objects: Vec::new(),
        }
    }

    /// Lets git read the objects in one more directory.
    pub(crate) fn borrowing(mut self, objects: &Path) -> Self {
        self.borrowed_objects.push(objects.into());
        self
    }

    /// Gives a scratch repository a working tree, and runs git at the top of it.
    pub(crate) fn in_work_tree(mut self, root: &Path) -> Self {
        self.directory = root.into();
        self.with_env("GIT_WORK_TREE", root)
    }

    pub(crate) fn with_env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    /// Runs a command, and returns its output as text, without trailing white space.
    pub(crate) async fn text(&self, arguments: &[&str]) -> Result<String, Error> {
        let output = self.bytes(arguments, b"").await?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }

    /// The id of the commit that a name stands for, if there is one.
    pub(crate) async fn resolve_commit(&self, name: &str) -> Option<String> {
        let peeled = format!("{name}^{{commit}}");
        self.text(&["rev-parse", "--verify", "--quiet", &peeled])
            .await
            .ok()
    }

    /// Runs a command that prints one path, which may hold any byte, and makes the path absolute.
    pub(crate) async fn path(&self, arguments: &[&str]) -> Result<PathBuf, Error> {
        let mut output = self.bytes(arguments, b"").await?;
        output.pop();
        Ok(self.directory.join(OsString::from_vec(output)))
    }

    /// Runs a command with `input` on its standard input, and returns its output.
    pub(crate) async fn bytes(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        let mut child = match self.command(arguments).spawn() {
            Ok(child) => child,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Error::GitMissing),
            Err(error) => return Err(Error::git(arguments, error)),
        };
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Error::git(arguments, "it has no pipes"));
        };

        let write = async move {
            // If git stops reading, its status says why.
            let _ = stdin.write_all(input).await;
            Ok(())
        };
        let wait = async {
            let ended = child.wait_with_output().await;
            ended.map_err(|error| Error::git(arguments, error))
        };
        let ((), output, ended) = tokio::try_join!(write, read_bounded(stdout, arguments), wait)?;
        if !ended.status.success() {
            let stderr = String::from_utf8_lossy(&ended.stderr);
            return Err(Error::git(arguments, main_error_line(&stderr)));
        }
        Ok(output)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let borrowed: Vec<_> = self
            .borrowed_objects
            .iter()
            .map(|path| quoted(path))
            .collect();
        let mut command = Command::new("git");
        command
            .args(["-c", "core.fsmonitor="])
            .args(arguments)
            .current_dir(&self.directory)
            .env_clear()
            .env("PATH", absolute_search_path())
            .env("LC_ALL", "C")
            // Git sets up zlib afresh for each object. Without slack, glibc hands that memory back
            // to the kernel every time, which doubles the time that packing takes.
            .env("MALLOC_TOP_PAD_", "4194304")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            // Grafts, like replace refs, would give commits parents that they do not have.
            .env("GIT_GRAFT_FILE", "/dev/null/none")
            .env("GIT_NO_LAZY_FETCH", "1")
            // Stops the same fetch in a git too old for the variable above.
            .env("GIT_ALLOW_PROTOCOL", "")
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", borrowed.join(":"))
            .envs(self.env.iter().map(|(name, value)| (name, value)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }
}

/// Reads a command's output, and fails as soon as it passes the limit.
async fn read_bounded(stdout: ChildStdout, arguments: &[&str]) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    stdout
        .take(MAX_OUTPUT_BYTES + 1)
        .read_to_end(&mut output)
        .await
        .map_err(|error| Error::git(arguments, error))?;
    if output.len() as u64 > MAX_OUTPUT_BYTES {
        let what = match arguments {
            ["diff-tree", ..] => "the diff",
            _ => "the list of files",
        };
        return Err(Error::TooLarge {
            what,
            limit: MAX_OUTPUT_BYTES,
        });
    }
    Ok(output)
}

/// Git's fatal error, or else the first line that it printed.
fn main_error_line(stderr: &str) -> &str {
    let fatal = stderr.lines().find_map(|line| line.strip_prefix("fatal: "));
    fatal.or(stderr.lines().next()).unwrap_or_default()
}

/// Runs git with the user's own environment, which is where their credentials and proxy are.
pub(crate) async fn run_with_user_env(
    repository: &Path,
    arguments: &[&str],
) -> Result<String, Error> {
    let output = Command::new("git")
        .arg("-C")
        .arg(repository)
        .args(arguments)
        .env("PATH", absolute_search_path())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| Error::git(arguments, error))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        return Err(Error::git(arguments, stderr.trim().replace("fatal: ", "")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// `PATH` without its relative entries. With `.` on it, the checkout under review could supply its
/// own `git`.
pub(crate) fn absolute_search_path() -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let absolute = std::env::split_paths(&path).filter(|directory| directory.is_absolute());
    match std::env::join_paths(absolute) {
        Ok(path) if !path.is_empty() => path,
        _ => "/usr/bin:/bin".into(),
    }
}

/// Quotes a path as git does, so that a colon or a newline in it separates nothing.
fn quoted(path: &Path) -> String {
    let mut text = String::from('"');
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'"' | b'\\' | ..b' ' | 0x7f.. => text += &format!("\\{byte:03o}"),
            _ => text.push(char::from(byte)),
        }
    }
    text.push('"');
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_bytes_in_a_path_are_quoted_in_octal() {
        assert_eq!(quoted(Path::new("a: \"é\n")), r#""a: \042\303\251\012""#);
    }
}
