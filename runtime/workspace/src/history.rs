//! Chooses the commits that go into the workspace, which is a shallow clone.
//!
//! It gets the commits under review and a little of what came before them. That is enough for `git
//! log` and `git diff`, and makes the cost of a run independent of the age of the repository. It
//! goes further back, within a bound, only to reach the nearest tags.

use std::collections::{BTreeSet, HashMap};

use crate::git::Git;
use crate::tags::Tags;
use crate::{Error, SourceRepository};

const MAX_REVIEWED_COMMITS: usize = 1000;
const MAX_EARLIER_COMMITS: usize = 50;

/// Where the workspace's history ends.
pub(crate) struct ShallowHistory {
    /// The commits whose parents are left out.
    ends: BTreeSet<String>,
    /// All of its commits, each with a number that is lower for a nearer one.
    positions: HashMap<String, usize>,
}

impl ShallowHistory {
    /// Chooses the history for a run. `source_shallow` is the content of the source's own `shallow`
    /// file.
    pub(crate) async fn choose(
        git: &Git,
        source: &SourceRepository,
        source_shallow: &str,
        tags: &Tags,
    ) -> Result<Self, Error> {
        let start = source.merge_base.as_ref().unwrap_or(&source.commit);
        let (to_tags, reviewed, earlier) = tokio::try_join!(
            tags.history_needed(git, &source.commit),
            list_reviewed(git, source),
            list_with_parents(git, start, MAX_EARLIER_COMMITS),
        )?;
        let listing = [to_tags, reviewed, earlier].join("\n");
        Ok(Self::from_listing(&listing, source_shallow))
    }

    /// Each line of `listing` is a commit and its parents. History ends at a parent with no line of
    /// its own, and wherever the source's history does.
    fn from_listing(listing: &str, source_shallow: &str) -> Self {
        let listed: BTreeSet<&str> = listing
            .lines()
            .filter_map(|line| line.split(' ').next())
            .collect();
        let source_ends: BTreeSet<&str> = source_shallow.lines().collect();
        let ends = listing
            .split_whitespace()
            .filter(|id| !listed.contains(id) || source_ends.contains(id))
            .map(String::from)
            .collect();
        let positions = number_in_order(listing.split_whitespace());
        Self { ends, positions }
    }

    /// Only the two ends of the diff, for a clone that lacks the files of other commits.
    pub(crate) fn tips_only(source: &SourceRepository) -> Self {
        Self {
            ends: source.tips().map(String::from).collect(),
            positions: number_in_order(source.tips()),
        }
    }

    /// How far back a commit is, if the workspace has it.
    pub(crate) fn position(&self, commit: &str) -> Option<usize> {
        self.positions.get(commit).copied()
    }

    /// The content of git's `shallow` file.
    pub(crate) fn shallow_file(&self) -> String {
        self.ends.iter().map(|id| format!("{id}\n")).collect()
    }
}

fn number_in_order<'a>(commits: impl Iterator<Item = &'a str>) -> HashMap<String, usize> {
    let mut positions = HashMap::new();
    for (position, commit) in commits.enumerate() {
        positions.entry(commit.to_owned()).or_insert(position);
    }
    positions
}

async fn list_reviewed(git: &Git, source: &SourceRepository) -> Result<String, Error> {
    let Some(merge_base) = &source.merge_base else {
        return Ok(String::new());
    };
    let range = format!("{merge_base}..{}", source.commit);
    list_with_parents(git, &range, MAX_REVIEWED_COMMITS).await
}

/// Lists the newest commits of a range, each on a line with its parents.
pub(crate) async fn list_with_parents(
    git: &Git,
    range: &str,
    max_count: usize,
) -> Result<String, Error> {
    let limit = format!("--max-count={max_count}");
    git.text(&["rev-list", "--parents", &limit, range, "--"])
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_ends_at_unlisted_parents_and_where_the_source_does() {
        let history = ShallowHistory::from_listing("d c b\nc a\nb", "b\nz\n");
        assert_eq!(history.shallow_file(), "a\nb\n");
    }
}
