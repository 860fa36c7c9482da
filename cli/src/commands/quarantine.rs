//! `paddock quarantine`: reads what untrusted agents wrote, and promotes cleaned copies of it.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::{
    all,
    runs::{GetArtifactRequest, ListArtifactsRequest, PromoteArtifactRequest},
};

use super::shared_args::Idempotency;
use crate::{input, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the quarantined artifacts that have not been promoted yet
    List(ListArgs),
    /// Show an artifact, with its hidden characters made visible
    Show {
        /// The artifact's id
        id: String,
    },
    /// Post a cleaned copy of an artifact for standard agents to read. The original stays in
    /// quarantine
    Promote(PromoteArgs),
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the artifacts on this issue
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// Only the artifacts that this run wrote
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Also list artifacts that have been promoted
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cleaned").required(true))]
pub struct PromoteArgs {
    /// The artifact's id
    id: String,
    /// The cleaned text, which you vouch for
    #[arg(long, group = "cleaned", allow_hyphen_values = true)]
    text: Option<String>,
    /// A file that holds the cleaned text. `-` reads standard input
    #[arg(long, short, group = "cleaned")]
    file: Option<PathBuf>,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::List(args) => list(args, session).await,
            Self::Show { id } => show(id, session).await,
            Self::Promote(args) => promote(args, session).await,
        }
    }
}

async fn list(args: ListArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListArtifactsRequest {
        issue_id: args.issue.unwrap_or_default(),
        run_id: args.run.unwrap_or_default(),
        unpromoted_only: !args.all,
        ..Default::default()
    };
    let artifacts = all!(api.quarantine(), list_artifacts, request, artifacts);
    print.table(&artifacts, &["id", "kind", "create_time", "content"])
}

async fn show(artifact_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = GetArtifactRequest { artifact_id };
    let response = api.quarantine().get_artifact(request).await?;
    print.details(response.into_inner().artifact)
}

async fn promote(args: PromoteArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let text = match &args.file {
        Some(path) => input::text(path)?,
        None => args.text.unwrap_or_default(),
    };
    let request = PromoteArtifactRequest {
        request_id: args.idempotency.request_id,
        artifact_id: args.id,
        text,
    };
    let response = api.quarantine().promote_artifact(request).await?;
    print.details(response.into_inner().comment)
}
