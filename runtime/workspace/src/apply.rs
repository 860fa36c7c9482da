//! Applies an agent's patch to the user's working tree, when they ask for that.

use std::path::Path;

use crate::Error;
use crate::git::Git;

/// The user's working tree. Its index and its history are never changed.
pub struct PatchTarget {
    git: Git,
}

impl PatchTarget {
    /// `root` is the top of the working tree.
    pub fn at(root: &Path) -> Self {
        let git = Git::in_source(root);
        Self { git }
    }

    /// Git's lines on what `patch` would do: first `ADDED<tab>REMOVED<tab>PATH` for each file, and
    /// then one for each that it creates, deletes or gives another mode. They are untrusted text.
    pub async fn describe(&self, patch: &[u8]) -> Result<String, Error> {
        let arguments = ["apply", "--numstat", "--summary", "--whitespace=nowarn"];
        let output = self.git.bytes(&arguments, patch).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// Applies all of `patch`, or none of it if any part does not fit. Git refuses a path that is
    /// outside the tree, in `.git`, or beyond a symbolic link.
    pub async fn apply(&self, patch: &[u8]) -> Result<(), Error> {
        let arguments = ["apply", "--whitespace=nowarn"];
        self.git.bytes(&arguments, patch).await?;
        Ok(())
    }
}
