//! An MCP server for one run. It offers Paddock's own actions, and other servers' tools behind the
//! step gate.
//!
//! ```text
//! agent -> transport -> Server -> actions:  one call to Paddock's API
//!                              -> governed: the step gate, and then one of the `Servers`
//! ```
//!
//! It runs outside the sandbox, and so do the servers behind it, with their credentials. Only their
//! tools are offered. Their prompts and resources, and their requests for sampling or input, are
//! not passed on.

mod actions;
mod config;
mod connect;
mod governed;
mod line;
mod output;
mod servers;
mod transport;

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use paddock_api::{Channel, Error};
use paddock_text::SecretValues;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};
use tokio_util::task::TaskTracker;

use crate::transport::{BoundedTransport, MessageMemory};
pub use crate::{
    config::Config,
    servers::{Offered, Servers},
};

/// The name under which agents are given this server.
pub const NAME: &str = "paddock";

/// Further clients of one run wait.
const MAX_SESSIONS: usize = 16;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// What the server needs in order to act for its run.
pub struct RunAccess {
    /// The API as the agent has it, for Paddock's own actions.
    pub as_agent: Channel,
    /// The API as the gateway has it, for the steps of other servers' tools.
    pub as_gateway: Channel,
    /// The secrets that have been issued to the run.
    pub issued: SecretValues,
    pub refusals: Box<dyn RefusalLog>,
}

/// Records what the server refuses by itself, since no service has a record of that.
pub trait RefusalLog: Send + Sync {
    fn record<'a>(&'a self, error: &'a Error) -> BoxFuture<'a, ()>;
}

/// One run's MCP server. Its clones share their limits.
#[derive(Clone)]
pub struct Server {
    run: Arc<RunAccess>,
    issue_id: Arc<str>,
    servers: Servers,
    calls: TaskTracker,
    sessions: Arc<Semaphore>,
    message_memory: MessageMemory,
}

impl Server {
    /// Creates the server for a run that works on the issue `issue_id`.
    pub fn new(run: RunAccess, issue_id: &str, servers: Servers) -> Self {
        Self {
            run: Arc::new(run),
            issue_id: issue_id.into(),
            servers,
            calls: TaskTracker::new(),
            sessions: Arc::new(Semaphore::new(MAX_SESSIONS)),
            message_memory: MessageMemory::default(),
        }
    }

    /// Serves one client until it hangs up.
    pub async fn serve_client(
        self,
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: impl AsyncWrite + Unpin + Send + 'static,
    ) -> anyhow::Result<()> {
        let _session = self.sessions.clone().acquire_owned().await?;
        let memory = self.message_memory.clone();
        let transport = BoundedTransport::new(reader, writer, memory, self.run.clone());
        let running = ServiceExt::serve(self, transport).await?;
        running.waiting().await?;
        Ok(())
    }

    /// Waits briefly for the calls that are under way. The steps of the rest become `unknown`.
    pub async fn drain(&self) {
        self.calls.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.calls.wait()).await;
    }

    /// Records a refusal, and returns it.
    async fn refuse(&self, error: Error) -> Error {
        self.run.refusals.record(&error).await;
        error
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities)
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
        let mut tools = actions::tools();
        tools.extend(governed);
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = &request.name;
        let arguments = request.arguments.unwrap_or_default();
        let outcome = if let Some(tool) = self.servers.find(name) {
            self.call_governed(tool, arguments, context).await
        } else if actions::is_action(name) {
            actions::call(&self.run.as_agent, &self.issue_id, name, arguments).await
        } else {
            Err(self.refuse(Error::not_found("tool")).await)
        };
        // An error goes back as a tool's result, so that the model reads it and can go another way.
        let result = outcome.unwrap_or_else(|error| error_result(explain(&error)));
        Ok(result.into())
    }
}

fn explain(error: &Error) -> String {
    match &error.next {
        Some(next) => format!("paddock: {error}; {next}"),
        None => format!("paddock: {error}"),
    }
}

fn error_result(text: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text.into())])
}
