//! A certificate authority for one run, so that the proxy can end the agent's TLS connections.
//!
//! Its key lives for one function call, and only that run's sandbox trusts it.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};

use super::java;

pub struct CertificateAuthority {
    /// The root certificate, which the sandbox must trust.
    pub pem: String,
    /// The same certificate, as a trust store for the JVM.
    pub java_trust_store: Vec<u8>,
    /// Accepts TLS connections with one certificate that names all the run's hosts.
    pub acceptor: TlsAcceptor,
}

impl CertificateAuthority {
    pub fn new(hosts: &[&str]) -> Result<Self> {
        let root = CertifiedIssuer::self_signed(root_params(), KeyPair::generate()?)?;
        let leaf_key = KeyPair::generate()?;
        let leaf = leaf_params(hosts)?.signed_by(&leaf_key, &root)?;
        let leaf_key = PrivatePkcs8KeyDer::from(leaf_key.serialize_der());

        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], leaf_key.into())?;
        Ok(Self {
            pem: root.pem(),
            java_trust_store: java::trust_store(root.der())?,
            acceptor: Arc::new(config).into(),
        })
    }
}

fn root_params() -> CertificateParams {
    let mut root = CertificateParams::default();
    root.distinguished_name
        .push(DnType::CommonName, "Paddock run");
    root.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    root.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    root
}

fn leaf_params(hosts: &[&str]) -> Result<CertificateParams> {
    let names: Vec<_> = hosts.iter().map(|host| host.to_lowercase()).collect();
    let mut leaf = CertificateParams::new(names)?;
    leaf.distinguished_name
        .push(DnType::CommonName, "Paddock gateway");
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python refuses a certificate without this extension.
    leaf.use_authority_key_identifier_extension = true;
    Ok(leaf)
}
