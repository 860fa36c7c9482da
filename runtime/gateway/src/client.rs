//! The gateway's own client of the services, for the calls that it makes on one run's behalf.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use paddock_api::{Channel, Error, gate};
use paddock_mcp::{RefusalLog, RunAccess, Server, Servers};
use paddock_trust::Reason;
use secrecy::SecretString;
use tracing::Instrument;

use crate::ApiProxy;

/// Calls the services as a run, and adds the gateway's credential to show who passed the call on.
#[derive(Clone)]
pub struct GatewayClient {
    api_proxy: Arc<ApiProxy>,
    credential: Option<SecretString>,
}

impl GatewayClient {
    /// Creates a client for the run of `api_proxy`, which then audits its refusals too.
    ///
    /// Without the gateway's `credential`, nothing is audited, and the services treat this client's
    /// calls as the agent's own.
    pub fn new(api_proxy: Arc<ApiProxy>, credential: Option<SecretString>) -> Self {
        if let Some(credential) = &credential {
            api_proxy.enable_audit(credential.clone());
        }
        Self {
            api_proxy,
            credential,
        }
    }

    /// Creates the run's MCP server, which offers the tools of `servers` beside Paddock's own.
    pub fn mcp_server(&self, issue_id: &str, servers: Servers) -> Server {
        let access = RunAccess {
            as_agent: self.api_proxy.as_agent(),
            as_gateway: self.counted_api(),
            issued: self.api_proxy.secrets.clone(),
            refusals: Box::new(self.clone()),
        };
        Server::new(access, issue_id, servers)
    }

    /// Returns a channel for immediate use. Do not keep it: it holds the run's current token.
    pub(crate) fn api(&self) -> Channel {
        let api = self.api_proxy.as_run();
        match &self.credential {
            Some(credential) => api.via(credential),
            None => api,
        }
    }

    /// Returns a channel that follows the run's token, and counts each call against its quota.
    ///
    /// Unlike the API proxy it masks nothing, so the step gate judges exactly what will be sent.
    pub(crate) fn counted_api(&self) -> Channel {
        let client = self.clone();
        Channel::new(move |request| {
            let client = client.clone();
            let span = client.api_proxy.span.clone();
            async move {
                client.api_proxy.count_call()?;
                Ok(client.api().send(request).await)
            }
            .instrument(span)
        })
    }

    /// Counts a request that failed, and audits it if it was the gateway that refused.
    pub(crate) async fn record_refusal(&self, action: &'static str, error: &Error) {
        if error.reason == Reason::RunEnded {
            self.api_proxy.notify_run_changed();
        }
        if error.reason == Reason::Overloaded {
            return;
        }
        let refusals = &self.api_proxy.refusals;
        refusals.add(action, error.reason, Some(&error.message));
        self.api_proxy.audit(action, error).await;
    }
}

impl RefusalLog for GatewayClient {
    fn record<'a>(&'a self, error: &'a Error) -> BoxFuture<'a, ()> {
        Box::pin(self.record_refusal(gate::MCP, error))
    }
}
