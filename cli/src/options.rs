//! The options that every command accepts.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use paddock_host::{
    Location, Settings, Setup, VaultSettings,
    data_dir::{DataDir, Part},
};
use paddock_keys::KeyDir;
use paddock_sandbox::inside;
use paddock_server::Tls;
use paddock_setup::{SetupCache, UserConfig};
use secrecy::SecretString;

use crate::{input, logins};

const BYTES_PER_MIB: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,

    /// The address of the server to call, with the token in PADDOCK_TOKEN or from `paddock login`
    /// [default: no server; work on the data directory as its operator]
    #[arg(long, env = "PADDOCK_ADDR", value_name = "ADDRESS")]
    #[arg(global = true, hide_env_values = true)]
    pub server: Option<String>,

    /// The directory that holds the data when no server is used [default: ~/.local/share/paddock]
    #[arg(long, env = "PADDOCK_DATA_DIR", value_name = "DIR")]
    #[arg(global = true, hide_env_values = true, hide_short_help = true)]
    data_dir: Option<PathBuf>,

    /// The directory that holds your config.yaml [default: ~/.config/paddock]
    #[arg(long, env = "PADDOCK_CONFIG_DIR", value_name = "DIR")]
    #[arg(global = true, hide_env_values = true, hide_short_help = true)]
    config_dir: Option<PathBuf>,

    /// The directory that holds the token and key files [default: `keys` in the data directory]
    #[arg(long, env = "PADDOCK_KEYS_DIR", value_name = "DIR")]
    #[arg(global = true, hide_env_values = true, hide_short_help = true)]
    keys_dir: Option<PathBuf>,

    /// The CA certificate to verify servers with [default: the system's CAs]
    #[arg(long, env = "PADDOCK_TLS_CA", value_name = "PEM")]
    #[arg(global = true, hide_env_values = true, hide_short_help = true)]
    tls_ca: Option<PathBuf>,

    /// Allow connections without TLS to and from other machines. Use this only if a service mesh
    /// encrypts the traffic
    #[arg(long, env = "PADDOCK_PLAINTEXT")]
    #[arg(global = true, hide_env_values = true, hide_short_help = true)]
    plaintext: bool,

    /// The console's public URL, which is used in links [default: http://127.0.0.1:7400]
    #[arg(long, env = "PADDOCK_CONSOLE_URL", value_name = "URL")]
    #[arg(global = true, hide_env_values = true, hide_short_help = true)]
    #[arg(value_parser = paddock_console::origin)]
    pub console_url: Option<String>,

    /// How long audit records are kept
    #[arg(long, env = "PADDOCK_AUDIT_RETENTION", value_name = "TIME")]
    #[arg(global = true, hide = true)]
    #[arg(value_parser = input::duration, default_value = "100y")]
    audit_retention: Duration,

    /// How many calls per second one identity may make to one replica of a service
    #[arg(long, env = "PADDOCK_RATE_LIMIT", value_name = "N")]
    #[arg(global = true, hide = true, default_value = "50000")]
    rate_limit: NonZeroU32,

    /// How many MiB per day an untrusted run or a task-bridge key may store in each service. Work
    /// that a run creates counts against that run
    #[arg(long, env = "PADDOCK_STORAGE_QUOTA", value_name = "MIB")]
    #[arg(global = true, hide = true, default_value = "64")]
    storage_quota: NonZeroU32,

    /// How many calls one replica of a service handles at a time. It refuses any more
    #[arg(long, env = "PADDOCK_MAX_IN_FLIGHT", value_name = "N")]
    #[arg(global = true, hide = true, default_value_t = paddock_server::MAX_IN_FLIGHT)]
    max_in_flight: usize,

    #[command(flatten)]
    vault: VaultOptions,
}

impl Options {
    pub fn data_dir(&self) -> Result<DataDir> {
        DataDir::locate(self.data_dir.as_deref())
    }

    pub fn user_config(&self) -> Result<UserConfig> {
        UserConfig::locate(self.config_dir.as_deref())
    }

    pub fn setup_cache(&self) -> Result<SetupCache> {
        let given_size = self.user_config()?.file()?.cache_bytes;
        Ok(SetupCache {
            directory: self.data_dir()?.part(Part::Cache)?,
            max_bytes: given_size.unwrap_or(SetupCache::DEFAULT_MAX_BYTES),
        })
    }

    pub fn keys_dir(&self) -> Result<PathBuf> {
        match &self.keys_dir {
            Some(path) => Ok(path.clone()),
            None => self.data_dir()?.part(Part::Keys),
        }
    }

    pub fn keys(&self) -> Result<KeyDir> {
        Ok(KeyDir::new(self.keys_dir()?))
    }

    /// The TLS settings of a client that has no certificate of its own.
    pub fn tls(&self) -> Tls {
        Tls {
            authority: self.tls_ca.clone(),
            allow_plaintext: self.plaintext,
            ..Tls::default()
        }
    }

    /// The settings for services that run in this process. Without a PostgreSQL URL, they keep
    /// SQLite files in the data directory.
    pub fn settings(&self, postgres_url: Option<SecretString>) -> Result<Settings> {
        let location = match postgres_url {
            Some(url) => Location::Postgres(url),
            None => paddock_host::sqlite_location(&self.data_dir()?)?,
        };
        let keys = self.keys()?;
        let vault = self.vault_settings(&keys);
        let setup = Setup {
            location,
            keys,
            console_url: self.console_url_or_default(),
            audit_retention: self.audit_retention,
            rate_limit: self.rate_limit,
            storage_quota: u64::from(self.storage_quota.get()) * BYTES_PER_MIB,
        };
        Ok(Settings {
            setup,
            vault,
            oidc: None,
            max_in_flight: self.max_in_flight,
        })
    }

    /// The address of the server to call, or `None` to run the services in this process.
    ///
    /// A sandbox has no data directory, so there the default is the gateway's API socket.
    pub fn address(&self) -> Option<String> {
        if let Some(address) = &self.server
            && !address.is_empty()
        {
            return Some(address.clone());
        }
        if Path::new(inside::API_SOCKET).exists() {
            return Some(format!("unix:{}", inside::API_SOCKET));
        }
        None
    }

    fn console_url_or_default(&self) -> String {
        self.console_url
            .clone()
            .or_else(|| logins::last_console_url(self))
            .unwrap_or_else(|| format!("http://{}", paddock_console::ADDRESS))
    }

    fn vault_settings(&self, keys: &KeyDir) -> Option<VaultSettings> {
        let vault = &self.vault;
        let address = vault.vault_addr.clone()?;
        let token_file = match &vault.vault_token_file {
            Some(path) => path.clone(),
            None => keys.path("vault.token"),
        };
        Some(VaultSettings {
            address,
            token_file,
            mount: vault.vault_mount.clone(),
            prefix: vault.vault_prefix.clone(),
            namespace: vault.vault_namespace.clone(),
            authority: vault.vault_ca.clone(),
            allow_plaintext: self.plaintext,
        })
    }
}

// Where the secrets service finds Vault.
#[derive(clap::Args)]
#[command(next_help_heading = "Vault")]
struct VaultOptions {
    /// The address of a Vault server, for secrets whose values are kept in Vault
    #[arg(long, env = "PADDOCK_VAULT_ADDR", global = true, hide = true)]
    vault_addr: Option<String>,

    /// The file that holds the Vault token [default: vault.token in the key directory]
    #[arg(long, env = "PADDOCK_VAULT_TOKEN_FILE", global = true, hide = true)]
    vault_token_file: Option<PathBuf>,

    /// The mount path of Vault's key-value engine
    #[arg(long, env = "PADDOCK_VAULT_MOUNT", global = true, hide = true)]
    #[arg(default_value = "secret")]
    vault_mount: String,

    /// The path in Vault that holds a company's secrets. {company} stands for the company's id
    #[arg(long, env = "PADDOCK_VAULT_PREFIX", global = true, hide = true)]
    #[arg(default_value = "paddock/{company}")]
    vault_prefix: String,

    /// The Vault namespace to use
    #[arg(long, env = "PADDOCK_VAULT_NAMESPACE", global = true, hide = true)]
    vault_namespace: Option<String>,

    /// The CA certificate to verify Vault with [default: the system's CAs]
    #[arg(long, env = "PADDOCK_VAULT_CA", global = true, hide = true)]
    vault_ca: Option<PathBuf>,
}
