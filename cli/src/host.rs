//! Starts services in this process: all four, or one that reaches the others over the network.

use std::{collections::BTreeMap, convert::Infallible, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use paddock_api::{Channel, ServiceName, field::MAX_WAIT};
use paddock_guard::{Guard, RemotePolicy, Setup};
use paddock_interactions::InteractionsServer;
use paddock_keys::KeyDir;
use paddock_policy::{MissingFiles, OidcSettings, PolicyServer, token_file};
use paddock_runs::RunsServer;
use paddock_secrets::{SecretsServer, VaultSettings};
use paddock_server::{stack, trace::untraced};
use paddock_trust::{Reason, Service};
use tokio::time::sleep;

const SWEEP_EVERY: Duration = Duration::from_secs(2);
const MEASURE_EVERY: Duration = Duration::from_secs(15);
const NOTIFY_EVERY: Duration = Duration::from_millis(500);
const LAST_WORDS: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(250);

// Where the secrets service finds Vault.
#[derive(clap::Args)]
#[command(next_help_heading = "Vault")]
pub struct VaultOptions {
    /// The address of a Vault server, for secrets that stay there
    #[arg(long, env = "PADDOCK_VAULT_ADDR", global = true, hide = true)]
    vault_addr: Option<String>,
    /// The file that holds Vault's token [default: vault.token in the key directory]
    #[arg(long, env = "PADDOCK_VAULT_TOKEN_FILE", global = true, hide = true)]
    vault_token_file: Option<PathBuf>,
    /// Where Vault's key-value engine is mounted
    #[arg(
        long,
        env = "PADDOCK_VAULT_MOUNT",
        global = true,
        hide = true,
        default_value = "secret"
    )]
    vault_mount: String,
    /// The path in Vault below which a company's secrets are
    #[arg(
        long,
        env = "PADDOCK_VAULT_PREFIX",
        global = true,
        hide = true,
        default_value = "paddock/{company}"
    )]
    vault_prefix: String,
    /// Vault's namespace
    #[arg(long, env = "PADDOCK_VAULT_NAMESPACE", global = true, hide = true)]
    vault_namespace: Option<String>,
    /// The authority that signed Vault's certificate [default: the system's]
    #[arg(long, env = "PADDOCK_VAULT_CA", global = true, hide = true)]
    vault_ca: Option<PathBuf>,
}

impl VaultOptions {
    pub fn settings(&self, keys: &KeyDir, allow_plaintext: bool) -> Option<VaultSettings> {
        Some(VaultSettings {
            address: self.vault_addr.clone()?,
            token_file: self
                .vault_token_file
                .clone()
                .unwrap_or_else(|| keys.path("vault.token")),
            mount: self.vault_mount.clone(),
            prefix: self.vault_prefix.clone(),
            namespace: self.vault_namespace.clone(),
            authority: self.vault_ca.clone(),
            allow_plaintext,
        })
    }
}

pub struct Settings {
    pub setup: Setup,
    pub vault: Option<VaultSettings>,
    pub oidc: Option<OidcSettings>,
    pub max_in_flight: usize,
}

/// The services that run here.
pub struct Host {
    /// Reaches those services, and no others.
    pub api: Channel,
    guards: Vec<Guard>,
    secrets: Option<SecretsServer>,
    interactions: Option<InteractionsServer>,
    runs: Option<RunsServer>,
}

impl Host {
    /// `reach` has a channel for each service that the hosted ones call and that is not hosted itself.
    pub async fn start(
        hosted: &[ServiceName],
        mut reach: BTreeMap<ServiceName, Channel>,
        settings: Settings,
    ) -> Result<Self> {
        let Settings {
            setup,
            mut vault,
            mut oidc,
            max_in_flight,
        } = settings;
        let keys = &setup.keys;
        let mut guards = Vec::new();
        let mut secrets = None;
        let mut interactions = None;
        let mut runs = None;
        // Calls go one way, so in this order each service finds the ones that it calls already there.
        for room in hosted {
            let onward = Channel::route(reach.clone());
            let policy = |service| {
                anyhow::Ok(RemotePolicy::new(
                    &onward,
                    &keys.token(&token_file(service))?,
                ))
            };
            let (routes, guard) = match room {
                ServiceName::Policy => {
                    let missing = if hosted.len() > 1 {
                        MissingFiles::Create
                    } else {
                        MissingFiles::CreateOnFirstStart
                    };
                    let room = PolicyServer::open(&setup, missing, oidc.take()).await?;
                    (room.routes(), room.guard)
                }
                ServiceName::Secrets => {
                    let room = secrets.insert(
                        SecretsServer::open(&setup, policy(Service::Secrets)?, vault.take())
                            .await?,
                    );
                    (room.routes(), room.guard.clone())
                }
                ServiceName::Interactions => {
                    let room = interactions.insert(
                        InteractionsServer::open(&setup, policy(Service::Interactions)?).await?,
                    );
                    (room.routes(), room.guard.clone())
                }
                ServiceName::Runs => {
                    let room = runs.insert(
                        RunsServer::open(&setup, &onward, keys.token(&token_file(Service::Runs))?)
                            .await?,
                    );
                    (room.routes(), room.guard.clone())
                }
            };
            reach.insert(*room, stack(routes, max_in_flight));
            guards.push(guard);
        }
        reach.retain(|room, _| hosted.contains(room));
        Ok(Self {
            api: Channel::route(reach),
            guards,
            secrets,
            interactions,
            runs,
        })
    }

    /// Does the background work that is due, without waiting for more.
    pub async fn catch_up(&self) {
        self.sweep().await;
        while self.follow(Duration::ZERO).await == Some(true) {}
    }

    /// Does the background work as it falls due, for as long as this is polled.
    pub async fn work(&self) -> Infallible {
        let sweeping = async {
            loop {
                sleep(SWEEP_EVERY).await;
                self.sweep().await;
            }
        };
        let following = async {
            while self.runs.is_some() {
                if self.follow(MAX_WAIT).await.is_none() {
                    sleep(RETRY_AFTER).await;
                }
            }
        };
        let notifying = async {
            while self.runs.as_ref().is_some_and(RunsServer::has_webhooks) {
                sleep(NOTIFY_EVERY).await;
                self.notify().await;
            }
        };
        tokio::join!(sweeping, following, notifying).0
    }

    pub fn webhook_fault(&self) -> Option<&str> {
        self.runs.as_ref()?.webhook_fault()
    }

    /// Sends the notifications that are due.
    pub async fn notify(&self) {
        if let Some(Err(error)) = futures_util::future::OptionFuture::from(
            self.runs.as_ref().map(|runs| untraced(runs.notify())),
        )
        .await
        {
            tracing::warn!(%error, "notifications must wait");
        }
    }

    /// For a process that is about to exit, and may have been the last to know of something.
    pub async fn last_words(&self) {
        if self.runs.as_ref().is_some_and(RunsServer::has_webhooks) {
            self.follow(Duration::ZERO).await;
            let _ = tokio::time::timeout(LAST_WORDS, self.notify()).await;
        }
    }

    /// Keeps the gauges current, for as long as this is polled.
    pub async fn measure(&self) {
        while let Some(runs) = &self.runs {
            let _ = runs.measure().await;
            sleep(MEASURE_EVERY).await;
        }
    }

    async fn sweep(&self) {
        let cards = async { self.interactions.as_ref()?.sweep().await.err() }.await;
        let runs = async { self.runs.as_ref()?.sweep().await.err() }.await;
        let secrets = async { self.secrets.as_ref()?.sweep().await.err() }.await;
        if let Some(error) = cards.or(runs).or(secrets) {
            metrics::counter!("paddock_sweep_failures_total").increment(1);
            tracing::warn!(%error, "background work must wait");
        }
    }

    /// Whether there were endings of cards to apply. `None` if that could not be found out.
    async fn follow(&self, wait: Duration) -> Option<bool> {
        untraced(self.runs.as_ref()?.follow_cards(wait))
            .await
            .inspect_err(|error| match error.reason {
                Reason::Unavailable => tracing::debug!(%error, "cannot follow cards for now"),
                _ => tracing::warn!(%error, "cannot follow cards"),
            })
            .ok()
    }

    /// Ends streams and waits, so that a shutdown need not sit them out.
    pub fn release_waiters(&self) {
        self.interactions.iter().for_each(|room| room.bell.close());
        self.runs.iter().for_each(RunsServer::close);
    }

    /// Stores the audit records that are still queued. With the database away or full, that would take without end.
    pub async fn flush(&self, within: Duration) -> Result<()> {
        let flushed = tokio::time::timeout(
            within,
            futures_util::future::try_join_all(self.guards.iter().map(Guard::flush)),
        );
        flushed
            .await
            .map_err(anyhow::Error::new)
            .and_then(|flushed| Ok(flushed.map(drop)?))
            .context("the last audit records could not be stored")
    }
}
