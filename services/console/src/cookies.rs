//! Reads and makes cookies.

use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite, time::Duration};

use crate::Site;

impl Site {
    /// Returns the full name of one of the console's cookies.
    ///
    /// It begins with `secure_prefix` only over TLS, since a browser honours that nowhere else. It
    /// ends with the console's port, which keeps two consoles on one host apart.
    pub(crate) fn cookie_name(&self, secure_prefix: &str, name: &str) -> String {
        let prefix = if self.uses_tls() { secure_prefix } else { "" };
        let port = match self.url.rsplit_once(':') {
            Some((_, port)) if port.parse::<u16>().is_ok() => port,
            _ => "",
        };
        format!("{prefix}{name}{port}")
    }

    /// Makes a cookie that scripts cannot read, and that other sites' forms do not send.
    pub(crate) fn cookie(
        &self,
        name: String,
        value: String,
        path: String,
        max_age: Duration,
    ) -> Cookie<'static> {
        Cookie::build((name, value))
            .path(path)
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.uses_tls())
            .max_age(max_age)
            .build()
    }

    fn uses_tls(&self) -> bool {
        self.url.starts_with("https:")
    }
}

/// Returns the value of each cookie called `name` that a request has.
pub fn values(headers: &HeaderMap, name: &str) -> Vec<String> {
    let mut values = Vec::new();
    for header in headers.get_all(header::COOKIE) {
        let Ok(header) = header.to_str() else {
            continue;
        };
        for cookie in Cookie::split_parse(header).flatten() {
            if cookie.name() == name {
                values.push(cookie.value().to_owned());
            }
        }
    }
    values
}

/// Returns the header that sets `cookie`.
pub fn set_header(cookie: Cookie<'_>) -> (HeaderName, String) {
    (header::SET_COOKIE, cookie.to_string())
}
