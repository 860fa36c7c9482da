//! `paddock quarantine`.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::runs::*;

use super::Once;
use crate::{input, session::Session};
use paddock_api::all;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List what is held, and has no promoted copy yet
    List {
        #[arg(long, value_name = "ID")]
        issue: Option<String>,
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        /// Also those that have a promoted copy
        #[arg(long)]
        all: bool,
    },
    /// Show an artifact, with its hidden characters made visible
    Show { id: String },
    /// Post a cleaned copy where standard agents can read it. The original stays withheld
    #[command(group = clap::ArgGroup::new("cleaned").required(true))]
    Promote {
        id: String,
        /// The text that you vouch for
        #[arg(long, group = "cleaned", allow_hyphen_values = true)]
        text: Option<String>,
        /// A file that holds it, or `-` for standard input
        #[arg(long, short, group = "cleaned")]
        file: Option<PathBuf>,
        #[command(flatten)]
        once: Once,
    },
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.quarantine();
        match self {
            Self::List { issue, run, all } => {
                let issue_id = issue.unwrap_or_default();
                let run_id = run.unwrap_or_default();
                let request = ListArtifactsRequest {
                    issue_id,
                    run_id,
                    unpromoted_only: !all,
                    ..Default::default()
                };
                print.table(
                    &all!(client, list_artifacts, request, artifacts),
                    &["id", "kind", "create_time", "content"],
                )
            }
            Self::Show { id } => print.details(
                client
                    .get_artifact(GetArtifactRequest { artifact_id: id })
                    .await?
                    .into_inner()
                    .artifact,
            ),
            Self::Promote {
                id,
                text,
                file,
                once,
            } => {
                let text = file
                    .as_deref()
                    .map(input::text)
                    .transpose()?
                    .or(text)
                    .unwrap_or_default();
                let request = PromoteArtifactRequest {
                    request_id: once.request_id,
                    artifact_id: id,
                    text,
                };
                print.details(client.promote_artifact(request).await?.into_inner().comment)
            }
        }
    }
}
