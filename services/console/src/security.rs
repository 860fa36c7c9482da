//! Checks each request's host and origin, and adds the security headers to each response.

use std::sync::Arc;

use anyhow::ensure;
use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use paddock_api::Error;
use paddock_server::web;
use paddock_trust::Reason;

use crate::Site;

const CONTENT_SECURITY_POLICY: &str = "\
    default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// The headers that every response has, unless its handler has set them.
const DEFAULT_HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Parses the console's public address, and returns its origin.
pub fn origin(text: &str) -> anyhow::Result<String> {
    let url = web::private_url(text)?;
    ensure!(
        url.path() == "/" && url.query().is_none(),
        "the console needs a host of its own, with no path"
    );
    Ok(url.origin().ascii_serialization())
}

pub async fn middleware(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if is_grpc(&request) {
        let error = Error::new(Reason::MethodNotDeclared, "that address is the console's")
            .next("give the API's, whose port is usually 7410");
        return tonic::Status::from(error).into_http();
    }
    let mut response = match check(&site.url, &request) {
        Ok(()) => next.run(request).await,
        Err(rejection) => rejection.into_response(),
    };
    let headers = response.headers_mut();
    for (name, value) in DEFAULT_HEADERS {
        let value = HeaderValue::from_static(value);
        headers.entry(name).or_insert(value);
    }
    response
}

#[derive(Debug, PartialEq)]
enum Rejection {
    /// The request is for another host name, as in DNS rebinding.
    WrongHost,
    /// The request would change something, and does not come from one of the console's pages.
    CrossOrigin,
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let response = match self {
            Self::WrongHost => (
                StatusCode::MISDIRECTED_REQUEST,
                "This is not the console's address. If it should be, set PADDOCK_CONSOLE_URL.",
            ),
            Self::CrossOrigin => (
                StatusCode::FORBIDDEN,
                "That request did not come from the console's own pages, so nothing was done.",
            ),
        };
        response.into_response()
    }
}

fn check(console_origin: &str, request: &Request) -> Result<(), Rejection> {
    let host = match request.uri().authority() {
        Some(authority) => authority.as_str(),
        None => header_text(request, header::HOST).unwrap_or_default(),
    };
    // Another site can point a name of its own at this address, but that name is not loopback's. A
    // forwarded port's is.
    let is_loopback = host
        .parse::<Authority>()
        .is_ok_and(|host| paddock_api::is_loopback(host.host()));
    if !is_loopback && !host.eq_ignore_ascii_case(without_scheme(console_origin)) {
        return Err(Rejection::WrongHost);
    }
    if request.method().is_safe() {
        return Ok(());
    }
    match header_text(request, header::ORIGIN) {
        Some(origin) if origin == console_origin => Ok(()),
        Some(origin) if is_loopback && without_scheme(origin) == host => Ok(()),
        _ => Err(Rejection::CrossOrigin),
    }
}

fn is_grpc(request: &Request) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

fn header_text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

fn without_scheme(origin: &str) -> &str {
    origin.split_once("://").map_or("", |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONSOLE: &str = "https://console.example";

    fn check_post(host: &str, origin: Option<&str>) -> Result<(), Rejection> {
        let mut request = Request::post("/").header(header::HOST, host);
        if let Some(origin) = origin {
            request = request.header(header::ORIGIN, origin);
        }
        check(CONSOLE, &request.body(Default::default()).unwrap())
    }

    #[test]
    fn a_form_is_accepted_from_the_console_and_from_a_forwarded_port() {
        assert_eq!(check_post("console.example", Some(CONSOLE)), Ok(()));
        let forwarded = Some("http://localhost:9000");
        assert_eq!(check_post("localhost:9000", forwarded), Ok(()));
    }

    #[test]
    fn a_form_is_refused_from_anywhere_else() {
        let other_site = check_post("other.example", Some("https://other.example"));
        assert_eq!(other_site, Err(Rejection::WrongHost));
        let other_port = check_post("localhost:9000", Some("http://localhost:9001"));
        assert_eq!(other_port, Err(Rejection::CrossOrigin));
        let no_origin = check_post("console.example", None);
        assert_eq!(no_origin, Err(Rejection::CrossOrigin));
    }
}
