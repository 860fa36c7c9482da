//! `paddock agent`, `project` and `tool`: show what `paddock apply` has declared.

use anyhow::Result;
use paddock_api::{
    all,
    policy::{
        GetAgentConfigRequest, ListAgentsRequest, ListProjectsRequest, ListSkillsRequest,
        ListToolsRequest,
    },
};

use crate::{names, session::Session};

const TOOL_COLUMNS: &[&str] = &[
    "name",
    "class",
    "action",
    "risk",
    "cost",
    "outside_effect",
    "untrusted_output",
];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum AgentCommand {
    /// List the agents that you may see
    List,
    /// Show an agent's configuration, instructions and policy
    Config {
        /// The agent's name or id
        name: String,
    },
    /// List the skills that you may read
    Skills,
}

impl AgentCommand {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        match self {
            Self::List => {
                let request = ListAgentsRequest::default();
                let agents = all!(api.config(), list_agents, request, agents);
                print.table(&agents, &["name", "disabled", "id"])
            }
            Self::Config { name } => {
                let agent_id = names::agent(api, name).await?;
                let request = GetAgentConfigRequest { agent_id };
                let response = api.config().get_agent_config(request).await?;
                print.details(response.into_inner().config)
            }
            Self::Skills => {
                let request = ListSkillsRequest::default();
                let skills = all!(api.config(), list_skills, request, skills);
                print.table(&skills, &["name", "description", "id"])
            }
        }
    }
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum ProjectCommand {
    /// List projects
    List,
}

impl ProjectCommand {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let request = ListProjectsRequest::default();
        let projects = all!(api.config(), list_projects, request, projects);
        print.table(&projects, &["name", "id"])
    }
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum ToolCommand {
    /// List the declared tools
    List,
}

impl ToolCommand {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let tools = all!(api.config(), list_tools, ListToolsRequest::default(), tools);
        print.table(&tools, TOOL_COLUMNS)
    }
}
