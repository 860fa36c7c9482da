//! Each call is audited as what it is.

use paddock_api::{METHODS, ServiceName};
use serde_json::json;
use strum::VariantArray;

use crate::rig::{Client, World};

#[test]
fn no_read_is_named_as_a_write_and_no_write_as_a_read() {
    // A run's input is read as a part of holding the run.
    let exceptions = ["ReadParcel"];
    for method in METHODS
        .iter()
        .filter(|method| !method.is_internal() && !method.is_for_signing_in())
    {
        let name = method.names().1;
        let reads = [
            "Get",
            "List",
            "Read",
            "Watch",
            "Verify",
            "Resolve",
            "Explain",
            "Authorize",
        ];
        let is_read = reads.iter().any(|verb| name.starts_with(verb));
        let is_named_as_read = [".read", ".list", ".audit", ".verify"]
            .iter()
            .any(|end| method.action.ends_with(end));
        assert!(
            is_read == is_named_as_read || exceptions.contains(&name),
            "{name} is {}",
            method.action
        );
    }
}

#[test]
fn resuming_waking_and_settling_each_have_an_action_of_their_own() {
    for (action, name) in [
        ("run.resume", "ResumeRun"),
        ("issue.wake", "WakeIssue"),
        ("step.settle", "SettleStep"),
    ] {
        let found: Vec<_> = METHODS
            .iter()
            .filter(|method| method.action == action)
            .map(|method| method.names().1)
            .collect();
        assert_eq!(found, [name]);
    }
}

#[tokio::test]
async fn each_call_is_recorded_under_the_action_that_its_method_declares() {
    let world = World::here().await;
    // A bridge may do almost nothing, so its calls are decided and go no further.
    let parent = world.issue(json!({})).await;
    let (key, token) = world
        .key(json!({"bridge": {"parent_issue_ids": [parent]}}))
        .await;
    let bridge = world.bare.as_caller(&token);
    for method in METHODS {
        let name = Client::name(method);
        let request = if name == "SetPaused" {
            json!({"paused": true})
        } else {
            json!({})
        };
        let _ = bridge.call(&name, request).await;
    }
    let mut count = 0;
    for room in ServiceName::VARIANTS {
        let query = json!({"query": {"caller_id": key, "page_size": 200}});
        for record in world.admin.ok(&format!("{room}.ListAudit"), query).await["page"]["records"]
            .as_array()
            .unwrap()
        {
            let method = METHODS
                .iter()
                .find(|method| record["method"] == method.path)
                .unwrap();
            assert_eq!(record["action"], method.action, "{}", method.path);
            count += 1;
        }
    }
    assert!(count > 100, "{count}");

    world
        .admin
        .ok(
            "SetPaused",
            json!({"payer": {"level": "LEVEL_COMPANY"}, "paused": false}),
        )
        .await;
    let lifted = world
        .admin
        .ok(
            "runs.ListAudit",
            json!({"query": {"action": "run.unpause"}}),
        )
        .await;
    assert_eq!(lifted["page"]["records"].as_array().unwrap().len(), 1);
}
