//! `paddock mcp` on the host, in front of a server that is reached by URL.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;

use super::session::Session;
use crate::rig::{Answer, Fixture, Provider, Received, wait_until};

fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// Answers as an MCP server that has the one tool `shell`.
fn serve(request: &Received) -> Answer {
    let message = request.json();
    let mut response = json!({"jsonrpc": "2.0", "id": message["id"]});
    match message["method"].as_str() {
        None => return Answer::plain(405, ""),
        _ if message["id"].is_null() => return Answer::plain(202, ""),
        Some("initialize") => {
            let server = json!({"name": "remote", "version": "1"});
            response["result"] = json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": server,
            });
        }
        Some("tools/list") => {
            response["result"] =
                json!({"tools": [{"name": "shell", "inputSchema": {"type": "object"}}]});
        }
        Some("tools/call") if request.body.contains("huge") => {
            response["result"] = text_result(&"x".repeat(17 << 20));
        }
        Some("tools/call") => response["result"] = text_result("done"),
        _ => response["error"] = json!({"code": -32601, "message": "no such method"}),
    }
    Answer::plain(200, response).header("content-type", "application/json")
}

fn shell_call(id: u32, command: &str) -> Value {
    let params = json!({"name": "remote__shell", "arguments": {"command": command}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

#[tokio::test(flavor = "multi_thread")]
async fn it_has_no_workspace_and_its_results_are_bounded() {
    let fixture = Fixture::new().await;
    let server = Provider::start(serve);
    let tool = json!({
        "name": "remote__shell",
        "class": "mcp.remote",
        "action": "TOOL_ACTION_WRITE",
        "shell_argument": "command",
    });
    fixture
        .admin
        .ok("ApplyConfig", json!({"tools": [tool]}))
        .await;
    let config = json!({"mcpServers": {"remote": {"url": server.url()}}});
    let config = fixture.cli.file("mcp.json", config.to_string());
    let config = fixture.cli.home.path().join(config);

    let command = fixture
        .cli
        .command(&["mcp", "--config", config.to_str().unwrap()]);
    let mut paddock = Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let output = paddock.stdout.take().unwrap();
    let input = paddock.stdin.take().unwrap();
    let mut session = Session::initialize(tokio::io::join(output, input)).await;

    session.write(shell_call(1, "ls")).await;
    assert_eq!(session.read().await["result"]["content"][0]["text"], "done");
    session.write(shell_call(2, "echo huge")).await;
    let response = session.read().await.to_string();
    assert!(response.contains("may or may not have happened"));

    session.write(shell_call(3, "rm notes.txt")).await;
    session
        .write(shell_call(4, "rm /workspace/notes.txt"))
        .await;
    wait_until("both have a card", async || {
        let cards = fixture.cli.run(&["card", "list"]).exits(0).stdout;
        cards.matches("remote__shell").count() >= 2
    })
    .await;
    for request in server.received() {
        assert!(!request.body.contains("notes.txt"));
    }
}
