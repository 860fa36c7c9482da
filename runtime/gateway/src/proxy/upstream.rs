//! Sends a request on, with its credential. It follows no redirect, and never sends anything twice.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use paddock_api::{
    Error, Result, field,
    secrets::{ModelApi, Route},
};
use paddock_trust::Reason;
use reqwest::{Client, NoProxy, Url, dns::Resolve};

use super::{
    Target,
    resolver::{Guarded, Private, System},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A model may think for a long time before its first word.
const SILENCE: Duration = Duration::from_secs(15 * 60);

#[derive(Clone)]
pub struct Upstream {
    private: Arc<Private>,
    /// The host's own way out, if it has one.
    via: Option<Url>,
    /// Reading the system's certificates takes a while, so a run that sends nothing never does.
    client: Arc<OnceLock<Result<Client>>>,
}

/// Why there is no response.
pub struct Failure {
    pub error: Error,
    /// The host may have got the request.
    pub was_sent: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            was_sent: false,
        }
    }
}

/// Only the headers called `names`.
pub fn keep(received: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = received
        .iter()
        .filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

impl Upstream {
    pub fn new(listed: &[String]) -> Result<Self> {
        let via = ["https_proxy", "HTTPS_PROXY"]
            .into_iter()
            .flat_map(std::env::var)
            .find(|url| !url.is_empty());
        let via = via.map(|url| {
            Url::parse(&if url.contains("://") {
                url
            } else {
                format!("http://{url}")
            })
        });
        let via = via
            .transpose()
            .map_err(|_| Error::invalid("HTTPS_PROXY", "is not a URL"))?;
        let mut private = Private::default();
        for entry in listed
            .iter()
            .map(String::as_str)
            .chain(via.as_ref().and_then(Url::domain))
        {
            private.list(entry)?;
        }
        Ok(Self {
            private: private.into(),
            via,
            client: Arc::default(),
        })
    }

    pub fn public_only(mut self, is_wanted: bool) -> Self {
        if is_wanted {
            Arc::make_mut(&mut self.private).close(self.via.as_ref());
        }
        self
    }

    pub fn check(&self, route: &Route) -> Result<()> {
        if route.plaintext && !self.private.has_name(route.host_name()) {
            let message = format!("{} would be reached without TLS", route.host);
            let next = format!(
                "use `https`, or pass --allow-private {} if it is on your own network",
                route.host_name()
            );
            return Err(Error::new(Reason::InvalidArgument, message).next(next));
        }
        Ok(())
    }

    pub fn warm_up(&self) {
        let upstream = self.clone();
        tokio::task::spawn_blocking(move || drop(upstream.client(System)));
    }

    fn client(&self, resolver: impl Resolve + 'static) -> Result<&Client> {
        let build = || {
            let builder = Client::builder()
                .no_proxy()
                .dns_resolver(Guarded(resolver, self.private.clone()))
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(SILENCE);
            match self.via.clone() {
                Some(via) => builder
                    .proxy(reqwest::Proxy::https(via)?.no_proxy(NoProxy::from_env()))
                    .build(),
                None => builder.build(),
            }
        };
        self.client
            .get_or_init(|| build().map_err(|error| failure("any host", &error).error))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub async fn send(
        &self,
        target: &Target,
        (mut headers, body): (HeaderMap, Bytes),
        credential: Option<&[u8]>,
    ) -> Result<reqwest::Response, Failure> {
        let route = &target.exit.route;
        headers.extend(
            credential
                .map(|value| credential_header(route, value))
                .transpose()?,
        );
        let url = target.url()?;
        self.private.check_destination(&url).await?;
        let request = self
            .client(System)?
            .request(target.method.clone(), url)
            .headers(headers);
        let request = if body.is_empty() && target.method.is_safe() {
            request
        } else {
            request.body(body)
        };
        request
            .send()
            .await
            .map_err(|error| failure(&route.host, &error))
    }
}

fn credential_header(route: &Route, secret: &[u8]) -> Result<(HeaderName, HeaderValue)> {
    let name = field::given(&route.header).unwrap_or(match route.model_api() {
        Some(ModelApi::Anthropic) => "x-api-key",
        Some(ModelApi::Gemini) => "x-goog-api-key",
        _ => "authorization",
    });
    let name = HeaderName::try_from(name).map_err(Error::internal)?;
    let secret = secret.trim_ascii();
    let scheme: &[u8] = if name == AUTHORIZATION && !secret.contains(&b' ') {
        b"Bearer "
    } else {
        b""
    };
    let mut value = HeaderValue::from_bytes(&[scheme, secret].concat()).map_err(|_| {
        Error::new(
            Reason::SecretUnreadable,
            "the secret holds characters that no header can",
        )
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn failure(host: &str, error: &reqwest::Error) -> Failure {
    let causes = || {
        std::iter::successors(Some(error as &dyn std::error::Error), |cause| {
            cause.source()
        })
    };
    let refused = causes()
        .find_map(|cause| cause.downcast_ref::<Error>())
        .cloned();
    let unreachable = || {
        let cause = field::or_empty(causes().last());
        let cause = if cause.contains("InvalidContentType") {
            "it does not speak TLS; write `http://` before it"
        } else {
            &cause
        };
        Error::new(Reason::Unavailable, format!("cannot reach {host}: {cause}"))
    };
    Failure {
        error: refused.unwrap_or_else(unreachable),
        was_sent: !error.is_connect(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::{
        super::{Exit, resolver::tests::Fake},
        *,
    };

    #[tokio::test]
    async fn no_connection_is_made_to_a_name_that_turns_out_to_be_private() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("mirror.example:{}", listener.local_addr().unwrap().port());
        let exit = Exit {
            route: Route::below(&url, &["GET"]).unwrap(),
            binding_id: None,
            is_agents: false,
        }
        .into();
        let target = Target {
            exit,
            method: http::Method::GET,
            path: "/".into(),
            query: None,
        };
        for (listed, expected) in [
            (vec![], Some(Reason::PrivateAddress)),
            (vec!["mirror.example".into()], None),
        ] {
            let upstream = Upstream {
                via: None,
                ..Upstream::new(&listed).unwrap()
            };
            upstream.client(Fake("127.0.0.1")).unwrap();
            let refused = tokio::select! {
                sent = upstream.send(&target, Default::default(), None) => sent.err().map(|failed| failed.error.reason),
                _ = listener.accept() => None,
            };
            assert_eq!(refused, expected);
        }
    }

    #[test]
    fn plain_text_goes_only_to_a_private_host() {
        let upstream = Upstream::new(&["llm.internal".into()]).unwrap();
        let is_good = |url| {
            upstream
                .check(&Route::below(url, &["GET"]).unwrap())
                .is_ok()
        };
        assert!(
            [
                "http://127.0.0.1:1",
                "http://localhost",
                "http://llm.internal",
                "a.example"
            ]
            .into_iter()
            .all(is_good)
        );
        assert!(!is_good("http://a.example") && !is_good("http://203.0.113.7"));
    }
}
