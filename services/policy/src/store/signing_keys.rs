//! The table of the keys that sign run tokens.

use paddock_api::{Result, Time};
use paddock_store::{Conn, Transaction, row, statements};
use paddock_trust::KeyId;

use super::changes;
use crate::rules::SigningKey;

row! {
    struct SigningKeyRow {
        id: KeyId,
        public_key: Vec<u8>,
        sealed_seed: Vec<u8>,
    }
}

statements! {
    fn insert_signing_key(
        id: KeyId,
        public_key: &[u8],
        sealed_seed: &[u8],
        sealed_under: &str,
        now: Time,
    ) -> Write {
        "INSERT INTO signing_keys (id, public_key, sealed_seed, sealed_under, created_at)
         VALUES ({id}, {public_key}, {sealed_seed}, {sealed_under}, {now})"
    }

    fn select_newest(sealed_under: &str) -> Read<SigningKeyRow> {
        "SELECT id, public_key, sealed_seed FROM signing_keys WHERE sealed_under = {sealed_under}
         ORDER BY created_at DESC LIMIT 1"
    }

    fn select_public_key(id: KeyId) -> Read<Vec<u8>> {
        "SELECT public_key FROM signing_keys WHERE id = {id}"
    }

    fn delete_signing_keys() -> Write {
        "DELETE FROM signing_keys"
    }
}

/// Adds a key. `sealed_under` is the id of the key that sealed its private half.
pub async fn insert(tx: &mut Transaction, key: &SigningKey, sealed_under: &str) -> Result<()> {
    let now = Time::now();
    insert_signing_key(key.id, &key.public_key, &key.sealed_seed, sealed_under, now)
        .execute(tx)
        .await?;
    Ok(())
}

/// The newest of the keys that were sealed by the key whose id is `sealed_under`.
pub async fn newest(conn: &mut Conn, sealed_under: &str) -> Result<Option<SigningKey>> {
    let row = select_newest(sealed_under).optional(conn).await?;
    Ok(row.map(|row| SigningKey {
        id: row.id,
        public_key: row.public_key,
        sealed_seed: row.sealed_seed,
    }))
}

pub async fn public_key(conn: &mut Conn, id: KeyId) -> Result<Option<Vec<u8>>> {
    select_public_key(id).optional(conn).await
}

/// Deletes every key, after which no token that has been issued verifies.
pub async fn delete_all(tx: &mut Transaction) -> Result<()> {
    delete_signing_keys().execute(tx).await?;
    changes::record_everything(tx).await
}
