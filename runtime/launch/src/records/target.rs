//! Finds the agent that a run is made as, and the issue that it is on.

use anyhow::{Result, ensure};
use paddock_api::{
    Channel, Error, all,
    common::{BuildConfig, Preset},
    policy::{
        AgentConfig, ApplyConfigRequest, GetAgentConfigRequest, ListAgentsRequest,
        ListProjectsRequest, Project,
    },
};
use paddock_trust::Reason;

use super::get_run;
use crate::{NewIssue, Program, RunRequest, Work};

/// The agent that runs are made as when none is named.
const DEFAULT_AGENT: &str = "local";
/// With this etag, applying an agent succeeds only if it does not exist yet.
const ONLY_IF_NEW: &str = "0";

/// The agent and the issue that a request means.
pub struct RunTarget<'a> {
    pub agent: AgentConfig,
    pub issue: TargetIssue<'a>,
    /// The project of a new issue. It is empty if there is none.
    pub project: Project,
}

pub enum TargetIssue<'a> {
    New(&'a NewIssue),
    /// The issue with this id.
    Existing(String),
}

impl<'a> RunTarget<'a> {
    pub async fn look_up(api: &Channel, request: &'a RunRequest) -> Result<Self> {
        let mut agent_id = request.agent_id.clone();
        let issue = match &request.work {
            Work::NewIssue(new) => TargetIssue::New(new),
            Work::Issue { issue_id } => TargetIssue::Existing(issue_id.clone()),
            Work::Retry { run_id } => {
                let earlier = get_run(api, run_id).await?;
                agent_id = Some(earlier.agent_id);
                TargetIssue::Existing(earlier.issue_id)
            }
        };
        let agent_id = match agent_id {
            Some(agent_id) => agent_id,
            None => default_agent(api).await?,
        };
        let get = GetAgentConfigRequest { agent_id };
        let reply = api.config().get_agent_config(get).await?;
        let agent = reply.into_inner().config.unwrap_or_default();

        let uses_declared_command = matches!(request.program, Program::Declared);
        ensure!(
            !uses_declared_command || agent.client.is_empty(),
            "that agent is a `client`; \
             use `paddock review --agent {} --as {}`, or `paddock runner`",
            agent.client,
            agent.name
        );
        let mut project = Project::default();
        if let TargetIssue::New(new) = &issue
            && let Some(id) = &new.project_id
        {
            let request = ListProjectsRequest::default();
            let mut projects = all!(api.config(), list_projects, request, projects).into_iter();
            project = projects
                .find(|project| project.id == *id)
                .unwrap_or_default();
        }
        Ok(Self {
            agent,
            issue,
            project,
        })
    }

    /// How the run will be set up, as far as that is known before it is admitted.
    pub fn build(&self, request: &RunRequest) -> BuildConfig {
        let Some(build) = &request.build else {
            return BuildConfig::default();
        };
        let agents = self.agent.build.clone().unwrap_or_default();
        let projects = self.project.build.clone().unwrap_or_default();
        let repositorys = build.repository.file.build.clone();
        agents.over(projects).over(repositorys)
    }

    /// Whether the agent's own policy contains every run of it.
    pub fn agent_is_contained(&self) -> bool {
        self.agent.policy.as_ref().is_some_and(|policy| {
            policy.boundary.is_some() || policy.preset() == Preset::LowTrustReview
        })
    }
}

/// Returns the id of the default agent, which is declared on first use.
pub async fn default_agent(api: &Channel) -> Result<String> {
    if let Some(id) = find_default_agent(api).await? {
        return Ok(id);
    }
    // A first run must not overwrite what someone declared a moment before.
    let agent = AgentConfig {
        name: DEFAULT_AGENT.into(),
        etag: ONLY_IF_NEW.into(),
        ..Default::default()
    };
    let request = ApplyConfigRequest {
        agents: vec![agent],
        ..Default::default()
    };
    let applied = api.config().apply_config(request).await;
    if let Err(error) = applied.map_err(Error::from)
        && error.reason != Reason::EtagMismatch
    {
        return Err(error.into());
    }
    let id = find_default_agent(api).await?;
    Ok(id.ok_or_else(|| Error::not_found(&format!("agent as `{DEFAULT_AGENT}`")))?)
}

async fn find_default_agent(api: &Channel) -> Result<Option<String>> {
    let request = ListAgentsRequest {
        name: DEFAULT_AGENT.into(),
        ..Default::default()
    };
    let mut agents = api.config().list_agents(request).await?.into_inner().agents;
    Ok(agents.pop().map(|agent| agent.id))
}
