//! The id of the installation's first master key, on which replicas that start together must agree.
//! No key is stored here.

use paddock_api::Result;
use paddock_store::{Conn, Transaction, statements};

statements! {
    fn select_first_id() -> Read<String> {
        "SELECT id FROM master_keys"
    }

    fn insert_first_id(id: &str) -> Write {
        "INSERT INTO master_keys (position, id) VALUES (1, {id}) ON CONFLICT DO NOTHING"
    }
}

pub async fn is_registered(conn: &mut Conn) -> Result<bool> {
    Ok(select_first_id().optional(conn).await?.is_some())
}

/// Registers `id` unless another replica has registered one, and returns the id that stands.
pub async fn register(tx: &mut Transaction, id: &str) -> Result<String> {
    insert_first_id(id).execute(tx).await?;
    select_first_id().one(tx).await
}
