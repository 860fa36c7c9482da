//! `paddock key`: creates, lists and revokes API keys.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel, all,
    common::Service,
    policy::{
        BridgeScope, CreateKeyRequest, KeyOwner, ListKeysRequest, RevokeKeyRequest,
        RotateSigningKeyRequest, key_owner::Kind,
    },
};

use crate::{
    input::{self, word},
    names,
    print::{line, note},
    session::Session,
};

const COLUMNS: &[&str] = &["id", "kind", "name", "expire_time", "revoke_time"];
/// The options that a task bridge's options cannot be combined with.
const NOT_A_BRIDGE: [&str; 3] = ["person", "agent", "service"];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List keys. Their tokens are never shown
    List,
    /// Create a key and print its token, which is shown only once
    Create(CreateArgs),
    /// Revoke a key, with immediate effect
    Revoke {
        /// The key's id
        id: String,
    },
    /// Start signing run tokens with a new signing key
    RotateSigningKey {
        /// Also refuse tokens that the old key signed, in case it has leaked. Live runs are refused
        /// until they renew their tokens
        #[arg(long)]
        revoke_previous: bool,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("owner").required(true))]
pub struct CreateArgs {
    /// A label for the key
    name: String,
    /// Make a key that acts as this person
    #[arg(long, value_name = "NAME", group = "owner")]
    person: Option<String>,
    /// Make a key that acts as this agent
    #[arg(long, value_name = "NAME", group = "owner")]
    agent: Option<String>,
    /// Make a key for one of Paddock's own components
    #[arg(long, group = "owner", value_parser = word::<Service>())]
    service: Option<Service>,
    /// Limit a runner's key to this company. Repeat it for several
    #[arg(long = "company", value_name = "NAME", value_delimiter = ',')]
    #[arg(requires = "service", conflicts_with_all = ["person", "agent", "bridge"])]
    companies: Vec<String>,
    /// Make a key for a task bridge, which is an outside system that creates issues
    #[arg(long, group = "owner")]
    bridge: bool,
    /// A project in which the bridge may create issues
    #[arg(long = "project", value_name = "NAME")]
    #[arg(requires = "bridge", conflicts_with_all = NOT_A_BRIDGE)]
    projects: Vec<String>,
    /// An issue under which the bridge may create issues
    #[arg(long = "parent", value_name = "ID")]
    #[arg(requires = "bridge", conflicts_with_all = NOT_A_BRIDGE)]
    parents: Vec<String>,
    /// An agent to which the bridge may assign issues
    #[arg(long = "assignee", value_name = "AGENT")]
    #[arg(requires = "bridge", conflicts_with_all = NOT_A_BRIDGE)]
    assignees: Vec<String>,
    /// Trust what the bridge writes: do not quarantine its text or contain its issues
    #[arg(long, requires = "bridge", conflicts_with_all = NOT_A_BRIDGE)]
    trusted: bool,
    /// How long the key is valid [default: until it is revoked]
    #[arg(long, value_parser = input::duration, value_name = "TIME")]
    ttl: Option<Duration>,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let Session { api, print, .. } = session;
        match self {
            Self::List => {
                let keys = all!(api.access(), list_keys, ListKeysRequest::default(), keys);
                print.table(&keys, COLUMNS)
            }
            Self::Create(args) => create(args, session).await,
            Self::Revoke { id } => {
                let request = RevokeKeyRequest {
                    key_id: id,
                    ..Default::default()
                };
                let response = api.access().revoke_key(request).await?;
                print.details(response.into_inner().key)
            }
            Self::RotateSigningKey { revoke_previous } => {
                let request = RotateSigningKeyRequest {
                    revoke_previous,
                    ..Default::default()
                };
                let response = api.access().rotate_signing_key(request).await?;
                print.details(Some(response.into_inner()))
            }
        }
    }
}

async fn create(args: CreateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let ttl = input::wire(args.ttl)?;
    let owner = KeyOwner {
        company_ids: names::companies(api, &args.companies).await?,
        kind: Some(owner_kind(&args, api).await?),
    };
    let request = CreateKeyRequest {
        name: args.name,
        owner: Some(owner),
        ttl,
        ..Default::default()
    };
    let response = api.access().create_key(request).await?.into_inner();
    if print.json {
        return print.details(Some(response));
    }
    let key = response.key.unwrap_or_default();
    print_new_token(&format!("key {}", key.id), &response.token)
}

async fn owner_kind(args: &CreateArgs, api: &Channel) -> Result<Kind> {
    if let Some(person) = args.person.clone() {
        return Ok(Kind::PersonId(names::person(api, person).await?));
    }
    if let Some(agent) = args.agent.clone() {
        return Ok(Kind::AgentId(names::agent(api, agent).await?));
    }
    if let Some(service) = args.service {
        return Ok(Kind::Service(service.into()));
    }
    let mut scope = BridgeScope {
        parent_issue_ids: args.parents.clone(),
        trusted: args.trusted,
        ..Default::default()
    };
    for project in &args.projects {
        let project_id = names::project(api, project.clone()).await?;
        scope.project_ids.push(project_id);
    }
    for agent in &args.assignees {
        let agent_id = names::agent(api, agent.clone()).await?;
        scope.allowed_assignee_agent_ids.push(agent_id);
    }
    Ok(Kind::Bridge(scope))
}

/// Prints only the token on standard output, so that it can be redirected to a file.
pub fn print_new_token(created: &str, token: &str) -> Result<()> {
    note(format_args!(
        "Created {created}. This token is not shown again:"
    ));
    line(token)
}
