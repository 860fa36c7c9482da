//! Tests the step gate, which decides each step of a run, on two replicas of each service.

mod approvals;
mod budgets;
mod crash;
mod explain;
mod idempotency;
mod permission;
mod terminal;

use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Run, Text, Topology};

/// Starts a cluster that has a few tools, and a standard run of the agent `a`. `run_fields` are
/// fields of `CreateRunRequest`.
async fn set_up(run_fields: Value) -> (Fixture, Run) {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let mut tools = [
        json!({"name": "look", "action": "TOOL_ACTION_READ"}),
        json!({"name": "costly", "action": "TOOL_ACTION_READ", "cost": 10}),
        json!({
            "name": "browse",
            "action": "TOOL_ACTION_READ",
            "untrusted_output": true,
            "schema_digest": "v1",
        }),
        json!({
            "name": "post",
            "action": "TOOL_ACTION_EXTERNAL",
            "outside_effect": true,
            "risk": "RISK_LOW",
        }),
        json!({"name": "mail", "action": "TOOL_ACTION_EXTERNAL", "outside_effect": true}),
        json!({"name": "wipe", "action": "TOOL_ACTION_WRITE", "risk": "RISK_HIGH"}),
    ];
    for tool in &mut tools {
        tool["class"] = "test".into();
        tool["entity_arguments"] = json!(["to"]);
    }
    fixture
        .admin
        .ok("ApplyConfig", json!({"tools": tools}))
        .await;
    let issue = fixture.issue(json!({})).await;
    let run = fixture.run_of("a", &issue, run_fields).await;
    (fixture, run)
}

/// Cancels a run of the agent `a`, and claims a retry of it.
async fn cancel_and_retry(fixture: &Fixture, run: &Run) -> Run {
    fixture.cancel(run).await;
    let fields = json!({"retry_of_run_id": run.id});
    fixture.run_of("a", &run.issue, fields).await
}

/// A proposal to call `tool`.
pub fn step(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": arguments.to_string()})
}

/// `object` with one more field.
pub fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}

pub async fn begin(run: &Client, step: Value) -> Value {
    run.ok("BeginStep", json!({"step": step})).await
}

/// Begins a step, and returns only what the gate [`said`].
pub async fn ruling_on(run: &Client, step: Value) -> String {
    said(&begin(run, step).await)
}

/// Begins a step, and if it is held, waits for a person's answer to reach the gate.
pub async fn wait(run: &Client, step: Value) -> Value {
    let request = json!({"step": step, "wait": "25s"});
    run.ok("BeginStep", request).await
}

/// Finishes a step that was told to proceed. It succeeds, unless `fields` has another state.
pub async fn finish(run: &Client, begun: &Value, mut fields: Value) -> Value {
    assert_eq!(said(begun), "proceed");
    fields["step_id"] = begun["step_id"].clone();
    if fields.get("state").is_none() {
        fields["state"] = "STEP_STATE_SUCCEEDED".into();
    }
    run.ok("FinishStep", fields).await["step"].take()
}

/// Begins a step that must proceed, and finishes it.
pub async fn perform(run: &Client, step: Value, fields: Value) -> Value {
    finish(run, &begin(run, step).await, fields).await
}

/// Sums up the gate's answer as its decision and the cause, such as `deny tool_not_declared`.
pub fn said(answer: &Value) -> String {
    let ruling = answer.get("ruling").unwrap_or(answer);
    let decision = ruling["decision"].word("DECISION_");
    let cause = match decision.as_str() {
        "stop" => ruling["stop_reason"].word("STOP_REASON_"),
        "confirm" => ruling["rule"].text(),
        _ => ruling["reason"].text(),
    };
    format!("{decision} {cause}").trim().to_owned()
}

/// Answers the card of a step that was held, with `AcceptCard` or `RejectCard`.
pub async fn decide(person: &Client, method: &str, held: &Value, mut fields: Value) {
    let request = json!({"card_id": held["card_id"]});
    let card = person.ok("GetCard", request).await["card"].take();
    fields["card_id"] = card["id"].clone();
    fields["target_digest"] = card["target_digest"].clone();
    person.ok(method, fields).await;
}

/// Counts the answers in which the gate [`said`] this.
pub fn count(answers: &[Value], what: &str) -> usize {
    answers.iter().filter(|answer| said(answer) == what).count()
}
