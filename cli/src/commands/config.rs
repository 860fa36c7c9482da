//! `paddock agent`, `project` and `tool`: what `paddock apply` has declared.

use anyhow::Result;
use paddock_api::{all, policy::*};

use crate::{names, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List agents and read their configuration
    #[command(subcommand)]
    Agent(AgentCommand),
    /// List projects
    #[command(subcommand)]
    Project(Listing),
    /// List the declared tools
    #[command(subcommand)]
    Tool(Listing),
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum AgentCommand {
    /// List the agents that you may see
    List,
    /// Show an agent's configuration, instructions and policy
    Config { name: String },
    /// List the skills that you may read
    Skills,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Listing {
    /// List them all
    List,
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.config();
        match self {
            Self::Agent(AgentCommand::List) => print.table(
                &all!(client, list_agents, ListAgentsRequest::default(), agents),
                &["name", "disabled", "id"],
            ),
            Self::Agent(AgentCommand::Config { name }) => {
                let request = GetAgentConfigRequest {
                    agent_id: names::agent(api, name).await?,
                };
                print.details(client.get_agent_config(request).await?.into_inner().config)
            }
            Self::Agent(AgentCommand::Skills) => print.table(
                &all!(client, list_skills, ListSkillsRequest::default(), skills),
                &["name", "description", "id"],
            ),
            Self::Project(_) => print.table(
                &all!(
                    client,
                    list_projects,
                    ListProjectsRequest::default(),
                    projects
                ),
                &["name", "id"],
            ),
            Self::Tool(_) => {
                let columns = [
                    "name",
                    "class",
                    "action",
                    "risk",
                    "cost",
                    "outside_effect",
                    "untrusted_output",
                ];
                print.table(
                    &all!(client, list_tools, ListToolsRequest::default(), tools),
                    &columns,
                )
            }
        }
    }
}
