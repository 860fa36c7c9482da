//! Fetches a pull request. Its objects go into the user's repository, and a shallow clone may get
//! deeper. No ref or file of theirs changes.

use std::path::Path;

use crate::Error;
use crate::git::{Git, run_with_user_env};

const FETCH: [&str; 8] = [
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--no-auto-gc",
    "--no-prune",
    "--refmap=",
];

/// A pull request, as its remote lists it.
pub(crate) struct PullRequest {
    head: RemoteRef,
    /// The remote's test merge of the pull request into its target branch.
    test_merge: Option<RemoteRef>,
    default_branch: Option<RemoteRef>,
    number: u64,
    remote: String,
}

/// One line of `git ls-remote`.
struct RemoteRef {
    name: String,
    commit: String,
}

impl PullRequest {
    /// Asks a remote for the refs of a pull request.
    pub(crate) async fn look_up(
        repository: &Path,
        remote: &str,
        number: u64,
    ) -> Result<Self, Error> {
        let head_names = ref_names(number, "head");
        let merge_names = ref_names(number, "merge");
        let mut arguments = vec!["ls-remote", "--", remote, "HEAD"];
        arguments.extend(head_names.iter().map(String::as_str));
        arguments.extend(merge_names.iter().map(String::as_str));
        let listing = run_with_user_env(repository, &arguments).await?;

        let Some(head) = find_ref(&listing, &head_names) else {
            let remote = remote.into();
            return Err(Error::NoPull { remote, number });
        };
        Ok(Self {
            head,
            test_merge: find_ref(&listing, &merge_names),
            default_branch: find_ref(&listing, &["HEAD".into()]),
            number,
            remote: remote.into(),
        })
    }

    /// The id of the pull request's latest commit.
    pub(crate) fn head_commit(&self) -> &str {
        &self.head.commit
    }

    /// The latest commit of the remote's default branch.
    pub(crate) fn default_tip(&self) -> Option<String> {
        let branch = self.default_branch.as_ref()?;
        Some(branch.commit.clone())
    }

    /// Fetches the pull request and its base. `depth` is an option of `git fetch`, such as
    /// `--unshallow`.
    pub(crate) async fn fetch(&self, repository: &Path, depth: Option<&str>) -> Result<(), Error> {
        let mut arguments = FETCH.to_vec();
        arguments.extend(depth);
        arguments.extend(["--", &self.remote, &self.head.name]);
        for base in self.test_merge.iter().chain(&self.default_branch) {
            arguments.push(&base.name);
        }
        run_with_user_env(repository, &arguments).await?;
        Ok(())
    }

    /// The tip of the target branch, or else of the remote's default. Call [`Self::fetch`] first.
    pub(crate) async fn base(&self, git: &Git) -> Result<Option<String>, Error> {
        let Some(test_merge) = &self.test_merge else {
            return Ok(self.default_tip());
        };
        if self.is_stale(git, &test_merge.commit).await? {
            return Err(Error::StalePull(self.number));
        }
        Ok(Some(format!("{}^1", test_merge.commit)))
    }

    /// Whether the test merge is too old to give the base.
    ///
    /// A forge keeps the last test merge that had no conflict. Since then, a rebase or a merge may
    /// have brought in later commits of the base, which would be taken for part of the change.
    async fn is_stale(&self, git: &Git, test_merge: &str) -> Result<bool, Error> {
        let head = self.head_commit();
        let second_parent = format!("{test_merge}^2");
        let Ok(merged_head) = git
            .text(&["rev-parse", "--verify", "--quiet", &second_parent])
            .await
        else {
            return Ok(false);
        };
        if merged_head == head {
            return Ok(false);
        }
        let ancestry = git
            .text(&["merge-base", "--is-ancestor", &merged_head, head])
            .await;
        let was_rebased = ancestry.is_err();
        let later = format!("{merged_head}..{head}");
        let later_merges = git.text(&["rev-list", "--merges", &later, "--"]).await?;
        Ok(was_rebased || !later_merges.is_empty())
    }
}

/// The name of a pull request's ref on GitHub and Gitea, and then on GitLab.
fn ref_names(number: u64, suffix: &str) -> [String; 2] {
    [
        format!("refs/pull/{number}/{suffix}"),
        format!("refs/merge-requests/{number}/{suffix}"),
    ]
}

/// The first ref in the output of `git ls-remote` that has one of these names.
fn find_ref(listing: &str, names: &[String]) -> Option<RemoteRef> {
    for line in listing.lines() {
        if let Some((commit, name)) = line.split_once('\t')
            && names.iter().any(|wanted| wanted == name)
        {
            return Some(RemoteRef {
                name: name.into(),
                commit: commit.into(),
            });
        }
    }
    None
}
