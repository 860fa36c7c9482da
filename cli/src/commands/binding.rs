//! `paddock binding`: lets agents use secrets.

use anyhow::Result;
use paddock_api::{
    all,
    common::Owner,
    secrets::{ApplyBindingsRequest, Binding, Header, ListBindingsRequest, Mode, ModelApi, Route},
};
use serde_json::json;

use super::shared_args::Idempotency;
use crate::{
    input::{self, word},
    names,
    session::Session,
};

const COLUMNS: &[&str] = &[
    "name",
    "mode",
    "env_name",
    "route/host",
    "owner",
    "target_id",
    "id",
];

#[derive(clap::Subcommand)]
#[command(defer = true)]
#[expect(clippy::large_enum_variant, reason = "a process has only one")]
pub enum Command {
    /// List bindings
    List {
        /// Only the bindings of this secret
        #[arg(long, value_name = "NAME")]
        secret: Option<String>,
    },
    /// Let one agent, project or environment use one secret, through --host, --env or --fetched.
    /// This replaces any binding of the same name
    Create(CreateArgs),
    /// Remove a binding, with immediate effect
    Remove {
        /// The binding's name or id
        name: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
#[command(group = clap::ArgGroup::new("mode").required(true))]
pub struct CreateArgs {
    /// A name for the binding
    name: String,
    /// The secret to bind
    #[arg(long, value_name = "NAME")]
    secret: String,
    /// Use this version of the secret [default: always the latest]
    #[arg(long = "pin", value_name = "VERSION")]
    version: Option<u32>,
    /// Bind the secret to this agent
    #[arg(long, value_name = "NAME", group = "target")]
    agent: Option<String>,
    /// Bind the secret to this project
    #[arg(long, value_name = "NAME", group = "target")]
    project: Option<String>,
    /// Bind the secret to this environment
    #[arg(long, value_name = "NAME", group = "target")]
    environment: Option<String>,
    /// Broker the secret: the gateway adds it to requests to this host, and the agent never sees it
    #[arg(long, group = "mode", requires_all = ["methods", "paths"])]
    host: Option<String>,
    /// An HTTP method to allow on the host
    #[arg(long = "method", value_name = "METHOD")]
    #[arg(requires = "host", value_delimiter = ',')]
    methods: Vec<String>,
    /// A URL path to allow on the host, along with every path below it
    #[arg(long = "path", value_name = "PATH", requires = "host")]
    paths: Vec<String>,
    /// The model API that the host serves. It is not needed for a provider's own host
    #[arg(long, requires = "host", value_parser = word::<ModelApi>(), ignore_case = true)]
    api: Option<ModelApi>,
    /// The header that carries the secret [default: the model API's usual header, or else
    /// authorization]
    #[arg(long, value_name = "NAME", requires = "host")]
    header: Option<String>,
    /// Set this header on every request. Its value is not kept secret
    #[arg(long, value_name = "NAME=VALUE", requires = "host", value_parser = input::assignment)]
    set_header: Vec<(String, String)>,
    /// For Bedrock: the region that requests are signed for [default: the one in --host]
    #[arg(long, requires = "host")]
    region: Option<String>,
    /// For Azure OpenAI: the api-version of a request that names none
    #[arg(long, value_name = "VERSION", requires = "host")]
    api_version: Option<String>,
    /// Connect to the host without TLS. This is allowed only for a private host
    #[arg(long, requires = "host")]
    http: bool,
    /// Inject the secret as this environment variable
    #[arg(long, value_name = "VARIABLE", group = "mode")]
    env: Option<String>,
    /// Let standard runs read the secret with `paddock secret fetch`
    #[arg(long, group = "mode")]
    fetched: bool,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl CreateArgs {
    fn mode(&self) -> Mode {
        if self.fetched {
            Mode::Fetched
        } else if self.env.is_some() {
            Mode::Injected
        } else {
            Mode::Brokered
        }
    }

    fn route(&self) -> Option<Route> {
        let methods = self.methods.iter().map(|method| method.to_uppercase());
        let headers = self.set_header.iter().map(|(name, value)| Header {
            name: name.to_ascii_lowercase(),
            value: value.clone(),
        });
        Some(Route {
            host: self.host.clone()?,
            methods: methods.collect(),
            paths: self.paths.clone(),
            api: self.api.unwrap_or_default().into(),
            header: self.header.clone().unwrap_or_default(),
            plaintext: self.http,
            headers: headers.collect(),
            region: self.region.clone().unwrap_or_default(),
            api_version: self.api_version.clone().unwrap_or_default(),
        })
    }
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        match self {
            Self::List { secret } => list(secret, session).await,
            Self::Create(args) => create(args, session).await,
            Self::Remove { name } => remove(name, session).await,
        }
    }
}

async fn list(secret: Option<String>, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListBindingsRequest {
        secret_id: names::secret(api, secret).await?,
        ..Default::default()
    };
    let bindings = all!(api.secrets(), list_bindings, request, bindings);
    print.table(&bindings, COLUMNS)
}

async fn create(args: CreateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let mode = args.mode();
    let route = args.route();
    let (owner, target_id) = if args.agent.is_some() {
        (Owner::Agent, names::agent(api, args.agent).await?)
    } else if args.project.is_some() {
        (Owner::Project, names::project(api, args.project).await?)
    } else {
        let id = names::environment(api, args.environment).await?;
        (Owner::Environment, id)
    };
    let binding = Binding {
        name: args.name,
        secret_id: names::secret(api, args.secret).await?,
        version: args.version.unwrap_or_default(),
        owner: owner.into(),
        target_id,
        mode: mode.into(),
        env_name: args.env.unwrap_or_default(),
        route,
        ..Default::default()
    };
    let request = ApplyBindingsRequest {
        request_id: args.idempotency.request_id,
        bindings: vec![binding],
        ..Default::default()
    };
    let response = api.secrets().apply_bindings(request).await?;
    print.details(response.into_inner().bindings.pop())
}

async fn remove(name: String, Session { api, print, .. }: &Session) -> Result<()> {
    let id = names::binding(api, name).await?;
    let request = ApplyBindingsRequest {
        remove_ids: vec![id.clone()],
        ..Default::default()
    };
    api.secrets().apply_bindings(request).await?;
    print.value(&json!({"removed": id}))
}
