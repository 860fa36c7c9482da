//! The client side: calls a service in another process, over a small pool of connections.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use paddock_api::{Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method};
use paddock_trust::Reason;
use tokio::time::{sleep, timeout};
use tonic::{
    body::Body,
    transport::{self, Endpoint},
};
use tower::ServiceExt;

use crate::{Tls, retry, stack::MAX_DEADLINE, trace};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// No retry starts later than this after the first attempt.
const RETRY_WINDOW: Duration = CONNECT_TIMEOUT.saturating_mul(2);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(10);
/// A Kubernetes Service balances connections and not calls, so calls are spread over this many.
const BALANCED_POOL_SIZE: usize = 8;
/// This many calls in a row use the same connection, so that it can still write them together.
const CALLS_PER_TURN: usize = 16;
/// A connection takes new calls for between one and two times this. Its replacement may then lead
/// to a new replica.
const MIN_CONNECTION_LIFETIME: Duration = Duration::from_secs(15);
/// How much a server may send on a stream before any of it is read here.
const STREAM_WINDOW_BYTES: u32 = 64 << 10;
const MAY_HAVE_HAPPENED: &str =
    "the call may have taken effect: look before you repeat it, unless it has a request id";

/// Returns a channel that uses one connection to `address`.
///
/// `address` is `https://host:port`, `http://host:port` or `unix:PATH`. With no scheme, loopback is
/// plain text and any other host is TLS. The connection is made at the first call, and again
/// whenever it is lost.
pub fn connect(address: &str, tls: &Tls) -> Result<Channel> {
    connect_with_pool(address, tls, 1)
}

/// Like [`connect`], for a long-lived process and an address that may stand for many replicas.
pub fn connect_balanced(address: &str, tls: &Tls) -> Result<Channel> {
    connect_with_pool(address, tls, BALANCED_POOL_SIZE)
}

fn connect_with_pool(address: &str, tls: &Tls, size: usize) -> Result<Channel> {
    let endpoint = endpoint(address, tls)
        .with_context(|| format!("cannot use the server address `{address}`"))?;
    let pool = Arc::new(ConnectionPool {
        address: address.into(),
        tls: tls.clone(),
        state: Mutex::new(PoolState {
            endpoint,
            slots: vec![None; size],
            calls: 0,
        }),
    });
    Ok(Channel::new(move |mut request| {
        trace::propagate(&mut request);
        let pool = pool.clone();
        async move {
            match timeout(MAX_DEADLINE + CONNECT_TIMEOUT, pool.send(request)).await {
                Ok(result) => result,
                Err(_) => Err(Error::plain(Reason::DeadlineExceeded)),
            }
        }
    }))
}

struct ConnectionPool {
    address: String,
    tls: Tls,
    state: Mutex<PoolState>,
}

struct PoolState {
    /// The endpoint with the last certificates that could be read.
    endpoint: Endpoint,
    slots: Vec<Option<PooledConnection>>,
    /// Counts calls, in order to use the slots in turn.
    calls: usize,
}

#[derive(Clone)]
struct PooledConnection {
    channel: transport::Channel,
    replace_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    /// A retry always gets a new connection, since the last one failed.
    Retry,
}

impl ConnectionPool {
    /// Sends a call, and retries it after a connection failure where that is safe.
    async fn send(&self, request: HttpRequest) -> paddock_api::Result<HttpResponse> {
        let (head, body) = request.into_parts();
        let body = read_whole(body).await?;
        let method = Method::find(head.uri.path());
        let start = Instant::now();
        let mut pauses = retry::PAUSES.into_iter();
        let mut attempt = Attempt::First;
        loop {
            let connection = self.connection_for(method, attempt);
            let request = HttpRequest::from_parts(head.clone(), Body::new(Full::new(body.clone())));
            let error = match connection.oneshot(request).await {
                Ok(response) => return Ok(response),
                Err(error) => anyhow::Error::new(error),
            };
            if is_timeout(&error) {
                return Err(Error::plain(Reason::DeadlineExceeded));
            }
            if !retry::is_safe(method, &error) {
                return Err(self.unreachable(&error).next(MAY_HAVE_HAPPENED));
            }
            let pause = match pauses.next() {
                Some(pause) if start.elapsed() < RETRY_WINDOW => pause,
                _ => return Err(self.unreachable(&error)),
            };
            metrics::counter!("paddock_rpc_retries_total").increment(1);
            sleep(pause).await;
            attempt = Attempt::Retry;
        }
    }

    fn connection_for(&self, method: Option<&Method>, attempt: Attempt) -> transport::Channel {
        if method.is_some_and(|method| method.is_streaming) {
            self.dedicated_connection()
        } else {
            self.pooled_connection(attempt)
        }
    }

    /// Opens a connection for a single stream. If a stream's reader stalled on a shared connection,
    /// every other call there would stall too.
    fn dedicated_connection(&self) -> transport::Channel {
        let endpoint = match endpoint(&self.address, &self.tls) {
            Ok(endpoint) => endpoint,
            Err(_) => self.lock().endpoint.clone(),
        };
        open(endpoint.initial_stream_window_size(STREAM_WINDOW_BYTES))
    }

    /// Returns the connection whose turn it is, after replacing it if it is too old. A connection
    /// that has been replaced stays open until its calls have ended.
    fn pooled_connection(&self, attempt: Attempt) -> transport::Channel {
        let mut state = self.lock();
        state.calls = state.calls.wrapping_add(1);
        let slot = state.calls / CALLS_PER_TURN % state.slots.len();
        if let Some(existing) = &state.slots[slot] {
            if attempt == Attempt::First && Instant::now() < existing.replace_at {
                return existing.channel.clone();
            }
            // The certificates may have been renewed. If the new files cannot be read, perhaps
            // because they are half written, the old certificates still work.
            if let Ok(renewed) = endpoint(&self.address, &self.tls) {
                state.endpoint = renewed;
            }
        }
        let channel = open(state.endpoint.clone());
        let lifetime = MIN_CONNECTION_LIFETIME.mul_f32(1.0 + fastrand::f32());
        state.slots[slot] = Some(PooledConnection {
            channel: channel.clone(),
            replace_at: Instant::now() + lifetime,
        });
        channel
    }

    fn lock(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unreachable(&self, error: &anyhow::Error) -> Error {
        let cause = error.root_cause().to_string();
        let advice = if cause.contains("UnknownIssuer") {
            "; set PADDOCK_TLS_CA to the authority that signed it"
        } else if cause.contains("frame with invalid size") {
            "; if it speaks TLS, use `https://`"
        } else {
            ""
        };
        let message = format!("cannot reach `{}`: {cause}{advice}", self.address);
        Error::new(Reason::Unavailable, message)
    }
}

/// Buffers a request's body, so that it can be sent more than once.
async fn read_whole(body: Body) -> paddock_api::Result<Bytes> {
    match Limited::new(body, MAX_REQUEST).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Error::too_large("request", MAX_REQUEST, "bytes"))
        }
        Err(_) => Err(Error::new(Reason::Unavailable, "the request was cut short")),
    }
}

fn is_timeout(error: &anyhow::Error) -> bool {
    let mut causes = error.chain();
    causes.any(|cause| cause.is::<tonic::TimeoutExpired>())
}

fn open(endpoint: Endpoint) -> transport::Channel {
    endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEP_ALIVE_INTERVAL)
        .connect_lazy()
}

/// Parses an address and reads the TLS files. It refuses to send tokens over a network unencrypted.
fn endpoint(address: &str, tls: &Tls) -> Result<Endpoint> {
    if address.starts_with("unix:") {
        return Ok(Endpoint::from_shared(address.to_owned())?);
    }
    let uri: http::Uri = address.parse()?;
    let authority = uri.authority().context("it has no host")?;
    let is_loopback = paddock_api::is_loopback(authority.host());
    let scheme = match uri.scheme_str() {
        Some(scheme) => scheme,
        None if is_loopback && tls.authority.is_none() => "http",
        None => "https",
    };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"))?;
    if scheme == "https" {
        return Ok(endpoint.tls_config(tls.client()?)?);
    }
    ensure!(
        scheme == "http",
        "it must begin with `https://`, `http://` or `unix:`"
    );
    ensure!(
        is_loopback || tls.allow_plaintext,
        "tokens would cross the network unencrypted: use `https://`, or pass --plaintext"
    );
    Ok(endpoint)
}

#[cfg(test)]
mod tests {
    use super::*;

    // Making an endpoint opens no connection.
    #[test]
    fn plain_text_is_only_for_loopback_unless_it_is_allowed() {
        let local = endpoint("127.0.0.1:7410", &Tls::default()).unwrap();
        assert_eq!(local.uri().scheme_str(), Some("http"));
        assert!(endpoint("http://paddock.invalid:7410", &Tls::default()).is_err());

        let behind_mesh = Tls {
            allow_plaintext: true,
            ..Tls::default()
        };
        assert!(endpoint("http://paddock.invalid:7410", &behind_mesh).is_ok());
        assert!(endpoint("ftp://paddock.invalid:7410", &behind_mesh).is_err());
    }
}
