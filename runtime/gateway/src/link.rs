//! The gateway's own link to the services, for what it does on one run's behalf.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use paddock_api::{Channel, Error, gate};
use paddock_mcp::{RefusalLog, RunAccess, Server, Servers};
use paddock_trust::Reason;
use secrecy::SecretString;
use tracing::Instrument;

use crate::Door;

#[derive(Clone)]
pub struct Link {
    door: Arc<Door>,
    credential: Option<SecretString>,
}

impl Link {
    /// Without the gateway's `credential`, the services take these calls for the agent's own.
    pub fn new(door: Arc<Door>, credential: Option<SecretString>) -> Self {
        if let Some(credential) = &credential {
            door.audit_with(credential.clone());
        }
        Self { door, credential }
    }

    /// The run's MCP server.
    pub fn mcp_server(&self, issue_id: &str, servers: Servers) -> Server {
        let access = RunAccess {
            as_agent: self.door.as_agent(),
            as_gateway: self.counted_api(),
            issued: self.door.secrets.clone(),
            refusals: Box::new(self.clone()),
        };
        Server::new(access, issue_id, servers)
    }

    /// The API as the run, passed on by the gateway. It holds the run's current token, so it is not to be kept.
    pub(crate) fn api(&self) -> Channel {
        let api = self.door.as_run();
        match &self.credential {
            Some(credential) => api.via(credential),
            None => api,
        }
    }

    /// As [`Link::api`], but it follows the token, and each call counts against the run's limit. Unlike the door, it
    /// masks nothing, so the gate judges exactly what will be sent.
    pub(crate) fn counted_api(&self) -> Channel {
        let link = self.clone();
        Channel::new(move |request| {
            let link = link.clone();
            let span = link.door.span.clone();
            async move {
                link.door.count_call()?;
                Ok(link.api().send(request).await)
            }
            .instrument(span)
        })
    }

    /// Counts a request that failed, and puts it in the audit log if it was the gateway that refused.
    pub(crate) async fn note_refusal(&self, action: &'static str, error: &Error) {
        if error.reason == Reason::RunEnded {
            self.door.news.notify_one();
        }
        if error.reason == Reason::Overloaded {
            return;
        }
        self.door
            .refusals
            .add(action, error.reason, Some(&error.message));
        self.door.audit(action, error).await;
    }
}

impl RefusalLog for Link {
    fn record<'a>(&'a self, error: &'a Error) -> BoxFuture<'a, ()> {
        Box::pin(self.note_refusal(gate::MCP, error))
    }
}
