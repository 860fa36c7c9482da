//! `paddock mcp` on the host, in front of a server that is reached by URL.

use std::{fs, process::Stdio};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::rig::{Answer, Provider, Received, World, eventually};

fn serve(request: &Received) -> Answer {
    let message = request.json();
    let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
    let mut response = json!({"jsonrpc": "2.0", "id": message["id"]});
    match message["method"].as_str() {
        None => return Answer::plain(405, ""),
        _ if message["id"].is_null() => return Answer::plain(202, ""),
        Some("initialize") => {
            let server = json!({"name": "remote", "version": "1"});
            response["result"] = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server});
        }
        Some("tools/list") => {
            response["result"] =
                json!({"tools": [{"name": "shell", "inputSchema": {"type": "object"}}]});
        }
        Some("tools/call") if request.body.contains("huge") => {
            response["result"] = text(&"x".repeat(17 << 20))
        }
        Some("tools/call") => response["result"] = text("done"),
        _ => response["error"] = json!({"code": -32601, "message": "no such method"}),
    }
    Answer::plain(200, response).header("content-type", "application/json")
}

fn shell(id: u32, command: &str) -> Value {
    let params = json!({"name": "remote__shell", "arguments": {"command": command}});
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
}

#[tokio::test(flavor = "multi_thread")]
async fn it_has_no_workspace_and_its_results_are_bounded() {
    let world = World::new().await;
    let server = Provider::start(serve);
    let tool = json!({"name": "remote__shell", "class": "mcp.remote", "action": "TOOL_ACTION_WRITE", "shell_argument": "command"});
    world
        .admin
        .ok("ApplyConfig", json!({"tools": [tool]}))
        .await;
    let config = world.cli.home.path().join("mcp.json");
    fs::write(
        &config,
        json!({"mcpServers": {"remote": {"url": server.url()}}}).to_string(),
    )
    .unwrap();

    let mut command =
        Command::from(
            world
                .cli
                .command(&["mcp", "--config", config.to_str().unwrap()]),
        );
    let mut paddock = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut input = paddock.stdin.take().unwrap();
    let mut output = BufReader::new(paddock.stdout.take().unwrap()).lines();
    let mut write = async |message: Value| {
        input
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap()
    };
    let mut read = async || output.next_line().await.unwrap().unwrap();
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    write(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})).await;
    read().await;
    write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;

    write(shell(1, "ls")).await;
    assert!(read().await.contains("done"));
    write(shell(2, "echo huge")).await;
    assert!(read().await.contains("may or may not have happened"));

    write(shell(3, "rm notes.txt")).await;
    write(shell(4, "rm /workspace/notes.txt")).await;
    eventually("both have a card", async || {
        let cards = world.cli.run(&["card", "list"]).exits(0).stdout;
        (cards.matches("remote__shell").count() >= 2).then_some(())
    })
    .await;
    assert!(
        server
            .received()
            .iter()
            .all(|request| !request.body.contains("notes.txt"))
    );
}
