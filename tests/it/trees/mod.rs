//! Task trees. Most of these run the services in this process, on a clock that the test moves.

mod blockers;
mod channels;
mod dispatch;
mod invariants;
mod recovery;
mod runner;
mod simulation;
mod soak;
mod watchdog;

use std::ops::Deref;

pub use runner::Runner;
use serde_json::{Value, json};

use crate::rig::{Client, Run, Text, World};

/// In everything that a contained agent writes.
const MARKER: &str = "marker-7c41e9";

struct Farm {
    world: World,
    lead: String,
    reviewer: String,
}

impl Deref for Farm {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// An enum's word, as the CLI has it.
fn word(value: &Value, prefix: &str) -> String {
    value.text().strip_prefix(prefix).unwrap().to_lowercase()
}

fn reasons(wakes: &[Value]) -> Vec<String> {
    wakes
        .iter()
        .map(|wake| word(&wake["reason"], "WAKE_REASON_"))
        .collect()
}

fn woken_for(run: &Run) -> Vec<String> {
    reasons(run.claimed["wakes"].as_array().unwrap())
}

fn moving(issue: &str, status: &str) -> Value {
    json!({"issue_id": issue, "status": format!("ISSUE_STATUS_{}", status.to_uppercase())})
}

fn stuck(issue: &str, action: &str) -> Value {
    json!({"issue_id": issue, "status": "ISSUE_STATUS_BLOCKED", "owner": {}, "action": action})
}

async fn delegate(from: &Client, parent: &str, agent: &str) -> String {
    let child = json!({"title": "part", "parent_id": parent, "assignee_agent_id": agent});
    from.ok("DelegateIssue", json!({"issue": child})).await["issue"]["id"].text()
}

impl Farm {
    async fn new() -> Self {
        Self::on(World::here().await).await
    }

    async fn on(world: World) -> Self {
        let startable = async |name| {
            world
                .declare("agents", json!({"name": name, "command": ["true"]}))
                .await
        };
        Self {
            lead: startable("lead").await,
            reviewer: startable("reviewer").await,
            world,
        }
    }

    async fn task(&self, agent: &str) -> String {
        self.issue(json!({"assignee_agent_id": agent})).await
    }

    /// The only run that is ready.
    async fn next(&self) -> Run {
        let mut runs = self.dispatch().await;
        assert_eq!(
            runs.len(),
            1,
            "{:?}",
            runs.iter().map(woken_for).collect::<Vec<_>>()
        );
        runs.remove(0)
    }

    async fn stays_quiet(&self) {
        self.pass(500).await;
        assert_eq!(
            self.dispatch()
                .await
                .iter()
                .map(woken_for)
                .collect::<Vec<_>>(),
            [[""; 0]; 0]
        );
    }

    /// A lead that has delegated and exited, and the run of its contained reviewer.
    async fn delegated(&self) -> (String, Run) {
        let parent = self.task(&self.lead).await;
        let lead = self.next().await;
        delegate(&lead, &parent, &self.reviewer).await;
        self.exit(&lead, 0).await;
        (parent, self.next().await)
    }

    async fn get(&self, issue: &str) -> Value {
        self.admin.ok("GetIssue", json!({"issue_id": issue})).await["issue"].take()
    }

    /// Its status, and after a colon why it was handed to someone.
    async fn state(&self, issue: &str) -> String {
        let issue = self.get(issue).await;
        let need = issue["handoff"]
            .get("need")
            .map(|need| format!(": {}", word(need, "NEED_")));
        word(&issue["status"], "ISSUE_STATUS_") + &need.unwrap_or_default()
    }

    async fn wakes(&self, issue: &str) -> Vec<Value> {
        self.admin
            .list("ListWakes", json!({"issue_id": issue}))
            .await
            .unwrap()
    }

    async fn comments(&self, issue: &str) -> Vec<String> {
        let all = self
            .admin
            .list("ListComments", json!({"issue_id": issue}))
            .await
            .unwrap();
        all.iter()
            .map(|comment| comment["body"]["text"].text())
            .collect()
    }

    async fn say(&self, issue: &str) {
        self.admin
            .ok("AddComment", json!({"issue_id": issue, "body": "Go on."}))
            .await;
    }
}
