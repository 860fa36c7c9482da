//! Reads and makes cookies.

use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite, time::Duration};

use crate::Site;

impl Site {
    fn is_secure(&self) -> bool {
        self.url.starts_with("https:")
    }

    /// A browser honours `secure_prefix` only over TLS. The port keeps two consoles on one host apart.
    pub(crate) fn cookie_name(&self, secure_prefix: &str, name: &str) -> String {
        let port = self
            .url
            .rsplit(':')
            .next()
            .filter(|port| port.parse::<u16>().is_ok())
            .unwrap_or_default();
        format!(
            "{}{name}{port}",
            if self.is_secure() { secure_prefix } else { "" }
        )
    }

    pub(crate) fn cookie(
        &self,
        name: String,
        value: String,
        path: String,
        lasts: Duration,
    ) -> Cookie<'static> {
        let cookie = Cookie::build((name, value))
            .path(path)
            .http_only(true)
            .same_site(SameSite::Lax);
        cookie.secure(self.is_secure()).max_age(lasts).build()
    }
}

/// The value of each cookie called `name`.
pub fn sent(headers: &HeaderMap, name: &str) -> Vec<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok());
    let all = lines.flat_map(Cookie::split_parse).flatten();
    all.filter(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().into())
        .collect()
}

pub fn set(cookie: Cookie<'_>) -> (HeaderName, String) {
    (header::SET_COOKIE, cookie.to_string())
}
