//! Makes the records for a run: its agent, its issue under a parent, its bindings, and the queued run.

use anyhow::Result;
use paddock_api::{
    Channel, Error,
    common::{Owner, Preset, Variable, variable::Source as Value},
    field,
    policy::{
        AgentConfig, ApplyConfigRequest, Boundary, GetAgentConfigRequest, List, ListAgentsRequest, Policy,
    },
    runs::{CreateIssueRequest, CreateRunRequest, Run},
    secrets::{ApplyBindingsRequest, Binding, Mode},
};
use paddock_text::inert_line;
use paddock_trust::Reason;
use paddock_workspace::Source;

use super::Args;
use crate::{input, names};

/// The agent that runs are made as when none is named.
const DEFAULT_AGENT: &str = "local";
const MAX_NAME_IN_TITLE: usize = 80;

pub async fn agent(api: &Channel, name: Option<String>) -> Result<AgentConfig> {
    let agent_id = match name {
        Some(name) => names::agent(api, name).await?,
        None => default_agent(api).await?,
    };
    Ok(api
        .config()
        .get_agent_config(GetAgentConfigRequest { agent_id })
        .await?
        .into_inner()
        .config
        .unwrap_or_default())
}

async fn default_agent(api: &Channel) -> Result<String> {
    let known = api
        .config()
        .list_agents(ListAgentsRequest { name: DEFAULT_AGENT.into(), ..Default::default() })
        .await?;
    if let Some(agent) = known.into_inner().agents.pop() {
        return Ok(agent.id);
    }
    // "Only if new", so that a first run never overwrites what someone declared a moment before.
    let agents = vec![AgentConfig { name: DEFAULT_AGENT.into(), etag: "0".into(), ..Default::default() }];
    match api
        .config()
        .apply_config(ApplyConfigRequest { agents, ..Default::default() })
        .await
        .map_err(Error::from)
    {
        Err(error) if error.reason != Reason::EtagMismatch => Err(error.into()),
        _ => names::agent(api, DEFAULT_AGENT.to_owned()).await,
    }
}

pub async fn run(api: &Channel, args: &Args, agent_id: &str, source: &Source) -> Result<Run> {
    let mut env: Vec<_> =
        args.env.iter().map(|(name, value)| variable(name, Value::Value(value.clone()))).collect();
    let mut bindings = Vec::new();
    for (name, secret) in &args.secret {
        let secret_id = names::secret(api, secret.clone()).await?;
        env.push(variable(name, Value::SecretId(secret_id.clone())));
        bindings.push(binding(agent_id, secret_id, name));
    }
    field::variables("--env", &env)?;
    if !bindings.is_empty() {
        bindings = api
            .secrets()
            .apply_bindings(ApplyBindingsRequest { bindings, ..Default::default() })
            .await?
            .into_inner()
            .bindings;
    }

    let issue_id = match &args.issue {
        Some(issue) => issue.clone(),
        None => issue(api, args, source, bindings.into_iter().map(|binding| binding.id).collect()).await?,
    };
    let timeout = input::wire(Some(args.timeout))?;
    let request =
        CreateRunRequest { agent_id: agent_id.into(), issue_id, env, timeout, ..Default::default() };
    Ok(field::required("run", api.runs().create_run(request).await?.into_inner().run)?)
}

fn variable(name: &str, value: Value) -> Variable {
    Variable { name: name.to_owned(), source: Some(value) }
}

/// The same three always give the same name, so repeated runs share one binding.
fn binding(agent_id: &str, secret_id: String, env_name: &str) -> Binding {
    let digest = paddock_keys::digest(&[agent_id.as_bytes(), secret_id.as_bytes(), env_name.as_bytes()]);
    Binding {
        name: format!("run-{}", hex::encode(&digest[..8])),
        secret_id,
        owner: Owner::Agent.into(),
        target_id: agent_id.into(),
        mode: Mode::Injected.into(),
        env_name: env_name.into(),
        ..Default::default()
    }
}

/// Titles name commits by id. A branch name or a commit message is the outsider's text, and a title is trusted.
async fn issue(api: &Channel, args: &Args, source: &Source, granted: Vec<String>) -> Result<String> {
    let create = async |request| {
        anyhow::Ok(api.issues().create_issue(request).await?.into_inner().issue.unwrap_or_default().id)
    };
    let description = input::text_or_stdin(args.task.clone().unwrap_or_default())?;
    let project_id = names::project(api, args.project.clone()).await?;
    let folder = source.root.file_name().unwrap_or_default().to_string_lossy();
    let repository: String = inert_line(&folder).chars().take(MAX_NAME_IN_TITLE).collect();
    let parent_id = match &args.parent {
        Some(parent) => parent.clone(),
        None => {
            let title = format!("Decide on {:.12} of {repository}", source.commit);
            create(CreateIssueRequest {
                title,
                project_id: project_id.clone(),
                backlog: true,
                ..Default::default()
            })
            .await?
        }
    };

    let contain = args.preset == Preset::LowTrustReview;
    // With no list, a contained agent keeps the bindings that its own policy grants.
    let boundary = Boundary {
        allowed_secret_binding_ids: (!granted.is_empty()).then_some(List { items: granted }),
        ..Default::default()
    };
    let against = source.base.as_ref().map(|base| format!(" against {base:.12}")).unwrap_or_default();
    create(CreateIssueRequest {
        title: format!("Review {:.12}{against}", source.commit),
        description,
        parent_id,
        project_id,
        policy: contain.then(|| Policy { boundary: Some(boundary), ..Default::default() }),
        contain,
        ..Default::default()
    })
    .await
}
