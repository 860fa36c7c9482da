//! Which payloads can be answered at all.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, field,
    interactions::{Choice, Judgement, Payload, payload::Kind},
};
use prost::Message;

const MAX_PAYLOAD: usize = 256 << 10;
pub const MAX_ITEMS: usize = 200;
const MAX_ID: usize = 128;

/// The name of the payload's kind.
pub fn check(payload: &Payload) -> Result<&'static str> {
    if payload.encoded_len() > MAX_PAYLOAD {
        return Err(Error::too_large("payload", MAX_PAYLOAD, "bytes"));
    }
    let kind = field::required("payload", payload.kind.as_ref())?;
    let prompt = match kind {
        Kind::RequestConfirmation(card) => &card.prompt,
        Kind::RequestCheckboxConfirmation(card) => {
            choices("options", &card.options)?;
            let most = if card.max_selected == 0 {
                card.options.len()
            } else {
                card.options.len().min(card.max_selected as usize)
            };
            if card.min_selected as usize > most {
                return Err(Error::invalid(
                    "min_selected",
                    "is more than can be selected",
                ));
            }
            &card.prompt
        }
        Kind::AskUserQuestions(card) => {
            ids(
                "questions",
                card.questions.iter().map(|question| &question.id),
            )?;
            for question in &card.questions {
                field::filled("questions.prompt", &question.prompt, MAX_PAYLOAD)?;
                if !(question.allow_free_text && question.options.is_empty()) {
                    choices("questions.options", &question.options)?;
                }
            }
            &card.prompt
        }
        Kind::RequestItemVerdicts(card) => {
            choices("items", &card.items)?;
            card.require_reason_on.iter().try_for_each(|number| {
                field::choice::<Judgement>("require_reason_on", *number).map(drop)
            })?;
            &card.prompt
        }
        Kind::SuggestTasks(card) => {
            ids("tasks", card.tasks.iter().map(|task| &task.id))?;
            for (position, task) in card.tasks.iter().enumerate() {
                field::line("tasks.title", &task.title, paddock_api::bounds::MAX_TITLE)?;
                field::text("tasks.description", &task.description, MAX_PAYLOAD)?;
                if !task.parent_id.is_empty()
                    && !card.tasks[..position]
                        .iter()
                        .any(|earlier| earlier.id == task.parent_id)
                {
                    return Err(Error::invalid(
                        "tasks.parent_id",
                        "must name an earlier task",
                    ));
                }
            }
            &card.prompt
        }
    };
    field::filled("prompt", prompt, MAX_PAYLOAD)?;
    Ok(kind.into())
}

fn choices(name: &str, choices: &[Choice]) -> Result<()> {
    ids(name, choices.iter().map(|choice| &choice.id))?;
    choices.iter().try_for_each(|choice| {
        field::filled(&format!("{name}.label"), &choice.label, MAX_PAYLOAD).map(drop)
    })
}

/// An id is plain, so that a person is shown it exactly as they must give it back.
fn ids<'a>(name: &str, ids: impl ExactSizeIterator<Item = &'a String>) -> Result<()> {
    field::count(name, ids.len(), MAX_ITEMS)?;
    let mut seen = BTreeSet::new();
    for id in ids {
        let is_plain = (1..=MAX_ID).contains(&id.len())
            && id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-/@".contains(c));
        if !is_plain || !seen.insert(id) {
            return Err(Error::invalid(
                name,
                "must each have an id of their own, of up to 128 letters, digits and `._-/@`",
            ));
        }
    }
    field::required(name, seen.first()).map(drop)
}
