//! Finds the tip of the branch that a change is for. The change's author cannot choose that commit,
//! as they can the merge base, so it is the one whose word about the repository counts.

use std::sync::Arc;

use crate::branches::Branches;
use crate::git::Git;
use crate::{Error, SourceRepository};

/// The tip of the branch that a change is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetTip {
    pub commit: String,
    /// Whether the default branch is at this commit, or has been. Any other commit, even one from
    /// inside a merged change, was named by whoever started the run.
    pub is_on_default_branch: bool,
}

impl SourceRepository {
    /// The same repository, with `tip` as the commit and no change.
    pub fn at(&self, tip: &TargetTip) -> Self {
        let mut source = self.clone();
        source.commit.clone_from(&tip.commit);
        source.given_base = Some(tip.commit.clone());
        source.base = None;
        source.merge_base = None;
        source.index = None;
        source.snapshot = None;
        // The change may have moved a submodule to an outsider's commit.
        source.submodules = Arc::default();
        source
    }

    /// The commit that was given as the base, or else the tip of the default branch. There is none
    /// if no base was given and no branch looks like the default.
    pub async fn target_tip(&self) -> Result<Option<TargetTip>, Error> {
        let git = self.git();
        let branches = Branches::read(&git, &self.root, self.kind).await?;
        let default_tip = branches
            .likeliest_default(self.last_committed())
            .map(|branch| branch.commit.clone());
        let Some(commit) = self.given_base.clone().or(default_tip.clone()) else {
            return Ok(None);
        };
        let mut is_on_default_branch = false;
        for tip in default_tip.iter().chain(&self.remote_default) {
            is_on_default_branch =
                is_on_default_branch || *tip == commit || was_tip(&git, &commit, tip).await;
        }
        Ok(Some(TargetTip {
            commit,
            is_on_default_branch,
        }))
    }
}

/// Whether `commit` is among the recent first parents of `tip`.
async fn was_tip(git: &Git, commit: &str, tip: &str) -> bool {
    let arguments = ["rev-list", "--first-parent", "--max-count=1000", tip, "--"];
    let history = git.text(&arguments).await.unwrap_or_default();
    history.lines().any(|line| line == commit)
}
