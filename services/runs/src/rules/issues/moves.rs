//! The moves that one issue can make. What follows from them is in [`super::transition`].

use paddock_api::{
    Error, Result, Time,
    runs::{Findings, Handoff, IssueStatus as Status, Need, Party, Verdict, party::Who},
};
use paddock_guard::Stamped;
use paddock_trust::{AgentId, AnyId, Reason, RunId, Standing};

use super::{
    issue::{Issue, Pending},
    remedy::remedy,
    throttle::{Throttle, UNTIL_A_PERSON_ACTS},
};

/// The most findings of each severity.
const MAX_FINDINGS: u32 = 999;

/// A change of status that a caller asks for.
pub struct Move {
    pub status: Status,
    /// Who is to review or unblock the issue.
    pub owner: Option<Party>,
    /// What the owner is to do.
    pub action: Option<Stamped>,
}

impl Move {
    /// A move that hands the issue to nobody.
    pub fn to(status: Status) -> Self {
        Self {
            status,
            owner: None,
            action: None,
        }
    }

    /// Checks that the move has what its status needs, and returns the statuses that it may leave.
    fn allowed_from(&self, pending: Pending) -> Result<&'static [Status]> {
        use Status::{Backlog, Blocked, Cancelled, InProgress, InReview, Todo};

        let has_owner = self.owner.is_some();
        let has_action = self.action.is_some();
        match self.status {
            Backlog | Todo | Cancelled if has_owner || has_action => Err(Error::invalid(
                "owner",
                "and `action` are only for `blocked` and `in_review`",
            )),
            Backlog => Ok(&[Todo]),
            Todo => Ok(&[Backlog, InProgress, InReview, Blocked]),
            Cancelled => Ok(&[Backlog, Todo, InProgress, InReview, Blocked]),
            Blocked | InReview if has_action && !has_owner => {
                Err(self.lacks("an `owner` for that action, which may be any person"))
            }
            InReview if !has_owner && !pending.cards => {
                Err(self.lacks("a pending card, or a reviewer as its `owner`"))
            }
            InReview => Ok(&[InProgress]),
            Blocked if has_owner && !has_action => {
                Err(self.lacks("the `action` that its owner is to take"))
            }
            Blocked if !has_owner && !pending.blockers && !pending.cards => Err(self.lacks(
                "an open blocker, a pending card, or an `owner` and the `action` that they are \
                 to take",
            )),
            Blocked => Ok(&[Todo, InProgress, InReview]),
            _ => Err(Error::invalid(
                "status",
                "must be `backlog`, `todo`, `in_review`, `blocked` or `cancelled`",
            )),
        }
    }

    fn lacks(&self, what: &str) -> Error {
        Error::new(
            Reason::InvalidArgument,
            format!("`{}` needs {what}", self.status),
        )
    }
}

/// The moves that callers and runs make.
impl Issue {
    pub fn move_to(&mut self, wanted: Move, pending: Pending) -> Result<()> {
        self.change_status(wanted.status, wanted.allowed_from(pending)?)?;
        let need = if wanted.status == Status::Blocked {
            Need::Unblock
        } else {
            Need::Review
        };
        match wanted.owner {
            Some(owner) => self.hand_to(owner, need, wanted.action),
            None => self.clear_handoff(),
        }
        if self.helper().is_some() && self.helper() == self.assignee {
            return Err(Error::invalid(
                "owner",
                "must be someone other than the issue's own agent",
            ));
        }
        Ok(())
    }

    /// Marks it as done. An adverse verdict is `done` too: the review was finished.
    pub fn finish(&mut self, verdict: Option<Verdict>, findings: Findings) -> Result<()> {
        let counts = [
            findings.critical,
            findings.high,
            findings.medium,
            findings.low,
        ];
        if counts.iter().any(|count| *count > MAX_FINDINGS) {
            return Err(Error::too_large(
                "findings",
                MAX_FINDINGS as usize,
                "of each severity",
            ));
        }
        self.change_status(Status::Done, &[Status::InProgress, Status::InReview])?;
        self.clear_handoff();
        self.verdict = verdict;
        self.findings = findings;
        Ok(())
    }

    pub fn reopen(&mut self) -> Result<()> {
        if self.is_open() {
            return Err(Error::new(
                Reason::IllegalTransition,
                "the issue is open already",
            ));
        }
        self.status = Status::Todo;
        self.verdict = None;
        self.findings = Findings::default();
        Ok(())
    }

    /// Gives it to `agent`, or to nobody. Returns whether the assignee changed.
    pub fn assign(&mut self, agent: Option<AgentId>) -> Result<bool> {
        self.borrowed = false;
        if self.assignee == agent {
            return Ok(false);
        }
        self.check_not_checked_out()?;
        self.assignee = agent;
        // An escalation was about the other agent, and nobody is handed what is their own.
        if self.is_escalated() || (agent.is_some() && self.helper() == agent) {
            self.clear_handoff();
            self.status = Status::Todo;
        }
        Ok(true)
    }

    /// Prepares it for a wake that a caller asks for, and returns the agent to wake.
    pub fn wake_by_hand(&mut self) -> Result<AgentId> {
        let Some(agent) = self.acting_agent().filter(|_| self.is_active()) else {
            let message = format!(
                "the issue is {}, and no agent is at work on it",
                self.status
            );
            return Err(Error::new(Reason::IllegalTransition, message)
                .next("assign it, and move it to `todo` or reopen it"));
        };
        if self.is_escalated() {
            self.move_to(Move::to(Status::Todo), Pending::default())?;
        }
        Ok(agent)
    }

    /// Gives it to `run` to work on. The run that has it may repeat this.
    pub fn check_out(&mut self, run: RunId, agent: AgentId) -> Result<()> {
        if self.checkout == Some(run) {
            return Ok(());
        }
        self.check_not_checked_out()?;
        let is_helper = self.helper() == Some(agent);
        if !is_helper && self.assignee.is_some_and(|assignee| assignee != agent) {
            let message = "the issue is assigned to another agent";
            return Err(Error::new(Reason::IllegalTransition, message).next("reassign it first"));
        }
        self.change_status(
            Status::InProgress,
            &[Status::Todo, Status::InReview, Status::Blocked],
        )?;
        if self.is_escalated() {
            self.clear_handoff();
        }
        if !is_helper && self.assignee.is_none() {
            self.assignee = Some(agent);
            self.borrowed = true;
        }
        self.checkout = Some(run);
        self.details.checkouts += 1;
        Ok(())
    }

    /// Frees it from a run that has ended, so that it goes back to whatever it still waits for.
    /// Returns whether the run had left it in progress.
    pub fn release(&mut self, run: RunId, pending: Pending) -> bool {
        if self.checkout != Some(run) {
            return false;
        }
        self.checkout = None;
        if self.status != Status::InProgress {
            return false;
        }
        self.status = match self.need() {
            Some(Need::Review) => Status::InReview,
            None if !pending.blockers => Status::Todo,
            _ => Status::Blocked,
        };
        true
    }

    /// Hands it to `person`, or with none to anyone. If another run would only meet the same
    /// trouble, its runs wait for them too.
    pub fn escalate(&mut self, need: Need, person: Option<AnyId>) {
        let who = person.map(|person| Who::PersonId(person.to_string()));
        let action = Stamped::declared(remedy(need).into());
        self.status = Status::Blocked;
        self.hand_to(Party { who }, need, Some(action));
        if self.runs_wait_for_a_person() {
            self.rest_until = UNTIL_A_PERSON_ACTS;
        }
    }

    fn change_status(&mut self, status: Status, allowed_from: &[Status]) -> Result<()> {
        if allowed_from.contains(&self.status) {
            self.status = status;
            return Ok(());
        }
        let next = match self.status {
            Status::Done | Status::Cancelled => "have someone who may reopen it do so",
            Status::Backlog => "move it to `todo` first",
            _ if self.status == status => "move it to `todo` first, to give it another reason",
            _ => {
                "an issue is `done` or `in_review` only after a run has checked it out; \
                 cancel one that no run is to do"
            }
        };
        let message = format!("the issue is {} and cannot become {status}", self.status);
        Err(Error::new(Reason::IllegalTransition, message).next(next))
    }

    fn check_not_checked_out(&self) -> Result<()> {
        let Some(holder) = self.checkout else {
            return Ok(());
        };
        let message = format!("run {holder} holds the issue");
        Err(Error::new(Reason::IssueCheckedOut, message).next("wait for it to end, or cancel it"))
    }

    fn hand_to(&mut self, owner: Party, need: Need, action: Option<Stamped>) {
        self.details.handoff = Some(Handoff {
            owner: Some(owner),
            need: need.into(),
            action: None,
        });
        self.action = action;
    }

    fn clear_handoff(&mut self) {
        self.details.handoff = None;
        self.action = None;
    }

    fn runs_wait_for_a_person(&self) -> bool {
        let may_run = matches!(
            self.need(),
            Some(Need::Stranded | Need::Unclaimed | Need::BlockerStalled)
        );
        self.is_escalated() && !may_run
    }
}

/// What an issue does when something happens around it.
impl Issue {
    /// Something that it was waiting for has happened.
    pub fn note_progress(&mut self, now: Time) {
        let next_run = self.details.throttle.note_progress(now);
        if !self.runs_wait_for_a_person() {
            self.rest_until = next_run;
        }
    }

    /// A person has done something on it.
    pub fn note_person(&mut self) {
        self.details.throttle = Throttle::default();
        self.rest_until = Time(0);
        self.details.sponsor.clear();
        self.details.announced = false;
    }

    /// `caller` has done something that may have an agent woken on it.
    pub fn note_sponsoring_caller(&mut self, caller: &Standing) {
        match caller.untrusted_run() {
            // A report to its parent sets no work going that the run could spend on.
            Some(run) if run.parent == Some(self.id) => {}
            Some(run) => self.note_sponsor(run.id),
            None => self.details.sponsor.clear(),
        }
    }

    /// An untrusted run has set it to work, or has left it open.
    pub fn note_sponsor(&mut self, run: RunId) {
        if self.details.sponsor.is_empty() {
            self.details.sponsor = run.to_string();
        }
    }

    /// It has a new blocker, which becomes what it waits for.
    pub fn note_new_blocker(&mut self) {
        if self.status == Status::InProgress {
            self.clear_handoff();
        } else if self.status == Status::Todo {
            self.status = Status::Blocked;
        }
    }

    /// Someone has taken up one of its blockers again.
    pub fn note_blocker_moving(&mut self) {
        if self.need() == Some(Need::BlockerStalled) {
            self.clear_handoff();
        }
    }

    /// Its last blocker is done, or has been removed.
    pub fn note_unblocked(&mut self, pending: Pending, now: Time) {
        self.note_blocker_moving();
        self.note_progress(now);
        self.drop_status_without_reason(pending);
    }

    /// Moves it back to `todo` if the reason for `blocked` or `in_review` is gone.
    pub fn drop_status_without_reason(&mut self, pending: Pending) {
        let has_reason = self.details.handoff.is_some()
            || pending.cards
            || (pending.blockers && self.status == Status::Blocked);
        if matches!(self.status, Status::Blocked | Status::InReview) && !has_reason {
            self.status = Status::Todo;
        }
    }

    /// One of its cards has ended. Returns whether that changed it.
    pub fn note_card_ended(&mut self, by_person: bool, now: Time) -> bool {
        let details_before = self.details.clone();
        let rest_before = self.rest_until;
        let check_before = self.check_at;
        if by_person {
            self.note_person();
        }
        if self.may_wait_for_a_card() {
            self.check_at = Some(now);
        }
        self.details != details_before
            || self.rest_until != rest_before
            || self.check_at != check_before
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;
    use crate::rules::fixtures::issue;

    #[test]
    fn blocked_needs_something_to_wait_for() {
        let mut issue = issue(Status::Todo);
        let refused = issue.move_to(Move::to(Status::Blocked), Pending::default());
        assert_eq!(refused.unwrap_err().reason, Reason::InvalidArgument);

        let with_card = Pending {
            cards: true,
            blockers: false,
        };
        issue.move_to(Move::to(Status::Blocked), with_card).unwrap();
        assert_eq!(issue.status, Status::Blocked);

        issue.drop_status_without_reason(Pending::default());
        assert_eq!(issue.status, Status::Todo);
    }

    #[test]
    fn one_run_at_a_time_has_an_issue_and_may_repeat_its_checkout() {
        let mut issue = issue(Status::Todo);
        let agent = issue.assignee.unwrap();
        let first = RunId::generate();
        issue.check_out(first, agent).unwrap();
        issue.check_out(first, agent).unwrap();
        assert_eq!(issue.details.checkouts, 1);

        let second = RunId::generate();
        let refused = issue.check_out(second, agent).unwrap_err();
        assert_eq!(refused.reason, Reason::IssueCheckedOut);
        assert!(!issue.release(second, Pending::default()));
        assert!(issue.release(first, Pending::default()));
        assert_eq!(issue.status, Status::Todo);
    }

    #[test]
    fn runs_wait_for_a_person_only_if_they_would_meet_the_same_trouble() {
        let mut failed = issue(Status::Todo);
        failed.escalate(Need::RunFailed, None);
        assert_eq!(failed.rest_until, UNTIL_A_PERSON_ACTS);

        let mut unclaimed = issue(Status::Todo);
        unclaimed.escalate(Need::Unclaimed, None);
        assert_eq!(unclaimed.rest_until, Time(0));
        assert!(unclaimed.is_for_person());
    }
}
