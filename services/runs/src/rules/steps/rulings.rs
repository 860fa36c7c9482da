//! Builds the answers that a step can get.

use paddock_api::runs::{Decision, Ruling};
use paddock_trust::Reason;

pub fn proceed() -> Ruling {
    Ruling {
        decision: Decision::Proceed.into(),
        ..Ruling::default()
    }
}

/// The step needs a person's approval, because of `rule`.
pub fn confirm(rule: &str, message: impl Into<String>) -> Ruling {
    Ruling {
        decision: Decision::Confirm.into(),
        retryable: true,
        ..deny(Reason::ApprovalRequired, rule, message)
    }
}

pub fn deny(reason: Reason, rule: &str, message: impl Into<String>) -> Ruling {
    Ruling {
        decision: Decision::Deny.into(),
        reason: reason.to_string(),
        rule: rule.into(),
        message: message.into(),
        ..Ruling::default()
    }
}

/// A denial that the same step may get past later.
pub fn deny_for_now(reason: Reason, message: impl Into<String>) -> Ruling {
    Ruling {
        retryable: true,
        ..deny(reason, "", message)
    }
}

/// A key for `min_by_key`, by which deny beats confirm, and of equals the first is named.
pub fn strictest_first(ruling: &Ruling) -> bool {
    ruling.decision() != Decision::Deny
}
