//! `paddock issue create` and `delegate`.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::{
    Channel,
    runs::{CreateIssueRequest, DelegateIssueRequest, Priority, Workspace},
};

use super::print_warnings;
use crate::{
    commands::{policy::read_policy_file, shared_args::Idempotency},
    input::{self, word},
    names,
    session::Session,
};

const CHECKOUT_HEADING: &str = "What to check out [default: the same as the parent issue]";

#[derive(clap::Args)]
pub struct CreateArgs {
    #[command(flatten)]
    issue: NewIssueArgs,
    /// Create it as a child of this issue
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Create it in this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Assign it to this agent, which wakes the agent
    #[arg(long, value_name = "AGENT")]
    assignee: Option<String>,
    /// Contain every run on the issue, so that it can reach only this issue and its descendants
    #[arg(long)]
    contain: bool,
    /// Do not contain the issue, even though --pr names a pull request. Only an admin may do this
    #[arg(long, conflicts_with = "contain")]
    standard: bool,
    /// Create it in `backlog`, where it wakes no agent
    #[arg(long)]
    backlog: bool,
}

#[derive(clap::Args)]
pub struct DelegateArgs {
    #[command(flatten)]
    issue: NewIssueArgs,
    /// Assign the child to this agent, which wakes the agent
    #[arg(long, value_name = "AGENT")]
    to: String,
    /// The parent issue
    #[arg(long, value_name = "ID", env = "PADDOCK_ISSUE_ID")]
    #[arg(hide_env_values = true)]
    parent: String,
    /// Do not contain the child. Use this only for work that reads nothing that an outsider wrote.
    /// With --pr, only an admin may do this
    #[arg(long)]
    standard: bool,
    /// Do not make the parent wait for the child
    #[arg(long)]
    no_wait: bool,
}

// What `create` and `delegate` have in common.
#[derive(clap::Args)]
struct NewIssueArgs {
    /// The issue's title
    title: String,
    /// The issue's description. `-` reads standard input
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
    /// How soon the issue is run, compared with others [default: the parent's priority, or medium]
    #[arg(long, value_parser = word::<Priority>(), ignore_case = true)]
    priority: Option<Priority>,
    /// A policy document for the issue, in YAML or JSON
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// An idempotency key. If you have already created an issue with this key under the same
    /// parent, even in an earlier run, that issue is returned instead
    #[arg(long, value_name = "TEXT")]
    key: Option<String>,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    checkout: CheckoutArgs,
}

// What a runner checks out for an issue's runs.
#[derive(clap::Args)]
pub struct CheckoutArgs {
    /// The repository, by the name that `paddock runner --repo` gives it, or `none`
    #[arg(long, value_name = "NAME", help_heading = CHECKOUT_HEADING)]
    repository: Option<String>,
    /// A commit, branch or tag
    #[arg(long = "ref", value_name = "REF", help_heading = CHECKOUT_HEADING)]
    reference: Option<String>,
    /// The number of a pull request for the runner to fetch. This makes the issue contained
    #[arg(long, value_name = "N", conflicts_with = "reference", help_heading = CHECKOUT_HEADING)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pr: Option<u64>,
    /// The commit, branch or tag to compare the checkout with
    #[arg(long, value_name = "REF", help_heading = CHECKOUT_HEADING)]
    base: Option<String>,
}

impl CheckoutArgs {
    /// Returns `None` if none of the options was given.
    pub fn into_workspace(self) -> Option<Workspace> {
        let workspace = Workspace {
            repository: self.repository.unwrap_or_default(),
            r#ref: self.reference.unwrap_or_default(),
            base: self.base.unwrap_or_default(),
            pull: self.pr.unwrap_or_default(),
        };
        if workspace == Workspace::default() {
            return None;
        }
        Some(workspace)
    }
}

impl NewIssueArgs {
    async fn into_request(self, api: &Channel) -> Result<CreateIssueRequest> {
        let description = input::text_or_stdin(self.description.unwrap_or_default())?;
        let policy = match &self.policy {
            Some(path) => Some(read_policy_file(api, path).await?),
            None => None,
        };
        Ok(CreateIssueRequest {
            request_id: self.idempotency.request_id,
            title: self.title,
            description,
            policy,
            priority: self.priority.unwrap_or_default().into(),
            workspace: self.checkout.into_workspace(),
            idempotency_key: self.key.unwrap_or_default(),
            ..Default::default()
        })
    }
}

pub async fn create(args: CreateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = CreateIssueRequest {
        parent_id: args.parent.unwrap_or_default(),
        project_id: names::project(api, args.project).await?,
        assignee_agent_id: names::agent(api, args.assignee).await?,
        contain: args.contain,
        standard: args.standard,
        backlog: args.backlog,
        ..args.issue.into_request(api).await?
    };
    let response = api.issues().create_issue(request).await?.into_inner();
    print_warnings(&response.warnings);
    print.brief(response.issue, &["id"])
}

pub async fn delegate(args: DelegateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let child = CreateIssueRequest {
        parent_id: args.parent,
        assignee_agent_id: names::agent(api, args.to).await?,
        ..args.issue.into_request(api).await?
    };
    let request = DelegateIssueRequest {
        request_id: child.request_id.clone(),
        issue: Some(child),
        standard: args.standard,
        non_blocking: args.no_wait,
    };
    let response = api.issues().delegate_issue(request).await?.into_inner();
    print_warnings(&response.warnings);
    print.brief(response.issue, &["id"])
}
