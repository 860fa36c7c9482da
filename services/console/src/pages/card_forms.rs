//! Renders each kind of card as a form. [`super::card_answers`] reads the form back.
//!
//! Throughout, `typed` is what the person sent last, if that did not count. It is filled in again.

use maud::{Markup, Render, html};
use paddock_api::interactions::{
    Answer, Card, CardState, CheckboxConfirmation, Choice, ItemVerdicts, Judgement, Outcome,
    Question, SuggestedTasks, Task, payload::Kind,
};
use serde_json::{Map, Value};

use crate::{
    form::FormData,
    widgets::{
        tags::{Tone, tag},
        text::{capitalize, inert_text},
    },
};

const JUDGEMENTS: [Judgement; 3] = [Judgement::Approve, Judgement::Reject, Judgement::Defer];
/// The field that has the id of each option or task that is ticked.
pub const SELECTED_FIELD: &str = "selected";

/// Returns the name of the field for what is chosen on one question or item.
pub fn choice_field(id: &str) -> String {
    format!("choice:{id}")
}

/// Returns the name of the field for what is written on one question or item.
pub fn text_field(id: &str) -> String {
    format!("text:{id}")
}

/// Reads the answer to one question from a form.
pub fn read_answer(question: &Question, form: &FormData) -> Answer {
    Answer {
        question_id: question.id.clone(),
        option_ids: form.all(&choice_field(&question.id)),
        text: form.text(&text_field(&question.id)),
    }
}

/// Renders what a card asks, with the fields to answer it in.
pub fn fields(card: &Card, kind: &Kind, typed: &FormData) -> Markup {
    let form = CardForm {
        is_pending: card.state() == CardState::Pending,
        outcome: card.outcome.clone().unwrap_or_default(),
        typed,
    };
    match kind {
        Kind::RequestConfirmation(asked) => html! {
            (prompt(&asked.prompt, &asked.details))
            @if card.step_id.is_empty() {
                (target(&asked.target))
            } @else {
                (step_arguments(&asked.target))
            }
        },
        Kind::RequestCheckboxConfirmation(asked) => form.checkboxes(asked),
        Kind::AskUserQuestions(asked) => html! {
            (prompt(&asked.prompt, ""))
            @for question in &asked.questions { (form.question(question)) }
        },
        Kind::RequestItemVerdicts(asked) => html! {
            (prompt(&asked.prompt, ""))
            @for item in &asked.items { (form.item(asked, item)) }
        },
        Kind::SuggestTasks(asked) => form.suggested_tasks(asked),
    }
}

/// Renders the buttons that answer a card, and a field for a reason if it can be rejected.
pub fn buttons(card: &Card, kind: &Kind, typed: &FormData) -> Markup {
    let is_step = !card.step_id.is_empty();
    let accept_label = match kind {
        Kind::RequestConfirmation(_) if is_step => "Approve once",
        Kind::RequestConfirmation(_) | Kind::RequestCheckboxConfirmation(_) => "Approve",
        Kind::SuggestTasks(_) => "Create issues",
        Kind::AskUserQuestions(_) => "Send answers",
        Kind::RequestItemVerdicts(_) => "Send verdicts",
    };
    let reason_label = match kind {
        Kind::AskUserQuestions(_) | Kind::RequestItemVerdicts(_) => None,
        Kind::SuggestTasks(_) => Some("Reason, if you reject them"),
        _ if is_step => Some("Reason (optional, and not passed to the agent)"),
        _ => Some("Reason (optional)"),
    };
    let can_be_rejected = reason_label.is_some();
    html! {
        @if let Some(label) = reason_label {
            (text_area("reason", label, &typed.text("reason")))
        }
        div.buttons {
            button.primary name="do" value="yes" { (accept_label) }
            @if is_step {
                button name="do" value="always" title="This very step, as often as this run asks" {
                    "Approve for this run"
                }
            }
            @if can_be_rejected {
                button.danger name="do" value="no" { "Reject" }
            }
        }
    }
}

/// What a card's fields are filled in from.
struct CardForm<'a> {
    is_pending: bool,
    /// The answers that have been recorded so far.
    outcome: Outcome,
    typed: &'a FormData,
}

impl CardForm<'_> {
    fn is_selected(&self, id: &String) -> bool {
        if self.is_pending {
            self.typed.has(SELECTED_FIELD, id)
        } else {
            self.outcome.selected_ids.contains(id)
        }
    }

    fn checkboxes(&self, asked: &CheckboxConfirmation) -> Markup {
        let max_selected = match asked.max_selected {
            0 => asked.options.len(),
            max => max as usize,
        };
        html! {
            (prompt(&asked.prompt, &asked.details))
            (target(&asked.target))
            fieldset {
                legend.quiet { "Choose from " (asked.min_selected) " to " (max_selected) }
                @for choice in &asked.options {
                    (OptionInput {
                        input_type: "checkbox",
                        name: SELECTED_FIELD,
                        value: &choice.id,
                        is_checked: self.is_selected(&choice.id),
                        label: inert_text(&choice.label),
                    })
                }
            }
        }
    }

    fn question(&self, question: &Question) -> Markup {
        let mut recorded = self.outcome.answers.iter();
        let answer = match recorded.find(|answer| answer.question_id == question.id) {
            Some(answer) => answer.clone(),
            None if self.is_pending => read_answer(question, self.typed),
            None => Answer::default(),
        };
        let name = choice_field(&question.id);
        html! {
            fieldset {
                legend {
                    (inert_text(&question.prompt))
                    @if !question.required { span.quiet { " (optional)" } }
                }
                @for choice in &question.options {
                    (OptionInput {
                        input_type: if question.multiple { "checkbox" } else { "radio" },
                        name: &name,
                        value: &choice.id,
                        is_checked: answer.option_ids.contains(&choice.id),
                        label: inert_text(&choice.label),
                    })
                }
                @if question.allow_free_text {
                    (text_area(&text_field(&question.id), "In your own words", &answer.text))
                }
            }
        }
    }

    /// Renders an item with its verdict, or with the fields for one if it has none yet.
    fn item(&self, asked: &ItemVerdicts, item: &Choice) -> Markup {
        let mut verdicts = self.outcome.verdicts.iter();
        let recorded = verdicts.find(|verdict| verdict.item_id == item.id);
        html! {
            fieldset {
                legend { (inert_text(&item.label)) }
                @if let Some(verdict) = recorded {
                    p { (tag(Tone::Plain, verdict.judgement())) " " (inert_text(&verdict.reason)) }
                } @else {
                    (self.verdict_fields(asked, item))
                }
            }
        }
    }

    fn verdict_fields(&self, asked: &ItemVerdicts, item: &Choice) -> Markup {
        let name = choice_field(&item.id);
        let reason_name = text_field(&item.id);
        html! {
            div.across {
                @for judgement in JUDGEMENTS.map(|judgement| judgement.to_string()) {
                    (OptionInput {
                        input_type: "radio",
                        name: &name,
                        value: &judgement,
                        is_checked: self.typed.has(&name, &judgement),
                        label: html! { (capitalize(&judgement)) },
                    })
                }
            }
            (text_area(&reason_name, &verdict_reason_label(asked), &self.typed.text(&reason_name)))
        }
    }

    fn suggested_tasks(&self, asked: &SuggestedTasks) -> Markup {
        html! {
            (prompt(&asked.prompt, ""))
            fieldset {
                legend.quiet { "Each that you keep becomes an issue" }
                (self.tasks_below(&asked.tasks, ""))
            }
        }
    }

    fn tasks_below(&self, tasks: &[Task], parent_id: &str) -> Markup {
        // Every task is ticked until the person has sent the form once.
        let is_untouched = self.is_pending && self.typed.get("do").is_empty();
        html! {
            @for task in tasks.iter().filter(|task| task.parent_id == parent_id) {
                @let label = html! {
                    (inert_text(&task.title))
                    span.text.quiet { (inert_text(&task.description)) }
                };
                div.task {
                    (OptionInput {
                        input_type: "checkbox",
                        name: SELECTED_FIELD,
                        value: &task.id,
                        is_checked: is_untouched || self.is_selected(&task.id),
                        label,
                    })
                    (self.tasks_below(tasks, &task.id))
                }
            }
        }
    }
}

fn verdict_reason_label(asked: &ItemVerdicts) -> String {
    let judgements: Vec<_> = asked
        .require_reason_on()
        .map(|judgement| judgement.to_string())
        .collect();
    if judgements.is_empty() {
        return "Reason (optional)".into();
    }
    format!("Reason (needed to {})", judgements.join(" or "))
}

fn prompt(prompt: &str, details: &str) -> Markup {
    html! {
        p.prompt { (inert_text(prompt)) }
        @if !details.is_empty() {
            p.text { (inert_text(details)) }
        }
    }
}

/// Renders the exact text that a confirmation covers.
fn target(target: &str) -> Markup {
    html! {
        @if !target.is_empty() {
            dl.arguments {
                dt { "A yes covers exactly" }
                dd.exact { (inert_text(target)) }
            }
        }
    }
}

/// Renders a step's arguments, which are JSON.
///
/// If they are all strings, each is shown as the tool will get it. Otherwise the JSON is shown.
fn step_arguments(json: &str) -> Markup {
    let arguments: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
    if arguments.is_empty() || !arguments.values().all(Value::is_string) {
        return target(json);
    }
    html! {
        dl.arguments {
            @for (name, value) in &arguments {
                dt { (inert_text(name)) }
                dd.exact { (inert_text(value.as_str().unwrap_or_default())) }
            }
        }
    }
}

fn text_area(name: &str, label: &str, value: &str) -> Markup {
    html! {
        label.field {
            span { (label) }
            // A browser drops the first line break in a text area, so it is given one to drop.
            textarea name=(name) rows="1" maxlength="4096" { "\n" (value) }
        }
    }
}

/// A checkbox or a radio button, with its label.
struct OptionInput<'a> {
    input_type: &'static str,
    name: &'a str,
    value: &'a str,
    is_checked: bool,
    label: Markup,
}

impl Render for OptionInput<'_> {
    fn render(&self) -> Markup {
        html! {
            label.option {
                input type=(self.input_type) name=(self.name) value=(self.value)
                    checked[self.is_checked];
                span { (self.label) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steps_arguments_are_listed_only_if_nothing_is_lost_by_that() {
        let listed = step_arguments(r#"{"command": "ls"}"#).into_string();
        assert!(listed.contains(r#"<dt><bdi class="words">command</bdi></dt>"#));

        for json in [r#"{"command": "ls", "force": true}"#, "{}", "[1]", "ls"] {
            assert_eq!(
                step_arguments(json).into_string(),
                target(json).into_string()
            );
        }
    }
}
