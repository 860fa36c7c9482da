//! Reads request bodies into memory, within one allowance for the run.

use std::{io::Read, sync::Arc};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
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
    pub async fn read(&self, incoming: Incoming) -> Result<Body> {
        let room = declared_length(&incoming).unwrap_or(MAX_BODY);
        let share = self.reserve(room).await?;
        Ok(Body::new(receive(incoming).await?, share))
    }

    /// Gives the plain body. Both forms are in memory for a moment, so they must fit the limit together.
    pub async fn read_gzipped(&self, incoming: Incoming) -> Result<Body> {
        let share = self.reserve(MAX_BODY).await?;
        let gzipped = receive(incoming).await?;
        let inflating =
            tokio::task::spawn_blocking(move || Ok(Body::new(inflate(&gzipped)?, share)));
        inflating.await.map_err(Error::internal)?
    }

    /// All at once, since bodies that each held a part could wait for one another for ever.
    async fn reserve(&self, bytes: u32) -> Result<OwnedSemaphorePermit> {
        self.0
            .clone()
            .acquire_many_owned(bytes)
            .await
            .map_err(Error::internal)
    }
}

fn declared_length(incoming: &Incoming) -> Option<u32> {
    incoming
        .size_hint()
        .exact()
        .map(|length| length.min(MAX_BODY.into()) as u32)
}

async fn receive(mut incoming: Incoming) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(declared_length(&incoming).unwrap_or(0) as usize);
    while let Some(frame) = incoming.frame().await {
        let frame = frame.map_err(|_| Error::invalid("request", "ended before its body did"))?;
        let Some(chunk) = frame.data_ref() else {
            continue;
        };
        if bytes.len() + chunk.len() > MAX_BODY as usize {
            return Err(Error::too_large("request", MAX_BODY as usize, "bytes"));
        }
        bytes.extend_from_slice(chunk);
    }
    Ok(bytes)
}

fn inflate(gzipped: &[u8]) -> Result<Vec<u8>> {
    let room = MAX_BODY as usize - gzipped.len();
    let mut plain = Vec::new();
    let inflated = MultiGzDecoder::new(gzipped)
        .take(room as u64 + 1)
        .read_to_end(&mut plain);
    inflated.map_err(|_| {
        Error::invalid("request", "must be gzipped, as its `Content-Encoding` says")
    })?;
    if plain.len() > room {
        return Err(Error::too_large(
            "request",
            MAX_BODY as usize,
            "bytes, once it is inflated",
        ));
    }
    Ok(plain)
}

impl Body {
    /// Gives back what `share` has beyond the body's size.
    fn new(bytes: Vec<u8>, mut share: OwnedSemaphorePermit) -> Self {
        drop(share.split(share.num_permits().saturating_sub(bytes.len())));
        Self {
            bytes: bytes.into(),
            _share: share,
        }
    }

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
