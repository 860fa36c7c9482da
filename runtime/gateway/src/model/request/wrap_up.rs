//! Tells a coding agent that its budget or its time is nearly gone, while it can still report.
//!
//! The gateway adds a note to the agent's next request, which works for every agent and needs no
//! hook. The agent does not know of the note and never sends it back. So the gateway puts it in the
//! same place in each later request, which keeps the provider's cache and signatures valid.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use paddock_api::runs::Usage;
use serde_json::{Value, json};

use super::input_bound::digest_of_item;
use crate::model::{endpoint::Format, features::walk::JsonObject};

const NOTE: &str = "\
    Note from Paddock, which runs this session: this run is close to the end of its budget or its \
    time, and will be stopped within a few turns. Stop investigating. Report now, in the way that \
    you were told to, with what you have found so far, and say what you did not get to check.";

/// An agent needs one turn to report and one to end. The third allows for a growing conversation.
const SPARE_TURNS: u32 = 3;
/// A turn is a model call and the tool calls that follow it.
const SPARE_STEPS: u64 = 8;
/// However small the turns have been, the last tenth of a budget is spare.
const SPARE_SHARE: u64 = 10;
/// The last fifth of the time is spare, but no more than this unless the turns are slow.
const MAX_SPARE_TIME: Duration = Duration::from_secs(5 * 60);
/// The most conversations of one run that get the note.
const MAX_NOTES: usize = 64;

/// Decides when one run's agent is told, and remembers where.
pub struct WrapUp {
    /// When the run will be stopped. An agent is told nothing if this is `None`.
    deadline: Option<Instant>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What was unspent at the first call.
    whole_budget: Option<Usage>,
    is_budget_low: bool,
    spare_time: Duration,
    notes: Vec<NotePlace>,
}

/// The item of a conversation that a note follows.
struct NotePlace {
    index: usize,
    digest: [u8; 32],
}

/// What one call has shown about the run's budget.
pub struct CallCost {
    /// What the budgets had not spent before the call.
    pub unspent: Usage,
    pub charged: Usage,
    /// The least with which such a call can be made.
    pub least: Usage,
    pub duration: Duration,
}

impl WrapUp {
    pub fn new(deadline: Option<Instant>) -> Self {
        let time = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let state = State {
            spare_time: (time.unwrap_or_default() / 5).min(MAX_SPARE_TIME),
            ..State::default()
        };
        Self {
            deadline,
            state: Mutex::new(state),
        }
    }

    /// Works out from a finished call whether the next one should carry the note.
    pub fn observe(&self, call: &CallCost) {
        let mut state = self.lock();
        let whole = *state.whole_budget.get_or_insert(call.unspent);
        let is_low = |amount: fn(&Usage) -> u64| {
            let left = amount(&call.unspent).saturating_sub(amount(&call.charged));
            let for_turns = amount(&call.charged).saturating_mul(SPARE_TURNS.into());
            let spare = for_turns.max(amount(&whole) / SPARE_SHARE);
            left < amount(&call.least).saturating_add(spare)
        };
        state.is_budget_low |= is_low(|usage| usage.tokens)
            || is_low(|usage| usage.money_micros)
            || call.unspent.steps <= SPARE_STEPS;
        let for_turns = call.duration.saturating_mul(SPARE_TURNS);
        state.spare_time = state.spare_time.max(for_turns);
    }

    /// Puts back the note that this conversation has had, or adds it if it is due.
    pub(super) fn add_notes(&self, format: Format, request: &mut JsonObject) {
        let Some(deadline) = self.deadline else {
            return;
        };
        // A call with no tools is an agent's own housekeeping, and could not report.
        let has_tools = request.contains_key("tools") || request.contains_key("toolConfig");
        let Some(Value::Array(items)) = request.get_mut(format.conversation_field()) else {
            return;
        };
        let mut state = self.lock();
        let is_here =
            |note: &&NotePlace| items.get(note.index).and_then(digest_of_item) == Some(note.digest);
        if let Some(note) = state.notes.iter().find(is_here) {
            return insert_note(format, items, note.index);
        }

        let is_due = state.is_budget_low || Instant::now() + state.spare_time >= deadline;
        let can_report = has_tools || format == Format::Responses;
        if is_due
            && can_report
            && state.notes.len() < MAX_NOTES
            && let Some(index) = place_for_note(format, items)
            && let Some(digest) = digest_of_item(&items[index])
        {
            state.notes.push(NotePlace { index, digest });
            insert_note(format, items, index);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn place_for_note(format: Format, items: &[Value]) -> Option<usize> {
    match format {
        Format::Chat | Format::Responses => items.len().checked_sub(1),
        _ => items.iter().rposition(|item| item["role"] == "user"),
    }
}

/// Adds the note after the item at `index`. Where turns must alternate, it goes inside that item.
fn insert_note(format: Format, items: &mut Vec<Value>, index: usize) {
    let (key, block) = match format {
        Format::Chat | Format::Responses => {
            return items.insert(index + 1, json!({"role": "user", "content": NOTE}));
        }
        Format::Messages => ("content", json!({"type": "text", "text": NOTE})),
        Format::Converse => ("content", json!({"text": NOTE})),
        Format::Gemini => ("parts", json!({"text": NOTE})),
    };
    match items[index].get_mut(key) {
        Some(Value::Array(blocks)) => blocks.push(block),
        Some(text @ Value::String(_)) => {
            *text = json!([{"type": "text", "text": text.take()}, block]);
        }
        _ => {}
    }
}
