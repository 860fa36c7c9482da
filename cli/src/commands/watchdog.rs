//! `paddock watchdog`: has an agent check a tree of issues when all work in it has stopped.

use anyhow::Result;
use paddock_api::{
    json,
    runs::{GetWatchdogRequest, RepairSubtreeRequest, SetWatchdogRequest},
};
use serde_json::{Value, json};

use super::shared_args::Idempotency;
use crate::{input, names, print::line, session::Session};

const REPAIRS_HELP: &str = r#"Each repair is one of these. `paddock agent list` shows agent ids.
  {"comment":  {"issue_id": ID, "body": TEXT}}
  {"reopen":   {"issue_id": ID}}
  {"assign":   {"issue_id": ID, "agent_id": ID}}
  {"move":     {"issue_id": ID, "status": "todo"}}
  {"blockers": {"issue_id": ID, "add_issue_ids": [ID], "remove_issue_ids": [ID]}}
  {"create":   {"parent_id": ID, "title": TEXT, "assignee_agent_id": ID, "contain": true}}"#;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Wake an agent whenever all work on an issue and its descendants has stopped
    Set(SetArgs),
    /// Show an issue's watchdog
    Get {
        /// The id of the watched issue
        issue: String,
    },
    /// Remove an issue's watchdog
    Remove {
        /// The id of the watched issue
        issue: String,
    },
    /// Apply a JSON list of repairs from standard input. Either all of them take effect, or none
    #[command(after_help = REPAIRS_HELP)]
    Repair(RepairArgs),
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// The id of the issue to watch
    issue: String,
    /// The agent to wake
    agent: String,
    /// What the agent should check. `-` reads standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instructions: Option<String>,
}

#[derive(clap::Args)]
pub struct RepairArgs {
    /// The id of the watched issue
    issue: String,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::Set(args) => set(args, session).await,
            Self::Get { issue } => show(issue, session).await,
            Self::Remove { issue } => remove(issue, session).await,
            Self::Repair(args) => repair(args, session).await,
        }
    }
}

async fn set(args: SetArgs, session: &Session) -> Result<()> {
    let request = SetWatchdogRequest {
        issue_id: args.issue.clone(),
        agent_id: names::agent(&session.api, args.agent).await?,
        instructions: input::text_or_stdin(args.instructions.unwrap_or_default())?,
        ..Default::default()
    };
    session.api.watchdogs().set_watchdog(request).await?;
    show(args.issue, session).await
}

async fn remove(issue_id: String, session: &Session) -> Result<()> {
    // A request that names no agent removes the watchdog.
    let request = SetWatchdogRequest {
        issue_id: issue_id.clone(),
        ..Default::default()
    };
    session.api.watchdogs().set_watchdog(request).await?;
    show(issue_id, session).await
}

async fn show(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = GetWatchdogRequest { issue_id };
    let response = api.watchdogs().get_watchdog(request).await?;
    match response.into_inner().watchdog {
        Some(watchdog) => print.details(Some(watchdog)),
        None if print.json => print.value(&Value::Null),
        None => line("the issue has no watchdog"),
    }
}

async fn repair(args: RepairArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request: RepairSubtreeRequest = json::read(json!({
        "issue_id": args.issue,
        "request_id": args.idempotency.request_id,
        "repairs": input::json(input::stdin_path())?,
    }))?;
    let response = api.watchdogs().repair_subtree(request).await?;
    print.details(Some(response.into_inner()))
}
