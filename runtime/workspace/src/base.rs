//! Chooses the base of a review for which the user named none.

use crate::branches::{Branch, Branches};
use crate::git::Git;
use crate::{Error, SourceRepository, merge_base};

impl SourceRepository {
    /// Takes the default branch as the base or, for a commit that is on it already, that commit's
    /// parent. Only a repository's first commit is left without a base.
    ///
    /// For a working tree on the default branch, the base is `HEAD`.
    pub async fn choose_base(&mut self) -> Result<(), Error> {
        if self
            .snapshot
            .as_ref()
            .is_some_and(|copy| copy.head.is_none())
        {
            return Ok(());
        }
        let git = self.git();
        let branches = Branches::read(&git, &self.root, self.kind).await?;
        let candidates = branches.default_candidates(self.last_committed());
        let Some((default, others)) = candidates.split_first() else {
            return Err(branches.unknown_default_error());
        };
        let merge_base = self.merge_base_with(&default.commit).await?;
        for other in others {
            if self.merge_base_with(&other.commit).await? != merge_base {
                return Err(branches.unknown_default_error());
            }
        }

        if self.snapshot.is_some() && merge_base == self.last_committed() {
            self.base = Some(merge_base.clone());
            self.merge_base = Some(merge_base);
            return Ok(());
        }
        if merge_base == self.commit {
            // The last commit of a merged branch is only a part of its change.
            if branches.has_tip(&self.commit) && !self.was_tip_of(&git, default).await? {
                return Err(Error::AlreadyMerged(default.name.clone()));
            }
            return self.use_parent_as_base(&git).await;
        }
        self.assumed_base = if branches.has_recorded_default() {
            None
        } else {
            Some(default.name.clone())
        };
        self.base = Some(default.commit.clone());
        self.merge_base = Some(merge_base);
        Ok(())
    }

    async fn use_parent_as_base(&mut self, git: &Git) -> Result<(), Error> {
        self.base = git.resolve_commit(&format!("{}^", self.commit)).await;
        self.merge_base = self.base.clone();
        if self.base.is_none() && merge_base::has_parent(git, &self.commit).await? {
            return Err(Error::ShallowMergeBase);
        }
        Ok(())
    }

    /// Whether the commit, which `branch` contains, is on that branch's line of first parents.
    async fn was_tip_of(&self, git: &Git, branch: &Branch) -> Result<bool, Error> {
        let range = format!("{}..{}", self.commit, branch.commit);
        let later = git
            .text(&["rev-list", "--first-parent", "--parents", &range, "--"])
            .await?;
        let Some(oldest) = later.lines().last() else {
            return Ok(true);
        };
        let first_parent = oldest.split(' ').nth(1);
        Ok(first_parent == Some(self.commit.as_str()))
    }
}
