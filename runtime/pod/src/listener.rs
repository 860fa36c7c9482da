//! The runner's two ports for pods: the one that they must reach, and the canary, which they must
//! not.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use paddock_server::sockets::{self, Socket, Sockets};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs::default_provider},
    server::TlsStream,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::wire::{ConnectionHeader, ConnectionKey, PodBootstrap, PodChannel, RUNNER_NAME};

/// The most connections from one pod, so that it cannot keep the others out.
const MAX_CONNECTIONS_PER_POD: usize = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 64 << 10;

type KeyDigest = [u8; 32];

/// Accepts the connections of pods, and hands each to whoever issued its key.
pub struct PodListener {
    address: SocketAddr,
    canary: SocketAddr,
    certificate: Vec<u8>,
    /// The keys that are valid. They are found by digest, so that the time of a look-up reveals
    /// nothing about a key.
    keys: Mutex<HashMap<KeyDigest, KeyRoutes>>,
}

/// Where the connections that are opened with one key go.
#[derive(Clone)]
struct KeyRoutes {
    channels: HashMap<PodChannel, mpsc::Sender<Socket>>,
    revoked: CancellationToken,
}

/// A valid key. Dropping it revokes the key, and closes every connection that was opened with it.
pub struct IssuedKey {
    pub key: ConnectionKey,
    listener: Arc<PodListener>,
    _revoke: DropGuard,
}

impl Drop for IssuedKey {
    fn drop(&mut self) {
        self.listener.keys().remove(&digest(&self.key));
    }
}

impl PodListener {
    /// Listens on `address`, and for the canary on the next port.
    pub async fn start(address: SocketAddr) -> Result<Arc<Self>> {
        let canary = SocketAddr::new(address.ip(), address.port().wrapping_add(1));
        let main_port = bind(address).await?;
        let canary_port = bind(canary).await?;
        let identity = rcgen::generate_simple_self_signed([RUNNER_NAME.to_owned()])?;
        let certificate = identity.cert.der();
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone()], identity.signing_key.into())?;
        let listener = Arc::new(Self {
            address,
            canary,
            certificate: certificate.to_vec(),
            keys: Mutex::default(),
        });
        tokio::spawn(accept_and_close(canary_port));
        tokio::spawn(listener.clone().serve(main_port, Arc::new(config).into()));
        Ok(listener)
    }

    /// What a pod needs in order to connect with this ticket.
    pub fn bootstrap(&self, ticket: ConnectionKey) -> PodBootstrap {
        PodBootstrap {
            runner: self.address,
            canary: self.canary,
            certificate: hex::encode(&self.certificate),
            ticket,
        }
    }

    /// Whether the canary accepts connections. If not, a pod's failure to reach it proves nothing.
    pub async fn is_canary_alive(&self) -> bool {
        let connection = timeout(HANDSHAKE_TIMEOUT, TcpStream::connect(self.canary)).await;
        matches!(connection, Ok(Ok(_)))
    }

    /// Makes a key that opens `channels`. Returns it, with the incoming connections of each
    /// channel.
    pub fn issue_key<const N: usize>(
        self: &Arc<Self>,
        channels: [PodChannel; N],
    ) -> Result<(IssuedKey, [Sockets; N])> {
        let key = paddock_keys::random()?;
        let mut routes = KeyRoutes {
            channels: HashMap::new(),
            revoked: CancellationToken::new(),
        };
        let incoming = channels.map(|channel| {
            let (sender, mut receiver) = mpsc::channel(1);
            routes.channels.insert(channel, sender);
            futures_util::stream::poll_fn(move |task| receiver.poll_recv(task)).boxed()
        });
        let issued = IssuedKey {
            key,
            listener: self.clone(),
            _revoke: routes.revoked.clone().drop_guard(),
        };
        self.keys().insert(digest(&key), routes);
        Ok((issued, incoming))
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<KeyDigest, KeyRoutes>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(self: Arc<Self>, port: TcpListener, acceptor: TlsAcceptor) {
        let mut slots_by_pod = HashMap::<IpAddr, Arc<Semaphore>>::new();
        loop {
            let Ok((socket, peer)) = port.accept().await else {
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            // Each open connection holds a reference, so this forgets the pods that have none.
            slots_by_pod.retain(|_, slots| Arc::strong_count(slots) > 1);
            let slots = slots_by_pod
                .entry(peer.ip())
                .or_insert_with(|| Semaphore::new(MAX_CONNECTIONS_PER_POD).into());
            let Ok(slot) = slots.clone().try_acquire_owned() else {
                continue;
            };
            let listener = self.clone();
            let acceptor = acceptor.clone();
            tokio::spawn(async move {
                listener.handle_connection(socket, acceptor).await;
                drop(slot);
            });
        }
    }

    /// Forwards one connection until it ends or its key is revoked. One with no valid key is
    /// closed.
    async fn handle_connection(&self, socket: TcpStream, acceptor: TlsAcceptor) {
        let handshake = timeout(HANDSHAKE_TIMEOUT, handshake(socket, acceptor));
        let Ok(Ok((header, socket))) = handshake.await else {
            return;
        };
        let Some(KeyRoutes {
            mut channels,
            revoked,
        }) = self.use_key(&header)
        else {
            return;
        };
        let Some(destination) = channels.remove(&header.channel) else {
            return;
        };
        // Holding the other channels' senders would keep their streams from ending.
        drop(channels);
        revoked
            .run_until_cancelled(forward(socket, &destination))
            .await;
    }

    /// Looks a key up. A key that opens the control channel works only once.
    fn use_key(&self, header: &ConnectionHeader) -> Option<KeyRoutes> {
        let digest = digest(&header.key);
        if header.channel == PodChannel::Control {
            self.keys().remove(&digest)
        } else {
            self.keys().get(&digest).cloned()
        }
    }
}

fn digest(key: &ConnectionKey) -> KeyDigest {
    paddock_keys::digest(&[key])
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))
}

async fn accept_and_close(port: TcpListener) {
    let mut connections = sockets::of_tcp(port);
    while connections.next().await.is_some() {}
}

async fn handshake(
    socket: TcpStream,
    acceptor: TlsAcceptor,
) -> Result<(ConnectionHeader, TlsStream<TcpStream>)> {
    socket.set_nodelay(true)?;
    let mut socket = acceptor.accept(socket).await?;
    let header = ConnectionHeader::read(&mut socket).await?;
    Ok((header, socket))
}

/// Hands over one end of a pipe, and not the socket itself, so that revoking the key can close it.
async fn forward(mut socket: TlsStream<TcpStream>, destination: &mpsc::Sender<Socket>) {
    let (mut near_end, far_end) = tokio::io::duplex(BUFFER_BYTES);
    if destination.send(Box::new(far_end)).await.is_ok() {
        let _ = tokio::io::copy_bidirectional(&mut socket, &mut near_end).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::dialer::RunnerDialer;

    const GREETING: u8 = 7;

    async fn start_on_free_ports() -> Arc<PodListener> {
        loop {
            let probe = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
            let free = probe.local_addr().unwrap();
            drop(probe);
            if let Ok(listener) = PodListener::start(free).await {
                return listener;
            }
        }
    }

    async fn is_closed(mut socket: Socket) -> bool {
        !matches!(socket.read_u8().await, Ok(GREETING))
    }

    #[tokio::test]
    async fn a_ticket_opens_one_connection_and_a_key_only_its_own_channels_until_it_is_dropped() {
        let listener = start_on_free_ports().await;
        let dialer = RunnerDialer::new(&listener.bootstrap(ConnectionKey::default())).unwrap();
        let (ticket, [mut controls]) = listener.issue_key([PodChannel::Control]).unwrap();
        let (issued, [mut api]) = listener.issue_key([PodChannel::Api]).unwrap();

        for (key, channel, incoming) in [
            (ticket.key, PodChannel::Control, &mut controls),
            (issued.key, PodChannel::Api, &mut api),
        ] {
            let socket = dialer.dial(key, channel).await.unwrap();
            let mut accepted = incoming.next().await.unwrap();
            accepted.write_u8(GREETING).await.unwrap();
            assert!(!is_closed(socket).await);
        }
        for (key, channel) in [
            (ticket.key, PodChannel::Control),
            (issued.key, PodChannel::Proxy),
            (ConnectionKey::default(), PodChannel::Api),
        ] {
            assert!(is_closed(dialer.dial(key, channel).await.unwrap()).await);
        }

        let open = dialer.dial(issued.key, PodChannel::Api).await.unwrap();
        let _accepted = api.next().await;
        drop(issued);
        assert!(is_closed(open).await);
        assert!(listener.is_canary_alive().await);
    }
}
