//! Stores a run's model keys as secrets that expire by themselves.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use paddock_api::{
    Channel, field,
    secrets::{CreateSecretRequest, Material, material},
};
use paddock_credentials::Credential;
use secrecy::{ExposeSecret, SecretString};

use crate::{FoundCli, Frontend, KeySource, ModelKey};

/// If this process is killed, a stored key expires this long after the run's timeout.
const EXPIRY_MARGIN: Duration = Duration::from_secs(10 * 60);

/// A model key whose command, if it has one, has printed a first credential.
pub struct ReadyKey<'a> {
    pub key: &'a ModelKey,
    pub value: KeyValue<'a>,
}

pub enum KeyValue<'a> {
    /// It is in the secret with this id already.
    Stored(&'a str),
    Fixed(&'a SecretString),
    /// It must be replaced before it expires.
    Expiring {
        cli: FoundCli,
        first: Credential,
    },
}

impl<'a> ReadyKey<'a> {
    /// Runs the key's command, if it has one. No program inside `checkout` is run.
    pub async fn prepare(
        key: &'a ModelKey,
        checkout: &Path,
        frontend: &impl Frontend,
    ) -> Result<Self> {
        let value = match &key.source {
            KeySource::Secret(secret_id) => {
                for header in &key.sealed_headers {
                    frontend.note(&format!(
                        "the header `{}` is not sent, because it looks like a credential and the \
                         key is a stored secret",
                        header.name
                    ));
                }
                KeyValue::Stored(secret_id)
            }
            KeySource::Variable { value, .. } => KeyValue::Fixed(value),
            KeySource::Command(cli) => {
                let activity = format!("getting a credential from {}", cli.program);
                let cli = cli.find(Some(checkout))?;
                let first = frontend.show_progress(&activity, cli.credential()).await?;
                KeyValue::Expiring { cli, first }
            }
        };
        Ok(Self { key, value })
    }

    /// Returns the id of the key's secret. Unless the key is stored already, this creates the
    /// secret `name`, to last for a run with this `timeout`.
    pub async fn store(&self, api: &Channel, name: String, timeout: Duration) -> Result<String> {
        let value = match &self.value {
            KeyValue::Stored(secret_id) => return Ok((*secret_id).to_owned()),
            KeyValue::Fixed(value) => *value,
            KeyValue::Expiring { first, .. } => &first.value,
        };
        let ttl = (timeout + EXPIRY_MARGIN).try_into();
        let request = CreateSecretRequest {
            name,
            material: Some(self.material(value)),
            ttl: Some(ttl.context("that time is too long")?),
            ..Default::default()
        };
        let reply = api.secrets().create_secret(request).await?;
        Ok(field::required("secret", reply.into_inner().secret)?.id)
    }

    /// A version of the key's secret: `value`, with the key's sealed headers.
    pub fn material(&self, value: &SecretString) -> Material {
        Material {
            source: Some(material::Source::Value(value.expose_secret().into())),
            headers: self.key.sealed_headers.clone(),
        }
    }
}
