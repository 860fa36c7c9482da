//! Fetches a pull request. Its objects go into the user's repository, and a shallow clone may get deeper.
//! No ref or file of theirs changes.

use std::{path::Path, process::Stdio};

use tokio::process::Command;

use crate::Error;
use crate::git::{Git, absolute_search_path};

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

/// A pull request as its remote lists it. Commits are ids.
pub(crate) struct Pull {
    pub head: String,
    /// The remote's trial merge of it into the branch that it is for.
    merge: Option<String>,
    /// The tip of the remote's default branch.
    default: Option<String>,
    number: u64,
    remote: String,
    refs: Vec<String>,
}

/// With the user's own environment, which is where their credentials and proxy are.
pub(crate) async fn git(repository: &Path, arguments: &[&str]) -> Result<String, Error> {
    let failed = |message| Error::Git {
        command: arguments[0].into(),
        message,
    };
    let mut command = Command::new("git");
    command
        .arg("-C")
        .arg(repository)
        .args(arguments)
        .env("PATH", absolute_search_path());
    let output = command
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(
            String::from_utf8_lossy(&output.stderr)
                .trim()
                .replace("fatal: ", ""),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Pull {
    pub(crate) async fn list(repository: &Path, remote: &str, number: u64) -> Result<Self, Error> {
        // GitHub's and Gitea's name, then GitLab's.
        let names =
            |end| ["pull", "merge-requests"].map(|kind| format!("refs/{kind}/{number}/{end}"));
        let heads = names("head");
        let merges = names("merge");
        let listed = git(
            repository,
            &[
                "ls-remote",
                "--",
                remote,
                "HEAD",
                &heads[0],
                &heads[1],
                &merges[0],
                &merges[1],
            ],
        )
        .await?;
        let find = |names: &[String]| {
            listed
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .find(|(_, name)| names.iter().any(|wanted| wanted == name))
        };
        let head = find(&heads).ok_or_else(|| Error::NoPull {
            remote: remote.into(),
            number,
        })?;
        let merge = find(&merges);
        let default = find(&["HEAD".into()]);

        let wanted = [Some(head), merge.or(default)].into_iter().flatten();
        Ok(Self {
            head: head.0.into(),
            merge: merge.map(|(id, _)| id.into()),
            default: default.map(|(id, _)| id.into()),
            number,
            remote: remote.into(),
            refs: wanted.map(|(_, name)| name.into()).collect(),
        })
    }

    /// `depth` is an option of `git fetch`, such as `--unshallow`.
    pub(crate) async fn fetch(&self, repository: &Path, depth: Option<&str>) -> Result<(), Error> {
        let refs = self.refs.iter().map(String::as_str);
        let arguments: Vec<_> = FETCH
            .into_iter()
            .chain(depth)
            .chain(["--", &self.remote])
            .chain(refs)
            .collect();
        git(repository, &arguments).await.map(drop)
    }

    /// The branch that it is to be merged into, or else the remote's default. Call [`Pull::fetch`] first.
    pub(crate) async fn base(&self, source: &Git) -> Result<Option<String>, Error> {
        let Some(merge) = &self.merge else {
            return Ok(self.default.clone());
        };
        // A forge keeps the last trial merge that had no conflict. Since then, a rebase or a merge may have brought in
        // later commits of the base, which would be taken for part of the change.
        if let Ok(tried) = source
            .text(&["rev-parse", "--verify", "--quiet", &format!("{merge}^2")])
            .await
            && tried != self.head
        {
            let is_extended = source
                .text(&["merge-base", "--is-ancestor", &tried, &self.head])
                .await
                .is_ok();
            let merges = source
                .text(&[
                    "rev-list",
                    "--merges",
                    &format!("{tried}..{}", self.head),
                    "--",
                ])
                .await?;
            if !is_extended || !merges.is_empty() {
                return Err(Error::StalePull(self.number));
            }
        }
        Ok(Some(format!("{merge}^1")))
    }
}
