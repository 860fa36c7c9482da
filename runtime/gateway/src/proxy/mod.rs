//! One run's HTTP proxy.
//!
//! A client names its destination in any of three ways, which all come to the same host and path:
//! `GET /example.com/a`, `GET http://example.com/a`, or `CONNECT example.com:443` and then `GET /a` inside TLS
//! that ends here. No byte passes through unread, so there is no tunnel.

mod body;
mod certificates;
mod read;
pub(crate) mod relay;
mod resolver;
mod serve;
mod target;
pub(crate) mod upstream;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use paddock_api::{
    Channel, Error, RECHECK_EVERY, Result,
    policy::{Action, AuthorizeRequest, Launch, Question},
    secrets::{BrokerSecretRequest, MatchRoutesRequest, ModelApi, Route},
};
use paddock_trust::{EGRESS, Reason};
use secrecy::{SecretString, zeroize::Zeroizing};
pub use serve::connect_mcp;
use tokio::{
    sync::SetOnce,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

pub(crate) use self::target::{Exit, Target};
use self::{body::Bodies, certificates::Authority, upstream::Upstream, write::History};
use crate::{
    Blocked, Door, Link, Spend,
    model::{Meter, ReadAllowance},
};

/// What an agent is given in place of a key. The gateway passes on no credential that a client sends.
pub const PLACEHOLDER: &str = "paddock-brokered";
/// A stream is closed when the services take longer than this to say that it may stay open.
const RECHECK_WITHIN: Duration = Duration::from_secs(5);

/// What the operator of a runner adds to what the run's agent declares.
#[derive(Clone, Default)]
pub struct Settings {
    /// Profiles, hosts and URLs to download from.
    pub egress: Vec<String>,
    /// Names and networks that may be private.
    pub private: Vec<String>,
    /// The run reaches no private address, whoever has listed it.
    pub public_only: bool,
    /// Fields and types of model requests that are passed on although the gateway does not know them.
    pub features: Vec<String>,
    /// Refuse the agent a model until its hook has called in.
    pub expects_hook: bool,
    /// The agent can do nothing without its model, so a key that is refused ends the run.
    pub needs_model: bool,
    pub mcp: paddock_mcp::Servers,
}

/// What passed through, for the person who started the run.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Traffic {
    pub spend: Vec<Spend>,
    /// What went wrong with model calls beyond the gateway, and how often.
    pub failures: BTreeMap<String, u64>,
    pub blocked: Vec<Blocked>,
}

pub struct Proxy {
    pub(crate) door: Arc<Door>,
    link: Link,
    exits: Vec<Arc<Exit>>,
    authority: Option<Authority>,
    mcp: paddock_mcp::Server,
    pub(crate) upstream: Upstream,
    pub(crate) meter: Meter,
    pub(crate) settings: Settings,
    pub(crate) bodies: Bodies,
    pub(crate) responses: ReadAllowance,
    writes: History,
    requests: TaskTracker,
    /// Why the agent should be stopped, since no model call of its can succeed.
    pub hopeless: SetOnce<String>,
}

impl Proxy {
    /// Without the gateway's `credential`, nothing is brokered, and no other server's tools are offered.
    pub async fn new(
        door: Arc<Door>,
        credential: Option<SecretString>,
        (issue_id, launch): (&str, &Launch),
        settings: Settings,
    ) -> anyhow::Result<Arc<Self>> {
        anyhow::ensure!(
            credential.is_some() || settings.mcp.classes().is_empty(),
            "this host has no gateway's credential, so it cannot carry out MCP calls; copy gateway.token to it"
        );
        let mut exits = Vec::new();
        if let Some(credential) = &credential {
            let matched = door
                .as_run()
                .via(credential)
                .secrets()
                .match_routes(MatchRoutesRequest {})
                .await?;
            exits.extend(matched.into_inner().bindings.into_iter().map(|binding| {
                Arc::new(Exit {
                    route: binding.route.unwrap_or_default(),
                    binding_id: Some(binding.id),
                    is_agents: false,
                })
            }));
        }
        // The operator's come first, since they hold whatever becomes of the agent's.
        for (entries, is_agents) in [(&settings.egress, false), (&launch.egress, true)] {
            for entry in entries {
                let routes = Route::for_egress(entry)?.into_iter();
                exits.extend(routes.map(|route| {
                    Arc::new(Exit {
                        route,
                        binding_id: None,
                        is_agents,
                    })
                }));
            }
        }
        let upstream = Upstream::new(&settings.private)?.public_only(settings.public_only);
        exits
            .iter()
            .try_for_each(|exit| upstream.check(&exit.route))?;
        let hosts: Vec<_> = exits.iter().map(|exit| exit.route.host_name()).collect();
        let link = Link::new(door.clone(), credential);
        Ok(Arc::new(Self {
            authority: (!hosts.is_empty())
                .then(|| Authority::new(&hosts))
                .transpose()?,
            mcp: link.mcp_server(issue_id, settings.mcp.clone()),
            meter: Meter::new(&launch.prices),
            bodies: Bodies::default(),
            responses: ReadAllowance::default(),
            writes: History::default(),
            requests: TaskTracker::new(),
            hopeless: SetOnce::new(),
            door,
            link,
            exits,
            upstream,
            settings,
        }))
    }

    /// The certificate that clients must trust, as PEM. There is none if the run can reach nothing.
    pub fn certificate(&self) -> Option<&str> {
        self.authority
            .as_ref()
            .map(|authority| authority.pem.as_str())
    }

    /// The base URL of each model API that the run has, for the proxy at `address`.
    pub fn models(&self, address: &str) -> BTreeMap<ModelApi, String> {
        let url = |exit: &Arc<Exit>| {
            exit.model_api().map(|api| {
                (
                    api,
                    format!("http://{address}/{}", base_url(&exit.route, api)),
                )
            })
        };
        // In reverse, so that of two bindings for one API the more specific has the last word.
        self.exits.iter().rev().filter_map(url).collect()
    }

    /// The variables that lead clients to the proxy at `address`, whose certificate is in the file `certificate`.
    pub fn variables(&self, address: &str, certificate: &str) -> Vec<(&'static str, String)> {
        let url = format!("http://{address}");
        let mut variables = Vec::new();
        let mut set = |names: &[&'static str], value: &str| {
            variables.extend(names.iter().map(|name| (*name, value.to_owned())));
        };
        for (api, base_url) in self.models(address) {
            set(&[api.variables().0], PLACEHOLDER);
            set(&[api.variables().1], &base_url);
        }
        set(
            &[
                "PADDOCK_GATEWAY",
                "HTTPS_PROXY",
                "https_proxy",
                "HTTP_PROXY",
                "http_proxy",
            ],
            &url,
        );
        set(&["NO_PROXY", "no_proxy"], "127.0.0.1,localhost,::1");
        set(
            &[
                "SSL_CERT_FILE",
                "NODE_EXTRA_CA_CERTS",
                "CARGO_HTTP_CAINFO",
                "CURL_CA_BUNDLE",
            ],
            certificate,
        );
        set(
            &["REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO"],
            certificate,
        );
        // An audit is an upload, which would be refused.
        set(&["npm_config_audit"], "false");
        variables
    }

    /// Waits until every request that was under way has been settled.
    pub async fn drain(&self) {
        self.requests.close();
        tokio::join!(self.requests.wait(), self.mcp.drain());
    }

    pub fn traffic(&self) -> Traffic {
        Traffic {
            spend: self.meter.spend(),
            failures: self.meter.failures(),
            blocked: self.door.refusals.blocked(),
        }
    }

    /// The API as the run, passed on by the gateway.
    pub(crate) fn api(&self) -> Channel {
        self.link.api()
    }

    /// Asks whether the run may make this request now. Gives the credential to add, if there is one.
    pub(crate) async fn permit(
        &self,
        target: &Target,
        recheck: bool,
    ) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let Some(binding_id) = target.exit.binding_id.clone() else {
            let download_url = if target.exit.is_agents {
                target.url_without_query()
            } else {
                String::new()
            };
            let question = Some(Question {
                action: Action::Egress.into(),
                download_url,
                ..Question::default()
            });
            let answer = self
                .api()
                .policy()
                .authorize(AuthorizeRequest { question })
                .await?;
            let answer = answer.into_inner().answer.unwrap_or_default();
            let reason = answer.reason.parse().unwrap_or(Reason::ActionNotPermitted);
            return if answer.allowed {
                Ok(None)
            } else {
                Err(Error::new(reason, answer.rule).during(EGRESS))
            };
        };
        let request = BrokerSecretRequest {
            binding_id,
            host: target.exit.route.host.clone(),
            method: target.method.to_string(),
            path: target.path.clone(),
            recheck,
            route: Some(target.exit.route.clone()),
        };
        Ok(Some(
            self.api()
                .secrets()
                .broker_secret(request)
                .await?
                .into_inner()
                .value
                .into(),
        ))
    }

    /// Does `work` for only as long as the run is known to have the right to `target`.
    pub(crate) async fn while_permitted<T>(
        &self,
        target: &Target,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let revoked = async {
            loop {
                sleep(RECHECK_EVERY).await;
                match timeout(RECHECK_WITHIN, self.permit(target, true)).await {
                    Ok(Ok(_)) => {}
                    Ok(Err(error)) => return error,
                    Err(_) => return Error::plain(Reason::Unavailable),
                }
            }
        };
        tokio::select! { done = work => Ok(done), error = revoked => Err(error) }
    }
}

/// The host and path that the API's SDK adds its own paths to.
fn base_url(route: &Route, api: ModelApi) -> String {
    let path = route
        .paths
        .first()
        .map_or("", |path| path.trim_end_matches('/'));
    let own: &[&str] = match api {
        ModelApi::Anthropic => &["/v1/messages", "/v1"],
        ModelApi::Gemini => &["/v1beta/models", "/v1beta", "/v1"],
        _ => &["/chat/completions", "/responses"],
    };
    let base = own
        .iter()
        .find_map(|tail| path.strip_suffix(tail))
        .unwrap_or(path);
    let is_bare_home = base.is_empty() && api.home().starts_with(&format!("{}/", route.host));
    if is_bare_home {
        api.home().to_owned()
    } else {
        format!("{}{base}", route.host)
    }
}
