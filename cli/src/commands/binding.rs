//! `paddock binding`.

use anyhow::Result;
use paddock_api::{common::Owner, secrets::*};

use super::Once;
use crate::{input::word, names, session::Session};
use paddock_api::all;

#[derive(clap::Subcommand)]
#[command(defer = true)]
#[expect(clippy::large_enum_variant, reason = "there is one in a process")]
pub enum Command {
    /// List bindings
    List {
        #[arg(long, value_name = "NAME")]
        secret: Option<String>,
    },
    /// Let one agent, project or environment use one secret in one way. It replaces a binding of that name
    Create(Create),
    /// Remove a binding, at once
    Remove { name: String },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true), group = clap::ArgGroup::new("way").required(true))]
pub struct Create {
    name: String,
    #[arg(long, value_name = "NAME")]
    secret: String,
    /// Pin a version [default: follow the latest]
    #[arg(long = "pin", value_name = "VERSION")]
    version: Option<u32>,
    #[arg(long, value_name = "NAME", group = "target")]
    agent: Option<String>,
    #[arg(long, value_name = "NAME", group = "target")]
    project: Option<String>,
    #[arg(long, value_name = "NAME", group = "target")]
    environment: Option<String>,
    /// Broker it: only the gateway gets it, for requests to this host
    #[arg(long, group = "way", requires_all = ["methods", "paths"])]
    host: Option<String>,
    #[arg(
        long = "method",
        value_name = "METHOD",
        requires = "host",
        value_delimiter = ','
    )]
    methods: Vec<String>,
    /// This path and those below it
    #[arg(long = "path", value_name = "PATH", requires = "host")]
    paths: Vec<String>,
    /// The model API that the host serves, if it is not the provider's own
    #[arg(long, requires = "host", value_parser = word::<ModelApi>(), ignore_case = true)]
    api: Option<ModelApi>,
    /// The header that carries it [default: the API's own, else authorization]
    #[arg(long, value_name = "NAME", requires = "host")]
    header: Option<String>,
    /// Reach the host, which must be private, without TLS
    #[arg(long, requires = "host")]
    http: bool,
    /// Inject it as this environment variable
    #[arg(long, value_name = "VARIABLE", group = "way")]
    env: Option<String>,
    /// Let standard runs fetch it
    #[arg(long, group = "way")]
    fetched: bool,
    #[command(flatten)]
    once: Once,
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.secrets();
        match self {
            Self::List { secret } => {
                let request = ListBindingsRequest {
                    secret_id: names::secret(api, secret).await?,
                    ..Default::default()
                };
                print.table(
                    &all!(client, list_bindings, request, bindings),
                    &[
                        "name",
                        "mode",
                        "env_name",
                        "route/host",
                        "owner",
                        "target_id",
                        "id",
                    ],
                )
            }
            Self::Create(args) => {
                let (owner, target_id) = match (args.agent, args.project) {
                    (Some(agent), _) => (Owner::Agent, names::agent(api, agent).await?),
                    (_, Some(project)) => (Owner::Project, names::project(api, project).await?),
                    _ => (
                        Owner::Environment,
                        names::environment(api, args.environment).await?,
                    ),
                };
                let mode = if args.fetched {
                    Mode::Fetched
                } else {
                    args.env.as_ref().map_or(Mode::Brokered, |_| Mode::Injected)
                };
                let methods = args
                    .methods
                    .iter()
                    .map(|method| method.to_uppercase())
                    .collect();
                let binding = Binding {
                    id: String::new(),
                    name: args.name,
                    secret_id: names::secret(api, args.secret).await?,
                    version: args.version.unwrap_or_default(),
                    owner: owner.into(),
                    target_id,
                    mode: mode.into(),
                    env_name: args.env.unwrap_or_default(),
                    route: args.host.map(|host| Route {
                        host,
                        methods,
                        paths: args.paths,
                        api: args.api.unwrap_or_default().into(),
                        header: args.header.unwrap_or_default(),
                        plaintext: args.http,
                    }),
                    run_id: String::new(),
                };
                let request = ApplyBindingsRequest {
                    request_id: args.once.request_id,
                    bindings: vec![binding],
                    ..Default::default()
                };
                print.details(
                    client
                        .apply_bindings(request)
                        .await?
                        .into_inner()
                        .bindings
                        .pop(),
                )
            }
            Self::Remove { name } => {
                let id = names::binding(api, name).await?;
                client
                    .apply_bindings(ApplyBindingsRequest {
                        remove_ids: vec![id.clone()],
                        ..Default::default()
                    })
                    .await?;
                print.value(&serde_json::json!({"removed": id}))
            }
        }
    }
}
