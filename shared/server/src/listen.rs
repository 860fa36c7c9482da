//! Offers a channel on a socket, with health, reflection and a shutdown that ends by a deadline.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, StreamExt};
use http_body_util::Limited;
use paddock_api::{Channel, DESCRIPTORS, Error, METHODS, Method, ServiceName};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tonic::{body::Body, service::Routes, transport::Server};
use tonic_health::ServingStatus;
use tonic_reflection::server::Builder;
use tower::ServiceExt;

use crate::{
    Tls,
    admission::{self, Callers, RefusalHook},
    connection::{self, WatchedSocket},
    quota::CallerId,
    sockets::{self, Sockets},
};

/// How long calls in flight have to finish once shutdown begins.
const DRAIN: Duration = Duration::from_secs(10);
const MAX_STREAMS_PER_CONNECTION: u32 = 1_024;
const KEEP_ALIVE: Duration = Duration::from_secs(30);
/// All that one call may send to health or reflection, which take no credential.
const MAX_OPEN_REQUEST: usize = 64 << 10;

pub struct Listener {
    sockets: Sockets,
    address: Option<SocketAddr>,
    server: Server,
    callers: Callers,
    on_refusal: Option<RefusalHook>,
}

impl Listener {
    /// For sockets that all come from one caller, such as a sandbox.
    pub fn new(sockets: Sockets) -> Self {
        let server = Server::builder()
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEP_ALIVE));
        Self {
            sockets,
            address: None,
            server,
            callers: Callers::Only(CallerId(fastrand::u64(..))),
            on_refusal: None,
        }
    }

    /// Awaits `hook` for each call that the listener itself fails, as when a request is too large.
    pub fn on_refusal<F>(self, hook: impl Fn(Error) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self {
            on_refusal: Some(Arc::new(move |error| hook(error).boxed())),
            ..self
        }
    }

    /// After `max_age`, a client is asked to make its next calls on a new connection.
    pub async fn tcp(address: SocketAddr, tls: &Tls, max_age: Duration) -> Result<Self> {
        let advice = "give --tls-cert and --tls-key, or --plaintext if a mesh encrypts for you";
        ensure!(
            tls.identity.is_some() || address.ip().is_loopback() || tls.allow_plaintext,
            "{address} is not loopback: {advice}"
        );
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let address = socket.local_addr().ok();
        let plain = sockets::of_tcp(socket);
        let listener = Self::new(if tls.identity.is_some() {
            tls.secure(plain)?
        } else {
            plain
        });
        // With a grace period too, tonic would cut the connection at its end, and never ask first.
        let server = listener.server.max_connection_age(max_age);
        Ok(Self {
            address,
            server,
            callers: Callers::EachToken,
            ..listener
        })
    }

    /// The TCP address, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Serves `api`, which answers for `rooms`, until `stop`. Then it turns unready and drains.
    pub async fn serve(
        self,
        api: Channel,
        rooms: &[ServiceName],
        stop: CancellationToken,
    ) -> Result<()> {
        let is_hosted = |method: &&Method| {
            ServiceName::of_path(method.path).is_some_and(|room| rooms.contains(&room))
        };
        let services: BTreeSet<_> = METHODS
            .iter()
            .filter(is_hosted)
            .map(|method| method.names().0)
            .collect();
        let (health, health_service) = tonic_health::server::health_reporter();
        let report = async |status| {
            for name in services.iter().chain([&""]) {
                health.set_service_status(name, status).await;
            }
        };
        report(ServingStatus::Serving).await;

        let checks = Routes::new(health_service);
        let names = services.clone();
        let reflection = Arc::new(LazyLock::new(move || {
            reflection(&names).map_err(Error::internal)
        }));
        let callers = self.callers;
        let on_refusal = self.on_refusal.clone();
        let all = Channel::new(move |request| {
            let open = match request.uri().path() {
                path if path.starts_with("/grpc.reflection.") => (**reflection).clone(),
                path if path.starts_with("/grpc.") => Ok(checks.clone()),
                _ => {
                    return admission::admit(api.clone(), callers, on_refusal.clone(), request)
                        .left_future();
                }
            };
            async move {
                let connection = admission::connection_of(&request)?;
                let request = request.map(|body| Body::new(Limited::new(body, MAX_OPEN_REQUEST)));
                let Ok(response) = open?.oneshot(request).await;
                Ok(response.map(|body| admission::watch_body(body, connection)))
            }
            .right_future()
        });
        let stopping = async {
            stop.cancelled().await;
            report(ServingStatus::NotServing).await;
        };
        self.until(all, stopping, &stop).await
    }

    /// Serves web pages, over HTTP/1 too, until `stop`.
    pub async fn serve_pages(self, pages: Channel, stop: CancellationToken) -> Result<()> {
        let watched = Channel::new(move |request| {
            let connection = admission::connection_of(&request);
            let response = pages.send(request);
            async move {
                let connection = connection?;
                Ok(response
                    .await
                    .map(|body| admission::watch_body(body, connection)))
            }
        });
        Self {
            server: self.server.accept_http1(true),
            ..self
        }
        .until(watched, stop.cancelled(), &stop)
        .await
    }

    async fn until(
        self,
        all: Channel,
        stopping: impl Future<Output = ()>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let sockets = self
            .sockets
            .map(|socket| std::io::Result::Ok(WatchedSocket::new(socket)));
        let serving = self
            .server
            .serve_with_incoming_shutdown(all, sockets, stopping);
        // A silent client would hold a graceful shutdown open for ever.
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            served = serving => Ok(served?),
            () = overdue => Ok(()),
            never = connection::close_overdue() => match never {},
        }
    }
}

/// It takes megabytes, so it is made when it is first asked for.
fn reflection(services: &BTreeSet<&str>) -> Result<Routes> {
    let builder = || {
        let descriptors = [
            DESCRIPTORS,
            tonic_health::pb::FILE_DESCRIPTOR_SET,
            tonic_types::pb::FILE_DESCRIPTOR_SET,
        ];
        let builder = descriptors.into_iter().fold(
            Builder::configure(),
            Builder::register_encoded_file_descriptor_set,
        );
        services
            .iter()
            .chain([&"grpc.health.v1.Health"])
            .fold(builder, |builder, name| builder.with_service_name(*name))
    };
    Ok(Routes::new(builder().build_v1()?).add_service(builder().build_v1alpha()?))
}

/// A token that is cancelled by Ctrl-C, SIGTERM or a closed terminal.
pub fn shutdown_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
