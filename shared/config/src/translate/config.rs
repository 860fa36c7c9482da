//! Translates everything in a file that the policy service stores.

use std::collections::BTreeMap;

use paddock_api::{
    common::{RuntimeService, Variable, variable::Source},
    policy::{
        AgentConfig, ApplyConfigRequest, Environment, InstructionFile, ModelFeature, Policy,
        Project, Risk, Skill,
    },
    secrets::{Binding, Mode},
};

use super::catalog;
use crate::{
    Document, File, FileErrors, Kind, Names,
    build_keys::BuildKeys,
    file::{self, Env, SecretEnv},
    located::{Located, optional_enum},
};

/// Builds the request for the policy service. It records each error and goes on, so the request is
/// only usable if `errors` is still empty afterwards.
pub struct ConfigTranslator<'a> {
    pub names: &'a Names,
    /// The bindings that the file declares.
    pub declared_bindings: &'a [Binding],
    /// The bindings that the file does not declare, and that will still exist after the apply.
    pub kept_bindings: &'a [Binding],
    pub errors: &'a mut FileErrors,
    pub notes: &'a mut Vec<String>,
}

impl ConfigTranslator<'_> {
    pub fn translate(&mut self, file: &File) -> ApplyConfigRequest {
        let mut config = ApplyConfigRequest::default();
        for project in &file.projects {
            config.projects.push(self.project(project));
        }
        for environment in &file.environments {
            config.environments.push(self.environment(environment));
        }
        for skill in &file.skills {
            config.skills.push(self.skill(skill));
        }
        for agent in &file.agents {
            config.agents.push(self.agent(agent));
        }
        for declared in file.tools.iter().flatten() {
            let mut tool = self.errors.or_default(catalog::tool(declared));
            tool.id = self.id(Kind::Tool, &declared.name);
            config.tools.push(tool);
        }
        for declared in file.guardrails.iter().flatten() {
            let mut guardrail = self.errors.or_default(catalog::guardrail(declared));
            guardrail.id = self.id(Kind::Guardrail, &declared.name);
            config.guardrails.push(guardrail);
        }
        for declared in file.prices.iter().flatten() {
            let mut price = self.errors.or_default(catalog::price(declared));
            price.id = self.id(Kind::Price, &declared.model);
            config.prices.push(price);
        }
        for declared in file.model_features.iter().flatten() {
            config.model_features.push(ModelFeature {
                id: self.id(Kind::ModelFeature, &declared.name),
                name: declared.name.text().into(),
                reason: declared.reason.clone(),
                ..ModelFeature::default()
            });
        }
        config
    }

    fn project(&mut self, declared: &file::Project) -> Project {
        let id = self.id(Kind::Project, &declared.name);
        let build = BuildKeys {
            setup: &declared.setup,
            inputs: &declared.inputs,
            registries: &declared.registries,
            test: &declared.test,
            services: &declared.services,
        };
        Project {
            build: build.translate(self.errors).if_not_empty(),
            egress: declared.egress.clone(),
            name: declared.name.text().to_owned(),
            policy: Some(self.policy(&declared.name, &declared.policy)),
            env: self.variables(&id, &declared.env, &declared.secrets),
            id,
            ..Default::default()
        }
    }

    fn environment(&mut self, declared: &file::Environment) -> Environment {
        let id = self.id(Kind::Environment, &declared.name);
        let services = declared.services.iter().map(|service| RuntimeService {
            name: service.name.clone(),
            command: service.command.clone(),
        });
        Environment {
            name: declared.name.text().to_owned(),
            env: self.variables(&id, &declared.env, &declared.secrets),
            services: services.collect(),
            id,
            ..Default::default()
        }
    }

    fn skill(&mut self, declared: &file::Skill) -> Skill {
        let mut manifest = Vec::new();
        for rule in &declared.manifest {
            manifest.push(self.errors.or_default(catalog::manifest_rule(rule)));
        }
        let risk: Risk = self.errors.or_default(optional_enum(&declared.risk));
        Skill {
            id: self.id(Kind::Skill, &declared.name),
            name: declared.name.text().to_owned(),
            description: declared.description.clone(),
            instructions: declared.instructions.clone(),
            manifest,
            risk: risk.into(),
            ..Default::default()
        }
    }

    fn agent(&mut self, declared: &file::Agent) -> AgentConfig {
        let id = self.id(Kind::Agent, &declared.name);
        let build = BuildKeys {
            setup: &declared.setup,
            inputs: &declared.inputs,
            registries: &declared.registries,
            test: &declared.test,
            services: &declared.services,
        };
        let mut agent = AgentConfig {
            build: build.translate(self.errors).if_not_empty(),
            name: declared.name.text().to_owned(),
            timeout_seconds: self.timeout_seconds(&declared.timeout),
            policy: Some(self.policy(&declared.name, &declared.policy)),
            env: self.variables(&id, &declared.env, &declared.secrets),
            disabled: declared.disabled,
            command: declared.command.clone(),
            egress: declared.egress.clone(),
            image: declared.image.clone().unwrap_or_default(),
            client: declared.client.clone().unwrap_or_default(),
            model: declared.model.clone().unwrap_or_default(),
            concurrency: declared.concurrency.map_or(0, Into::into),
            id,
            ..Default::default()
        };
        for (path, content) in &declared.instructions {
            agent.instructions.push(InstructionFile {
                path: path.clone(),
                content: content.clone(),
            });
        }
        for skill in &declared.skills {
            agent.skill_ids.push(self.id(Kind::Skill, skill));
        }
        if let Some(environment) = &declared.environment {
            agent.environment_id = self.id(Kind::Environment, environment);
        }
        agent
    }

    /// Returns the id for a name, or an empty string after recording that there is none.
    fn id(&mut self, kind: Kind, name: &Located) -> String {
        self.errors.or_default(self.names.resolve(kind, name))
    }

    /// Rounds up to whole seconds. Zero tells the service to use its default.
    fn timeout_seconds(&mut self, timeout: &Option<Located>) -> u32 {
        let Some(timeout) = timeout else {
            return 0;
        };
        let millis = self.errors.or_default(timeout.parse_millis());
        millis.div_ceil(1_000).try_into().unwrap_or(u32::MAX)
    }

    fn policy(&mut self, owner: &Located, document: &Option<Document>) -> Policy {
        let Some(document) = document else {
            return Policy::default();
        };
        let parsed = self.errors.or_default(document.parse(self.names));
        if !parsed.ignored_keys.is_empty() {
            self.notes.push(format!(
                "the policy of `{}` has keys that are not acted on: {}",
                owner.text(),
                parsed.ignored_keys.join(", ")
            ));
        }
        parsed.policy
    }

    /// Returns the environment variables of an agent, project or environment: first those with
    /// plain values, and then those that get a secret.
    fn variables(&mut self, target_id: &str, plain: &Env, secrets: &SecretEnv) -> Vec<Variable> {
        let mut variables = Vec::new();
        for (name, value) in plain {
            variables.push(Variable {
                name: name.clone(),
                source: Some(Source::Value(value.clone().unwrap_or_default())),
            });
        }
        for (name, secret_id) in self.secret_ids_by_variable(target_id, secrets) {
            variables.push(Variable {
                name,
                source: Some(Source::SecretId(secret_id)),
            });
        }
        variables
    }

    /// A variable gets a secret if a binding in the file injects it, or if `secrets` lists it.
    fn secret_ids_by_variable(
        &mut self,
        target_id: &str,
        secrets: &SecretEnv,
    ) -> BTreeMap<String, String> {
        let mut secret_ids = BTreeMap::new();
        for binding in self.declared_bindings {
            if injects_into(binding, target_id) {
                secret_ids.insert(binding.env_name.clone(), binding.secret_id.clone());
            }
        }
        for (variable, secret) in secrets {
            let secret_id = self.id(Kind::Secret, secret);
            let mut bindings = self.declared_bindings.iter().chain(self.kept_bindings);
            let has_binding = bindings.any(|binding| {
                injects_into(binding, target_id)
                    && binding.env_name == *variable
                    && binding.secret_id == secret_id
            });
            // An unknown secret has been reported already.
            if !has_binding && !secret_id.is_empty() {
                self.errors.push(secret.error(format!(
                    "no binding injects `{}` as {variable}; add one with `env: {variable}`",
                    secret.text()
                )));
            }
            secret_ids.insert(variable.clone(), secret_id);
        }
        secret_ids
    }
}

fn injects_into(binding: &Binding, target_id: &str) -> bool {
    binding.mode() == Mode::Injected && binding.target_id == target_id
}
