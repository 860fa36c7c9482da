//! Works out, without the network, which branch could be a repository's default.

use crate::Error;
use crate::git::Git;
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
}

impl Branches {
    pub(crate) async fn of(git: &Git, is_bare: bool) -> Result<Self, Error> {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let listed = git.text(&["for-each-ref", format, "refs/heads", "refs/remotes"]).await?;
        let branch = |line: &str| {
            let mut fields = line.split(' ').map(String::from);
            Some(Branch {
                name: fields.next()?,
                commit: fields.next()?,
                target: fields.next().unwrap_or_default(),
            })
        };
        let bare_head = if is_bare { git.text(&["symbolic-ref", "HEAD"]).await.ok() } else { None };
        Ok(Self {
            all: listed.lines().filter_map(branch).collect(),
            remotes: Remotes::of(git).await?,
            bare_head,
        })
    }

    /// Every branch that could be the default, for a review of `commit`. The base is known only if they agree on it.
    pub(crate) fn candidates(&self, commit: &str) -> Vec<Branch> {
        let usual = || USUAL_NAMES.iter().flat_map(|name| self.named(name));
        let recorded = self.recorded_names();
        let mut found: Vec<_> = recorded.iter().flat_map(|name| self.named(name)).collect();
        // A clone of a working copy records whichever branch was checked out there, which may be the one under review.
        let is_doubtful = found.iter().all(|branch| branch.commit == commit)
            && !recorded.iter().any(|name| USUAL_NAMES.contains(name));
        if found.is_empty() || is_doubtful {
            found.extend(usual());
        }
        if found.is_empty() && self.remotes.names.is_empty() && self.all.len() == 1 {
            return self.all.clone();
        }
        found
    }

    pub(crate) fn has_tip(&self, commit: &str) -> bool {
        self.all.iter().any(|branch| branch.commit == commit)
    }

    /// The refusal, for when there is no candidate or they disagree.
    pub(crate) fn unknown(&self) -> Error {
        match self.remotes.main() {
            Some(remote) if self.bare_head.is_none() => Error::UnknownDefault { remote: remote.into() },
            _ => Error::UnknownLocalDefault,
        }
    }

    /// The short names that git has on record as the default.
    fn recorded_names(&self) -> Vec<&str> {
        let of_remote = |remote: &String| {
            let prefix = format!("refs/remotes/{remote}/");
            self.get(&format!("{prefix}HEAD"))?.target.strip_prefix(&prefix)
        };
        let mut names: Vec<_> = self.remotes.names.iter().filter_map(of_remote).collect();
        if self.remotes.main().is_some() {
            names.truncate(1);
        }
        if names.is_empty() {
            names.extend(self.bare_head.as_deref().and_then(|head| head.strip_prefix(LOCAL)));
        }
        names
    }

    /// The copies of a branch that count: the best remote's, or else the local one.
    fn named(&self, name: &str) -> Vec<Branch> {
        let on_remote = |remote: &String| self.get(&format!("refs/remotes/{remote}/{name}"));
        let mut copies: Vec<_> = self.remotes.names.iter().filter_map(on_remote).cloned().collect();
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
