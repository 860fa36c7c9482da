//! An HTTP client for the URLs that an operator configures, such as webhooks and identity
//! providers.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use paddock_api::is_loopback;
use reqwest::{Certificate, Client, Url, redirect};

/// Parses a URL, and checks that nobody can eavesdrop on it: it must use TLS or be on loopback.
///
/// The error does not repeat the URL, which may be a secret.
pub fn private_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).context("it is not a URL")?;
    let is_local = url.scheme() == "http" && url.host_str().is_some_and(is_loopback);
    ensure!(
        url.scheme() == "https" || is_local,
        "it must begin with `https://`, or for loopback with `http://`"
    );
    Ok(url)
}

/// Makes a client that follows no redirect. If `authority` is given, it trusts only that CA.
pub fn client(timeout: Duration, authority: Option<&Path>) -> Result<Client> {
    let mut client = Client::builder()
        .timeout(timeout)
        .redirect(redirect::Policy::none());
    if let Some(path) = authority {
        let pem =
            std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
        client = client.tls_certs_only(Certificate::from_pem_bundle(&pem)?);
    }
    Ok(client.build()?)
}
