//! Puts a run's configuration together and holds it to the runtime conditions.

use std::collections::BTreeMap;

use paddock_api::{
    Error, Result,
    common::{Variable, variable::Source},
    field,
    policy::{AgentConfig, Environment, GrantRunRequest, Launch, Price, Project, Skill},
};
use paddock_trust::{
    Binding, EnvOwner, EnvValue, EnvVar, Lineage, Resolution, Run, RunKind, Runtime, admit,
    table::{Bound, Mode},
};

/// Everything that is configured for one run.
pub struct Setup {
    pub agent: AgentConfig,
    pub project: Project,
    pub environment: Environment,
    pub skills: Vec<Skill>,
    pub prices: Vec<Price>,
}

pub struct Admitted {
    pub launch: Launch,
    pub sandboxed: bool,
}

impl Setup {
    /// `stated` is the holder's account of how it runs agents, if its word counts.
    pub fn admit(
        self,
        run: &Run,
        issue: &Lineage,
        resolution: &Resolution,
        request: &GrantRunRequest,
        stated: Option<&paddock_api::policy::Runtime>,
    ) -> Result<Admitted> {
        let runtime = Runtime {
            can_isolate: stated.is_some_and(|stated| stated.can_isolate),
            isolated_workspace: stated
                .is_some_and(|stated| stated.workspace_mode == "isolated_workspace"),
            sandboxed: stated.is_some_and(|stated| stated.driver == "sandbox"),
            issue: Some(issue.clone()),
            env: self.variables(&request.env)?,
            bindings: prefer_granted(bindings(run, issue, request)?, resolution),
            runtime_services: self.environment.services.len(),
            distrusted: run.tainted || run.kind == RunKind::SkillTest,
        };
        if let Some(refusal) = Error::violations(admit(issue.company, resolution, &runtime)) {
            return Err(refusal);
        }

        let inline = runtime.env.iter().filter_map(|var| match &var.value {
            EnvValue::Inline(value) => Some(Variable {
                name: var.name.clone(),
                source: Some(Source::Value(value.clone())),
            }),
            EnvValue::Secret(_) => None,
        });
        let injected = runtime
            .env
            .iter()
            .filter_map(|var| runtime.bindings_for(var).next());
        let launch = Launch {
            command: self.agent.command,
            env: inline.collect(),
            binding_ids: injected.map(|binding| binding.id.to_string()).collect(),
            instructions: self.agent.instructions,
            skills: self.skills,
            services: self.environment.services,
            egress: self.agent.egress,
            client: self.agent.client,
            model: self.agent.model,
            concurrency: self.agent.concurrency,
            image: self.agent.image,
            timeout_seconds: self.agent.timeout_seconds,
            prices: self.prices,
            ..Launch::default()
        };
        Ok(Admitted {
            launch,
            sandboxed: runtime.sandboxed,
        })
    }

    /// The variables that take effect. A later owner's replaces an earlier one's of the same name.
    fn variables(&self, of_run: &[Variable]) -> Result<Vec<EnvVar>> {
        let owners = [
            (EnvOwner::Environment, self.environment.env.as_slice()),
            (EnvOwner::Project, &self.project.env),
            (EnvOwner::Agent, &self.agent.env),
            (EnvOwner::Agent, of_run),
        ];
        let mut effective = BTreeMap::new();
        for (owner, variables) in owners {
            for Variable { name, source } in variables {
                let value = match field::required("env", source.as_ref())? {
                    Source::Value(value) => EnvValue::Inline(value.clone()),
                    Source::SecretId(secret) => EnvValue::Secret(field::id("env", secret)?),
                };
                effective.insert(
                    name,
                    EnvVar {
                        owner,
                        name: name.clone(),
                        value,
                    },
                );
            }
        }
        Ok(effective.into_values().collect())
    }
}

/// Those of the offered bindings that are for this run's agent, project or environment.
fn bindings(run: &Run, issue: &Lineage, request: &GrantRunRequest) -> Result<Vec<Binding>> {
    let mut bindings = Vec::new();
    for offered in &request.bindings {
        let bound = Bound {
            id: field::id("bindings.id", &offered.id)?,
            company: issue.company,
            mode: Mode::Injected,
            owner: field::required("bindings.owner", offered.owner().known())?,
            target: field::id("bindings.target_id", &offered.target_id)?,
            run: None,
        };
        if bound.applies_to(run) {
            let secret = field::id("bindings.secret_id", &offered.secret_id)?;
            bindings.push(Binding {
                id: bound.id,
                secret,
                owner: bound.owner,
                config_path: format!("env.{}", offered.env_name),
            });
        }
    }
    Ok(bindings)
}

/// Drops a binding that is not granted where a granted one does the same job, so that it spoils nothing.
fn prefer_granted(bindings: Vec<Binding>, resolution: &Resolution) -> Vec<Binding> {
    let is_granted = |binding: &Binding| {
        resolution
            .containment()
            .is_none_or(|own| own.bindings.contains(&binding.id))
    };
    let is_twin = |a: &Binding, b: &Binding| {
        (a.secret, a.owner, &a.config_path) == (b.secret, b.owner, &b.config_path)
    };
    let is_needed = |binding: &&Binding| {
        is_granted(binding)
            || !bindings
                .iter()
                .any(|other| is_granted(other) && is_twin(binding, other))
    };
    bindings.iter().filter(is_needed).cloned().collect()
}
