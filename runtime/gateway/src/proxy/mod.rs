//! The HTTP proxy, through which one run reaches models, brokered hosts, listed hosts and MCP.
//!
//! A client names its destination in any of three ways, which all come to the same host and path:
//!
//! - `GET /example.com/a`
//! - `GET http://example.com/a`
//! - `CONNECT example.com:443`, and then `GET /a` inside TLS that ends here
//!
//! The proxy reads every request, so it never opens a tunnel. [`serve`] finds the request's
//! [`Target`], and hands it to [`read`], [`git_fetch`], [`mod@write`] or [`crate::model`]. Each of
//! those asks [`authorize`] for permission, sends the request through [`upstream`], and passes the
//! response back through [`relay`].

mod authorize;
mod body;
mod certificates;
mod credential;
mod environment;
mod git_fetch;
mod java;
mod read;
pub(crate) mod relay;
mod resolver;
pub(crate) mod response;
mod serve;
mod target;
pub(crate) mod upstream;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use paddock_api::{
    policy::Launch,
    secrets::{MatchRoutesRequest, Route},
};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use tokio_util::task::TaskTracker;

use self::{
    body::BodyReader,
    certificates::CertificateAuthority,
    target::{AllowedRoute, RouteSource},
    upstream::Upstream,
    write::WriteHistory,
};
pub(crate) use self::{credential::Credential, target::Target};
pub use self::{environment::PLACEHOLDER, java::java_options, serve::connect_mcp};
use crate::{ApiProxy, Blocked, GatewayClient, Spend, model::Models};

/// What the operator of a runner adds to what the run's agent declares.
#[derive(Clone, Default)]
pub struct Settings {
    /// The profiles, hosts and URLs that the run may download from.
    pub egress: Vec<String>,
    /// The host names and networks that may have private addresses.
    pub private: Vec<String>,
    /// Whether the run is refused every private address, whoever has listed it.
    pub public_only: bool,
    /// The fields and types of model requests to pass on, whatever the table of features says.
    pub features: Vec<String>,
    /// Whether the agent is refused its model until its hook has taken a step.
    pub expects_hook: bool,
    /// Whether the agent can do nothing without its model, so that a refused key ends the run.
    pub needs_model: bool,
    /// The run's deadline, if its agent is to be told when its time or its budget is nearly gone.
    pub wrap_up_by: Option<Instant>,
    /// The MCP servers whose tools the run is offered.
    pub mcp: paddock_mcp::Servers,
    pub client: ProxyClient,
}

/// What runs in the sandbox that a proxy serves.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum ProxyClient {
    #[default]
    Agent,
    /// A repository's set-up. It can only download: it gets no model, no brokered route that can
    /// write, and no MCP.
    Setup {
        /// The public registries that it gets besides the run's own routes.
        registries: Vec<String>,
    },
    /// The download of packages that an outsider names, for the agent to read. It gets only these
    /// public registries, since any of the run's own routes could lead to private packages.
    DependencyDiffs { registries: Vec<String> },
}

/// A summary of what passed through the proxy, for the person who started the run.
#[derive(Default, Serialize, Deserialize)]
pub struct Traffic {
    pub spend: Vec<Spend>,
    /// What went wrong with model calls beyond the gateway, and how often.
    pub failures: BTreeMap<String, u64>,
    pub blocked: Vec<Blocked>,
}

/// One run's HTTP proxy.
pub struct Proxy {
    pub(crate) api_proxy: Arc<ApiProxy>,
    pub(crate) client: GatewayClient,
    /// All that the run may reach. A request takes the first route that covers it.
    routes: Vec<Arc<AllowedRoute>>,
    /// There is none if the run has no routes.
    certificate_authority: Option<CertificateAuthority>,
    mcp: paddock_mcp::Server,
    pub(crate) upstream: Upstream,
    pub(crate) models: Models,
    pub(crate) settings: Settings,
    pub(crate) body_reader: BodyReader,
    write_history: WriteHistory,
    requests: TaskTracker,
    /// Why the agent should be stopped. It is set once none of its model calls can succeed.
    pub fatal_error: SetOnce<String>,
}

impl Proxy {
    /// Creates the proxy for the run of `api_proxy`, which works on the issue `issue_id`.
    ///
    /// Without the gateway's `credential`, no secret is brokered, and no MCP server may be given.
    pub async fn for_run(
        api_proxy: Arc<ApiProxy>,
        credential: Option<SecretString>,
        issue_id: &str,
        launch: &Launch,
        settings: Settings,
    ) -> anyhow::Result<Arc<Self>> {
        anyhow::ensure!(
            credential.is_some() || settings.mcp.classes().is_empty(),
            "this host has no gateway's credential, so it cannot carry out MCP calls; copy \
             gateway.token to it"
        );
        let mut routes = match &credential {
            Some(credential) => brokered_routes(&api_proxy, credential).await?,
            None => Vec::new(),
        };
        if let ProxyClient::Setup { registries } = &settings.client {
            routes.retain(AllowedRoute::is_for_downloads);
            // These come before the same hosts as egress, which needs another tool class.
            routes.extend(egress_routes(registries, RouteSource::Registry)?);
        }
        // The operator's come first, since they stay allowed even if an admin narrows the agent's.
        routes.extend(egress_routes(&settings.egress, RouteSource::Operator)?);
        routes.extend(egress_routes(&launch.egress, RouteSource::Agent)?);
        if let ProxyClient::DependencyDiffs { registries } = &settings.client {
            routes = egress_routes(registries, RouteSource::Registry)?;
        }

        let mut upstream = Upstream::new(&settings.private)?;
        if settings.public_only {
            upstream.refuse_private_addresses();
        }
        let mut hosts = Vec::new();
        for allowed in &routes {
            upstream.check_tls(&allowed.route)?;
            hosts.push(allowed.route.host_name());
        }
        let client = GatewayClient::new(api_proxy.clone(), credential);
        let certificate_authority = if hosts.is_empty() {
            None
        } else {
            Some(CertificateAuthority::new(&hosts)?)
        };

        Ok(Arc::new(Self {
            mcp: client.mcp_server(issue_id, settings.mcp.clone()),
            api_proxy,
            client,
            routes: routes.into_iter().map(Arc::new).collect(),
            certificate_authority,
            upstream,
            models: Models::new(&launch.prices, &settings),
            settings,
            body_reader: BodyReader::default(),
            write_history: WriteHistory::default(),
            requests: TaskTracker::new(),
            fatal_error: SetOnce::new(),
        }))
    }

    /// Returns the certificate that clients must trust, as PEM, unless the run can reach nothing.
    pub fn certificate(&self) -> Option<&str> {
        let authority = self.certificate_authority.as_ref()?;
        Some(&authority.pem)
    }

    /// Describes each route, with the binding whose secret it gets.
    pub fn describe_routes(&self) -> Vec<String> {
        let describe = |allowed: &Arc<AllowedRoute>| {
            let route = &allowed.route;
            let binding_id = allowed.binding_id().unwrap_or_default();
            format!("{} {:?} {binding_id}", route.host, route.paths)
        };
        self.routes.iter().map(describe).collect()
    }

    /// Waits until every request that was under way has been settled.
    pub async fn drain(&self) {
        self.requests.close();
        tokio::join!(self.requests.wait(), self.mcp.drain());
    }

    /// Summarises the run's requests so far.
    pub fn traffic(&self) -> Traffic {
        Traffic {
            spend: self.models.meter.spend(),
            failures: self.models.meter.failures(),
            blocked: self.api_proxy.refusals.blocked(),
        }
    }
}

/// Asks the secrets service for the routes of the run's brokered bindings.
async fn brokered_routes(
    api_proxy: &ApiProxy,
    credential: &SecretString,
) -> anyhow::Result<Vec<AllowedRoute>> {
    let api = api_proxy.as_run().via(credential);
    let matched = api.secrets().match_routes(MatchRoutesRequest {}).await?;
    let mut routes = Vec::new();
    for binding in matched.into_inner().bindings {
        routes.push(AllowedRoute {
            route: binding.route.unwrap_or_default(),
            source: RouteSource::Binding(binding.id),
        });
    }
    Ok(routes)
}

/// Expands a list of egress profiles, hosts and URLs into read-only routes.
fn egress_routes(entries: &[String], source: RouteSource) -> anyhow::Result<Vec<AllowedRoute>> {
    let mut routes = Vec::new();
    for entry in entries {
        for route in Route::for_egress(entry)? {
            let source = source.clone();
            routes.push(AllowedRoute { route, source });
        }
    }
    Ok(routes)
}
