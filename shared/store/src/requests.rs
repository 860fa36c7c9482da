//! Stores each mutation's response under its request id, in the mutation's own transaction, so
//! that a retry gets the first response.

use std::{collections::HashMap, time::Duration};

use paddock_api::{Error, Result, Time};
use paddock_trust::Reason;

use crate::{Conn, Table, Transaction, Values, row, statements};

const RETENTION: Duration = Duration::from_secs(24 * 60 * 60);
/// One round of clean-up deletes responses up to this many bytes.
const MAX_DELETED_BYTES: i64 = 32 << 20;
/// The largest message that a service sends.
const MAX_RESPONSE_BYTES: i64 = 4 << 20;

/// A digest of a request id, its caller and its method.
pub type RequestId = [u8; 32];
/// A digest of a request's body.
pub type BodyDigest = [u8; 32];

/// What is stored of a request that has been answered.
pub struct StoredResponse {
    pub digest: BodyDigest,
    /// The response, sealed.
    pub response: Vec<u8>,
}

impl StoredResponse {
    /// Returns the response for a retry. It refuses a request that has this id and another body.
    pub fn response_to(&self, digest: BodyDigest) -> Result<&[u8]> {
        if self.digest != digest {
            let error = Error::plain(Reason::RequestIdReused);
            return Err(error.next("use a fresh request id for each new request"));
        }
        Ok(&self.response)
    }
}

row! {
    struct RequestRow {
        id: RequestId,
        digest: BodyDigest,
        response: Option<Vec<u8>>,
        created_at: Time,
    }

    struct Wanted {
        id: RequestId,
    }
}

statements! {
    fn insert_if_new(id: RequestId, digest: BodyDigest, now: Time) -> Write {
        "INSERT INTO requests (id, digest, created_at) VALUES ({id}, {digest}, {now})
         ON CONFLICT DO NOTHING"
    }

    fn select_by_ids(wanted: Table<Wanted>) -> Read<RequestRow> {
        "SELECT requests.* FROM {wanted} AS wanted JOIN requests ON requests.id = wanted.id"
    }

    fn upsert(rows: Values<RequestRow>) -> Write {
        "INSERT INTO requests {rows} ON CONFLICT (id) DO UPDATE SET response = excluded.response"
    }

    fn delete_oldest(cutoff: Time, max_bytes: i64) -> Write {
        "DELETE FROM requests WHERE id IN (
             SELECT id FROM (
                 SELECT id,
                     SUM(size) OVER (ORDER BY created_at ROWS UNBOUNDED PRECEDING) - size AS before
                 FROM (
                     SELECT id, created_at, COALESCE(LENGTH(response), 0) AS size FROM requests
                     WHERE created_at < {cutoff} ORDER BY created_at LIMIT 10000
                 ) AS oldest
             ) AS summed WHERE before < {max_bytes})"
    }
}

/// Takes `id` for this transaction, or returns what is stored of the request that took it first.
/// When two race, the second waits here until the first has ended.
pub async fn claim(
    tx: &mut Transaction,
    id: RequestId,
    digest: BodyDigest,
) -> Result<Option<StoredResponse>> {
    let inserted = insert_if_new(id, digest, Time::now()).execute(tx).await?;
    if inserted == 1 {
        return Ok(None);
    }
    match find(tx, vec![id]).await?.remove(&id) {
        Some(first) => Ok(Some(first)),
        None => Err(Error::internal("a request is neither new nor known")),
    }
}

/// Returns what is stored of those of `ids` that have been answered.
pub async fn find(
    conn: &mut Conn,
    ids: Vec<RequestId>,
) -> Result<HashMap<RequestId, StoredResponse>> {
    let wanted = ids.into_iter().map(|id| Wanted { id }).collect();
    let mut found = HashMap::new();
    for row in select_by_ids(Table(wanted)).all(conn).await? {
        let stored = StoredResponse {
            digest: row.digest,
            response: row.response.unwrap_or_default(),
        };
        found.insert(row.id, stored);
    }
    Ok(found)
}

/// Stores the response to the request `id`.
pub fn save(tx: &mut Transaction, id: RequestId, stored: &StoredResponse) -> Result<()> {
    let row = RequestRow {
        id,
        digest: stored.digest,
        response: Some(stored.response.clone()),
        created_at: Time::now(),
    };
    upsert(Values(vec![row])).defer(tx)
}

/// Deletes the oldest of the requests that have expired. Returns whether more may be left.
pub(crate) async fn delete_expired(tx: &mut Transaction) -> Result<bool> {
    let cutoff = Time::now() - RETENTION;
    let deleted = delete_oldest(cutoff, MAX_DELETED_BYTES).execute(tx).await?;
    let fewest_in_a_full_round = MAX_DELETED_BYTES / MAX_RESPONSE_BYTES;
    Ok(deleted >= fewest_in_a_full_round.unsigned_abs())
}
