//! `paddock card`: asks and answers questions on issues.

mod answer;
mod create;
mod watch;

use anyhow::Result;
use paddock_api::{
    all,
    interactions::{Card, CardState, GetCardRequest, ListCardsRequest, WithdrawCardRequest},
};

pub use self::watch::follow;
use super::shared_args::Idempotency;
use crate::{input::word, print, session::Session};

/// The fields that are printed after a card has changed.
const STATE_FIELDS: &[&str] = &["id", "state"];
const COLUMNS: &[&str] = &[
    "id",
    "state",
    "kind",
    "payload/*/prompt",
    "payload/*/target",
];
/// Each of these is shown only if one of the listed cards has a value for it.
const OPTIONAL_COLUMNS: &[&str] = &[
    "payload/*/details",
    "payload/*/options",
    "payload/*/questions",
    "payload/*/items",
    "payload/*/tasks",
];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the cards that are waiting for an answer
    List(ListArgs),
    /// Show a card
    Show {
        /// The card's id
        id: String,
    },
    /// Print each change to a card as it happens
    Watch(watch::WatchArgs),
    /// Ask a question on an issue
    Create(create::CreateArgs),
    /// Say yes to a card
    Accept(answer::AcceptArgs),
    /// Say no to a card
    Reject(answer::RejectArgs),
    /// Answer a card's questions
    Respond(answer::RespondArgs),
    /// Approve, reject or defer some or all of a card's items
    Verdicts(answer::VerdictsArgs),
    /// Cancel a card that is no longer needed
    Withdraw(WithdrawArgs),
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the cards on this issue
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// Only the cards in this state
    #[arg(long, value_parser = word::<CardState>(), ignore_case = true, default_value = "pending")]
    state: CardState,
    /// List cards in every state
    #[arg(long, conflicts_with = "state")]
    all: bool,
}

#[derive(clap::Args)]
pub struct WithdrawArgs {
    /// The card's id
    id: String,
    /// Why you are withdrawing it
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::List(args) => list(args, session).await,
            Self::Show { id } => show(id, session).await,
            Self::Watch(args) => watch::watch(args, session).await,
            Self::Create(args) => create::create(args, session).await,
            Self::Accept(args) => answer::accept(args, session).await,
            Self::Reject(args) => answer::reject(args, session).await,
            Self::Respond(args) => answer::respond(args, session).await,
            Self::Verdicts(args) => answer::submit_verdicts(args, session).await,
            Self::Withdraw(args) => withdraw(args, session).await,
        }
    }
}

async fn list(args: ListArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let state = if args.all {
        CardState::Unspecified
    } else {
        args.state
    };
    let request = ListCardsRequest {
        issue_id: args.issue.unwrap_or_default(),
        state: state.into(),
        ..Default::default()
    };
    let cards = all!(api.cards(), list_cards, request, cards);
    print.table(&cards, &columns_for(&cards)?)
}

/// Chooses columns so that the table shows everything that an answer to any of `cards` would cover.
fn columns_for(cards: &[Card]) -> Result<Vec<&'static str>> {
    let rows = print::to_json(cards)?;
    let mut columns = COLUMNS.to_vec();
    for column in OPTIONAL_COLUMNS {
        let has_value = |row| print::cell(row, column) != print::EMPTY_CELL;
        if rows.iter().any(has_value) {
            columns.push(column);
        }
    }
    Ok(columns)
}

async fn show(card_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let response = api.cards().get_card(GetCardRequest { card_id }).await?;
    print.details(response.into_inner().card)
}

async fn withdraw(args: WithdrawArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = WithdrawCardRequest {
        request_id: args.idempotency.request_id,
        card_id: args.id,
        reason: args.reason.unwrap_or_default(),
    };
    let response = api.cards().withdraw_card(request).await?;
    print.brief(response.into_inner().card, STATE_FIELDS)
}
