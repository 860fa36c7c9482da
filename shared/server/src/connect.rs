//! Reaches a service in another process.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use paddock_api::{Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method};
use paddock_trust::Reason;
use tonic::{
    body::Body,
    transport::{self, Endpoint},
};
use tower::ServiceExt;

use crate::{Tls, retry, stack::MAX_DEADLINE, trace};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// A Kubernetes Service spreads connections, not calls. So calls are spread over this many.
const BALANCED: usize = 8;
/// After this, up to twice this, new calls take a new connection, which may lead to a new replica.
const LIFETIME: Duration = Duration::from_secs(15);
/// What a server may send on a stream before any of it is read here.
const STREAM_WINDOW: u32 = 64 << 10;
const MAY_HAVE_HAPPENED: &str =
    "the call may have taken effect: look before you repeat it, unless it has a request id";

struct Pool {
    address: String,
    tls: Tls,
    state: Mutex<State>,
}

struct State {
    endpoint: Endpoint,
    /// Each connection, and when it is replaced.
    slots: Vec<Option<(transport::Channel, Instant)>>,
    turn: usize,
}

/// `address` is `https://host:port`, `http://host:port` or `unix:PATH`. With no scheme, loopback is plain
/// text and any other host is TLS. The connection is made at the first call, and again when it is lost.
pub fn connect(address: &str, tls: &Tls) -> Result<Channel> {
    pooled(address, tls, 1)
}

/// For a process that lives long, and an address that may stand for many replicas.
pub fn connect_balanced(address: &str, tls: &Tls) -> Result<Channel> {
    pooled(address, tls, BALANCED)
}

fn pooled(address: &str, tls: &Tls, size: usize) -> Result<Channel> {
    let endpoint = endpoint(address, tls)
        .with_context(|| format!("cannot use the server address `{address}`"))?;
    let state = Mutex::new(State {
        endpoint,
        slots: vec![None; size],
        turn: 0,
    });
    let pool = Arc::new(Pool {
        address: address.into(),
        tls: tls.clone(),
        state,
    });
    Ok(Channel::new(move |mut request| {
        trace::propagate(&mut request);
        let pool = pool.clone();
        async move {
            let answered =
                tokio::time::timeout(MAX_DEADLINE + CONNECT_TIMEOUT, pool.send(request)).await;
            answered.map_err(|_| Error::plain(Reason::DeadlineExceeded))?
        }
    }))
}

impl Pool {
    /// A connection that is replaced lasts until its calls have ended.
    fn take(&self, must_be_new: bool) -> transport::Channel {
        let State {
            endpoint: current,
            slots,
            turn,
        } = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        // In runs of a few calls, so that a busy connection still writes them in batches.
        *turn = turn.wrapping_add(1);
        let place = *turn / 16 % slots.len();
        match &slots[place] {
            Some((connection, until)) if !must_be_new && Instant::now() < *until => {
                return connection.clone();
            }
            // The certificates may have been renewed. If they are half way there, the old ones still do.
            Some(_) => endpoint(&self.address, &self.tls)
                .into_iter()
                .for_each(|new| *current = new),
            None => {}
        }
        let connection = open(current.clone());
        slots[place]
            .insert((
                connection,
                Instant::now() + LIFETIME.mul_f32(1.0 + fastrand::f32()),
            ))
            .0
            .clone()
    }

    /// A stream has a connection to itself. If its reader stalled on a shared one, so would every other call there.
    fn connection_for(&self, method: Option<&Method>, must_be_new: bool) -> transport::Channel {
        if !method.is_some_and(|method| method.is_streaming) {
            return self.take(must_be_new);
        }
        let last_good = || {
            self.state
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .endpoint
                .clone()
        };
        let endpoint = endpoint(&self.address, &self.tls).unwrap_or_else(|_| last_good());
        open(endpoint.initial_stream_window_size(STREAM_WINDOW))
    }

    async fn send(&self, request: HttpRequest) -> paddock_api::Result<HttpResponse> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST)
            .collect()
            .await
            .map_err(|error| match error.is::<LengthLimitError>() {
                true => Error::too_large("request", MAX_REQUEST, "bytes"),
                false => Error::new(Reason::Unavailable, "the request was cut short"),
            })?;
        let body = body.to_bytes();
        let began = Instant::now();
        let mut pauses = retry::PAUSES.into_iter();
        let method = Method::find(head.uri.path());
        let mut connection = self.connection_for(method, false);
        loop {
            let error = match connection
                .oneshot(HttpRequest::from_parts(
                    head.clone(),
                    Body::new(Full::new(body.clone())),
                ))
                .await
            {
                Ok(response) => return Ok(response),
                Err(error) => anyhow::Error::new(error),
            };
            if error
                .chain()
                .any(|cause| cause.is::<tonic::TimeoutExpired>())
            {
                return Err(Error::plain(Reason::DeadlineExceeded));
            }
            let is_safe = retry::is_safe(method, &error);
            let Some(pause) = pauses
                .next()
                .filter(|_| is_safe && began.elapsed() < CONNECT_TIMEOUT * 2)
            else {
                let cause = advised(error.root_cause().to_string());
                let error = Error::new(
                    Reason::Unavailable,
                    format!("cannot reach `{}`: {cause}", self.address),
                );
                return Err(if is_safe {
                    error
                } else {
                    error.next(MAY_HAVE_HAPPENED)
                });
            };
            metrics::counter!("paddock_rpc_retries_total").increment(1);
            tokio::time::sleep(pause).await;
            connection = self.connection_for(method, true);
        }
    }
}

fn open(endpoint: Endpoint) -> transport::Channel {
    endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .connect_lazy()
}

fn endpoint(address: &str, tls: &Tls) -> Result<Endpoint> {
    if address.starts_with("unix:") {
        return Ok(Endpoint::from_shared(address.to_owned())?);
    }
    let uri: http::Uri = address.parse()?;
    let authority = uri.authority().context("it has no host")?;
    let local = paddock_api::is_loopback(authority.host());
    let scheme = uri
        .scheme_str()
        .unwrap_or(if local && tls.authority.is_none() {
            "http"
        } else {
            "https"
        });
    let endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"))?;
    if scheme == "https" {
        return Ok(endpoint.tls_config(tls.client()?)?);
    }
    ensure!(
        scheme == "http",
        "it must begin with `https://`, `http://` or `unix:`"
    );
    ensure!(
        local || tls.allow_plaintext,
        "tokens would cross the network unencrypted: use `https://`, or pass --plaintext"
    );
    Ok(endpoint)
}

fn advised(cause: String) -> String {
    match cause {
        _ if cause.contains("UnknownIssuer") => {
            format!("{cause}; set PADDOCK_TLS_CA to the authority that signed it")
        }
        _ if cause.contains("frame with invalid size") => {
            format!("{cause}; if it speaks TLS, use `https://`")
        }
        _ => cause,
    }
}
