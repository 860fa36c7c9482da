//! Sends a request on to its host, with its credential.
//!
//! The client follows no redirect, and never sends anything twice.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::HeaderMap;
use paddock_api::{Error, Result, secrets::Route};
use paddock_trust::Reason;
use reqwest::{Client, NoProxy, Url, dns::Resolve};

use super::{
    Credential, Target,
    resolver::{AddressRules, CheckedResolver, SystemResolver},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// This is long because a model may think for a long time before its first word.
const READ_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// One run's HTTP client.
#[derive(Clone)]
pub struct Upstream {
    rules: Arc<AddressRules>,
    /// The HTTPS proxy that the gateway's own host must use, if it has one.
    host_proxy: Option<Url>,
    /// Built on first use, because reading the system's certificates takes a while.
    client: Arc<OnceLock<Result<Client>>>,
}

/// Why a request got no response.
pub struct SendError {
    pub error: Error,
    /// Whether the host may have received the request.
    pub may_have_arrived: bool,
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self {
            error,
            may_have_arrived: false,
        }
    }
}

/// Copies only the headers that are called one of `names`.
pub fn select_headers(received: &HeaderMap, names: &[&str]) -> HeaderMap {
    let mut selected = HeaderMap::new();
    for (name, value) in received {
        if names.contains(&name.as_str()) {
            selected.append(name, value.clone());
        }
    }
    selected
}

impl Upstream {
    /// Creates a client that may reach the names and networks in `private`, and public addresses.
    pub fn new(private: &[String]) -> Result<Self> {
        let host_proxy = host_proxy_from_env()?;
        let mut rules = AddressRules::default();
        for entry in private {
            rules.allow_private(entry)?;
        }
        if let Some(name) = host_proxy.as_ref().and_then(Url::domain) {
            rules.allow_private(name)?;
        }
        Ok(Self {
            rules: Arc::new(rules),
            host_proxy,
            client: Arc::default(),
        })
    }

    /// Refuses every private destination, whoever has listed it.
    pub fn refuse_private_addresses(&mut self) {
        Arc::make_mut(&mut self.rules).set_public_only(self.host_proxy.as_ref());
    }

    /// Refuses a route that uses no TLS, unless its host is known to be private.
    pub fn check_tls(&self, route: &Route) -> Result<()> {
        let host_name = route.host_name();
        if route.plaintext && !self.rules.is_known_private(host_name) {
            let message = format!("{} would be reached without TLS", route.host);
            let next = format!(
                "use `https`, or pass --allow-private {host_name} if it is on your own network"
            );
            return Err(Error::new(Reason::InvalidArgument, message).next(next));
        }
        Ok(())
    }

    /// Builds the client in the background, so that the first request need not wait for that.
    pub fn warm_up(&self) {
        let upstream = self.clone();
        tokio::task::spawn_blocking(move || {
            // An error is kept, and the first request reports it.
            let _ = upstream.client(SystemResolver);
        });
    }

    /// Sends a request, and returns as soon as the head of its response has arrived.
    pub async fn send(
        &self,
        target: &Target,
        headers: HeaderMap,
        body: Bytes,
        credential: Option<&Credential>,
    ) -> Result<reqwest::Response, SendError> {
        let route = target.route();
        let mut request = reqwest::Request::new(target.method.clone(), target.url()?);
        *request.headers_mut() = headers;
        if !body.is_empty() || !target.method.is_safe() {
            *request.body_mut() = Some(body.into());
        }
        if let Some(credential) = credential {
            credential.add_to(&mut request, route)?;
        }
        self.rules.check_destination(request.url()).await?;

        let client = self.client(SystemResolver)?;
        client.execute(request).await.map_err(|error| SendError {
            error: explain_failure(&route.host, &error),
            may_have_arrived: !error.is_connect(),
        })
    }

    /// Returns the client. The first call builds it, with `resolver`.
    fn client(&self, resolver: impl Resolve + 'static) -> Result<&Client> {
        let built = self.client.get_or_init(|| {
            self.build_client(resolver)
                .map_err(|error| explain_failure("any host", &error))
        });
        built.as_ref().map_err(Clone::clone)
    }

    fn build_client(&self, resolver: impl Resolve + 'static) -> reqwest::Result<Client> {
        let resolver = CheckedResolver {
            inner: resolver,
            rules: self.rules.clone(),
        };
        let mut builder = Client::builder()
            .no_proxy()
            .dns_resolver(resolver)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        if let Some(url) = &self.host_proxy {
            let proxy = reqwest::Proxy::https(url.clone())?.no_proxy(NoProxy::from_env());
            builder = builder.proxy(proxy);
        }
        builder.build()
    }
}

fn host_proxy_from_env() -> Result<Option<Url>> {
    for name in ["https_proxy", "HTTPS_PROXY"] {
        let mut url = std::env::var(name).unwrap_or_default();
        if url.is_empty() {
            continue;
        }
        if !url.contains("://") {
            url.insert_str(0, "http://");
        }
        let url = Url::parse(&url).map_err(|_| Error::invalid("HTTPS_PROXY", "is not a URL"))?;
        return Ok(Some(url));
    }
    Ok(None)
}

/// Returns the resolver's refusal if that is why a request failed, and otherwise its root cause.
fn explain_failure(host: &str, error: &reqwest::Error) -> Error {
    let mut cause: &(dyn std::error::Error + 'static) = error;
    while let Some(source) = cause.source() {
        if let Some(refusal) = source.downcast_ref::<Error>() {
            return refusal.clone();
        }
        cause = source;
    }
    let mut cause = cause.to_string();
    if cause.contains("InvalidContentType") {
        cause =
            "it does not speak TLS; write `http://` before it, or give its route `plaintext: true`"
                .into();
    }
    Error::new(Reason::Unavailable, format!("cannot reach {host}: {cause}"))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::proxy::{
        resolver::tests::FakeResolver,
        target::{AllowedRoute, RouteSource},
    };

    fn route(url: &str) -> Route {
        Route::below(url, &["GET"]).unwrap()
    }

    /// Sends a request to a name that resolves to a listener on loopback. Returns the reason for
    /// its refusal, or `None` if the listener got a connection.
    async fn refusal_on_loopback(private: &[String]) -> Option<Reason> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let allowed = AllowedRoute {
            route: route(&format!("mirror.example:{port}")),
            source: RouteSource::Operator,
        };
        let target = Target {
            allowed: Arc::new(allowed),
            method: http::Method::GET,
            path: "/".into(),
            query: None,
        };
        let mut upstream = Upstream::new(private).unwrap();
        upstream.host_proxy = None;
        upstream.client(FakeResolver("127.0.0.1")).unwrap();

        let sending = upstream.send(&target, HeaderMap::new(), Bytes::new(), None);
        tokio::select! {
            sent = sending => sent.err().map(|failure| failure.error.reason),
            _ = listener.accept() => None,
        }
    }

    #[tokio::test]
    async fn no_connection_is_made_to_a_name_that_turns_out_to_be_private() {
        assert_eq!(refusal_on_loopback(&[]).await, Some(Reason::PrivateAddress));
        assert_eq!(refusal_on_loopback(&["mirror.example".into()]).await, None);
    }

    #[test]
    fn plain_text_goes_only_to_a_private_host() {
        let upstream = Upstream::new(&["llm.internal".into()]).unwrap();
        for url in [
            "http://127.0.0.1:1",
            "http://localhost",
            "http://llm.internal",
            "a.example",
        ] {
            assert!(upstream.check_tls(&route(url)).is_ok(), "{url}");
        }
        for url in ["http://a.example", "http://203.0.113.7"] {
            assert!(upstream.check_tls(&route(url)).is_err(), "{url}");
        }
    }
}
