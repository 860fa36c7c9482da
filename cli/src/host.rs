//! Starts services in this process: all four, or one that reaches the others over the network.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use paddock_api::{Channel, Room};
use paddock_guard::{Guard, RemotePolicy};
use paddock_interactions::InteractionsRoom;
use paddock_keys::KeyDir;
use paddock_policy::{MissingFiles, PolicyRoom, token_file};
use paddock_runs::RunsRoom;
use paddock_secrets::{SecretsRoom, VaultSettings};
use paddock_server::stack;
use paddock_store::Location;
use paddock_trust::Service;

/// Where the secrets service finds Vault.
#[derive(clap::Args)]
#[command(next_help_heading = "Vault")]
pub struct VaultOptions {
    /// The address of a Vault server, for secrets that stay there
    #[arg(long, env = "PADDOCK_VAULT_ADDR", global = true, hide = true)]
    vault_addr: Option<String>,
    /// The file that holds Vault's token [default: vault.token in the key directory]
    #[arg(long, env = "PADDOCK_VAULT_TOKEN_FILE", global = true, hide = true)]
    vault_token_file: Option<PathBuf>,
    #[arg(long, env = "PADDOCK_VAULT_MOUNT", global = true, hide = true, default_value = "secret")]
    vault_mount: String,
    #[arg(
        long,
        env = "PADDOCK_VAULT_PREFIX",
        global = true,
        hide = true,
        default_value = "paddock/{company}"
    )]
    vault_prefix: String,
    #[arg(long, env = "PADDOCK_VAULT_NAMESPACE", global = true, hide = true)]
    vault_namespace: Option<String>,
    #[arg(long, env = "PADDOCK_VAULT_CA", global = true, hide = true)]
    vault_ca: Option<PathBuf>,
}

impl VaultOptions {
    pub fn settings(&self, keys: &KeyDir, allow_plaintext: bool) -> Option<VaultSettings> {
        Some(VaultSettings {
            address: self.vault_addr.clone()?,
            token_file: self.vault_token_file.clone().unwrap_or_else(|| keys.path("vault.token")),
            mount: self.vault_mount.clone(),
            prefix: self.vault_prefix.clone(),
            namespace: self.vault_namespace.clone(),
            authority: self.vault_ca.clone(),
            allow_plaintext,
        })
    }
}

pub struct Settings {
    pub location: Location,
    pub keys: KeyDir,
    pub vault: Option<VaultSettings>,
}

/// The services that run here.
pub struct Host {
    /// Reaches those services, and no others.
    pub api: Channel,
    guards: Vec<Guard>,
    runs: Option<RunsRoom>,
}

impl Host {
    /// `reach` has a channel for each service that the hosted ones call and that is not hosted itself.
    pub async fn start(
        hosted: &[Room],
        mut reach: BTreeMap<Room, Channel>,
        settings: Settings,
    ) -> Result<Self> {
        let Settings { location, keys, mut vault } = settings;
        let (mut guards, mut runs) = (Vec::new(), None);
        // Calls go one way, so in this order each service finds the ones that it calls already there.
        for room in hosted {
            let onward = Channel::route(reach.clone());
            let policy = |service| anyhow::Ok(RemotePolicy::new(&onward, &keys.token(&token_file(service))?));
            let (routes, guard) = match room {
                Room::Policy => {
                    let missing = if hosted.len() > 1 {
                        MissingFiles::Create
                    } else {
                        MissingFiles::CreateOnFirstStart
                    };
                    let room = PolicyRoom::open(&location, &keys, missing).await?;
                    (room.routes(), room.guard)
                }
                Room::Secrets => {
                    let room =
                        SecretsRoom::open(&location, &keys, policy(Service::Secrets)?, vault.take()).await?;
                    (room.routes(), room.guard)
                }
                Room::Interactions => {
                    let room = InteractionsRoom::open(&location, policy(Service::Interactions)?).await?;
                    (room.routes(), room.guard)
                }
                Room::Runs => {
                    let room = runs.insert(
                        RunsRoom::open(&location, &onward, keys.token(&token_file(Service::Runs))?).await?,
                    );
                    (room.routes(), room.guard.clone())
                }
            };
            reach.insert(*room, stack(routes));
            guards.push(guard);
        }
        reach.retain(|room, _| hosted.contains(room));
        Ok(Self { api: Channel::route(reach), guards, runs })
    }

    /// Does the background work that is due.
    pub async fn sweep(&self) {
        if let Some(runs) = &self.runs
            && let Err(error) = runs.sweep().await
        {
            tracing::warn!(%error, "runs with lapsed leases could not be ended");
        }
    }

    /// Stores the audit records that are still queued.
    pub async fn flush(&self) -> Result<()> {
        futures_util::future::try_join_all(self.guards.iter().map(Guard::flush)).await?;
        Ok(())
    }
}
