//! Finds the commit that a change starts from, and refuses to guess it.

use std::collections::HashSet;

use crate::Error;
use crate::git::Git;

/// The merge base of two commits. `shallow` is the content of the repository's `shallow` file.
pub(crate) async fn find(
    git: &Git,
    commit: &str,
    base: &str,
    shallow: &str,
) -> Result<String, Error> {
    let listing = match git.text(&["merge-base", "--all", base, commit]).await {
        // This is how git says that there is none.
        Err(Error::Git { message, .. }) if message.is_empty() => String::new(),
        listing => listing?,
    };
    let found: Vec<_> = listing.lines().collect();
    // If one contains the other, no missing history could hold a better answer.
    let is_certain = shallow.is_empty() || found == [commit] || found == [base];
    if !is_certain && is_cut_above(git, [commit, base], &found, shallow).await? {
        return Err(Error::ShallowMergeBase);
    }
    match found.first() {
        Some(&id) => Ok(id.to_owned()),
        None => Err(Error::Unrelated),
    }
}

/// Whether history is missing between `tips` and the common ancestors that git found. A nearer one
/// could be behind the cut.
async fn is_cut_above(
    git: &Git,
    tips: [&str; 2],
    ancestors: &[&str],
    shallow: &str,
) -> Result<bool, Error> {
    let mut arguments = vec!["rev-list"];
    arguments.extend(tips);
    arguments.push("--not");
    arguments.extend(ancestors);
    arguments.push("--");
    let above = git.text(&arguments).await?;
    let boundary: HashSet<_> = shallow.lines().collect();
    for id in above.lines().filter(|id| boundary.contains(id)) {
        if has_parent(git, id).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a commit has a parent, even one that a shallow clone lacks.
///
/// It reads the commit itself, because git shows none of a shallow commit's parents, and also lists
/// root commits as shallow.
pub(crate) async fn has_parent(git: &Git, id: &str) -> Result<bool, Error> {
    let commit = git.text(&["cat-file", "commit", id]).await?;
    let after_tree = commit.lines().nth(1).unwrap_or_default();
    Ok(after_tree.starts_with("parent "))
}
