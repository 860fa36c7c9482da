//! Keeps a browser's session from every other server on the console's host.
//!
//! A browser sends a host's cookies to all of its ports, but only for the paths that they name. So each session has a random
//! key, and its pages are below `/s/KEY`. The cookie names that path, and holds the session's token sealed under that key.
//! Another server knows no such path, so it is sent no cookie, and a cookie without its key opens nothing.
//!
//! Pages are written as if they were at the root. [`enter`] takes the session's path off a request, and puts it on the
//! links of the response. `session.js` keeps the path in storage that belongs to the console's origin, so that a plain
//! link, such as a notification's, still opens.

use std::sync::Arc;

use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{Uri, header},
    middleware::Next,
    response::Response,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cookie::{Cookie, time::Duration};
use paddock_api::{Error, Result};
use secrecy::SecretString;

use crate::{Site, fault::Page};

const COOKIE: &str = "paddock-session";
const PREFIX: &str = "/s/";
/// The attributes whose values are addresses. Text cannot pass for one, since its quotes are escaped.
const ADDRESSES: [&str; 4] = ["href", "action", "formaction", "data-events"];

/// It seals one token, once.
#[derive(Clone, Copy)]
struct Key([u8; 16]);

impl Key {
    fn path(self) -> String {
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(self.0))
    }

    /// Splits an address that is below a session's path into its key and the rest.
    fn split_off(address: &Uri) -> Option<(Self, Uri)> {
        let below = address.path_and_query()?.as_str().strip_prefix(PREFIX)?;
        let (key, rest) = below.split_at(below.find('/')?);
        let key = Self(URL_SAFE_NO_PAD.decode(key).ok()?.try_into().ok()?);
        let mut parts = address.clone().into_parts();
        parts.path_and_query = Some(rest.parse().ok()?);
        Some((key, Uri::from_parts(parts).ok()?))
    }

    fn cipher(self) -> Option<(LessSafeKey, Nonce)> {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &self.0).ok()?);
        Some((cipher, Nonce::assume_unique_for_key([0; NONCE_LEN])))
    }

    fn seal(self, token: &str) -> Option<String> {
        let (cipher, nonce) = self.cipher()?;
        let mut sealed = token.as_bytes().to_vec();
        cipher
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed)
            .ok()?;
        Some(URL_SAFE_NO_PAD.encode(sealed))
    }

    fn open(self, cookie: &str) -> Option<SecretString> {
        let (cipher, nonce) = self.cipher()?;
        let mut sealed = URL_SAFE_NO_PAD.decode(cookie).ok()?;
        let token = cipher
            .open_in_place(nonce, Aad::empty(), &mut sealed)
            .ok()?;
        std::str::from_utf8(token).ok().map(Into::into)
    }
}

/// What a request says of its session. Policy says whether the token is good.
#[derive(Clone, Default)]
pub struct Session {
    key: Option<Key>,
    pub token: Option<SecretString>,
}

/// A session that a browser is about to be given.
pub struct NewSession {
    pub path: String,
    pub cookie: Cookie<'static>,
}

impl Site {
    /// `__Host-` would allow no path but the root. A cookie that another host has set does not open under the key.
    fn session_cookie_name(&self) -> String {
        self.cookie_name("__Secure-", COOKIE)
    }

    pub(crate) fn new_session(&self, token: &str, lasts: Duration) -> Result<NewSession> {
        let key = Key(paddock_keys::random().map_err(Error::internal)?);
        let sealed = key
            .seal(token)
            .ok_or_else(|| Error::internal("a session's token cannot be sealed"))?;
        let cookie = self.cookie(self.session_cookie_name(), sealed, key.path(), lasts);
        Ok(NewSession {
            path: key.path(),
            cookie,
        })
    }

    /// The cookie that makes a browser forget `session`.
    pub(crate) fn forget(&self, session: &Session) -> Cookie<'static> {
        let path = session.key.map_or_else(|| "/".into(), Key::path);
        self.cookie(
            self.session_cookie_name(),
            String::new(),
            path,
            Duration::ZERO,
        )
    }
}

/// It must come before routing, since it changes the request's path.
pub async fn enter(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> Page {
    let Some((key, address)) = Key::split_off(request.uri()) else {
        request.extensions_mut().insert(Session::default());
        return Ok(next.run(request).await);
    };
    let sent = crate::cookies::sent(request.headers(), &site.session_cookie_name());
    let token = sent.iter().find_map(|cookie| key.open(cookie));
    request.extensions_mut().insert(Session {
        key: Some(key),
        token,
    });
    *request.uri_mut() = address;
    Ok(move_below(&key.path(), next.run(request).await).await?)
}

/// Makes the response's own redirect, links and forms lead below `path`.
async fn move_below(path: &str, response: Response) -> Result<Response> {
    let (mut head, body) = response.into_parts();
    let location = head
        .headers
        .get(header::LOCATION)
        .and_then(|value| value.to_str().ok());
    if let Some(to) = location.filter(|to| to.starts_with('/') && !to.starts_with(PREFIX)) {
        let moved = format!("{path}{to}").try_into().map_err(Error::internal)?;
        head.headers.insert(header::LOCATION, moved);
    }
    let is_page = head
        .headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if !is_page {
        return Ok(Response::from_parts(head, body));
    }
    let page = to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
    let mut page = String::from_utf8(page.into()).map_err(Error::internal)?;
    for attribute in ADDRESSES {
        page = page.replace(
            &format!(" {attribute}=\"/"),
            &format!(" {attribute}=\"{path}/"),
        );
    }
    // Every session has the same assets, and a browser keeps them by their address.
    page = page.replace(&format!("\"{path}/assets/"), "\"/assets/");
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, Body::from(page)))
}
