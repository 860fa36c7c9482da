//! Chooses the tags that go into the workspace, and the history that `git describe` needs to reach
//! them.
//!
//! That history comes whole. Without the trees of older commits, `git blame` and `git log -p` fail.

use std::collections::{HashMap, HashSet};

use crate::Error;
use crate::git::Git;
use crate::history::{ShallowHistory, list_with_parents};

/// How many commits are searched for a tag, in one attempt after another.
const SEARCH_DEPTHS: [usize; 3] = [100, 500, 2000];
const MAX_TAGS: usize = 1000;
/// The names that must keep their meaning in the workspace.
const RESERVED_NAMES: [&str; 4] = ["base", "review", "head", "@"];

/// The tags that `git describe --tags`, `git describe` and setuptools-scm choose from.
const TAG_KINDS: [fn(&Tag) -> bool; 3] = [|_| true, Tag::is_annotated, Tag::has_digit];

pub(crate) struct Tag {
    /// The name after `refs/tags/`.
    pub name: String,
    /// What the ref points to: a tag object, or else the target.
    pub id: String,
    target: String,
}

/// The tags of the user's repository.
pub(crate) struct Tags {
    all: Vec<Tag>,
}

impl Tag {
    fn is_annotated(&self) -> bool {
        self.id != self.target
    }

    fn has_digit(&self) -> bool {
        self.name.bytes().any(|byte| byte.is_ascii_digit())
    }
}

impl Tags {
    pub(crate) async fn read(source: &Git) -> Self {
        // Git fails if there are none.
        let arguments = ["show-ref", "--tags", "--dereference"];
        Self::parse(&source.bytes(&arguments, b"").await.unwrap_or_default())
    }

    /// An annotated tag has a second line, with its target and with `^{}` after its name.
    fn parse(listing: &[u8]) -> Self {
        let mut all: Vec<Tag> = Vec::new();
        for line in listing.split(|byte| *byte == b'\n') {
            let line = std::str::from_utf8(line).unwrap_or_default();
            let Some((id, name)) = line.split_once(" refs/tags/") else {
                continue;
            };
            if !name.ends_with("^{}") {
                all.push(Tag {
                    name: name.into(),
                    id: id.into(),
                    target: id.into(),
                });
            } else if let Some(tag) = all.last_mut() {
                tag.target = id.into();
            }
        }
        all.retain(|tag| !is_reserved(&tag.name));
        Self { all }
    }

    /// Lists the commits that `git describe` must see to describe `commit`, each with its parents.
    pub(crate) async fn history_needed(&self, git: &Git, commit: &str) -> Result<String, Error> {
        let mut tagged_by_kind = Vec::new();
        for is_of_kind in TAG_KINDS {
            let tags = self.all.iter().filter(|tag| is_of_kind(tag));
            let tagged: HashSet<&str> = tags.map(|tag| tag.target.as_str()).collect();
            if !tagged.is_empty() {
                tagged_by_kind.push(tagged);
            }
        }
        if tagged_by_kind.is_empty() {
            return Ok(String::new());
        }

        let mut needed = String::new();
        for depth in SEARCH_DEPTHS {
            let listing = list_with_parents(git, commit, depth).await?;
            let lines: Vec<&str> = listing.lines().collect();
            let mut count = 0;
            let mut is_settled = true;
            for tagged in &tagged_by_kind {
                match search(&lines, tagged) {
                    Search::Settled { commits } => count = count.max(commits),
                    Search::Unsettled => {
                        count = lines.len();
                        is_settled = false;
                    }
                    Search::NoTag => is_settled = false,
                }
            }
            needed = lines[..count].join("\n");
            if is_settled || lines.len() < depth {
                break;
            }
        }
        Ok(needed)
    }

    /// The tags of the commits in `history`. If they are too many, the nearest are kept.
    pub(crate) fn within(&self, history: &ShallowHistory) -> Vec<&Tag> {
        let mut tags: Vec<&Tag> = self
            .all
            .iter()
            .filter(|tag| history.position(&tag.target).is_some())
            .collect();
        tags.sort_by_key(|tag| (history.position(&tag.target), !tag.is_annotated()));
        tags.truncate(MAX_TAGS);
        tags
    }
}

/// Whether git could take a tag for one of the reserved names, by any spelling of that.
fn is_reserved(tag: &str) -> bool {
    let lowercase = tag.to_ascii_lowercase();
    let name = lowercase.strip_prefix("refs/").unwrap_or(&lowercase);
    let name = name.strip_prefix("heads/").unwrap_or(name);
    RESERVED_NAMES.contains(&name)
}

#[derive(Debug, PartialEq, Eq)]
enum Search {
    /// Nothing after this many commits changes the nearest tag, or the distance to it.
    Settled {
        commits: usize,
    },
    /// There is a tag, but a merged branch goes back further than the listing.
    Unsettled,
    NoTag,
}

/// Walks a listing of commits with their parents, newest first, until all of the nearest tags
/// contain all that is left.
fn search(lines: &[&str], tagged: &HashSet<&str>) -> Search {
    // Each of the nearest tags has one bit. A pending commit has the bits of those that contain it.
    let mut nearest_tags = 0_u64;
    let mut pending: HashMap<&str, u64> = HashMap::new();
    let mut visited = HashSet::new();
    for (index, line) in lines.iter().enumerate() {
        let mut ids = line.split(' ');
        let commit = ids.next().unwrap_or_default();
        visited.insert(commit);
        let mut contained_in = pending.remove(commit).unwrap_or(0);
        if contained_in == 0 && tagged.contains(commit) {
            // The lowest bit that is free, if one is.
            contained_in = nearest_tags.wrapping_add(1);
            nearest_tags |= contained_in;
        }
        for parent in ids.filter(|parent| !visited.contains(parent)) {
            *pending.entry(parent).or_default() |= contained_in;
        }
        if nearest_tags != 0 && pending.values().all(|tags| *tags == nearest_tags) {
            return Search::Settled { commits: index + 1 };
        }
    }
    if nearest_tags == 0 {
        Search::NoTag
    } else {
        Search::Unsettled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_goes_on_to_where_a_merged_branch_began() {
        let lines = ["merge tag side", "side a", "tag b", "b a", "a root", "root"];
        let tagged = HashSet::from(["tag"]);
        assert_eq!(search(&lines, &tagged), Search::Settled { commits: 4 });
        assert_eq!(search(&lines[..3], &tagged), Search::Unsettled);
        assert_eq!(search(&lines[..2], &tagged), Search::NoTag);
    }
}
