//! Keeps a browser's session from every other server on the console's host.
//!
//! A browser sends a host's cookies to all of its ports, but only for the paths that they name. So
//! each session has a random key, and its pages are below `/s/KEY`. The cookie names that path, and
//! holds the session's token encrypted under that key. Another server knows no such path, so it is
//! sent no cookie, and a cookie is useless without its key.
//!
//! Pages are written as if they were at the root. [`middleware`] takes the session's path off a
//! request, and puts it on the links of the response. `session.js` keeps the path in storage that
//! belongs to the console's origin, so that a plain link, such as a notification's, still opens.

use std::sync::Arc;

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{HeaderMap, Uri, header},
    middleware::Next,
    response::Response,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cookie::{Cookie, time::Duration};
use paddock_api::{Error, Result};
use secrecy::SecretString;

use crate::{Site, cookies, error::PageResult};

const COOKIE: &str = "paddock-session";
const PATH_PREFIX: &str = "/s/";
/// The attributes whose values are URLs. Text cannot pass for one, since its quotes are escaped.
const URL_ATTRIBUTES: [&str; 4] = ["href", "action", "formaction", "data-events"];

/// What a request says about its session. The policy service says whether the token is valid.
#[derive(Clone, Default)]
pub struct Session {
    key: Option<SessionKey>,
    pub token: Option<SecretString>,
}

/// A session that a browser is about to be given.
pub struct NewSession {
    pub path: String,
    pub cookie: Cookie<'static>,
}

/// The random part of a session's path, which is also the key that its cookie is encrypted with.
#[derive(Clone, Copy)]
struct SessionKey([u8; 16]);

impl SessionKey {
    fn path(self) -> String {
        format!("{PATH_PREFIX}{}", URL_SAFE_NO_PAD.encode(self.0))
    }

    /// Splits a URI that is below a session's path into the session's key and the page's URI.
    fn split_off(uri: &Uri) -> Option<(Self, Uri)> {
        let rest = uri.path_and_query()?.as_str().strip_prefix(PATH_PREFIX)?;
        let (encoded_key, page) = rest.split_at(rest.find('/')?);
        let key = URL_SAFE_NO_PAD.decode(encoded_key).ok()?.try_into().ok()?;

        let mut parts = uri.clone().into_parts();
        parts.path_and_query = Some(page.parse().ok()?);
        Some((Self(key), Uri::from_parts(parts).ok()?))
    }

    fn seal(self, token: &str) -> Option<String> {
        let mut sealed = token.as_bytes().to_vec();
        self.cipher()?
            .seal_in_place_append_tag(Self::nonce(), Aad::empty(), &mut sealed)
            .ok()?;
        Some(URL_SAFE_NO_PAD.encode(sealed))
    }

    fn open(self, cookie: &str) -> Option<SecretString> {
        let mut sealed = URL_SAFE_NO_PAD.decode(cookie).ok()?;
        let token = self
            .cipher()?
            .open_in_place(Self::nonce(), Aad::empty(), &mut sealed)
            .ok()?;
        str::from_utf8(token).ok().map(Into::into)
    }

    fn cipher(self) -> Option<LessSafeKey> {
        let key = UnboundKey::new(&AES_128_GCM, &self.0).ok()?;
        Some(LessSafeKey::new(key))
    }

    /// A fixed nonce is safe only because each key seals one token, once.
    fn nonce() -> Nonce {
        Nonce::assume_unique_for_key([0; NONCE_LEN])
    }
}

impl Site {
    /// Makes the path and the cookie for a session that has `token`.
    pub(crate) fn new_session(&self, token: &str, max_age: Duration) -> Result<NewSession> {
        let key = SessionKey(paddock_keys::random().map_err(Error::internal)?);
        let Some(sealed) = key.seal(token) else {
            return Err(Error::internal("a session's token cannot be sealed"));
        };
        Ok(NewSession {
            path: key.path(),
            cookie: self.cookie(self.session_cookie_name(), sealed, key.path(), max_age),
        })
    }

    /// Makes the cookie that removes `session` from a browser.
    pub(crate) fn expired_session_cookie(&self, session: &Session) -> Cookie<'static> {
        let name = self.session_cookie_name();
        let path = session.key.map_or_else(|| "/".into(), SessionKey::path);
        self.cookie(name, String::new(), path, Duration::ZERO)
    }

    fn session_cookie_name(&self) -> String {
        // `__Host-` would allow no path but the root. It is not needed either, since a cookie that
        // another host has set does not open under the session's key.
        self.cookie_name("__Secure-", COOKIE)
    }
}

/// Gives a request its [`Session`]. It changes the request's path, so it must run before routing.
pub async fn middleware(
    State(site): State<Arc<Site>>,
    mut request: Request,
    next: Next,
) -> PageResult {
    let Some((key, page_uri)) = SessionKey::split_off(request.uri()) else {
        request.extensions_mut().insert(Session::default());
        return Ok(next.run(request).await);
    };
    let cookies = cookies::values(request.headers(), &site.session_cookie_name());
    let session = Session {
        key: Some(key),
        token: cookies.iter().find_map(|cookie| key.open(cookie)),
    };
    request.extensions_mut().insert(session);
    *request.uri_mut() = page_uri;

    let response = next.run(request).await;
    Ok(prefix_response(response, &key.path()).await?)
}

/// Makes a response's redirect, links and forms lead below `session_path`.
async fn prefix_response(mut response: Response, session_path: &str) -> Result<Response> {
    prefix_redirect(response.headers_mut(), session_path)?;
    let content_type = response.headers().get(header::CONTENT_TYPE);
    if !content_type.is_some_and(|value| value.as_bytes().starts_with(b"text/html")) {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let html = to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
    let html = String::from_utf8(html.into()).map_err(Error::internal)?;
    head.headers.remove(header::CONTENT_LENGTH);
    let body = Body::from(prefix_links(html, session_path));
    Ok(Response::from_parts(head, body))
}

fn prefix_redirect(headers: &mut HeaderMap, session_path: &str) -> Result<()> {
    if let Some(location) = headers.get_mut(header::LOCATION)
        && let Ok(target) = location.to_str()
        && target.starts_with('/')
        && !target.starts_with(PATH_PREFIX)
    {
        let prefixed = format!("{session_path}{target}");
        *location = prefixed.try_into().map_err(Error::internal)?;
    }
    Ok(())
}

fn prefix_links(mut html: String, session_path: &str) -> String {
    for attribute in URL_ATTRIBUTES {
        let at_root = format!(" {attribute}=\"/");
        let in_session = format!(" {attribute}=\"{session_path}/");
        html = html.replace(&at_root, &in_session);
    }
    // Every session has the same assets, and a browser caches them by their address.
    html.replace(&format!("\"{session_path}/assets/"), "\"/assets/")
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_cookie_opens_only_under_the_key_in_its_sessions_path() {
        let key = SessionKey([1; 16]);
        let cookie = key.seal("token").unwrap();
        let uri = format!("{}/runs?page=2", key.path()).parse().unwrap();

        let (key_in_path, page) = SessionKey::split_off(&uri).unwrap();
        assert_eq!(page, "/runs?page=2");
        assert_eq!(key_in_path.open(&cookie).unwrap().expose_secret(), "token");
        assert!(SessionKey([2; 16]).open(&cookie).is_none());
    }

    #[test]
    fn links_to_pages_lead_into_the_session_and_no_others_do() {
        let html = r#"<a href="/runs"><link href="/assets/1"><a href="https://a.example/">"#;
        assert_eq!(
            prefix_links(html.into(), "/s/k"),
            r#"<a href="/s/k/runs"><link href="/assets/1"><a href="https://a.example/">"#
        );
    }
}
