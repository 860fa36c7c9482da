//! The sentence about a run's set-up.

use paddock_api::runs::{SetupResult, SetupState};

/// Says how a set-up went. The reason for a failure can hold an outsider's text.
pub fn summary(result: &SetupResult) -> String {
    let on_base = match result.on_base() {
        SetupState::Cached => Some("from the cache"),
        SetupState::Ran => Some("ran on the base"),
        SetupState::Failed => Some("failed on the base"),
        SetupState::Unspecified => None,
    };
    let on_change = match result.on_change() {
        SetupState::Ran | SetupState::Cached => Some("ran on the change"),
        SetupState::Failed => Some("failed on the change"),
        SetupState::Unspecified => None,
    };
    let parts: Vec<_> = on_base.into_iter().chain(on_change).collect();
    let seconds = result.millis as f64 / 1_000.0;
    let mut text = format!("{}, in {seconds:.1} s", parts.join(", then "));
    if !result.failure.is_empty() {
        text += &format!(
            ": {}. The tests may not have been able to run",
            result.failure
        );
    }
    text
}
