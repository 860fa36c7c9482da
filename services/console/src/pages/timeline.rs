//! Renders a run's timeline, which [`paddock_display::timeline`] builds.

use maud::{Markup, html};
use paddock_api::{
    common::AuditRecord,
    runs::{Run, Step, StepState},
};
use paddock_display::timeline::{self, EventSource, RepeatedSteps, TimelineEvent};

use super::run_actions;
use crate::{
    context::PageContext,
    widgets::{
        tags::{Tone, tag},
        text::{sentence, stamped_inline},
    },
};

/// Renders the run's `steps`, oldest first, among the calls that it was `refused`.
pub fn render(ctx: &PageContext, run: &Run, steps: &[Step], refused: &[AuditRecord]) -> Markup {
    let events = timeline::events(run, steps, refused, RepeatedSteps::Merge, |actor| {
        ctx.names.actor(actor)
    });
    html! {
        @if events.is_empty() {
            p.quiet { "It has put no step to the gate, and nothing was refused." }
        } @else {
            ol.timeline {
                @for event in &events { (item(ctx, run, event)) }
            }
        }
    }
}

fn item(ctx: &PageContext, run: &Run, event: &TimelineEvent<'_>) -> Markup {
    let tone = match event.source {
        EventSource::Step { step, .. } => tone_of(step),
        EventSource::Call(_) => Tone::Bad,
    };
    let seconds = event.offset_millis / 1_000;
    let offset = format!("{}:{:02}", seconds / 60, seconds % 60);
    html! {
        li.(tone) {
            span.at { (offset) }
            div {
                @match event.source {
                    EventSource::Step { step, .. } => (step_details(ctx, step, &event.text)),
                    EventSource::Call(_) => (call_details(ctx, run, &event.text)),
                }
                @if event.count > 1 { p.quiet { (event.count) " times" } }
            }
        }
    }
}

fn tone_of(step: &Step) -> Tone {
    match step.state() {
        StepState::Succeeded | StepState::Replayed => Tone::Good,
        StepState::Running | StepState::Approved => Tone::Busy,
        StepState::Denied | StepState::Stopped | StepState::Failed => Tone::Bad,
        _ => Tone::Warn,
    }
}

fn step_details(ctx: &PageContext, step: &Step, explanation: &str) -> Markup {
    html! {
        p {
            code.name { (stamped_inline(&step.tool)) }
            " " (tag(tone_of(step), step.state()))
            @if !step.card_id.is_empty() {
                " " a href={ "/cards/" (step.card_id) } { "Its card" }
            }
        }
        p.quiet { (sentence(explanation)) }
        @if step.intent.is_some() {
            p { span.quiet { "Its stated reason: " } (stamped_inline(&step.intent)) }
        }
        @if step.state() == StepState::Unknown && ctx.may_approve() {
            (run_actions::settle_buttons(ctx, step))
        }
    }
}

fn call_details(ctx: &PageContext, run: &Run, explanation: &str) -> Markup {
    // A call that the agent's own policy refused has the agent's id as its source.
    let explanation = explanation.replace(&run.agent_id, &ctx.names.of(&run.agent_id));
    html! { p { (sentence(&explanation)) } }
}
