//! Tests task trees: delegation, blockers, wakes, dispatch and recovery. Most of these run the
//! services in this process, on a clock that the test moves.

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

use crate::rig::{Client, Fixture, Run, Text};

/// In everything that a contained agent writes.
const MARKER: &str = "marker-7c41e9";

/// A cluster with two agents that a runner can start.
struct Team {
    fixture: Fixture,
    lead: String,
    reviewer: String,
}

impl Deref for Team {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

fn reasons(wakes: &[Value]) -> Vec<String> {
    wakes
        .iter()
        .map(|wake| wake["reason"].word("WAKE_REASON_"))
        .collect()
}

/// The reasons of the wakes that a run was given.
fn woken_for(run: &Run) -> Vec<String> {
    reasons(run.claimed["wakes"].as_array().unwrap())
}

/// A request for `MoveIssue`.
fn move_to(issue: &str, status: &str) -> Value {
    json!({"issue_id": issue, "status": format!("ISSUE_STATUS_{}", status.to_uppercase())})
}

/// A request for `MoveIssue` that blocks the issue until a person has done `action`.
fn blocked_for_a_person(issue: &str, action: &str) -> Value {
    json!({"issue_id": issue, "status": "ISSUE_STATUS_BLOCKED", "owner": {}, "action": action})
}

/// A request for `SetBlockers`.
fn add_blocker(issue: &str, blocker: &str) -> Value {
    json!({"issue_id": issue, "add_issue_ids": [blocker]})
}

/// A request for `SetBlockers`.
fn remove_blocker(issue: &str, blocker: &str) -> Value {
    json!({"issue_id": issue, "remove_issue_ids": [blocker]})
}

/// A request for `AddComment`.
fn comment(issue: &str, body: &str) -> Value {
    json!({"issue_id": issue, "body": body})
}

/// Delegates a contained child of `parent` to `agent`, and returns the child's id.
async fn delegate(caller: &Client, parent: &str, agent: &str) -> String {
    let child = json!({"title": "part", "parent_id": parent, "assignee_agent_id": agent});
    caller.ok("DelegateIssue", json!({"issue": child})).await["issue"]["id"].text()
}

/// Has a run finish its own issue, and returns that issue.
async fn finish_issue(run: &Run) -> Value {
    run.ok("FinishIssue", json!({"issue_id": run.issue})).await["issue"].take()
}

impl Team {
    async fn new() -> Self {
        Self::on(Fixture::in_process().await).await
    }

    async fn on(fixture: Fixture) -> Self {
        let lead = json!({"name": "lead", "command": ["true"]});
        let reviewer = json!({"name": "reviewer", "command": ["true"]});
        Self {
            lead: fixture.declare("agents", lead).await,
            reviewer: fixture.declare("agents", reviewer).await,
            fixture,
        }
    }

    /// Creates an issue that is assigned to `agent`.
    async fn issue_for(&self, agent: &str) -> String {
        self.issue(json!({"assignee_agent_id": agent})).await
    }

    /// Claims the only run that is ready.
    async fn next_run(&self) -> Run {
        let mut runs = self.dispatch().await;
        let wakes: Vec<_> = runs.iter().map(woken_for).collect();
        assert_eq!(runs.len(), 1, "{wakes:?}");
        runs.remove(0)
    }

    /// Asserts that no run is ready, even after every backoff is over.
    async fn assert_nothing_starts(&self) {
        self.advance_clock(500).await;
        let wakes: Vec<_> = self.dispatch().await.iter().map(woken_for).collect();
        assert!(wakes.is_empty(), "{wakes:?}");
    }

    /// Has the lead delegate and exit. Returns the lead's issue and the contained reviewer's run.
    async fn delegated_review(&self) -> (String, Run) {
        let parent = self.issue_for(&self.lead).await;
        let lead = self.next_run().await;
        delegate(&lead, &parent, &self.reviewer).await;
        self.exit(&lead, 0).await;
        (parent, self.next_run().await)
    }

    /// An issue's status and, after a colon, why it was handed to someone.
    async fn state(&self, issue: &str) -> String {
        let issue = self.admin.ok("GetIssue", json!({"issue_id": issue})).await["issue"].take();
        let status = issue["status"].word("ISSUE_STATUS_");
        match issue["handoff"].get("need") {
            Some(need) => format!("{status}: {}", need.word("NEED_")),
            None => status,
        }
    }

    async fn wakes(&self, issue: &str) -> Vec<Value> {
        let request = json!({"issue_id": issue});
        self.admin.list("ListWakes", request).await.unwrap()
    }

    /// The text of each comment on an issue.
    async fn comments(&self, issue: &str) -> Vec<String> {
        let request = json!({"issue_id": issue});
        let comments = self.admin.list("ListComments", request).await.unwrap();
        comments
            .iter()
            .map(|comment| comment["body"]["text"].text())
            .collect()
    }

    /// The situation of each issue that waits for a person.
    async fn inbox(&self) -> Vec<Value> {
        let request = json!({"for_people": true});
        self.admin.list("ListSituations", request).await.unwrap()
    }

    /// Has the admin comment on an issue.
    async fn comment_on(&self, issue: &str) {
        self.admin.ok("AddComment", comment(issue, "Go on.")).await;
    }

    /// Has the admin accept a card.
    async fn accept(&self, card: &Value) {
        let request = json!({"card_id": card["id"], "target_digest": card["target_digest"]});
        self.admin.ok("AcceptCard", request).await;
    }

    /// Has the admin replace an issue's policy with an empty one.
    async fn lift_policy(&self, issue: &str) {
        let request = json!({"issue_id": issue, "policy": {}});
        self.admin.ok("SetIssuePolicy", request).await;
    }
}
