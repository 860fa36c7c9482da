//! Naming a pull request contains an issue, unless an admin says otherwise.

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{AgentWithSecret, create, standard_run};
use crate::rig::{Database, Fixture, Text};

async fn is_contained(fixture: &Fixture, agent: &str, issue: &str) -> bool {
    let request = json!({"agent_id": agent, "issue_id": issue});
    let resolved = fixture.admin.ok("Resolve", request).await;
    resolved["resolution"].get("standard").is_none()
}

/// The ways in which an issue's workspace can name a pull request.
fn pull_requests() -> [Value; 4] {
    [
        json!({"pull": 7}),
        json!({"ref": "refs/pull/7/head"}),
        json!({"ref": "merge-requests/7/head"}),
        json!({"ref": "main", "base": "origin/pr/7"}),
    ]
}

#[tokio::test]
async fn naming_a_pull_request_at_creation_or_by_an_edit_contains_the_issue() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let lead = standard_run(&fixture, &agent).await;
    let approver = fixture.person("pat", "ROLE_APPROVER").await;
    let scope = json!({"parent_issue_ids": [lead.issue], "trusted": true});
    let bridge = fixture.keyed(json!({"bridge": scope})).await;

    for caller in [&fixture.admin, &approver, &lead.api, &bridge] {
        for workspace in pull_requests() {
            let fields = json!({"parent_id": lead.issue, "workspace": workspace});
            let named = create(caller, fields).await;
            assert!(is_contained(&fixture, &agent, &named).await, "{workspace}");

            let fields = json!({"parent_id": lead.issue, "workspace": {"ref": "main"}});
            let edited = create(caller, fields).await;
            assert!(!is_contained(&fixture, &agent, &edited).await);
            let edit = json!({"issue_id": edited, "workspace": workspace});
            caller.ok("UpdateIssue", edit).await;
            assert!(is_contained(&fixture, &agent, &edited).await, "{workspace}");

            // A child checks out what its parent does, and taking the pull request away lifts
            // nothing.
            let child = create(caller, json!({"parent_id": edited})).await;
            let undo = json!({"issue_id": edited, "workspace": {"ref": "main"}});
            caller.ok("UpdateIssue", undo).await;
            assert!(is_contained(&fixture, &agent, &child).await);
        }
    }
}

#[tokio::test]
async fn a_run_on_a_pull_request_gets_no_secret_and_its_comments_are_quarantined() {
    let fixture = Fixture::new().await;
    let helper = AgentWithSecret::declare(&fixture, "helper").await;
    let command = ["issue", "create", "Review", "--pr=7", "--assignee=helper"];
    let issue = fixture.cli.json(&command)["id"].text();
    let queued = fixture.queue(&helper.id, &issue, json!({})).await;
    let refusal = fixture.claim(&queued, "600s").await.err().unwrap();
    assert_eq!(refusal.reason, Reason::BindingNotAllowed);

    let issue = json!({"workspace": {"pull": 7}});
    let run = fixture.run_on_new_issue("plain", issue).await;
    let comment = json!({"issue_id": run.issue, "body": "b"});
    let body = run.ok("AddComment", comment).await["comment"]["body"].take();
    assert_eq!(
        body["source_trust"]["disposition"],
        "DISPOSITION_QUARANTINED"
    );
}

#[tokio::test]
async fn only_an_admin_leaves_a_pull_request_standard() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let lead = standard_run(&fixture, &agent).await;
    let approver = fixture.person("pat", "ROLE_APPROVER").await;
    let plain = fixture.issue(json!({"parent_id": lead.issue})).await;
    let child = json!({
        "title": "t",
        "parent_id": lead.issue,
        "assignee_agent_id": agent,
        "workspace": {"pull": 7},
        "standard": true,
    });
    let edit = json!({"issue_id": plain, "workspace": {"pull": 7}, "standard": true});
    let writes = [
        ("CreateIssue", child.clone()),
        ("DelegateIssue", json!({"issue": child, "standard": true})),
        ("UpdateIssue", edit),
    ];
    for (method, body) in writes {
        for caller in [&approver, &lead.api] {
            let reason = caller.fails(method, body.clone()).await;
            assert_eq!(reason, Reason::ActionNotPermitted, "{method}");
        }
        let issue = fixture.admin.ok(method, body).await["issue"]["id"].text();
        assert!(!is_contained(&fixture, &agent, &issue).await, "{method}");
    }

    // A policy that says `standard` is not the word of an admin, and an admin's later word holds.
    let policy = json!({"preset": "PRESET_STANDARD"});
    let fields = json!({"parent_id": lead.issue, "workspace": {"pull": 7}, "policy": policy});
    let issue = create(&lead, fields).await;
    assert!(is_contained(&fixture, &agent, &issue).await);
    let no_policy = json!({"issue_id": issue});
    fixture.admin.ok("SetIssuePolicy", no_policy).await;
    let run = fixture.run(&agent, &issue).await;
    assert_eq!(run.claimed["run"]["preset"], "PRESET_STANDARD");
}

#[tokio::test]
async fn a_pull_request_that_an_earlier_release_stored_is_contained_when_it_is_claimed() {
    let fixture = Fixture::new().await;
    let issue = fixture.issue(json!({})).await;
    // Its details as that release encoded them: the workspace `pull: 7`, and an empty pace.
    let details = match fixture.db {
        Database::Sqlite(_) => "x'120220071a00'",
        Database::Postgres(_) => r"'\x120220071a00'",
    };
    let update = format!("UPDATE issues SET details = {details} WHERE id = '{issue}' RETURNING id");
    fixture.db.query(ServiceName::Runs, &update).await;

    let run = fixture.run(&fixture.agent("a").await, &issue).await;
    assert_eq!(run.claimed["issue"]["workspace"]["pull"], 7);
    assert_eq!(run.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
}
