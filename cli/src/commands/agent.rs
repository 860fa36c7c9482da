//! `paddock agent`.

use anyhow::Result;
use paddock_api::all;
use paddock_api::policy::*;

use crate::{names, session::Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the agents that you may see
    List,
    /// Show an agent's configuration, instructions and policy
    Config { name: String },
    /// List the skills that you may read
    Skills,
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.config();
        match self {
            Self::List => print.table(
                &all!(client, list_agents, ListAgentsRequest::default(), agents),
                &["name", "disabled", "id"],
            ),
            Self::Config { name } => {
                let request = GetAgentConfigRequest { agent_id: names::agent(api, name).await? };
                print.details(client.get_agent_config(request).await?.into_inner().config)
            }
            Self::Skills => print.table(
                &all!(client, list_skills, ListSkillsRequest::default(), skills),
                &["name", "description", "id"],
            ),
        }
    }
}
