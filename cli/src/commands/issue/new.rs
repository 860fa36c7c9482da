//! `paddock issue create` and `delegate`.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::{
    Channel,
    runs::{CreateIssueRequest, DelegateIssueRequest, Priority, Workspace},
};

use super::warn;
use crate::{
    commands::{Once, policy::read_policy_file},
    input::{text_or_stdin, word},
    names,
    session::Session,
};

const WORKSPACE: &str = "What is checked out [default: as for the parent]";

#[derive(clap::Args)]
pub struct Create {
    #[command(flatten)]
    new: New,
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The agent to wake for it
    #[arg(long, value_name = "AGENT")]
    assignee: Option<String>,
    /// Contain every run on it to the issue and its descendants
    #[arg(long)]
    contain: bool,
    /// Do not contain it although it names a pull request. Only an admin may ask for that
    #[arg(long, conflicts_with = "contain")]
    standard: bool,
    /// Start in `backlog`, which wakes nobody
    #[arg(long)]
    backlog: bool,
}

#[derive(clap::Args)]
pub struct Delegate {
    #[command(flatten)]
    new: New,
    /// The agent to wake for it
    #[arg(long, value_name = "AGENT")]
    to: String,
    #[arg(
        long,
        value_name = "ID",
        env = "PADDOCK_ISSUE_ID",
        hide_env_values = true
    )]
    parent: String,
    /// Do not contain it. Only for work that reads nothing of an outsider's; with --pr, only an admin may
    #[arg(long)]
    standard: bool,
    /// Do not have the parent wait for it
    #[arg(long)]
    no_wait: bool,
}

#[derive(clap::Args)]
struct New {
    title: String,
    /// `-` reads it from standard input
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
    /// How soon it is run [default: the parent's, or medium]
    #[arg(long, value_parser = word::<Priority>(), ignore_case = true)]
    priority: Option<Priority>,
    /// A policy document for the issue
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// If you have made one with this key under the same parent, get that back. It holds across runs
    #[arg(long, value_name = "TEXT")]
    key: Option<String>,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    checkout: Checkout,
}

#[derive(clap::Args)]
pub struct Checkout {
    /// The name that the runner has for the repository, or `none`
    #[arg(long, value_name = "NAME", help_heading = WORKSPACE)]
    repository: Option<String>,
    /// A commit, branch or tag
    #[arg(long = "ref", value_name = "REF", help_heading = WORKSPACE)]
    reference: Option<String>,
    /// A pull request, which the runner fetches. Naming one contains the issue
    #[arg(long, value_name = "N", conflicts_with = "reference", help_heading = WORKSPACE)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pr: Option<u64>,
    /// What to compare it with
    #[arg(long, value_name = "REF", help_heading = WORKSPACE)]
    base: Option<String>,
}

impl Checkout {
    pub fn workspace(self) -> Option<Workspace> {
        let workspace = Workspace {
            repository: self.repository.unwrap_or_default(),
            r#ref: self.reference.unwrap_or_default(),
            base: self.base.unwrap_or_default(),
            pull: self.pr.unwrap_or_default(),
        };
        Some(workspace).filter(|workspace| *workspace != Workspace::default())
    }
}

impl New {
    async fn request(
        self,
        api: &Channel,
        parent: Option<String>,
        assignee: Option<String>,
    ) -> Result<CreateIssueRequest> {
        Ok(CreateIssueRequest {
            request_id: self.once.request_id,
            title: self.title,
            description: text_or_stdin(self.description.unwrap_or_default())?,
            parent_id: parent.unwrap_or_default(),
            assignee_agent_id: names::agent(api, assignee).await?,
            policy: match self.policy {
                Some(path) => Some(read_policy_file(api, &path).await?),
                None => None,
            },
            priority: self.priority.unwrap_or_default().into(),
            workspace: self.checkout.workspace(),
            idempotency_key: self.key.unwrap_or_default(),
            ..Default::default()
        })
    }
}

impl Create {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let Self {
            new,
            parent,
            project,
            assignee,
            contain,
            standard,
            backlog,
        } = self;
        let project_id = names::project(api, project).await?;
        let request = new.request(api, parent, assignee).await?;
        let made = api
            .issues()
            .create_issue(CreateIssueRequest {
                project_id,
                contain,
                standard,
                backlog,
                ..request
            })
            .await?
            .into_inner();
        print.brief(warn(made.issue, &made.warnings), &["id"])
    }
}

impl Delegate {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let issue = self
            .new
            .request(api, Some(self.parent), Some(self.to))
            .await?;
        let request = DelegateIssueRequest {
            request_id: issue.request_id.clone(),
            issue: Some(issue),
            standard: self.standard,
            non_blocking: self.no_wait,
        };
        let made = api.issues().delegate_issue(request).await?.into_inner();
        print.brief(warn(made.issue, &made.warnings), &["id"])
    }
}
