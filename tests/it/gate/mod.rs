//! The step gate, on two replicas of each service.

mod approvals;
mod budgets;
mod crash;
mod explain;
mod idempotency;
mod permission;
mod terminal;

use serde_json::{Value, json};

use crate::rig::{Client, Run, Shape, Text, World};

/// A cluster with a few tools, and a standard run of the agent `a`.
pub async fn stage(run: Value) -> (World, Run) {
    let world = World::shaped(Shape::replicated()).await;
    let tool = |name: &str, action: &str, rest: Value| {
        let mut tool = json!({"name": name, "class": "test", "action": format!("TOOL_ACTION_{action}"), "entity_arguments": ["to"]});
        tool.as_object_mut()
            .unwrap()
            .extend(rest.as_object().unwrap().clone());
        tool
    };
    let tools = [
        tool("look", "READ", json!({})),
        tool("costly", "READ", json!({"cost": 10})),
        tool(
            "browse",
            "READ",
            json!({"untrusted_output": true, "schema_digest": "v1"}),
        ),
        tool(
            "post",
            "EXTERNAL",
            json!({"outside_effect": true, "risk": "RISK_LOW"}),
        ),
        tool("mail", "EXTERNAL", json!({"outside_effect": true})),
        tool("wipe", "WRITE", json!({"risk": "RISK_HIGH"})),
    ];
    world.admin.ok("ApplyConfig", json!({"tools": tools})).await;
    let run = world
        .run_with(&world.agent("a").await, &world.issue(json!({})).await, run)
        .await;
    (world, run)
}

pub fn step(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": arguments.to_string()})
}

/// `value` with one more field.
pub fn with(mut value: Value, field: &str, held: impl Into<Value>) -> Value {
    value[field] = held.into();
    value
}

pub async fn begin(run: &Client, step: Value) -> Value {
    run.ok("BeginStep", json!({"step": step})).await
}

/// Waits for a person's answer to reach the gate.
pub async fn wait(run: &Client, step: Value) -> Value {
    run.ok("BeginStep", json!({"step": step, "wait": "25s"}))
        .await
}

pub async fn finish(run: &Client, begun: &Value, fields: Value) -> Value {
    assert_eq!(said(begun), "proceed");
    let state = fields
        .get("state")
        .cloned()
        .unwrap_or("STEP_STATE_SUCCEEDED".into());
    run.ok(
        "FinishStep",
        with(
            with(fields, "state", state),
            "step_id",
            begun["step_id"].clone(),
        ),
    )
    .await["step"]
        .take()
}

/// An answer in a few words: the decision, and the most telling of its stop reason, rule and reason.
pub fn said(answer: &Value) -> String {
    let ruling = answer.get("ruling").unwrap_or(answer);
    let word = |field: &str, prefix| {
        ruling[field]
            .text()
            .trim_start_matches(prefix)
            .to_lowercase()
    };
    let decision = word("decision", "DECISION_");
    let why = match decision.as_str() {
        "stop" => word("stop_reason", "STOP_REASON_"),
        "confirm" => ruling["rule"].text(),
        _ => ruling["reason"].text(),
    };
    format!("{decision} {why}").trim().to_owned()
}

/// Answers the card of a step that was held.
pub async fn decide(person: &Client, method: &str, held: &Value, fields: Value) {
    let card = person
        .ok("GetCard", json!({"card_id": held["card_id"]}))
        .await["card"]
        .take();
    person
        .ok(
            method,
            with(
                with(fields, "card_id", card["id"].clone()),
                "target_digest",
                card["target_digest"].clone(),
            ),
        )
        .await;
}

pub fn count(answers: &[Value], what: &str) -> usize {
    answers.iter().filter(|answer| said(answer) == what).count()
}
