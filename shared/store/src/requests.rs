//! Remembers each mutation's response under its request id, in the mutation's own transaction.

use std::time::Duration;

use paddock_api::{Error, Result, Time};
use paddock_trust::Reason;

use crate::{Conn, sql};

const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// Takes `id` for this transaction, or returns the response of the one that took it first. When two race,
/// the second waits here until the first has ended.
pub async fn claim(tx: &mut Conn, id: [u8; 32], digest: [u8; 32]) -> Result<Option<Vec<u8>>> {
    let insert = "INSERT INTO requests (id, digest, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    if sql!(insert, id, digest, Time::now()).execute(tx).await? == 1 {
        return Ok(None);
    }
    find(tx, id, digest).await?.ok_or_else(|| Error::internal("a request is neither new nor known")).map(Some)
}

/// The response that a request has had already.
pub async fn find(tx: &mut Conn, id: [u8; 32], digest: [u8; 32]) -> Result<Option<Vec<u8>>> {
    let Some(first) = sql!("SELECT digest, response FROM requests WHERE id = $1", id).optional(tx).await?
    else {
        return Ok(None);
    };
    if first.get::<Vec<u8>>("digest")? != digest {
        return Err(Error::plain(Reason::RequestIdReused).next("use a fresh request id for each new request"));
    }
    Ok(Some(first.maybe("response")?.unwrap_or_default()))
}

pub async fn remember(tx: &mut Conn, id: [u8; 32], digest: [u8; 32], response: Vec<u8>) -> Result<()> {
    let upsert = "
        INSERT INTO requests (id, digest, response, created_at) VALUES ($1, $2, $3, $4)
        ON CONFLICT (id) DO UPDATE SET response = excluded.response";
    sql!(upsert, id, digest, response, Time::now()).execute(tx).await.map(drop)
}

pub(crate) async fn forget_old(tx: &mut Conn) -> Result<()> {
    let delete =
        "DELETE FROM requests WHERE id IN (SELECT id FROM requests WHERE created_at < $1 LIMIT 10000)";
    sql!(delete, Time::now() - KEPT_FOR).execute(tx).await.map(drop)
}
