//! A request that is for no model: a download from a listed host, or a call with a brokered credential.

use bytes::Bytes;
use hyper::body::Incoming;
use paddock_api::{Error, Result};

use super::{
    Proxy, Target,
    relay::Reply,
    upstream::{keep, read_body},
};

/// Others could name another account, method or host.
const HEADERS: [&str; 5] = ["accept", "user-agent", "if-none-match", "if-modified-since", "git-protocol"];
/// Either of these would let an echoed credential past the mask.
const FOR_DOWNLOADS: [&str; 2] = ["accept-encoding", "range"];
const FOR_CALLS: [&str; 4] = ["content-type", "content-encoding", "idempotency-key", "x-github-api-version"];

pub async fn call(
    proxy: &Proxy,
    target: &Target,
    request: http::Request<Incoming>,
    reply: &mut Reply,
) -> Result<()> {
    let (head, body) = request.into_parts();
    let credential = proxy.permit(target, false).await?;
    let credential = credential.as_ref().map(|value| value.as_slice());
    let more = if credential.is_some() { &FOR_CALLS[..] } else { &FOR_DOWNLOADS };
    let headers = keep(&head.headers, &[&HEADERS, more].concat());

    let exchange = async {
        let (turn, body) = match credential {
            Some(_) => (Some(proxy.bodies.acquire().await.map_err(Error::internal)?), read_body(body).await?),
            None => (None, Bytes::new()),
        };
        let Some(sent) =
            reply.unless_abandoned(proxy.upstream.send(target, (headers, body), credential)).await
        else {
            return Ok(());
        };
        drop(turn);
        let mut relay = reply.relay(sent.map_err(|failure| failure.error)?, credential)?;
        relay.pass_all().await;
        relay.end().await;
        Ok(())
    };
    proxy.while_permitted(target, exchange).await?
}
