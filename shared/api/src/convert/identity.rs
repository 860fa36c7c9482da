//! Identities and lineage.

use paddock_trust::{Actor, BridgeScope, Identity, Lineage, Run, RunnerScope, Standing};

use crate::{
    Error, Result, common,
    field::{self, or_empty, strings},
    policy::{self as pb, identity::Kind},
};

impl From<Actor> for common::Actor {
    fn from(actor: Actor) -> Self {
        Self {
            kind: common::ActorKind::from(actor.kind).into(),
            id: actor.id.to_string(),
        }
    }
}

impl TryFrom<common::Actor> for Actor {
    type Error = Error;

    fn try_from(actor: common::Actor) -> Result<Self> {
        Ok(Self {
            kind: field::required("kind", actor.kind().known())?,
            id: field::id("id", &actor.id)?,
        })
    }
}

impl From<&Lineage> for pb::Lineage {
    fn from(lineage: &Lineage) -> Self {
        Self {
            issue_id: lineage.issue.to_string(),
            company_id: lineage.company.to_string(),
            project_id: or_empty(lineage.project),
            ancestor_ids: strings(&lineage.ancestors),
            creator: lineage.creator.map(Into::into),
        }
    }
}

impl TryFrom<pb::Lineage> for Lineage {
    type Error = Error;

    fn try_from(lineage: pb::Lineage) -> Result<Self> {
        Ok(Self {
            issue: field::id("issue_id", &lineage.issue_id)?,
            company: field::id("company_id", &lineage.company_id)?,
            project: field::optional_id("project_id", &lineage.project_id)?,
            ancestors: lineage
                .ancestor_ids
                .iter()
                .map(|id| field::id("ancestor_ids", id))
                .collect::<Result<_>>()?,
            creator: lineage.creator.map(Actor::try_from).transpose()?,
        })
    }
}

impl From<&BridgeScope> for pb::BridgeScope {
    fn from(scope: &BridgeScope) -> Self {
        Self {
            project_ids: strings(&scope.projects),
            parent_issue_ids: strings(&scope.parents),
            allowed_assignee_agent_ids: strings(&scope.assignees),
            trusted: scope.trusted,
        }
    }
}

impl TryFrom<&pb::BridgeScope> for BridgeScope {
    type Error = Error;

    fn try_from(scope: &pb::BridgeScope) -> Result<Self> {
        if scope.project_ids.is_empty() && scope.parent_issue_ids.is_empty() {
            return Err(Error::invalid(
                "bridge",
                "needs at least one project or parent issue",
            ));
        }
        Ok(Self {
            projects: field::ids("project_ids", &scope.project_ids)?,
            parents: field::ids("parent_issue_ids", &scope.parent_issue_ids)?,
            assignees: field::ids(
                "allowed_assignee_agent_ids",
                &scope.allowed_assignee_agent_ids,
            )?,
            trusted: scope.trusted,
        })
    }
}

impl From<&RunnerScope> for pb::RunnerScope {
    fn from(scope: &RunnerScope) -> Self {
        Self {
            company_ids: strings(&scope.companies),
            open: scope.is_open,
        }
    }
}

impl TryFrom<pb::RunnerScope> for RunnerScope {
    type Error = Error;

    fn try_from(scope: pb::RunnerScope) -> Result<Self> {
        Ok(Self {
            companies: field::ids("company_ids", &scope.company_ids)?,
            is_open: scope.open,
        })
    }
}

pub fn write_identity(standing: &Standing) -> pb::Identity {
    let kind = match &standing.identity {
        Identity::Person { role, operator, .. } => Kind::Person(pb::identity::Person {
            role: pb::Role::from(*role).into(),
            operator: *operator,
        }),
        Identity::AgentKey { agent, .. } => Kind::AgentId(agent.to_string()),
        Identity::Run(run) => Kind::Run(pb::identity::Run {
            kind: common::RunKind::from(run.kind).into(),
            agent_id: run.agent.to_string(),
            issue_id: run.issue.to_string(),
            parent_issue_id: or_empty(run.parent),
            project_id: or_empty(run.project),
            environment_id: or_empty(run.environment),
            tainted: run.tainted,
            started_contained: run.started_contained,
            sponsor_run_id: or_empty(run.sponsor),
        }),
        Identity::Bridge { scope, .. } => Kind::Bridge(scope.into()),
        Identity::Service { service, .. } => Kind::Service(common::Service::from(*service).into()),
    };
    pb::Identity {
        id: standing.actor().id.to_string(),
        company_id: or_empty(standing.company),
        kind: Some(kind),
        runner_scope: standing.runner_scope().map(Into::into),
    }
}

pub fn read_standing(
    identity: Option<pb::Identity>,
    resolution: Option<pb::Resolution>,
) -> Result<Standing> {
    let pb::Identity {
        id,
        company_id,
        kind,
        runner_scope,
    } = field::required("identity", identity)?;
    let identity = match field::required("identity", kind)? {
        Kind::Person(person) => Identity::Person {
            id: field::id("id", &id)?,
            role: field::required("role", person.role().known())?,
            operator: person.operator,
        },
        Kind::AgentId(agent) => Identity::AgentKey {
            key: field::id("id", &id)?,
            agent: field::id("agent_id", &agent)?,
        },
        Kind::Run(run) => Identity::Run(Run {
            id: field::id("id", &id)?,
            kind: field::required("kind", run.kind().known())?,
            agent: field::id("agent_id", &run.agent_id)?,
            issue: field::id("issue_id", &run.issue_id)?,
            parent: field::optional_id("parent_issue_id", &run.parent_issue_id)?,
            project: field::optional_id("project_id", &run.project_id)?,
            environment: field::optional_id("environment_id", &run.environment_id)?,
            tainted: run.tainted,
            started_contained: run.started_contained,
            sponsor: field::optional_id("sponsor_run_id", &run.sponsor_run_id)?,
        }),
        Kind::Bridge(scope) => Identity::Bridge {
            key: field::id("id", &id)?,
            scope: (&scope).try_into()?,
        },
        Kind::Service(number) => {
            let service = field::choice("service", number)?.and_then(common::Service::known);
            Identity::Service {
                key: field::id("id", &id)?,
                service: field::required("service", service)?,
                scope: runner_scope.unwrap_or_default().try_into()?,
            }
        }
    };
    let company = match identity {
        Identity::Service { .. } => None,
        _ => Some(field::id("company_id", &company_id)?),
    };
    Ok(Standing {
        company,
        identity,
        resolution: field::required("resolution", resolution)?.try_into()?,
    })
}
