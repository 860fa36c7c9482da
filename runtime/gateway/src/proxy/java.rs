//! Leads a JVM to the proxy. It reads neither the usual variables nor a certificate as PEM.

use anyhow::Result;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry};

use super::{Proxy, environment::OWN_ADDRESSES};

/// The format demands a password. It protects nothing, since the store holds no key.
const PASSWORD: &str = "changeit";

/// Without these, the HTTP clients of Maven 3.9 and Maven 4 ignore the JVM's proxy.
const MAVEN_SWITCHES: [&str; 2] = [
    "aether.connector.http.useSystemProperties",
    "aether.transport.apache.useSystemProperties",
];

impl Proxy {
    /// Returns [`Proxy::certificate`] as a PKCS #12 trust store.
    pub fn java_trust_store(&self) -> Option<&[u8]> {
        let authority = self.certificate_authority.as_ref()?;
        Some(&authority.java_trust_store)
    }
}

/// Makes a trust store that holds one certificate, given as DER.
pub(super) fn trust_store(certificate: &[u8]) -> Result<Vec<u8>> {
    let entry = KeyStoreEntry::Certificate(Certificate::from_der(certificate)?);
    let mut store = KeyStore::new();
    store.add_entry("paddock", entry);
    // Stretching a public password would only slow the start of every run.
    let writer = store
        .writer(PASSWORD)
        .encryption_iterations(1)
        .mac_iterations(1);
    Ok(writer.write()?)
}

/// Returns the JVM options for the proxy at `address`.
///
/// `trust_store_path` is where the sandbox has [`Proxy::java_trust_store`].
pub fn java_options(address: &str, trust_store_path: &str) -> String {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, "80"));
    let own_addresses = OWN_ADDRESSES.replace(',', "|");
    let mut properties = vec![
        ("http.proxyHost", host),
        ("http.proxyPort", port),
        ("https.proxyHost", host),
        ("https.proxyPort", port),
        // This one applies to both schemes.
        ("http.nonProxyHosts", &own_addresses),
        ("javax.net.ssl.trustStore", trust_store_path),
        ("javax.net.ssl.trustStoreType", "PKCS12"),
        ("javax.net.ssl.trustStorePassword", PASSWORD),
    ];
    properties.extend(MAVEN_SWITCHES.map(|name| (name, "true")));

    let mut options = Vec::new();
    for (name, value) in properties {
        options.push(format!("-D{name}={value}"));
    }
    options.join(" ")
}

#[cfg(test)]
mod tests {
    use p12_keystore::Pkcs12ImportPolicy;

    use super::*;
    use crate::proxy::CertificateAuthority;

    #[test]
    fn the_trust_store_holds_the_root_certificate_and_no_key() {
        let authority = CertificateAuthority::new(&["a.example"]).unwrap();
        let policy = Pkcs12ImportPolicy::default();
        let store = KeyStore::from_pkcs12(&authority.java_trust_store, PASSWORD, policy).unwrap();
        assert_eq!(store.entries_len(), 1);
        let Some(KeyStoreEntry::Certificate(root)) = store.entry("paddock") else {
            panic!("the entry is not a trusted certificate");
        };
        assert_eq!(root.subject(), "CN=Paddock run");
    }

    #[test]
    fn the_options_name_the_proxy_and_spare_the_sandboxs_own_servers() {
        let options = java_options("127.0.0.1:9", "/ca.p12");
        let options: Vec<_> = options.split(' ').collect();
        for expected in [
            "-Dhttps.proxyHost=127.0.0.1",
            "-Dhttps.proxyPort=9",
            "-Dhttp.nonProxyHosts=127.0.0.1|localhost|::1|0.0.0.0",
            "-Djavax.net.ssl.trustStore=/ca.p12",
        ] {
            assert!(options.contains(&expected), "{expected} in {options:?}");
        }
    }
}
