//! What every request must pass, and what every response carries.

use std::sync::Arc;

use anyhow::ensure;
use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use paddock_api::Error;
use paddock_server::web;
use paddock_trust::Reason;

use crate::Site;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Reads the console's public address.
pub fn origin(text: &str) -> anyhow::Result<String> {
    let url = web::private_url(text)?;
    ensure!(
        url.path() == "/" && url.query().is_none(),
        "the console needs a host of its own, with no path"
    );
    Ok(url.origin().ascii_serialization())
}

fn authority(origin: &str) -> &str {
    origin.split_once("://").map_or("", |(_, rest)| rest)
}

fn check(site: &Site, request: &Request) -> Result<(), (StatusCode, &'static str)> {
    let header = |name| {
        request
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
    };
    let host = request
        .uri()
        .authority()
        .map(Authority::as_str)
        .or(header(header::HOST))
        .unwrap_or_default();
    // Another site can point a name of its own at this address, but it cannot be loopback. A forwarded port can.
    let is_local = host
        .parse()
        .is_ok_and(|host: Authority| paddock_api::is_loopback(host.host()));
    if !is_local && !host.eq_ignore_ascii_case(authority(&site.url)) {
        return Err((
            StatusCode::MISDIRECTED_REQUEST,
            "This is not the console's address. If it should be, set PADDOCK_CONSOLE_URL.",
        ));
    }
    let is_own = |origin: &str| origin == site.url || (is_local && authority(origin) == host);
    if !request.method().is_safe() && !header(header::ORIGIN).is_some_and(is_own) {
        return Err((
            StatusCode::FORBIDDEN,
            "That request did not come from the console's own pages, so nothing was done.",
        ));
    }
    Ok(())
}

pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
    {
        let error = Error::new(Reason::MethodNotDeclared, "that address is the console's")
            .next("give the API's, whose port is usually 7410");
        return tonic::Status::from(error).into_http();
    }
    let mut response = match check(&site, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}
