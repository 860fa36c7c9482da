//! The runner's two ports for pods: the one that they must reach, and the canary, which they must not.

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
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::wire::{Channel, Hello, Key, RUNNER};

/// Of one pod, so that it cannot keep the others out.
const MAX_CONNECTIONS: usize = 512;
const HELLO_WITHIN: Duration = Duration::from_secs(10);
const BUFFER: usize = 64 << 10;

pub struct Hub {
    pub address: SocketAddr,
    pub canary: SocketAddr,
    pub certificate: Vec<u8>,
    /// By the digest of a key, so that a look-up's time tells nothing of one.
    guests: Mutex<HashMap<Key, Guest>>,
}

#[derive(Clone)]
struct Guest {
    channels: Vec<(Channel, mpsc::Sender<Socket>)>,
    gone: CancellationToken,
}

/// Dropping it voids the key, and cuts all that was opened with it.
pub struct Pass {
    pub key: Key,
    hub: Arc<Hub>,
    _gone: DropGuard,
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.hub
            .guests()
            .remove(&paddock_keys::digest(&[&self.key]));
    }
}

impl Hub {
    /// The canary has the next port.
    pub async fn start(address: SocketAddr) -> Result<Arc<Self>> {
        let canary = SocketAddr::new(address.ip(), address.port().wrapping_add(1));
        let bind = async |address| {
            TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))
        };
        let listener = bind(address).await?;
        let canary_listener = bind(canary).await?;
        let own = rcgen::generate_simple_self_signed([RUNNER.to_owned()])?;
        let config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())?;
        let hub = Arc::new(Self {
            address,
            canary,
            certificate: own.cert.der().to_vec(),
            guests: Mutex::default(),
        });
        tokio::spawn(sockets::of_tcp(canary_listener).count());
        tokio::spawn(hub.clone().serve(listener, Arc::new(config).into()));
        Ok(hub)
    }

    fn guests(&self) -> MutexGuard<'_, HashMap<Key, Guest>> {
        self.guests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn is_canary_alive(&self) -> bool {
        matches!(
            timeout(HELLO_WITHIN, TcpStream::connect(self.canary)).await,
            Ok(Ok(_))
        )
    }

    /// A new key, and the connections that are opened with it on each of `channels`.
    pub fn expect<const N: usize>(
        self: &Arc<Self>,
        channels: [Channel; N],
    ) -> Result<(Pass, [Sockets; N])> {
        let key = paddock_keys::random()?;
        let mut guest = Guest {
            channels: Vec::new(),
            gone: CancellationToken::new(),
        };
        let arrivals = channels.map(|channel| {
            let (sender, mut receiver) = mpsc::channel(1);
            guest.channels.push((channel, sender));
            futures_util::stream::poll_fn(move |task| receiver.poll_recv(task)).boxed()
        });
        let pass = Pass {
            key,
            hub: self.clone(),
            _gone: guest.gone.clone().drop_guard(),
        };
        self.guests().insert(paddock_keys::digest(&[&key]), guest);
        Ok((pass, arrivals))
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, acceptor: TlsAcceptor) {
        let mut peers = HashMap::<IpAddr, Arc<Semaphore>>::new();
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            peers.retain(|_, turns| Arc::strong_count(turns) > 1);
            let turns = peers
                .entry(peer.ip())
                .or_insert_with(|| Semaphore::new(MAX_CONNECTIONS).into());
            let (Ok(turn), hub, acceptor) = (
                turns.clone().try_acquire_owned(),
                self.clone(),
                acceptor.clone(),
            ) else {
                continue;
            };
            tokio::spawn(async move { (hub.admit(socket, acceptor).await, drop(turn)) });
        }
    }

    async fn admit(&self, socket: TcpStream, acceptor: TlsAcceptor) -> Option<()> {
        let greet = async {
            socket.set_nodelay(true)?;
            let mut socket = acceptor.accept(socket).await?;
            Hello::read(&mut socket).await.map(|hello| (hello, socket))
        };
        let (Hello(key, channel), mut socket) = timeout(HELLO_WITHIN, greet).await.ok()?.ok()?;
        let digest = paddock_keys::digest(&[&key]);
        let guest = if channel == Channel::Control {
            self.guests().remove(&digest)
        } else {
            self.guests().get(&digest).cloned()
        }?;
        let sender = guest
            .channels
            .into_iter()
            .find(|(expected, _)| *expected == channel)?
            .1;
        let carry = async {
            let (mut ours, theirs) = tokio::io::duplex(BUFFER);
            sender.send(Box::new(theirs)).await.ok()?;
            tokio::io::copy_bidirectional(&mut socket, &mut ours)
                .await
                .ok()
                .map(drop)
        };
        guest.gone.run_until_cancelled(carry).await?
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::{inside::Dialler, wire::Invitation};

    #[tokio::test]
    async fn a_ticket_opens_one_connection_and_a_key_only_its_own_channels_while_its_pass_lives() {
        let hub = loop {
            let free = std::net::TcpListener::bind("127.0.0.1:0")
                .and_then(|socket| socket.local_addr())
                .unwrap();
            if let Ok(hub) = Hub::start(free).await {
                break hub;
            }
        };
        let invitation = Invitation {
            runner: hub.address,
            canary: hub.canary,
            certificate: hex::encode(&hub.certificate),
            ticket: Key::default(),
        };
        let dialler = Dialler::new(&invitation).unwrap();
        let is_cut = async |mut socket: Socket| !matches!(socket.read_u8().await, Ok(7));
        let (ticket, [mut controls]) = hub.expect([Channel::Control]).unwrap();
        let (pass, [mut doors]) = hub.expect([Channel::Door]).unwrap();

        for (key, channel, arrivals) in [
            (ticket.key, Channel::Control, &mut controls),
            (pass.key, Channel::Door, &mut doors),
        ] {
            let socket = dialler.dial(key, channel).await.unwrap();
            arrivals.next().await.unwrap().write_u8(7).await.unwrap();
            assert!(!is_cut(socket).await);
        }
        for (key, channel) in [
            (ticket.key, Channel::Control),
            (pass.key, Channel::Proxy),
            (Key::default(), Channel::Door),
        ] {
            assert!(is_cut(dialler.dial(key, channel).await.unwrap()).await);
        }
        let open = dialler.dial(pass.key, Channel::Door).await.unwrap();
        let _held = doors.next().await;
        drop(pass);
        assert!(is_cut(open).await && hub.is_canary_alive().await);
    }
}
