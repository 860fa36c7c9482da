//! The types that describe one use of a secret: whose bindings apply, which one was found, and what
//! is recorded.

use paddock_api::secrets::{self as pb, Route};
use paddock_trust::{
    AgentId, AnyId, EnvOwner, EnvironmentId, ProjectId, Reason, Run, RunId, SecretId, Standing,
    table::{Bound, Mode},
};

use super::{Envelope, VersionRef};

/// The agent, project and environment whose bindings apply to a run.
#[derive(Clone, Copy)]
pub struct RunTargets {
    pub agent: AgentId,
    pub project: Option<ProjectId>,
    pub environment: Option<EnvironmentId>,
}

/// One agent, project or environment that can have bindings.
#[derive(Clone, Copy)]
pub struct BindingTarget {
    pub owner: EnvOwner,
    pub id: AnyId,
}

impl RunTargets {
    pub fn of(run: &Run) -> Self {
        Self {
            agent: run.agent,
            project: run.project,
            environment: run.environment,
        }
    }

    /// The targets in order of precedence: an agent's own binding wins over its project's, and that
    /// over its environment's.
    pub fn by_precedence(self) -> Vec<BindingTarget> {
        let mut targets = vec![BindingTarget {
            owner: EnvOwner::Agent,
            id: self.agent.any(),
        }];
        if let Some(project) = self.project {
            targets.push(BindingTarget {
                owner: EnvOwner::Project,
                id: project.any(),
            });
        }
        if let Some(environment) = self.environment {
            targets.push(BindingTarget {
                owner: EnvOwner::Environment,
                id: environment.any(),
            });
        }
        targets
    }
}

/// A binding, with the version of its secret that it leads to now.
#[derive(Clone)]
pub struct ResolvedBinding {
    /// What the decision table needs to know of the binding.
    pub bound: Bound,
    pub version: VersionRef,
    pub envelope: Envelope,
    /// Whether the secret is disabled.
    pub disabled: bool,
    /// Empty unless the binding is injected.
    pub env_name: String,
    /// Empty unless the binding is brokered.
    pub route: Route,
}

/// A brokered binding, as the decision table and as the gateway need it.
pub struct BrokeredBinding {
    pub bound: Bound,
    pub message: pb::Binding,
}

/// A caller's request for the secret with a name.
pub struct FetchByName<'a> {
    pub user: &'a Standing,
    pub name: &'a str,
}

/// The HTTP request to which a gateway wants to add a secret.
pub struct BrokeredRequest {
    pub host: String,
    pub method: String,
    pub path: String,
    /// The binding's route as the gateway knows it, which says how it will send the secret.
    pub known_route: Option<Route>,
}

impl BrokeredRequest {
    /// Whether a binding with `route` is for this request, and still sends the secret the same way.
    pub fn is_covered_by(&self, route: &Route) -> bool {
        let is_sent_alike = match &self.known_route {
            Some(known) => known.is_sent_like(route),
            None => true,
        };
        route.covers(&self.host, &self.method, &self.path) && is_sent_alike
    }
}

/// One attempt to use a secret, as its access record has it.
pub struct SecretUse<'a> {
    pub user: &'a Standing,
    pub mode: Mode,
    /// `None` if the request led to no binding.
    pub binding: Option<&'a ResolvedBinding>,
    /// `None` if the use was allowed.
    pub refusal: Option<Reason>,
}

/// Which access records to list.
pub struct AccessRecordFilter<'a> {
    /// Those of the secrets that have or had this name.
    pub secret_name: Option<&'a str>,
    pub secret: Option<SecretId>,
    pub run: Option<RunId>,
    pub refused_only: bool,
    pub newest_first: bool,
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    fn owners(targets: RunTargets) -> Vec<EnvOwner> {
        let targets = targets.by_precedence();
        targets.iter().map(|target| target.owner).collect()
    }

    #[test]
    fn an_agent_comes_before_its_project_and_its_environment() {
        use EnvOwner::{Agent, Environment, Project};
        let mut targets = RunTargets {
            agent: Id::generate(),
            project: Some(Id::generate()),
            environment: Some(Id::generate()),
        };
        assert_eq!(owners(targets), [Agent, Project, Environment]);
        targets.project = None;
        assert_eq!(owners(targets), [Agent, Environment]);
    }
}
