//! `paddock whoami`, `key`, `person` and `company`.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel,
    common::Service,
    policy::{key_owner::Kind, *},
};

use super::{Once, Unchanged};
use crate::{
    input::{self, word},
    names,
    print::{self, note},
    session::Session,
};
use paddock_api::all;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Create and revoke keys for people, agents, task bridges and services
    #[command(subcommand)]
    Key(KeyCommand),
    /// Add people and set their roles
    #[command(subcommand)]
    Person(PersonCommand),
    /// Create companies, which share nothing
    #[command(subcommand)]
    Company(CompanyCommand),
    /// Say who the caller is
    Whoami,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum KeyCommand {
    /// List keys, never their tokens
    List,
    /// Create a key and print its token, which is shown only once
    Create(NewKey),
    /// Revoke a key, at once
    Revoke { id: String },
    /// Sign run tokens with a new key
    RotateSigningKey {
        /// Also refuse the tokens of live runs until they renew, if the old key may have leaked
        #[arg(long)]
        revoke_previous: bool,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("owner").required(true))]
pub struct NewKey {
    /// A label for it
    name: String,
    #[arg(long, value_name = "NAME", group = "owner")]
    person: Option<String>,
    #[arg(long, value_name = "NAME", group = "owner")]
    agent: Option<String>,
    #[arg(long, group = "owner", value_parser = word::<Service>())]
    service: Option<Service>,
    /// A company that a runner's key is for, and then it can serve no other
    #[arg(long = "company", value_name = "NAME", value_delimiter = ',', requires = "service", conflicts_with_all = ["person", "agent", "bridge"])]
    companies: Vec<String>,
    /// For an outside system that files issues
    #[arg(long, group = "owner")]
    bridge: bool,
    /// A project that the bridge may file issues in
    #[arg(long = "project", value_name = "NAME", requires = "bridge", conflicts_with_all = ["person", "agent", "service"])]
    projects: Vec<String>,
    /// An issue that the bridge may file children of
    #[arg(long = "parent", value_name = "ID", requires = "bridge", conflicts_with_all = ["person", "agent", "service"])]
    parents: Vec<String>,
    /// An agent that the bridge may assign issues to
    #[arg(long = "assignee", value_name = "AGENT", requires = "bridge", conflicts_with_all = ["person", "agent", "service"])]
    assignees: Vec<String>,
    /// Vouch for the bridge's text, so that it is neither quarantined nor contained
    #[arg(long, requires = "bridge", conflicts_with_all = ["person", "agent", "service"])]
    trusted: bool,
    /// How long it lasts [default: until it is revoked]
    #[arg(long, value_parser = input::duration, value_name = "TIME")]
    ttl: Option<Duration>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum PersonCommand {
    /// List people
    List,
    /// Add a person, or change one
    Set {
        name: String,
        #[arg(long, value_parser = word::<Role>(), ignore_case = true)]
        role: Role,
        /// Refuse all their keys
        #[arg(long)]
        disabled: bool,
        #[command(flatten)]
        once: Once,
        #[command(flatten)]
        unchanged: Unchanged,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum CompanyCommand {
    /// List companies, as the operator
    List,
    /// Create a company and print its first admin's token
    Create {
        name: String,
        /// Keep an id that policy documents already use
        #[arg(long)]
        id: Option<String>,
    },
}

impl NewKey {
    async fn owner(self, api: &Channel) -> Result<Kind> {
        Ok(match (self.person, self.agent, self.service) {
            (Some(person), ..) => Kind::PersonId(names::person(api, person).await?),
            (_, Some(agent), _) => Kind::AgentId(names::agent(api, agent).await?),
            (.., Some(service)) => Kind::Service(service.into()),
            _ => {
                let mut scope = BridgeScope {
                    parent_issue_ids: self.parents,
                    trusted: self.trusted,
                    ..Default::default()
                };
                for project in self.projects {
                    scope.project_ids.push(names::project(api, project).await?);
                }
                for agent in self.assignees {
                    scope
                        .allowed_assignee_agent_ids
                        .push(names::agent(api, agent).await?);
                }
                Kind::Bridge(scope)
            }
        })
    }
}

/// The token alone goes to standard output, so that it can be redirected to a file.
fn hand_over(what: &str, id: &str, token: &str) -> Result<()> {
    note(format_args!(
        "Created {what} {id}. This token is not shown again:"
    ));
    print::line(token)
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.access();
        match self {
            Self::Whoami => print.details(Some(
                api.policy()
                    .get_caller(GetCallerRequest {})
                    .await?
                    .into_inner(),
            )),
            Self::Key(KeyCommand::List) => print.table(
                &all!(client, list_keys, ListKeysRequest::default(), keys),
                &["id", "kind", "name", "expire_time", "revoke_time"],
            ),
            Self::Key(KeyCommand::Create(key)) => {
                let name = key.name.clone();
                let ttl = input::wire(key.ttl)?;
                let company_ids = names::companies(api, &key.companies).await?;
                let owner = KeyOwner {
                    kind: Some(key.owner(api).await?),
                    company_ids,
                };
                let made = client
                    .create_key(CreateKeyRequest {
                        name,
                        owner: Some(owner),
                        ttl,
                        ..Default::default()
                    })
                    .await?
                    .into_inner();
                if print.json {
                    print.details(Some(made))
                } else {
                    hand_over("key", &made.key.unwrap_or_default().id, &made.token)
                }
            }
            Self::Key(KeyCommand::Revoke { id }) => print.details(
                client
                    .revoke_key(RevokeKeyRequest {
                        key_id: id,
                        ..Default::default()
                    })
                    .await?
                    .into_inner()
                    .key,
            ),
            Self::Key(KeyCommand::RotateSigningKey { revoke_previous }) => {
                let request = RotateSigningKeyRequest {
                    revoke_previous,
                    ..Default::default()
                };
                print.details(Some(client.rotate_signing_key(request).await?.into_inner()))
            }
            Self::Person(PersonCommand::List) => print.table(
                &all!(client, list_people, ListPeopleRequest::default(), people),
                &["name", "role", "disabled", "operator", "id"],
            ),
            Self::Person(PersonCommand::Set {
                name,
                role,
                disabled,
                once,
                unchanged,
            }) => {
                let person = Some(Person {
                    name,
                    role: role.into(),
                    disabled,
                    etag: unchanged.etag,
                    ..Default::default()
                });
                print.details(
                    client
                        .put_person(PutPersonRequest {
                            request_id: once.request_id,
                            person,
                        })
                        .await?
                        .into_inner()
                        .person,
                )
            }
            Self::Company(CompanyCommand::List) => print.table(
                &all!(
                    client,
                    list_companies,
                    ListCompaniesRequest::default(),
                    companies
                ),
                &["name", "id"],
            ),
            Self::Company(CompanyCommand::Create { name, id }) => {
                let made = client
                    .create_company(CreateCompanyRequest {
                        name,
                        company_id: id.unwrap_or_default(),
                        ..Default::default()
                    })
                    .await?
                    .into_inner();
                if print.json {
                    print.details(Some(made))
                } else {
                    hand_over("company", &made.company_id, &made.admin_token)
                }
            }
        }
    }
}
