//! A read: a download from a listed host, or a `GET` or `HEAD` with a brokered credential. No body is sent.

use bytes::Bytes;
use http::HeaderMap;
use paddock_api::Result;

use super::{Proxy, Target, relay::Reply, upstream::keep};

/// Others could name another account, method or host, or change the protocol.
const HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "if-none-match",
    "if-modified-since",
    "git-protocol",
];
/// Either of these would let an echoed credential past the mask.
const FOR_DOWNLOADS: [&str; 2] = ["accept-encoding", "range"];
const FOR_CALLS: [&str; 2] = ["content-type", "x-github-api-version"];

pub async fn call(
    proxy: &Proxy,
    target: &Target,
    received: &HeaderMap,
    reply: &mut Reply,
) -> Result<()> {
    let credential = proxy.permit(target, false).await?;
    let credential = credential.as_ref().map(|value| value.as_slice());
    let more = if credential.is_some() {
        &FOR_CALLS[..]
    } else {
        &FOR_DOWNLOADS
    };
    let headers = keep(received, &[&HEADERS, more].concat());

    let exchange = async {
        let sending = proxy
            .upstream
            .send(target, (headers, Bytes::new()), credential);
        let Some(sent) = reply.unless_abandoned(sending).await else {
            return Ok(());
        };
        let mut relay = reply.relay(sent.map_err(|failure| failure.error)?, credential)?;
        relay.pass_all().await;
        relay.end().await;
        Ok(())
    };
    proxy.while_permitted(target, exchange).await?
}
