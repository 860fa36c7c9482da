//! Reads request bodies into memory, within one limit for the whole run.

use std::{io::Read, sync::Arc};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::{HeaderMap, header::CONTENT_ENCODING};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use paddock_api::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub const MAX_BODY: u32 = 32 << 20;
/// The most bytes that a run's bodies take in memory together. Further bodies wait unread.
const MAX_TOTAL: usize = 48 << 20;

/// Reads one run's request bodies.
pub struct BodyReader {
    free_bytes: Arc<Semaphore>,
}

/// A body in memory. It counts against the run's limit until it is dropped.
pub struct BufferedBody {
    pub bytes: Bytes,
    _reservation: OwnedSemaphorePermit,
}

impl Default for BodyReader {
    fn default() -> Self {
        Self {
            free_bytes: Arc::new(Semaphore::new(MAX_TOTAL)),
        }
    }
}

impl BodyReader {
    /// Waits until the body would fit, and then reads it.
    pub async fn read(&self, incoming: Incoming) -> Result<BufferedBody> {
        self.read_plain(incoming, MAX_BODY).await
    }

    /// Reads a body of at most `limit` bytes. If `headers` say that it is gzipped, it is inflated,
    /// and that header is removed.
    pub async fn read_inflated(
        &self,
        headers: &mut HeaderMap,
        incoming: Incoming,
        limit: u32,
    ) -> Result<BufferedBody> {
        if !is_gzipped(headers) {
            return self.read_plain(incoming, limit).await;
        }
        headers.remove(CONTENT_ENCODING);
        let reservation = self.reserve(limit).await?;
        let gzipped = receive(incoming, limit).await?;
        let inflating = tokio::task::spawn_blocking(move || {
            let bytes = inflate(&gzipped, limit)?;
            Ok(BufferedBody::new(bytes, reservation))
        });
        inflating.await.map_err(Error::internal)?
    }

    async fn read_plain(&self, incoming: Incoming, limit: u32) -> Result<BufferedBody> {
        let max_length = declared_length(&incoming, limit).unwrap_or(limit);
        let reservation = self.reserve(max_length).await?;
        let bytes = receive(incoming, limit).await?;
        Ok(BufferedBody::new(bytes, reservation))
    }

    /// Reserves all of `bytes` at once, since bodies that each held a part could deadlock.
    async fn reserve(&self, bytes: u32) -> Result<OwnedSemaphorePermit> {
        let reservation = self.free_bytes.clone().acquire_many_owned(bytes).await;
        reservation.map_err(Error::internal)
    }
}

impl BufferedBody {
    /// Keeps as much of `reservation` as `bytes` needs, and releases the rest.
    fn new(bytes: Vec<u8>, mut reservation: OwnedSemaphorePermit) -> Self {
        let unused = reservation.num_permits().saturating_sub(bytes.len());
        drop(reservation.split(unused));
        Self {
            bytes: bytes.into(),
            _reservation: reservation,
        }
    }

    /// Returns the bytes. They count against the limit until their last clone is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn is_gzipped(headers: &HeaderMap) -> bool {
    let encodings: Vec<_> = headers.get_all(CONTENT_ENCODING).iter().collect();
    let [encoding] = encodings[..] else {
        return false;
    };
    let encoding = encoding.as_bytes();
    encoding.eq_ignore_ascii_case(b"gzip") || encoding.eq_ignore_ascii_case(b"x-gzip")
}

/// Returns the body's `Content-Length`, capped at `limit`.
fn declared_length(incoming: &Incoming, limit: u32) -> Option<u32> {
    let length = incoming.size_hint().exact()?;
    Some(length.min(limit.into()) as u32)
}

async fn receive(mut incoming: Incoming, limit: u32) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(declared_length(&incoming, limit).unwrap_or(0) as usize);
    while let Some(frame) = incoming.frame().await {
        let frame = frame.map_err(|_| Error::invalid("request", "ended before its body did"))?;
        let Some(chunk) = frame.data_ref() else {
            continue;
        };
        if bytes.len() + chunk.len() > limit as usize {
            return Err(Error::too_large("request", limit as usize, "bytes"));
        }
        bytes.extend_from_slice(chunk);
    }
    Ok(bytes)
}

/// Inflates a body. Both forms are in memory for a moment, so they must fit the limit together.
fn inflate(gzipped: &[u8], limit: u32) -> Result<Vec<u8>> {
    let max_length = limit as usize - gzipped.len();
    let mut decoder = MultiGzDecoder::new(gzipped).take(max_length as u64 + 1);
    let mut plain = Vec::new();
    if decoder.read_to_end(&mut plain).is_err() {
        let problem = "must be gzipped, as its `Content-Encoding` says";
        return Err(Error::invalid("request", problem));
    }
    if plain.len() > max_length {
        let unit = "bytes, once it is inflated";
        return Err(Error::too_large("request", limit as usize, unit));
    }
    Ok(plain)
}
