//! Forwards a read: a download from a listed host, or a `GET` or `HEAD` on a brokered route.
//!
//! No body is sent, except that of a git fetch.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use paddock_api::Result;

use super::{Proxy, Target, git_fetch::FetchRequest, relay::Responder, upstream::select_headers};

/// The headers that are passed on. Others could name another account, method or host, or change
/// the protocol.
const HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "if-none-match",
    "if-modified-since",
    "git-protocol",
];
/// Also passed on, without a credential. With one, either would let its echo past the mask.
const DOWNLOAD_HEADERS: [&str; 2] = ["accept-encoding", "range"];
/// Also passed on, with a credential.
const BROKERED_HEADERS: [&str; 2] = ["content-type", "x-github-api-version"];

pub async fn forward(
    proxy: &Proxy,
    target: &Target,
    received: &HeaderMap,
    fetch: Option<FetchRequest>,
    responder: &mut Responder,
) -> Result<()> {
    let credential = proxy.authorize(target).await?;
    let credential = credential.as_ref();
    let extra_headers = match credential {
        Some(_) => &BROKERED_HEADERS[..],
        None => &DOWNLOAD_HEADERS[..],
    };
    let mut headers = select_headers(received, &[&HEADERS, extra_headers].concat());
    let mut body = Bytes::new();
    if let Some(fetch) = fetch {
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static(FetchRequest::MEDIA_TYPE),
        );
        body = fetch.into_bytes();
    }

    let exchange = async {
        let sending = proxy.upstream.send(target, headers, body, credential);
        let Some(sent) = responder.unless_disconnected(sending).await else {
            return Ok(());
        };
        let response = sent.map_err(|failure| failure.error)?;
        let mut relay = responder.relay(response, credential)?;
        relay.forward_all().await;
        relay.finish().await;
        Ok(())
    };
    proxy.while_authorized(target, exchange).await?
}
