//! Issues run tokens, and rotates the keys that sign them.

use paddock_api::{
    Error, Result, Time,
    policy::{RotateSigningKeyRequest, RotateSigningKeyResponse},
};
use paddock_guard::{Permit, Reply, begin};
use paddock_store::{Conn, Transaction};
use paddock_trust::{KeyId, RunId, table::Operate};

use crate::{store::signing_keys, tokens::Signer};

/// Signs a token for `run` with the newest key.
pub(super) async fn issue_token(conn: &mut Conn, signer: &Signer, run: RunId) -> Result<String> {
    let Some(key) = signing_keys::newest(conn, signer.sealing_key_id()).await? else {
        return Err(Error::internal("no signing key opens under `policy.key`"));
    };
    signer.sign(&key, run, Time::now())
}

/// Adds a signing key, unless there is one that `signer` can use.
pub(super) async fn ensure_key(tx: &mut Transaction, signer: &Signer) -> Result<()> {
    let newest = signing_keys::newest(tx, signer.sealing_key_id()).await?;
    if newest.is_none() {
        add_key(tx, signer).await?;
    }
    Ok(())
}

pub async fn rotate(
    permit: &Permit<Operate>,
    signer: &Signer,
    request: &RotateSigningKeyRequest,
) -> Reply<RotateSigningKeyResponse> {
    let mut tx = begin!(permit, *request);
    if request.revoke_previous {
        signing_keys::delete_all(&mut tx).await?;
    }
    let id = add_key(&mut tx, signer).await?;
    permit.record_subject(id.any());
    let signing_key_id = id.to_string();
    tx.reply(RotateSigningKeyResponse { signing_key_id }).await
}

async fn add_key(tx: &mut Transaction, signer: &Signer) -> Result<KeyId> {
    let key = signer.generate_key()?;
    signing_keys::insert(tx, &key, signer.sealing_key_id()).await?;
    Ok(key.id)
}
