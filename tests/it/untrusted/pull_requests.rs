//! Naming a pull request contains an issue, unless an admin says otherwise.

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::create;
use crate::rig::{Text, World};

async fn is_contained(world: &World, agent: &str, issue: &str) -> bool {
    let resolved = world
        .admin
        .ok("Resolve", json!({"agent_id": agent, "issue_id": issue}))
        .await;
    resolved["resolution"].get("standard").is_none()
}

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
    let world = World::new().await;
    let agent = world.agent("a").await;
    let lead = world.run(&agent, &world.issue(json!({})).await).await;
    let approver = world.person("pat", "ROLE_APPROVER").await;
    let bridge = world
        .keyed(json!({"bridge": {"parent_issue_ids": [lead.issue], "trusted": true}}))
        .await;

    for caller in [&world.admin, &approver, &lead.api, &bridge] {
        for workspace in pull_requests() {
            let named = create(
                caller,
                json!({"parent_id": lead.issue, "workspace": workspace}),
            )
            .await;
            assert!(is_contained(&world, &agent, &named).await, "{workspace}");

            let edited = create(
                caller,
                json!({"parent_id": lead.issue, "workspace": {"ref": "main"}}),
            )
            .await;
            assert!(!is_contained(&world, &agent, &edited).await);
            caller
                .ok(
                    "UpdateIssue",
                    json!({"issue_id": edited, "workspace": workspace}),
                )
                .await;
            assert!(is_contained(&world, &agent, &edited).await, "{workspace}");

            // A child checks out what its parent does, and taking the pull request away lifts nothing.
            let child = create(caller, json!({"parent_id": edited})).await;
            caller
                .ok(
                    "UpdateIssue",
                    json!({"issue_id": edited, "workspace": {"ref": "main"}}),
                )
                .await;
            assert!(is_contained(&world, &agent, &child).await);
        }
    }
}

#[tokio::test]
async fn a_run_on_a_pull_request_gets_no_secret_and_its_comments_are_quarantined() {
    let world = World::new().await;
    let secret = world.secret("deploy", "a-secret-value").await;
    let helper = world
        .declare(
            "agents",
            json!({"name": "helper", "env": [{"name": "KEY", "secret_id": secret}]}),
        )
        .await;
    world
        .bind(
            "key",
            &secret,
            &helper,
            json!({"mode": "MODE_INJECTED", "env_name": "KEY"}),
        )
        .await;
    let issue = world.cli.json(&[
        "issue",
        "create",
        "Review",
        "--pr",
        "7",
        "--assignee",
        "helper",
    ])["id"]
        .text();
    let claimed = world
        .claim(&world.queue(&helper, &issue, json!({})).await, "600s")
        .await;
    assert_eq!(claimed.err().unwrap().reason, Reason::BindingNotAllowed);

    let run = world
        .run(
            &world.agent("plain").await,
            &world.issue(json!({"workspace": {"pull": 7}})).await,
        )
        .await;
    let comment = run
        .ok("AddComment", json!({"issue_id": run.issue, "body": "b"}))
        .await;
    assert_eq!(
        comment["comment"]["body"]["source_trust"]["disposition"],
        "DISPOSITION_QUARANTINED"
    );
}

#[tokio::test]
async fn only_an_admin_leaves_a_pull_request_standard() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let lead = world.run(&agent, &world.issue(json!({})).await).await;
    let approver = world.person("pat", "ROLE_APPROVER").await;
    let plain = world.issue(json!({"parent_id": lead.issue})).await;
    let child = json!({"title": "t", "parent_id": lead.issue, "assignee_agent_id": agent, "workspace": {"pull": 7}, "standard": true});
    let writes = [
        ("CreateIssue", child.clone()),
        ("DelegateIssue", json!({"issue": child, "standard": true})),
        (
            "UpdateIssue",
            json!({"issue_id": plain, "workspace": {"pull": 7}, "standard": true}),
        ),
    ];
    for (method, body) in writes {
        for caller in [&approver, &lead.api] {
            assert_eq!(
                caller.fails(method, body.clone()).await,
                Reason::ActionNotPermitted,
                "{method}"
            );
        }
        let issue = world.admin.ok(method, body).await["issue"]["id"].text();
        assert!(!is_contained(&world, &agent, &issue).await, "{method}");
    }

    // A policy that says `standard` is not the word of an admin, and an admin's later word holds.
    let policy = json!({"preset": "PRESET_STANDARD"});
    let issue = create(
        &lead,
        json!({"parent_id": lead.issue, "workspace": {"pull": 7}, "policy": policy}),
    )
    .await;
    assert!(is_contained(&world, &agent, &issue).await);
    world
        .admin
        .ok("SetIssuePolicy", json!({"issue_id": issue}))
        .await;
    assert_eq!(
        world.run(&agent, &issue).await.claimed["run"]["preset"],
        "PRESET_STANDARD"
    );
}

#[tokio::test]
async fn a_pull_request_that_an_earlier_release_stored_is_contained_when_it_is_claimed() {
    let world = World::new().await;
    let issue = world.issue(json!({})).await;
    // Its details as that release encoded them: the workspace `pull: 7`, and an empty pace.
    let details = match world.db {
        crate::rig::Database::Sqlite(_) => "x'120220071a00'",
        crate::rig::Database::Postgres(_) => r"'\x120220071a00'",
    };
    world
        .db
        .query(
            ServiceName::Runs,
            &format!("UPDATE issues SET details = {details} WHERE id = '{issue}' RETURNING id"),
        )
        .await;

    let run = world.run(&world.agent("a").await, &issue).await;
    assert_eq!(run.claimed["issue"]["workspace"]["pull"], 7);
    assert_eq!(run.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
}
