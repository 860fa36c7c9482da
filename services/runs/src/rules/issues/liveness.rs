//! Decides what to do so that an issue has a next step, or a person who has been told.

use std::time::Duration;

use paddock_api::{
    Result, Time,
    runs::{Need, NextStep},
};
use paddock_trust::AgentId;

use super::{issue::Issue, situation::Situation, throttle::UNTIL_A_PERSON_ACTS};

/// How long a run may be ready while no run of its agent is running.
pub const UNCLAIMED_AFTER: Duration = Duration::from_secs(60 * 60);

/// What the sweep must do about an issue.
#[derive(Debug, PartialEq, Eq)]
pub enum LivenessAction {
    Nothing,
    /// Hand the issue to a person if nothing takes the agent's run in time.
    WatchQueue {
        agent: AgentId,
        ready_since: Time,
    },
    /// Wake the agent once more.
    Recover(AgentId),
    Escalate(Need),
}

/// Brings the issue's status up to date with its situation, and says what else it needs.
pub fn apply(issue: &mut Issue, situation: &Situation) -> Result<LivenessAction> {
    if situation.has_moving_blocker() {
        issue.note_blocker_moving();
    }
    issue.drop_status_without_reason(situation.pending());

    let is_throttled =
        issue.rest_until == UNTIL_A_PERSON_ACTS && !situation.queued.ready.is_empty();
    match situation.next_step(issue) {
        NextStep::NoneNeeded | NextStep::Running | NextStep::Person => Ok(LivenessAction::Nothing),
        NextStep::Queued => Ok(when_queued(issue, situation)),
        _ if is_throttled => Ok(LivenessAction::Escalate(Need::NoProgress)),
        NextStep::Stranded => when_stranded(issue, situation),
        _ => Ok(LivenessAction::Nothing),
    }
}

fn when_queued(issue: &Issue, situation: &Situation) -> LivenessAction {
    match situation.queued.ready.first() {
        Some(queued) if !issue.is_for_person() => LivenessAction::WatchQueue {
            agent: queued.agent,
            ready_since: queued.created.max(issue.rest_until).max(issue.updated),
        },
        _ => LivenessAction::Nothing,
    }
}

fn when_stranded(issue: &mut Issue, situation: &Situation) -> Result<LivenessAction> {
    if !situation.blockers.is_empty() {
        return Ok(LivenessAction::Escalate(Need::BlockerStalled));
    }
    if issue.borrowed && issue.helper().is_none() {
        issue.assign(None)?;
        return Ok(LivenessAction::Nothing);
    }
    match issue.acting_agent() {
        Some(agent) if !issue.details.throttle.recovered => {
            issue.details.throttle.recovered = true;
            Ok(LivenessAction::Recover(agent))
        }
        _ => Ok(LivenessAction::Escalate(Need::Stranded)),
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::IssueStatus;

    use super::*;
    use crate::rules::fixtures::issue;

    #[test]
    fn a_stranded_issue_is_recovered_once_and_then_goes_to_a_person() {
        let mut issue = issue(IssueStatus::Todo);
        let agent = issue.assignee.unwrap();
        let idle = Situation::default();
        assert_eq!(
            apply(&mut issue, &idle).unwrap(),
            LivenessAction::Recover(agent)
        );
        assert_eq!(
            apply(&mut issue, &idle).unwrap(),
            LivenessAction::Escalate(Need::Stranded)
        );
    }

    #[test]
    fn a_pending_card_is_a_next_step() {
        let mut issue = issue(IssueStatus::Blocked);
        let asked = Situation {
            pending_cards: 1,
            ..Situation::default()
        };
        assert_eq!(apply(&mut issue, &asked).unwrap(), LivenessAction::Nothing);
        assert_eq!(issue.status, IssueStatus::Blocked);
    }

    #[test]
    fn an_assignee_that_a_run_by_hand_left_behind_is_removed() {
        let mut issue = issue(IssueStatus::Todo);
        issue.borrowed = true;
        assert_eq!(
            apply(&mut issue, &Situation::default()).unwrap(),
            LivenessAction::Nothing
        );
        assert_eq!(issue.assignee, None);
    }
}
