//! Opens the services that run in this process, and connects them to each other.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use paddock_api::{Channel, ServiceName};
use paddock_guard::{Guard, RemotePolicy, Setup};
use paddock_interactions::InteractionsServer;
use paddock_keys::KeyDir;
use paddock_policy::{MissingFiles, OidcSettings, PolicyServer, token_file};
use paddock_runs::RunsServer;
use paddock_secrets::{SecretsServer, VaultSettings};
use paddock_server::stack;
use paddock_trust::Service;
use strum::VariantArray;
use tonic::service::Routes;

/// Everything that the services need in order to start.
pub struct Settings {
    /// The settings that all four services share.
    pub setup: Setup,
    /// Where the secrets service finds Vault, if any secret is kept there.
    pub vault: Option<VaultSettings>,
    /// The identity provider through which the policy service signs people in.
    pub oidc: Option<OidcSettings>,
    /// How many calls each service handles at a time. It refuses any more.
    pub max_in_flight: usize,
}

/// The services that run in this process.
pub struct LocalServices {
    /// Calls these services and no others. It carries no credential.
    pub api: Channel,
    guards: Vec<Guard>,
    pub(crate) secrets: Option<SecretsServer>,
    pub(crate) interactions: Option<InteractionsServer>,
    pub(crate) runs: Option<RunsServer>,
}

/// The parts that every service has once it is open.
struct OpenService {
    routes: Routes,
    guard: Guard,
}

impl LocalServices {
    /// Starts all four services, as an embedded command does.
    pub async fn start_all(settings: Settings) -> Result<Self> {
        Self::start(ServiceName::VARIANTS, BTreeMap::new(), settings).await
    }

    /// Starts the `local` services. `remote` has a channel to each other service that they call.
    ///
    /// `local` must be in the order of [`ServiceName`]. Calls between services go one way, so in
    /// that order each service starts after the ones that it calls.
    pub async fn start(
        local: &[ServiceName],
        remote: BTreeMap<ServiceName, Channel>,
        mut settings: Settings,
    ) -> Result<Self> {
        let missing_files = if local.len() > 1 {
            MissingFiles::Create
        } else {
            MissingFiles::CreateOnFirstStart
        };
        let mut services = Self {
            api: Channel::route(BTreeMap::new()),
            guards: Vec::new(),
            secrets: None,
            interactions: None,
            runs: None,
        };
        let mut channels = remote;
        for name in local {
            let others = Channel::route(channels.clone());
            let service = services
                .open(*name, &others, &mut settings, missing_files)
                .await?;
            channels.insert(*name, stack(service.routes, settings.max_in_flight));
            services.guards.push(service.guard);
        }
        channels.retain(|name, _| local.contains(name));
        services.api = Channel::route(channels);
        Ok(services)
    }

    /// Opens one service, and keeps it if it has background jobs.
    async fn open(
        &mut self,
        name: ServiceName,
        others: &Channel,
        settings: &mut Settings,
        missing_files: MissingFiles,
    ) -> Result<OpenService> {
        let setup = &settings.setup;
        match name {
            ServiceName::Policy => {
                let server = PolicyServer::open(setup, missing_files, settings.oidc.take()).await?;
                Ok(OpenService {
                    routes: server.routes(),
                    guard: server.guard,
                })
            }
            ServiceName::Secrets => {
                let policy = policy_client(others, &setup.keys, Service::Secrets)?;
                let server = SecretsServer::open(setup, policy, settings.vault.take()).await?;
                let server = self.secrets.insert(server);
                Ok(OpenService {
                    routes: server.routes(),
                    guard: server.guard.clone(),
                })
            }
            ServiceName::Interactions => {
                let policy = policy_client(others, &setup.keys, Service::Interactions)?;
                let server = InteractionsServer::open(setup, policy).await?;
                let server = self.interactions.insert(server);
                Ok(OpenService {
                    routes: server.routes(),
                    guard: server.guard.clone(),
                })
            }
            ServiceName::Runs => {
                let token = setup.keys.token(&token_file(Service::Runs))?;
                let server = RunsServer::open(setup, others, token).await?;
                let server = self.runs.insert(server);
                Ok(OpenService {
                    routes: server.routes(),
                    guard: server.guard.clone(),
                })
            }
        }
    }

    /// Says what is wrong with the webhook settings, if that keeps notifications from being sent.
    pub fn webhook_error(&self) -> Option<&str> {
        self.runs.as_ref()?.webhook_file_error()
    }

    /// Ends the streams and long polls that are open, so that a shutdown does not wait for them.
    pub fn release_waiters(&self) {
        if let Some(interactions) = &self.interactions {
            interactions.close();
        }
        if let Some(runs) = &self.runs {
            runs.close();
        }
    }

    /// Stores the audit records that are still queued.
    ///
    /// It needs a timeout because it would never end while the database is down or full.
    pub async fn flush_audit_records(&self, timeout: Duration) -> Result<()> {
        const FAILED: &str = "the last audit records could not be stored";
        let flushes = try_join_all(self.guards.iter().map(Guard::flush));
        let flushed = tokio::time::timeout(timeout, flushes).await;
        flushed.context(FAILED)?.context(FAILED)?;
        Ok(())
    }
}

/// A client of the policy service that calls it with `caller`'s own credential.
fn policy_client(others: &Channel, keys: &KeyDir, caller: Service) -> Result<RemotePolicy> {
    let token = keys.token(&token_file(caller))?;
    Ok(RemotePolicy::new(others, &token))
}
