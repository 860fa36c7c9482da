//! Wakes: reasons for an agent or a person to look at an issue.
//!
//! A wake commits with its cause, is recorded once, and holds no text.

use paddock_api::runs::{Outcome, Verdict, WakeReason};
use paddock_trust::{AgentId, AnyId, IssueId, Standing};

use super::{
    derived_id,
    issues::Issue,
    queue::{QueueKind, Urgency},
};

/// What brought a wake about.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// An issue, a comment or a card.
    pub id: AnyId,
    /// Tells one time that it caused a wake from the next.
    pub occasion: i64,
    pub verdict: Option<Verdict>,
    pub outcomes: Vec<Outcome>,
    /// The trace of the call behind it, if that is not the current call.
    pub trace_parent: Option<String>,
}

impl Cause {
    /// Something that happens only once.
    pub fn once(id: AnyId) -> Self {
        Self {
            id,
            occasion: 0,
            verdict: None,
            outcomes: Vec::new(),
            trace_parent: None,
        }
    }

    /// The latest change to `issue`.
    pub fn change(issue: &Issue) -> Self {
        Self {
            occasion: issue.version,
            ..Self::once(issue.id.any())
        }
    }

    /// The latest change to another issue, with how that issue came out.
    pub fn outcome(other: &Issue) -> Self {
        Self {
            verdict: other.verdict,
            outcomes: vec![other.outcome()],
            ..Self::change(other)
        }
    }
}

/// A wake that is still to be recorded.
#[derive(Debug, PartialEq)]
pub struct NewWake {
    /// Who is woken. With no agent, it is for a person.
    pub agent: Option<AgentId>,
    pub reason: WakeReason,
    pub cause: Cause,
}

impl NewWake {
    /// A wake for the issue's assignee or, with none, for a person. There is none if `caller` is
    /// the assignee's run on the issue, because a run is not woken by what it has just done itself.
    pub fn for_owner(
        issue: &Issue,
        caller: &Standing,
        reason: WakeReason,
        cause: Cause,
    ) -> Option<Self> {
        if let Some(run) = caller.run()
            && issue.checkout == Some(run.id)
            && issue.assignee == Some(run.agent)
        {
            return None;
        }
        Some(Self {
            agent: issue.assignee,
            reason,
            cause,
        })
    }

    /// The same cause gives the same id, so that it wakes nobody twice.
    pub fn id(&self, issue: IssueId) -> AnyId {
        derived_id(&[
            &issue.to_string(),
            &self.reason.to_string(),
            &self.cause.id.to_string(),
            &self.cause.occasion.to_string(),
        ])
    }

    /// Only a watchdog is woken on an issue that is closed or in the backlog.
    pub fn applies_to(&self, issue: &Issue) -> bool {
        issue.is_active() || self.queue_kind() == QueueKind::Watchdog
    }

    pub fn queue_kind(&self) -> QueueKind {
        match self.reason {
            WakeReason::TaskWatchdogStoppedSubtree => QueueKind::Watchdog,
            _ => QueueKind::Task,
        }
    }

    pub fn urgency(&self) -> Urgency {
        match self.reason {
            // These ask for the work itself, which cannot go on while the issue has blockers.
            WakeReason::IssueAssigned
            | WakeReason::IssueBlockersResolved
            | WakeReason::IssueChildrenCompleted => Urgency::Normal,
            _ => Urgency::Urgent,
        }
    }
}
