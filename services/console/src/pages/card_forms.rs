//! Each kind of card as a form, and each form as an answer.

use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result, field,
    interactions::{payload::Kind, *},
    runs::AcceptTasksRequest,
};
use paddock_trust::Reason;
use serde_json::Value;

use crate::{
    fields::Fields,
    parts::{capital, tag, words},
};

const JUDGEMENTS: [Judgement; 3] = [Judgement::Approve, Judgement::Reject, Judgement::Defer];

fn lead(prompt: &str, details: &str) -> Markup {
    html! {
        p.prompt { (words(prompt)) }
        @if !details.is_empty() { p.text { (words(details)) } }
    }
}

/// A step's arguments are JSON. Text is shown as the tool will get it, and the whole stays at hand.
fn exactly(target: &str, is_step: bool) -> Markup {
    let arguments = serde_json::from_str::<Value>(target)
        .ok()
        .filter(|_| is_step);
    let arguments = arguments
        .as_ref()
        .and_then(Value::as_object)
        .filter(|all| !all.is_empty() && all.values().all(Value::is_string));
    html! {
        @if let Some(arguments) = arguments {
            dl.arguments { @for (name, value) in arguments { dt { (words(name)) } dd.exact { (words(value.as_str().unwrap_or_default())) } } }
        } @else if !target.is_empty() {
            dl.arguments { dt { "A yes covers exactly" } dd.exact { (words(target)) } }
        }
    }
}

fn option(kind: &str, (name, value): (&str, &str), is_chosen: bool, label: Markup) -> Markup {
    html! { label.option { input type=(kind) name=(name) value=(value) checked[is_chosen]; span { (label) } } }
}

fn text(name: &str, label: &str, value: &str) -> Markup {
    html! { label.field { span { (label) } textarea name=(name) rows="1" maxlength="4096" { "\n" (value) } } }
}

pub fn question(card: &Card, kind: &Kind, typed: &Fields) -> Markup {
    let said = card.outcome.clone().unwrap_or_default();
    let is_open = card.state() == CardState::Pending;
    let is_selected = |id: &String| {
        if is_open {
            typed.has("selected", id)
        } else {
            said.selected_ids.contains(id)
        }
    };
    match kind {
        Kind::RequestConfirmation(asked) => {
            html! { (lead(&asked.prompt, &asked.details)) (exactly(&asked.target, !card.step_id.is_empty())) }
        }
        Kind::RequestCheckboxConfirmation(asked) => html! {
            (lead(&asked.prompt, &asked.details)) (exactly(&asked.target, false))
            fieldset {
                legend.quiet { "Choose from " (asked.min_selected) " to " (Some(asked.max_selected as usize).filter(|most| *most > 0).unwrap_or(asked.options.len())) }
                @for choice in &asked.options { (option("checkbox", ("selected", &choice.id), is_selected(&choice.id), words(&choice.label))) }
            }
        },
        Kind::AskUserQuestions(asked) => html! {
            (lead(&asked.prompt, ""))
            @for question in &asked.questions {
                @let answer = said.answers.iter().find(|answer| answer.question_id == question.id).cloned();
                @let answer = answer.unwrap_or_else(|| if is_open { answer_to(question, typed) } else { Answer::default() });
                fieldset {
                    legend { (words(&question.prompt)) @if !question.required { span.quiet { " (optional)" } } }
                    @for choice in &question.options {
                        (option(if question.multiple { "checkbox" } else { "radio" }, (&format!("choice:{}", question.id), &choice.id), answer.option_ids.contains(&choice.id), words(&choice.label)))
                    }
                    @if question.allow_free_text { (text(&format!("text:{}", question.id), "In your own words", &answer.text)) }
                }
            }
        },
        Kind::RequestItemVerdicts(asked) => html! {
            (lead(&asked.prompt, ""))
            @for item in &asked.items {
                @let name = format!("choice:{}", item.id);
                fieldset {
                    legend { (words(&item.label)) }
                    @if let Some(first) = said.verdicts.iter().find(|verdict| verdict.item_id == item.id) {
                        p { (tag("plain", first.judgement())) " " (words(&first.reason)) }
                    } @else {
                        div.across {
                            @for word in JUDGEMENTS.map(|judgement| judgement.to_string()) { (option("radio", (&name, &word), typed.has(&name, &word), html! { (capital(&word)) })) }
                        }
                        @let needed: Vec<_> = asked.require_reason_on().map(|judgement| judgement.to_string()).collect();
                        @let label = if needed.is_empty() { "Reason (optional)".into() } else { format!("Reason (needed to {})", needed.join(" or ")) };
                        (text(&format!("text:{}", item.id), &label, &typed.text(&format!("text:{}", item.id))))
                    }
                }
            }
        },
        Kind::SuggestTasks(asked) => html! {
            (lead(&asked.prompt, ""))
            fieldset { legend.quiet { "Each that you keep becomes an issue" } (tasks(&asked.tasks, "", &|id| is_selected(id) || (is_open && typed.get("do").is_empty()))) }
        },
    }
}

fn tasks(all: &[Task], parent: &str, is_selected: &dyn Fn(&String) -> bool) -> Markup {
    html! {
        @for task in all.iter().filter(|task| task.parent_id == parent) {
            div.task {
                (option("checkbox", ("selected", &task.id), is_selected(&task.id), html! { (words(&task.title)) span.text.quiet { (words(&task.description)) } }))
                (tasks(all, &task.id, is_selected))
            }
        }
    }
}

pub fn buttons(card: &Card, kind: &Kind, typed: &Fields) -> Markup {
    let (yes, may_reject) = match kind {
        Kind::RequestConfirmation(_) if !card.step_id.is_empty() => ("Approve once", true),
        Kind::RequestConfirmation(_) | Kind::RequestCheckboxConfirmation(_) => ("Approve", true),
        Kind::SuggestTasks(_) => ("Create issues", true),
        Kind::AskUserQuestions(_) => ("Send answers", false),
        Kind::RequestItemVerdicts(_) => ("Send verdicts", false),
    };
    html! {
        @if may_reject { (text("reason", if matches!(kind, Kind::SuggestTasks(_)) { "Reason, if you reject them" } else if card.step_id.is_empty() { "Reason (optional)" } else { "Reason (optional, and not passed to the agent)" }, &typed.text("reason"))) }
        div.buttons {
            button.primary name="do" value="yes" { (yes) }
            @if !card.step_id.is_empty() { button name="do" value="always" title="This very step, as often as this run asks" { "Approve for this run" } }
            @if may_reject { button.danger name="do" value="no" { "Reject" } }
        }
    }
}

fn answer_to(question: &Question, form: &Fields) -> Answer {
    let id = &question.id;
    Answer {
        question_id: id.clone(),
        option_ids: form.all(&format!("choice:{id}")),
        text: form.text(&format!("text:{id}")),
    }
}

fn verdicts(items: &[Choice], form: &Fields) -> Result<Vec<ItemVerdict>> {
    let mut verdicts = Vec::new();
    for (number, Choice { id, .. }) in (1..).zip(items) {
        match (
            form.choice::<Judgement>(&format!("choice:{id}"))?,
            form.text(&format!("text:{id}")),
        ) {
            (Judgement::Unspecified, reason) if reason.trim().is_empty() => {}
            (Judgement::Unspecified, _) => {
                return Err(invalid(format!(
                    "item {number} has a reason and no verdict"
                )));
            }
            (judgement, reason) => verdicts.push(ItemVerdict {
                item_id: id.clone(),
                judgement: judgement.into(),
                reason,
            }),
        }
    }
    if verdicts.is_empty() {
        Err(invalid("give a verdict on at least one item"))
    } else {
        Ok(verdicts)
    }
}

fn invalid(why: impl Into<String>) -> Error {
    Error::new(Reason::InvalidArgument, why)
}

/// The digest is the one that the person's page had, so the answer covers only what they saw.
pub async fn send(api: &Channel, card: &Card, form: &Fields) -> Result<Card> {
    let request_id = form.get("once");
    let card_id = card.id.clone();
    let target_digest = form.get("digest");
    let reason = form.text("reason");
    let mut cards = api.cards();
    let selected_ids = form.all("selected");
    let answered = match (
        form.get("do").as_str(),
        field::required(
            "payload",
            card.payload
                .as_ref()
                .and_then(|payload| payload.kind.as_ref()),
        )?,
    ) {
        ("no", _) => {
            cards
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
        // To the API, none means all.
        ("yes", Kind::SuggestTasks(_)) if selected_ids.is_empty() => {
            return Err(invalid("keep at least one task, or reject them"));
        }
        ("yes", Kind::SuggestTasks(_)) => {
            api.issues()
                .accept_tasks(AcceptTasksRequest {
                    issue_id: card.issue_id.clone(),
                    card_id,
                    target_digest,
                    selected_ids,
                })
                .await?
                .into_inner()
                .card
        }
        ("yes", Kind::AskUserQuestions(asked)) => {
            let answers = asked
                .questions
                .iter()
                .map(|question| answer_to(question, form))
                .collect();
            cards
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
        ("yes", Kind::RequestItemVerdicts(asked)) => {
            let verdicts = verdicts(&asked.items, form)?;
            let card = cards
                .submit_verdicts(SubmitVerdictsRequest {
                    request_id,
                    card_id,
                    target_digest,
                    verdicts: verdicts.clone(),
                })
                .await?
                .into_inner()
                .card;
            let standing = card
                .as_ref()
                .and_then(|card| card.outcome.clone())
                .unwrap_or_default()
                .verdicts;
            if verdicts.iter().any(|own| {
                standing
                    .iter()
                    .any(|first| first.item_id == own.item_id && first.judgement != own.judgement)
            }) {
                return Err(Error::new(
                    Reason::AlreadyExists,
                    "someone judged some of these items first, and their verdicts stand",
                ));
            }
            card
        }
        (verb @ ("yes" | "always"), _) => {
            let request = AcceptCardRequest {
                request_id,
                card_id,
                target_digest,
                reason,
                selected_ids,
                for_rest_of_run: verb == "always",
                issue_ids: Vec::new(),
            };
            cards.accept_card(request).await?.into_inner().card
        }
        _ => return Err(invalid("press one of the card's buttons")),
    };
    Ok(answered.unwrap_or_default())
}
