//! Makes the records for a run: its agent, its issue under a parent, its bindings, and the queued run.

use anyhow::{Result, ensure};
use paddock_api::{
    Channel, Error, all,
    common::{Owner, Preset, Variable, variable::Source as Value},
    field,
    policy::{
        AgentConfig, ApplyConfigRequest, Boundary, GetAgentConfigRequest, List, ListAgentsRequest,
        Policy,
    },
    runs::{CreateIssueRequest, CreateRunRequest, GetRunRequest, Limits, Run},
    secrets::{ApplyBindingsRequest, Binding, ListBindingsRequest, Mode},
};
use paddock_text::inert_line;
use paddock_trust::{AnyId, EGRESS, Id, Reason, WORKSPACE_TOOLS};
use paddock_workspace::Source;

use super::Args;
use crate::{input, names, print::note};

/// The agent that runs are made as when none is named.
const DEFAULT_AGENT: &str = "local";
const MAX_NAME_IN_TITLE: usize = 80;
/// Begins the name of a binding that lasts for one run.
pub const FOR_ONE_RUN: &str = "run-";

async fn get_run(api: &Channel, id: Option<String>) -> Result<Option<Run>> {
    let Some(run_id) = id else { return Ok(None) };
    Ok(api
        .runs()
        .get_run(GetRunRequest { run_id })
        .await?
        .into_inner()
        .run)
}

/// The agent, and the run that is being retried.
pub async fn agent(api: &Channel, args: &Args) -> Result<(AgentConfig, Option<Run>)> {
    let earlier = get_run(api, args.retry.clone()).await?;
    let agent_id = match earlier
        .as_ref()
        .map(|run| run.agent_id.clone())
        .or(args.agent.clone())
    {
        Some(name) => names::agent(api, name).await?,
        None => default_agent(api).await?,
    };
    Ok((
        api.config()
            .get_agent_config(GetAgentConfigRequest { agent_id })
            .await?
            .into_inner()
            .config
            .unwrap_or_default(),
        earlier,
    ))
}

pub async fn default_agent(api: &Channel) -> Result<String> {
    let known = api
        .config()
        .list_agents(ListAgentsRequest {
            name: DEFAULT_AGENT.into(),
            ..Default::default()
        })
        .await?;
    if let Some(agent) = known.into_inner().agents.pop() {
        return Ok(agent.id);
    }
    // "Only if new", so that a first run never overwrites what someone declared a moment before.
    let agents = vec![AgentConfig {
        name: DEFAULT_AGENT.into(),
        etag: "0".into(),
        ..Default::default()
    }];
    match api
        .config()
        .apply_config(ApplyConfigRequest {
            agents,
            ..Default::default()
        })
        .await
        .map_err(Error::from)
    {
        Err(error) if error.reason != Reason::EtagMismatch => Err(error.into()),
        _ => names::agent(api, DEFAULT_AGENT.to_owned()).await,
    }
}

/// The brokered bindings that the new issue grants: a declared agent's own routes to models, and those that
/// `--binding` names. Any other route acts with a real credential, so it is never granted unasked.
pub async fn brokered(api: &Channel, args: &Args, agent: &AgentConfig) -> Result<Vec<String>> {
    if is_contained(agent) {
        ensure!(
            args.binding.is_empty(),
            "the agent's own boundary decides which bindings it may use; list them there, and leave out --binding"
        );
        return Ok(Vec::new());
    }
    if args.agent.is_none() && args.binding.is_empty() {
        return Ok(Vec::new());
    }
    let mut bindings = all!(
        api.secrets(),
        list_bindings,
        ListBindingsRequest::default(),
        bindings
    );
    bindings.retain(|binding| {
        let is_another_agents = binding.owner() == Owner::Agent && binding.target_id != agent.id;
        binding.mode() == Mode::Brokered && binding.run_id.is_empty() && !is_another_agents
    });

    let mut granted = Vec::new();
    for name in &args.binding {
        let named = bindings
            .iter()
            .find(|binding| binding.name == *name || binding.id == *name);
        let missing = || {
            Error::not_found(&format!(
                "brokered binding as `{name}` for the agent `{}`",
                agent.name
            ))
            .next("see `paddock binding list`")
        };
        granted.push(named.ok_or_else(missing)?.id.clone());
    }
    let makes_boundary = args.issue.is_none() && args.preset == Preset::LowTrustReview;
    for binding in bindings {
        if args.agent.is_none() || binding.target_id != agent.id || granted.contains(&binding.id) {
            continue;
        }
        if binding
            .route
            .is_some_and(|route| route.model_api().is_some())
        {
            granted.push(binding.id);
        } else if makes_boundary {
            let name = binding.name;
            note(format_args!(
                "paddock: note: the route `{name}` is not granted; to use it, pass --binding {name}"
            ));
        }
    }
    Ok(granted)
}

/// What `--secret` asks for.
#[derive(Default)]
pub struct Secrets {
    variables: Vec<Variable>,
    bindings: Vec<String>,
    /// Those of the bindings that were made for this run, and go with it.
    made: Vec<String>,
}

impl Secrets {
    pub async fn bind(api: &Channel, args: &Args, agent_id: &str) -> Result<Self> {
        let mut secrets = Self::default();
        let mut new = Vec::new();
        for (env_name, secret) in args.secret.iter().cloned() {
            let secret_id = names::secret(api, secret).await?;
            let known = all!(
                api.secrets(),
                list_bindings,
                ListBindingsRequest {
                    secret_id: secret_id.clone(),
                    ..Default::default()
                },
                bindings
            );
            let is_declared = |binding: &Binding| {
                binding.target_id == agent_id
                    && binding.env_name == env_name
                    && !binding.name.starts_with(FOR_ONE_RUN)
            };
            secrets.variables.push(Variable {
                name: env_name.clone(),
                source: Some(Value::SecretId(secret_id.clone())),
            });
            if let Some(declared) = known.into_iter().find(is_declared) {
                secrets.bindings.push(declared.id);
                continue;
            }
            let name = format!("{FOR_ONE_RUN}{}", AnyId::generate());
            let owner = Owner::Agent.into();
            let mode = Mode::Injected.into();
            new.push(Binding {
                name,
                secret_id,
                owner,
                target_id: agent_id.into(),
                mode,
                env_name,
                ..Default::default()
            });
        }
        if !new.is_empty() {
            let made = api
                .secrets()
                .apply_bindings(ApplyBindingsRequest {
                    bindings: new,
                    ..Default::default()
                })
                .await?;
            secrets.made = made
                .into_inner()
                .bindings
                .into_iter()
                .map(|binding| binding.id)
                .collect();
            secrets.bindings.extend(secrets.made.clone());
        }
        Ok(secrets)
    }

    pub async fn unbind(self, api: &Channel) -> Result<()> {
        if !self.made.is_empty() {
            api.secrets()
                .apply_bindings(ApplyBindingsRequest {
                    remove_ids: self.made,
                    ..Default::default()
                })
                .await?;
        }
        Ok(())
    }
}

/// What the run needs its new issue to grant, besides what its options name.
pub struct Wanted {
    pub bindings: Vec<String>,
    pub classes: Vec<String>,
}

pub fn is_contained(agent: &AgentConfig) -> bool {
    agent.policy.as_ref().is_some_and(|policy| {
        policy.boundary.is_some() || policy.preset() == Preset::LowTrustReview
    })
}

pub async fn run(
    api: &Channel,
    args: &Args,
    agent: &AgentConfig,
    earlier: Option<Run>,
    secrets: &Secrets,
    (source, wanted): (&Source, Wanted),
) -> Result<Run> {
    let inline = args.env.iter().cloned().map(|(name, value)| Variable {
        name,
        source: Some(Value::Value(value)),
    });
    let env: Vec<_> = inline.chain(secrets.variables.clone()).collect();
    field::variables("--env", &env)?;
    let issue_id = match earlier.map(|run| run.issue_id).or(args.issue.clone()) {
        Some(issue) => issue,
        None => issue(api, args, source, grants(args, agent, secrets, wanted)).await?,
    };
    let limits = Limits {
        steps: args.max_steps,
        tokens: args.max_tokens,
        tool_cost: args.max_tool_cost,
        money_micros: args.max_money,
        time_millis: None,
    };
    let request = CreateRunRequest {
        agent_id: agent.id.clone(),
        issue_id,
        env,
        timeout: input::wire(Some(args.timeout))?,
        limits: Some(limits).filter(|limits| *limits != Limits::default()),
        parent_run_id: args.parent_run.clone().unwrap_or_default(),
        retry_of_run_id: args.retry.clone().unwrap_or_default(),
        ..Default::default()
    };
    Ok(field::required(
        "run",
        api.runs().create_run(request).await?.into_inner().run,
    )?)
}

/// What the new issue grants. Below an agent that is contained itself, a list could only take away what the
/// agent was declared with, so none is stated.
fn grants(args: &Args, agent: &AgentConfig, secrets: &Secrets, wanted: Wanted) -> Boundary {
    if is_contained(agent) {
        return Boundary::default();
    }
    let list = |items: Vec<String>| Some(List { items }).filter(|list| !list.items.is_empty());
    let mut classes = [
        vec![WORKSPACE_TOOLS.to_owned()],
        args.tool_class.clone(),
        wanted.classes,
    ]
    .concat();
    classes.extend(
        (!args.sandbox.egress.is_empty() || !agent.egress.is_empty()).then(|| EGRESS.to_owned()),
    );
    Boundary {
        allowed_secret_binding_ids: list([secrets.bindings.clone(), wanted.bindings].concat()),
        allowed_tool_classes: list(classes),
        ..Default::default()
    }
}

/// Titles name commits by id. A branch name or a commit message is the outsider's text, and a title is trusted.
async fn issue(api: &Channel, args: &Args, source: &Source, grants: Boundary) -> Result<String> {
    let create = async |request| {
        anyhow::Ok(
            api.issues()
                .create_issue(request)
                .await?
                .into_inner()
                .issue
                .unwrap_or_default()
                .id,
        )
    };
    let description = input::text_or_stdin(args.task.clone().unwrap_or_default())?;
    let project_id = names::project(api, args.project.clone()).await?;
    let folder = source
        .root
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let repository: String = inert_line(&folder)
        .chars()
        .take(MAX_NAME_IN_TITLE)
        .collect();
    let parent_id = match args.parent.clone().or(get_run(api, args.parent_run.clone())
        .await?
        .map(|run| run.issue_id))
    {
        Some(parent) => parent,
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
    let against = source
        .base
        .as_ref()
        .map(|base| format!(" against {base:.12}"))
        .unwrap_or_default();
    create(CreateIssueRequest {
        title: format!("Review {:.12}{against}", source.commit),
        description,
        parent_id,
        project_id,
        policy: contain.then(|| Policy {
            boundary: Some(grants),
            ..Default::default()
        }),
        contain,
        ..Default::default()
    })
    .await
}
