//! Checks a new card's payload: that it is within the limits, and that it can be answered at all.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result,
    bounds::MAX_TITLE,
    field,
    interactions::{
        CheckboxConfirmation, Choice, ItemVerdicts, Judgement, Payload, Questions, SuggestedTasks,
        payload::Kind,
    },
};
use prost::Message;

const MAX_PAYLOAD: usize = 256 << 10;
/// The most options, questions, items or tasks in one list.
pub const MAX_ITEMS: usize = 200;
const MAX_ID: usize = 128;

/// Checks `payload`, and returns the name of its kind.
pub fn check(payload: &Payload) -> Result<&'static str> {
    if payload.encoded_len() > MAX_PAYLOAD {
        return Err(Error::too_large("payload", MAX_PAYLOAD, "bytes"));
    }
    let kind = field::required("payload", payload.kind.as_ref())?;
    let prompt = match kind {
        Kind::RequestConfirmation(card) => &card.prompt,
        Kind::RequestCheckboxConfirmation(card) => {
            check_checkboxes(card)?;
            &card.prompt
        }
        Kind::AskUserQuestions(card) => {
            check_questions(card)?;
            &card.prompt
        }
        Kind::RequestItemVerdicts(card) => {
            check_items(card)?;
            &card.prompt
        }
        Kind::SuggestTasks(card) => {
            check_tasks(card)?;
            &card.prompt
        }
    };
    field::filled("prompt", prompt, MAX_PAYLOAD)?;
    Ok(kind.into())
}

fn check_checkboxes(card: &CheckboxConfirmation) -> Result<()> {
    check_choices("options", &card.options)?;
    let most_selectable = match card.max_selected {
        0 => card.options.len(),
        max => card.options.len().min(max as usize),
    };
    if card.min_selected as usize > most_selectable {
        return Err(Error::invalid(
            "min_selected",
            "is more than can be selected",
        ));
    }
    Ok(())
}

fn check_questions(card: &Questions) -> Result<()> {
    let ids = card.questions.iter().map(|question| &question.id);
    check_ids("questions", ids)?;
    for question in &card.questions {
        field::filled("questions.prompt", &question.prompt, MAX_PAYLOAD)?;
        let is_only_free_text = question.allow_free_text && question.options.is_empty();
        if !is_only_free_text {
            check_choices("questions.options", &question.options)?;
        }
    }
    Ok(())
}

fn check_items(card: &ItemVerdicts) -> Result<()> {
    check_choices("items", &card.items)?;
    for judgement in &card.require_reason_on {
        field::choice::<Judgement>("require_reason_on", *judgement)?;
    }
    Ok(())
}

fn check_tasks(card: &SuggestedTasks) -> Result<()> {
    check_ids("tasks", card.tasks.iter().map(|task| &task.id))?;
    let mut earlier_ids = BTreeSet::new();
    for task in &card.tasks {
        field::line("tasks.title", &task.title, MAX_TITLE)?;
        field::text("tasks.description", &task.description, MAX_PAYLOAD)?;
        if !task.parent_id.is_empty() && !earlier_ids.contains(&task.parent_id) {
            return Err(Error::invalid(
                "tasks.parent_id",
                "must name an earlier task",
            ));
        }
        earlier_ids.insert(&task.id);
    }
    Ok(())
}

fn check_choices(name: &str, choices: &[Choice]) -> Result<()> {
    check_ids(name, choices.iter().map(|choice| &choice.id))?;
    for choice in choices {
        field::filled(&format!("{name}.label"), &choice.label, MAX_PAYLOAD)?;
    }
    Ok(())
}

/// Checks that a list is neither empty nor too long, and that its ids are plain and distinct.
fn check_ids<'a>(name: &str, ids: impl ExactSizeIterator<Item = &'a String>) -> Result<()> {
    field::count(name, ids.len(), MAX_ITEMS)?;
    let mut seen = BTreeSet::new();
    for id in ids {
        if !is_plain_id(id) || !seen.insert(id) {
            return Err(Error::invalid(
                name,
                "must each have an id of their own, of up to 128 letters, digits and `._-/@`",
            ));
        }
    }
    field::required(name, seen.first())?;
    Ok(())
}

/// An id must be plain, so that a person is shown it exactly as they must give it back.
fn is_plain_id(id: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/@".contains(c);
    (1..=MAX_ID).contains(&id.len()) && id.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use paddock_api::interactions::Question;

    use super::*;
    use crate::rules::testing::{checkboxes, confirmation, items, questions, task, tasks};

    fn error(payload: &Payload) -> String {
        check(payload).unwrap_err().message.clone()
    }

    #[test]
    fn a_valid_payload_gives_the_name_of_its_kind() {
        assert_eq!(check(&confirmation("ok?")).unwrap(), "request_confirmation");
        assert_eq!(check(&items(&["a"])).unwrap(), "request_item_verdicts");
    }

    #[test]
    fn a_payload_needs_a_kind_and_a_prompt_within_the_size_limit() {
        assert!(error(&Payload::default()).contains("payload"));
        assert!(error(&confirmation("")).contains("prompt"));
        assert!(check(&confirmation(&"x".repeat(MAX_PAYLOAD - 16))).is_ok());
        assert!(error(&confirmation(&"x".repeat(MAX_PAYLOAD))).contains("payload"));
    }

    #[test]
    fn a_list_has_from_one_to_two_hundred_items() {
        let ids: Vec<_> = (0..=MAX_ITEMS).map(|number| number.to_string()).collect();
        let ids: Vec<_> = ids.iter().map(String::as_str).collect();
        assert!(check(&items(&ids[..MAX_ITEMS])).is_ok());
        assert!(error(&items(&ids)).contains("items"));
        assert!(error(&items(&[])).contains("items"));
    }

    #[test]
    fn ids_are_plain_and_distinct() {
        assert!(check(&items(&["src/a.rs@1", &"x".repeat(MAX_ID)])).is_ok());
        let too_long = "x".repeat(MAX_ID + 1);
        for wrong in ["a", "", "a b", "é", &too_long] {
            let message = error(&items(&["a", wrong]));
            assert!(message.contains("an id of their own"), "{wrong}");
        }
    }

    #[test]
    fn the_least_selection_must_be_possible() {
        assert!(check(&checkboxes(&["a", "b"], 2, 0)).is_ok());
        assert!(error(&checkboxes(&["a", "b"], 3, 0)).contains("min_selected"));
        assert!(error(&checkboxes(&["a", "b"], 2, 1)).contains("min_selected"));
    }

    #[test]
    fn a_question_needs_options_unless_it_takes_free_text() {
        let mut question = Question {
            id: "q".into(),
            prompt: "why?".into(),
            ..Question::default()
        };
        assert!(error(&questions(question.clone())).contains("questions.options"));
        question.allow_free_text = true;
        assert!(check(&questions(question)).is_ok());
    }

    #[test]
    fn a_task_comes_after_its_parent() {
        assert!(check(&tasks([task("a", ""), task("b", "a")])).is_ok());
        assert!(error(&tasks([task("b", "a"), task("a", "")])).contains("earlier task"));
        assert!(error(&tasks([task("a", "a")])).contains("earlier task"));
    }
}
