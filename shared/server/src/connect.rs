//! Reaches a service in another process.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use paddock_api::{Channel, Error};
use paddock_trust::Reason;
use tonic::transport::Endpoint;
use tower::ServiceExt;

use crate::{Tls, stack::MAX_DEADLINE, telemetry};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// `address` is `https://host:port`, `http://host:port` or `unix:PATH`. With no scheme, loopback is plain
/// text and any other host is TLS. The connection is made at the first call, and again when it is lost.
pub fn connect(address: &str, tls: &Tls) -> Result<Channel> {
    let endpoint =
        endpoint(address, tls).with_context(|| format!("cannot use the server address `{address}`"))?;
    let transport =
        endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(KEEP_ALIVE).connect_lazy();
    let address: std::sync::Arc<str> = address.into();
    Ok(Channel::new(move |mut request| {
        telemetry::propagate(&mut request);
        let (response, address) = (transport.clone().oneshot(request), address.clone());
        async move {
            let answered = tokio::time::timeout(MAX_DEADLINE + CONNECT_TIMEOUT, response).await;
            answered.map_err(|_| Error::plain(Reason::DeadlineExceeded))?.map_err(|error| {
                let error = anyhow::Error::new(error);
                if error.chain().any(|cause| cause.is::<tonic::TimeoutExpired>()) {
                    return Error::plain(Reason::DeadlineExceeded);
                }
                Error::new(Reason::Unavailable, format!("cannot reach `{address}`: {}", error.root_cause()))
            })
        }
    }))
}

fn endpoint(address: &str, tls: &Tls) -> Result<Endpoint> {
    if address.starts_with("unix:") {
        return Ok(Endpoint::from_shared(address.to_owned())?);
    }
    let uri: http::Uri = address.parse()?;
    let authority = uri.authority().context("it has no host")?;
    let host = authority.host().trim_matches(['[', ']']);
    let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let scheme = uri.scheme_str().unwrap_or(if local && tls.authority.is_none() { "http" } else { "https" });
    let endpoint = Endpoint::from_shared(format!("{scheme}://{authority}"))?;
    if scheme == "https" {
        return Ok(endpoint.tls_config(tls.client()?)?);
    }
    ensure!(scheme == "http", "it must begin with `https://`, `http://` or `unix:`");
    ensure!(
        local || tls.allow_plaintext,
        "tokens would cross the network unencrypted: use `https://`, or pass --plaintext"
    );
    Ok(endpoint)
}
