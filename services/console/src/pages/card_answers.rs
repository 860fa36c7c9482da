//! Turns a card's submitted form into the API call that answers the card.

use paddock_api::{
    Channel, Error, Result, field,
    interactions::{
        AcceptCardRequest, Card, Choice, ItemVerdict, Judgement, Question, RejectCardRequest,
        RespondToCardRequest, SubmitVerdictsRequest, payload::Kind,
    },
    runs::AcceptTasksRequest,
};
use paddock_trust::Reason;

use super::card_forms::{SELECTED_FIELD, choice_field, read_answer, text_field};
use crate::{form::FormData, widgets::forms::request_id};

/// Answers `card` as `form` says, and returns the card as it then is.
pub async fn submit(api: &Channel, card: &Card, form: &FormData) -> Result<Card> {
    let payload = card.payload.as_ref();
    let kind = field::required("payload", payload.and_then(|payload| payload.kind.as_ref()))?;
    let submission = Submission { api, card, form };
    match (form.get("do").as_str(), kind) {
        ("no", _) => submission.reject().await,
        ("yes", Kind::SuggestTasks(_)) => submission.accept_tasks().await,
        ("yes", Kind::AskUserQuestions(asked)) => submission.answer(&asked.questions).await,
        ("yes", Kind::RequestItemVerdicts(asked)) => submission.judge(&asked.items).await,
        ("yes" | "always", _) => submission.accept().await,
        _ => Err(invalid("press one of the card's buttons")),
    }
}

struct Submission<'a> {
    api: &'a Channel,
    card: &'a Card,
    form: &'a FormData,
}

impl Submission<'_> {
    /// Returns the digest that the person's page had, so that the answer covers only what they saw.
    fn target_digest(&self) -> String {
        self.form.get("digest")
    }

    async fn accept(&self) -> Result<Card> {
        let request = AcceptCardRequest {
            request_id: request_id(self.form),
            card_id: self.card.id.clone(),
            target_digest: self.target_digest(),
            reason: self.form.text("reason"),
            selected_ids: self.form.all(SELECTED_FIELD),
            for_rest_of_run: self.form.get("do") == "always",
            issue_ids: Vec::new(),
        };
        let response = self.api.cards().accept_card(request).await?;
        Ok(response.into_inner().card.unwrap_or_default())
    }

    async fn reject(&self) -> Result<Card> {
        let request = RejectCardRequest {
            request_id: request_id(self.form),
            card_id: self.card.id.clone(),
            target_digest: self.target_digest(),
            reason: self.form.text("reason"),
        };
        let response = self.api.cards().reject_card(request).await?;
        Ok(response.into_inner().card.unwrap_or_default())
    }

    async fn accept_tasks(&self) -> Result<Card> {
        let selected_ids = self.form.all(SELECTED_FIELD);
        // The API would take an empty list to mean all of them.
        if selected_ids.is_empty() {
            return Err(invalid("keep at least one task, or reject them"));
        }
        let request = AcceptTasksRequest {
            issue_id: self.card.issue_id.clone(),
            card_id: self.card.id.clone(),
            target_digest: self.target_digest(),
            selected_ids,
        };
        let response = self.api.issues().accept_tasks(request).await?;
        Ok(response.into_inner().card.unwrap_or_default())
    }

    async fn answer(&self, questions: &[Question]) -> Result<Card> {
        let answers = questions
            .iter()
            .map(|question| read_answer(question, self.form))
            .collect();
        let request = RespondToCardRequest {
            request_id: request_id(self.form),
            card_id: self.card.id.clone(),
            target_digest: self.target_digest(),
            answers,
        };
        let response = self.api.cards().respond_to_card(request).await?;
        Ok(response.into_inner().card.unwrap_or_default())
    }

    async fn judge(&self, items: &[Choice]) -> Result<Card> {
        let verdicts = read_verdicts(items, self.form)?;
        let request = SubmitVerdictsRequest {
            request_id: request_id(self.form),
            card_id: self.card.id.clone(),
            target_digest: self.target_digest(),
            verdicts: verdicts.clone(),
        };
        let response = self.api.cards().submit_verdicts(request).await?;
        let card = response.into_inner().card.unwrap_or_default();

        // The API keeps the first verdict on each item, and ignores later ones without an error.
        if verdicts.iter().any(|sent| is_overruled(sent, &card)) {
            let message = "someone judged some of these items first, and their verdicts stand";
            return Err(Error::new(Reason::AlreadyExists, message));
        }
        Ok(card)
    }
}

fn read_verdicts(items: &[Choice], form: &FormData) -> Result<Vec<ItemVerdict>> {
    let mut verdicts = Vec::new();
    for (number, item) in (1..).zip(items) {
        let judgement: Judgement = form.choice(&choice_field(&item.id))?;
        let reason = form.text(&text_field(&item.id));
        if judgement != Judgement::Unspecified {
            verdicts.push(ItemVerdict {
                item_id: item.id.clone(),
                judgement: judgement.into(),
                reason,
            });
        } else if !reason.trim().is_empty() {
            let message = format!("item {number} has a reason and no verdict");
            return Err(invalid(message));
        }
    }
    if verdicts.is_empty() {
        return Err(invalid("give a verdict on at least one item"));
    }
    Ok(verdicts)
}

/// Returns whether `card` has another judgement on the item than the one that was `sent`.
fn is_overruled(sent: &ItemVerdict, card: &Card) -> bool {
    let mut recorded = card.outcome.iter().flat_map(|outcome| &outcome.verdicts);
    recorded.any(|verdict| verdict.item_id == sent.item_id && verdict.judgement != sent.judgement)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Reason::InvalidArgument, message)
}
