//! Puts a run's configuration together, and checks it against the runtime conditions.

use std::collections::BTreeMap;

use paddock_api::{
    Error, Result,
    common::{Variable, variable::Source},
    field,
    policy::{self as pb, AgentConfig, Environment, Launch, Price, Project, Skill},
};
use paddock_trust::{
    Binding, EnvOwner, EnvValue, EnvVar, Lineage, Reason, Resolution, Run, RunId, RunKind, Runtime,
    WORKSPACE_TOOLS, admit,
    table::{Bound, Mode},
};

/// Everything that is configured for the runs of one agent on one issue.
pub struct RunConfig {
    pub agent: AgentConfig,
    /// Empty if the issue is in no project.
    pub project: Project,
    /// Empty if the agent has no environment.
    pub environment: Environment,
    pub skills: Vec<Skill>,
    pub prices: Vec<Price>,
}

/// What the holder of a run brings to its launch.
pub struct LaunchInputs<'a> {
    /// Variables for this run alone.
    pub env: &'a [Variable],
    /// The injected bindings that the secrets service offers.
    pub bindings: &'a [pb::InjectableBinding],
    /// How the holder says that it runs agents. It is `None` unless the holder is believed.
    pub runtime: Option<&'a pb::Runtime>,
}

/// A launch that meets the runtime conditions.
pub struct AdmittedLaunch {
    pub launch: Launch,
    pub sandboxed: bool,
}

impl RunConfig {
    /// An ordinary, untainted run of the agent on `issue`.
    pub fn task_run(&self, id: RunId, issue: &Lineage, resolution: &Resolution) -> Result<Run> {
        Ok(Run {
            id,
            kind: RunKind::Task,
            agent: field::id("agent_id", &self.agent.id)?,
            issue: issue.issue,
            parent: issue.parent(),
            project: issue.project,
            started_contained: resolution.containment().is_some(),
            environment: field::optional_id("environment_id", &self.environment.id)?,
            tainted: false,
            sponsor: None,
        })
    }

    /// Refuses a coding agent that would be denied every tool, and so could do nothing.
    pub fn check_has_tools(&self, resolution: &Resolution) -> Result<()> {
        if let Some(granted) = resolution.containment()
            && !granted.tool_classes.contains(WORKSPACE_TOOLS)
            && !self.agent.client.is_empty()
        {
            let message = "every tool of its client would be denied; \
                           list `workspace` in the agent's `allowedToolClasses`";
            return Err(Error::new(Reason::ToolClassNotAllowed, message));
        }
        Ok(())
    }

    /// Returns what to launch, or an error with every runtime condition that the run would violate.
    pub fn admit(
        self,
        run: &Run,
        issue: &Lineage,
        resolution: &Resolution,
        inputs: &LaunchInputs<'_>,
    ) -> Result<AdmittedLaunch> {
        let env = self.effective_variables(inputs.env)?;
        let bindings = applicable_bindings(run, issue, inputs.bindings)?;
        let stated = inputs.runtime.cloned().unwrap_or_default();
        let runtime = Runtime {
            can_isolate: stated.can_isolate,
            isolated_workspace: stated.workspace_mode == "isolated_workspace",
            sandboxed: stated.driver == "sandbox",
            issue: Some(issue.clone()),
            env,
            bindings: prefer_granted(&bindings, resolution),
            runtime_services: self.environment.services.len(),
            distrusted: run.tainted || run.kind == RunKind::SkillTest,
        };
        let violations = admit(issue.company, resolution, &runtime);
        if let Some(refusal) = Error::violations(violations) {
            return Err(refusal);
        }
        Ok(AdmittedLaunch {
            launch: self.into_launch(&runtime),
            sandboxed: runtime.sandboxed,
        })
    }

    fn into_launch(self, runtime: &Runtime) -> Launch {
        let mut env = Vec::new();
        let mut binding_ids = Vec::new();
        for variable in &runtime.env {
            if let EnvValue::Inline(value) = &variable.value {
                env.push(Variable {
                    name: variable.name.clone(),
                    source: Some(Source::Value(value.clone())),
                });
            }
            if let Some(binding) = runtime.bindings_for(variable).next() {
                binding_ids.push(binding.id.to_string());
            }
        }
        let projects_build = self.project.build.unwrap_or_default();
        let build = self.agent.build.unwrap_or_default().over(projects_build);
        Launch {
            build: build.if_not_empty(),
            command: self.agent.command,
            env,
            binding_ids,
            instructions: self.agent.instructions,
            skills: self.skills,
            services: self.environment.services,
            egress: [self.agent.egress, self.project.egress].concat(),
            client: self.agent.client,
            model: self.agent.model,
            concurrency: self.agent.concurrency,
            image: self.agent.image,
            timeout_seconds: self.agent.timeout_seconds,
            prices: self.prices,
            ..Launch::default()
        }
    }

    /// The variables that take effect. Of those with one name, the run's replaces the agent's, that
    /// the project's, and that the environment's.
    fn effective_variables(&self, of_run: &[Variable]) -> Result<Vec<EnvVar>> {
        let layers = [
            (EnvOwner::Environment, self.environment.env.as_slice()),
            (EnvOwner::Project, &self.project.env),
            (EnvOwner::Agent, &self.agent.env),
            (EnvOwner::Agent, of_run),
        ];
        let mut effective = BTreeMap::new();
        for (owner, variables) in layers {
            for variable in variables {
                effective.insert(&variable.name, parse_variable(owner, variable)?);
            }
        }
        Ok(effective.into_values().collect())
    }
}

fn parse_variable(owner: EnvOwner, variable: &Variable) -> Result<EnvVar> {
    let value = match field::required("env", variable.source.as_ref())? {
        Source::Value(value) => EnvValue::Inline(value.clone()),
        Source::SecretId(secret) => EnvValue::Secret(field::id("env", secret)?),
    };
    Ok(EnvVar {
        owner,
        name: variable.name.clone(),
        value,
    })
}

/// Those of the offered bindings that are for this run's agent, project or environment.
fn applicable_bindings(
    run: &Run,
    issue: &Lineage,
    offers: &[pb::InjectableBinding],
) -> Result<Vec<Binding>> {
    let mut bindings = Vec::new();
    for offered in offers {
        let bound = Bound {
            id: field::id("bindings.id", &offered.id)?,
            company: issue.company,
            mode: Mode::Injected,
            owner: field::required("bindings.owner", offered.owner().known())?,
            target: field::id("bindings.target_id", &offered.target_id)?,
            run: None,
        };
        if bound.applies_to(run) {
            bindings.push(Binding {
                id: bound.id,
                secret: field::id("bindings.secret_id", &offered.secret_id)?,
                owner: bound.owner,
                config_path: format!("env.{}", offered.env_name),
            });
        }
    }
    Ok(bindings)
}

/// Drops each binding that is not granted where a granted one does the same job, so that it does
/// not get the run refused.
fn prefer_granted(bindings: &[Binding], resolution: &Resolution) -> Vec<Binding> {
    let Some(containment) = resolution.containment() else {
        return bindings.to_vec();
    };
    let granted = &containment.bindings;
    let mut kept = Vec::new();
    for binding in bindings {
        let is_redundant = !granted.contains(&binding.id)
            && bindings
                .iter()
                .any(|other| granted.contains(&other.id) && do_the_same_job(binding, other));
        if !is_redundant {
            kept.push(binding.clone());
        }
    }
    kept
}

fn do_the_same_job(a: &Binding, b: &Binding) -> bool {
    a.secret == b.secret && a.owner == b.owner && a.config_path == b.config_path
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(names: &[&str], value: &str) -> Vec<Variable> {
        let variable = |name: &&str| Variable {
            name: (*name).into(),
            source: Some(Source::Value(value.into())),
        };
        names.iter().map(variable).collect()
    }

    #[test]
    fn the_nearest_variable_of_a_name_takes_effect() {
        let mut config = RunConfig {
            agent: AgentConfig::default(),
            project: Project::default(),
            environment: Environment::default(),
            skills: Vec::new(),
            prices: Vec::new(),
        };
        config.environment.env = variables(&["A", "B", "C", "D"], "environment");
        config.project.env = variables(&["B", "C", "D"], "project");
        config.agent.env = variables(&["C", "D"], "agent");

        let effective = config.effective_variables(&variables(&["D"], "run"));
        let mut values = Vec::new();
        for variable in effective.unwrap() {
            if let EnvValue::Inline(value) = variable.value {
                values.push(value);
            }
        }
        assert_eq!(values, ["environment", "project", "agent", "run"]);
    }
}
