//! What the hook answers, and how that is printed for a coding agent.

use serde_json::{Value, json};

use super::HookMode;
use crate::{CodingAgent, profile::Prompting};

/// The hook's answer to one event. Each objection holds its reason.
pub enum Answer {
    /// The call may go on, if the agent's own rules allow it.
    NoObjection,
    /// The agent should ask its user. An agent that cannot ask is told to deny.
    Ask(String),
    Deny(String),
    /// The call is denied, and the agent should end.
    Stop(String),
}

impl Answer {
    /// Turns a question into a denial if nobody is there to answer it.
    pub fn in_mode(self, mode: HookMode) -> Self {
        match self {
            Self::Ask(reason) if mode == HookMode::Unattended => Self::Deny(reason),
            answer => answer,
        }
    }
}

/// An answer that holds a call back, ready for a profile to format.
pub(crate) struct Objection {
    /// `ask` or `deny`.
    pub decision: &'static str,
    pub reason: String,
    /// Whether the agent should also end.
    pub stops_agent: bool,
}

impl Objection {
    /// The objection in the format that most coding agents share.
    pub fn as_permission_decision(&self) -> Value {
        json!({
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": self.decision,
                "permissionDecisionReason": self.reason,
            },
        })
    }

    /// Adds the fields that end the agent to `output`, if it should end.
    pub fn with_stop_fields(&self, mut output: Value) -> Value {
        if self.stops_agent {
            output["continue"] = false.into();
            output["stopReason"] = self.reason.clone().into();
        }
        output
    }
}

impl CodingAgent {
    /// Whether the hook can have it ask its user.
    pub(crate) fn can_ask(self) -> bool {
        self.profile.hooks.prompting != Prompting::Never
    }

    /// Returns what the hook prints for `answer`, if anything.
    pub fn write_answer(self, answer: &Answer) -> Option<Value> {
        let format_answer = self.profile.hooks.format_answer;
        let (decision, reason) = match answer {
            Answer::NoObjection => return format_answer(None),
            Answer::Ask(reason) if self.can_ask() => ("ask", reason),
            Answer::Ask(reason) | Answer::Deny(reason) | Answer::Stop(reason) => ("deny", reason),
        };
        format_answer(Some(&Objection {
            decision,
            reason: format!("paddock: {reason}"),
            stops_agent: matches!(answer, Answer::Stop(_)),
        }))
    }
}
