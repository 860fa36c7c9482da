//! Recognises the retries among a batch's writes, with one query for them all.

use std::collections::HashMap;

use paddock_api::{Error, Result};
use paddock_store::requests::{self, RequestId, StoredResponse};
use prost::Message;

use crate::{RequestKey, Tx};

/// The stored responses to a batch's requests. Only a look-up makes one, so no write can be
/// replayed, or taken for new, without it.
pub struct Replays {
    /// Every request that was looked up, with its response if it has one.
    responses: HashMap<RequestId, Option<StoredResponse>>,
}

impl Replays {
    /// Looks up the requests. Call it after taking a lock that each of them needs, or a first
    /// attempt on another replica could commit after the look-up.
    pub async fn look_up(tx: &mut impl Tx, keys: Vec<RequestKey>) -> Result<Self> {
        let ids: Vec<RequestId> = keys.iter().map(|key| key.id).collect();
        let mut responses: HashMap<_, _> = ids.iter().map(|id| (*id, None)).collect();
        for (id, stored) in requests::find(tx, ids).await? {
            responses.insert(id, Some(stored));
        }
        Ok(Self { responses })
    }

    /// Returns the first attempt's response if the request is a retry. A request with no key never
    /// is.
    pub fn find<R: Message + Default>(
        &self,
        tx: &impl Tx,
        key: Option<RequestKey>,
    ) -> Result<Option<R>> {
        let Some(key) = key else { return Ok(None) };
        match self.responses.get(&key.id) {
            Some(Some(first)) => Ok(Some(key.replay(tx.keys(), first)?)),
            Some(None) => Ok(None),
            None => Err(Error::internal("a request was left out of the look-up")),
        }
    }

    /// Stores a response for later retries, including any in this same batch.
    pub fn save(
        &mut self,
        tx: &mut impl Tx,
        key: Option<RequestKey>,
        response: &impl Message,
    ) -> Result<()> {
        if let Some(key) = key {
            let stored = key.save_response(tx, response)?;
            self.responses.insert(key.id, Some(stored));
        }
        Ok(())
    }
}
