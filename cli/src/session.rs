//! How a command reaches the API, and as whom.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use paddock_api::{Channel, ServiceName};
use paddock_guard::Setup;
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

/// Longer than the wait for another process's write.
const FLUSH_WITHIN: std::time::Duration = std::time::Duration::from_secs(12);

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// A deployment's address. The caller is PADDOCK_TOKEN, else `paddock login` [default: the data directory, as its operator]
    #[arg(
        long,
        env = "PADDOCK_ADDR",
        global = true,
        value_name = "ADDRESS",
        hide_env_values = true
    )]
    pub server: Option<String>,
    /// Where embedded data is kept [default: ~/.local/share/paddock]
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
    #[arg(
        long,
        env = "PADDOCK_PLAINTEXT",
        global = true,
        hide_env_values = true,
        hide_short_help = true
    )]
    plaintext: bool,
    /// Where people find the console, for links to it [default: http://127.0.0.1:7400]
    #[arg(
        long,
        env = "PADDOCK_CONSOLE_URL",
        global = true,
        value_name = "URL",
        hide_env_values = true,
        hide_short_help = true
    )]
    #[arg(value_parser = paddock_console::origin)]
    pub console_url: Option<String>,
    /// How long audit records are kept
    #[arg(
        long,
        env = "PADDOCK_AUDIT_RETENTION",
        global = true,
        value_name = "TIME",
        hide = true
    )]
    #[arg(value_parser = crate::input::duration, default_value = "100y")]
    audit_retention: std::time::Duration,
    /// The calls in a second that one identity may make to one replica of a service
    #[arg(
        long,
        env = "PADDOCK_RATE_LIMIT",
        global = true,
        value_name = "N",
        hide = true,
        default_value = "50000"
    )]
    rate_limit: std::num::NonZeroU32,
    /// The MiB in a day that one untrusted run, with the work that it creates, or one task-bridge key may store in a service
    #[arg(
        long,
        env = "PADDOCK_STORAGE_QUOTA",
        global = true,
        value_name = "MIB",
        hide = true,
        default_value = "64"
    )]
    storage_quota: std::num::NonZeroU32,
    /// The calls that one replica of a service works on at a time. More are refused
    #[arg(long, env = "PADDOCK_MAX_IN_FLIGHT", global = true, value_name = "N", hide = true, default_value_t = paddock_server::MAX_IN_FLIGHT)]
    max_in_flight: usize,
    #[command(flatten)]
    vault: VaultOptions,
}

impl Options {
    pub fn data_dir(&self) -> Result<DataDir> {
        DataDir::locate(self.data_dir.as_deref())
    }

    pub fn keys_dir(&self) -> Result<PathBuf> {
        self.keys_dir
            .clone()
            .map_or_else(|| self.data_dir()?.part(Part::Keys), Ok)
    }

    pub fn keys(&self) -> Result<KeyDir> {
        self.keys_dir().map(KeyDir::new)
    }

    pub fn tls(&self) -> Tls {
        Tls {
            authority: self.tls_ca.clone(),
            allow_plaintext: self.plaintext,
            ..Tls::default()
        }
    }

    /// Without a PostgreSQL URL, the services keep SQLite files in the data directory.
    pub fn settings(&self, postgres: Option<SecretString>) -> Result<Settings> {
        let location = postgres.map_or_else(
            || self.data_dir()?.part(Part::Db).map(Location::Sqlite),
            |url| Ok(Location::Postgres(url)),
        )?;
        if matches!(location, Location::Sqlite(_)) {
            paddock_store::suspend_between_transactions();
        }
        let keys = self.keys()?;
        let vault = self.vault.settings(&keys, self.plaintext);
        Ok(Settings {
            setup: Setup {
                location,
                keys,
                console_url: self
                    .console_url
                    .clone()
                    .or_else(|| crate::logins::find(self, crate::logins::OWN_CONSOLE))
                    .unwrap_or_else(|| format!("http://{}", paddock_console::ADDRESS)),
                audit_retention: self.audit_retention,
                rate_limit: self.rate_limit,
                storage_quota: u64::from(self.storage_quota.get()) << 20,
            },
            vault,
            oidc: None,
            max_in_flight: self.max_in_flight,
        })
    }

    /// Inside a sandbox there is no data directory, only the door.
    pub fn address(&self) -> Option<String> {
        let door = || {
            Path::new(inside::DOOR)
                .exists()
                .then(|| format!("unix:{}", inside::DOOR))
        };
        self.server
            .clone()
            .filter(|address| !address.is_empty())
            .or_else(door)
    }
}

pub struct Session {
    /// With the caller's credential.
    pub api: Channel,
    /// With none.
    pub bare: Channel,
    pub token: Option<SecretString>,
    pub print: Printer,
    host: Option<Arc<Host>>,
}

impl Session {
    pub async fn open(options: &Options) -> Result<Self> {
        let mut token = std::env::var_os("PADDOCK_TOKEN")
            .map(|token| SecretString::from(token.to_string_lossy().trim()));
        let (bare, host) = match options.address() {
            Some(address) => {
                token = token.or_else(|| crate::logins::find(options, &address).map(Into::into));
                (paddock_server::connect(&address, &options.tls())?, None)
            }
            None => {
                ensure!(
                    std::env::var_os("PADDOCK_DATABASE_URL").is_none(),
                    "PADDOCK_DATABASE_URL is set, and only `paddock serve` uses it; set PADDOCK_ADDR to that server, or unset it"
                );
                let data = options.data_dir()?;
                let settings = options.settings(None)?;
                let starting = Host::start(ServiceName::VARIANTS, BTreeMap::new(), settings);
                let host = crate::progress::of("opening the data directory", starting)
                    .await
                    .map_err(|cause| data.unusable(&cause))?;
                // It must not keep anyone from pausing a run.
                host.webhook_fault().inspect(|fault| {
                    crate::print::note(format_args!(
                        "paddock: no notification is being sent: {}",
                        paddock_text::inert_line(fault)
                    ))
                });
                host.catch_up().await;
                if token.is_none() {
                    token = Some(options.keys()?.token(ADMIN_TOKEN)?);
                }
                (host.api.clone(), Some(Arc::new(host)))
            }
        };
        let api = token
            .as_ref()
            .map_or_else(|| bare.clone(), |token| bare.as_caller(token));
        Ok(Self {
            api,
            bare,
            token,
            print: Printer { json: options.json },
            host,
        })
    }

    pub fn is_embedded(&self) -> bool {
        self.host.is_some()
    }

    /// Runs `work`. If the services are embedded, their background work goes on beside it.
    pub async fn attend<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(host) = self.host.clone() else {
            return work.await;
        };
        // In a task of its own, so that it is never left suspended inside a transaction.
        let _background =
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(
                async move { host.work().await },
            ));
        work.await
    }

    pub async fn close(self) -> Result<()> {
        let Some(host) = self.host else { return Ok(()) };
        host.last_words().await;
        // Not as the API's own error, which would say that the command had changed nothing.
        host.flush(FLUSH_WITHIN).await.map_err(|error| {
            anyhow::anyhow!(
                "that is done, but its last audit records could not be stored: {}",
                crate::failure::sentence(&error)
            )
        })
    }
}
