//! `paddock serve`: runs all of the services, one of them, the router or the console.

mod oidc;

use std::{collections::BTreeMap, io::IsTerminal, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use paddock_api::{Channel, ServiceName};
use paddock_host::{ADMIN_TOKEN, LocalServices, ProcessRole, Shutdown};
use paddock_server::{Listener, Ops, Tls};

use super::console::{self, BoundConsole};
use crate::{deployment::DeploymentArgs, input, logins, options::Options, print};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, clap::ValueEnum)]
enum RoleArg {
    /// The policy service: identities, configuration and trust
    Policy,
    /// The secrets service: secrets and their bindings
    Secrets,
    /// The interactions service: cards
    Interactions,
    /// The runs service: issues, runs, steps and budgets
    Runs,
    /// One address that forwards each call to its service, and holds no state or credential.
    /// `gateway` is another name for this role
    #[value(alias = "gateway")]
    Router,
    /// The web console, which holds no state or credential
    Console,
}

#[derive(clap::Args)]
pub struct Args {
    /// Run only this role. `gateway` means the same as `router` [default: all four services and the
    /// console]
    role: Option<RoleArg>,

    /// The address to serve the API on [default: 127.0.0.1:7410, or port 7411 to 7414 for a single
    /// service]
    #[arg(long, env = "PADDOCK_LISTEN", value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// The URL of a PostgreSQL database [default: use SQLite files in the data directory]
    #[arg(long, env = "PADDOCK_DATABASE_URL", value_name = "URL")]
    #[arg(hide_env_values = true)]
    database_url: Option<String>,

    /// Accept only clients that present a certificate signed by this CA
    #[arg(long, env = "PADDOCK_TLS_CLIENT_CA", value_name = "PEM")]
    #[arg(requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Ask clients to reconnect after this long, so that new replicas get their share of the load
    #[arg(long, env = "PADDOCK_MAX_CONNECTION_AGE", value_name = "TIME")]
    #[arg(value_parser = input::duration, default_value = "2m")]
    max_connection_age: Duration,

    /// After SIGTERM, report not ready but keep serving for this long, so that load balancers have
    /// time to stop sending calls
    #[arg(long, env = "PADDOCK_DRAIN_DELAY", value_name = "TIME")]
    #[arg(value_parser = input::duration)]
    drain_delay: Option<Duration>,

    #[command(flatten)]
    deployment: DeploymentArgs,
    #[command(flatten)]
    console: console::ConsoleOptions,
    #[command(flatten)]
    oidc: oidc::OidcOptions,
}

impl Args {
    pub fn role(&self) -> ProcessRole {
        match self.role {
            None => ProcessRole::All,
            Some(RoleArg::Policy) => ProcessRole::Service(ServiceName::Policy),
            Some(RoleArg::Secrets) => ProcessRole::Service(ServiceName::Secrets),
            Some(RoleArg::Interactions) => ProcessRole::Service(ServiceName::Interactions),
            Some(RoleArg::Runs) => ProcessRole::Service(ServiceName::Runs),
            Some(RoleArg::Router) => ProcessRole::Router,
            Some(RoleArg::Console) => ProcessRole::Console,
        }
    }
}

pub async fn execute(args: Args, options: &Options) -> Result<()> {
    let shutdown = Shutdown::on_signal(args.drain_delay.unwrap_or_default())?;
    let role = args.role();
    let local = role.local_services();
    let listeners = Listeners::bind(&args, options).await?;
    let remote = args.deployment.connect(role.remote_services(), options)?;
    let ops = args.deployment.start_ops().await?;
    let ops = ops.as_ref();

    // The router and the console only pass calls on.
    if local.is_empty() {
        let api = Channel::route(remote);
        return listeners
            .serve(api, role.remote_services(), &shutdown, ops)
            .await;
    }

    let console_url = listeners.console_url();
    let starting = start_services(&args, options, &remote, console_url);
    let Some(started) = shutdown.requested.run_until_cancelled(starting).await else {
        return Ok(());
    };
    let services = started?;
    show_how_to_sign_in(&args, options, &services, console_url).await?;

    let serving = listeners.serve(services.api.clone(), local, &shutdown, ops);
    let jobs = async {
        shutdown.run_jobs(&services, ops).await;
        Ok(())
    };
    tokio::try_join!(serving, jobs)?;
    services.flush_audit_records(FLUSH_TIMEOUT).await
}

async fn start_services(
    args: &Args,
    options: &Options,
    remote: &BTreeMap<ServiceName, Channel>,
    console_url: Option<&str>,
) -> Result<LocalServices> {
    let role = args.role();
    let start = async || {
        let mut settings = options.settings(args.database_url.clone().map(Into::into))?;
        settings.oidc = args.oidc.settings();
        if let Some(url) = console_url {
            settings.setup.console_url = url.to_owned();
        }
        LocalServices::start(role.local_services(), remote.clone(), settings).await
    };
    let started = args.deployment.retry_start(start).await;
    let services = started.context("cannot start")?;
    if let Some(error) = services.webhook_error() {
        bail!("{error}");
    }
    Ok(services)
}

/// Tells the operator, and later commands on this data directory, how to reach the new server.
async fn show_how_to_sign_in(
    args: &Args,
    options: &Options,
    services: &LocalServices,
    console_url: Option<&str>,
) -> Result<()> {
    if let Some(url) = console_url
        && args.database_url.is_none()
    {
        logins::save_console_url(options, url)?;
    }
    if args.role().local_services().contains(&ServiceName::Policy) {
        let file = options.keys()?.path(ADMIN_TOKEN);
        tracing::info!(file = %file.display(), "the operator's token is in a file");
    }
    // The link is a credential, so it goes only to a terminal and never to a log.
    if let Some(url) = console_url
        && std::io::stderr().is_terminal()
        && let Ok(token) = options.keys()?.token(ADMIN_TOKEN)
    {
        let operator = services.api.as_caller(&token);
        if let Ok(link) = console::sign_in_link(&operator, url, String::new()).await {
            print::note(format_args!(
                "This link signs you in to the console, once: {link}"
            ));
        }
    }
    Ok(())
}

/// The ports of this process. They are bound before the services start, so that a port that is in
/// use is reported at once.
struct Listeners {
    api: Option<Listener>,
    console: Option<BoundConsole>,
}

impl Listeners {
    async fn bind(args: &Args, options: &Options) -> Result<Self> {
        let role = args.role();
        let tls = Tls {
            client_authority: args.tls_client_ca.clone(),
            ..args.deployment.tls(options)
        };
        let mut api = None;
        if role.serves_api() {
            let address = args.listen.unwrap_or(role.default_address());
            api = Some(Listener::tcp(address, &tls, args.max_connection_age).await?);
        }
        let mut console = None;
        if role.serves_console() {
            console = Some(args.console.bind(&tls, options.console_url.clone()).await?);
        }
        Ok(Self { api, console })
    }

    fn console_url(&self) -> Option<&str> {
        Some(&self.console.as_ref()?.url)
    }

    /// Prints the addresses, and serves until shutdown. `api` answers for `services`.
    async fn serve(
        self,
        api: Channel,
        services: &[ServiceName],
        shutdown: &Shutdown,
        ops: Option<&Ops>,
    ) -> Result<()> {
        if let Some(address) = self.api.as_ref().and_then(Listener::address) {
            print::line(format_args!("listening on {address}"))?;
        }
        if let Some(url) = self.console_url() {
            print::line(format_args!("console at {url}"))?;
        }
        let stop = &shutdown.stop;
        let serving_api = async {
            match self.api {
                Some(listener) => listener.serve(api.clone(), services, stop.clone()).await,
                None => Ok(()),
            }
        };
        let serving_console = async {
            match self.console {
                Some(console) => console.serve(api.clone(), stop.clone()).await,
                None => Ok(()),
            }
        };
        let stopping = async {
            shutdown.drive(ops).await;
            Ok(())
        };
        tokio::try_join!(serving_api, serving_console, stopping)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::{Cli, commands::Command};

    #[test]
    fn the_router_has_two_names() {
        for name in ["router", "gateway"] {
            let cli = Cli::try_parse_from(["paddock", "serve", name]).unwrap();
            let Command::Serve(args) = cli.command else {
                panic!("`serve {name}` is another command");
            };
            assert_eq!(args.role(), ProcessRole::Router);
        }
    }
}
