//! Which of a repository's remotes count, and in what order.

use crate::Error;
use crate::git::Git;

/// `upstream`, as in a fork, and then `origin`, of those that exist. With neither, every remote, none outranking another.
pub(crate) struct Remotes {
    pub names: Vec<String>,
    is_ranked: bool,
}

impl Remotes {
    pub(crate) async fn of(git: &Git) -> Result<Self, Error> {
        let listed = git.text(&["remote"]).await?;
        let usual = ["upstream", "origin"]
            .into_iter()
            .filter(|name| listed.lines().any(|line| line == *name));
        let usual: Vec<_> = usual.map(String::from).collect();
        if usual.is_empty() {
            return Ok(Self {
                names: listed.lines().map(String::from).collect(),
                is_ranked: false,
            });
        }
        Ok(Self {
            names: usual,
            is_ranked: true,
        })
    }

    /// The one that changes are proposed to, if that is clear.
    pub(crate) fn main(&self) -> Option<&str> {
        self.names
            .first()
            .filter(|_| self.is_ranked || self.names.len() == 1)
            .map(String::as_str)
    }
}
