//! Gives a retried request the response that its first attempt got.

use paddock_api::{Error, Result};
use paddock_keys::Keyring;
use paddock_store::requests::{self, BodyDigest, RequestId, StoredResponse};
use paddock_trust::Reason;
use prost::Message;
use secrecy::ExposeSecret;

use crate::Tx;

/// Identifies a request that has a request id, so that a retry can be recognised.
#[derive(Clone, Copy)]
pub struct RequestKey {
    pub(crate) id: RequestId,
    pub(crate) digest: BodyDigest,
}

impl RequestKey {
    /// Decodes the response that the first request with this id got.
    pub(crate) fn replay<R: Message + Default>(
        self,
        keys: &Keyring,
        first: &StoredResponse,
    ) -> Result<R> {
        let sealed = first.response_to(self.digest)?;
        // The key that sealed it may be gone. That is a refusal and not an internal error, which
        // would fail a whole batch.
        let Ok(response) = keys.open(sealed, &[&self.id]) else {
            return Err(Error::new(
                Reason::RequestIdReused,
                "that request has been carried out, and its response can no longer be read",
            ));
        };
        R::decode(response.expose_secret()).map_err(Error::internal)
    }

    /// Stores `response` for retries. It is sealed, because it can hold a payload such as a card.
    pub(crate) fn save_response(
        self,
        tx: &mut impl Tx,
        response: &impl Message,
    ) -> Result<StoredResponse> {
        let sealed = tx.keys().seal(&response.encode_to_vec(), &[&self.id]);
        let stored = StoredResponse {
            digest: self.digest,
            response: sealed.map_err(Error::internal)?,
        };
        requests::save(tx, self.id, &stored)?;
        Ok(stored)
    }
}
