//! Tests what a contained run, a tainted run or a task bridge can read, grant, spend, store and ask
//! of people.

mod blockers;
mod grants;
mod people;
mod pull_requests;
mod reading;
mod spending;
mod storage;

use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Run, Text};

/// Creates an issue as `creator`, and returns its id.
async fn create(creator: &Client, mut fields: Value) -> String {
    if fields.get("title").is_none() {
        fields["title"] = "work".into();
    }
    creator.ok("CreateIssue", fields).await["issue"]["id"].text()
}

/// Has a run create a child of its own issue, and returns the child's id.
async fn create_child(run: &Run) -> String {
    create(run, json!({"parent_id": run.issue})).await
}

/// Has a run create a child of its own issue, and claims a run of `agent` on it.
async fn run_on_child(fixture: &Fixture, agent: &str, creator: &Run) -> Run {
    fixture.run(agent, &create_child(creator).await).await
}

/// A standard run on a new issue.
async fn standard_run(fixture: &Fixture, agent: &str) -> Run {
    fixture.run(agent, &fixture.issue(json!({})).await).await
}

/// A tainted run on a new issue that has these fields.
async fn tainted_run(fixture: &Fixture, agent: &str, issue: Value) -> Run {
    let issue = fixture.issue(issue).await;
    fixture
        .run_with(agent, &issue, json!({"tainted": true}))
        .await
}

/// The fields of a contained issue whose runs may use the tools of the class `test`.
fn contained_with_tools() -> Value {
    json!({"contain": true, "policy": {"boundary": {"allowed_tool_classes": {"items": ["test"]}}}})
}

/// A contained run and a tainted one, each on a new issue. `fields` has more for `CreateRun`.
async fn untrusted_runs(fixture: &Fixture, agent: &str, mut fields: Value) -> [Run; 2] {
    let issue = fixture.issue(contained_with_tools()).await;
    let contained = fixture.run_with(agent, &issue, fields.clone()).await;

    fields["tainted"] = true.into();
    let issue = fixture.issue(json!({})).await;
    let tainted = fixture.run_with(agent, &issue, fields).await;
    [contained, tainted]
}

/// Declares `think`, which only reads; `post`, which has an outside effect; `wipe`, which needs
/// approval; and `browse`, which taints its run. All but the last are of the class `test`.
async fn declare_tools(fixture: &Fixture) {
    let tools = json!([
        {"name": "think", "class": "test", "action": "TOOL_ACTION_READ"},
        {
            "name": "post",
            "class": "test",
            "action": "TOOL_ACTION_EXTERNAL",
            "outside_effect": true,
            "risk": "RISK_LOW",
        },
        {"name": "wipe", "class": "test", "action": "TOOL_ACTION_WRITE", "risk": "RISK_HIGH"},
        {"name": "browse", "class": "web", "action": "TOOL_ACTION_READ", "untrusted_output": true},
    ]);
    fixture
        .admin
        .ok("ApplyConfig", json!({"tools": tools}))
        .await;
}

/// An agent that cannot start without a secret in its environment.
struct AgentWithSecret {
    id: String,
    binding: String,
}

impl AgentWithSecret {
    async fn declare(fixture: &Fixture, name: &str) -> Self {
        let secret = fixture.secret("deploy", "a-secret-value").await;
        let agent = json!({"name": name, "env": [{"name": "KEY", "secret_id": secret}]});
        let id = fixture.declare("agents", agent).await;
        let injected = json!({"mode": "MODE_INJECTED", "env_name": "KEY"});
        let binding = fixture.bind("key", &secret, &id, injected).await;
        Self { id, binding }
    }
}

/// A request for `MoveIssue`.
fn cancel(issue: &str) -> Value {
    json!({"issue_id": issue, "status": "ISSUE_STATUS_CANCELLED"})
}

/// The key of a task bridge that is not trusted.
struct Bridge {
    api: Client,
    /// The issue that it files under.
    parent: String,
}

impl Bridge {
    async fn new(fixture: &Fixture) -> Self {
        let parent = fixture.issue(json!({})).await;
        let scope = json!({"parent_issue_ids": [parent]});
        Self {
            api: fixture.keyed(json!({"bridge": scope})).await,
            parent,
        }
    }

    /// Files an issue, and returns its id.
    async fn file(&self) -> String {
        create(&self.api, json!({"parent_id": self.parent})).await
    }
}
