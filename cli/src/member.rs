//! What a long-lived process of a deployment needs: the way to the services, its certificate, and its probes.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use paddock_api::{Channel, ServiceName};
use paddock_server::{Ops, Tls, connect_balanced};
use tokio::time::{Instant, sleep};

use crate::{failure, input, session::Options};

const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Deployment")]
pub struct Member {
    /// Where the policy service is
    #[arg(
        long,
        env = "PADDOCK_POLICY_ADDR",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7411"
    )]
    policy_addr: String,
    /// Where the secrets service is
    #[arg(
        long,
        env = "PADDOCK_SECRETS_ADDR",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7412"
    )]
    secrets_addr: String,
    /// Where the interactions service is
    #[arg(
        long,
        env = "PADDOCK_INTERACTIONS_ADDR",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7413"
    )]
    interactions_addr: String,
    /// Where the runs service is
    #[arg(
        long,
        env = "PADDOCK_RUNS_ADDR",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:7414"
    )]
    runs_addr: String,
    /// This process's certificate chain, as a server and as a client
    #[arg(
        long,
        env = "PADDOCK_TLS_CERT",
        value_name = "PEM",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(
        long,
        env = "PADDOCK_TLS_KEY",
        value_name = "PEM",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// The services' certificates are for policy.DOMAIN and so on, whatever their addresses
    #[arg(long, env = "PADDOCK_TLS_DOMAIN", value_name = "DOMAIN")]
    tls_domain: Option<String>,
    /// Serve gRPC health and Prometheus's /metrics here, in plain text
    #[arg(long, env = "PADDOCK_OPS_LISTEN", value_name = "IP:PORT")]
    ops_listen: Option<SocketAddr>,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(clap::Args)]
pub struct Patience {
    /// If it cannot start, as when the database is not up yet, keep trying for this long
    #[arg(long, env = "PADDOCK_START_WITHIN", value_name = "TIME", value_parser = input::duration)]
    start_within: Option<Duration>,
}

impl Patience {
    pub async fn retry<T>(&self, mut start: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let until = Instant::now() + self.start_within.unwrap_or_default();
        let mut said = String::new();
        loop {
            match start().await {
                Err(error) if Instant::now() < until => {
                    if std::mem::replace(&mut said, failure::sentence(&error)) != said {
                        tracing::warn!("cannot start yet: {said}");
                    }
                    sleep(RETRY_AFTER).await;
                }
                started => return started,
            }
        }
    }
}

impl Member {
    pub fn tls(&self, options: &Options) -> Tls {
        Tls {
            identity: self.tls_cert.clone().zip(self.tls_key.clone()),
            ..options.tls()
        }
    }

    pub fn reach(
        &self,
        rooms: &[ServiceName],
        options: &Options,
    ) -> Result<BTreeMap<ServiceName, Channel>> {
        let reach = |room: &ServiceName| {
            let tls = Tls {
                server_name: self
                    .tls_domain
                    .as_ref()
                    .map(|domain| format!("{room}.{domain}")),
                ..self.tls(options)
            };
            Ok((*room, connect_balanced(self.address_of(*room), &tls)?))
        };
        rooms.iter().map(reach).collect()
    }

    pub async fn ops(&self) -> Result<Option<Ops>> {
        futures_util::future::OptionFuture::from(self.ops_listen.map(Ops::start))
            .await
            .transpose()
    }

    fn address_of(&self, room: ServiceName) -> &str {
        match room {
            ServiceName::Policy => &self.policy_addr,
            ServiceName::Secrets => &self.secrets_addr,
            ServiceName::Interactions => &self.interactions_addr,
            ServiceName::Runs => &self.runs_addr,
        }
    }
}
