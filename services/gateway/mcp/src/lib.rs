//! An MCP server for one run: Paddock's own actions, and other servers' tools behind the step gate.
//!
//! It runs outside the sandbox, and so do the servers behind it, with their credentials. Only their tools are offered.
//! Their prompts and resources, and their requests for sampling or input, go nowhere.

mod actions;
mod config;
mod governed;
mod servers;

use std::sync::Arc;

pub use config::Config;
use paddock_api::Channel;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
pub use servers::{Offered, Servers};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::TaskTracker;

/// The name that agents are given this server under.
pub const NAME: &str = "paddock";

#[derive(Clone)]
pub struct Server {
    /// As the run.
    api: Channel,
    issue_id: Arc<str>,
    servers: Servers,
    calls: TaskTracker,
}

impl Server {
    pub fn new(api: Channel, issue_id: &str, servers: Servers) -> Self {
        Self { api, issue_id: issue_id.into(), servers, calls: TaskTracker::new() }
    }

    /// Serves one client until it hangs up.
    pub async fn serve(
        self,
        streams: (impl AsyncRead + Unpin + Send + 'static, impl AsyncWrite + Unpin + Send + 'static),
    ) -> anyhow::Result<()> {
        ServiceExt::serve(self, streams).await?.waiting().await?;
        Ok(())
    }

    /// Gives the calls that are under way a moment to report how they ended. The rest become `unknown`.
    pub async fn drain(&self) {
        self.calls.close();
        let _ = tokio::time::timeout(std::time::Duration::from_secs(5), self.calls.wait()).await;
    }
}

/// As a result, so that the model reads it and can go another way.
fn failure(error: &paddock_api::Error) -> CallToolResult {
    let next = error.next.as_ref().map(|next| format!("; {next}")).unwrap_or_default();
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
        Ok(ListToolsResult::with_all_items([actions::tools(), governed].concat()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let outcome = match self.servers.find(&request.name) {
            Some((server, tool)) => self.call_governed(server, tool, arguments, context).await,
            None => actions::call(&self.api, &self.issue_id, &request.name, arguments).await,
        };
        Ok(outcome.unwrap_or_else(|error| failure(&error)).into())
    }
}
