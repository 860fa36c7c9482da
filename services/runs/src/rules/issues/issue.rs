//! An issue, and what can be told from it.

use paddock_api::{
    Result, Time,
    field::or_empty,
    runs::{
        self as pb, Findings, Handoff, IssueStatus as Status, Need, Outcome, Priority, Verdict,
        Workspace, party::Who,
    },
};
use paddock_guard::Stamped;
use paddock_trust::{
    Actor, AgentId, AnyId, CompanyId, IssueId, ProjectId, Reader, RunId, Standing,
};

use super::throttle::Throttle;
use crate::rules::queue::QueuedRun;

pub struct Issue {
    pub id: IssueId,
    pub company: CompanyId,
    pub project: Option<ProjectId>,
    pub parent: Option<IssueId>,
    pub title: Stamped,
    pub description: Stamped,
    pub status: Status,
    pub assignee: Option<AgentId>,
    /// The run that is working on it.
    pub checkout: Option<RunId>,
    pub verdict: Option<Verdict>,
    pub findings: Findings,
    pub creator: Actor,
    pub version: i64,
    pub created: Time,
    pub updated: Time,
    pub priority: Priority,
    pub details: IssueDetails,
    /// What its handoff asks for.
    pub action: Option<Stamped>,
    /// It has its assignee only because someone started a run on it by hand.
    pub borrowed: bool,
    /// No run is dispatched on it before this time.
    pub rest_until: Time,
    /// When the sweep is to make sure that it has a next step.
    pub check_at: Option<Time>,
    /// If a run made it, the issue that all that work began from.
    pub origin: Option<IssueId>,
    /// The untrusted run or bridge key whose quotas it counts against, if one made it.
    pub quota_owner: Option<AnyId>,
    /// Its state as it was last read or saved, from which a transition tells what has changed.
    pub saved: IssueState,
}

/// The parts of an issue that no query needs. They are stored as one protobuf message.
#[derive(Clone, PartialEq, prost::Message)]
pub struct IssueDetails {
    /// Who has been asked to act on it. The action's text is in [`Issue::action`].
    #[prost(message, optional, tag = "1")]
    pub handoff: Option<Handoff>,
    #[prost(message, optional, tag = "2")]
    pub workspace: Option<Workspace>,
    #[prost(message, required, tag = "3")]
    pub throttle: Throttle,
    /// How many times it has been checked out. The API calls this its `fence`.
    #[prost(uint64, tag = "4")]
    pub checkouts: u64,
    /// Its runs are or have been contained, so its parent hears from it only by verdict and relay.
    #[prost(bool, tag = "5")]
    pub contained: bool,
    /// A trusted caller has put it back to work since its parent last heard that it had stopped.
    #[prost(bool, tag = "6")]
    pub restarted: bool,
    /// The first untrusted run that has set it to work, or left it open, since anyone else put it
    /// to work. The runs that are then woken on it draw on that run's budget. Empty for none.
    #[prost(string, tag = "7")]
    pub sponsor: String,
    /// It has been settled whether the pull request in its workspace, if there is one, contains it.
    #[prost(bool, tag = "8")]
    pub workspace_checked: bool,
    /// People have been told that it waits for them, and no trusted caller has acted on it since.
    #[prost(bool, tag = "9")]
    pub announced: bool,
}

/// An issue that a sweep is to lock, with the company whose graph it must lock first.
#[derive(Clone, Copy)]
pub struct IssueRef {
    pub id: IssueId,
    pub company: CompanyId,
}

/// An issue, with the company and the project that it belongs to.
#[derive(Clone, Copy)]
pub struct IssueScope {
    pub company: CompanyId,
    pub project: Option<ProjectId>,
    pub issue: IssueId,
}

/// The parts of an issue whose change concerns other issues, runs or people.
#[derive(Clone, Default, PartialEq)]
pub struct IssueState {
    pub status: Status,
    pub assignee: Option<AgentId>,
    pub handoff: Option<Handoff>,
}

impl IssueState {
    pub fn is_for_person(&self) -> bool {
        is_for_person(self.handoff.as_ref())
    }
}

/// What an issue could be waiting for, apart from someone that it was handed to.
#[derive(Clone, Copy, Default)]
pub struct Pending {
    /// It has blockers that are not done.
    pub blockers: bool,
    /// It has cards that are not answered.
    pub cards: bool,
}

fn agent_of(handoff: &Handoff) -> Option<AgentId> {
    match handoff.owner.as_ref()?.who.as_ref()? {
        Who::AgentId(agent) => agent.parse().ok(),
        Who::PersonId(_) => None,
    }
}

/// A handoff that names no agent is for a person, even if it names none.
fn is_for_person(handoff: Option<&Handoff>) -> bool {
    handoff.is_some_and(|handoff| agent_of(handoff).is_none())
}

impl Issue {
    pub fn scope(&self) -> IssueScope {
        IssueScope {
            company: self.company,
            project: self.project,
            issue: self.id,
        }
    }

    pub fn state(&self) -> IssueState {
        IssueState {
            status: self.status,
            assignee: self.assignee,
            handoff: self.details.handoff.clone(),
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.status, Status::Done | Status::Cancelled)
    }

    /// Whether an agent can be woken on it.
    pub fn is_active(&self) -> bool {
        self.is_open() && self.status != Status::Backlog
    }

    /// Whether `caller` is the run that has checked it out.
    pub fn is_checked_out_by(&self, caller: &Standing) -> bool {
        caller
            .run()
            .is_some_and(|run| self.checkout == Some(run.id))
    }

    /// Whether the end of a card could leave it with no next step. That is not so if nobody has
    /// taken it up, or if a run has it, whose own end has it checked.
    pub fn may_wait_for_a_card(&self) -> bool {
        let is_untouched = self.status == Status::Todo && self.assignee.is_none();
        let is_running = self.status == Status::InProgress && self.checkout.is_some();
        !is_untouched && !is_running
    }

    /// Why it has been handed to someone, if it has.
    pub fn need(&self) -> Option<Need> {
        self.details.handoff.as_ref().map(Handoff::need)
    }

    /// The agent that it has been handed to.
    pub fn helper(&self) -> Option<AgentId> {
        agent_of(self.details.handoff.as_ref()?)
    }

    /// The agent that is to act on it next.
    pub fn acting_agent(&self) -> Option<AgentId> {
        self.helper().or(self.assignee)
    }

    /// Whether it waits for a person.
    pub fn is_for_person(&self) -> bool {
        is_for_person(self.details.handoff.as_ref())
    }

    /// Whether Paddock itself handed it to a person.
    pub fn is_escalated(&self) -> bool {
        self.need()
            .is_some_and(|need| !matches!(need, Need::Unblock | Need::Review))
    }

    /// Whether a caller has asked someone to review or unblock it.
    pub fn is_handed_on(&self) -> bool {
        self.details.handoff.is_some() && !self.is_escalated()
    }

    /// Whether the agent of a `queued` run still has something to do with it.
    pub fn still_wants(&self, queued: &QueuedRun) -> bool {
        let agent = Some(queued.agent);
        self.is_active() && (queued.submitted || self.assignee == agent || self.helper() == agent)
    }

    /// How it has come out, with none of its text.
    pub fn outcome(&self) -> Outcome {
        Outcome {
            issue_id: self.id.to_string(),
            status: self.status.into(),
            verdict: self.verdict.unwrap_or_default().into(),
            findings: self.verdict.map(|_| self.findings),
        }
    }

    pub fn message(&self, reader: Reader<'_>) -> Result<pb::Issue> {
        let mut handoff = self.details.handoff.clone();
        if let Some(handoff) = &mut handoff
            && let Some(action) = &self.action
        {
            handoff.action = action.text(reader)?;
        }
        let description = if self.description.is_empty() {
            Some(Default::default())
        } else {
            self.description.text(reader)?
        };
        Ok(pb::Issue {
            id: self.id.to_string(),
            project_id: or_empty(self.project),
            parent_id: or_empty(self.parent),
            title: self.title.text(reader)?,
            description,
            status: self.status.into(),
            assignee_agent_id: or_empty(self.assignee),
            checkout_run_id: or_empty(self.checkout),
            verdict: self.verdict.unwrap_or_default().into(),
            findings: self.verdict.map(|_| self.findings),
            creator: Some(self.creator.into()),
            etag: self.version.to_string(),
            create_time: Some(self.created.into()),
            update_time: Some(self.updated.into()),
            priority: self.priority.into(),
            handoff,
            workspace: self.details.workspace.clone(),
            fence: self.details.checkouts,
        })
    }
}
