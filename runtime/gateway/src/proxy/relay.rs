//! Streams a host's response back to the client, with the brokered credential masked.
//!
//! The client's response ends cleanly only if the host's did.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, HeaderValue, header};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use paddock_api::{Error, Result};
use paddock_text::{Masker, SecretValues};
use paddock_trust::Reason;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};

use super::{Credential, response::Response};

/// How many chunks each connection can have waiting for a client that does not read.
const QUEUED_CHUNKS: usize = 1;
/// How long a body is still read after the client has hung up. Some clients hang up just before a
/// model reports its usage.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const DROPPED_HEADERS: [&str; 8] = [
    "connection",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "trailer",
    "alt-svc",
    "set-cookie",
    "proxy-authenticate",
];

/// Sends one request's response to the client, and notices if the client hangs up first.
pub struct Responder {
    /// It is `None` once a response has been sent.
    sender: Option<oneshot::Sender<Response>>,
}

impl Responder {
    pub fn new(sender: oneshot::Sender<Response>) -> Self {
        Self {
            sender: Some(sender),
        }
    }

    /// Sends `response`, unless one has been sent already.
    pub fn send(&mut self, response: Response) {
        if let Some(sender) = self.sender.take() {
            let _ = sender.send(response);
        }
    }

    /// Returns whether the client is still waiting for a response.
    pub fn is_waiting(&self) -> bool {
        self.sender
            .as_ref()
            .is_some_and(|sender| !sender.is_closed())
    }

    /// Does `work`, or returns `None` as soon as the client hangs up.
    pub async fn unless_disconnected<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let sender = self.sender.as_mut()?;
        tokio::select! {
            output = work => Some(output),
            () = sender.closed() => None,
        }
    }

    /// Does `work`, or returns `None` once the client has been gone for `grace_period`.
    pub async fn unless_disconnected_for<T>(
        &mut self,
        grace_period: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let sender = self.sender.as_mut()?;
        let given_up = async {
            sender.closed().await;
            sleep(grace_period).await;
        };
        tokio::select! {
            output = work => Some(output),
            () = given_up => None,
        }
    }

    /// Sends the status and headers of `upstream`, and returns the relay for its body.
    ///
    /// A host can echo the `credential` that it was sent, so that is masked in both.
    pub fn relay(
        &mut self,
        mut upstream: reqwest::Response,
        credential: Option<&Credential>,
    ) -> Result<Relay> {
        let secrets = credential.map(Credential::to_mask).unwrap_or_default();
        let mut headers = std::mem::take(upstream.headers_mut());
        if credential.is_some() {
            mask_headers(&mut headers, &secrets)?;
        }
        for name in DROPPED_HEADERS {
            headers.remove(name);
        }

        let (to_client, parts) = mpsc::channel(QUEUED_CHUNKS);
        let mut response = Response::new(streamed_body(parts));
        *response.status_mut() = upstream.status();
        *response.headers_mut() = headers;
        self.send(response);
        Ok(Relay {
            upstream,
            masker: Masker::new(secrets),
            to_client,
            disconnected_at: None,
            state: RelayState::Open,
        })
    }
}

/// Masks the headers of a response whose body will be masked too, or refuses if it cannot be.
fn mask_headers(headers: &mut HeaderMap, secrets: &SecretValues) -> Result<()> {
    if let Some(encoding) = headers.get(header::CONTENT_ENCODING)
        && encoding != "identity"
    {
        let message = "the host compressed its answer, so it cannot be checked";
        return Err(Error::new(Reason::Unavailable, message));
    }
    // Masking can change the body's length.
    headers.remove(header::CONTENT_LENGTH);
    for value in headers.values_mut() {
        let masked = secrets.mask(value.as_bytes());
        *value = HeaderValue::from_bytes(&masked).map_err(Error::internal)?;
    }
    Ok(())
}

enum BodyPart {
    Chunk(Bytes),
    End,
}

/// Builds a body from `parts`. If they stop without [`BodyPart::End`], the connection is aborted.
fn streamed_body(parts: mpsc::Receiver<BodyPart>) -> UnsyncBoxBody<Bytes, io::Error> {
    let frames = stream::unfold(parts, async |mut parts| {
        let frame = match parts.recv().await {
            Some(BodyPart::Chunk(chunk)) => Ok(Frame::data(chunk)),
            Some(BodyPart::End) => return None,
            None => {
                // This lets the earlier chunks be flushed first.
                tokio::task::yield_now().await;
                Err(io::ErrorKind::ConnectionAborted.into())
            }
        };
        Some((frame, parts))
    });
    StreamBody::new(frames).boxed_unsync()
}

/// Forwards a response's body. Dropping it before [`Relay::finish`] aborts the client's connection.
pub struct Relay {
    upstream: reqwest::Response,
    masker: Masker,
    to_client: mpsc::Sender<BodyPart>,
    disconnected_at: Option<Instant>,
    state: RelayState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RelayState {
    Open,
    /// The host's body came to its proper end.
    Complete,
    /// A read failed or was given up. The body would seem to end cleanly if it were read again.
    Interrupted,
}

impl Relay {
    /// Forwards the next chunk masked, and returns it unmasked. Returns `None` if there is no more.
    pub async fn forward_chunk(&mut self) -> Option<Bytes> {
        if self.state != RelayState::Open {
            return None;
        }
        // This stays if the read fails, or if this future is dropped during it.
        self.state = RelayState::Interrupted;
        let given_up = async {
            self.to_client.closed().await;
            let disconnected_at = *self.disconnected_at.get_or_insert_with(Instant::now);
            sleep_until(disconnected_at + GRACE_PERIOD).await;
        };
        let chunk = tokio::select! {
            biased;
            () = given_up => return None,
            chunk = self.upstream.chunk() => chunk.ok()?,
        };
        self.state = match chunk {
            Some(_) => RelayState::Open,
            None => RelayState::Complete,
        };

        let is_last = chunk.is_none();
        let bytes = chunk.as_deref().unwrap_or_default();
        let masked = self.masker.feed(bytes, is_last);
        if !masked.is_empty() {
            let _ = self.to_client.send(BodyPart::Chunk(masked.into())).await;
        }
        chunk
    }

    /// Forwards the rest of the body.
    pub async fn forward_all(&mut self) {
        while self.forward_chunk().await.is_some() {}
    }

    /// Returns whether the host's body has come to its proper end.
    pub fn is_complete(&self) -> bool {
        self.state == RelayState::Complete
    }

    /// Returns whether the body broke off while the client was still reading it.
    pub fn was_cut_by_host(&self) -> bool {
        self.state == RelayState::Interrupted && self.disconnected_at.is_none()
    }

    /// Ends the client's response: cleanly if the host's was complete, and otherwise by aborting.
    pub async fn finish(self) {
        if self.is_complete() {
            let _ = self.to_client.send(BodyPart::End).await;
        }
    }
}
