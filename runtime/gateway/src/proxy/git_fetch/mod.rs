//! Forwards the `POST` with which git fetches, as a read.
//!
//! It is the only body that leaves a run without a step. So it goes only to git's own endpoint, is
//! bounded, and must hold nothing but the lines of a fetch.

mod request;

use http::{
    HeaderMap, Method,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use hyper::body::Incoming;
use paddock_api::{Error, Result, route::is_plain_path};
use paddock_trust::Reason;
use percent_encoding::percent_decode_str;

pub(super) use self::request::FetchRequest;
use super::{Proxy, Target, read, relay::Responder};

/// Enough to ask for about 80,000 objects by name, as the checkout of a partial clone does.
const MAX_BODY: u32 = 4 << 20;

/// Whether every server takes this request for one to git's `upload-pack`, and to nothing else.
pub fn is_endpoint(method: &Method, path: &str, query: Option<&str>) -> bool {
    if method != Method::POST || query.is_some() || !path.ends_with("/git-upload-pack") {
        return false;
    }
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    is_plain_path(path)
        && is_plain_path(&decoded)
        && !decoded.to_ascii_lowercase().contains("git-receive-pack")
}

pub async fn forward(
    proxy: &Proxy,
    target: &Target,
    request: http::Request<Incoming>,
    responder: &mut Responder,
) -> Result<()> {
    let (mut head, incoming) = request.into_parts();
    let body = proxy
        .body_reader
        .read_inflated(&mut head.headers, incoming, MAX_BODY)
        .await?;
    check_headers(&head.headers)?;

    // A large body takes a while to parse and to search.
    let issued = proxy.api_proxy.secrets.clone();
    let checking = tokio::task::spawn_blocking(move || {
        if issued.appear_in(&body.bytes) {
            let message = "the fetch holds a secret that was issued to this run; leave it out";
            return Err(Error::new(Reason::SecretInArguments, message));
        }
        FetchRequest::parse(body.into_bytes())
    });
    let fetch = checking.await.map_err(Error::internal)??;
    read::forward(proxy, target, &head.headers, Some(fetch), responder).await
}

/// Checks the headers of a request whose body has been inflated.
fn check_headers(headers: &HeaderMap) -> Result<()> {
    let media_type = FetchRequest::MEDIA_TYPE;
    let content_type = headers.get(CONTENT_TYPE);
    if content_type.is_none_or(|value| value != media_type) {
        let rule = format!("must have the content type `{media_type}`");
        return Err(Error::invalid("git fetch", rule));
    }
    if headers.contains_key(CONTENT_ENCODING) {
        return Err(Error::invalid("git fetch", "must be plain or gzipped"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_post_to_a_plainly_written_upload_pack_is_the_endpoint() {
        let path = "/acme/my%20app.git/git-upload-pack";
        assert!(is_endpoint(&Method::POST, path, None));
        assert!(!is_endpoint(&Method::PUT, path, None));
        assert!(!is_endpoint(&Method::POST, path, Some("service=other")));
        for path in [
            "/a.git/git-receive-pack",
            "/a.git/git-upload-archive",
            "/a.git/git-upload-pack/",
            "/a.git/not-git-upload-pack",
            "/a.git/GIT-UPLOAD-PACK",
            "/a.git/git-receive-pack/git-upload-pack",
            "/a.git/Git-Receive%2dPack/git-upload-pack",
            "/issues;/git-upload-pack",
            "/issues%3f/git-upload-pack",
            "/issues%23/git-upload-pack",
            "/issues%00/git-upload-pack",
            "/issues%253f/git-upload-pack",
            "/a.git/../git-upload-pack",
        ] {
            assert!(!is_endpoint(&Method::POST, path, None), "{path}");
        }
    }
}
