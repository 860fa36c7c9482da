//! A run and the moves that it can make. No I/O.

use std::time::Duration;

use paddock_api::{
    Error, METHODS, Result, Time,
    bounds::{LEASES, MAX_REFUSALS},
    common::{Disposition, Preset, RunKind, SourceTrust, Variable},
    field,
    gate::GATEWAY_ACTIONS,
    runs::{
        self as pb, Decision, Level, Limits, Payer, Refusal, Ruling, RunStatus as Status,
        RuntimeServiceState, StopReason, Verdict,
    },
};
use paddock_trust::{Actor, AgentId, AnyId, CompanyId, Id, IssueId, ProjectId, Reason, RunId};

use crate::{
    budgets::rules::payer,
    notices::{Event, Notice},
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);
const MAX_SAME_SETBACKS: usize = 5;
const MAX_SETBACKS: usize = 100;

pub struct Run {
    pub id: RunId,
    pub company: CompanyId,
    pub agent: AgentId,
    pub issue: IssueId,
    pub project: Option<ProjectId>,
    pub retry_of: Option<RunId>,
    pub creator: Actor,
    pub kind: RunKind,
    pub status: Status,
    pub stop_reason: Option<StopReason>,
    pub preset: Option<Preset>,
    pub tainted: bool,
    pub exit_code: Option<i32>,
    pub verdict: Option<Verdict>,
    pub details: Details,
    pub holder: Option<Actor>,
    /// The holder has said how the agent ended.
    pub reported: bool,
    pub promote_to: Option<IssueId>,
    pub timeout: Duration,
    pub lease: Duration,
    pub created: Time,
    pub started: Option<Time>,
    /// Set only while the run is running.
    pub lease_expires: Option<Time>,
    pub ended: Option<Time>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Details {
    #[prost(message, repeated, tag = "1")]
    pub env: Vec<Variable>,
    #[prost(message, repeated, tag = "2")]
    pub refusals: Vec<Refusal>,
    #[prost(message, repeated, tag = "3")]
    pub services: Vec<RuntimeServiceState>,
    /// The limits that were asked for.
    #[prost(message, optional, tag = "4")]
    pub limits: Option<Limits>,
    /// The runs whose budgets it draws on, the nearest first.
    #[prost(string, repeated, tag = "5")]
    pub parents: Vec<String>,
    /// The runs whose boundaries and taint it keeps.
    #[prost(string, repeated, tag = "6")]
    pub forebears: Vec<String>,
    #[prost(uint32, tag = "7")]
    pub attempt: u32,
    /// The answer that every step gets, until a person resumes the run.
    #[prost(message, optional, tag = "8")]
    pub halt: Option<Ruling>,
    /// The start of the digest of each step that has failed or been denied since one last succeeded.
    #[prost(fixed64, repeated, tag = "9")]
    pub setbacks: Vec<u64>,
    /// A wake queued it.
    #[prost(bool, tag = "10")]
    pub woken: bool,
    /// For a watchdog, how its subtree stood when it started.
    #[prost(bytes = "vec", tag = "11")]
    pub fingerprint: Vec<u8>,
    /// Sealed, since a command can hold anything.
    #[prost(bytes = "vec", tag = "12")]
    pub submission: Vec<u8>,
    /// Why it was not let start.
    #[prost(message, repeated, tag = "40")]
    pub admission_faults: Vec<pb::AdmissionFault>,
    /// The untrusted run whose quotas it shares, if one sponsors it.
    #[prost(string, tag = "20")]
    pub quota_owner: String,
}

impl Run {
    pub fn queued(
        company: CompanyId,
        (issue, project): (IssueId, Option<ProjectId>),
        agent: AgentId,
        creator: Actor,
    ) -> Self {
        Self {
            id: RunId::generate(),
            company,
            agent,
            issue,
            project,
            retry_of: None,
            creator,
            kind: RunKind::Task,
            status: Status::Queued,
            stop_reason: None,
            preset: None,
            tainted: false,
            exit_code: None,
            verdict: None,
            details: Details {
                attempt: 1,
                ..Details::default()
            },
            holder: None,
            reported: false,
            promote_to: None,
            timeout: DEFAULT_TIMEOUT,
            lease: DEFAULT_LEASE,
            created: Time::now(),
            started: None,
            lease_expires: None,
            ended: None,
        }
    }

    /// Keeps the boundary and taint of `from`. One that has started has those of its own forebears in its snapshot.
    pub fn inherit(&mut self, from: &Self) {
        self.tainted |= from.tainted;
        let older = if from.started.is_some() {
            &[][..]
        } else {
            &from.details.forebears
        };
        self.details
            .forebears
            .extend(older.iter().cloned().chain([from.id.to_string()]));
    }

    pub fn deadline(&self) -> Option<Time> {
        self.started.map(|started| started + self.timeout)
    }

    pub fn is_overdue(&self, now: Time) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    /// A lease is cut short near the deadline, so that no token outlives it by more than the shortest lease.
    pub fn next_lease(&self, now: Time) -> Duration {
        self.deadline()
            .map_or(self.timeout, |deadline| deadline.since(now))
            .clamp(*LEASES.start(), self.lease)
    }

    pub fn quota_owner(&self) -> Option<AnyId> {
        field::optional_target(&self.details.quota_owner)
    }

    pub fn payer(&self) -> Payer {
        payer(Level::Run, self.id)
    }

    /// Everyone whose budget the run draws on.
    pub fn payers(&self) -> Vec<Payer> {
        let above = [
            payer(Level::Agent, self.agent),
            payer(Level::Company, self.company),
        ];
        let parents = self
            .details
            .parents
            .iter()
            .map(|parent| payer(Level::Run, parent));
        parents
            .chain([self.payer()])
            .chain(self.project.map(|project| payer(Level::Project, project)))
            .chain(above)
            .collect()
    }

    pub fn notice(&self, event: Event, reason: StopReason) -> Notice {
        Notice::new(event, self.company, self.id.any(), reason)
            .on(Some(self.issue), Some(self.agent))
    }

    pub fn note_progress(&mut self) {
        self.details.setbacks.clear();
    }

    /// Halts the run when one step keeps going wrong, or very many do, with no success in between.
    pub fn note_setback(&mut self, action: &[u8]) {
        let mark = u64::from_be_bytes(paddock_keys::array(action));
        let setbacks = &mut self.details.setbacks;
        setbacks.push(mark);
        if setbacks.len() >= MAX_SETBACKS
            || setbacks.iter().filter(|other| **other == mark).count() >= MAX_SAME_SETBACKS
        {
            setbacks.clear();
            self.details.halt.get_or_insert(Ruling {
                decision: Decision::Stop.into(),
                reason: Reason::NoProgress.to_string(),
                stop_reason: StopReason::NoProgress.into(),
                message: "your steps keep failing or being denied; report what you have, and exit"
                    .into(),
                ..Ruling::default()
            });
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    pub fn takes_checkout(&self) -> bool {
        self.kind != RunKind::Watchdog
    }

    pub fn illegal_move(&self) -> Error {
        let why = self
            .stop_reason
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        Error::new(
            Reason::IllegalTransition,
            format!("the run is {}{why}", self.status),
        )
    }

    pub fn check_claimable(&self, repeated_by: Option<Actor>) -> Result<()> {
        let is_repeat = self.status == Status::Running && self.holder == repeated_by;
        if self.status == Status::Queued || is_repeat {
            Ok(())
        } else {
            Err(self.illegal_move())
        }
    }

    pub fn check_running(&self) -> Result<()> {
        if self.status == Status::Running {
            Ok(())
        } else {
            Err(self.illegal_move())
        }
    }

    pub fn start(&mut self, holder: Actor, now: Time) {
        self.status = Status::Running;
        self.holder = Some(holder);
        self.started.get_or_insert(now);
        self.details.admission_faults.clear();
        self.lease_expires = Some(now + self.next_lease(now));
    }

    /// The first ending stands. With no `reason`, the agent exited by itself.
    pub fn end(&mut self, reason: Option<StopReason>, now: Time) {
        if self.has_ended() {
            return;
        }
        let lacks_verdict = self.preset == Some(Preset::LowTrustReview) && self.verdict.is_none();
        let reason = reason
            .or(self.details.halt.as_ref().map(Ruling::stop_reason))
            .unwrap_or(match self.exit_code {
                Some(0) if lacks_verdict => StopReason::NoVerdict,
                Some(0) => StopReason::Completed,
                _ => StopReason::AgentFailed,
            });
        self.status = match reason {
            StopReason::Completed | StopReason::NoVerdict => Status::Succeeded,
            StopReason::Cancelled | StopReason::Paused | StopReason::Superseded => {
                Status::Cancelled
            }
            StopReason::DeadlineExceeded => Status::TimedOut,
            _ => Status::Failed,
        };
        self.verdict = self
            .verdict
            .or(lacks_verdict.then_some(Verdict::Inconclusive));
        self.stop_reason = Some(reason);
        self.ended = Some(now);
        self.lease_expires = None;
        self.details.env.clear();
        self.details
            .services
            .iter_mut()
            .for_each(|service| service.running = false);
    }

    /// The stamp for what this run left behind, if it was not trusted.
    pub fn stamp(&self) -> Option<SourceTrust> {
        (self.tainted || self.preset != Some(Preset::Standard)).then(|| SourceTrust {
            preset: self.preset.unwrap_or_default().into(),
            disposition: Disposition::Quarantined.into(),
            source_issue_id: self.issue.to_string(),
            source_run_id: self.id.to_string(),
            source_agent_id: self.agent.to_string(),
            source_key_id: String::new(),
        })
    }

    pub fn message(&self) -> Option<pb::Run> {
        Some(pb::Run {
            id: self.id.to_string(),
            agent_id: self.agent.to_string(),
            issue_id: self.issue.to_string(),
            kind: self.kind.into(),
            status: self.status.into(),
            stop_reason: self.stop_reason.unwrap_or_default().into(),
            preset: self.preset.unwrap_or_default().into(),
            tainted: self.tainted,
            exit_code: self.exit_code,
            verdict: self.verdict.unwrap_or_default().into(),
            refusals: self.details.refusals.clone(),
            services: self.details.services.clone(),
            create_time: Some(self.created.into()),
            start_time: self.started.map(Into::into),
            lease_expire_time: self.lease_expires.map(Into::into),
            deadline: self.deadline().map(Into::into),
            end_time: self.ended.map(Into::into),
            halt: self
                .details
                .halt
                .as_ref()
                .map_or(0, |halt| halt.stop_reason),
            halted_by: self
                .details
                .halt
                .as_ref()
                .and_then(|halt| halt.payer.clone()),
            parent_run_id: field::or_empty(self.details.parents.first()),
            retry_of_run_id: field::or_empty(self.retry_of),
            attempt: self.details.attempt,
            creator: Some(self.creator.into()),
            woken: self.details.woken,
            admission_reason: field::or_empty(
                self.details
                    .admission_faults
                    .first()
                    .map(|fault| &fault.reason),
            ),
            admission_faults: self.faults_for_anyone(),
        })
    }
}

/// A run's record is shown unstamped, so its refusals may hold only words that Paddock knows.
pub fn check_refusals(refusals: &[Refusal]) -> Result<()> {
    field::count("refusals", refusals.len(), MAX_REFUSALS)?;
    let is_known = |refusal: &Refusal| {
        refusal.reason.parse::<Reason>().is_ok()
            && (refusal.action.is_empty()
                || GATEWAY_ACTIONS.contains(&refusal.action.as_str())
                || METHODS.iter().any(|method| method.action == refusal.action))
    };
    if refusals.iter().all(is_known) {
        Ok(())
    } else {
        Err(Error::invalid(
            "refusals",
            "must name known actions and reasons",
        ))
    }
}
