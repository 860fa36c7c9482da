//! Fetches a pull request. Its objects go into the user's repository, and no ref or file of theirs changes.

use std::{path::Path, process::Stdio};

use tokio::process::Command;

use crate::{Error, git::absolute_search_path};

/// Two commits, by id.
pub struct Pull {
    pub head: String,
    /// The branch that it is to be merged into, or else the remote's default.
    pub base: Option<String>,
}

/// With the user's own environment, which is where their credentials and proxy are.
pub(crate) async fn git(repository: &Path, arguments: &[&str]) -> Result<String, Error> {
    let failed = |message| Error::Git { command: arguments[0].into(), message };
    let mut command = Command::new("git");
    command.arg("-C").arg(repository).args(arguments).env("PATH", absolute_search_path());
    let output = command
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).trim().replace("fatal: ", "")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Pull {
    /// By default, the remote is `upstream` if there is one, as in a fork, and else `origin`.
    pub async fn fetch(repository: &Path, remote: Option<&str>, number: u64) -> Result<Self, Error> {
        let remotes = git(repository, &["remote"]).await?;
        if remote.is_none() && !remotes.lines().any(|name| ["upstream", "origin"].contains(&name)) {
            return Err(Error::Git {
                command: "fetch".into(),
                message: "the repository has no remote `origin` to fetch a pull request from".into(),
            });
        }
        let has_upstream = remotes.lines().any(|name| name == "upstream");
        let remote = remote.unwrap_or(if has_upstream { "upstream" } else { "origin" });
        // GitHub's and Gitea's name, then GitLab's.
        let names = |end| ["pull", "merge-requests"].map(|kind| format!("refs/{kind}/{number}/{end}"));
        let (heads, merges) = (names("head"), names("merge"));
        let listed = git(
            repository,
            &["ls-remote", "--", remote, "HEAD", &heads[0], &heads[1], &merges[0], &merges[1]],
        )
        .await?;
        let find = |names: &[String]| {
            listed
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .find(|(_, name)| names.iter().any(|wanted| wanted == name))
        };
        let head = find(&heads).ok_or_else(|| Error::NoPull { remote: remote.into(), number })?;
        let (merge, default) = (find(&merges), find(&["HEAD".into()]));

        let quietly = "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --no-prune --refmap= --";
        let wanted = [Some(head), merge.or(default)].into_iter().flatten().map(|(_, name)| name);
        git(repository, &quietly.split(' ').chain([remote]).chain(wanted).collect::<Vec<_>>()).await?;
        let base = merge.map(|(id, _)| format!("{id}^1")).or(default.map(|(id, _)| id.into()));
        Ok(Self { head: head.0.into(), base })
    }
}
