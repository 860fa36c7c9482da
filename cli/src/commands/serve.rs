//! `paddock serve`.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use paddock_api::{Channel, Room};
use paddock_server::{Listener, Tls, connect, shutdown_signal};
use strum::VariantArray;

use crate::{host::Host, print, session::Options};

/// The whole API's port. The four services have the next four.
const FIRST_PORT: u16 = 7410;

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Role {
    Policy,
    Secrets,
    Interactions,
    Runs,
    /// One address in front of the four. It holds no state and no credential
    Gateway,
}

#[derive(clap::Args)]
pub struct Args {
    /// The one role to run [default: all four services]
    role: Option<Role>,
    /// [default: 127.0.0.1:7410, or 7411 to 7414 for one service]
    #[arg(long, env = "PADDOCK_LISTEN", value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// A PostgreSQL URL [default: SQLite files in the data directory]
    #[arg(long, env = "PADDOCK_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: Option<String>,
    #[arg(long, env = "PADDOCK_POLICY_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:7411")]
    policy_addr: String,
    #[arg(long, env = "PADDOCK_SECRETS_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:7412")]
    secrets_addr: String,
    #[arg(long, env = "PADDOCK_INTERACTIONS_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:7413")]
    interactions_addr: String,
    #[arg(long, env = "PADDOCK_RUNS_ADDR", value_name = "ADDRESS", default_value = "127.0.0.1:7414")]
    runs_addr: String,
    /// This server's certificate chain. Any address beyond loopback needs one
    #[arg(long, env = "PADDOCK_TLS_CERT", value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "PADDOCK_TLS_KEY", value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Args {
    pub fn service_name(&self) -> String {
        self.role.map_or("paddock".into(), |role| format!("paddock-{role}"))
    }

    /// The services that run here, and those that are reached over the network.
    fn rooms(&self) -> (&'static [Room], &'static [Room]) {
        match self.role {
            None => (Room::VARIANTS, &[]),
            Some(Role::Policy) => (&[Room::Policy], &[]),
            Some(Role::Secrets) => (&[Room::Secrets], &[Room::Policy]),
            Some(Role::Interactions) => (&[Room::Interactions], &[Room::Policy]),
            Some(Role::Runs) => (&[Room::Runs], &[Room::Policy, Room::Secrets, Room::Interactions]),
            Some(Role::Gateway) => (&[], Room::VARIANTS),
        }
    }

    fn address_of(&self, room: Room) -> &str {
        match room {
            Room::Policy => &self.policy_addr,
            Room::Secrets => &self.secrets_addr,
            Room::Interactions => &self.interactions_addr,
            Room::Runs => &self.runs_addr,
        }
    }
}

pub async fn execute(args: Args, options: &Options) -> Result<i32> {
    let (stop, (hosted, remote)) = (shutdown_signal()?, args.rooms());
    let tls = Tls { identity: args.tls_cert.clone().zip(args.tls_key.clone()), ..options.tls() };
    let port = FIRST_PORT + if let [room] = hosted { *room as u16 + 1 } else { 0 };
    let listener = Listener::tcp(args.listen.unwrap_or(([127, 0, 0, 1], port).into()), &tls).await?;
    let reach = remote
        .iter()
        .map(|room| Ok((*room, connect(args.address_of(*room), &tls)?)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    let announce = |listener: &Listener| {
        listener.address().map_or(Ok(()), |address| print::line(format_args!("listening on {address}")))
    };

    if hosted.is_empty() {
        announce(&listener)?;
        return listener.serve(Channel::route(reach), remote, stop).await.map(|()| 0);
    }
    let settings = options.settings(args.database_url.map(Into::into))?;
    let host = Host::start(hosted, reach, settings).await.context("cannot start")?;
    announce(&listener)?;
    if hosted.contains(&Room::Policy) {
        tracing::info!(file = %options.keys()?.path(paddock_policy::ADMIN_TOKEN).display(), "the operator's token is in a file");
    }
    let background = async {
        stop.run_until_cancelled(host.work()).await;
        host.release_waiters();
        Ok(())
    };
    tokio::try_join!(listener.serve(host.api.clone(), hosted, stop.clone()), background)?;
    host.flush().await.map(|()| 0)
}
