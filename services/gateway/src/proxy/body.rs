//! Reads request bodies into memory, within one allowance for the run.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use paddock_api::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_BODY: u32 = 32 << 20;
/// The bytes of all the bodies that a run has in memory. The rest wait unread.
const MAX_HELD: usize = 48 << 20;

pub struct Bodies(Arc<Semaphore>);

/// A body, and its share of the allowance.
pub struct Body {
    pub bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl Default for Bodies {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_HELD)))
    }
}

impl Bodies {
    pub async fn read(&self, mut incoming: Incoming) -> Result<Body> {
        let length = incoming.size_hint().exact().map(|length| length.min(MAX_BODY.into()) as u32);
        // All at once, since bodies that each held a part could wait for one another for ever.
        let share = self.0.clone().acquire_many_owned(length.unwrap_or(MAX_BODY));
        let mut share = share.await.map_err(Error::internal)?;

        let mut bytes = Vec::with_capacity(length.unwrap_or(0) as usize);
        while let Some(frame) = incoming.frame().await {
            let frame = frame.map_err(|_| Error::invalid("request", "ended before its body did"))?;
            let Some(chunk) = frame.data_ref() else { continue };
            if bytes.len() + chunk.len() > MAX_BODY as usize {
                return Err(Error::too_large("request", MAX_BODY as usize, "bytes"));
            }
            bytes.extend_from_slice(chunk);
        }
        drop(share.split(share.num_permits().saturating_sub(bytes.len())));
        Ok(Body { bytes: bytes.into(), _share: share })
    }
}

impl Body {
    /// The share is given back when the last copy of the result is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
