//! How a command reaches the API, and as whom.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use paddock_api::{Channel, Room};
use paddock_keys::KeyDir;
use paddock_policy::ADMIN_TOKEN;
use paddock_sandbox::inside;
use paddock_server::Tls;
use paddock_store::Location;
use secrecy::SecretString;
use strum::VariantArray;

use crate::{
    data_dir::{DataDir, Part},
    host::{Host, Settings, VaultOptions},
    print::Printer,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// A deployment's address. The caller is PADDOCK_TOKEN [default: the data directory, as its operator]
    #[arg(long, env = "PADDOCK_ADDR", global = true, value_name = "ADDRESS", hide_env_values = true)]
    pub server: Option<String>,
    /// [default: ~/.local/share/paddock]
    #[arg(
        long,
        env = "PADDOCK_DATA_DIR",
        global = true,
        value_name = "DIR",
        hide_env_values = true,
        hide_short_help = true
    )]
    data_dir: Option<PathBuf>,
    /// Where the token and key files are [default: `keys` in the data directory]
    #[arg(
        long,
        env = "PADDOCK_KEYS_DIR",
        global = true,
        value_name = "DIR",
        hide_env_values = true,
        hide_short_help = true
    )]
    keys_dir: Option<PathBuf>,
    /// The authority that signed the servers' certificates [default: the system's]
    #[arg(
        long,
        env = "PADDOCK_TLS_CA",
        global = true,
        value_name = "PEM",
        hide_env_values = true,
        hide_short_help = true
    )]
    tls_ca: Option<PathBuf>,
    /// Allow connections without TLS beyond loopback, for a mesh that encrypts by itself
    #[arg(long, env = "PADDOCK_PLAINTEXT", global = true, hide_env_values = true, hide_short_help = true)]
    plaintext: bool,
    #[command(flatten)]
    vault: VaultOptions,
}

impl Options {
    pub fn data_dir(&self) -> Result<DataDir> {
        DataDir::locate(self.data_dir.as_deref())
    }

    pub fn keys_dir(&self) -> Result<PathBuf> {
        self.keys_dir.clone().map_or_else(|| self.data_dir()?.part(Part::Keys), Ok)
    }

    pub fn keys(&self) -> Result<KeyDir> {
        self.keys_dir().map(KeyDir::new)
    }

    pub fn tls(&self) -> Tls {
        Tls { identity: None, authority: self.tls_ca.clone(), allow_plaintext: self.plaintext }
    }

    /// Without a PostgreSQL URL, the services keep SQLite files in the data directory.
    pub fn settings(&self, postgres: Option<SecretString>) -> Result<Settings> {
        let location = postgres.map_or_else(
            || self.data_dir()?.part(Part::Db).map(Location::Sqlite),
            |url| Ok(Location::Postgres(url)),
        )?;
        let keys = self.keys()?;
        Ok(Settings { location, vault: self.vault.settings(&keys, self.plaintext), keys })
    }

    /// Inside a sandbox there is no data directory, only the door.
    pub fn address(&self) -> Option<String> {
        let door = || Path::new(inside::DOOR).exists().then(|| format!("unix:{}", inside::DOOR));
        self.server.clone().filter(|address| !address.is_empty()).or_else(door)
    }
}

pub struct Session {
    /// With the caller's credential.
    pub api: Channel,
    /// With none.
    pub bare: Channel,
    pub print: Printer,
    host: Option<Host>,
}

impl Session {
    pub async fn open(options: &Options) -> Result<Self> {
        let mut token =
            std::env::var_os("PADDOCK_TOKEN").map(|token| SecretString::from(token.to_string_lossy().trim()));
        let (bare, host) = match options.address() {
            Some(address) => (paddock_server::connect(&address, &options.tls())?, None),
            None => {
                let (data, settings) = (options.data_dir()?, options.settings(None)?);
                let host = Host::start(Room::VARIANTS, BTreeMap::new(), settings)
                    .await
                    .map_err(|cause| data.unusable(&cause))?;
                host.sweep().await;
                if token.is_none() {
                    token = Some(options.keys()?.token(ADMIN_TOKEN)?);
                }
                (host.api.clone(), Some(host))
            }
        };
        let api = token.map_or_else(|| bare.clone(), |token| bare.as_caller(&token));
        Ok(Self { api, bare, print: Printer { json: options.json }, host })
    }

    pub fn is_embedded(&self) -> bool {
        self.host.is_some()
    }

    pub async fn close(self) -> Result<()> {
        let Some(host) = self.host else { return Ok(()) };
        host.flush().await.context("the audit records could not be stored")
    }
}
