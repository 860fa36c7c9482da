//! What an issue is waiting for.

use paddock_api::runs::{NextStep, Situation, party::Who};

/// `name` gives an agent's name. It is empty for an issue that needs nothing.
pub fn waits_for(situation: &Situation, name: impl Fn(&str) -> String) -> String {
    let issue = situation.issue.clone().unwrap_or_default();
    let handoff = issue.handoff.clone().unwrap_or_default();
    let agent = match handoff.owner.as_ref().and_then(|owner| owner.who.as_ref()) {
        Some(Who::AgentId(helper)) => name(helper),
        _ => name(&issue.assignee_agent_id),
    };
    let counted = |count: usize, thing: &str| {
        format!(
            "waits for {count} {thing}{}",
            if count == 1 { "" } else { "s" }
        )
    };
    match situation.next_step() {
        NextStep::Unspecified | NextStep::NoneNeeded => String::new(),
        NextStep::Running => format!("{agent} is running"),
        NextStep::Queued => {
            let reasons: Vec<_> = situation
                .wake_reasons()
                .map(|reason| reason.to_string())
                .collect();
            let rest = situation
                .rest_time
                .map(|time| format!(", from {}", prost_types::Timestamp { nanos: 0, ..time }))
                .unwrap_or_default();
            format!("{agent} is queued ({}){rest}", reasons.join(", "))
        }
        NextStep::Person => format!("waits for a person ({})", handoff.need()),
        NextStep::Card => counted(situation.pending_cards as usize, "card"),
        NextStep::Blockers => counted(
            situation.blockers.len() + situation.hidden_blockers as usize,
            "blocker",
        ),
        NextStep::Unassigned => "no agent has it".into(),
        NextStep::Stranded => "has no next step, and is about to be recovered".into(),
    }
}

/// Says that `count` more issues wait for a person than the inbox lists, if any do.
pub fn held_back(count: u32) -> Option<String> {
    let why = "One untrusted run or key has 100 places here, and the next issue appears when you deal with one.";
    (count > 0).then(|| format!("Issues that also wait, and are not listed yet: {count}. {why}"))
}
