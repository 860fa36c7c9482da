//! The answer to a call.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Concern, GuardrailRule};

/// The most characters of a part that a finding quotes. The card shows the whole call besides.
const PART_CHARS: usize = 400;

/// Ordered from the most lenient to the strictest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString,
)]
/// Whether a call may go ahead. The variants are ordered from the most lenient to the strictest.
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Allow,
    /// A person has to agree first.
    Confirm,
    /// Only an operator's rule denies.
    Deny,
}

/// The decision on a call, and the reason for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub decision: Decision,
    /// The first of the strictest findings. Absent exactly when the call is allowed.
    pub finding: Option<Finding>,
    /// False when paths were judged as written, because the caller cannot see the file system.
    pub followed_links: bool,
}

/// Why a call is held. `rule` and `reason` never hold text of the call, so they may be audited.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// The id of a [`Concern`], or the name of an operator's rule.
    pub rule: String,
    pub reason: String,
    /// The offending simple command or path. This is a payload, meant for the card only.
    pub part: String,
}

impl Finding {
    pub(crate) fn built_in(concern: Concern, part: &str) -> Self {
        Self::new(concern.id(), concern.reason(), part)
    }

    pub(crate) fn by_operator(rule: &GuardrailRule, part: &str) -> Self {
        let reason = rule.reason.as_deref();
        Self::new(
            &rule.name,
            reason.unwrap_or("matches an operator's rule"),
            part,
        )
    }

    fn new(rule: &str, reason: &str, part: &str) -> Self {
        let part = match part.char_indices().nth(PART_CHARS) {
            Some((end, _)) => format!("{}…", &part[..end]),
            None => part.to_owned(),
        };
        Self {
            rule: rule.to_owned(),
            reason: reason.to_owned(),
            part,
        }
    }
}
