//! `paddock issue comment` and `comments`.

use anyhow::Result;
use paddock_api::{
    all,
    runs::{AddCommentRequest, ListCommentsRequest},
};

use crate::{commands::shared_args::Idempotency, input, session::Session};

#[derive(clap::Args)]
pub struct CommentArgs {
    /// The issue's id
    id: String,
    /// The comment. `-` reads standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    idempotency: Idempotency,
}

pub async fn add(args: CommentArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = AddCommentRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.id,
        body: input::text_or_stdin(args.text)?,
    };
    let response = api.issues().add_comment(request).await?;
    print.brief(response.into_inner().comment, &["id"])
}

pub async fn list(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListCommentsRequest {
        issue_id,
        ..Default::default()
    };
    let comments = all!(api.issues(), list_comments, request, comments);
    print.each(&comments)
}
