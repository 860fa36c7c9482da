//! What follows from a change to an issue, whoever made it.
//!
//! [`apply`] compares the issue with how it was last saved, and lists the effects in the order in
//! which they must be carried out. `usecases::graph` carries them out.

use paddock_api::{Time, runs::IssueStatus as Status};
use paddock_trust::Standing;

use super::issue::{Issue, IssueState, Pending};

/// Who has changed an issue.
#[derive(Clone, Copy)]
pub enum ChangedBy<'a> {
    Caller(&'a Standing),
    /// The start or end of a run, or a sweep.
    System,
}

/// One thing to be done because of a change to an issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Put it into people's inbox, or take it out. This changes the issue, so it precedes `Store`.
    UpdateInbox,
    Store,
    /// End the queued runs of agents that have no more to do with it.
    DropStaleRuns,
    WakeAssignee,
    /// Have its queued runs wait for whoever it has been handed to.
    LetQueuedRunsWait,
    /// Wake the agent or the person that it has been handed to.
    WakeHandoffOwner,
    /// Tell its parent that this contained issue has stopped.
    RelayToParent {
        was_restarted: bool,
    },
    /// Have the sweep check the issues that it blocks.
    RecheckDependents,
}

#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Transition {
    pub effects: Vec<Effect>,
    /// It has become done or cancelled. After the effects, its cards expire, and its dependents and
    /// its parent are told. That is the only way in which a change reaches another issue's status.
    pub closes: bool,
}

/// Makes the issue's changes a new version of it, and returns what follows from them.
pub fn apply(issue: &mut Issue, by: ChangedBy<'_>, now: Time) -> Transition {
    let before = issue.saved.clone();
    let after = issue.state();
    let status_changed = before.status != after.status;

    let mut wakes_assignee = false;
    let mut overrules_wakes = false;
    if let ChangedBy::Caller(caller) = by {
        let is_restart = is_restart(issue, &before, caller);
        note_caller(issue, caller, is_restart, now);
        if before != after && issue.is_active() {
            issue.note_sponsoring_caller(caller);
        }
        // An agent that is given a waiting issue must learn what it waits for.
        wakes_assignee = is_restart || before.assignee != after.assignee;
        // Whoever hands on an issue that is not their run's has overruled the earlier wakes.
        overrules_wakes = !issue.is_checked_out_by(caller);
    }

    let has_stopped = status_changed && matches!(after.status, Status::Blocked | Status::Cancelled);
    let was_restarted = issue.details.restarted;
    if has_stopped {
        issue.details.restarted = false;
    }
    start_new_version(issue, now);

    if before == after {
        return Transition {
            effects: vec![Effect::Store],
            closes: false,
        };
    }
    let mut effects = Vec::new();
    if before.handoff != after.handoff && (before.is_for_person() || after.is_for_person()) {
        effects.push(Effect::UpdateInbox);
    }
    effects.extend([Effect::Store, Effect::DropStaleRuns]);
    if wakes_assignee {
        effects.push(Effect::WakeAssignee);
    }
    if after.handoff.is_some() && after.handoff != before.handoff {
        if overrules_wakes {
            effects.push(Effect::LetQueuedRunsWait);
        }
        effects.push(Effect::WakeHandoffOwner);
    }
    if has_stopped && issue.details.contained {
        effects.push(Effect::RelayToParent { was_restarted });
    }
    effects.push(Effect::RecheckDependents);
    Transition {
        effects,
        closes: status_changed && !issue.is_open(),
    }
}

/// Puts an issue whose last blocker is gone back to work, and returns the effects. That never
/// closes it, so it goes no further than this issue.
pub fn unblock(issue: &mut Issue, pending: Pending, now: Time) -> Vec<Effect> {
    issue.note_unblocked(pending, now);
    apply(issue, ChangedBy::System, now).effects
}

/// Makes a new version of an issue whose status, assignee and handoff are as they were. Nothing
/// follows from such an edit, so the issue only has to be stored.
pub fn apply_edit(issue: &mut Issue, caller: &Standing, now: Time) {
    if caller.is_person() {
        issue.note_person();
    }
    start_new_version(issue, now);
}

/// Whether someone other than the issue's own run has put it back to work.
fn is_restart(issue: &Issue, before: &IssueState, caller: &Standing) -> bool {
    let has_changed = before.status != issue.status || before.assignee != issue.assignee;
    issue.status == Status::Todo && has_changed && !issue.is_checked_out_by(caller)
}

/// Only a trusted caller's restart counts as progress, or a run could lift its own throttle.
fn note_caller(issue: &mut Issue, caller: &Standing, is_restart: bool, now: Time) {
    let is_trusted_restart = is_restart && !caller.writes_untrusted_text();
    if caller.is_person() {
        issue.note_person();
    } else if is_trusted_restart {
        issue.note_progress(now);
    }
    issue.details.restarted |= is_trusted_restart;
}

fn start_new_version(issue: &mut Issue, now: Time) {
    issue.version += 1;
    issue.updated = now;
    issue.check_at = Some(now);
    issue.saved = issue.state();
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::Need;

    use super::{Effect::*, *};
    use crate::rules::fixtures::{NOW, issue, person, run_on, standing_of};

    #[test]
    fn an_unchanged_state_is_only_stored() {
        let mut issue = issue(Status::Todo);
        let transition = apply(&mut issue, ChangedBy::Caller(&person()), NOW);
        assert_eq!(transition.effects, [Store]);
        assert_eq!(issue.version, 2);
        assert_eq!(issue.check_at, Some(NOW));
    }

    #[test]
    fn a_callers_restart_wakes_the_assignee_and_the_systems_does_not() {
        let mut by_person = issue(Status::Backlog);
        by_person.status = Status::Todo;
        let transition = apply(&mut by_person, ChangedBy::Caller(&person()), NOW);
        assert_eq!(
            transition.effects,
            [Store, DropStaleRuns, WakeAssignee, RecheckDependents]
        );
        assert!(by_person.details.restarted);

        let mut by_system = issue(Status::InProgress);
        by_system.status = Status::Todo;
        let transition = apply(&mut by_system, ChangedBy::System, NOW);
        assert_eq!(
            transition.effects,
            [Store, DropStaleRuns, RecheckDependents]
        );
    }

    #[test]
    fn an_untrusted_runs_restart_is_no_progress_and_makes_it_the_sponsor() {
        let mut other = run_on(&issue(Status::Todo));
        other.tainted = true;
        let mut issue = issue(Status::Blocked);
        issue.status = Status::Todo;
        let transition = apply(&mut issue, ChangedBy::Caller(&standing_of(&other)), NOW);
        assert!(transition.effects.contains(&WakeAssignee));
        assert!(!issue.details.restarted);
        assert_eq!(issue.details.sponsor, other.id.to_string());
    }

    #[test]
    fn an_escalated_contained_issue_reaches_the_inbox_before_it_is_stored_and_its_parent_after() {
        let mut issue = issue(Status::Todo);
        issue.details.contained = true;
        issue.details.restarted = true;
        issue.escalate(Need::RunFailed, None);
        let transition = apply(&mut issue, ChangedBy::System, NOW);
        let expected = [
            UpdateInbox,
            Store,
            DropStaleRuns,
            WakeHandoffOwner,
            RelayToParent {
                was_restarted: true,
            },
            RecheckDependents,
        ];
        assert_eq!(transition.effects, expected);
        assert!(!transition.closes);
        assert!(!issue.details.restarted);
    }

    #[test]
    fn an_issue_closes_once() {
        let mut issue = issue(Status::InProgress);
        issue.finish(None, Default::default()).unwrap();
        assert!(apply(&mut issue, ChangedBy::System, NOW).closes);
        assert!(!apply(&mut issue, ChangedBy::System, NOW).closes);
    }
}
