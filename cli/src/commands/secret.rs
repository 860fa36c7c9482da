//! `paddock secret`: stores, rotates and lists secrets.
//!
//! A value comes from standard input or a file, and never from an argument, because arguments show
//! up in `ps` and in the shell's history.

use std::{
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context, Result};
use paddock_api::{
    Channel, all,
    secrets::{
        CreateSecretRequest, DeleteSecretRequest, FetchSecretRequest, GetSecretRequest,
        ListAccessRecordsRequest, ListSecretsRequest, Material, RewrapSecretsRequest,
        RewrapSecretsResponse, RotateSecretRequest, SetSecretDisabledRequest, VaultEntry,
        material::Source,
    },
};
use paddock_host::MASTER_KEY;
use paddock_trust::SecretId;
use serde_json::json;

use super::shared_args::{Idempotency, Precondition};
use crate::{
    input::{self, BYTE_ORDER_MARK},
    names,
    options::Options,
    print::{self, line, note},
    session::Session,
};

const COLUMNS: &[&str] = &["name", "latest_version", "provider", "disabled", "id"];
const ACCESS_COLUMNS: &[&str] = &[
    "time",
    "actor/kind",
    "actor/id",
    "mode",
    "secret_id",
    "secret_name",
    "version",
    "reason",
];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List secrets. Their values are never shown
    List,
    /// Show a secret's details, without its value
    Show(SecretName),
    /// Store a new secret, reading its value from standard input
    Create(CreateArgs),
    /// Add a new version of a secret, reading its value from standard input
    Rotate(RotateArgs),
    /// Refuse every use of a secret until it is enabled again
    Disable(SecretName),
    /// Allow a disabled secret to be used again
    Enable(SecretName),
    /// Delete a secret permanently, with its versions and bindings
    Delete(SecretName),
    /// Print a secret's value. Only a standard run that has a `fetched` binding may do this
    Fetch {
        /// The secret's name
        name: String,
    },
    /// List the uses of secrets, including those that were refused
    Access(AccessArgs),
    /// Re-encrypt every secret under a new master key. With --server, first add the new key as the
    /// first line of the server's master.key
    RotateMasterKey,
}

#[derive(clap::Args)]
pub struct SecretName {
    /// The secret's name or id
    name: String,
}

#[derive(clap::Args)]
pub struct CreateArgs {
    /// A name for the secret
    name: String,
    #[command(flatten)]
    value: ValueArgs,
    #[command(flatten)]
    idempotency: Idempotency,
}

#[derive(clap::Args)]
pub struct RotateArgs {
    /// The secret's name or id
    name: String,
    #[command(flatten)]
    value: ValueArgs,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

#[derive(clap::Args)]
pub struct AccessArgs {
    /// Only the uses of the secret with this name or id
    name: Option<String>,
    /// Only the uses by this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

// Where a secret's value comes from.
#[derive(clap::Args)]
struct ValueArgs {
    /// Read the value from this file. A single line loses its line ending, and any other content is
    /// stored exactly as it is
    #[arg(long, short, conflicts_with_all = ["vault", "command"])]
    file: Option<PathBuf>,
    /// Keep the value in Vault, and store only where it is: PATH#FIELD or PATH#FIELD@VERSION
    #[arg(long, value_name = "ENTRY", value_parser = vault_entry)]
    vault: Option<VaultEntry>,
    /// Get the value from the command of this name in the host's commands.json, and again before it
    /// expires
    #[arg(long, value_name = "NAME", conflicts_with = "vault")]
    command: Option<String>,
    /// Catches a value that was given as an argument, which clap would otherwise echo in its error.
    #[arg(hide = true, num_args = 0..)]
    stray: Vec<String>,
}

impl ValueArgs {
    fn read(self) -> Result<Material> {
        if !self.stray.is_empty() {
            let problem = "a value is never an argument: pipe it in, or use --file";
            return Err(input::bad(problem));
        }
        let source = if let Some(entry) = self.vault {
            Source::Vault(entry)
        } else if let Some(name) = self.command {
            Source::Command(name)
        } else if self.file.is_none() && stdin().is_terminal() {
            Source::Value(rpassword::prompt_password("Value: ")?.into_bytes())
        } else {
            let path = self.file.as_deref().unwrap_or(input::stdin_path());
            Source::Value(trim_single_line(input::bytes(path)?))
        };
        Ok(Material {
            source: Some(source),
            headers: Vec::new(),
        })
    }
}

fn vault_entry(text: &str) -> Result<VaultEntry> {
    let (path, field) = text.split_once('#').context("expected PATH#FIELD")?;
    // Version 0 means the latest.
    let (field, version) = field.split_once('@').unwrap_or((field, "0"));
    Ok(VaultEntry {
        path: path.into(),
        field: field.into(),
        version: version.parse().context("the version must be a number")?,
    })
}

/// Removes the line ending and the byte order mark that editors and `echo` add to a single line.
/// Anything else, such as a PEM file or binary data, is returned unchanged.
fn trim_single_line(value: Vec<u8>) -> Vec<u8> {
    let Ok(text) = std::str::from_utf8(&value) else {
        return value;
    };
    let trimmed = text
        .trim_start_matches(BYTE_ORDER_MARK)
        .trim_end_matches(['\r', '\n']);
    if trimmed.contains('\n') {
        return value;
    }
    trimmed.as_bytes().to_vec()
}

#[derive(PartialEq)]
enum Availability {
    Enabled,
    Disabled,
}

impl Command {
    pub async fn execute(self, session: &Session, options: &Options) -> Result<()> {
        match self {
            Self::List => list(session).await,
            Self::Show(secret) => show(secret, session).await,
            Self::Create(args) => create(args, session).await,
            Self::Rotate(args) => rotate(args, session).await,
            Self::Disable(secret) => set_available(secret, Availability::Disabled, session).await,
            Self::Enable(secret) => set_available(secret, Availability::Enabled, session).await,
            Self::Delete(secret) => delete(secret, session).await,
            Self::Fetch { name } => fetch(name, session).await,
            Self::Access(args) => list_accesses(args, session).await,
            Self::RotateMasterKey => rotate_master_key(session, options).await,
        }
    }
}

async fn list(Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListSecretsRequest::default();
    let secrets = all!(api.secrets(), list_secrets, request, secrets);
    print.table(&secrets, COLUMNS)
}

async fn show(secret: SecretName, Session { api, print, .. }: &Session) -> Result<()> {
    let secret_id = names::secret(api, secret.name).await?;
    let request = GetSecretRequest { secret_id };
    let response = api.secrets().get_secret(request).await?;
    print.details(response.into_inner().secret)
}

async fn create(args: CreateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = CreateSecretRequest {
        request_id: args.idempotency.request_id,
        name: args.name,
        material: Some(args.value.read()?),
        ttl: None,
    };
    let response = api.secrets().create_secret(request).await?;
    print.details(response.into_inner().secret)
}

async fn rotate(args: RotateArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = RotateSecretRequest {
        request_id: args.idempotency.request_id,
        secret_id: names::secret(api, args.name).await?,
        material: Some(args.value.read()?),
        etag: args.precondition.etag,
    };
    let response = api.secrets().rotate_secret(request).await?;
    print.details(response.into_inner().secret)
}

async fn set_available(
    secret: SecretName,
    availability: Availability,
    Session { api, print, .. }: &Session,
) -> Result<()> {
    let request = SetSecretDisabledRequest {
        secret_id: names::secret(api, secret.name).await?,
        disabled: availability == Availability::Disabled,
        ..Default::default()
    };
    let response = api.secrets().set_secret_disabled(request).await?;
    print.details(response.into_inner().secret)
}

async fn delete(secret: SecretName, Session { api, print, .. }: &Session) -> Result<()> {
    let secret_id = names::secret(api, secret.name).await?;
    let request = DeleteSecretRequest {
        secret_id: secret_id.clone(),
        ..Default::default()
    };
    api.secrets().delete_secret(request).await?;
    print.value(&json!({"deleted": secret_id}))
}

async fn fetch(name: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = FetchSecretRequest { name };
    let response = api.secrets().fetch_secret(request).await?.into_inner();
    if print.json {
        return print.details(Some(response));
    }
    Ok(print::raw(&response.value)?)
}

async fn list_accesses(args: AccessArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let mut request = ListAccessRecordsRequest {
        run_id: args.run.unwrap_or_default(),
        ..Default::default()
    };
    // The name is not looked up, because the records outlive a secret that has been deleted.
    let name_or_id = args.name.unwrap_or_default();
    if name_or_id.parse::<SecretId>().is_ok() {
        request.secret_id = name_or_id;
    } else {
        request.secret_name = name_or_id;
    }
    let records = all!(api.secrets(), list_access_records, request, records);
    print.table(&records, ACCESS_COLUMNS)
}

async fn rotate_master_key(session: &Session, options: &Options) -> Result<()> {
    let Session { api, print, .. } = session;
    // The first call also proves that the caller may do this, before any file changes.
    let mut total = rewrap_batch(api).await?;
    if session.is_embedded() {
        options.keys()?.add_key(MASTER_KEY)?;
        total = rewrap_batch(api).await?;
    }
    while total.remaining > 0 {
        let batch = rewrap_batch(api).await?;
        total = RewrapSecretsResponse {
            rewrapped: total.rewrapped + batch.rewrapped,
            ..batch
        };
    }

    if print.json {
        return print.details(Some(total));
    }
    if total.unreadable > 0 {
        note(format_args!(
            "{} versions are under a key that {MASTER_KEY} lacks, and stay unreadable.",
            total.unreadable
        ));
    }
    note(format_args!(
        "Only the first line of {MASTER_KEY} is in use now. \
         Keep the others as long as you keep older backups."
    ));
    line(format_args!("rewrapped: {}", total.rewrapped))
}

/// Has the service move the next batch of versions to the newest master key.
async fn rewrap_batch(api: &Channel) -> Result<RewrapSecretsResponse> {
    let request = RewrapSecretsRequest {};
    Ok(api.secrets().rewrap_secrets(request).await?.into_inner())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_line_of_text_is_trimmed() {
        let trim = |value: &[u8]| trim_single_line(value.to_vec());
        assert_eq!(trim("\u{feff}token \r\n".as_bytes()), b"token ");
        assert_eq!(trim(b"BEGIN\nEND\n"), b"BEGIN\nEND\n");
        assert_eq!(trim(b"\xff\n"), b"\xff\n");
    }
}
