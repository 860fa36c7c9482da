//! A run, and what can be told from it.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time,
    bounds::LEASES,
    common::{Disposition, Preset, RunKind, SourceTrust, Variable},
    field,
    runs::{
        self as pb, AdmissionFault, Level, Limits, Payer, Refusal, Ruling, RunStatus as Status,
        RuntimeServiceState, StopReason, Verdict,
    },
};
use paddock_trust::{
    Actor, AgentId, AnyId, CompanyId, Id, IssueId, ProjectId, Reason, RunId, Standing,
};

use super::refusal;
use crate::rules::{
    budgets::payer,
    issues::IssueScope,
    notices::{Event, Notice},
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);
pub const DEFAULT_LEASE: Duration = Duration::from_secs(60);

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
    /// It is not known until the run starts.
    pub preset: Option<Preset>,
    pub tainted: bool,
    pub exit_code: Option<i32>,
    pub verdict: Option<Verdict>,
    pub details: RunDetails,
    /// Who claimed it.
    pub holder: Option<Actor>,
    /// The holder has said how the agent ended.
    pub reported: bool,
    /// The issue that promoted copies of its text go to.
    pub promote_to: Option<IssueId>,
    pub timeout: Duration,
    pub lease: Duration,
    pub created: Time,
    pub started: Option<Time>,
    /// It is set only while the run is running.
    pub lease_expires: Option<Time>,
    pub ended: Option<Time>,
}

/// The parts of a run that no query needs. They are stored as one protobuf message.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RunDetails {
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
    /// The start of the digest of each step that has failed or been denied since the last success.
    #[prost(fixed64, repeated, tag = "9")]
    pub failed_steps: Vec<u64>,
    /// A wake queued it.
    #[prost(bool, tag = "10")]
    pub woken: bool,
    /// For a watchdog, how its subtree stood when it started.
    #[prost(bytes = "vec", tag = "11")]
    pub fingerprint: Vec<u8>,
    /// What a person submitted for it to do. It is sealed, since a command can hold anything.
    #[prost(bytes = "vec", tag = "12")]
    pub submission: Vec<u8>,
    /// The untrusted run whose quotas it shares, if one sponsors it.
    #[prost(string, tag = "20")]
    pub quota_owner: String,
    /// Why it was not allowed to start.
    #[prost(message, repeated, tag = "40")]
    pub admission_faults: Vec<AdmissionFault>,
}

/// What the decision table needs to know of a run.
#[derive(Clone, Copy)]
pub struct RunRef {
    pub id: RunId,
    pub company: CompanyId,
    pub issue: IssueId,
    pub agent: AgentId,
    pub holder: Option<Actor>,
}

impl RunRef {
    /// Stands in for a run that does not exist, so that its caller gets the same refusal as for a
    /// run that it may not see.
    pub fn nonexistent(id: RunId) -> Self {
        Self {
            id,
            company: Id::NONEXISTENT,
            issue: Id::NONEXISTENT,
            agent: Id::NONEXISTENT,
            holder: None,
        }
    }
}

impl Run {
    pub fn queued(scope: IssueScope, agent: AgentId, creator: Actor, now: Time) -> Self {
        Self {
            id: RunId::generate(),
            company: scope.company,
            agent,
            issue: scope.issue,
            project: scope.project,
            retry_of: None,
            creator,
            kind: RunKind::Task,
            status: Status::Queued,
            stop_reason: None,
            preset: None,
            tainted: false,
            exit_code: None,
            verdict: None,
            details: RunDetails {
                attempt: 1,
                ..RunDetails::default()
            },
            holder: None,
            reported: false,
            promote_to: None,
            timeout: DEFAULT_TIMEOUT,
            lease: DEFAULT_LEASE,
            created: now,
            started: None,
            lease_expires: None,
            ended: None,
        }
    }

    pub fn has_started(&self) -> bool {
        self.started.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    /// Whether it has neither started nor ended.
    pub fn is_waiting(&self) -> bool {
        !self.has_started() && !self.has_ended()
    }

    /// Whether its lease still holds, which is what lets it write.
    pub fn is_leased(&self, now: Time) -> bool {
        self.lease_expires.is_some_and(|expires| expires > now)
    }

    /// Whether it checks its issue out. A watchdog's run does not.
    pub fn takes_checkout(&self) -> bool {
        self.kind != RunKind::Watchdog
    }

    pub fn deadline(&self) -> Option<Time> {
        self.started.map(|started| started + self.timeout)
    }

    pub fn is_overdue(&self, now: Time) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    /// How long its next lease lasts. A lease is cut short near the deadline, so that no token
    /// outlives that by more than the shortest lease.
    pub fn next_lease(&self, now: Time) -> Duration {
        let time_left = self
            .deadline()
            .map_or(self.timeout, |deadline| deadline.since(now));
        time_left.clamp(*LEASES.start(), self.lease)
    }

    pub fn quota_owner(&self) -> Option<AnyId> {
        field::optional_target(&self.details.quota_owner)
    }

    /// The run itself, as the owner of an account.
    pub fn payer(&self) -> Payer {
        payer(Level::Run, self.id)
    }

    /// Everyone whose budget the run draws on.
    pub fn payers(&self) -> Vec<Payer> {
        let mut payers = Vec::new();
        for parent in &self.details.parents {
            payers.push(payer(Level::Run, parent));
        }
        payers.push(self.payer());
        if let Some(project) = self.project {
            payers.push(payer(Level::Project, project));
        }
        payers.push(payer(Level::Agent, self.agent));
        payers.push(payer(Level::Company, self.company));
        payers
    }

    pub fn notice(&self, event: Event, reason: StopReason) -> Notice {
        Notice::new(event, self.company, self.id.any(), reason)
            .on(Some(self.issue), Some(self.agent))
    }

    /// The error for a request that does not fit the run's status.
    pub fn illegal_move(&self) -> Error {
        let message = match self.stop_reason {
            Some(reason) => format!("the run is {} ({reason})", self.status),
            None => format!("the run is {}", self.status),
        };
        Error::new(Reason::IllegalTransition, message)
    }

    pub fn check_running(&self) -> Result<()> {
        if self.status != Status::Running {
            return Err(self.illegal_move());
        }
        Ok(())
    }

    /// Checks that its holder may still add to what it has left behind.
    pub fn check_not_reported(&self) -> Result<()> {
        if self.reported {
            return Err(self.illegal_move());
        }
        Ok(())
    }

    /// Whether it is contained or tainted, by the same rule that clients apply to its record.
    pub fn is_untrusted(&self) -> bool {
        let record = pb::Run {
            preset: self.preset.unwrap_or_default().into(),
            tainted: self.tainted,
            ..Default::default()
        };
        record.is_untrusted()
    }

    /// The stamp for what this run left behind, if it is untrusted.
    pub fn stamp(&self) -> Option<SourceTrust> {
        if !self.is_untrusted() {
            return None;
        }
        Some(SourceTrust {
            preset: self.preset.unwrap_or_default().into(),
            disposition: Disposition::Quarantined.into(),
            source_issue_id: self.issue.to_string(),
            source_run_id: self.id.to_string(),
            source_agent_id: self.agent.to_string(),
            source_key_id: String::new(),
        })
    }

    /// The run's record, as anyone who may read the run may see it.
    pub fn message(&self) -> pb::Run {
        let halt = self.details.halt.as_ref();
        let faults = &self.details.admission_faults;
        pb::Run {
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
            halt: halt.map_or(0, |halt| halt.stop_reason),
            halted_by: halt.and_then(|halt| halt.payer.clone()),
            parent_run_id: field::or_empty(self.details.parents.first()),
            retry_of_run_id: field::or_empty(self.retry_of),
            attempt: self.details.attempt,
            creator: Some(self.creator.into()),
            woken: self.details.woken,
            admission_reason: field::or_empty(faults.first().map(|fault| &fault.reason)),
            admission_faults: faults.iter().map(refusal::without_detail).collect(),
        }
    }

    /// The run's record, with the details that only people may read if `reader` is one.
    pub fn message_for(&self, reader: &Standing) -> pb::Run {
        let mut message = self.message();
        if reader.is_person() {
            message
                .admission_faults
                .clone_from(&self.details.admission_faults);
        }
        message
    }
}
