//! An operator's rule, as written in an `apply` file.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::{Concern, Decision};

/// An operator's rule that allows, holds or denies a command or a path.
///
/// Fields are plain text, so that a rule can be stored and sent as written. Call
/// [`GuardrailRule::check`] before accepting one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuardrailRule {
    /// Goes into findings and audit records.
    pub name: String,
    /// `allow`, `confirm` or `deny`.
    pub decision: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A program and the words that follow it, with `*` globs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// A glob: absolute, under `~`, or relative to the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// With `path`: `read`, `write` or both, which is the default. Deleting is writing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub access: Vec<String>,
}

/// Why a rule is invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("a guardrail rule needs a `name`")]
    NoName,
    #[error("`{0}` is the id of a built-in rule; choose another name")]
    ReservedName(String),
    #[error("`decision` must be `allow`, `confirm` or `deny`, not `{0}`")]
    Decision(String),
    #[error("a guardrail rule needs exactly one of `command` and `path`")]
    Subject,
    #[error("`{0}` is empty")]
    Empty(&'static str),
    #[error(
        "`command` matches one simple command and cannot hold `{0}`; write a rule for each part"
    )]
    Compound(String),
    #[error(
        "`path` cannot hold `..`; start it with `/` or `~` to name a place outside the workspace"
    )]
    ParentInPath,
    #[error("`access` goes with `path`, not with `command`")]
    AccessWithCommand,
    #[error("`access` takes `read` and `write`, not `{0}`")]
    Access(String),
}

impl GuardrailRule {
    /// Validates the rule, and returns its first error.
    pub fn check(&self) -> Result<(), RuleError> {
        if self.name.trim().is_empty() {
            return Err(RuleError::NoName);
        }
        if Concern::iter().any(|concern| concern.id() == self.name) {
            return Err(RuleError::ReservedName(self.name.clone()));
        }
        if self.decision.parse::<Decision>().is_err() {
            return Err(RuleError::Decision(self.decision.clone()));
        }
        match (&self.command, &self.path) {
            (Some(command), None) => self.check_command(command),
            (None, Some(path)) => self.check_path(path),
            _ => Err(RuleError::Subject),
        }
    }

    fn check_command(&self, command: &str) -> Result<(), RuleError> {
        if command.trim().is_empty() {
            return Err(RuleError::Empty("command"));
        }
        if !self.access.is_empty() {
            return Err(RuleError::AccessWithCommand);
        }
        for word in command.split_whitespace() {
            if matches!(word, "|" | "||" | "&&" | ";" | "&" | ">" | ">>" | "<") {
                return Err(RuleError::Compound(word.to_owned()));
            }
        }
        Ok(())
    }

    fn check_path(&self, path: &str) -> Result<(), RuleError> {
        if path.trim().is_empty() {
            return Err(RuleError::Empty("path"));
        }
        if path.split('/').any(|name| name == "..") {
            return Err(RuleError::ParentInPath);
        }
        for access in &self.access {
            if !matches!(access.as_str(), "read" | "write") {
                return Err(RuleError::Access(access.clone()));
            }
        }
        Ok(())
    }
}
