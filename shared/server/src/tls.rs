//! TLS for servers and clients.
//!
//! Credentials are bearer tokens, so they cross a network unencrypted only if the operator asks for
//! that. The files are read again as new connections are made, so a renewed certificate needs no
//! restart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    },
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::sockets::{Socket, Sockets};

/// A server reads its TLS files again at most this often.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONCURRENT_HANDSHAKES: usize = 4_096;

/// The TLS settings of a process. Every path is that of a PEM file.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// This process's certificate chain and private key, which it presents as a client too.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The CA to verify servers with. Without it, the system's CAs are trusted.
    pub authority: Option<PathBuf>,
    /// If set, a server accepts only clients whose certificates this CA signed.
    pub client_authority: Option<PathBuf>,
    /// The name that a server's certificate must have, if that is not the host in its address.
    pub server_name: Option<String>,
    /// Allow plain text beyond loopback, for a service mesh that does its own encryption.
    pub allow_plaintext: bool,
}

impl Tls {
    /// Does the server's handshake on each socket, and drops those on which it fails.
    pub(crate) fn secure(&self, sockets: Sockets) -> Result<Sockets> {
        let mut acceptor = ReloadingAcceptor::new(self.clone())?;
        // Each handshake is a task, so that a slow client holds up no other.
        let secured = sockets
            .map(move |socket| tokio::spawn(handshake(acceptor.current(), socket)))
            .buffer_unordered(MAX_CONCURRENT_HANDSHAKES)
            .filter_map(async |task_result| task_result.ok()?);
        Ok(secured.boxed())
    }

    /// Reads the files, and returns the configuration of a client.
    pub(crate) fn client(&self) -> Result<ClientTlsConfig> {
        let mut config = match &self.authority {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = &self.identity {
            config = config.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        if let Some(name) = &self.server_name {
            config = config.domain_name(name);
        }
        Ok(config)
    }

    /// Reads the files, and returns an acceptor for a server.
    fn acceptor(&self) -> Result<TlsAcceptor> {
        let (certificate, key) = self.identity.as_ref().context("there is no certificate")?;
        let verifier = self.client_verifier()?;
        let chain = read_certificates(certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&read(key)?)?;
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }

    fn client_verifier(&self) -> Result<Arc<dyn ClientCertVerifier>> {
        let Some(path) = &self.client_authority else {
            return Ok(WebPkiClientVerifier::no_client_auth());
        };
        let mut roots = RootCertStore::empty();
        for root in read_certificates(path)? {
            roots.add(root)?;
        }
        let provider = default_provider().into();
        Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
    }
}

/// An acceptor that picks up changes to the TLS files.
struct ReloadingAcceptor {
    tls: Tls,
    acceptor: TlsAcceptor,
    loaded_at: Instant,
}

impl ReloadingAcceptor {
    fn new(tls: Tls) -> Result<Self> {
        let acceptor = tls.acceptor();
        Ok(Self {
            acceptor: acceptor.context("cannot use the TLS certificate and key")?,
            tls,
            loaded_at: Instant::now(),
        })
    }

    fn current(&mut self) -> TlsAcceptor {
        if self.loaded_at.elapsed() > RELOAD_INTERVAL {
            self.loaded_at = Instant::now();
            match self.tls.acceptor() {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => tracing::warn!(
                    "the TLS files cannot be used as they now are, so the old ones stay: {error:#}"
                ),
            }
        }
        self.acceptor.clone()
    }
}

async fn handshake(acceptor: TlsAcceptor, socket: Socket) -> Option<Socket> {
    match tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await {
        Ok(Ok(secured)) => Some(Box::new(secured)),
        _ => None,
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read(path)?;
    Ok(CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>()?)
}
