//! Grants. A grant makes a run's token work, and holds the boundary that the run started with.
//!
//! It is live until its lease lapses or the run ends, and is never live again.

use std::time::Duration;

use paddock_api::{Error, Result, Time, bounds::LEASES, field};
use paddock_trust::{
    Actor, AgentId, CompanyId, Containment, IssueId, KeyId, Reason, Resolution, Run, Standing,
};

use super::{Dependencies, KeyStatus};

pub fn parse_lease(lease: Option<prost_types::Duration>) -> Result<Duration> {
    field::required("lease", field::duration("lease", lease, LEASES)?)
}

/// The error for a holder whose run is not live. It does not blame the holder's own credential.
pub fn run_ended() -> Error {
    let message = "the run has ended, or has another holder";
    Error::new(Reason::IllegalTransition, message).next("open a new run")
}

/// A grant that is to be stored.
pub struct NewGrant<'a> {
    pub run: &'a Run,
    /// The run's boundary at its start, if it is contained.
    pub snapshot: Option<&'a Containment>,
    pub sandboxed: bool,
    pub expires: Time,
}

/// A stored grant that has neither lapsed nor ended.
pub struct Grant {
    pub run: Run,
    pub company: CompanyId,
    /// The ancestors of the run's issue.
    pub ancestors: Vec<IssueId>,
    /// The run's boundary at its start, if it was contained. No later policy widens it.
    pub snapshot: Option<Containment>,
    pub sandboxed: bool,
    pub expires: Time,
    /// Who claimed the run, and carries it out.
    pub holder: Option<Actor>,
    pub holder_key: KeyId,
    /// A run lives only while its holder's key works and its agent is enabled.
    pub status: KeyStatus,
}

impl Grant {
    /// Adds what the run's standing depends on.
    pub fn add_to(&self, dependencies: &mut Dependencies) {
        dependencies.add(self.run.id.any());
        dependencies.add(self.run.agent.any());
        dependencies.add(self.run.issue.any());
        dependencies.add(self.holder_key.any());
        for ancestor in &self.ancestors {
            dependencies.add(ancestor.any());
        }
        if let Some(project) = self.run.project {
            dependencies.add(project.any());
        }
        dependencies.expire_by(self.expires);
        if let Some(key_expires) = self.status.expires {
            dependencies.expire_by(key_expires);
        }
    }
}

/// A live grant, with the run's standing under the policies of this moment.
pub struct LiveGrant {
    pub standing: Standing,
    pub holder: Option<Actor>,
    pub sandboxed: bool,
}

impl LiveGrant {
    /// Refuses to renew a run that policy would not let go on as it is.
    pub fn check_renewable(&self) -> Result<()> {
        match &self.standing.resolution {
            Resolution::Denied(denial) => Err(denial.refusal().into()),
            Resolution::Contained(_) if !self.sandboxed => {
                let message = "policy now contains this run, and it is not in a sandbox";
                let error = Error::new(Reason::LowTrustRequiresSandboxEnvironment, message);
                Err(error.next("stop the agent"))
            }
            Resolution::Contained(_) | Resolution::Standard => Ok(()),
        }
    }
}

/// Whom a grant is between, whether it is live or not.
pub struct GrantParties {
    pub agent: AgentId,
    pub issue: IssueId,
    /// `None` for a run that ended before it was granted.
    pub holder: Option<Actor>,
}

/// What a run keeps from its parent runs and its earlier attempts.
#[derive(Default)]
pub struct Inheritance {
    /// The boundaries of those that were contained.
    pub snapshots: Vec<Containment>,
    /// Whether any of them was tainted.
    pub tainted: bool,
}
