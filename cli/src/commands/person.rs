//! `paddock person` and `paddock whoami`.

use anyhow::Result;
use paddock_api::{
    all,
    policy::{GetCallerRequest, ListPeopleRequest, Person, PutPersonRequest, Role},
};

use super::shared_args::{Idempotency, Precondition};
use crate::{input::word, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List people
    List,
    /// Add a person, or change one
    Set(SetArgs),
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// The person's name
    name: String,
    /// What the person may do
    #[arg(long, value_parser = word::<Role>(), ignore_case = true)]
    role: Role,
    /// Refuse all of the person's keys
    #[arg(long)]
    disabled: bool,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::List => list(session).await,
            Self::Set(args) => set(args, session).await,
        }
    }
}

async fn list(Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListPeopleRequest::default();
    let people = all!(api.access(), list_people, request, people);
    print.table(&people, &["name", "role", "disabled", "operator", "id"])
}

async fn set(args: SetArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let person = Person {
        name: args.name,
        role: args.role.into(),
        disabled: args.disabled,
        etag: args.precondition.etag,
        ..Default::default()
    };
    let request = PutPersonRequest {
        request_id: args.idempotency.request_id,
        person: Some(person),
    };
    let response = api.access().put_person(request).await?;
    print.details(response.into_inner().person)
}

pub async fn whoami(Session { api, print, .. }: &Session) -> Result<()> {
    let response = api.policy().get_caller(GetCallerRequest {}).await?;
    print.details(Some(response.into_inner()))
}
