//! Which of a repository's remotes count, and in what order.

use crate::Error;
use crate::git::Git;

/// The usual remotes, best first. A fork has `upstream`.
const RANKED_NAMES: [&str; 2] = ["upstream", "origin"];

/// The remotes that may hold a repository's default branch.
pub(crate) struct Remotes {
    /// Those of `upstream` and `origin` that exist, in that order. With neither, every remote.
    pub names: Vec<String>,
    /// Whether an earlier name outranks a later one.
    is_ranked: bool,
}

impl Remotes {
    pub(crate) async fn read(git: &Git) -> Result<Self, Error> {
        let listing = git.text(&["remote"]).await?;
        Ok(Self::parse(&listing))
    }

    fn parse(listing: &str) -> Self {
        let mut names: Vec<String> = RANKED_NAMES
            .into_iter()
            .filter(|name| listing.lines().any(|line| line == *name))
            .map(String::from)
            .collect();
        let is_ranked = !names.is_empty();
        if !is_ranked {
            names = listing.lines().map(String::from).collect();
        }
        Self { names, is_ranked }
    }

    /// The remote that changes are proposed to, if that is clear.
    pub(crate) fn main(&self) -> Option<&str> {
        if self.is_ranked || self.names.len() == 1 {
            self.names.first().map(String::as_str)
        } else {
            None
        }
    }

    /// The main remote or, if none is clearly that, all of them.
    pub(crate) fn main_or_all(&self) -> &[String] {
        match self.main() {
            Some(_) => &self.names[..1],
            None => &self.names,
        }
    }

    /// Looks something up in each remote. Returns what the best remote that has it has or, if no
    /// remote outranks another, what all of them have.
    pub(crate) fn find_in_best<T>(&self, look_up: impl Fn(&str) -> Option<T>) -> Vec<T> {
        let mut found: Vec<T> = self.names.iter().filter_map(|name| look_up(name)).collect();
        if self.main().is_some() {
            found.truncate(1);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstream_outranks_origin_and_other_remotes_are_equals() {
        assert_eq!(
            Remotes::parse("a\norigin\nupstream").main(),
            Some("upstream")
        );
        assert_eq!(Remotes::parse("a\norigin").names, ["origin"]);
        assert_eq!(Remotes::parse("a").main(), Some("a"));
        assert_eq!(Remotes::parse("a\nb").main(), None);
        assert_eq!(Remotes::parse("a\nb").main_or_all(), ["a", "b"]);
    }
}
