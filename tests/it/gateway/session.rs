//! An MCP server that is a shell script, and a client that speaks to the gateway in raw lines.

use std::{fmt::Display, fs};

use paddock_gateway::connect_mcp;
use paddock_mcp::{Config, Servers};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

/// Sets what the server in `directory` lists from now on.
pub fn offer_tools(directory: &TempDir, names: &[&str], description: &str) {
    let tool =
        |name| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
    let tools: Vec<_> = names.iter().map(tool).collect();
    fs::write(
        directory.path().join("tools.json"),
        json!(tools).to_string(),
    )
    .unwrap();
}

/// Starts the server `host`. Its directory is also its home, and has each call that it gets in the file `calls`.
pub async fn scripted_server(tools: &[&str]) -> (Servers, TempDir) {
    let directory = TempDir::new().unwrap();
    offer_tools(&directory, tools, "as declared");
    let server = json!({"command": "sh", "args": ["-c", include_str!("mcp-server.sh")], "env": {"HOME": directory.path()}});
    let config = Config::read(
        &json!({"mcpServers": {"host": server}}).to_string(),
        directory.path().into(),
    );
    (Servers::start(config.unwrap()).await.unwrap(), directory)
}

pub struct Session(BufReader<TcpStream>);

impl Session {
    /// `address` is that of a run's proxy.
    pub async fn open(address: &str) -> Self {
        let mut session = Self(BufReader::new(connect_mcp(address).await.unwrap()));
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        session
            .write(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
            .await;
        session.read().await;
        session
            .write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            .await;
        session
    }

    pub async fn write(&mut self, message: impl Display) {
        self.0
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    pub async fn read(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        line.parse().unwrap()
    }

    pub async fn start_call(&mut self, tool: &str, arguments: impl Display) {
        let params = format!(r#"{{"name": "{tool}", "arguments": {arguments}}}"#);
        self.write(format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":7}}"#
        ))
        .await;
    }

    /// The text of the result, or of the error.
    pub async fn outcome(&mut self) -> String {
        let response = self.read().await;
        assert_eq!(response["id"], 7);
        response
            .get("error")
            .unwrap_or(&response["result"]["content"])
            .to_string()
    }

    pub async fn call(&mut self, tool: &str, arguments: impl Display) -> String {
        self.start_call(tool, arguments).await;
        self.outcome().await
    }
}
