//! `paddock watchdog`.

use anyhow::Result;
use paddock_api::{json, runs::*};

use super::Once;
use crate::{
    input::{self, text_or_stdin},
    names,
    print::line,
    session::Session,
};

const REPAIRS: &str = r#"Each repair is one of these. `paddock agent list` has agents' ids.
  {"comment":  {"issue_id": ID, "body": TEXT}}
  {"reopen":   {"issue_id": ID}}
  {"assign":   {"issue_id": ID, "agent_id": ID}}
  {"move":     {"issue_id": ID, "status": "todo"}}
  {"blockers": {"issue_id": ID, "add_issue_ids": [ID], "remove_issue_ids": [ID]}}
  {"create":   {"parent_id": ID, "title": TEXT, "assignee_agent_id": ID, "contain": true}}"#;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have an agent woken when all work below an issue has stopped
    Set {
        issue: String,
        agent: String,
        /// What it is to check. `-` reads it from standard input
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        instructions: Option<String>,
    },
    /// Show an issue's watchdog
    Get { issue: String },
    /// Take an issue's watchdog away
    Remove { issue: String },
    /// Apply a JSON list of repairs from standard input: all of them, or none
    #[command(after_help = REPAIRS)]
    Repair {
        issue: String,
        #[command(flatten)]
        once: Once,
    },
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.watchdogs();
        let issue_id = match self {
            Self::Get { issue } => issue,
            Self::Set {
                issue,
                agent,
                instructions,
            } => {
                let agent_id = names::agent(api, agent).await?;
                let instructions = text_or_stdin(instructions.unwrap_or_default())?;
                client
                    .set_watchdog(SetWatchdogRequest {
                        issue_id: issue.clone(),
                        agent_id,
                        instructions,
                        ..Default::default()
                    })
                    .await?;
                issue
            }
            Self::Remove { issue } => {
                client
                    .set_watchdog(SetWatchdogRequest {
                        issue_id: issue.clone(),
                        ..Default::default()
                    })
                    .await?;
                issue
            }
            Self::Repair { issue, once } => {
                let request = serde_json::json!({"issue_id": issue, "request_id": once.request_id, "repairs": input::json("-".as_ref())?});
                return print.details(Some(
                    client
                        .repair_subtree(json::read::<RepairSubtreeRequest>(request)?)
                        .await?
                        .into_inner(),
                ));
            }
        };
        match client
            .get_watchdog(GetWatchdogRequest { issue_id })
            .await?
            .into_inner()
            .watchdog
        {
            None if print.json => print.value(&serde_json::Value::Null),
            None => line("the issue has no watchdog"),
            watchdog => print.details(watchdog),
        }
    }
}
