//! `paddock issue get`, `list` and `wakes`.

use anyhow::Result;
use paddock_api::{
    all,
    runs::{GetIssueRequest, IssueStatus, ListIssuesRequest, ListWakesRequest},
};

use crate::{input::word, names, session::Session};

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the children of this issue
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Only the issues in this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Only the issues that are assigned to this agent
    #[arg(long, value_name = "AGENT")]
    assignee: Option<String>,
    /// Only the issues with this status
    #[arg(long, value_parser = word::<IssueStatus>(), ignore_case = true)]
    status: Option<IssueStatus>,
}

#[derive(clap::Args)]
pub struct WakesArgs {
    /// Only the wakes of this issue
    id: Option<String>,
    /// Only the wakes of this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub async fn get(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let response = api.issues().get_issue(GetIssueRequest { issue_id }).await?;
    print.details(response.into_inner().issue)
}

pub async fn list(args: ListArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListIssuesRequest {
        parent_id: args.parent.unwrap_or_default(),
        project_id: names::project(api, args.project).await?,
        assignee_agent_id: names::agent(api, args.assignee).await?,
        status: args.status.unwrap_or_default().into(),
        ..Default::default()
    };
    let issues = all!(api.issues(), list_issues, request, issues);
    print.table(&issues, &["id", "status", "verdict", "title"])
}

pub async fn list_wakes(args: WakesArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListWakesRequest {
        issue_id: args.id.unwrap_or_default(),
        agent_id: names::agent(api, args.agent).await?,
        ..Default::default()
    };
    let wakes = all!(api.issues(), list_wakes, request, wakes);
    let columns = ["create_time", "agent_id", "issue_id", "reason", "verdict"];
    print.table(&wakes, &columns)
}
