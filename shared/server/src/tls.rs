//! TLS settings. Credentials are bearer tokens, so they cross a network in the clear only when asked to.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// This process's certificate chain and private key, as PEM files.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The authority that signed the servers' certificates. Without it, the system's roots are trusted.
    pub authority: Option<PathBuf>,
    /// Allow plain text beyond loopback, for a mesh that encrypts by itself.
    pub allow_plaintext: bool,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))
}

impl Tls {
    pub(crate) fn server(&self) -> Result<Option<ServerTlsConfig>> {
        let Some((certificate, key)) = &self.identity else { return Ok(None) };
        Ok(Some(ServerTlsConfig::new().identity(Identity::from_pem(read(certificate)?, read(key)?))))
    }

    pub(crate) fn client(&self) -> Result<ClientTlsConfig> {
        Ok(match &self.authority {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        })
    }
}
