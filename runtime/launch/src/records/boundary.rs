//! Chooses the boundary of a new issue: the tool classes and bindings that its run is granted.

use anyhow::{Result, ensure};
use paddock_api::{
    Channel, Error, all,
    common::{Owner, Preset},
    policy::{AgentConfig, Boundary, List},
    secrets::{Binding, ListBindingsRequest, Mode},
};
use paddock_dependencies::changed_registries;
use paddock_trust::{EGRESS, REGISTRIES, WORKSPACE_TOOLS};

use super::{RunBindings, RunTarget};
use crate::{Frontend, NewIssue, RunRequest, SandboxOptions, StagedWorkspace};

/// Returns the boundary, or `None` if the issue is not to be contained.
pub async fn choose(
    api: &Channel,
    request: &RunRequest,
    issue: &NewIssue,
    target: &RunTarget<'_>,
    bindings: &RunBindings<'_>,
    staged: &StagedWorkspace,
    frontend: &impl Frontend,
) -> Result<Option<Boundary>> {
    let is_contained = issue.preset == Preset::LowTrustReview;
    if target.agent_is_contained() {
        ensure!(
            issue.bindings.is_empty(),
            "the agent's own boundary decides which bindings it may use; \
             list them there, and leave out --binding"
        );
        // A list here could only take away what the agent was declared with, so none is stated.
        return Ok(is_contained.then(Boundary::default));
    }

    let is_declared_agent = request.agent_id.is_some();
    let mut routes = Routes::default();
    if is_declared_agent || !issue.bindings.is_empty() {
        let usable = usable_routes(api, &target.agent).await?;
        routes.grant_named(&usable, &issue.bindings, &target.agent)?;
        if is_declared_agent {
            routes.grant_agents_models(&usable, &target.agent);
        }
    }
    if !is_contained {
        return Ok(None);
    }
    for name in &routes.left_out {
        frontend.note(&format!(
            "the route `{name}` is not granted; to use it, pass --binding {name}"
        ));
    }

    let mut binding_ids = bindings.ids();
    binding_ids.extend(routes.granted_ids);
    let mut classes = tool_classes(issue, &request.sandbox, &target.agent);
    if !target.project.egress.is_empty() && !classes.iter().any(|class| class == EGRESS) {
        classes.push(EGRESS.to_owned());
    }
    let alters_lockfile = !changed_registries(&staged.workspace.changed_files()?).is_empty();
    let compares_dependencies = alters_lockfile && request.build.is_some();
    if compares_dependencies || !target.build(request).registries.is_empty() {
        classes.push(REGISTRIES.to_owned());
    }
    Ok(Some(Boundary {
        allowed_secret_binding_ids: list(binding_ids),
        allowed_tool_classes: list(classes),
        ..Default::default()
    }))
}

fn list(items: Vec<String>) -> Option<List> {
    (!items.is_empty()).then_some(List { items })
}

fn tool_classes(issue: &NewIssue, options: &SandboxOptions, agent: &AgentConfig) -> Vec<String> {
    let mut classes = vec![WORKSPACE_TOOLS.to_owned()];
    classes.extend_from_slice(&issue.tool_classes);
    if let Some(servers) = &options.mcp {
        classes.extend(servers.classes());
    }
    if !options.egress.is_empty() || !agent.egress.is_empty() {
        classes.push(EGRESS.to_owned());
    }
    classes
}

/// The brokered bindings that are neither another agent's nor for one run.
async fn usable_routes(api: &Channel, agent: &AgentConfig) -> Result<Vec<Binding>> {
    let request = ListBindingsRequest::default();
    let mut bindings = all!(api.secrets(), list_bindings, request, bindings);
    bindings.retain(|binding| {
        let is_another_agents = binding.owner() == Owner::Agent && binding.target_id != agent.id;
        binding.mode() == Mode::Brokered && binding.run_id.is_empty() && !is_another_agents
    });
    Ok(bindings)
}

/// Which of the existing brokered bindings the issue grants.
#[derive(Default)]
struct Routes {
    granted_ids: Vec<String>,
    /// The names of the agent's own routes that are not granted.
    left_out: Vec<String>,
}

impl Routes {
    /// Grants each binding that `names` has the name or the id of.
    fn grant_named(
        &mut self,
        usable: &[Binding],
        names: &[String],
        agent: &AgentConfig,
    ) -> Result<(), Error> {
        for name in names {
            let found = usable
                .iter()
                .find(|binding| binding.name == *name || binding.id == *name);
            let Some(binding) = found else {
                let what = format!(
                    "brokered binding as `{name}` for the agent `{}`",
                    agent.name
                );
                return Err(Error::not_found(&what).next("see `paddock binding list`"));
            };
            self.granted_ids.push(binding.id.clone());
        }
        Ok(())
    }

    /// Grants the agent's own routes to models. Any other route acts with a real credential, so it
    /// is never granted unasked.
    fn grant_agents_models(&mut self, usable: &[Binding], agent: &AgentConfig) {
        for binding in usable {
            if binding.target_id != agent.id || self.granted_ids.contains(&binding.id) {
                continue;
            }
            match &binding.route {
                Some(route) if route.model_api().is_some() => {
                    self.granted_ids.push(binding.id.clone());
                }
                _ => self.left_out.push(binding.name.clone()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::secrets::Route;

    use super::*;

    fn agent() -> AgentConfig {
        AgentConfig {
            id: "reviewer".into(),
            ..Default::default()
        }
    }

    fn route(name: &str, target_id: &str, host: &str) -> Binding {
        Binding {
            id: format!("{name}-id"),
            name: name.into(),
            target_id: target_id.into(),
            route: Some(Route::below(host, &["POST"]).unwrap()),
            ..Default::default()
        }
    }

    #[test]
    fn only_the_agents_own_model_routes_are_granted_unasked() {
        let usable = [
            route("model", "reviewer", "api.anthropic.com"),
            route("forge", "reviewer", "forge.example"),
            route("mail", "reviewer", "mail.example"),
            route("shared", "project", "api.anthropic.com"),
        ];
        let mut routes = Routes::default();
        let named = routes.grant_named(&usable, &["mail".into()], &agent());
        named.unwrap();
        routes.grant_agents_models(&usable, &agent());
        assert_eq!(routes.granted_ids, ["mail-id", "model-id"]);
        assert_eq!(routes.left_out, ["forge"]);

        let missing = routes.grant_named(&usable, &["other".into()], &agent());
        assert!(missing.is_err());
    }

    #[test]
    fn egress_is_granted_only_when_there_is_somewhere_to_go() {
        let issue = NewIssue::default();
        let mut options = SandboxOptions::default();
        assert_eq!(tool_classes(&issue, &options, &agent()), [WORKSPACE_TOOLS]);

        options.egress.push("npm".into());
        let classes = tool_classes(&issue, &options, &agent());
        assert_eq!(classes, [WORKSPACE_TOOLS, EGRESS]);
    }
}
