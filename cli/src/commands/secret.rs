//! `paddock secret`. A value comes from standard input or a file, because arguments show in `ps` and in history.

use std::{
    io::{IsTerminal, Write, stdin, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use paddock_api::secrets::{material::Source, *};
use paddock_host::MASTER_KEY;

use super::{Once, Unchanged};
use crate::{
    input, names,
    print::{self, note},
    session::{Options, Session},
};
use paddock_api::all;

const SUMMARY: &[&str] = &["name", "latest_version", "provider", "disabled", "id"];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List secrets, never their values
    List,
    /// Show what is known about a secret, never its value
    Show { name: String },
    /// Store a new secret, read from standard input
    Create {
        name: String,
        #[command(flatten)]
        value: Value,
    },
    /// Add a version, read from standard input
    Rotate {
        name: String,
        #[command(flatten)]
        value: Value,
        #[command(flatten)]
        unchanged: Unchanged,
    },
    /// Refuse every use of a secret, from now on
    Disable { name: String },
    /// Allow a disabled secret again
    Enable { name: String },
    /// Remove a secret for good, with its versions and bindings
    Delete { name: String },
    /// Print a value. Only a standard run with a `fetched` binding may
    Fetch { name: String },
    /// List the uses of secrets, refused ones too
    Access {
        name: Option<String>,
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Move every secret to a new master key. With --server, first put that key at the top of its master.key
    RotateMasterKey,
}

#[derive(clap::Args)]
pub struct Value {
    /// Read the value from a file. One line's ending is dropped; anything longer is kept as it is
    #[arg(long, short, conflicts_with = "vault")]
    file: Option<PathBuf>,
    /// Leave the value in Vault, at PATH#FIELD or PATH#FIELD@VERSION
    #[arg(long, value_name = "ENTRY", value_parser = vault_entry)]
    vault: Option<VaultEntry>,
    /// Catches a value given by mistake, which the parser would else repeat in its error.
    #[arg(hide = true, num_args = 0..)]
    stray: Vec<String>,
    #[command(flatten)]
    once: Once,
}

fn vault_entry(text: &str) -> Result<VaultEntry> {
    let (path, field) = text.split_once('#').context("expected PATH#FIELD")?;
    let (field, version) = field.split_once('@').unwrap_or((field, "0"));
    Ok(VaultEntry {
        path: path.into(),
        field: field.into(),
        version: version.parse().context("the version must be a number")?,
    })
}

/// Editors and `echo` add a line ending, and some a byte order mark, that no token is meant to have.
fn trim_single_line(value: Vec<u8>) -> Vec<u8> {
    let line = std::str::from_utf8(&value).map(|text| {
        text.trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n'])
    });
    line.ok()
        .filter(|line| !line.contains('\n'))
        .map_or_else(|| value.clone(), |line| line.as_bytes().to_vec())
}

impl Value {
    fn read(self) -> Result<(String, Option<Material>)> {
        ensure!(
            self.stray.is_empty(),
            input::bad("a value is never an argument: pipe it in, or use --file")
        );
        let source = match (self.vault, self.file) {
            (Some(entry), _) => Source::Vault(entry),
            (None, None) if stdin().is_terminal() => {
                Source::Value(rpassword::prompt_password("Value: ")?.into_bytes())
            }
            (None, file) => Source::Value(trim_single_line(input::bytes(
                file.as_deref().unwrap_or(Path::new("-")),
            )?)),
        };
        Ok((
            self.once.request_id,
            Some(Material {
                source: Some(source),
            }),
        ))
    }
}

impl Command {
    pub async fn execute(self, session: &Session, options: &Options) -> Result<()> {
        let Session { api, print, .. } = session;
        let mut client = session.api.secrets();
        let disabled = matches!(self, Self::Disable { .. });
        let secret = match self {
            Self::List => {
                return print.table(
                    &all!(client, list_secrets, ListSecretsRequest::default(), secrets),
                    SUMMARY,
                );
            }
            Self::Show { name } => {
                client
                    .get_secret(GetSecretRequest {
                        secret_id: names::secret(api, name).await?,
                    })
                    .await?
                    .into_inner()
                    .secret
            }
            Self::Create { name, value } => {
                let (request_id, material) = value.read()?;
                client
                    .create_secret(CreateSecretRequest {
                        request_id,
                        name,
                        material,
                        ttl: None,
                    })
                    .await?
                    .into_inner()
                    .secret
            }
            Self::Rotate {
                name,
                value,
                unchanged,
            } => {
                let secret_id = names::secret(api, name).await?;
                let (request_id, material) = value.read()?;
                client
                    .rotate_secret(RotateSecretRequest {
                        request_id,
                        secret_id,
                        material,
                        etag: unchanged.etag,
                    })
                    .await?
                    .into_inner()
                    .secret
            }
            Self::Disable { name } | Self::Enable { name } => {
                let request = SetSecretDisabledRequest {
                    secret_id: names::secret(api, name).await?,
                    disabled,
                    ..Default::default()
                };
                client
                    .set_secret_disabled(request)
                    .await?
                    .into_inner()
                    .secret
            }
            Self::Delete { name } => {
                let secret_id = names::secret(api, name).await?;
                client
                    .delete_secret(DeleteSecretRequest {
                        secret_id: secret_id.clone(),
                        ..Default::default()
                    })
                    .await?;
                return print.value(&serde_json::json!({"deleted": secret_id}));
            }
            Self::Fetch { name } => {
                let fetched = client
                    .fetch_secret(FetchSecretRequest { name })
                    .await?
                    .into_inner();
                if print.json {
                    return print.details(Some(fetched));
                }
                return Ok(stdout()
                    .write_all(&fetched.value)
                    .and_then(|()| stdout().flush())?);
            }
            Self::Access { name, run } => {
                let mut request = ListAccessRecordsRequest {
                    run_id: run.unwrap_or_default(),
                    ..Default::default()
                };
                match name.unwrap_or_default() {
                    id if id.parse::<paddock_trust::SecretId>().is_ok() => request.secret_id = id,
                    name => request.secret_name = name,
                }
                let records = all!(client, list_access_records, request, records);
                return print.table(
                    &records,
                    &[
                        "time",
                        "actor/kind",
                        "actor/id",
                        "mode",
                        "secret_id",
                        "secret_name",
                        "version",
                        "reason",
                    ],
                );
            }
            Self::RotateMasterKey => return rotate_master_key(session, options).await,
        };
        print.details(secret)
    }
}

async fn rotate_master_key(session: &Session, options: &Options) -> Result<()> {
    let rewrap = async || {
        anyhow::Ok(
            session
                .api
                .secrets()
                .rewrap_secrets(RewrapSecretsRequest {})
                .await?
                .into_inner(),
        )
    };
    // The first call also shows that the caller may do this, before any file changes.
    let mut total = rewrap().await?;
    if session.is_embedded() {
        options.keys()?.add_key(MASTER_KEY)?;
        total = rewrap().await?;
    }
    while total.remaining > 0 {
        let batch = rewrap().await?;
        total = RewrapSecretsResponse {
            rewrapped: total.rewrapped + batch.rewrapped,
            ..batch
        };
    }
    if session.print.json {
        return session.print.details(Some(total));
    }
    if total.unreadable > 0 {
        note(format_args!(
            "{} versions are under a key that {MASTER_KEY} lacks, and stay unreadable.",
            total.unreadable
        ));
    }
    note(format_args!(
        "Only the first line of {MASTER_KEY} is in use now. Keep the others as long as you keep older backups."
    ));
    print::line(format_args!("rewrapped: {}", total.rewrapped))
}
