//! Passes a response back as it comes. It ends cleanly only if the upstream's did.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use paddock_api::{Error, Result};
use paddock_text::{Masker, Secrets};
use paddock_trust::Reason;
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, sleep_until},
};

pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

/// Every connection can have these waiting for a client that does not read.
const CHUNKS_AHEAD: usize = 1;
/// Some clients hang up just before the figures of usage, which are worth this much of a wait.
const LINGER: Duration = Duration::from_secs(1);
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

/// A response of the gateway's own.
pub fn whole(status: StatusCode, body: String) -> Response {
    let mut response = Response::new(
        Full::from(body)
            .map_err(|never| match never {})
            .boxed_unsync(),
    );
    *response.status_mut() = status;
    response
}

/// In the form that all three model APIs give their own errors.
pub fn refusal(status: StatusCode, error: &Error) -> Response {
    let message = format!("paddock: {error}");
    let kind = if status == StatusCode::PAYMENT_REQUIRED {
        "billing_error"
    } else {
        error.reason.into()
    };
    let body = json!({"type": "error", "error": {"type": kind, "code": status.as_u16(), "message": message}});
    let mut response = whole(status, body.to_string());
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    headers.insert(
        "paddock-reason",
        HeaderValue::from_static(error.reason.into()),
    );
    response
}

/// The client's wait for the head of its response.
pub struct Reply(Option<oneshot::Sender<Response>>);

impl Reply {
    pub fn new(sender: oneshot::Sender<Response>) -> Self {
        Self(Some(sender))
    }

    /// Only the first counts.
    pub fn send(&mut self, response: Response) {
        self.0.take().map(|sender| sender.send(response));
    }

    /// `None` if the client hangs up first.
    pub async fn unless_abandoned<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let sender = self.0.as_mut()?;
        tokio::select! { done = work => Some(done), () = sender.closed() => None }
    }

    /// `None` if `work` takes longer than `linger` after the client has hung up.
    pub async fn unless_abandoned_for<T>(
        &mut self,
        linger: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let sender = self.0.as_mut()?;
        let given_up = async {
            sender.closed().await;
            sleep(linger).await;
        };
        tokio::select! { done = work => Some(done), () = given_up => None }
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    /// Sends the head of `upstream`. A host can echo the `credential` that it was sent, so that is masked.
    pub fn relay(
        &mut self,
        mut upstream: reqwest::Response,
        credential: Option<&[u8]>,
    ) -> Result<Relay> {
        let secrets = Secrets::default();
        credential.inspect(|value| secrets.add_credential(value));

        let mut headers = std::mem::take(upstream.headers_mut());
        if credential.is_some() {
            if headers
                .get(header::CONTENT_ENCODING)
                .is_some_and(|encoding| encoding != "identity")
            {
                return Err(Error::new(
                    Reason::Unavailable,
                    "the host compressed its answer, so it cannot be checked",
                ));
            }
            headers.remove(header::CONTENT_LENGTH);
            for value in headers.values_mut() {
                *value = HeaderValue::from_bytes(&secrets.mask(value.as_bytes()))
                    .map_err(Error::internal)?;
            }
        }
        DROPPED_HEADERS
            .iter()
            .for_each(|name| drop(headers.remove(*name)));

        let (chunks, received) = mpsc::channel::<Option<Bytes>>(CHUNKS_AHEAD);
        let frames = stream::unfold(received, async |mut received| match received.recv().await {
            Some(chunk) => Some((Ok(Frame::data(chunk?)), received)),
            None => {
                // What came before the cut is flushed first.
                tokio::task::yield_now().await;
                Some((Err(io::ErrorKind::ConnectionAborted.into()), received))
            }
        });
        let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
        *response.status_mut() = upstream.status();
        *response.headers_mut() = headers;
        self.send(response);
        Ok(Relay {
            upstream,
            masker: Masker::new(secrets),
            chunks,
            abandoned: None,
            has_ended: false,
            is_whole: false,
        })
    }
}

/// A response's body on its way. Dropping this cuts the client's connection.
pub struct Relay {
    upstream: reqwest::Response,
    masker: Masker,
    /// `None` is a clean end.
    chunks: mpsc::Sender<Option<Bytes>>,
    abandoned: Option<Instant>,
    /// After a cut, the upstream would seem to end cleanly if it were asked again.
    has_ended: bool,
    is_whole: bool,
}

impl Relay {
    /// Passes the next chunk on, and gives it as it came.
    pub async fn next(&mut self) -> Option<Bytes> {
        if self.has_ended {
            return None;
        }
        self.has_ended = true;
        let abandoned = async {
            self.chunks.closed().await;
            sleep_until(*self.abandoned.get_or_insert_with(Instant::now) + LINGER).await;
        };
        let chunk = tokio::select! { biased; () = abandoned => return None, chunk = self.upstream.chunk() => chunk.ok()? };
        self.has_ended = chunk.is_none();
        self.is_whole = chunk.is_none();
        let masked = self
            .masker
            .feed(chunk.as_deref().unwrap_or_default(), self.is_whole);
        if !masked.is_empty() {
            let _ = self.chunks.send(Some(masked.into())).await;
        }
        chunk
    }

    /// Whether the upstream's body has come to its proper end.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub async fn pass_all(&mut self) {
        while self.next().await.is_some() {}
    }

    pub async fn end(self) {
        if self.is_whole {
            let _ = self.chunks.send(None).await;
        }
    }
}
