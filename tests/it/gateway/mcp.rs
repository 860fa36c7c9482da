//! Another server's tools, which the gateway carries out on the host for a sandboxed run.

use std::fs;

use paddock_gateway::Settings;
use paddock_trust::Reason;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Gateway, ISSUED, json_escaped,
    session::{CALL_ID, Session, offer_tools, scripted_server},
};
use crate::{
    gate::{begin, finish, said, step, with},
    rig::{Text, eventually},
};

const TOOLS: [&str; 3] = ["shell", "send", "other"];
/// The server's answer to a call, with its quotes, since some errors have the word in them.
const DONE: &str = r#""done""#;

/// A run with the tools `host__shell` and `host__send`, and the server's undeclared `host__other`.
struct McpSetup {
    gateway: Gateway,
    /// The server's directory, which is also its home.
    directory: TempDir,
    session: Session,
}

impl McpSetup {
    async fn new() -> Self {
        let (mcp, directory) = scripted_server(&TOOLS).await;
        let settings = Settings {
            mcp,
            ..Settings::default()
        };
        let gateway = Gateway::start(&[], json!({}), settings).await;
        // The class is one that the run's boundary grants.
        let shell = json!({
            "name": "host__shell",
            "class": "egress",
            "action": "TOOL_ACTION_WRITE",
            "shell_argument": "command",
        });
        let send = json!({
            "name": "host__send",
            "class": "egress",
            "action": "TOOL_ACTION_EXTERNAL",
            "risk": "RISK_LOW",
            "outside_effect": true,
        });
        let config = json!({"tools": [shell, send]});
        gateway.fixture.admin.ok("ApplyConfig", config).await;

        let session = Session::open(&gateway.address).await;
        Self {
            gateway,
            directory,
            session,
        }
    }
}

/// The arguments of each call that has reached the server in `directory`.
fn received(directory: &TempDir) -> Vec<Value> {
    let calls = fs::read_to_string(directory.path().join("calls")).unwrap_or_default();
    calls
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["params"]["arguments"].take())
        .collect()
}

#[tokio::test]
async fn a_tool_on_the_host_is_judged_as_on_the_host() {
    let McpSetup {
        gateway,
        directory,
        session,
    } = &mut McpSetup::new().await;
    for command in [
        "rm -rf ~/documents",
        "rm -rf documents",
        "echo x > mcp.json",
        "rm -rf /workspace/a",
        "rm -rf /srv",
    ] {
        let arguments = json!({"command": command});
        session.start_call("host__shell", arguments).await;
        let held = gateway.held_step().await;
        gateway.answer("RejectCard", &held).await;
        let outcome = session.outcome().await;
        assert!(outcome.contains("approval_rejected"), "{command}");
    }
    let outcome = session.call("host__shell", json!({"command": "ls"})).await;
    assert!(outcome.contains(DONE), "{outcome}");
    assert_eq!(received(directory), [json!({"command": "ls"})]);
}

#[tokio::test]
async fn the_agent_can_neither_finish_nor_forestall_the_gateways_step() {
    let McpSetup {
        gateway,
        directory,
        session,
    } = &mut McpSetup::new().await;
    let run = &gateway.run;
    let arguments = json!({"to": "ada, slowly"});
    let same = step("host__send", arguments.clone());
    let forged = begin(run, with(same.clone(), "on_host", true)).await;
    finish(run, &forged, json!({"result": "forged"})).await;

    session.start_call("host__send", &arguments).await;
    let running = eventually("the gateway has its own step", async || {
        let last = gateway.steps().await.pop();
        last.filter(|step| step["id"] != forged["step_id"])
    })
    .await;
    assert_eq!(running["state"], "STEP_STATE_RUNNING");
    for named in [json!({"step_id": running["id"]}), json!({"step": same})] {
        let request = with(named, "state", "STEP_STATE_FAILED");
        let reason = run.fails("FinishStep", request).await;
        assert_eq!(reason, Reason::ServiceCredentialRequired);
    }
    // The server waits for this file before it answers.
    fs::write(directory.path().join("go"), "").unwrap();
    assert!(session.outcome().await.contains(DONE));

    // Nor can the agent take the step's key back, which would make the gateway forget the call.
    let repeated = begin(run, with(same, "repeat", true)).await;
    assert_eq!(said(&repeated), "replay");
    let outcome = session.call("host__send", &arguments).await;
    assert!(outcome.contains("was not done again"), "{outcome}");
    assert_eq!(received(directory), [arguments]);
}

#[tokio::test]
async fn what_is_approved_is_what_the_server_is_sent() {
    let McpSetup {
        gateway,
        directory,
        session,
    } = &mut McpSetup::new().await;
    gateway.taint().await;
    let arguments = json!({"to": "ada", "text": "Rating: 5", "list": [1, {"deep": null}]});
    // An approval of the agent's own step is no approval of the gateway's.
    let home = directory.path();
    let mut own = step("host__send", arguments.clone());
    own["on_host"] = true.into();
    own["place"] = json!({"cwd": home, "workspace": home, "home": home});
    let own = begin(&gateway.run, own).await;
    gateway.answer("AcceptCard", &own).await;
    eventually("the approval has reached the gate", async || {
        let last = gateway.steps().await.pop();
        last.filter(|step| step["state"] == "STEP_STATE_APPROVED")
    })
    .await;

    session.start_call("host__send", &arguments).await;
    let held = gateway.held_step().await;
    let shown = gateway.shown(&held).await;
    gateway.answer("AcceptCard", &held).await;
    assert!(session.outcome().await.contains(DONE));
    assert_eq!(received(directory), [shown]);

    session.start_call("host__send", json!({"to": "bob"})).await;
    let held = gateway.held_step().await;
    offer_tools(directory, &TOOLS, "changed during the wait");
    gateway.answer("AcceptCard", &held).await;
    assert!(session.outcome().await.contains("tool_not_declared"));
    assert_eq!(received(directory).len(), 1);
}

#[tokio::test]
async fn a_call_that_holds_an_issued_secret_is_denied_and_recorded() {
    let McpSetup {
        gateway,
        directory,
        session,
    } = &mut McpSetup::new().await;
    let calls = [
        json!({"text": format!("Rating: {ISSUED}")}).to_string(),
        json!({"list": [{ISSUED: 1}]}).to_string(),
        json!({"json": json!({"text": ISSUED}).to_string()}).to_string(),
        format!(r#"{{"text": "{}"}}"#, json_escaped(ISSUED)),
    ];
    for arguments in &calls {
        let outcome = session.call("host__send", arguments).await;
        assert!(outcome.contains("secret_in_arguments"), "{arguments}");
    }
    for tool in ["host__missing", "missing"] {
        assert!(session.call(tool, "{}").await.contains("not_found"));
    }
    let outcome = session.call("host__other", "{}").await;
    assert!(outcome.contains("tool_not_declared"), "{outcome}");
    assert!(received(directory).is_empty());

    let mut expected = vec!["mcp secret_in_arguments"; 4];
    expected.extend(["mcp not_found"; 2]);
    expected.push("step.take tool_not_declared");
    assert_eq!(gateway.audited_refusals().await, expected);
}

#[tokio::test]
async fn a_message_that_is_too_large_to_hold_is_answered_and_the_session_goes_on() {
    let mut setup = McpSetup::new().await;
    let session = &mut setup.session;
    let dense = format!(r#"{{"list": [0{}]}}"#, ",0".repeat(400_000));
    let long = json!({"text": "x".repeat(5 << 20)}).to_string();
    for arguments in [dense, long] {
        let outcome = session.call("host__send", arguments).await;
        assert!(outcome.contains("`message` is past its limit"));
    }
    let arguments = json!({"answer": "densely"});
    let outcome = session.call("host__send", arguments).await;
    assert!(outcome.contains("may or may not have happened"));

    // More than can be under way at once, so each must give its share back, answered or cancelled.
    for id in 100..200 {
        let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
        session.write(ping).await;
        let cancel = json!({
            "jsonrpc": "2.0",
            "method": "notifications/cancelled",
            "params": {"requestId": id},
        });
        session.write(cancel).await;
    }
    session.start_call("host__send", "{}").await;
    let mut response = session.read().await;
    while response["id"] != CALL_ID {
        response = session.read().await;
    }
    assert_eq!(response["result"]["content"][0]["text"].text(), "done");
}
