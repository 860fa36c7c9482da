//! Opens a pod's connections to its runner.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::StreamExt;
use paddock_server::sockets::{Socket, Sockets};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs::default_provider},
};

use crate::wire::{ConnectionHeader, ConnectionKey, PodBootstrap, PodChannel, RUNNER_NAME};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Connects to the runner over TLS, and trusts only the runner's own certificate.
#[derive(Clone)]
pub struct RunnerDialer {
    runner: SocketAddr,
    connector: TlsConnector,
}

impl RunnerDialer {
    pub fn new(bootstrap: &PodBootstrap) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(hex::decode(&bootstrap.certificate)?.into())?;
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            runner: bootstrap.runner,
            connector: Arc::new(config).into(),
        })
    }

    /// Opens one connection on a channel.
    pub async fn dial(&self, key: ConnectionKey, channel: PodChannel) -> Result<Socket> {
        let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(self.runner)).await??;
        socket.set_nodelay(true)?;
        let mut socket = self
            .connector
            .connect(RUNNER_NAME.try_into()?, socket)
            .await?;
        ConnectionHeader { key, channel }.write(&mut socket).await?;
        Ok(Box::new(socket))
    }

    /// Forwards each of the agent's connections to the runner, on a connection of its own.
    pub async fn forward_all(self, mut incoming: Sockets, key: ConnectionKey, channel: PodChannel) {
        while let Some(mut local) = incoming.next().await {
            let dialer = self.clone();
            tokio::spawn(async move {
                if let Ok(mut remote) = dialer.dial(key, channel).await {
                    let _ = tokio::io::copy_bidirectional(&mut local, &mut remote).await;
                }
            });
        }
    }
}
