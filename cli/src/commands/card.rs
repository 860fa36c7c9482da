//! `paddock card`.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{Channel, interactions::*};

use super::Once;
use crate::{
    input::{self, word},
    session::Session,
};
use paddock_api::all;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the cards that wait for an answer
    List {
        #[arg(long, value_name = "ID")]
        issue: Option<String>,
        #[arg(long, value_parser = word::<CardState>(), ignore_case = true, default_value = "pending")]
        state: CardState,
        /// In any state
        #[arg(long, conflicts_with = "state")]
        all: bool,
    },
    /// Show a card
    Show { id: String },
    /// Ask a yes-or-no question on an issue
    Create {
        issue: String,
        prompt: String,
        #[arg(long, default_value = "", hide_default_value = true)]
        details: String,
        /// The exact thing that a yes covers
        #[arg(long, default_value = "", hide_default_value = true)]
        target: String,
        /// No agent may answer it
        #[arg(long)]
        human_only: bool,
        /// Its creator may answer it
        #[arg(long)]
        allow_creator: bool,
        /// The only person or agent who may answer it
        #[arg(long, value_name = "ID", default_value = "", hide_default_value = true)]
        addressee: String,
        /// How long it stays open
        #[arg(long, value_parser = input::duration, value_name = "TIME")]
        ttl: Option<Duration>,
        #[command(flatten)]
        once: Once,
    },
    /// Say yes
    Accept(Answer),
    /// Say no
    Reject(Answer),
    /// Cancel a card that is no longer needed
    Withdraw {
        id: String,
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
        #[command(flatten)]
        once: Once,
    },
}

#[derive(clap::Args)]
pub struct Answer {
    id: String,
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    /// The `target_digest` of the card as you read it [default: as it is now]
    #[arg(long)]
    digest: Option<String>,
    #[command(flatten)]
    once: Once,
}

async fn get(api: &Channel, card_id: String) -> Result<Option<Card>> {
    Ok(api.cards().get_card(GetCardRequest { card_id }).await?.into_inner().card)
}

impl Answer {
    async fn digest(&self, api: &Channel) -> Result<String> {
        match &self.digest {
            Some(digest) => Ok(digest.clone()),
            None => Ok(get(api, self.id.clone()).await?.unwrap_or_default().target_digest),
        }
    }
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.cards();
        let changed = match self {
            Self::List { issue, state, all } => {
                let state = if all { CardState::Unspecified } else { state };
                let request = ListCardsRequest {
                    issue_id: issue.unwrap_or_default(),
                    state: state.into(),
                    ..Default::default()
                };
                return print.table(
                    &all!(client, list_cards, request, cards),
                    &["id", "state", "issue_id", "payload/request_confirmation/prompt"],
                );
            }
            Self::Show { id } => return print.details(get(api, id).await?),
            Self::Create {
                issue,
                prompt,
                details,
                target,
                human_only,
                allow_creator,
                addressee,
                ttl,
                once,
            } => {
                let request = CreateCardRequest {
                    request_id: once.request_id,
                    issue_id: issue,
                    payload: Some(Payload {
                        kind: Some(payload::Kind::RequestConfirmation(Confirmation {
                            prompt,
                            details,
                            target,
                        })),
                    }),
                    audience: Some(Audience { human_only, allow_creator, addressee_id: addressee }),
                    ttl: input::wire(ttl)?,
                };
                return print.brief(client.create_card(request).await?.into_inner().card, &["id"]);
            }
            Self::Accept(answer) => {
                let (target_digest, Answer { id, reason, once, .. }) = (answer.digest(api).await?, answer);
                client
                    .accept_card(AcceptCardRequest {
                        request_id: once.request_id,
                        card_id: id,
                        target_digest,
                        reason,
                    })
                    .await?
                    .into_inner()
                    .card
            }
            Self::Reject(answer) => {
                let (target_digest, Answer { id, reason, once, .. }) = (answer.digest(api).await?, answer);
                client
                    .reject_card(RejectCardRequest {
                        request_id: once.request_id,
                        card_id: id,
                        target_digest,
                        reason,
                    })
                    .await?
                    .into_inner()
                    .card
            }
            Self::Withdraw { id, reason, once } => {
                client
                    .withdraw_card(WithdrawCardRequest { request_id: once.request_id, card_id: id, reason })
                    .await?
                    .into_inner()
                    .card
            }
        };
        print.brief(changed, &["id", "state"])
    }
}
