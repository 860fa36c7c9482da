//! `paddock issue doc`.

use anyhow::Result;
use paddock_api::{
    all,
    runs::{GetDocumentRequest, ListDocumentsRequest, PutDocumentRequest},
};

use crate::{commands::Once, input::text_or_stdin, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add a revision, or the first
    Put {
        issue: String,
        name: String,
        /// The text itself. For a file, give `-` and `< FILE`
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Fail unless this is the latest revision. 0 means that there is none
        #[arg(long, value_name = "REVISION")]
        after: Option<u32>,
        #[command(flatten)]
        once: Once,
    },
    /// Show a document
    Get {
        issue: String,
        name: String,
        /// Which revision [default: the latest]
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
    },
    /// List an issue's documents
    List { issue: String },
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.documents();
        match self {
            Self::Put {
                issue,
                name,
                text,
                after,
                once,
            } => {
                let request = PutDocumentRequest {
                    request_id: once.request_id,
                    issue_id: issue,
                    name,
                    body: text_or_stdin(text)?,
                    base_revision: after,
                };
                print.brief(
                    client.put_document(request).await?.into_inner().document,
                    &["name", "revision"],
                )
            }
            Self::Get {
                issue,
                name,
                revision,
            } => {
                let request = GetDocumentRequest {
                    issue_id: issue,
                    name,
                    revision: revision.unwrap_or_default(),
                };
                print.details(client.get_document(request).await?.into_inner().document)
            }
            Self::List { issue } => {
                let request = ListDocumentsRequest {
                    issue_id: issue,
                    ..Default::default()
                };
                print.table(
                    &all!(client, list_documents, request, documents),
                    &["name", "revision", "create_time"],
                )
            }
        }
    }
}
