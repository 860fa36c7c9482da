//! Fetches one commit without its history, as the user or as a stranger. It never prompts.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use crate::git::absolute_search_path;

const SETTINGS: [&str; 4] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "credential.interactive=false",
    "fetch.unpackLimit=1",
];

const FETCH: [&str; 8] = [
    "fetch",
    "--quiet",
    "--depth=1",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--no-auto-gc",
    "--",
];

/// All that an anonymous fetch gets of the user's environment: the way to the network.
const NETWORK_VARIABLES: [&str; 12] = [
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_EXEC_PATH",
];

/// These would lead git into the user's repository, as when Paddock is started from a hook.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_SHALLOW_FILE",
];

/// Who a fetch is made as.
#[derive(Clone, Copy, Debug)]
pub(super) enum Identity {
    /// With the user's git configuration and credentials.
    User,
    Anonymous,
}

/// Why a commit was not fetched. Git's own words are left out, since they can quote a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum FetchError {
    #[error("the fetch failed")]
    Failed,
    #[error("the fetch took too long")]
    TimedOut,
    #[error("the URL is not one that can be fetched")]
    UnusableUrl,
    #[error("the commit is too large or is malformed")]
    UnusableCommit,
    #[error("the cache cannot be written")]
    Cache,
}

/// One commit to fetch.
#[derive(Clone, Copy)]
pub(super) struct Fetch<'a> {
    pub url: &'a str,
    pub commit: &'a str,
    pub identity: Identity,
}

impl Fetch<'_> {
    /// Fetches into a bare repository, which must be empty and must borrow no objects.
    pub(super) async fn run(self, repository: &Path, limit: Duration) -> Result<(), FetchError> {
        let spawned = self.command(repository).spawn();
        let mut child = spawned.map_err(|_| FetchError::Failed)?;
        let mut group = ProcessGroup::led_by(child.id());
        let Ok(ended) = tokio::time::timeout(limit, child.wait()).await else {
            return Err(FetchError::TimedOut);
        };
        group.leader = None;
        match ended {
            Ok(status) if status.success() => Ok(()),
            _ => Err(FetchError::Failed),
        }
    }

    fn command(self, repository: &Path) -> Command {
        let mut command = Command::new("git");
        match self.identity {
            Identity::User => act_as_user(&mut command),
            Identity::Anonymous => act_as_stranger(&mut command, repository),
        }
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command
            .args(FETCH)
            .args([self.url, self.commit])
            .current_dir(repository)
            .env("GIT_DIR", repository)
            .env("PATH", absolute_search_path())
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ASKPASS", "")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        command
    }
}

fn act_as_user(command: &mut Command) {
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command
        // Git then allows only the protocols that it allows for its own submodules.
        .env("GIT_PROTOCOL_FROM_USER", "0")
        .env("GCM_INTERACTIVE", "never")
        // SSH puts its questions to a program that declines them, and not to the terminal.
        .env("SSH_ASKPASS", "false")
        .env("SSH_ASKPASS_REQUIRE", "force");
}

fn act_as_stranger(command: &mut Command, empty_home: &Path) {
    command.env_clear();
    for name in NETWORK_VARIABLES {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command
        // With no home at all, curl would look the user's up, and read their `.netrc`.
        .env("HOME", empty_home)
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("GIT_ALLOW_PROTOCOL", "http:https:git")
        // A Kerberos ticket needs no configuration.
        .args(["-c", "http.emptyAuth=false"]);
}

/// Kills git and its helpers when it is dropped, so that none outlives a fetch that was given up.
struct ProcessGroup {
    leader: Option<Pid>,
}

impl ProcessGroup {
    fn led_by(id: Option<u32>) -> Self {
        let leader = id.and_then(|id| Pid::from_raw(id.cast_signed()));
        Self { leader }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;
    use crate::git::Git;

    #[tokio::test]
    async fn a_fetch_from_a_silent_server_is_ended_with_its_helpers() {
        let repository = tempfile::tempdir().unwrap();
        let git = Git::in_isolation(repository.path());
        git.text(&["init", "--bare"]).await.unwrap();
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let fetch = Fetch {
            url: &format!("http://{}/silent", server.local_addr().unwrap()),
            commit: &"1".repeat(40),
            identity: Identity::Anonymous,
        };
        let fetched = fetch.run(repository.path(), Duration::from_secs(3)).await;
        assert_eq!(fetched, Err(FetchError::TimedOut));

        let hang_up = async {
            let (mut connection, _) = server.accept().await.unwrap();
            connection.read_to_end(&mut Vec::new()).await.unwrap()
        };
        let request_bytes = tokio::time::timeout(Duration::from_secs(20), hang_up).await;
        assert!(request_bytes.unwrap() > 0);
    }
}
