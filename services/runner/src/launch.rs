//! Gives a claimed run its environment, its brief, its instructions, its ways out and its secrets.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use anyhow::{Result, ensure};
use paddock_api::{
    Channel, Error, common::variable::Source, json, policy::Launch, secrets::InjectSecretRequest,
};
use paddock_gateway::Proxy;
use paddock_sandbox::{Spec, inside};
use paddock_text::Secrets;
use paddock_workspace::Workspace;
use secrecy::{ExposeSecret, SecretString};

use crate::{Job, brief::Task};

pub struct Assignment<'a> {
    pub task: Task<'a>,
    pub token: &'a SecretString,
    pub launch: &'a Launch,
}

impl Assignment<'_> {
    pub fn describe(&self, workspace: &Workspace, spec: &mut Spec) -> Result<()> {
        for variable in &self.launch.env {
            if let Some(Source::Value(value)) = &variable.source {
                spec.set_env(&variable.name, value);
            }
        }
        spec.tools.extend(
            self.launch
                .services
                .iter()
                .filter_map(|service| service.command.first())
                .map(Into::into),
        );
        workspace.configure(spec);

        let instructions = self
            .launch
            .instructions
            .iter()
            .map(|file| (format!("instructions/{}", file.path), file.content.clone()));
        let skills = self.launch.skills.iter().map(|skill| {
            let header = format!(
                "---\nname: {}\ndescription: {:?}\n---\n\n",
                skill.name, skill.description
            );
            (
                format!("skills/{}/SKILL.md", skill.name),
                header + &skill.instructions,
            )
        });
        let wakes: serde_json::Value = self
            .task
            .wakes
            .iter()
            .map(json::of)
            .collect::<Result<_, _>>()?;
        let task = workspace.supply(
            "task",
            instructions.chain(skills).chain([
                ("brief.md".into(), self.task.brief()),
                ("wakes.json".into(), wakes.to_string()),
            ]),
        )?;
        spec.set_env("PADDOCK_ADDR", format!("unix:{}", inside::DOOR))
            .set_env("PADDOCK_TOKEN", self.token.expose_secret())
            .set_env("PADDOCK_RUN_ID", &self.task.run.id)
            .set_env("PADDOCK_ISSUE_ID", &self.task.issue.id)
            .set_env("PADDOCK_PARENT_ISSUE_ID", &self.task.issue.parent_id)
            .set_env("PADDOCK_WAKE_REASONS", self.task.reasons())
            .set_env("PADDOCK_TASK_DIR", task);
        Ok(())
    }

    /// Leads the sandbox's programs to `proxy`, and completes the command of a coding agent.
    pub fn connect(
        &self,
        proxy: &Proxy,
        Job {
            workspace,
            spec,
            agent,
            gateway,
            ..
        }: &mut Job,
    ) -> Result<()> {
        if let Some(certificate) = proxy.certificate() {
            let folder = workspace.supply("gateway", [("ca.pem".into(), certificate.into())])?;
            for (name, value) in proxy.variables(inside::PROXY, &format!("{folder}/ca.pem")) {
                spec.env.entry(name.into()).or_insert(value.into());
            }
        }
        let Some(agent) = agent else { return Ok(()) };
        let can_download = !gateway.egress.is_empty() || !self.launch.egress.is_empty();
        let prompt = self.task.prompt(self.launch, workspace, can_download);
        let recipe = agent.recipe(&proxy.models(inside::PROXY), &prompt)?;
        workspace.supply("home", recipe.files)?;
        spec.command
            .extend(recipe.arguments.into_iter().map(Into::into));
        for (name, value) in recipe.variables {
            spec.env.entry(name.into()).or_insert(value.into());
        }
        Ok(())
    }

    /// `delegated` presents the run's token, passed on by the runner.
    pub async fn inject(
        &self,
        delegated: &Channel,
        spec: &mut Spec,
        issued: &Secrets,
    ) -> Result<()> {
        for binding in &self.launch.binding_ids {
            let request = InjectSecretRequest {
                binding_id: binding.clone(),
            };
            let secret = delegated
                .secrets()
                .inject_secret(request)
                .await
                .map_err(Error::from)?
                .into_inner();
            ensure!(
                !secret.value.contains(&0),
                "the secret for {} holds a NUL byte, which no variable can",
                secret.env_name
            );
            issued.add(&secret.value);
            spec.set_env(secret.env_name, OsString::from_vec(secret.value));
        }
        Ok(())
    }
}
