//! What a person can do about an issue that Paddock has handed to them.

use paddock_api::runs::Need;

pub fn remedy(need: Need) -> &'static str {
    match need {
        Need::Stranded => {
            "Its agent twice ended with nothing to wait for. \
             Read its log, then comment, reassign it or cancel it."
        }
        Need::NoProgress => {
            "Its agent keeps being woken, and gets no further. \
             Read its log, then wake it or cancel it."
        }
        Need::RunFailed => {
            "Every attempt at it failed. Read the last one's log, fix the cause, and wake it."
        }
        Need::AdmissionRefused => {
            "Its agent cannot be run on it. \
             `paddock issue why` lists the faults; fix them, and wake it."
        }
        Need::Budget => "A budget has no room for it. Raise the budget, and wake it.",
        Need::RunCancelled => "Its run was cancelled. Wake it, reassign it or cancel it.",
        Need::Unclaimed => {
            "Nothing has taken its run. \
             Start a `paddock runner` that has its repository, and give its agent a command."
        }
        Need::BlockerStalled => {
            "What it waits for was cancelled, or is nobody's. \
             Reopen or assign that, or remove it as a blocker."
        }
        Need::Unspecified | Need::Unblock | Need::Review => "",
    }
}
