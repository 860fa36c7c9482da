//! `paddock card create`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use paddock_api::{
    interactions::{Audience, Confirmation, CreateCardRequest, Payload, payload::Kind},
    json,
};

use crate::{commands::shared_args::Idempotency, input, session::Session};

#[derive(clap::Args)]
pub struct CreateArgs {
    /// The id of the issue to ask on
    issue: String,
    /// A yes-or-no question
    #[arg(required_unless_present = "payload")]
    prompt: Option<String>,
    /// More information for whoever answers
    #[arg(long)]
    details: Option<String>,
    /// Exactly what a yes would approve
    #[arg(long)]
    target: Option<String>,
    /// Create a card of any kind from a JSON file, in the form that `card show --json` prints under
    /// `payload`. `-` reads standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "details", "target"])]
    payload: Option<PathBuf>,
    /// Let only people answer, and no agent
    #[arg(long)]
    human_only: bool,
    /// Let the card's creator answer it too
    #[arg(long)]
    allow_creator: bool,
    /// Let only this person or agent answer
    #[arg(long, value_name = "ID")]
    addressee: Option<String>,
    /// How long the card stays open before it expires
    #[arg(long, value_parser = input::duration, value_name = "TIME")]
    ttl: Option<Duration>,
    /// An idempotency key: asking the same question again with this key returns the first card
    #[arg(long)]
    key: Option<String>,
    /// A name for what the card is about. A later card about the same thing makes this one stale.
    /// If the name is `issue`, an edit of the issue does too
    #[arg(long, value_name = "KEY")]
    about: Option<String>,
    /// Do not wake any agent when the card is answered or expires
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    idempotency: Idempotency,
}

pub async fn create(args: CreateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let payload = match &args.payload {
        Some(path) => read_payload(path)?,
        None => {
            let confirmation = Confirmation {
                prompt: args.prompt.unwrap_or_default(),
                details: args.details.unwrap_or_default(),
                target: args.target.unwrap_or_default(),
            };
            Payload {
                kind: Some(Kind::RequestConfirmation(confirmation)),
            }
        }
    };
    let audience = Audience {
        human_only: args.human_only,
        allow_creator: args.allow_creator,
        addressee_id: args.addressee.unwrap_or_default(),
    };
    let request = CreateCardRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.issue,
        payload: Some(payload),
        audience: Some(audience),
        ttl: input::wire(args.ttl)?,
        idempotency_key: args.key.unwrap_or_default(),
        target_key: args.about.unwrap_or_default(),
        quiet: args.quiet,
    };
    let response = api.cards().create_card(request).await?;
    print.brief(response.into_inner().card, &["id"])
}

fn read_payload(path: &Path) -> Result<Payload> {
    json::read(input::json(path)?).map_err(|error| input::bad_file(path, &error.message))
}
