//! Chooses the commits that a launched run works on, and stages its private copy of them.

use std::path::PathBuf;

use anyhow::Result;
use paddock_agents::load_guard;
use paddock_api::{
    Channel, field,
    runs::{self, GetIssueRequest},
};
use paddock_workspace::{SnapshotOptions, SourceRepository, Workspace, WorkspaceOptions};

use crate::{Work, records::get_run};

/// The commit to work on.
#[derive(Debug, PartialEq, Eq)]
pub enum Commit {
    /// The one that this branch, tag or id names.
    Ref(String),
    /// The head of a pull request, which is fetched first.
    Pull {
        number: u64,
        /// With `None`, it is `upstream`, else `origin`, else the only remote.
        remote: Option<String>,
    },
    /// A new one on `HEAD`, with the uncommitted changes and the untracked files.
    WorkingTree(SnapshotOptions),
}

/// A commit of a repository on this host, and what to compare it with.
pub struct Revision {
    pub repository: PathBuf,
    pub commit: Commit,
    pub base: Option<String>,
}

impl Revision {
    /// Takes the pull request, ref and base of the existing issue that `work` is on, wherever this
    /// names none of its own. Otherwise the issue's verdict would be about whatever happened to be
    /// checked out.
    pub async fn follow_issue(&mut self, api: &Channel, work: &Work) -> Result<()> {
        let issue_id = match work {
            Work::NewIssue(_) => return Ok(()),
            Work::Issue { issue_id } => issue_id.clone(),
            Work::Retry { run_id } => get_run(api, run_id).await?.issue_id,
        };
        let reply = api.issues().get_issue(GetIssueRequest { issue_id }).await?;
        let issue = reply.into_inner().issue.unwrap_or_default();
        self.take_defaults(issue.workspace.unwrap_or_default());
        Ok(())
    }

    fn take_defaults(&mut self, of_issue: runs::Workspace) {
        if self.base.is_none() {
            self.base = field::given(&of_issue.base).map(str::to_owned);
        }
        if self.commit != Commit::Ref("HEAD".into()) {
            return;
        }
        if of_issue.pull > 0 {
            self.commit = Commit::Pull {
                number: of_issue.pull,
                remote: None,
            };
        } else if !of_issue.r#ref.is_empty() {
            self.commit = Commit::Ref(of_issue.r#ref);
        }
    }

    /// Finds the commits. A pull request always gets a base, and a ref only the one that is given.
    pub async fn open(&self) -> Result<SourceRepository> {
        let base = self.base.as_deref();
        match &self.commit {
            Commit::Ref(reference) => {
                Ok(SourceRepository::open(&self.repository, reference, base).await?)
            }
            Commit::Pull { number, remote } => {
                let fetching =
                    SourceRepository::of_pull(&self.repository, remote.as_deref(), *number, base);
                with_base(fetching.await?).await
            }
            Commit::WorkingTree(options) => {
                Ok(SourceRepository::of_working_tree(&self.repository, base, options).await?)
            }
        }
    }

    /// Finds the commits of a change to review, which always gets a base.
    pub async fn open_change(&self) -> Result<SourceRepository> {
        with_base(self.open().await?).await
    }
}

async fn with_base(mut source: SourceRepository) -> Result<SourceRepository> {
    if source.base.is_none() {
        source.choose_base().await?;
    }
    Ok(source)
}

/// Where and how to stage a workspace.
pub struct Staging {
    /// Any number of runs may share it.
    pub directory: PathBuf,
    /// Load the base revision's instruction files, in place of those that are withheld.
    pub base_instructions: bool,
}

/// A run's private copy of a repository, with the load guard applied.
///
/// Staging needs no service and creates no record, so a client can do it while it connects.
/// Dropping it removes the copy.
pub struct StagedWorkspace {
    pub(crate) source: SourceRepository,
    pub(crate) workspace: Workspace,
    directory: PathBuf,
}

impl StagedWorkspace {
    pub async fn stage(source: SourceRepository, staging: Staging) -> Result<Self> {
        let options = WorkspaceOptions {
            load_base_instructions: staging.base_instructions,
            ..WorkspaceOptions::default()
        };
        let workspace = source
            .prepare(&staging.directory, load_guard(), options)
            .await?;
        Ok(Self {
            source,
            workspace,
            directory: staging.directory,
        })
    }

    /// Stages the same commits again with the load guard lifted.
    pub(crate) async fn restage_with_agent_files(self) -> Result<Workspace> {
        let options = WorkspaceOptions {
            load_guarded: true,
            ..WorkspaceOptions::default()
        };
        Ok(self
            .source
            .prepare(&self.directory, load_guard(), options)
            .await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_issue(reference: &str, base: Option<&str>, pull: u64) -> Revision {
        let mut revision = Revision {
            repository: ".".into(),
            commit: Commit::Ref(reference.into()),
            base: base.map(Into::into),
        };
        revision.take_defaults(runs::Workspace {
            r#ref: "feature".into(),
            base: "main".into(),
            pull,
            ..Default::default()
        });
        revision
    }

    #[test]
    fn an_issue_supplies_what_the_client_left_out() {
        let revision = on_issue("HEAD", None, 0);
        assert_eq!(revision.commit, Commit::Ref("feature".into()));
        assert_eq!(revision.base.as_deref(), Some("main"));

        let commit = on_issue("HEAD", None, 7).commit;
        assert!(matches!(commit, Commit::Pull { number: 7, .. }));
    }

    #[test]
    fn the_clients_own_choice_wins() {
        let revision = on_issue("mine", Some("old"), 7);
        assert_eq!(revision.commit, Commit::Ref("mine".into()));
        assert_eq!(revision.base.as_deref(), Some("old"));
    }
}
