//! Paddock's hook, which a coding agent runs before and after each tool call.
//!
//! The hook reads an [`Event`], decides on an [`Answer`], and prints that in the agent's format.
//! In a run the step gate decides ([`ask_gate`]). Anywhere else guardrails do ([`judge_locally`]).

mod answer;
mod event;
mod gate;
mod guardrails;
mod install;
mod json_settings;

use aws_lc_rs::digest::{SHA256, digest};

pub use self::{
    answer::Answer,
    event::{Call, Event},
    gate::ask_gate,
    guardrails::judge_locally,
    install::{HookCommand, ReadFile, SettingsFile, plan_changes},
};
pub(crate) use self::{
    answer::Objection,
    install::{HookEdit, cannot_edit},
    json_settings::{EditedHooks, HOOK_TIMEOUT_SECONDS, JsonHooks, blocking_handler},
};
pub use crate::tools::Use;

/// What the hook does with a call that needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookMode {
    /// It asks, or waits for the answer to a card.
    Attended,
    /// It denies the call.
    Unattended,
}

/// The SHA-256 digest of `text`, in hexadecimal.
pub(crate) fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
