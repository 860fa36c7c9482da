//! A secret: a name for a series of versions. Nothing here holds a value.

use std::{ops::RangeInclusive, time::Duration};

use paddock_api::{Result, Time, field, secrets as pb};
use paddock_trust::{CompanyId, Id, SecretId};

const TTLS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(366 * 86_400);

/// Names one company's secret.
#[derive(Clone, Copy)]
pub struct SecretRef {
    pub company: CompanyId,
    pub id: SecretId,
}

/// A secret that is to be stored.
pub struct NewSecret {
    pub id: SecretId,
    pub name: String,
    /// When it is deleted, if it is short-lived.
    pub expires: Option<Time>,
}

impl NewSecret {
    pub fn parse(request: &pb::CreateSecretRequest, now: Time) -> Result<Self> {
        let name = field::name("name", &request.name)?;
        let ttl = field::duration("ttl", request.ttl, TTLS)?;
        Ok(Self {
            id: SecretId::generate(),
            name: name.to_owned(),
            expires: ttl.map(|ttl| now + ttl),
        })
    }
}

pub struct Secret {
    pub id: SecretId,
    pub name: String,
    pub latest_version: u32,
    /// The provider of the latest version.
    pub provider: pb::Provider,
    pub disabled: bool,
    /// Each change raises it by one. It is the secret's etag.
    pub revision: i64,
    pub created: Time,
    pub updated: Time,
    pub expires: Option<Time>,
}

impl Secret {
    /// For a secret that has just been changed, checks that `etag` is the one that it had before.
    pub fn check_previous_etag(&self, etag: &str) -> Result<()> {
        field::etag(etag, self.revision - 1)
    }
}

impl From<Secret> for pb::Secret {
    fn from(secret: Secret) -> Self {
        Self {
            id: secret.id.to_string(),
            name: secret.name,
            latest_version: secret.latest_version,
            provider: secret.provider.into(),
            disabled: secret.disabled,
            etag: secret.revision.to_string(),
            create_time: Some(secret.created.into()),
            update_time: Some(secret.updated.into()),
            expire_time: secret.expires.map(Into::into),
        }
    }
}
