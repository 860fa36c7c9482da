//! Chooses the commits that go into the workspace, which is a shallow clone.
//!
//! It gets the commits under review and a little of what came before them. That is enough for `git log`
//! and `git diff`, and makes the cost of a run independent of the age of the repository.

use std::collections::BTreeSet;

use crate::git::Git;
use crate::{Error, Source};

const MOST_REVIEWED: usize = 1000;
const MOST_EARLIER: usize = 50;

pub(crate) struct History {
    /// What the diff starts from: the merge base.
    pub fork: Option<String>,
    /// The commits whose parents are left out.
    pub shallow: BTreeSet<String>,
}

impl History {
    /// `source_shallow` is the content of the source's own `shallow` file.
    pub(crate) async fn choose(
        git: &Git,
        source: &Source,
        source_shallow: &str,
    ) -> Result<Self, Error> {
        let fork = source.merge_base.clone();
        let mut listing = list(git, fork.as_ref().unwrap_or(&source.commit), MOST_EARLIER).await?;
        if let Some(fork) = &fork {
            listing = listing
                + "\n"
                + &list(git, &format!("{fork}..{}", source.commit), MOST_REVIEWED).await?;
        }
        // Each line is a commit and its parents. A parent with no line of its own is where history ends.
        let listed: BTreeSet<&str> = listing
            .lines()
            .filter_map(|line| line.split(' ').next())
            .collect();
        let cut_already: BTreeSet<&str> = source_shallow.lines().collect();
        let ends = listing
            .split_whitespace()
            .filter(|id| !listed.contains(id) || cut_already.contains(id));
        Ok(Self {
            shallow: ends.map(String::from).collect(),
            fork,
        })
    }

    /// Keeps only the two ends of the diff, for a clone that lacks the files of other commits.
    pub(crate) fn cut_to_tips(&mut self, source: &Source) {
        self.shallow = self.tips(source).map(String::from).collect();
    }

    pub(crate) fn tips<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = &'a str> {
        [source.commit.as_str()]
            .into_iter()
            .chain(self.fork.as_deref())
    }

    pub(crate) fn shallow_file(&self) -> String {
        self.shallow.iter().map(|id| format!("{id}\n")).collect()
    }
}

async fn list(git: &Git, range: &str, most: usize) -> Result<String, Error> {
    git.text(&[
        "rev-list",
        "--parents",
        &format!("--max-count={most}"),
        range,
        "--",
    ])
    .await
}
