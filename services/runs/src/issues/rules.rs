//! An issue and the moves that it can make. No I/O.

use paddock_api::{
    Error, Result, Time,
    field::or_empty,
    runs::{
        self as pb, Findings, Handoff, IssueStatus as Status, Need, Outcome, Party, Priority,
        Verdict, Workspace, party::Who,
    },
};
use paddock_guard::Stamped;
use paddock_trust::{
    Actor, ActorKind, AgentId, AnyId, CompanyId, IssueId, ProjectId, Reader, Reason, RunId,
    Standing,
};

use super::{
    pace::{HELD, Pace},
    remedy::remedy,
};

const MAX_FINDINGS: u32 = 999;

pub struct Issue {
    pub id: IssueId,
    pub company: CompanyId,
    pub project: Option<ProjectId>,
    pub parent: Option<IssueId>,
    pub title: Stamped,
    pub description: Stamped,
    pub status: Status,
    pub assignee: Option<AgentId>,
    pub checkout: Option<RunId>,
    pub verdict: Option<Verdict>,
    pub findings: Findings,
    pub creator: Actor,
    pub version: i64,
    pub created: Time,
    pub updated: Time,
    pub priority: Priority,
    pub details: Details,
    /// What its handoff asks for.
    pub action: Option<Stamped>,
    /// It has its assignee only because someone started a run on it by hand.
    pub borrowed: bool,
    pub rest_until: Time,
    pub check_at: Option<Time>,
    /// If a run made it, the issue that all that work began from.
    pub origin: Option<IssueId>,
    /// The untrusted run or bridge key whose quotas it counts against, if one made it.
    pub quota_owner: Option<AnyId>,
    /// As it was read, so that saving it can tell what has changed.
    pub before: Mark,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Details {
    /// Without its action.
    #[prost(message, optional, tag = "1")]
    pub handoff: Option<Handoff>,
    #[prost(message, optional, tag = "2")]
    pub workspace: Option<Workspace>,
    #[prost(message, required, tag = "3")]
    pub pace: Pace,
    #[prost(uint64, tag = "4")]
    pub fence: u64,
    /// Its runs are, or have been, contained, so its parent hears from it only by verdict and relay.
    #[prost(bool, tag = "5")]
    pub contained: bool,
    /// A trusted actor has put it back to work since its parent last heard that it had stopped.
    #[prost(bool, tag = "6")]
    pub restarted: bool,
    /// The first untrusted run that has set it to work, or left it open, since anyone else put it to work. The runs that are then woken on it draw on
    /// that run's budget.
    #[prost(string, tag = "7")]
    pub driving_run: String,
    /// It has been settled whether the pull request in its workspace, if there is one, contains it.
    #[prost(bool, tag = "8")]
    pub workspace_checked: bool,
    /// People have been told that it waits for them, and no trusted caller has acted on it since.
    #[prost(bool, tag = "9")]
    pub announced: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Mark {
    pub status: Status,
    pub assignee: Option<AgentId>,
    pub handoff: Option<Handoff>,
}

impl Mark {
    pub fn is_for_person(&self) -> bool {
        let owner = |handoff: &Handoff| handoff.owner.clone().and_then(|owner| owner.who);
        self.handoff
            .as_ref()
            .is_some_and(|handoff| !matches!(owner(handoff), Some(Who::AgentId(_))))
    }
}

/// What an issue could be waiting for, apart from someone.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    pub blockers: bool,
    pub cards: bool,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        !matches!(self.status, Status::Done | Status::Cancelled)
    }

    fn enter(&mut self, status: Status, from: &[Status]) -> Result<()> {
        if from.contains(&self.status) {
            self.status = status;
            return Ok(());
        }
        let next = match self.status {
            Status::Done | Status::Cancelled => "have someone who may reopen it do so",
            Status::Backlog => "move it to `todo` first",
            _ if self.status == status => "move it to `todo` first, to give it another reason",
            _ => {
                "an issue is `done` or `in_review` only after a run has checked it out; cancel one that no run is to do"
            }
        };
        Err(Error::new(
            Reason::IllegalTransition,
            format!("the issue is {} and cannot become {status}", self.status),
        )
        .next(next))
    }

    pub fn mark(&self) -> Mark {
        Mark {
            status: self.status,
            assignee: self.assignee,
            handoff: self.details.handoff.clone(),
        }
    }

    /// Whether an agent can be woken on it.
    pub fn is_active(&self) -> bool {
        self.is_open() && self.status != Status::Backlog
    }

    /// Not if nobody has taken it up, or if a run has it, whose end brings a look of its own.
    pub fn may_wait_for_a_card(&self) -> bool {
        !matches!(
            (self.status, self.assignee, self.checkout),
            (Status::Todo, None, _) | (Status::InProgress, _, Some(_))
        )
    }

    fn need(&self) -> Option<Need> {
        self.details.handoff.as_ref().map(Handoff::need)
    }

    /// The agent that it has been handed to.
    pub fn helper(&self) -> Option<AgentId> {
        match self
            .details
            .handoff
            .as_ref()?
            .owner
            .as_ref()?
            .who
            .as_ref()?
        {
            Who::AgentId(agent) => agent.parse().ok(),
            Who::PersonId(_) => None,
        }
    }

    pub fn is_for_person(&self) -> bool {
        self.details.handoff.is_some() && self.helper().is_none()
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

    /// One of its blockers is someone's again.
    pub fn note_blocker_moving(&mut self) {
        if self.need() == Some(Need::BlockerStalled) {
            self.hand_to(None, None);
        }
    }

    fn hand_to(&mut self, handoff: Option<(Party, Need)>, action: Option<Stamped>) {
        self.details.handoff = handoff.map(|(owner, need)| Handoff {
            owner: Some(owner),
            need: need.into(),
            action: None,
        });
        self.action = action;
    }

    pub fn move_to(
        &mut self,
        status: Status,
        owner: Option<Party>,
        action: Option<Stamped>,
        waits: Waits,
    ) -> Result<()> {
        use Status::{Backlog, Blocked, Cancelled, InProgress, InReview, Todo};
        let lacks = |what| {
            Err(Error::new(
                Reason::InvalidArgument,
                format!("`{status}` needs {what}"),
            ))
        };
        let from: &[Status] = match (status, &owner, &action) {
            (Backlog | Todo | Cancelled, Some(_), _) | (Backlog | Todo | Cancelled, _, Some(_)) => {
                return Err(Error::invalid(
                    "owner",
                    "and `action` are only for `blocked` and `in_review`",
                ));
            }
            (Backlog, ..) => &[Todo],
            (Todo, ..) => &[Backlog, InProgress, InReview, Blocked],
            (Cancelled, ..) => &[Backlog, Todo, InProgress, InReview, Blocked],
            (Blocked | InReview, None, Some(_)) => {
                return lacks("an `owner` for that action, which may be any person");
            }
            (InReview, None, _) if !waits.cards => {
                return lacks("a pending card, or a reviewer as its `owner`");
            }
            (InReview, ..) => &[InProgress],
            (Blocked, Some(_), None) => return lacks("the `action` that its owner is to take"),
            (Blocked, None, _) if !waits.blockers && !waits.cards => {
                return lacks(
                    "an open blocker, a pending card, or an `owner` and the `action` that they are to take",
                );
            }
            (Blocked, ..) => &[Todo, InProgress, InReview],
            _ => {
                return Err(Error::invalid(
                    "status",
                    "must be `backlog`, `todo`, `in_review`, `blocked` or `cancelled`",
                ));
            }
        };
        self.enter(status, from)?;
        self.hand_to(
            owner.map(|owner| {
                (
                    owner,
                    if status == Blocked {
                        Need::Unblock
                    } else {
                        Need::Review
                    },
                )
            }),
            action,
        );
        if self.helper().is_some() && self.helper() == self.assignee {
            return Err(Error::invalid(
                "owner",
                "must be someone other than the issue's own agent",
            ));
        }
        Ok(())
    }

    /// Hands it to `person`. If running it again would only meet the same trouble, that waits for them too.
    pub fn escalate(&mut self, need: Need, person: Option<Actor>) {
        let who = person
            .filter(|actor| actor.kind == ActorKind::Person)
            .map(|person| Who::PersonId(person.id.to_string()));
        self.status = Status::Blocked;
        self.hand_to(
            Some((Party { who }, need)),
            Some(Stamped::declared(remedy(need).into())),
        );
        if self.holds_runs() {
            self.rest_until = HELD;
        }
    }

    fn holds_runs(&self) -> bool {
        self.is_escalated()
            && !matches!(
                self.need(),
                Some(Need::Stranded | Need::Unclaimed | Need::BlockerStalled)
            )
    }

    /// Something that it was waiting for has happened.
    pub fn note_progress(&mut self, now: Time) {
        let rest = self.details.pace.progress(now);
        self.rest_until = if self.holds_runs() {
            self.rest_until
        } else {
            rest
        };
    }

    /// A person has done something on it.
    pub fn note_person(&mut self) {
        self.details.pace = Pace::default();
        self.rest_until = Time(0);
        self.details.driving_run.clear();
        self.details.announced = false;
    }

    /// `caller` has done something that may have an agent woken on it.
    pub fn note_driver(&mut self, caller: &Standing) {
        match caller.untrusted_run() {
            // A report to its parent sets no work going that the run could spend on.
            Some(run) if run.parent == Some(self.id) => {}
            Some(run) => self.note_driving_run(run.id),
            None => self.details.driving_run.clear(),
        }
    }

    /// An untrusted run has set it to work, or has left it open.
    pub fn note_driving_run(&mut self, run: RunId) {
        if self.details.driving_run.is_empty() {
            self.details.driving_run = run.to_string();
        }
    }

    /// It has a new blocker, which is now what it waits for.
    pub fn note_blocker(&mut self) {
        if self.status == Status::InProgress {
            self.hand_to(None, None);
        } else if self.status == Status::Todo {
            self.status = Status::Blocked;
        }
    }

    /// Its last blocker is done, or gone.
    pub fn note_unblocked(&mut self, waits: Waits, now: Time) {
        self.note_blocker_moving();
        self.note_progress(now);
        self.drop_idle_status(waits);
    }

    /// `blocked` and `in_review` last only as long as their reason does.
    pub fn drop_idle_status(&mut self, waits: Waits) {
        let has_reason = self.details.handoff.is_some()
            || waits.cards
            || (waits.blockers && self.status == Status::Blocked);
        if matches!(self.status, Status::Blocked | Status::InReview) && !has_reason {
            self.status = Status::Todo;
        }
    }

    /// An adverse verdict is `done` too: the review was finished.
    pub fn finish(&mut self, verdict: Option<Verdict>, findings: Findings) -> Result<()> {
        if [
            findings.critical,
            findings.high,
            findings.medium,
            findings.low,
        ]
        .iter()
        .any(|count| *count > MAX_FINDINGS)
        {
            return Err(Error::too_large(
                "findings",
                MAX_FINDINGS as usize,
                "of each severity",
            ));
        }
        self.enter(Status::Done, &[Status::InProgress, Status::InReview])?;
        self.hand_to(None, None);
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

    fn check_free(&self, besides: Option<RunId>) -> Result<()> {
        match self.checkout.filter(|holder| Some(*holder) != besides) {
            Some(holder) => Err(Error::new(
                Reason::IssueCheckedOut,
                format!("run {holder} holds the issue"),
            )
            .next("wait for it to end, or cancel it")),
            None => Ok(()),
        }
    }

    /// Whether the assignee changed.
    pub fn assign(&mut self, agent: Option<AgentId>) -> Result<bool> {
        self.borrowed = false;
        if self.assignee == agent {
            return Ok(false);
        }
        self.check_free(None)?;
        self.assignee = agent;
        // The trouble was the other agent's, and nobody is handed what is their own.
        if self.is_escalated() || (agent.is_some() && self.helper() == agent) {
            self.hand_to(None, None);
            self.status = Status::Todo;
        }
        Ok(true)
    }

    /// The holder may repeat it.
    pub fn check_out(&mut self, run: RunId, agent: AgentId) -> Result<()> {
        self.check_free(Some(run))?;
        if self.checkout.is_some() {
            return Ok(());
        }
        let is_helper = self.helper() == Some(agent);
        if !is_helper && self.assignee.is_some_and(|assignee| assignee != agent) {
            return Err(Error::new(
                Reason::IllegalTransition,
                "the issue is assigned to another agent",
            )
            .next("reassign it first"));
        }
        self.enter(
            Status::InProgress,
            &[Status::Todo, Status::InReview, Status::Blocked],
        )?;
        if self.is_escalated() {
            self.hand_to(None, None);
        }
        if !is_helper && self.assignee.is_none() {
            self.assignee = Some(agent);
            self.borrowed = true;
        }
        (self.checkout, self.details.fence) = (Some(run), self.details.fence + 1);
        Ok(())
    }

    /// Every ending of a run frees its issue, which goes back to whatever it still waits for. Says whether the run
    /// had left it in progress.
    pub fn release(&mut self, run: RunId, waits: Waits) -> bool {
        let was_working = self.checkout.take_if(|holder| *holder == run).is_some()
            && self.status == Status::InProgress;
        if was_working {
            self.status = match self.need() {
                Some(Need::Review) => Status::InReview,
                None if !waits.blockers => Status::Todo,
                _ => Status::Blocked,
            };
        }
        was_working
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            issue_id: self.id.to_string(),
            status: self.status.into(),
            verdict: self.verdict.unwrap_or_default().into(),
            findings: self.verdict.map(|_| self.findings),
        }
    }

    pub fn message(&self, reader: Reader<'_>) -> Result<Option<pb::Issue>> {
        let action = self
            .action
            .as_ref()
            .map_or(Ok(None), |action| action.text(reader))?;
        Ok(Some(pb::Issue {
            id: self.id.to_string(),
            project_id: or_empty(self.project),
            parent_id: or_empty(self.parent),
            title: self.title.text(reader)?,
            description: if self.description.is_empty() {
                Some(Default::default())
            } else {
                self.description.text(reader)?
            },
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
            handoff: self
                .details
                .handoff
                .clone()
                .map(|handoff| Handoff { action, ..handoff }),
            workspace: self.details.workspace.clone(),
            fence: self.details.fence,
        }))
    }
}
