//! Works out, without the network, which branch could be a repository's default.

use std::path::Path;

use crate::Error;
use crate::git::Git;
use crate::remote_kind::may_be_working_copy;
use crate::remotes::Remotes;

const USUAL_NAMES: [&str; 6] = ["main", "master", "trunk", "develop", "development", "dev"];
const LOCAL_PREFIX: &str = "refs/heads/";

/// A local or a remote-tracking branch.
pub(crate) struct Branch {
    /// The full name, such as `refs/remotes/origin/main`.
    pub name: String,
    pub commit: String,
    /// The ref that this one points to. It is empty unless this one is symbolic.
    target: String,
}

/// A repository's branches, and what git has recorded about which is the default.
pub(crate) struct Branches {
    all: Vec<Branch>,
    remotes: Remotes,
    /// A bare repository's own `HEAD`.
    bare_head: Option<String>,
    /// Whether this may be a clone of a working copy. Such a clone records as its default whichever
    /// branch was checked out there.
    may_be_clone_of_working_copy: bool,
    /// Whether a fetch from the main remote brings all of its branches.
    fetches_all: bool,
}

/// Whether a repository has a working tree.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RepositoryKind {
    Bare,
    WorkingCopy,
}

impl Branches {
    /// Reads the branches of the repository at `root`.
    pub(crate) async fn read(git: &Git, root: &Path, kind: RepositoryKind) -> Result<Self, Error> {
        let format = "--format=%(refname) %(objectname) %(symref)";
        let listing = git
            .text(&["for-each-ref", format, "refs/heads", "refs/remotes"])
            .await?;
        let bare_head = match kind {
            RepositoryKind::Bare => git.text(&["symbolic-ref", "HEAD"]).await.ok(),
            RepositoryKind::WorkingCopy => None,
        };
        let remotes = Remotes::read(git).await?;

        let mut may_be_clone_of_working_copy = false;
        for remote in remotes.main_or_all() {
            let url = remote_setting(git, remote, "url").await;
            may_be_clone_of_working_copy |= may_be_working_copy(&url, root);
        }
        let mut fetches_all = false;
        if let Some(remote) = remotes.main() {
            let refspecs = remote_setting(git, remote, "fetch").await;
            fetches_all = refspecs.contains("refs/heads/*:refs/remotes/");
        }
        Ok(Self {
            all: listing.lines().filter_map(parse_branch).collect(),
            remotes,
            bare_head,
            may_be_clone_of_working_copy,
            fetches_all,
        })
    }

    /// Every branch that could be the default, for a review of `commit`. The base is known only if
    /// they agree on it.
    pub(crate) fn default_candidates(&self, commit: &str) -> Vec<&Branch> {
        let recorded = self.recorded_defaults();
        let mut found = self.copies_of(&recorded);
        // In a clone of a working copy, the record may name the very branch that is under review.
        let is_doubtful = self.may_be_clone_of_working_copy
            && found.iter().all(|branch| branch.commit == commit)
            && !recorded.iter().any(|name| USUAL_NAMES.contains(name));
        if found.is_empty() || is_doubtful {
            found.extend(self.copies_of(&USUAL_NAMES));
        }
        if found.is_empty()
            && self.remotes.names.is_empty()
            && let [only] = &self.all[..]
        {
            found.push(only);
        }
        found
    }

    /// The candidate that is most likely to be the default. A usual name wins over a record that may
    /// name the very branch that is under review.
    pub(crate) fn likeliest_default(&self, commit: &str) -> Option<&Branch> {
        let candidates = self.default_candidates(commit);
        let has_usual_name = |branch: &&&Branch| {
            let short_name = branch.name.rsplit('/').next().unwrap_or_default();
            USUAL_NAMES.contains(&short_name)
        };
        let usual = candidates.iter().find(has_usual_name);
        usual.or(candidates.first()).copied()
    }

    /// Whether git has a default branch on record. If not, the candidates are only those with a
    /// usual name.
    pub(crate) fn has_recorded_default(&self) -> bool {
        !self.recorded_defaults().is_empty()
    }

    /// Whether some branch points to `commit`.
    pub(crate) fn has_tip(&self, commit: &str) -> bool {
        self.all.iter().any(|branch| branch.commit == commit)
    }

    /// The error for when there is no candidate, or they disagree. It advises `git remote set-head`
    /// only if that helps.
    pub(crate) fn unknown_default_error(&self) -> Error {
        let can_record =
            self.bare_head.is_none() && self.fetches_all && !self.may_be_clone_of_working_copy;
        match self.remotes.main() {
            Some(remote) if can_record => Error::UnknownDefault {
                remote: remote.into(),
            },
            _ => Error::UnknownLocalDefault,
        }
    }

    /// The short names that git has on record as the default.
    fn recorded_defaults(&self) -> Vec<&str> {
        let mut names = self.remotes.find_in_best(|remote| {
            let prefix = format!("refs/remotes/{remote}/");
            let head = self.get(&format!("{prefix}HEAD"))?;
            head.target.strip_prefix(&prefix)
        });
        if names.is_empty()
            && let Some(head) = &self.bare_head
        {
            names.extend(head.strip_prefix(LOCAL_PREFIX));
        }
        names
    }

    /// For each short name, the copies of that branch that count: the best remote's, or else the
    /// local one.
    fn copies_of(&self, names: &[&str]) -> Vec<&Branch> {
        let mut copies = Vec::new();
        for name in names {
            let on_remotes = self
                .remotes
                .find_in_best(|remote| self.get(&format!("refs/remotes/{remote}/{name}")));
            if on_remotes.is_empty() {
                copies.extend(self.get(&format!("{LOCAL_PREFIX}{name}")));
            } else {
                copies.extend(on_remotes);
            }
        }
        copies
    }

    fn get(&self, full_name: &str) -> Option<&Branch> {
        self.all.iter().find(|branch| branch.name == full_name)
    }
}

fn parse_branch(line: &str) -> Option<Branch> {
    let mut fields = line.split(' ').map(String::from);
    Some(Branch {
        name: fields.next()?,
        commit: fields.next()?,
        target: fields.next().unwrap_or_default(),
    })
}

/// Every value of a remote's setting, one to a line.
async fn remote_setting(git: &Git, remote: &str, name: &str) -> String {
    let key = format!("remote.{remote}.{name}");
    let values = git.text(&["config", "--get-all", &key]).await;
    values.unwrap_or_default()
}
