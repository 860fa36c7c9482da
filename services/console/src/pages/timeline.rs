//! A run's steps, and the calls that it was refused, in the order of their times.

use maud::{Markup, html};
use paddock_api::{
    Time,
    common::AuditRecord,
    runs::{Run, Step, StepState},
};
use paddock_display::run::{call_story, millis, why};

use crate::{
    parts::{action, line, sentence, spaced},
    visit::Visit,
};

fn step(visit: &Visit, step: &Step) -> (&'static str, Markup) {
    let tone = match step.state() {
        StepState::Succeeded | StepState::Replayed => "good",
        StepState::Running | StepState::Approved => "busy",
        StepState::Denied | StepState::Stopped | StepState::Failed => "bad",
        _ => "warn",
    };
    let settle = |verb, label| {
        action(
            &visit.path,
            &[("do", verb), ("step", &step.id)],
            label,
            None,
        )
    };
    let content = html! {
        p { code.name { (line(&step.tool)) } " " span.tag.(tone) { (spaced(step.state())) } @if !step.card_id.is_empty() { " " a href={ "/cards/" (step.card_id) } { "Its card" } } }
        p.quiet { (sentence(&why(step, |actor| visit.names.actor(actor)))) }
        @if step.intent.is_some() { p { span.quiet { "Its stated reason: " } (line(&step.intent)) } }
        @if step.state() == StepState::Unknown && visit.may_approve() { div.buttons { (settle("happened", "It happened")) (settle("not_done", "It did not happen")) } }
    };
    (tone, content)
}

pub fn draw(visit: &Visit, run: &Run, steps: &[Step], refused: &[AuditRecord]) -> Markup {
    let calls =
        refused.iter().map(|call| (call.time, ("bad", html! { p { (sentence(&call_story(call).replace(&run.agent_id, &visit.names.of(&run.agent_id)))) } })));
    let mut events: Vec<_> = steps
        .iter()
        .map(|own| (own.create_time, step(visit, own)))
        .chain(calls)
        .collect();
    events.sort_by_key(|(time, _)| time.map(Time::from));
    html! {
        @if events.is_empty() { p.quiet { "It has put no step to the gate, and nothing was refused." } } @else {
            ol.timeline {
                @for same in events.chunk_by(|a, b| a.1.1.0 == b.1.1.0) {
                    @let (time, (tone, content)) = &same[0];
                    @let at = millis(run.start_time, *time) / 1_000;
                    li.(tone) { span.at { (format!("{}:{:02}", at / 60, at % 60)) } div { (content) @if same.len() > 1 { p.quiet { (same.len()) " times" } } } }
                }
            }
        }
    }
}
