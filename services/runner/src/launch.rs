//! Gives a claimed run its environment, its brief, its instructions and its secrets.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use anyhow::{Result, ensure};
use paddock_api::{
    Channel, Error,
    common::variable::Source,
    policy::Launch,
    runs::{Issue, Verdict},
    secrets::InjectSecretRequest,
};
use paddock_sandbox::{Spec, inside};
use paddock_text::Secrets;
use paddock_workspace::Workspace;
use secrecy::{ExposeSecret, SecretString};
use strum::VariantArray;

pub struct Assignment<'a> {
    pub run_id: &'a str,
    pub token: &'a SecretString,
    pub issue: &'a Issue,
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
            self.launch.services.iter().filter_map(|service| service.command.first()).map(Into::into),
        );
        workspace.configure(spec);

        let instructions = self
            .launch
            .instructions
            .iter()
            .map(|file| (format!("instructions/{}", file.path), file.content.clone()));
        let skills = self.launch.skills.iter().map(|skill| {
            let header = format!("---\nname: {}\ndescription: {:?}\n---\n\n", skill.name, skill.description);
            (format!("skills/{}/SKILL.md", skill.name), header + &skill.instructions)
        });
        let task = workspace
            .supply("task", instructions.chain(skills).chain([("brief.md".to_owned(), self.brief())]))?;
        spec.set_env("PADDOCK_ADDR", format!("unix:{}", inside::DOOR))
            .set_env("PADDOCK_TOKEN", self.token.expose_secret())
            .set_env("PADDOCK_RUN_ID", self.run_id)
            .set_env("PADDOCK_ISSUE_ID", &self.issue.id)
            .set_env("PADDOCK_PARENT_ISSUE_ID", &self.issue.parent_id)
            .set_env("PADDOCK_TASK_DIR", task);
        Ok(())
    }

    /// `delegated` presents the run's token, passed on by the runner.
    pub async fn inject(&self, delegated: &Channel, spec: &mut Spec, issued: &Secrets) -> Result<()> {
        // A start would fail anyway, but only after the secrets had been decrypted for it.
        if !self.launch.binding_ids.is_empty() {
            let checks = tokio::task::spawn_blocking(paddock_sandbox::diagnose).await?;
            checks
                .into_iter()
                .find(|check| !check.ok)
                .map_or(Ok(()), |failed| Err(paddock_sandbox::Error::Unavailable(failed.detail)))?;
        }
        for binding in &self.launch.binding_ids {
            let request = InjectSecretRequest { binding_id: binding.clone() };
            let secret = delegated.secrets().inject_secret(request).await.map_err(Error::from)?.into_inner();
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

    /// A brief always says how to report.
    fn brief(&self) -> String {
        let text = |text: &Option<paddock_api::common::Text>| {
            text.as_ref().map(|text| text.text.clone()).unwrap_or_default()
        };
        let verdicts: Vec<_> = Verdict::VARIANTS[1..].iter().map(Verdict::to_string).collect();
        format!(
            "# {}\n\n{}\n\n## How to report\n\n\
             Write what you find with `paddock issue comment \"$PADDOCK_ISSUE_ID\" TEXT`. Then finish with\n\
             `paddock issue done \"$PADDOCK_ISSUE_ID\" --verdict V`, where V is one of {}.\n\
             The verdict is how the parent issue hears from you.\n",
            text(&self.issue.title),
            text(&self.issue.description),
            verdicts.join(", "),
        )
    }
}
