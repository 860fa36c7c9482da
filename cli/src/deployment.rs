//! The options of a long-lived process in a deployment: `paddock serve` and `paddock runner`.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Result;
use paddock_api::{Channel, ServiceName};
use paddock_host::Peers;
use paddock_server::{Ops, Tls};

use crate::{input, options::Options};

#[derive(clap::Args)]
#[command(next_help_heading = "Deployment")]
pub struct DeploymentArgs {
    /// The address of the policy service
    #[arg(long, env = "PADDOCK_POLICY_ADDR", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:7411")]
    policy_addr: String,

    /// The address of the secrets service
    #[arg(long, env = "PADDOCK_SECRETS_ADDR", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:7412")]
    secrets_addr: String,

    /// The address of the interactions service
    #[arg(long, env = "PADDOCK_INTERACTIONS_ADDR", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:7413")]
    interactions_addr: String,

    /// The address of the runs service
    #[arg(long, env = "PADDOCK_RUNS_ADDR", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:7414")]
    runs_addr: String,

    /// The certificate chain that this process presents, both as a server and as a client
    #[arg(long, env = "PADDOCK_TLS_CERT", value_name = "PEM")]
    #[arg(requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The private key for --tls-cert
    #[arg(long, env = "PADDOCK_TLS_KEY", value_name = "PEM")]
    #[arg(requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Expect each service's certificate to be for SERVICE.DOMAIN, such as policy.DOMAIN, instead
    /// of for its address
    #[arg(long, env = "PADDOCK_TLS_DOMAIN", value_name = "DOMAIN")]
    tls_domain: Option<String>,

    /// Serve gRPC health checks and Prometheus metrics (/metrics) at this address, without TLS
    #[arg(long, env = "PADDOCK_OPS_LISTEN", value_name = "IP:PORT")]
    ops_listen: Option<SocketAddr>,

    #[command(flatten)]
    start_timeout: StartTimeout,
}

#[derive(clap::Args)]
pub struct StartTimeout {
    /// Keep retrying a failed start for this long, for example while the database comes up
    #[arg(long, env = "PADDOCK_START_WITHIN", value_name = "TIME")]
    #[arg(value_parser = input::duration)]
    start_within: Option<Duration>,
}

impl StartTimeout {
    pub fn duration(&self) -> Duration {
        self.start_within.unwrap_or_default()
    }
}

impl DeploymentArgs {
    /// The TLS settings of this process, with its own certificate if it has one.
    pub fn tls(&self, options: &Options) -> Tls {
        Tls {
            identity: self.tls_cert.clone().zip(self.tls_key.clone()),
            ..options.tls()
        }
    }

    /// Returns a channel to each of `services`.
    pub fn connect(
        &self,
        services: &[ServiceName],
        options: &Options,
    ) -> Result<BTreeMap<ServiceName, Channel>> {
        let peers = Peers {
            policy: &self.policy_addr,
            secrets: &self.secrets_addr,
            interactions: &self.interactions_addr,
            runs: &self.runs_addr,
            tls: self.tls(options),
            tls_domain: self.tls_domain.as_deref(),
        };
        peers.connect(services)
    }

    /// Starts serving health checks and metrics, if --ops-listen was given.
    pub async fn start_ops(&self) -> Result<Option<Ops>> {
        match self.ops_listen {
            Some(address) => Ok(Some(Ops::start(address).await?)),
            None => Ok(None),
        }
    }

    /// Calls `start` until it succeeds, for as long as --start-within allows.
    pub async fn retry_start<T>(&self, start: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        paddock_host::retry_start(self.start_timeout.duration(), start).await
    }
}
