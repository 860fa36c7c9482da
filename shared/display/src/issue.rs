//! Says what an issue is waiting for. The runs service decides that; this only puts it in words.

use paddock_api::runs::{Issue, NextStep, Situation, party::Who};
use prost_types::Timestamp;

use crate::amounts::plural;

/// Says what the issue is waiting for, or returns an empty string if it needs nothing.
///
/// `agent_name` turns an agent's id into its name.
pub fn waits_for(situation: &Situation, agent_name: impl Fn(&str) -> String) -> String {
    let issue = situation.issue.clone().unwrap_or_default();
    let agent = agent_name(responsible_agent_id(&issue));
    match situation.next_step() {
        NextStep::Unspecified | NextStep::NoneNeeded => String::new(),
        NextStep::Running => format!("{agent} is running"),
        NextStep::Queued => queued(situation, &agent),
        NextStep::Person => {
            let need = issue.handoff.unwrap_or_default().need();
            format!("waits for a person ({need})")
        }
        NextStep::Card => {
            let count = situation.pending_cards as u64;
            format!("waits for {}", plural(count, "card"))
        }
        NextStep::Blockers => {
            let count = situation.blockers.len() as u64 + situation.hidden_blockers as u64;
            format!("waits for {}", plural(count, "blocker"))
        }
        NextStep::Unassigned => "no agent has it".into(),
        NextStep::Stranded => "has no next step, and is about to be recovered".into(),
    }
}

/// Returns the agent that the issue was handed to, or else its assignee.
fn responsible_agent_id(issue: &Issue) -> &str {
    if let Some(handoff) = &issue.handoff
        && let Some(owner) = &handoff.owner
        && let Some(Who::AgentId(agent_id)) = &owner.who
    {
        return agent_id;
    }
    &issue.assignee_agent_id
}

fn queued(situation: &Situation, agent: &str) -> String {
    let reasons: Vec<_> = situation
        .wake_reasons()
        .map(|reason| reason.to_string())
        .collect();
    let mut text = format!("{agent} is queued ({})", reasons.join(", "));
    if let Some(time) = situation.rest_time {
        let whole_seconds = Timestamp { nanos: 0, ..time };
        text += &format!(", from {whole_seconds}");
    }
    text
}

/// Says that `count` more issues wait for a person than the inbox lists, if any do.
pub fn held_back(count: u32) -> Option<String> {
    if count == 0 {
        return None;
    }
    Some(format!(
        "Issues that also wait, and are not listed yet: {count}. One untrusted run or key has 100 \
         places here, and the next issue appears when you deal with one."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blockers_that_the_reader_cannot_see_are_counted() {
        let situation = Situation {
            next_step: NextStep::Blockers.into(),
            blockers: vec![Default::default()],
            hidden_blockers: 1,
            ..Situation::default()
        };
        assert_eq!(waits_for(&situation, str::to_owned), "waits for 2 blockers");
    }

    #[test]
    fn the_agent_that_an_issue_was_handed_to_is_named_before_its_assignee() {
        let mut issue = Issue {
            assignee_agent_id: "author".into(),
            ..Issue::default()
        };
        assert_eq!(responsible_agent_id(&issue), "author");

        let handoff = issue.handoff.get_or_insert_default();
        handoff.owner.get_or_insert_default().who = Some(Who::AgentId("helper".into()));
        assert_eq!(responsible_agent_id(&issue), "helper");
    }
}
