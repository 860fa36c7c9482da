//! Small coloured labels for states, verdicts and presets.

use std::fmt::Display;

use maud::{Markup, html};
use paddock_api::{
    common::Preset,
    runs::{Run, RunStatus, StopReason, Verdict},
};
use paddock_trust::Reason;

use super::text::with_spaces;

/// The colour of a tag, a note or a bar. It displays as its CSS class.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Busy,
    Warn,
    Bad,
}

pub fn tag(tone: Tone, label: impl Display) -> Markup {
    html! { span.tag.(tone) { (with_spaces(label)) } }
}

pub fn verdict_tag(verdict: Verdict) -> Markup {
    match verdict {
        Verdict::Unspecified => html! {},
        Verdict::Approve => tag(Tone::Good, verdict),
        Verdict::Reject => tag(Tone::Bad, verdict),
        _ => tag(Tone::Warn, verdict),
    }
}

pub fn run_state_tag(run: &Run) -> Markup {
    let status = run.status();
    match status {
        RunStatus::Running if run.halt() != StopReason::Unspecified => tag(Tone::Warn, "halted"),
        RunStatus::Running => tag(Tone::Busy, status),
        RunStatus::Succeeded => tag(Tone::Good, status),
        RunStatus::Failed | RunStatus::TimedOut => tag(Tone::Bad, status),
        _ => tag(Tone::Plain, status),
    }
}

/// Renders a preset, spelt as it is in configuration.
pub fn preset_tag(preset: Preset) -> Markup {
    match preset {
        Preset::Unspecified => html! {},
        Preset::Standard => html! { span.tag.plain { (preset) } },
        Preset::LowTrustReview => html! { span.tag.busy title="Contained" { (preset) } },
    }
}

/// Renders a preset, and says so if the run is `tainted`.
pub fn trust_tags(preset: Preset, tainted: bool) -> Markup {
    html! {
        (preset_tag(preset))
        @if tainted { " " (tag(Tone::Warn, "tainted")) }
    }
}

/// Renders a recorded decision, with its `reason` if it was a refusal.
pub fn decision_tag(allowed: bool, reason: &str) -> Markup {
    if allowed {
        tag(Tone::Good, "allowed")
    } else if matches!(reason.parse(), Ok(Reason::ApprovalRequired)) {
        tag(Tone::Warn, "held for a person")
    } else {
        html! { (tag(Tone::Bad, "refused")) " " code { (reason) } }
    }
}
