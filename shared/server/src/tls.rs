//! TLS settings. Credentials are bearer tokens, so they cross a network in the clear only when asked to.
//!
//! The files are read again as new connections are made, so a renewed certificate needs no restart.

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
        server::WebPkiClientVerifier,
    },
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::sockets::{Socket, Sockets};

const RELOAD_AFTER: Duration = Duration::from_secs(1);
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 4_096;

#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// This process's certificate chain and private key, as PEM files. It shows them as a client too.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The authority that signed the servers' certificates. Without it, the system's roots are trusted.
    pub authority: Option<PathBuf>,
    /// A server admits only clients whose certificates this authority signed.
    pub client_authority: Option<PathBuf>,
    /// The name that a server's certificate must have, if that is not the host in its address.
    pub server_name: Option<String>,
    /// Allow plain text beyond loopback, for a mesh that encrypts by itself.
    pub allow_plaintext: bool,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<_, _>>()?)
}

impl Tls {
    fn acceptor(&self) -> Result<TlsAcceptor> {
        let (certificate, key) = self.identity.as_ref().context("there is no certificate")?;
        let verifier = match &self.client_authority {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                certificates(path)?
                    .into_iter()
                    .try_for_each(|root| roots.add(root))?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
                    .build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let chain = certificates(certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&read(key)?)?;
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }

    pub(crate) fn secure(&self, sockets: Sockets) -> Result<Sockets> {
        let tls = self.clone();
        let mut read_at = Instant::now();
        let mut acceptor = self
            .acceptor()
            .context("cannot use the TLS certificate and key")?;
        let shake_hands = move |socket| {
            if read_at.elapsed() > RELOAD_AFTER {
                read_at = Instant::now();
                match tls.acceptor() {
                    Ok(new) => acceptor = new,
                    Err(error) => tracing::warn!(
                        "the TLS files cannot be used as they now are, so the old ones stay: {error:#}"
                    ),
                }
            }
            tokio::spawn(tokio::time::timeout(
                HANDSHAKE_WITHIN,
                acceptor.accept(socket),
            ))
        };
        let shaken = sockets.map(shake_hands).buffer_unordered(MAX_HANDSHAKES);
        Ok(shaken
            .filter_map(async |shaken| Some(Box::new(shaken.ok()?.ok()?.ok()?) as Socket))
            .boxed())
    }

    pub(crate) fn client(&self) -> Result<ClientTlsConfig> {
        let mut config = match &self.authority {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = &self.identity {
            config = config.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        Ok(self
            .server_name
            .iter()
            .fold(config, ClientTlsConfig::domain_name))
    }
}
