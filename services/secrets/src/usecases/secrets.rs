//! Creates, rotates, disables and deletes secrets.

use std::sync::Arc;

use paddock_api::{
    Error, Result, Time, field,
    secrets::{self as pb, Material, material::Source},
};
use paddock_guard::{Housekeeping, Permit, Reply, Write, begin};
use paddock_keys::Keyring;
use paddock_trust::{Reason, SecretId, table::ManageSecrets};
use prost::Message;
use secrecy::zeroize::Zeroizing;

use crate::{
    master_keys::MasterKeyFile,
    provider::Providers,
    rules::{Envelope, NewSecret, Secret, SecretRef, VersionRef},
    store::{secrets, versions},
};

/// Writes the versions of secrets.
pub struct SecretWriter {
    master_keys: MasterKeyFile,
    providers: Arc<Providers>,
}

/// Material that its provider has accepted, with the master keys that will seal it.
struct NewVersion {
    material: Material,
    provider: pb::Provider,
    master_keys: Keyring,
}

impl SecretWriter {
    pub fn new(master_keys: MasterKeyFile, providers: Arc<Providers>) -> Self {
        Self {
            master_keys,
            providers,
        }
    }

    pub async fn create(
        &self,
        permit: &Permit<ManageSecrets>,
        mut request: pb::CreateSecretRequest,
    ) -> Reply<pb::CreateSecretResponse> {
        let version = self.check(permit, request.material.take()).await?;
        request.material = Some(version.fingerprint());
        let new = NewSecret::parse(&request, Time::now())?;

        let mut tx = begin!(permit, request);
        if !secrets::insert(&mut tx, &new).await? {
            let error = Error::new(Reason::AlreadyExists, "a secret has that name")
                .next("use `paddock secret rotate` to change its value");
            return Err(error.into());
        }
        let secret = version.add_to(&mut tx, new.id, "").await?;
        let secret = Some(secret.into());
        tx.reply(pb::CreateSecretResponse { secret }).await
    }

    pub async fn rotate(
        &self,
        permit: &Permit<ManageSecrets>,
        mut request: pb::RotateSecretRequest,
    ) -> Reply<pb::RotateSecretResponse> {
        let version = self.check(permit, request.material.take()).await?;
        request.material = Some(version.fingerprint());
        let id = field::id("secret_id", &request.secret_id)?;

        let mut tx = begin!(permit, request);
        let secret = version.add_to(&mut tx, id, &request.etag).await?;
        let secret = Some(secret.into());
        tx.reply(pb::RotateSecretResponse { secret }).await
    }

    /// Has the material's provider check it. That may call another system, so it comes before the
    /// transaction.
    async fn check(
        &self,
        permit: &Permit<ManageSecrets>,
        material: Option<Material>,
    ) -> Result<NewVersion> {
        let master_keys = self.master_keys.read()?;
        let material = field::required("material", material)?;
        let source = field::required("material", material.source.as_ref())?;
        pb::Header::check_all("material.headers", &material.headers)?;
        let provider = self.providers.select(source);
        provider.check(permit.company(), source).await?;
        Ok(NewVersion {
            material,
            provider: provider.kind(),
            master_keys,
        })
    }
}

impl NewVersion {
    /// A keyed digest that stands in for the material in the request. A plain digest of the request
    /// is stored for retries, and a value could otherwise be guessed against that.
    fn fingerprint(&self) -> Material {
        let encoded = Zeroizing::new(self.material.encode_to_vec());
        let tag = self.master_keys.newest().tag(&[b"request", &encoded]);
        Material {
            source: Some(Source::Value(tag.into())),
            headers: Vec::new(),
        }
    }

    /// Stores this as the secret's latest version, and returns the secret as it then is.
    async fn add_to(
        self,
        tx: &mut Write<'_, ManageSecrets>,
        id: SecretId,
        etag: &str,
    ) -> Result<Secret> {
        let secret = secrets::advance_version(tx, id, self.provider).await?;
        secret.check_previous_etag(etag)?;
        tx.permit().record_subject(id.any());

        let version = VersionRef {
            company: tx.permit().company(),
            secret: id,
            version: secret.latest_version,
        };
        let plaintext = Zeroizing::new(self.material.encode_to_vec());
        let envelope = Envelope::seal(&self.master_keys, version, &plaintext)?;
        versions::insert(tx, version, envelope).await?;
        Ok(secret)
    }
}

pub async fn set_disabled(
    permit: &Permit<ManageSecrets>,
    id: SecretId,
    request: &pb::SetSecretDisabledRequest,
) -> Reply<pb::SetSecretDisabledResponse> {
    let mut tx = begin!(permit, *request);
    let secret = secrets::set_disabled(&mut tx, id, request.disabled).await?;
    secret.check_previous_etag(&request.etag)?;
    permit.record_subject(id.any());
    let secret = Some(secret.into());
    tx.reply(pb::SetSecretDisabledResponse { secret }).await
}

pub async fn delete(
    permit: &Permit<ManageSecrets>,
    id: SecretId,
    request: &pb::DeleteSecretRequest,
) -> Reply<pb::DeleteSecretResponse> {
    let company = permit.company();
    let mut tx = begin!(permit, *request);
    if !secrets::delete(&mut tx, SecretRef { company, id }).await? {
        return Err(Error::not_found("secret").into());
    }
    permit.record_subject(id.any());
    tx.reply(pb::DeleteSecretResponse {}).await
}

/// Deletes some of the short-lived secrets whose time is up.
pub async fn delete_expired(housekeeping: &Housekeeping) -> Result<()> {
    let expired = secrets::expired(&mut housekeeping.reader(), Time::now()).await?;
    for secret in expired {
        let mut tx = housekeeping.begin_write().await?;
        secrets::delete(&mut tx, secret).await?;
        tx.commit().await?;
    }
    Ok(())
}
