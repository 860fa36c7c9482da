//! The server side: offers a channel on a socket, with health checks, reflection and a graceful
//! shutdown.

use std::{
    collections::BTreeSet,
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, StreamExt};
use http_body_util::Limited;
use paddock_api::{Channel, DESCRIPTORS, Error, HttpRequest, HttpResponse, METHODS, ServiceName};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tonic::{body::Body, service::Routes, transport::Server};
use tonic_health::{ServingStatus, server::HealthReporter};
use tonic_reflection::server::Builder;
use tower::ServiceExt;

use crate::{
    Tls,
    admission::{self, Callers, RefusalHook},
    connection::{self, TrackedSocket},
    memory::CallerId,
    sockets::{self, Sockets},
};

/// How long calls in flight have to finish once shutdown begins.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STREAMS_PER_CONNECTION: u32 = 1_024;
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(30);
/// The most that one call may send to the health and reflection services, which need no credential.
const MAX_ANONYMOUS_REQUEST: usize = 64 << 10;

/// A source of connections that is ready to be served.
pub struct Listener {
    sockets: Sockets,
    address: Option<SocketAddr>,
    server: Server,
    callers: Callers,
    on_refusal: Option<RefusalHook>,
}

impl Listener {
    /// Listens on sockets that all come from one caller, such as a sandbox.
    pub fn new(sockets: Sockets) -> Self {
        let server = Server::builder()
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEP_ALIVE_INTERVAL));
        Self {
            sockets,
            address: None,
            server,
            callers: Callers::Only(CallerId(fastrand::u64(..))),
            on_refusal: None,
        }
    }

    /// Listens on a TCP port. After `max_age`, a client is asked to use a new connection.
    pub async fn tcp(address: SocketAddr, tls: &Tls, max_age: Duration) -> Result<Self> {
        ensure!(
            tls.identity.is_some() || address.ip().is_loopback() || tls.allow_plaintext,
            "{address} is not loopback: \
             give --tls-cert and --tls-key, or --plaintext if a mesh encrypts for you"
        );
        let port = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        let bound_address = port.local_addr().ok();
        let mut sockets = sockets::of_tcp(port);
        if tls.identity.is_some() {
            sockets = tls.secure(sockets)?;
        }
        let mut listener = Self::new(sockets);
        listener.address = bound_address;
        listener.callers = Callers::EachToken;
        // No grace period is set: with one, tonic would cut the connection without asking first.
        listener.server = listener.server.max_connection_age(max_age);
        Ok(listener)
    }

    /// Sets a hook that is awaited whenever the listener itself fails a call, as it does for a
    /// request that is too large.
    pub fn on_refusal<F>(mut self, hook: impl Fn(Error) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.on_refusal = Some(Arc::new(move |error| hook(error).boxed()));
        self
    }

    /// Returns the TCP address, with the port that was chosen if port 0 was asked for.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Serves `api`, which answers for `services`, until `stop`. Then it reports that it is not
    /// serving, and lets the calls in flight finish.
    pub async fn serve(
        self,
        api: Channel,
        services: &[ServiceName],
        stop: CancellationToken,
    ) -> Result<()> {
        let grpc_services = grpc_service_names(services);
        let (health, health_service) = tonic_health::server::health_reporter();
        report_health(&health, &grpc_services, ServingStatus::Serving).await;
        let standard = Arc::new(StandardServices {
            grpc_services: grpc_services.clone(),
            health: Routes::new(health_service),
            reflection: OnceLock::new(),
        });

        let callers = self.callers;
        let on_refusal = self.on_refusal.clone();
        let handler = Channel::new(move |request| {
            if request.uri().path().starts_with("/grpc.") {
                standard.clone().handle(request).left_future()
            } else {
                admission::admit(api.clone(), callers, on_refusal.clone(), request).right_future()
            }
        });
        let shutdown = async {
            stop.cancelled().await;
            report_health(&health, &grpc_services, ServingStatus::NotServing).await;
        };
        self.run(handler, shutdown, &stop).await
    }

    /// Serves web pages, over HTTP/1 as well as HTTP/2, until `stop`.
    pub async fn serve_pages(mut self, pages: Channel, stop: CancellationToken) -> Result<()> {
        let handler = Channel::new(move |request| {
            let connection = admission::connection_of(&request);
            let responding = pages.send(request);
            async move {
                let connection = connection?;
                let response = responding.await;
                Ok(response.map(|body| admission::track_body(body, connection)))
            }
        });
        self.server = self.server.accept_http1(true);
        self.run(handler, stop.cancelled(), &stop).await
    }

    /// Accepts connections until `shutdown` completes. It returns when they have all closed, or at
    /// the latest [`DRAIN_TIMEOUT`] after `stop`.
    async fn run(
        self,
        handler: Channel,
        shutdown: impl Future<Output = ()>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let sockets = self.sockets.map(TrackedSocket::new).map(io::Result::Ok);
        let serving = self
            .server
            .serve_with_incoming_shutdown(handler, sockets, shutdown);
        // Without this, a silent client could hold a graceful shutdown open for ever.
        let drain_timeout = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            result = serving => Ok(result?),
            () = drain_timeout => Ok(()),
            never = connection::keep_closing_overdue() => match never {},
        }
    }
}

/// Returns the full names of the gRPC services that `services` implement.
fn grpc_service_names(services: &[ServiceName]) -> BTreeSet<&'static str> {
    let mut names = BTreeSet::new();
    for method in METHODS.iter() {
        if ServiceName::of_path(method.path).is_some_and(|owner| services.contains(&owner)) {
            let (grpc_service, _method) = method.names();
            names.insert(grpc_service);
        }
    }
    names
}

async fn report_health(health: &HealthReporter, names: &BTreeSet<&str>, status: ServingStatus) {
    for name in names {
        health.set_service_status(name, status).await;
    }
    // The empty name stands for the server as a whole.
    health.set_service_status("", status).await;
}

/// gRPC's own health and reflection services, which anyone may call.
struct StandardServices {
    grpc_services: BTreeSet<&'static str>,
    health: Routes,
    /// This takes megabytes, so it is built only when it is first asked for.
    reflection: OnceLock<paddock_api::Result<Routes>>,
}

impl StandardServices {
    async fn handle(self: Arc<Self>, request: HttpRequest) -> paddock_api::Result<HttpResponse> {
        let connection = admission::connection_of(&request)?;
        let routes = if request.uri().path().starts_with("/grpc.reflection.") {
            let build = || self.build_reflection().map_err(Error::internal);
            self.reflection.get_or_init(build).clone()?
        } else {
            self.health.clone()
        };
        let request = request.map(|body| Body::new(Limited::new(body, MAX_ANONYMOUS_REQUEST)));
        let Ok(response) = routes.oneshot(request).await;
        Ok(response.map(|body| admission::track_body(body, connection)))
    }

    fn build_reflection(&self) -> Result<Routes> {
        let v1 = self.reflection_builder().build_v1()?;
        let v1alpha = self.reflection_builder().build_v1alpha()?;
        Ok(Routes::new(v1).add_service(v1alpha))
    }

    fn reflection_builder(&self) -> Builder<'static> {
        let mut builder = Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET);
        for name in &self.grpc_services {
            builder = builder.with_service_name(*name);
        }
        builder.with_service_name("grpc.health.v1.Health")
    }
}

/// Returns a token that is cancelled by Ctrl-C, SIGTERM or a closed terminal.
pub fn shutdown_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ];
    for kind in kinds {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
