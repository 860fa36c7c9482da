//! What follows the end of a run: its issue is freed, and then it rests, is tried again, or goes to
//! a person. A run that someone started by hand is theirs to try again.

use std::time::Duration;

use paddock_api::{
    Time,
    runs::{Need, StopReason},
};

use super::run::Run;
use crate::rules::issues::{Issue, Pending};

/// The most attempts that Paddock makes by itself.
const MAX_ATTEMPTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUp {
    Nothing,
    Retry,
    /// Run it again, as if it had not been tried.
    Resume,
    Escalate(Need),
}

impl FollowUp {
    /// What follows a run that has ended with its work unfinished.
    pub fn of(run: &Run) -> Self {
        use StopReason::*;

        if !run.details.woken {
            return Self::Nothing;
        }
        match run.stop_reason.unwrap_or_default() {
            Unspecified | Completed | NoVerdict | Superseded => Self::Nothing,
            Paused => Self::Resume,
            AgentFailed | DeadlineExceeded | ProcessLost | LaunchFailed | ResourceLimit => {
                if run.details.attempt < MAX_ATTEMPTS {
                    Self::Retry
                } else {
                    Self::Escalate(Need::RunFailed)
                }
            }
            StepLimit | TokenExhausted | ToolBudgetExceeded | CostExceeded => {
                Self::Escalate(Need::Budget)
            }
            AdmissionRefused => Self::Escalate(Need::AdmissionRefused),
            NoProgress => Self::Escalate(Need::NoProgress),
            Cancelled => Self::Escalate(Need::RunCancelled),
        }
    }

    /// Whether the run's wakes go on to a next run. They have not been dealt with, unless the run
    /// finished or a person said to stop.
    pub fn keeps_wakes(self) -> bool {
        !matches!(self, Self::Nothing | Self::Escalate(Need::RunCancelled))
    }
}

/// When the attempt after `run` may start.
pub fn retry_time(run: &Run, now: Time) -> Time {
    now + FIRST_BACKOFF * 4_u32.pow(run.details.attempt - 1)
}

/// Frees `issue` from `run`, which has ended either with the issue checked out or in the queue.
pub fn apply(
    issue: &mut Issue,
    run: &Run,
    was_queued: bool,
    pending: Pending,
    now: Time,
) -> FollowUp {
    // An untrusted run has many ways to have itself run again: a child, a blocker, a card that
    // expires, a crash. None of them gives it a fresh budget.
    if run.has_started() && run.is_untrusted() && issue.is_active() {
        issue.note_sponsor(run.id);
    }
    let was_in_progress = issue.release(run.id, pending);
    let is_unfinished = (was_in_progress || was_queued) && issue.is_active();
    let follow_up = if is_unfinished {
        FollowUp::of(run)
    } else {
        FollowUp::Nothing
    };
    match follow_up {
        FollowUp::Nothing if run.details.woken && issue.is_active() => {
            issue.rest_until = issue.details.throttle.note_run(now);
        }
        FollowUp::Retry => issue.rest_until = issue.rest_until.max(retry_time(run, now)),
        _ => {}
    }
    follow_up
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::IssueStatus;
    use paddock_trust::Actor;

    use super::*;
    use crate::rules::fixtures::{NOW, issue, run_on};

    fn crashed_on(issue: &mut Issue, attempt: u32) -> Run {
        let mut run = run_on(issue);
        run.details.attempt = attempt;
        issue.check_out(run.id, run.agent).unwrap();
        run.start(Actor::SYSTEM, NOW);
        run.end(Some(StopReason::ProcessLost), NOW);
        run
    }

    #[test]
    fn a_crash_is_retried_twice_with_backoff_and_then_goes_to_a_person() {
        let mut issue = issue(IssueStatus::Todo);
        for (attempt, seconds) in [(1, 5), (2, 20)] {
            let run = crashed_on(&mut issue, attempt);
            assert_eq!(
                apply(&mut issue, &run, false, Pending::default(), NOW),
                FollowUp::Retry
            );
            assert_eq!(issue.rest_until.since(NOW).as_secs(), seconds);
        }
        let run = crashed_on(&mut issue, 3);
        assert_eq!(
            apply(&mut issue, &run, false, Pending::default(), NOW),
            FollowUp::Escalate(Need::RunFailed)
        );
    }

    #[test]
    fn a_run_that_was_started_by_hand_only_frees_its_issue() {
        let mut issue = issue(IssueStatus::Todo);
        let mut run = crashed_on(&mut issue, 1);
        run.details.woken = false;
        assert_eq!(
            apply(&mut issue, &run, false, Pending::default(), NOW),
            FollowUp::Nothing
        );
        assert_eq!(issue.checkout, None);
    }
}
