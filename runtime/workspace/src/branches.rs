//! Works out, without the network, which branch could be a repository's default.

use std::path::Path;

use crate::Error;
use crate::git::Git;
use crate::remote_kind::may_be_working_copy;
use crate::remotes::Remotes;

const USUAL_NAMES: [&str; 6] = ["main", "master", "trunk", "develop", "development", "dev"];
const LOCAL: &str = "refs/heads/";

#[derive(Clone)]
pub(crate) struct Branch {
    /// In full, as `refs/remotes/origin/main`.
    pub name: String,
    pub commit: String,
    /// What it points to, if it is symbolic.
    target: String,
}

/// The local and the remote-tracking branches.
pub(crate) struct Branches {
    all: Vec<Branch>,
    remotes: Remotes,
    /// A bare repository's own `HEAD`.
    bare_head: Option<String>,
    /// A clone of a working copy records whichever branch was checked out there as the default.
    may_be_of_working_copy: bool,
    /// Whether a fetch from the main remote brings all of its branches.
    fetches_all: bool,
}

impl Branches {
    pub(crate) async fn of(git: &Git, root: &Path, is_bare: bool) -> Result<Self, Error> {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let listed = git
            .text(&["for-each-ref", format, "refs/heads", "refs/remotes"])
            .await?;
        let branch = |line: &str| {
            let mut fields = line.split(' ').map(String::from);
            Some(Branch {
                name: fields.next()?,
                commit: fields.next()?,
                target: fields.next().unwrap_or_default(),
            })
        };
        let bare_head = if is_bare {
            git.text(&["symbolic-ref", "HEAD"]).await.ok()
        } else {
            None
        };
        let remotes = Remotes::of(git).await?;
        let mut may_be_of_working_copy = false;
        for remote in &remotes.names {
            may_be_of_working_copy |= may_be_working_copy(&setting(git, remote, "url").await, root);
            if remotes.main().is_some() {
                break;
            }
        }
        let fetches_all = match remotes.main() {
            Some(remote) => setting(git, remote, "fetch")
                .await
                .contains("refs/heads/*:refs/remotes/"),
            None => false,
        };
        Ok(Self {
            all: listed.lines().filter_map(branch).collect(),
            remotes,
            bare_head,
            may_be_of_working_copy,
            fetches_all,
        })
    }

    /// Every branch that could be the default, for a review of `commit`. The base is known only if they agree on it.
    pub(crate) fn candidates(&self, commit: &str) -> Vec<Branch> {
        let usual = || USUAL_NAMES.iter().flat_map(|name| self.named(name));
        let recorded = self.recorded_names();
        let mut found: Vec<_> = recorded.iter().flat_map(|name| self.named(name)).collect();
        // The record may then name the very branch that is under review.
        let is_doubtful = self.may_be_of_working_copy
            && found.iter().all(|branch| branch.commit == commit)
            && !recorded.iter().any(|name| USUAL_NAMES.contains(name));
        if found.is_empty() || is_doubtful {
            found.extend(usual());
        }
        if found.is_empty() && self.remotes.names.is_empty() && self.all.len() == 1 {
            return self.all.clone();
        }
        found
    }

    /// Whether git has a default branch on record. If not, the candidates are only those with a usual name.
    pub(crate) fn has_record(&self) -> bool {
        !self.recorded_names().is_empty()
    }

    pub(crate) fn has_tip(&self, commit: &str) -> bool {
        self.all.iter().any(|branch| branch.commit == commit)
    }

    /// The refusal, for when there is no candidate or they disagree. It advises `git remote set-head` only if that helps.
    pub(crate) fn unknown(&self) -> Error {
        let can_record =
            self.bare_head.is_none() && self.fetches_all && !self.may_be_of_working_copy;
        match self.remotes.main() {
            Some(remote) if can_record => Error::UnknownDefault {
                remote: remote.into(),
            },
            _ => Error::UnknownLocalDefault,
        }
    }

    /// The short names that git has on record as the default.
    fn recorded_names(&self) -> Vec<&str> {
        let of_remote = |remote: &String| {
            let prefix = format!("refs/remotes/{remote}/");
            self.get(&format!("{prefix}HEAD"))?
                .target
                .strip_prefix(&prefix)
        };
        let mut names: Vec<_> = self.remotes.names.iter().filter_map(of_remote).collect();
        if self.remotes.main().is_some() {
            names.truncate(1);
        }
        if names.is_empty() {
            names.extend(
                self.bare_head
                    .as_deref()
                    .and_then(|head| head.strip_prefix(LOCAL)),
            );
        }
        names
    }

    /// The copies of a branch that count: the best remote's, or else the local one.
    fn named(&self, name: &str) -> Vec<Branch> {
        let on_remote = |remote: &String| self.get(&format!("refs/remotes/{remote}/{name}"));
        let mut copies: Vec<_> = self
            .remotes
            .names
            .iter()
            .filter_map(on_remote)
            .cloned()
            .collect();
        if self.remotes.main().is_some() {
            copies.truncate(1);
        }
        if copies.is_empty() {
            copies.extend(self.get(&format!("{LOCAL}{name}")).cloned());
        }
        copies
    }

    fn get(&self, name: &str) -> Option<&Branch> {
        self.all.iter().find(|branch| branch.name == name)
    }
}

/// Every value of a remote's setting, one to a line.
async fn setting(git: &Git, remote: &str, name: &str) -> String {
    git.text(&["config", "--get-all", &format!("remote.{remote}.{name}")])
        .await
        .unwrap_or_default()
}
