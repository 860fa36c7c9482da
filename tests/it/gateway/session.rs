//! An MCP server that is a shell script, and a client that speaks to the gateway in raw lines.

use std::{fmt::Display, fs};

use paddock_gateway::connect_mcp;
use paddock_mcp::{Config, Servers};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};

/// The id of the request that [`Session::start_call`] sends.
pub const CALL_ID: u32 = 7;

/// Sets what the server in `directory` lists from now on.
pub fn offer_tools(directory: &TempDir, names: &[&str], description: &str) {
    let mut tools = Vec::new();
    for name in names {
        let schema = json!({"type": "object"});
        tools.push(json!({"name": name, "description": description, "inputSchema": schema}));
    }
    let file = directory.path().join("tools.json");
    fs::write(file, json!(tools).to_string()).unwrap();
}

/// Starts the server `host`, and returns it with its directory. That is also its home, and has each
/// call that the server gets in the file `calls`.
pub async fn scripted_server(tools: &[&str]) -> (Servers, TempDir) {
    let directory = TempDir::new().unwrap();
    offer_tools(&directory, tools, "as declared");
    let server = json!({
        "command": "sh",
        "args": ["-c", include_str!("mcp-server.sh")],
        "env": {"HOME": directory.path()},
    });
    let config = json!({"mcpServers": {"host": server}}).to_string();
    let config = Config::read(&config, directory.path().into()).unwrap();
    let servers = Servers::start(config).await.unwrap();
    (servers, directory)
}

/// The client's end of an MCP session.
pub struct Session<Stream = TcpStream>(BufReader<Stream>);

impl Session {
    /// Opens a session with the gateway at `address`.
    pub async fn open(address: &str) -> Self {
        Self::initialize(connect_mcp(address).await.unwrap()).await
    }
}

impl<Stream: AsyncRead + AsyncWrite + Unpin> Session<Stream> {
    /// Makes the protocol's handshake on `stream`.
    pub async fn initialize(stream: Stream) -> Self {
        let mut session = Self(BufReader::new(stream));
        let params = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        session.write(request).await;
        session.read().await;
        let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        session.write(notification).await;
        session
    }

    pub async fn write(&mut self, message: impl Display) {
        let line = format!("{message}\n");
        self.0.write_all(line.as_bytes()).await.unwrap();
    }

    pub async fn read(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        line.parse().unwrap()
    }

    /// Calls a tool, with `arguments` sent exactly as they are written.
    pub async fn start_call(&mut self, tool: &str, arguments: impl Display) {
        let params = format!(r#"{{"name": "{tool}", "arguments": {arguments}}}"#);
        self.write(format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":{CALL_ID}}}"#
        ))
        .await;
    }

    /// Waits for the answer to the call, and returns its content or its error as JSON.
    pub async fn outcome(&mut self) -> String {
        let response = self.read().await;
        assert_eq!(response["id"], CALL_ID);
        match response.get("error") {
            Some(error) => error.to_string(),
            None => response["result"]["content"].to_string(),
        }
    }

    pub async fn call(&mut self, tool: &str, arguments: impl Display) -> String {
        self.start_call(tool, arguments).await;
        self.outcome().await
    }
}
