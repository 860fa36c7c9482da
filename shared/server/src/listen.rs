//! Offers a channel on a socket, with health, reflection and a shutdown that ends by a deadline.

use std::{collections::BTreeSet, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use paddock_api::{Channel, DESCRIPTORS, METHODS, Method, Room};
use tokio::{
    net::{TcpListener, UnixListener},
    signal::unix::{SignalKind, signal},
};
use tokio_stream::wrappers::UnixListenerStream;
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tonic_health::ServingStatus;
use tower::ServiceExt;

use crate::Tls;

/// How long calls in flight have to finish once shutdown begins.
const DRAIN: Duration = Duration::from_secs(10);
const MAX_STREAMS_PER_CONNECTION: u32 = 1_024;
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub struct Listener {
    socket: Socket,
    server: Server,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

fn server() -> Server {
    Server::builder()
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(KEEP_ALIVE))
}

impl Listener {
    pub async fn tcp(address: SocketAddr, tls: &Tls) -> Result<Self> {
        let server = match tls.server()? {
            Some(config) => server().tls_config(config).context("cannot use the TLS certificate and key")?,
            None => {
                let advice = "give --tls-cert and --tls-key, or --plaintext if a mesh encrypts for you";
                ensure!(
                    address.ip().is_loopback() || tls.allow_plaintext,
                    "{address} is not loopback: {advice}"
                );
                server()
            }
        };
        let socket =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { socket: Socket::Tcp(socket), server })
    }

    pub fn unix(socket: UnixListener) -> Self {
        Self { socket: Socket::Unix(socket), server: server() }
    }

    /// The TCP address, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> Option<SocketAddr> {
        match &self.socket {
            Socket::Tcp(socket) => socket.local_addr().ok(),
            Socket::Unix(_) => None,
        }
    }

    /// Serves `api`, which answers for `rooms`, until `stop`. Then it turns unready and drains.
    pub async fn serve(self, api: Channel, rooms: &[Room], stop: CancellationToken) -> Result<()> {
        let is_hosted =
            |method: &&Method| Room::of_path(method.path).is_some_and(|room| rooms.contains(&room));
        let services: BTreeSet<_> = METHODS.iter().filter(is_hosted).map(|method| method.names().0).collect();
        let (health, health_service) = tonic_health::server::health_reporter();
        let report = async |status| {
            for name in services.iter().chain([&""]) {
                health.set_service_status(name, status).await;
            }
        };
        report(ServingStatus::Serving).await;

        let reflection = || {
            let descriptors =
                [DESCRIPTORS, tonic_health::pb::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET];
            let builder = descriptors
                .into_iter()
                .fold(tonic_reflection::server::Builder::configure(), |builder, set| {
                    builder.register_encoded_file_descriptor_set(set)
                });
            services
                .iter()
                .chain([&"grpc.health.v1.Health"])
                .fold(builder, |builder, name| builder.with_service_name(*name))
        };
        let open = Routes::new(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let all = Channel::new(move |request| {
            let (open, api) = (open.clone(), api.clone());
            async move {
                if request.uri().path().starts_with("/grpc.") {
                    let Ok(response) = open.oneshot(request).await;
                    return Ok(response);
                }
                Ok(api.send(request).await)
            }
        });

        let stopping = async {
            stop.cancelled().await;
            report(ServingStatus::NotServing).await;
        };
        let serving = async {
            match self.socket {
                Socket::Tcp(socket) => {
                    let incoming = TcpIncoming::from(socket).with_nodelay(Some(true));
                    self.server.serve_with_incoming_shutdown(all, incoming, stopping).await
                }
                Socket::Unix(socket) => {
                    self.server
                        .serve_with_incoming_shutdown(all, UnixListenerStream::new(socket), stopping)
                        .await
                }
            }
        };
        // A silent client would hold a graceful shutdown open for ever.
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            served = serving => Ok(served?),
            () = overdue => Ok(()),
        }
    }
}

/// A token that is cancelled by Ctrl-C, SIGTERM or a closed terminal.
pub fn shutdown_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
