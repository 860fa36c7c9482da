//! What a file declares to the policy service, as the API takes them.

use std::collections::BTreeMap;

use paddock_api::{
    common::{RuntimeService, Variable, variable::Source},
    policy::{
        AgentConfig, ApplyConfigRequest, Environment, Guardrail, InstructionFile, Policy, Price,
        Project, Skill, Tool,
    },
    secrets::{Binding, Mode},
};

use crate::{
    Current, Document, Faults, File, catalog,
    current::Kind,
    file::{Env, Name, SecretEnv},
};

pub struct Translator<'a> {
    pub names: &'a Current,
    /// The file's own.
    pub declared: &'a [Binding],
    /// Those that are there already, and stay.
    pub kept: &'a [Binding],
    pub faults: &'a mut Faults,
    pub notes: &'a mut Vec<String>,
}

impl Translator<'_> {
    pub fn config(&mut self, file: &File) -> ApplyConfigRequest {
        let mut config = ApplyConfigRequest::default();
        for project in &file.projects {
            let (id, name) = self.header(Kind::Project, &project.name);
            let policy = self.policy(&project.name, &project.policy);
            let env = self.env(&id, &project.env, &project.secrets);
            config.projects.push(Project {
                id,
                name,
                policy,
                env,
                ..Default::default()
            });
        }
        for environment in &file.environments {
            let (id, name) = self.header(Kind::Environment, &environment.name);
            let env = self.env(&id, &environment.env, &environment.secrets);
            let services = environment.services.iter().map(|s| RuntimeService {
                name: s.name.clone(),
                command: s.command.clone(),
            });
            config.environments.push(Environment {
                id,
                name,
                env,
                services: services.collect(),
                ..Default::default()
            });
        }
        for skill in &file.skills {
            let (id, name) = self.header(Kind::Skill, &skill.name);
            let description = skill.description.clone();
            let instructions = skill.instructions.clone();
            let manifest = skill
                .manifest
                .iter()
                .map(|rule| self.faults.or_default(catalog::manifest_rule(rule)))
                .collect();
            let risk = self.faults.or_default(catalog::risk(&skill.risk));
            config.skills.push(Skill {
                id,
                name,
                description,
                instructions,
                manifest,
                risk,
                ..Default::default()
            });
        }
        for agent in &file.agents {
            let (id, name) = self.header(Kind::Agent, &agent.name);
            let files = agent
                .instructions
                .iter()
                .map(|(path, content)| InstructionFile {
                    path: path.clone(),
                    content: content.clone(),
                });
            let timeout = self
                .faults
                .or_default(agent.timeout.as_ref().map_or(Ok(0), crate::budgets::millis));
            config.agents.push(AgentConfig {
                policy: self.policy(&agent.name, &agent.policy),
                env: self.env(&id, &agent.env, &agent.secrets),
                disabled: agent.disabled,
                command: agent.command.clone(),
                egress: agent.egress.clone(),
                image: agent.image.clone().unwrap_or_default(),
                timeout_seconds: timeout.div_ceil(1_000).try_into().unwrap_or(u32::MAX),
                client: agent.client.clone().unwrap_or_default(),
                model: agent.model.clone().unwrap_or_default(),
                concurrency: agent.concurrency.map_or(0, Into::into),
                instructions: files.collect(),
                skill_ids: agent
                    .skills
                    .iter()
                    .map(|skill| self.id(Kind::Skill, skill))
                    .collect(),
                environment_id: agent
                    .environment
                    .as_ref()
                    .map(|name| self.id(Kind::Environment, name))
                    .unwrap_or_default(),
                id,
                name,
                ..Default::default()
            });
        }
        for tool in file.tools.iter().flatten() {
            config.tools.push(Tool {
                id: self.id(Kind::Tool, &tool.name),
                ..self.faults.or_default(catalog::tool(tool))
            });
        }
        for rule in file.guardrails.iter().flatten() {
            config.guardrails.push(Guardrail {
                id: self.id(Kind::Guardrail, &rule.name),
                ..self.faults.or_default(catalog::guardrail(rule))
            });
        }
        for price in file.prices.iter().flatten() {
            config.prices.push(Price {
                id: self.id(Kind::Price, &price.model),
                ..self.faults.or_default(catalog::price(price))
            });
        }
        config
    }

    fn id(&mut self, kind: Kind, name: &Name) -> String {
        self.faults.or_default(self.names.resolve(kind, name))
    }

    fn header(&mut self, kind: Kind, name: &Name) -> (String, String) {
        (self.id(kind, name), name.text().to_owned())
    }

    fn policy(&mut self, of: &Name, document: &Option<Document>) -> Option<Policy> {
        let (policy, ignored) = document
            .as_ref()
            .map(|document| self.faults.or_default(document.policy(self.names)))
            .unwrap_or_default();
        if !ignored.is_empty() {
            self.notes.push(format!(
                "the policy of `{}` has keys that are not acted on: {}",
                of.text(),
                ignored.join(", ")
            ));
        }
        Some(policy)
    }

    fn env(&mut self, target: &str, inline: &Env, secrets: &SecretEnv) -> Vec<Variable> {
        let injects =
            |binding: &&Binding| binding.mode() == Mode::Injected && binding.target_id == target;
        let mut bound: BTreeMap<_, _> = self
            .declared
            .iter()
            .filter(injects)
            .map(|b| (b.env_name.clone(), b.secret_id.clone()))
            .collect();
        for (variable, secret) in secrets {
            let id = self.id(Kind::Secret, secret);
            let is_bound = self
                .declared
                .iter()
                .chain(self.kept)
                .filter(injects)
                .any(|b| b.env_name == *variable && b.secret_id == id);
            if !is_bound && !id.is_empty() {
                let problem = format!(
                    "no binding injects `{}` as {variable}; add one with `env: {variable}`",
                    secret.text()
                );
                self.faults.0.push(secret.fault(problem));
            }
            bound.insert(variable.clone(), id);
        }
        let inline = inline.iter().map(|(name, value)| {
            (
                name.clone(),
                Source::Value(value.clone().unwrap_or_default()),
            )
        });
        let all = inline.chain(
            bound
                .into_iter()
                .map(|(name, secret)| (name, Source::SecretId(secret))),
        );
        all.map(|(name, source)| Variable {
            name,
            source: Some(source),
        })
        .collect()
    }
}
