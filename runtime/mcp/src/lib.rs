//! An MCP server for one run: Paddock's own actions, and other servers' tools behind the step gate.
//!
//! It runs outside the sandbox, and so do the servers behind it, with their credentials. Only their tools are offered.
//! Their prompts and resources, and their requests for sampling or input, go nowhere.

mod actions;
mod config;
mod governed;
mod line;
mod output;
mod servers;
mod transport;

use std::sync::Arc;

pub use config::Config;
use futures_util::future::BoxFuture;
use paddock_api::{Channel, Error};
use paddock_text::Secrets;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
pub use servers::{Offered, Servers};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};
use tokio_util::task::TaskTracker;

use crate::transport::{Allowance, Bounded};

/// The name that agents are given this server under.
pub const NAME: &str = "paddock";

/// More clients of one run wait.
const MAX_SESSIONS: usize = 16;

/// What the server needs of its run.
pub struct RunAccess {
    /// For Paddock's own actions.
    pub as_agent: Channel,
    /// For the steps of other servers' tools.
    pub as_gateway: Channel,
    /// The secrets that have been issued to the run.
    pub issued: Secrets,
    pub refusals: Box<dyn RefusalLog>,
}

/// Hears of what the server refuses by itself, which no service has a record of.
pub trait RefusalLog: Send + Sync {
    fn record<'a>(&'a self, error: &'a Error) -> BoxFuture<'a, ()>;
}

#[derive(Clone)]
pub struct Server {
    run: Arc<RunAccess>,
    issue_id: Arc<str>,
    servers: Servers,
    calls: TaskTracker,
    sessions: Arc<Semaphore>,
    allowance: Allowance,
}

impl Server {
    pub fn new(run: RunAccess, issue_id: &str, servers: Servers) -> Self {
        Self {
            run: Arc::new(run),
            issue_id: issue_id.into(),
            servers,
            calls: TaskTracker::new(),
            sessions: Arc::new(Semaphore::new(MAX_SESSIONS)),
            allowance: Allowance::default(),
        }
    }

    /// Serves one client until it hangs up.
    pub async fn serve(
        self,
        streams: (
            impl AsyncRead + Unpin + Send + 'static,
            impl AsyncWrite + Unpin + Send + 'static,
        ),
    ) -> anyhow::Result<()> {
        let _session = self.sessions.clone().acquire_owned().await?;
        let (reader, writer) = streams;
        let transport = Bounded::new(reader, writer, self.allowance.clone(), self.run.clone());
        ServiceExt::serve(self, transport).await?.waiting().await?;
        Ok(())
    }

    /// Gives the calls that are under way a moment to report how they ended. The rest become `unknown`.
    pub async fn drain(&self) {
        self.calls.close();
        let _ = tokio::time::timeout(std::time::Duration::from_secs(5), self.calls.wait()).await;
    }

    /// Records `error`, and gives it back.
    async fn refuse(&self, error: Error) -> Error {
        self.run.refusals.record(&error).await;
        error
    }
}

/// As a result, so that the model reads it and can go another way.
fn failure(error: &Error) -> CallToolResult {
    let next = error
        .next
        .as_ref()
        .map(|next| format!("; {next}"))
        .unwrap_or_default();
    CallToolResult::error(vec![ContentBlock::text(format!("paddock: {error}{next}"))])
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(NAME, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let governed = self
            .governed_tools()
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult::with_all_items(
            [actions::tools(), governed].concat(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let outcome = match self.servers.find(&request.name) {
            Some((server, tool)) => self.call_governed(server, tool, arguments, context).await,
            None if actions::tools()
                .iter()
                .any(|tool| tool.name == request.name) =>
            {
                actions::call(&self.run.as_agent, &self.issue_id, &request.name, arguments).await
            }
            None => Err(self.refuse(Error::not_found("tool")).await),
        };
        Ok(outcome.unwrap_or_else(|error| failure(&error)).into())
    }
}
