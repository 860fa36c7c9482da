//! Who a caller is and how far it is trusted, as policy states it now.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use crate::{
    AgentId, AnyId, CompanyId, EnvironmentId, IssueId, KeyId, PersonId, ProjectId, Resolution,
    RunId, RunnerScope,
};

/// Each role covers the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Viewer,
    Approver,
    Admin,
}

/// The parts of Paddock that hold a service credential.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Secrets,
    Interactions,
    Runs,
    Runner,
    Gateway,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum RunKind {
    Task,
    /// Reaches its own issue and no other.
    SkillTest,
    /// Watches its issue's subtree without checking it out.
    Watchdog,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: RunId,
    pub kind: RunKind,
    pub agent: AgentId,
    pub issue: IssueId,
    pub parent: Option<IssueId>,
    pub project: Option<ProjectId>,
    pub environment: Option<EnvironmentId>,
    pub tainted: bool,
    /// Its snapshot contains it, so it stays contained whatever becomes of current policy.
    pub started_contained: bool,
    /// The untrusted run from which this run's work began, if that is another run.
    pub sponsor: Option<RunId>,
}

/// Where a task-bridge key may file issues.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BridgeScope {
    pub projects: BTreeSet<ProjectId>,
    pub parents: BTreeSet<IssueId>,
    pub assignees: BTreeSet<AgentId>,
    /// An admin vouches for the text that the key files, so it is neither stamped nor contained.
    pub trusted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    /// An operator also manages the installation: companies, service keys and signing keys.
    Person {
        id: PersonId,
        role: Role,
        operator: bool,
    },
    AgentKey {
        key: KeyId,
        agent: AgentId,
    },
    Run(Run),
    Bridge {
        key: KeyId,
        scope: BridgeScope,
    },
    Service {
        key: KeyId,
        service: Service,
        scope: RunnerScope,
    },
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, IntoStaticStr, Serialize, Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum ActorKind {
    Person,
    AgentKey,
    Run,
    Bridge,
    Service,
}

/// Who did something: a person, a run, or a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub kind: ActorKind,
    pub id: AnyId,
}

impl Actor {
    /// Paddock itself, as the author of what no caller asked for, such as a recovery issue.
    pub const SYSTEM: Self = Self {
        kind: ActorKind::Service,
        id: AnyId::from_u128(u128::MAX),
    };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// Services belong to none.
    pub company: Option<CompanyId>,
    pub identity: Identity,
    /// For a run, its snapshot narrowed by current policy. For an agent key, its agent's own
    /// policy.
    pub resolution: Resolution,
}

impl Standing {
    pub fn actor(&self) -> Actor {
        let (kind, id) = match &self.identity {
            Identity::Person { id, .. } => (ActorKind::Person, id.any()),
            Identity::AgentKey { key, .. } => (ActorKind::AgentKey, key.any()),
            Identity::Run(run) => (ActorKind::Run, run.id.any()),
            Identity::Bridge { key, .. } => (ActorKind::Bridge, key.any()),
            Identity::Service { key, .. } => (ActorKind::Service, key.any()),
        };
        Actor { kind, id }
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.identity {
            Identity::Run(run) => Some(run),
            _ => None,
        }
    }

    /// The agent that a key or a run acts as.
    pub fn agent(&self) -> Option<AgentId> {
        match &self.identity {
            Identity::AgentKey { agent, .. } => Some(*agent),
            Identity::Run(run) => Some(run.agent),
            _ => None,
        }
    }

    pub fn runner_scope(&self) -> Option<&RunnerScope> {
        match &self.identity {
            Identity::Service {
                service: Service::Runner,
                scope,
                ..
            } => Some(scope),
            _ => None,
        }
    }

    /// Whether this caller can have anything to do with `company`.
    pub fn reaches(&self, company: CompanyId) -> bool {
        match self.runner_scope() {
            Some(scope) => scope.allows(company),
            None => self.company.is_none_or(|own| own == company),
        }
    }

    pub fn is_person(&self) -> bool {
        matches!(self.identity, Identity::Person { .. })
    }
}
