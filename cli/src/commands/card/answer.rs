//! `paddock card accept`, `reject`, `respond` and `verdicts`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use paddock_api::{
    Channel, Error,
    interactions::{
        AcceptCardRequest, Answer, Card, GetCardRequest, ItemVerdict, Judgement, RejectCardRequest,
        RespondToCardRequest, SubmitVerdictsRequest, payload::Kind,
    },
    json,
    runs::AcceptTasksRequest,
};
use paddock_text::inert_line;

use super::STATE_FIELDS;
use crate::{
    commands::shared_args::Idempotency,
    input,
    print::{describe, note},
    session::Session,
};

#[derive(clap::Args)]
pub struct AcceptArgs {
    #[command(flatten)]
    card: CardArgs,
    /// Why you are accepting it
    #[arg(long)]
    reason: Option<String>,
    /// The ids of the options or tasks to accept [default for tasks: all of them]
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    select: Vec<String>,
    /// Also allow the run to repeat exactly this step, without asking again, until the run ends
    #[arg(long)]
    rest_of_run: bool,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    #[command(flatten)]
    card: CardArgs,
    /// Why you are rejecting it
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct RespondArgs {
    #[command(flatten)]
    card: CardArgs,
    /// Choose one of a question's options. Repeat it to choose several
    #[arg(long, value_name = "QUESTION=OPTION", value_parser = input::assignment)]
    choose: Vec<(String, String)>,
    /// Answer a question in your own words
    #[arg(long, value_name = "QUESTION=TEXT", value_parser = input::assignment)]
    text: Vec<(String, String)>,
}

#[derive(clap::Args)]
pub struct VerdictsArgs {
    #[command(flatten)]
    card: CardArgs,
    /// ITEM=approve, ITEM=reject or ITEM=defer. To give a reason, add `:REASON`
    #[arg(required = true, value_name = "VERDICT", value_parser = item_verdict)]
    verdicts: Vec<ItemVerdict>,
}

// The card that is being answered.
#[derive(clap::Args)]
struct CardArgs {
    /// The card's id
    id: String,
    /// Answer only if the card still has this `target_digest`, which `card show` prints [default:
    /// the card's current one]
    #[arg(long)]
    digest: Option<String>,
    #[command(flatten)]
    idempotency: Idempotency,
}

/// The fields that every answer has, and the card itself.
struct CardToAnswer {
    request_id: String,
    card_id: String,
    target_digest: String,
    /// This is empty if the caller may not read the card.
    card: Card,
}

impl CardArgs {
    /// Reads the card, for its digest.
    ///
    /// A caller who may not read the card still goes on to answer it. The refusal that they see,
    /// and that the audit log records, is then about what they meant to do.
    async fn load(self, api: &Channel) -> Result<CardToAnswer> {
        let request = GetCardRequest {
            card_id: self.id.clone(),
        };
        let card = match api.cards().get_card(request).await.map_err(Error::from) {
            Ok(response) => response.into_inner().card.unwrap_or_default(),
            Err(error) if error.is_refusal() => Card::default(),
            Err(error) => return Err(error.into()),
        };
        Ok(CardToAnswer {
            request_id: self.idempotency.request_id,
            card_id: self.id,
            target_digest: self.digest.unwrap_or_else(|| card.target_digest.clone()),
            card,
        })
    }
}

pub async fn accept(args: AcceptArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let loaded = args.card.load(api).await?;
    if !print.json {
        show_what_is_accepted(&loaded.card)?;
    }

    // Accepting tasks creates issues, so that call goes to the runs service.
    let kind = loaded.card.payload.and_then(|payload| payload.kind);
    if let Some(Kind::SuggestTasks(_)) = kind {
        let request = AcceptTasksRequest {
            issue_id: loaded.card.issue_id,
            card_id: loaded.card_id,
            target_digest: loaded.target_digest,
            selected_ids: args.select,
        };
        let response = api.issues().accept_tasks(request).await?;
        let fields = ["id", "state", "outcome/issue_ids"];
        return print.brief(response.into_inner().card, &fields);
    }

    let request = AcceptCardRequest {
        request_id: loaded.request_id,
        card_id: loaded.card_id,
        target_digest: loaded.target_digest,
        reason: args.reason.unwrap_or_default(),
        selected_ids: args.select,
        for_rest_of_run: args.rest_of_run,
        issue_ids: Vec::new(),
    };
    let response = api.cards().accept_card(request).await?;
    print.brief(response.into_inner().card, STATE_FIELDS)
}

/// Shows a person everything that they are saying yes to. It goes to standard error, so that it
/// does not get in the way of a script.
fn show_what_is_accepted(card: &Card) -> Result<()> {
    if card.payload.is_none() {
        return Ok(());
    }
    let label = match &card.source_trust {
        Some(stamp) if stamp.is_quarantined() => " (untrusted text)",
        _ => "",
    };
    let payload = describe(&json::of(card)?["payload"], 2);
    note(format_args!(
        "paddock: accepting this{label}:\n{}",
        payload.trim_end()
    ));
    Ok(())
}

pub async fn reject(args: RejectArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let loaded = args.card.load(api).await?;
    let request = RejectCardRequest {
        request_id: loaded.request_id,
        card_id: loaded.card_id,
        target_digest: loaded.target_digest,
        reason: args.reason.unwrap_or_default(),
    };
    let response = api.cards().reject_card(request).await?;
    print.brief(response.into_inner().card, STATE_FIELDS)
}

pub async fn respond(args: RespondArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let answers = args.answers();
    let loaded = args.card.load(api).await?;
    let request = RespondToCardRequest {
        request_id: loaded.request_id,
        card_id: loaded.card_id,
        target_digest: loaded.target_digest,
        answers,
    };
    let response = api.cards().respond_to_card(request).await?;
    print.brief(response.into_inner().card, STATE_FIELDS)
}

impl RespondArgs {
    /// Gathers the choices and the text for each question into one answer.
    fn answers(&self) -> Vec<Answer> {
        let mut by_question: BTreeMap<&str, Answer> = BTreeMap::new();
        for (question_id, option_id) in &self.choose {
            let answer = by_question.entry(question_id).or_default();
            answer.option_ids.push(option_id.clone());
        }
        for (question_id, text) in &self.text {
            let answer = by_question.entry(question_id).or_default();
            answer.text = text.clone();
        }
        let mut answers = Vec::new();
        for (question_id, mut answer) in by_question {
            answer.question_id = question_id.to_owned();
            answers.push(answer);
        }
        answers
    }
}

pub async fn submit_verdicts(
    args: VerdictsArgs,
    Session { api, print, .. }: &Session,
) -> Result<()> {
    let loaded = args.card.load(api).await?;
    let request = SubmitVerdictsRequest {
        request_id: loaded.request_id,
        card_id: loaded.card_id,
        target_digest: loaded.target_digest,
        verdicts: args.verdicts.clone(),
    };
    let response = api.cards().submit_verdicts(request).await?;
    let card = response.into_inner().card.unwrap_or_default();
    if let Some(outcome) = &card.outcome {
        warn_of_ignored_verdicts(&args.verdicts, &outcome.verdicts);
    }
    print.brief(Some(card), STATE_FIELDS)
}

/// An item's first verdict is final, so the service ignores a later one that differs.
fn warn_of_ignored_verdicts(submitted: &[ItemVerdict], stored: &[ItemVerdict]) {
    for first in stored {
        let was_contradicted = submitted
            .iter()
            .any(|new| new.item_id == first.item_id && new.judgement != first.judgement);
        if was_contradicted {
            note(format_args!(
                "paddock: item {} keeps its first verdict, {}",
                inert_line(&first.item_id),
                first.judgement()
            ));
        }
    }
}

/// Parses `ITEM=JUDGEMENT` or `ITEM=JUDGEMENT:REASON`.
fn item_verdict(text: &str) -> Result<ItemVerdict> {
    let (item_id, rest) = input::assignment(text)?;
    let (word, reason) = rest.split_once(':').unwrap_or((&rest, ""));
    let Ok(judgement) = word.to_lowercase().parse::<Judgement>() else {
        bail!("expected approve, reject or defer");
    };
    Ok(ItemVerdict {
        item_id,
        judgement: judgement.into(),
        reason: reason.trim().into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_may_have_a_reason_with_colons_in_it() {
        let verdict = item_verdict("a=Reject: see src/a.rs:40").unwrap();
        assert_eq!(verdict.item_id, "a");
        assert_eq!(verdict.judgement(), Judgement::Reject);
        assert_eq!(verdict.reason, "see src/a.rs:40");
        assert!(item_verdict("a=maybe").is_err());
    }
}
