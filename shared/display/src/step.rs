//! Says why a step came out as it did, and what it cost.

use paddock_api::{
    common::Actor,
    runs::{Ruling, Step, StepState, Usage},
};

use crate::amounts::{self, millis_between};

/// Lists what the step cost, including the time that it took.
pub fn cost(step: &Step) -> String {
    let usage = step.usage.map(|usage| Usage {
        steps: 0,
        time_millis: millis_between(step.start_time, step.end_time).max(1),
        ..usage
    });
    amounts::describe(usage)
}

/// Explains the decision on a step, and its outcome. `actor_name` says who someone is.
pub fn explain(step: &Step, actor_name: impl Fn(&Actor) -> String) -> String {
    let outcome = outcome(step, actor_name);
    match &step.held_for {
        Some(held) => format!(
            "held for a person by the rule `{}` ({}), then {outcome}",
            held.rule, held.message
        ),
        None => outcome,
    }
}

fn outcome(step: &Step, actor_name: impl Fn(&Actor) -> String) -> String {
    let ruling = step.ruling.clone().unwrap_or_default();
    let by_person = match &step.decided_by {
        Some(person) => format!(" by {}", actor_name(person)),
        None => String::new(),
    };
    let allowed = match step.held_for {
        Some(_) => format!("approved{by_person}"),
        None => "allowed".into(),
    };
    match step.state() {
        StepState::AwaitingApproval => format!("left waiting on card {}", step.card_id),
        StepState::Approved => format!("{allowed}, and not taken yet"),
        StepState::Running => format!("{allowed}, and still running"),
        StepState::Unknown => format!(
            "{allowed}; its outcome is unknown until `paddock step settle {}`",
            step.id
        ),
        StepState::Unfinished => format!(
            "{allowed}; its outcome was never reported, and it was charged {}",
            cost(step)
        ),
        state if let Some(person) = &step.settled_by => {
            let finding = match state {
                StepState::NotDone => "did not happen",
                _ => "happened",
            };
            let person = actor_name(person);
            format!("{allowed}; its outcome was unknown, and {person} said that it {finding}")
        }
        StepState::NotDone => format!("{allowed}; the gateway found that it did not happen"),
        StepState::Replayed => format!(
            "replayed from step {}, which had the same key",
            step.original_step_id
        ),
        StepState::Denied => format!(
            "denied{by_person} ({}): {}",
            reason_and_rule(&ruling),
            ruling.message
        ),
        StepState::Stopped => format!("stopped ({}): {}", ruling.stop_reason(), ruling.message),
        state => format!("{allowed}; it {state}, and cost {}", cost(step)),
    }
}

fn reason_and_rule(ruling: &Ruling) -> String {
    if ruling.rule.is_empty() {
        return ruling.reason.clone();
    }
    format!("{}, by the rule `{}`", ruling.reason, ruling.rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn person(id: &str) -> Option<Actor> {
        Some(Actor {
            id: id.into(),
            ..Actor::default()
        })
    }

    fn explained(step: &Step) -> String {
        explain(step, |actor| actor.id.clone())
    }

    #[test]
    fn a_denial_names_its_reason_and_rule() {
        let ruling = Ruling {
            reason: "guardrail".into(),
            rule: "no-force-push".into(),
            message: "it rewrites history".into(),
            ..Ruling::default()
        };
        let step = Step {
            state: StepState::Denied.into(),
            ruling: Some(ruling),
            ..Step::default()
        };
        assert_eq!(
            explained(&step),
            "denied (guardrail, by the rule `no-force-push`): it rewrites history"
        );
    }

    #[test]
    fn a_held_step_names_who_approved_it_and_who_settled_it() {
        let mut step = Step {
            state: StepState::NotDone.into(),
            decided_by: person("ann"),
            settled_by: person("bob"),
            ..Step::default()
        };
        let held = step.held_for.get_or_insert_default();
        held.rule = "mail".into();
        held.message = "it sends mail".into();
        assert_eq!(
            explained(&step),
            "held for a person by the rule `mail` (it sends mail), then approved by ann; its \
             outcome was unknown, and bob said that it did not happen"
        );
    }
}
