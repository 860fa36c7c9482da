//! `paddock card`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use paddock_api::{
    Channel, Error, all, common::Disposition, interactions::*, json, runs::AcceptTasksRequest,
};
use paddock_text::inert_line;

use super::Once;
use crate::{
    input::{self, word},
    print::{self, line},
    session::Session,
};

const RECONNECT_AFTER: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
#[command(defer = true)]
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
    /// Print what happens to cards, as it happens
    Watch {
        #[arg(long, value_name = "ID")]
        issue: Option<String>,
        /// Go on after this cursor, or from the very start with 0 [default: from now]
        #[arg(long, value_name = "N")]
        cursor: Option<i64>,
    },
    /// Ask something on an issue
    Create(Create),
    /// Say yes
    Accept {
        #[command(flatten)]
        card: Target,
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
        /// The options or tasks to accept [default for tasks: all]
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        select: Vec<String>,
        /// Also allow this very step again, until its run ends
        #[arg(long)]
        rest_of_run: bool,
    },
    /// Say no
    Reject {
        #[command(flatten)]
        card: Target,
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
    },
    /// Answer a card's questions
    Respond {
        #[command(flatten)]
        card: Target,
        /// Choose an option. Repeat it for several
        #[arg(long, value_name = "QUESTION=OPTION", value_parser = input::assignment)]
        choose: Vec<(String, String)>,
        /// Answer in your own words
        #[arg(long, value_name = "QUESTION=TEXT", value_parser = input::assignment)]
        text: Vec<(String, String)>,
    },
    /// Judge some or all of a card's items
    Verdicts {
        #[command(flatten)]
        card: Target,
        /// ITEM=approve, ITEM=reject or ITEM=defer, each with an optional `:REASON`
        #[arg(required = true, value_name = "VERDICT", value_parser = item_verdict)]
        verdicts: Vec<ItemVerdict>,
    },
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
pub struct Create {
    issue: String,
    /// A yes-or-no question
    #[arg(required_unless_present = "payload")]
    prompt: Option<String>,
    #[arg(long, default_value = "", hide_default_value = true)]
    details: String,
    /// The exact thing that a yes covers
    #[arg(long, default_value = "", hide_default_value = true)]
    target: String,
    /// A card of any kind, as the JSON that `card show --json` has under `payload`; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "details", "target"])]
    payload: Option<PathBuf>,
    /// No agent may answer it
    #[arg(long)]
    human_only: bool,
    /// Its creator may answer it
    #[arg(long)]
    allow_creator: bool,
    /// The only person or agent who may answer it
    #[arg(long, value_name = "ID")]
    addressee: Option<String>,
    /// How long it stays open
    #[arg(long, value_parser = input::duration, value_name = "TIME")]
    ttl: Option<Duration>,
    /// Asking the same thing under the same key gives the first card back
    #[arg(long)]
    key: Option<String>,
    /// What it is about. A later card about that makes it stale, and for `issue` so does an edit of the issue
    #[arg(long, value_name = "KEY")]
    about: Option<String>,
    /// Wake nobody when it ends
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    once: Once,
}

// The card that is being answered.
#[derive(clap::Args)]
pub struct Target {
    id: String,
    /// The `target_digest` of the card as you read it [default: as it is now]
    #[arg(long)]
    digest: Option<String>,
    #[command(flatten)]
    once: Once,
}

fn item_verdict(text: &str) -> Result<ItemVerdict> {
    let (item_id, rest) = input::assignment(text)?;
    let (word, reason) = rest.split_once(':').unwrap_or((&rest, ""));
    let judgement: Judgement = word
        .to_lowercase()
        .parse()
        .map_err(|_| anyhow::anyhow!("expected approve, reject or defer"))?;
    Ok(ItemVerdict {
        item_id,
        judgement: judgement.into(),
        reason: reason.trim().into(),
    })
}

fn answers(chosen: Vec<(String, String)>, written: Vec<(String, String)>) -> Vec<Answer> {
    let mut answers = std::collections::BTreeMap::<_, Answer>::new();
    chosen.into_iter().for_each(|(question, option)| {
        answers.entry(question).or_default().option_ids.push(option)
    });
    written
        .into_iter()
        .for_each(|(question, text)| answers.entry(question).or_default().text = text);
    answers
        .into_iter()
        .map(|(question_id, answer)| Answer {
            question_id,
            ..answer
        })
        .collect()
}

impl Target {
    /// The request id, the card's id, the digest to echo, and the card if it may be read. A caller who may not
    /// read it still tries to answer, so that the refusal is of what it meant to do.
    async fn read(self, api: &Channel) -> Result<(String, String, String, Card)> {
        let card = match api
            .cards()
            .get_card(GetCardRequest {
                card_id: self.id.clone(),
            })
            .await
            .map_err(Error::from)
        {
            Err(error) if !error.is_refusal() => return Err(error.into()),
            read => read
                .ok()
                .and_then(|reply| reply.into_inner().card)
                .unwrap_or_default(),
        };
        Ok((
            self.once.request_id,
            self.id,
            self.digest.unwrap_or_else(|| card.target_digest.clone()),
            card,
        ))
    }
}

impl Create {
    fn request(self) -> Result<CreateCardRequest> {
        let confirmation = Confirmation {
            prompt: self.prompt.unwrap_or_default(),
            details: self.details,
            target: self.target,
        };
        let payload = self.payload.map(|path| {
            json::read(input::json(&path)?)
                .map_err(|error| input::bad(format!("`{}`: {}", path.display(), error.message)))
        });
        Ok(CreateCardRequest {
            request_id: self.once.request_id,
            issue_id: self.issue,
            payload: payload.transpose()?.or(Some(Payload {
                kind: Some(payload::Kind::RequestConfirmation(confirmation)),
            })),
            audience: Some(Audience {
                human_only: self.human_only,
                allow_creator: self.allow_creator,
                addressee_id: self.addressee.unwrap_or_default(),
            }),
            ttl: input::wire(self.ttl)?,
            idempotency_key: self.key.unwrap_or_default(),
            target_key: self.about.unwrap_or_default(),
            quiet: self.quiet,
        })
    }
}

/// The columns that show all that an answer to any of `cards` would cover.
fn columns(cards: &[Card]) -> Result<Vec<&'static str>> {
    let values: Vec<_> = cards.iter().map(json::of).collect::<Result<_, _>>()?;
    let is_used = |column: &&str| values.iter().any(|card| print::cell(card, column) != "-");
    let always = [
        "id",
        "state",
        "kind",
        "payload/*/prompt",
        "payload/*/target",
    ];
    let others = [
        "payload/*/details",
        "payload/*/options",
        "payload/*/questions",
        "payload/*/items",
        "payload/*/tasks",
    ];
    Ok(always
        .into_iter()
        .chain(others.into_iter().filter(is_used))
        .collect())
}

/// Shows a person the whole of what they are saying yes to. It goes to standard error, so a script's output is as it was.
fn show_accepted(card: &Card) -> Result<()> {
    if card.payload.is_some() {
        let is_untrusted = card
            .source_trust
            .as_ref()
            .is_some_and(|stamp| stamp.disposition() == Disposition::Quarantined);
        let label = if is_untrusted {
            " (untrusted text)"
        } else {
            ""
        };
        let payload = print::describe(&json::of(card)?["payload"], 2);
        print::note(format_args!(
            "paddock: accepting this{label}:\n{}",
            payload.trim_end()
        ));
    }
    Ok(())
}

/// Gives each event to `take`, and goes on from its cursor whenever a replica goes away.
pub async fn follow(
    api: &Channel,
    mut request: WatchCardsRequest,
    mut take: impl FnMut(WatchCardsResponse) -> Result<()>,
) -> Result<()> {
    let mut has_started = false;
    loop {
        let mut events = api
            .cards()
            .watch_cards(request.clone())
            .await
            .map(tonic::Response::into_inner);
        let error = loop {
            match async {
                events
                    .as_mut()
                    .map_err(|status| status.clone())?
                    .message()
                    .await
            }
            .await
            {
                Ok(Some(event)) => {
                    request.cursor = Some(event.cursor);
                    has_started = true;
                    event.card.is_some().then(|| take(event)).transpose()?;
                }
                ended => break ended.err().map(Error::from),
            }
        };
        // A broken stream has no reason of its own, so only the server's own "no" ends the watch.
        if let Some(error) = error.filter(|error| !has_started || error.is_refusal()) {
            return Err(error.into());
        }
        tokio::time::sleep(RECONNECT_AFTER).await;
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
                let cards = all!(client, list_cards, request, cards);
                return print.table(&cards, &columns(&cards)?);
            }
            Self::Show { id } => {
                return print.details(
                    client
                        .get_card(GetCardRequest { card_id: id })
                        .await?
                        .into_inner()
                        .card,
                );
            }
            Self::Watch { issue, cursor } => {
                let show = |event: WatchCardsResponse| {
                    let value = json::of(&event)?;
                    let prompt = print::cell(&value["card"], "payload/*/prompt");
                    let id = event.card.as_ref().map_or("", |card| &card.id);
                    if print.json {
                        line(value)
                    } else {
                        line(inert_line(&format!(
                            "{}  {id}  {}  {prompt}",
                            event.cursor,
                            event.state()
                        )))
                    }
                };
                return follow(
                    api,
                    WatchCardsRequest {
                        cursor,
                        issue_id: issue.unwrap_or_default(),
                    },
                    show,
                )
                .await;
            }
            Self::Create(create) => {
                return print.brief(
                    client
                        .create_card(create.request()?)
                        .await?
                        .into_inner()
                        .card,
                    &["id"],
                );
            }
            Self::Accept {
                card,
                reason,
                select: selected_ids,
                rest_of_run: for_rest_of_run,
            } => {
                let (request_id, card_id, target_digest, card) = card.read(api).await?;
                if !print.json {
                    show_accepted(&card)?;
                }
                if matches!(
                    card.payload.and_then(|payload| payload.kind),
                    Some(payload::Kind::SuggestTasks(_))
                ) {
                    let request = AcceptTasksRequest {
                        issue_id: card.issue_id,
                        card_id,
                        target_digest,
                        selected_ids,
                    };
                    return print.brief(
                        api.issues().accept_tasks(request).await?.into_inner().card,
                        &["id", "state", "outcome/issue_ids"],
                    );
                }
                let request = AcceptCardRequest {
                    request_id,
                    card_id,
                    target_digest,
                    reason,
                    selected_ids,
                    for_rest_of_run,
                    issue_ids: vec![],
                };
                client.accept_card(request).await?.into_inner().card
            }
            Self::Reject { card, reason } => {
                let (request_id, card_id, target_digest, _) = card.read(api).await?;
                client
                    .reject_card(RejectCardRequest {
                        request_id,
                        card_id,
                        target_digest,
                        reason,
                    })
                    .await?
                    .into_inner()
                    .card
            }
            Self::Respond { card, choose, text } => {
                let (request_id, card_id, target_digest, _) = card.read(api).await?;
                let answers = answers(choose, text);
                client
                    .respond_to_card(RespondToCardRequest {
                        request_id,
                        card_id,
                        target_digest,
                        answers,
                    })
                    .await?
                    .into_inner()
                    .card
            }
            Self::Verdicts { card, verdicts } => {
                let (request_id, card_id, target_digest, _) = card.read(api).await?;
                let request = SubmitVerdictsRequest {
                    request_id,
                    card_id,
                    target_digest,
                    verdicts: verdicts.clone(),
                };
                let card = client.submit_verdicts(request).await?.into_inner().card;
                for first in card
                    .iter()
                    .flat_map(|card| &card.outcome)
                    .flat_map(|outcome| &outcome.verdicts)
                {
                    if verdicts
                        .iter()
                        .any(|new| new.item_id == first.item_id && new.judgement != first.judgement)
                    {
                        let item = paddock_text::inert_line(&first.item_id);
                        crate::print::note(format_args!(
                            "paddock: item {item} keeps its first verdict, {}",
                            first.judgement()
                        ));
                    }
                }
                card
            }
            Self::Withdraw { id, reason, once } => {
                client
                    .withdraw_card(WithdrawCardRequest {
                        request_id: once.request_id,
                        card_id: id,
                        reason,
                    })
                    .await?
                    .into_inner()
                    .card
            }
        };
        print.brief(changed, &["id", "state"])
    }
}
