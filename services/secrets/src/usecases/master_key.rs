//! Creates the first master key, and moves data keys to a new one.

use anyhow::ensure;
use paddock_api::{Result, secrets::RewrapSecretsResponse};
use paddock_guard::{Housekeeping, Permit};
use paddock_keys::KeyDir;
use paddock_trust::table::Operate;

use crate::{
    master_keys::{MASTER_KEY, MasterKeyFile},
    rules::SealedVersion,
    store::{master_keys, versions},
};

/// The most versions that one call rewraps.
const REWRAP_AT_ONCE: u32 = 500;

/// Returns the file of master keys. Only the very first start creates it, because a replica that
/// made its own would seal what no other can open.
pub async fn open_file(housekeeping: &Housekeeping, dir: &KeyDir) -> anyhow::Result<MasterKeyFile> {
    if !master_keys::is_registered(&mut housekeeping.reader()).await? {
        dir.ensure(MASTER_KEY)?;
        let keys = dir.keyring(MASTER_KEY)?;
        let mut tx = housekeeping.begin_write().await?;
        let first_id = master_keys::register(&mut tx, keys.newest().id()).await?;
        ensure!(
            keys.find(&first_id).is_ok(),
            "another replica started with a different `{MASTER_KEY}`: give them all the same"
        );
        tx.commit().await?;
    }
    Ok(MasterKeyFile::new(dir))
}

/// Moves some data keys from the file's older master keys to its newest, and counts those left.
pub async fn rewrap(
    permit: &Permit<Operate>,
    file: &MasterKeyFile,
) -> Result<RewrapSecretsResponse> {
    let mut tx = permit.begin_write().await?;
    let keys = file.read()?;
    let newest = keys.newest().id();
    let mut response = RewrapSecretsResponse::default();

    let older = keys.older_ids().collect();
    for stale in versions::wrapped_by(&mut tx, older, REWRAP_AT_ONCE).await? {
        let SealedVersion { version, envelope } = stale;
        let wrapped_key = envelope.rewrap(&keys, version)?;
        versions::set_wrapped_key(&mut tx, version, newest, wrapped_key).await?;
        response.rewrapped += 1;
    }
    for usage in versions::usage_of_other_keys(&mut tx, newest).await? {
        if keys.find(&usage.master_key_id).is_ok() {
            response.remaining += usage.versions;
        } else {
            response.unreadable += usage.versions;
        }
    }
    tx.commit().await?;
    Ok(response)
}
