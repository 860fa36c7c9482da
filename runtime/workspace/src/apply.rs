//! Applies an agent's patch to the user's working tree, when they ask for that.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::git::Git;

/// The user's working tree. Its index and its history are never changed.
pub struct PatchTarget {
    git: Git,
    root: PathBuf,
}

/// A file of a patch that is not safe to write. Its path is untrusted text.
#[derive(Debug, thiserror::Error)]
pub enum UnsafeWrite {
    /// `git status` would never show it, and tools keep hooks and settings in such places.
    #[error("git ignores `{}` here", .0.display())]
    Ignored(PathBuf),
    #[error("`{}` is among git's hooks", .0.display())]
    Hook(PathBuf),
    /// Git finds that it cannot replace it only once it has changed other files.
    #[error("`{}` is a directory here", .0.display())]
    Directory(PathBuf),
}

impl PatchTarget {
    /// `root` is the top of the working tree.
    pub fn at(root: &Path) -> Self {
        let git = Git::in_source(root);
        let root = root.to_owned();
        Self { git, root }
    }

    /// Git's lines on what `patch` would do: first `ADDED<tab>REMOVED<tab>PATH` for each file, and
    /// then one for each that it creates, deletes or gives another mode. They are untrusted text.
    pub async fn describe(&self, patch: &[u8]) -> Result<String, Error> {
        let arguments = ["apply", "--numstat", "--summary", "--whitespace=nowarn"];
        let output = self.git.bytes(&arguments, patch).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// The first file of `patch` that should be written only by hand, if there is one.
    pub async fn find_unsafe_write(&self, patch: &[u8]) -> Result<Option<UnsafeWrite>, Error> {
        let paths = self.paths(patch).await?;
        let hooks = self.git.path(&["rev-parse", "--git-path", "hooks"]).await?;
        for path in &paths {
            let file = self.root.join(path);
            if file.starts_with(&hooks) {
                return Ok(Some(UnsafeWrite::Hook(path.clone())));
            }
            if file.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                return Ok(Some(UnsafeWrite::Directory(path.clone())));
            }
        }
        Ok(self.first_ignored(&paths).await?.map(UnsafeWrite::Ignored))
    }

    async fn paths(&self, patch: &[u8]) -> Result<Vec<PathBuf>, Error> {
        let arguments = ["apply", "--numstat", "-z", "--whitespace=nowarn"];
        let output = self.git.bytes(&arguments, patch).await?;
        let mut paths = Vec::new();
        for record in output.split(|&byte| byte == 0) {
            let path = record.splitn(3, |&byte| byte == b'\t').nth(2);
            paths.extend(path.map(|path| PathBuf::from(OsStr::from_bytes(path))));
        }
        Ok(paths)
    }

    async fn first_ignored(&self, paths: &[PathBuf]) -> Result<Option<PathBuf>, Error> {
        let mut input = Vec::new();
        for path in paths {
            // Without `./`, git would take a leading colon for a pathspec's magic.
            input.extend([b"./", path.as_os_str().as_bytes(), b"\0"].concat());
        }
        let arguments = ["check-ignore", "--stdin", "-z"];
        let output = match self.git.bytes(&arguments, &input).await {
            // It fails without a word if no path is ignored.
            Err(Error::Git { message, .. }) if message.is_empty() => return Ok(None),
            output => output?,
        };
        let first = output.split(|&byte| byte == 0).next().unwrap_or_default();
        let first = first.strip_prefix(b"./").unwrap_or(first);
        Ok(Some(OsStr::from_bytes(first).into()))
    }

    /// Applies all of `patch`, or none of it if any part does not fit. Git refuses a path that is
    /// outside the tree, in `.git`, or beyond a symbolic link.
    pub async fn apply(&self, patch: &[u8]) -> Result<(), Error> {
        let arguments = ["apply", "--whitespace=nowarn"];
        self.git.bytes(&arguments, patch).await?;
        Ok(())
    }
}
