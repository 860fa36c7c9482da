//! A run's timeline: its steps and its audited calls, in the order in which they happened.
//!
//! `paddock explain` prints it as text, and the console draws it on the run's page.

use paddock_api::{
    Time,
    common::{Actor, AuditRecord},
    runs::{Run, Step},
};
use paddock_trust::Reason;
use prost_types::Timestamp;

use crate::{amounts::millis_between, step};

/// The actions of the calls that take a step. If they are allowed, the step's record covers them.
const STEP_ACTIONS: [&str; 2] = ["step.take", "card.open_step"];

/// One entry in a run's timeline.
pub struct TimelineEvent<'a> {
    /// When it first happened, in milliseconds after the run started.
    pub offset_millis: u64,
    pub source: EventSource<'a>,
    /// What was decided, and why.
    pub text: String,
    /// How many times in a row it happened.
    pub count: usize,
}

/// The record that an event comes from.
#[derive(Clone, Copy)]
pub enum EventSource<'a> {
    /// A step, and its position among the steps that were given, counting from 1.
    Step {
        number: usize,
        step: &'a Step,
    },
    Call(&'a AuditRecord),
}

/// How a timeline shows consecutive steps that look the same. Such calls are always merged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RepeatedSteps {
    ListEach,
    Merge,
}

/// Builds the timeline of `run`.
///
/// `steps` has the oldest first, and `calls` should be filtered by [`adds_to_steps`]. `actor_name`
/// says who someone is.
pub fn events<'a>(
    run: &Run,
    steps: &'a [Step],
    calls: &'a [AuditRecord],
    repeated_steps: RepeatedSteps,
    actor_name: impl Fn(&Actor) -> String,
) -> Vec<TimelineEvent<'a>> {
    let mut sources = Vec::new();
    for (number, step) in (1..).zip(steps) {
        sources.push(EventSource::Step { number, step });
    }
    sources.extend(calls.iter().map(EventSource::Call));
    // The sort is stable, so a step comes before a call that was made at the same time.
    sources.sort_by_key(|source| source.time().map(Time::from));

    let mut events: Vec<TimelineEvent> = Vec::new();
    for source in sources {
        let text = match source {
            EventSource::Step { step, .. } => step::explain(step, &actor_name),
            EventSource::Call(call) => explain_call(call),
        };
        let event = TimelineEvent {
            offset_millis: millis_between(run.start_time, source.time()),
            source,
            text,
            count: 1,
        };
        match events.last_mut() {
            Some(previous) if event.repeats(previous, repeated_steps) => previous.count += 1,
            _ => events.push(event),
        }
    }
    events
}

/// Returns whether a call says anything that its run's steps, and its other calls, do not.
pub fn adds_to_steps(call: &AuditRecord) -> bool {
    if call.step.is_some() {
        return false;
    }
    if !call.allowed {
        return true;
    }
    let takes_a_step = STEP_ACTIONS.contains(&call.action.as_str());
    // A call that runs passed on is recorded a second time, by the next service.
    let is_second_record = call.via == "runs";
    !takes_a_step && !is_second_record
}

impl EventSource<'_> {
    fn time(self) -> Option<Timestamp> {
        match self {
            Self::Step { step, .. } => step.create_time,
            Self::Call(call) => call.time,
        }
    }
}

impl TimelineEvent<'_> {
    fn repeats(&self, previous: &Self, repeated_steps: RepeatedSteps) -> bool {
        if self.text != previous.text {
            return false;
        }
        match (self.source, previous.source) {
            (EventSource::Call(_), EventSource::Call(_)) => true,
            (EventSource::Step { step, .. }, EventSource::Step { step: earlier, .. }) => {
                repeated_steps == RepeatedSteps::Merge && look_the_same(step, earlier)
            }
            _ => false,
        }
    }
}

/// Compares the parts of two steps that are shown beside their explanations.
fn look_the_same(a: &Step, b: &Step) -> bool {
    a.tool == b.tool && a.state == b.state && a.card_id == b.card_id && a.intent == b.intent
}

/// Says who allowed or refused a call, and why.
fn explain_call(call: &AuditRecord) -> String {
    let action = &call.action;
    let rules = if call.source.is_empty() {
        "the built-in rules".into()
    } else {
        format!("the policy of {}", call.source)
    };
    let Ok(reason) = call.reason.parse::<Reason>() else {
        return format!("call {action}: allowed by {rules}");
    };
    let refused_by = if call.method.ends_with("/RecordRefusal") {
        "the gateway"
    } else {
        &rules
    };
    let meaning = reason.meaning();
    format!("call {action}: refused ({reason}) by {refused_by}: {meaning}")
}

#[cfg(test)]
mod tests {
    use paddock_api::{common::Text, runs::StepState};

    use super::*;

    const START: i64 = 1_800_000_000;

    fn at(seconds: i64) -> Option<Timestamp> {
        Some(Timestamp {
            seconds: START + seconds,
            nanos: 0,
        })
    }

    fn step(tool: &str, seconds: i64) -> Step {
        let tool = Text {
            text: tool.into(),
            ..Text::default()
        };
        Step {
            tool: Some(tool),
            state: StepState::Running.into(),
            create_time: at(seconds),
            ..Step::default()
        }
    }

    fn allowed_call(action: &str, seconds: i64) -> AuditRecord {
        AuditRecord {
            action: action.into(),
            allowed: true,
            time: at(seconds),
            ..AuditRecord::default()
        }
    }

    fn refused_call(action: &str, reason: Reason) -> AuditRecord {
        AuditRecord {
            action: action.into(),
            reason: reason.to_string(),
            ..AuditRecord::default()
        }
    }

    /// Builds a timeline, and writes each event as "OFFSET SOURCE xCOUNT".
    fn outline(steps: &[Step], calls: &[AuditRecord], repeated: RepeatedSteps) -> Vec<String> {
        let run = Run {
            start_time: at(0),
            ..Run::default()
        };
        let mut lines = Vec::new();
        for event in events(&run, steps, calls, repeated, |actor| actor.id.clone()) {
            let source = match event.source {
                EventSource::Step { number, .. } => format!("step {number}"),
                EventSource::Call(call) => call.action.clone(),
            };
            lines.push(format!("{} {source} x{}", event.offset_millis, event.count));
        }
        lines
    }

    #[test]
    fn steps_and_calls_are_ordered_by_time_and_a_step_wins_a_tie() {
        let steps = [step("shell", 1), step("read", 3)];
        let calls = [allowed_call("late", 3), allowed_call("early", 2)];
        assert_eq!(
            outline(&steps, &calls, RepeatedSteps::ListEach),
            [
                "1000 step 1 x1",
                "2000 early x1",
                "3000 step 2 x1",
                "3000 late x1"
            ]
        );
    }

    #[test]
    fn only_consecutive_calls_are_merged_and_they_keep_the_first_time() {
        let calls = [1, 2, 4].map(|seconds| allowed_call("read", seconds));
        assert_eq!(
            outline(&[step("shell", 3)], &calls, RepeatedSteps::ListEach),
            ["1000 read x2", "3000 step 1 x1", "4000 read x1"]
        );
    }

    #[test]
    fn steps_are_merged_only_on_request_and_only_if_they_look_the_same() {
        let steps = [step("shell", 1), step("shell", 2), step("read", 3)];
        assert_eq!(
            outline(&steps, &[], RepeatedSteps::Merge),
            ["1000 step 1 x2", "3000 step 3 x1"]
        );
        assert_eq!(outline(&steps, &[], RepeatedSteps::ListEach).len(), 3);
    }

    #[test]
    fn a_call_names_who_decided_it() {
        let mut allowed = allowed_call("issue.read", 0);
        allowed.source = "agent a".into();
        assert_eq!(
            explain_call(&allowed),
            "call issue.read: allowed by the policy of agent a"
        );

        let mut refused = refused_call("egress", Reason::EgressNotListed);
        let meaning = Reason::EgressNotListed.meaning();
        assert_eq!(
            explain_call(&refused),
            format!("call egress: refused (egress_not_listed) by the built-in rules: {meaning}")
        );
        refused.method = "/paddock.runs.v1.StepService/RecordRefusal".into();
        assert_eq!(
            explain_call(&refused),
            format!("call egress: refused (egress_not_listed) by the gateway: {meaning}")
        );
    }

    #[test]
    fn a_call_that_a_step_or_another_record_covers_is_left_out() {
        let mut passed_on = allowed_call("issue.read", 0);
        assert!(adds_to_steps(&passed_on));
        passed_on.via = "runs".into();
        assert!(!adds_to_steps(&passed_on));

        assert!(!adds_to_steps(&allowed_call("step.take", 0)));
        let mut refused = refused_call("step.take", Reason::RunEnded);
        assert!(adds_to_steps(&refused));
        refused.step = Some(Default::default());
        assert!(!adds_to_steps(&refused));
    }
}
