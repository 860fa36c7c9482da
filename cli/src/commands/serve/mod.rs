//! `paddock serve`.

mod oidc;

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use futures_util::{FutureExt, future::OptionFuture};
use paddock_api::{Channel, ServiceName};
use paddock_server::{Listener, Tls, shutdown_signal};
use strum::VariantArray;
use tokio_util::sync::CancellationToken;

use super::console;
use crate::{
    host::{Host, Settings},
    input,
    member::Member,
    print,
    session::Options,
};

/// The whole API's port. The four services have the next four.
const FIRST_PORT: u16 = 7410;
const FLUSH_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Role {
    Policy,
    Secrets,
    Interactions,
    Runs,
    /// One address in front of the four. It holds no state and no credential
    Gateway,
    /// The web pages. It holds no state and no credential
    Console,
}

#[derive(clap::Args)]
pub struct Args {
    /// The one role to run [default: all four services, and the console]
    role: Option<Role>,
    /// Where to serve the API [default: 127.0.0.1:7410, or 7411 to 7414 for one service]
    #[arg(long, env = "PADDOCK_LISTEN", value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// A PostgreSQL URL [default: SQLite files in the data directory]
    #[arg(
        long,
        env = "PADDOCK_DATABASE_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    database_url: Option<String>,
    /// Admit only clients whose certificates this authority signed
    #[arg(
        long,
        env = "PADDOCK_TLS_CLIENT_CA",
        value_name = "PEM",
        requires = "tls_cert"
    )]
    tls_client_ca: Option<PathBuf>,
    /// Ask clients to connect again after this long, so that new replicas get their share
    #[arg(long, env = "PADDOCK_MAX_CONNECTION_AGE", value_name = "TIME", value_parser = input::duration, default_value = "2m")]
    max_connection_age: Duration,
    /// After SIGTERM, turn unready and go on serving for this long, while load balancers catch up
    #[arg(long, env = "PADDOCK_DRAIN_DELAY", value_name = "TIME", value_parser = input::duration)]
    drain_delay: Option<Duration>,
    #[command(flatten)]
    member: Member,
    #[command(flatten)]
    pages: console::Pages,
    #[command(flatten)]
    oidc: oidc::Oidc,
}

impl Args {
    pub fn service_name(&self) -> String {
        self.role
            .map_or("paddock".into(), |role| format!("paddock-{role}"))
    }

    /// The services that run here, and those that are reached over the network.
    fn rooms(&self) -> (&'static [ServiceName], &'static [ServiceName]) {
        match self.role {
            None => (ServiceName::VARIANTS, &[]),
            Some(Role::Policy) => (&[ServiceName::Policy], &[]),
            Some(Role::Secrets) => (&[ServiceName::Secrets], &[ServiceName::Policy]),
            Some(Role::Interactions) => (&[ServiceName::Interactions], &[ServiceName::Policy]),
            Some(Role::Runs) => (
                &[ServiceName::Runs],
                &[
                    ServiceName::Policy,
                    ServiceName::Secrets,
                    ServiceName::Interactions,
                ],
            ),
            Some(Role::Gateway | Role::Console) => (&[], ServiceName::VARIANTS),
        }
    }
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let signal = shutdown_signal()?;
    let stop = CancellationToken::new();
    let (hosted, remote) = args.rooms();
    let tls = Tls {
        client_authority: args.tls_client_ca.clone(),
        ..args.member.tls(options)
    };
    let port = FIRST_PORT
        + if let [room] = hosted {
            *room as u16 + 1
        } else {
            0
        };
    let listener = match args.role {
        Some(Role::Console) => None,
        _ => Some(
            Listener::tcp(
                args.listen.unwrap_or(([127, 0, 0, 1], port).into()),
                &tls,
                args.max_connection_age,
            )
            .await?,
        ),
    };
    let pages = match args.role {
        None | Some(Role::Console) => {
            Some(args.pages.bind(&tls, options.console_url.clone()).await?)
        }
        _ => None,
    };
    let reach = args.member.reach(remote, options)?;
    let ops = args.member.ops().await?;
    let url = pages.as_ref().map(|pages| pages.url.clone());
    let serve = async |api: Channel, rooms| {
        listener
            .as_ref()
            .and_then(Listener::address)
            .map_or(Ok(()), |address| {
                print::line(format_args!("listening on {address}"))
            })?;
        url.as_ref()
            .map_or(Ok(()), |url| print::line(format_args!("console at {url}")))?;
        let draining = async {
            if let Some(ops) = &ops {
                ops.set_ready(true).await;
                signal.cancelled().await;
                ops.set_ready(false).await;
            }
            signal.cancelled().await;
            tokio::time::sleep(args.drain_delay.unwrap_or_default()).await;
            stop.cancel();
            Ok(())
        };
        let calls = OptionFuture::from(
            listener.map(|listener| listener.serve(api.clone(), rooms, stop.clone())),
        );
        let pages = OptionFuture::from(pages.map(|pages| pages.serve(api, stop.clone())));
        tokio::try_join!(
            calls.map(Option::transpose),
            pages.map(Option::transpose),
            draining
        )
    };
    if hosted.is_empty() {
        return serve(Channel::route(reach), remote).await.map(|_| 0);
    }

    let start = async || {
        let mut settings = Settings {
            oidc: args.oidc.settings(),
            ..options.settings(args.database_url.clone().map(Into::into))?
        };
        settings.setup.console_url = url.clone().unwrap_or(settings.setup.console_url);
        Host::start(hosted, reach.clone(), settings).await
    };
    let Some(host) = signal
        .run_until_cancelled(args.member.patience.retry(start))
        .await
    else {
        return Ok(0);
    };
    let host = host.context("cannot start")?;
    if let Some(fault) = host.webhook_fault() {
        anyhow::bail!("{fault}");
    }
    if let Some(url) = url.as_ref().filter(|_| args.database_url.is_none()) {
        crate::logins::save(options, crate::logins::OWN_CONSOLE, url)?;
    }
    if hosted.contains(&ServiceName::Policy) {
        tracing::info!(file = %options.keys()?.path(paddock_policy::ADMIN_TOKEN).display(), "the operator's token is in a file");
    }
    // A log is no place for it.
    if let Some(url) = url.as_ref().filter(|_| std::io::stderr().is_terminal())
        && let Ok(token) = options.keys()?.token(paddock_policy::ADMIN_TOKEN)
        && let Ok(link) = console::link(&host.api.as_caller(&token), url, String::new()).await
    {
        print::note(format_args!(
            "This link signs you in to the console, once: {link}"
        ));
    }
    let background = async {
        let measuring = OptionFuture::from(ops.as_ref().map(|_| host.measure()));
        stop.run_until_cancelled(async { tokio::join!(host.work(), measuring) })
            .await;
        host.release_waiters();
        Ok(())
    };
    tokio::try_join!(serve(host.api.clone(), hosted), background)?;
    host.flush(FLUSH_WITHIN).await.map(|()| 0)
}
