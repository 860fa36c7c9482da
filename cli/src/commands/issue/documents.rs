//! `paddock issue doc`: reads and writes an issue's documents.

use anyhow::Result;
use paddock_api::{
    all,
    runs::{GetDocumentRequest, ListDocumentsRequest, PutDocumentRequest},
};

use crate::{commands::shared_args::Idempotency, input, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Create a document, or add a revision to it
    Put(PutArgs),
    /// Show a document
    Get(GetArgs),
    /// List an issue's documents
    List {
        /// The issue's id
        issue: String,
    },
}

#[derive(clap::Args)]
pub struct PutArgs {
    /// The issue's id
    issue: String,
    /// The document's name
    name: String,
    /// The document's text. To read it from a file, give `-` and add `< FILE`
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Fail unless this is the latest revision. 0 means that the document must not exist yet
    #[arg(long, value_name = "REVISION")]
    after: Option<u32>,
    #[command(flatten)]
    idempotency: Idempotency,
}

#[derive(clap::Args)]
pub struct GetArgs {
    /// The issue's id
    issue: String,
    /// The document's name
    name: String,
    /// The revision to show [default: the latest]
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::Put(args) => put(args, session).await,
            Self::Get(args) => get(args, session).await,
            Self::List { issue } => list(issue, session).await,
        }
    }
}

async fn put(args: PutArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = PutDocumentRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.issue,
        name: args.name,
        body: input::text_or_stdin(args.text)?,
        base_revision: args.after,
    };
    let response = api.documents().put_document(request).await?;
    print.brief(response.into_inner().document, &["name", "revision"])
}

async fn get(args: GetArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = GetDocumentRequest {
        issue_id: args.issue,
        name: args.name,
        revision: args.revision.unwrap_or_default(),
    };
    let response = api.documents().get_document(request).await?;
    print.details(response.into_inner().document)
}

async fn list(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListDocumentsRequest {
        issue_id,
        ..Default::default()
    };
    let documents = all!(api.documents(), list_documents, request, documents);
    print.table(&documents, &["name", "revision", "create_time"])
}
