//! What a contained run, a tainted run or a task bridge can read, grant, spend, store and ask of people.

mod blockers;
mod grants;
mod people;
mod pull_requests;
mod reading;
mod spending;
mod storage;

use serde_json::{Value, json};

use crate::rig::{Client, Run, Text, World};

/// Makes an issue as `creator`, and returns its id.
async fn create(creator: &Client, mut fields: Value) -> String {
    fields["title"] = fields.get("title").cloned().unwrap_or("work".into());
    creator.ok("CreateIssue", fields).await["issue"]["id"].text()
}

async fn tainted_run(world: &World, agent: &str, issue: &str) -> Run {
    world.run_with(agent, issue, json!({"tainted": true})).await
}

/// One run of each kind that is untrusted, each on a new issue. `fields` has more for `CreateRun`.
async fn untrusted_runs(world: &World, agent: &str, fields: Value) -> [Run; 2] {
    let grants = json!({"boundary": {"allowed_tool_classes": {"items": ["test"]}}});
    let issue = world
        .issue(json!({"contain": true, "policy": grants}))
        .await;
    let contained = world.run_with(agent, &issue, fields.clone()).await;

    let mut fields = fields;
    fields["tainted"] = true.into();
    let tainted = world
        .run_with(agent, &world.issue(json!({})).await, fields)
        .await;
    [contained, tainted]
}

struct Bridge {
    api: Client,
    /// The issue that it files under.
    parent: String,
}

impl Bridge {
    async fn new(world: &World, assignees: &[&str]) -> Self {
        let parent = world.issue(json!({})).await;
        let scope = json!({"parent_issue_ids": [parent], "allowed_assignee_agent_ids": assignees});
        Self {
            api: world.keyed(json!({"bridge": scope})).await,
            parent,
        }
    }

    async fn file(&self) -> String {
        create(&self.api, json!({"parent_id": self.parent})).await
    }
}
