//! Another server's tools, which the gateway carries out on the host for a sandboxed run.

use std::fs;

use paddock_gateway::Settings;
use paddock_trust::Reason;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Gateway, ISSUED,
    refusals::recorded,
    session::{Session, offer_tools, scripted_server},
};
use crate::{
    gate::{begin, finish, said, step, with},
    rig::{Text, eventually},
};

/// A run with the tools `host__shell` and `host__send`, and the server's undeclared `host__other`.
struct Stage {
    gateway: Gateway,
    /// The server's directory, which is also its home.
    directory: TempDir,
    session: Session,
}

const TOOLS: [&str; 3] = ["shell", "send", "other"];

impl Stage {
    async fn new() -> Self {
        let (mcp, directory) = scripted_server(&TOOLS).await;
        let settings = Settings {
            mcp,
            ..Settings::default()
        };
        let gateway = Gateway::start(&[], json!({}), settings).await;
        // The class is one that the run's boundary grants.
        let tools = json!([
            {"name": "host__shell", "class": "egress", "action": "TOOL_ACTION_WRITE", "shell_argument": "command"},
            {"name": "host__send", "class": "egress", "action": "TOOL_ACTION_EXTERNAL", "risk": "RISK_LOW", "outside_effect": true},
        ]);
        gateway
            .world
            .admin
            .ok("ApplyConfig", json!({"tools": tools}))
            .await;

        let session = Session::open(&gateway.address).await;
        Self {
            gateway,
            directory,
            session,
        }
    }

    /// The arguments of each call that has reached the server.
    fn received(&self) -> Vec<Value> {
        let calls = fs::read_to_string(self.directory.path().join("calls")).unwrap_or_default();
        calls
            .lines()
            .map(|line| line.parse::<Value>().unwrap()["params"]["arguments"].take())
            .collect()
    }
}

#[tokio::test]
async fn a_tool_on_the_host_is_judged_as_on_the_host() {
    let mut stage = Stage::new().await;
    for command in [
        "rm -rf ~/documents",
        "rm -rf documents",
        "echo x > mcp.json",
        "rm -rf /workspace/a",
        "rm -rf /srv",
    ] {
        stage
            .session
            .start_call("host__shell", json!({"command": command}))
            .await;
        let held = stage.gateway.held_step().await;
        stage.gateway.answer("RejectCard", &held).await;
        assert!(
            stage.session.outcome().await.contains("approval_rejected"),
            "{command}"
        );
    }
    assert!(
        stage
            .session
            .call("host__shell", json!({"command": "ls"}))
            .await
            .contains("done")
    );
    assert_eq!(stage.received(), [json!({"command": "ls"})]);
}

#[tokio::test]
async fn the_agent_can_neither_finish_nor_forestall_the_gateways_step() {
    let mut stage = Stage::new().await;
    let run = stage.gateway.run.clone();
    let arguments = json!({"to": "ada, slowly"});
    let same = step("host__send", arguments.clone());
    let forged = begin(&run, with(same.clone(), "on_host", true)).await;
    finish(&run, &forged, json!({"result": "forged"})).await;

    stage.session.start_call("host__send", &arguments).await;
    let running = async || {
        stage
            .gateway
            .steps()
            .await
            .pop()
            .filter(|step| step["id"] != forged["step_id"])
    };
    let running = eventually("the gateway has its own step", running).await;
    assert_eq!(running["state"], "STEP_STATE_RUNNING");
    for named in [json!({"step_id": running["id"]}), json!({"step": same})] {
        let request = with(named, "state", "STEP_STATE_FAILED");
        assert_eq!(
            run.fails("FinishStep", request).await,
            Reason::ServiceCredentialRequired
        );
    }
    fs::write(stage.directory.path().join("go"), "").unwrap();
    assert!(stage.session.outcome().await.contains("done"));

    // Nor can it take the key back, which would make the gateway forget.
    assert_eq!(
        said(&begin(&run, with(same, "repeat", true)).await),
        "replay"
    );
    assert!(
        stage
            .session
            .call("host__send", &arguments)
            .await
            .contains("was not done again")
    );
    assert_eq!(stage.received(), [arguments]);
}

#[tokio::test]
async fn what_is_approved_is_what_the_server_is_sent() {
    let mut stage = Stage::new().await;
    stage.gateway.taint().await;
    let arguments = json!({"to": "ada", "text": "Rating: 5", "list": [1, {"deep": null}]});
    // A yes to the agent's own step is no yes to the gateway's.
    let place = json!({"cwd": stage.directory.path(), "workspace": stage.directory.path(), "home": stage.directory.path()});
    let own = with(
        with(step("host__send", arguments.clone()), "on_host", true),
        "place",
        place,
    );
    let own = begin(&stage.gateway.run, own).await;
    stage.gateway.answer("AcceptCard", &own).await;
    let approved = async || {
        stage
            .gateway
            .steps()
            .await
            .pop()
            .filter(|step| step["state"] == "STEP_STATE_APPROVED")
    };
    eventually("the yes has reached the gate", approved).await;

    stage.session.start_call("host__send", &arguments).await;
    let held = stage.gateway.held_step().await;
    let shown = stage.gateway.shown(&held).await;
    stage.gateway.answer("AcceptCard", &held).await;
    assert!(stage.session.outcome().await.contains("done"));
    assert_eq!(stage.received(), [shown]);

    stage
        .session
        .start_call("host__send", json!({"to": "bob"}))
        .await;
    let held = stage.gateway.held_step().await;
    offer_tools(&stage.directory, &TOOLS, "changed during the wait");
    stage.gateway.answer("AcceptCard", &held).await;
    assert!(stage.session.outcome().await.contains("tool_not_declared"));
    assert_eq!(stage.received().len(), 1);
}

#[tokio::test]
async fn a_call_that_holds_an_issued_secret_is_denied_and_recorded() {
    let mut stage = Stage::new().await;
    let unicode: String = ISSUED
        .bytes()
        .map(|byte| format!("\\u{byte:04x}"))
        .collect();
    let calls = [
        json!({"text": format!("Rating: {ISSUED}")}).to_string(),
        json!({"list": [{ISSUED: 1}]}).to_string(),
        json!({"json": json!({"text": ISSUED}).to_string()}).to_string(),
        format!(r#"{{"text": "{unicode}"}}"#),
    ];
    for arguments in &calls {
        assert!(
            stage
                .session
                .call("host__send", arguments)
                .await
                .contains("secret_in_arguments"),
            "{arguments}"
        );
    }
    for tool in ["host__missing", "missing"] {
        assert!(stage.session.call(tool, "{}").await.contains("not_found"));
    }
    assert!(
        stage
            .session
            .call("host__other", "{}")
            .await
            .contains("tool_not_declared")
    );
    assert!(stage.received().is_empty());

    let expected = [
        ["mcp secret_in_arguments"; 4].as_slice(),
        &["mcp not_found"; 2],
        &["step.take tool_not_declared"],
    ];
    assert_eq!(recorded(&stage.gateway).await, expected.concat());
}

#[tokio::test]
async fn a_message_that_is_too_large_to_hold_is_answered_and_the_session_goes_on() {
    let mut stage = Stage::new().await;
    let dense = format!(r#"{{"list": [0{}]}}"#, ",0".repeat(400_000));
    assert!(
        stage
            .session
            .call("host__send", dense)
            .await
            .contains("`message` is past its limit")
    );
    let long = json!({"text": "x".repeat(5 << 20)});
    assert!(
        stage
            .session
            .call("host__send", long)
            .await
            .contains("`message` is past its limit")
    );
    assert!(
        stage
            .session
            .call("host__send", json!({"answer": "densely"}))
            .await
            .contains("may or may not have happened")
    );

    // More than can be under way at once, so each must give its share back, answered or cancelled.
    for id in 100..200 {
        stage
            .session
            .write(json!({"jsonrpc": "2.0", "id": id, "method": "ping"}))
            .await;
        stage
            .session
            .write(
                json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}),
            )
            .await;
    }
    stage.session.start_call("host__send", "{}").await;
    let response = loop {
        let response = stage.session.read().await;
        if response["id"] == 7 {
            break response;
        }
    };
    assert_eq!(response["result"]["content"][0]["text"].text(), "done");
}
