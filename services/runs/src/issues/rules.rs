//! An issue and the moves that it can make. No I/O.

use paddock_api::{
    Error, Result, Time,
    field::{self, or_empty},
    runs::{self as pb, Findings, IssueStatus as Status, Verdict},
};
use paddock_guard::Stamped;
use paddock_trust::{Actor, AgentId, IssueId, ProjectId, Reason, RunId, Standing};

const MAX_TITLE: usize = 512;
/// For a description, a comment or a promoted copy.
pub const MAX_TEXT: usize = 256 << 10;
const MAX_FINDINGS: u32 = 999;

pub struct Issue {
    pub id: IssueId,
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
}

pub fn title(text: &str) -> Result<String> {
    field::line("title", text, MAX_TITLE).map(str::to_owned)
}

pub fn description(text: &str) -> Result<String> {
    field::text("description", text, MAX_TEXT).map(str::to_owned)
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
            _ => "an issue is `done` only after a run has checked it out",
        };
        Err(Error::new(
            Reason::IllegalTransition,
            format!("the issue is {} and cannot become {status}", self.status),
        )
        .next(next))
    }

    pub fn move_to(&mut self, status: Status) -> Result<()> {
        match status {
            Status::Backlog => self.enter(status, &[Status::Todo]),
            Status::Todo => self.enter(status, &[Status::Backlog, Status::InProgress]),
            Status::Cancelled => self.enter(status, &[Status::Backlog, Status::Todo, Status::InProgress]),
            Status::InProgress | Status::Done | Status::Unspecified => {
                Err(Error::invalid("status", "must be `backlog`, `todo` or `cancelled`"))
            }
        }
    }

    /// An adverse verdict is `done` too: the review was finished.
    pub fn finish(&mut self, verdict: Option<Verdict>, findings: Findings) -> Result<()> {
        if [findings.critical, findings.high, findings.medium, findings.low]
            .iter()
            .any(|count| *count > MAX_FINDINGS)
        {
            return Err(Error::too_large("findings", MAX_FINDINGS as usize, "of each severity"));
        }
        self.enter(Status::Done, &[Status::InProgress])?;
        (self.verdict, self.findings) = (verdict, findings);
        Ok(())
    }

    pub fn reopen(&mut self) -> Result<()> {
        if self.is_open() {
            return Err(Error::new(Reason::IllegalTransition, "the issue is open already"));
        }
        (self.status, self.verdict, self.findings) = (Status::Todo, None, Findings::default());
        Ok(())
    }

    fn check_free(&self, besides: Option<RunId>) -> Result<()> {
        match self.checkout.filter(|holder| Some(*holder) != besides) {
            Some(holder) => Err(Error::new(Reason::IssueCheckedOut, format!("run {holder} holds the issue"))
                .next("wait for it to end, or cancel it")),
            None => Ok(()),
        }
    }

    /// Whether the assignee changed.
    pub fn assign(&mut self, agent: Option<AgentId>) -> Result<bool> {
        if self.assignee == agent {
            return Ok(false);
        }
        self.check_free(None)?;
        self.assignee = agent;
        Ok(true)
    }

    /// The holder may repeat it.
    pub fn check_out(&mut self, run: RunId, agent: AgentId) -> Result<()> {
        self.check_free(Some(run))?;
        if self.checkout.is_none() {
            if self.assignee.is_some_and(|assignee| assignee != agent) {
                return Err(Error::new(Reason::IllegalTransition, "the issue is assigned to another agent")
                    .next("reassign it first"));
            }
            self.enter(Status::InProgress, &[Status::Todo])?;
            (self.assignee, self.checkout) = (Some(agent), Some(run));
        }
        Ok(())
    }

    /// Every ending of a run frees its issue.
    pub fn release(&mut self, run: RunId) {
        if self.checkout.take_if(|holder| *holder == run).is_some() && self.status == Status::InProgress {
            self.status = Status::Todo;
        }
    }

    pub fn message(&self, reader: &Standing) -> Result<Option<pb::Issue>> {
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
        }))
    }
}
