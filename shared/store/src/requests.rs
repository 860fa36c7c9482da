//! Remembers each mutation's response under its request id, in the mutation's own transaction.

use std::{collections::HashMap, time::Duration};

use paddock_api::{Error, Result, Time};
use paddock_trust::Reason;

use crate::{Conn, Query, Row, sql};

const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// In bytes of responses.
const FORGOTTEN_AT_ONCE: i64 = 32 << 20;

/// What is kept of a request that has been answered.
pub struct Answered {
    pub digest: Vec<u8>,
    pub response: Vec<u8>,
}

impl Answered {
    /// For a request with the same id.
    pub fn response_to(&self, digest: [u8; 32]) -> Result<&[u8]> {
        if self.digest != digest {
            return Err(Error::plain(Reason::RequestIdReused)
                .next("use a fresh request id for each new request"));
        }
        Ok(&self.response)
    }
}

/// Takes `id` for this transaction, or returns the request that took it first. When two race, the second waits here
/// until the first has ended.
pub async fn claim(tx: &mut Conn, id: [u8; 32], digest: [u8; 32]) -> Result<Option<Answered>> {
    let insert =
        "INSERT INTO requests (id, digest, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    if sql!(insert, id, digest, Time::now()).execute(tx).await? == 1 {
        return Ok(None);
    }
    let first = find(tx, vec![id]).await?.into_values().next();
    first
        .ok_or_else(|| Error::internal("a request is neither new nor known"))
        .map(Some)
}

pub async fn find(tx: &mut Conn, ids: Vec<[u8; 32]>) -> Result<HashMap<Vec<u8>, Answered>> {
    let query =
        "SELECT requests.* FROM (VALUES ?) AS asked JOIN requests ON requests.id = asked.column1";
    let rows = Query::with_rows(query, ids.into_iter().map(|id| [id.into()]).collect())
        .all(tx)
        .await?;
    let read = |row: &Row| {
        Ok((
            row.get("id")?,
            Answered {
                digest: row.get("digest")?,
                response: row.maybe("response")?.unwrap_or_default(),
            },
        ))
    };
    rows.iter().map(read).collect()
}

pub fn remember(
    tx: &mut Conn,
    id: [u8; 32],
    Answered { digest, response }: &Answered,
) -> Result<()> {
    let upsert = "
        INSERT INTO requests (id, digest, response, created_at) VALUES ?
        ON CONFLICT (id) DO UPDATE SET response = excluded.response";
    Query::with_rows(
        upsert,
        vec![[
            id.into(),
            digest[..].into(),
            response[..].into(),
            Time::now().into(),
        ]],
    )
    .defer(tx)
}

/// Forgets the oldest of the requests whose time is up. Returns whether it forgot so many that more may be left.
pub(crate) async fn forget_old(tx: &mut Conn) -> Result<bool> {
    let delete = "
        DELETE FROM requests WHERE id IN (
            SELECT id FROM (
                SELECT id, SUM(size) OVER (ORDER BY created_at ROWS UNBOUNDED PRECEDING) - size AS before
                FROM (
                    SELECT id, created_at, COALESCE(LENGTH(response), 0) AS size FROM requests
                    WHERE created_at < $1 ORDER BY created_at LIMIT 10000
                ) AS oldest
            ) AS summed WHERE before < $2)";
    let forgotten = sql!(delete, Time::now() - KEPT_FOR, FORGOTTEN_AT_ONCE)
        .execute(tx)
        .await?;
    // A response is at most 4 MiB, so a round that reaches its limit in bytes forgets at least this many.
    Ok(forgotten >= 8)
}
