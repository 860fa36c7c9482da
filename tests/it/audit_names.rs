//! Each call is audited under an action whose name says what the call does.

use paddock_api::{METHODS, ServiceName};
use serde_json::json;
use strum::VariantArray;

use crate::rig::{Client, Fixture};

/// How the name of a method that only reads begins.
const READ_VERBS: [&str; 8] = [
    "Get",
    "List",
    "Read",
    "Watch",
    "Verify",
    "Resolve",
    "Explain",
    "Authorize",
];
/// How the name of an action that only reads ends.
const READ_SUFFIXES: [&str; 4] = [".read", ".list", ".audit", ".verify"];

#[test]
fn no_read_is_named_as_a_write_and_no_write_as_a_read() {
    // A run's input is read as a part of holding the run.
    let exceptions = ["ReadParcel"];
    for method in METHODS {
        if method.is_internal() || method.is_for_signing_in() {
            continue;
        }
        let (_, name) = method.names();
        let is_read = READ_VERBS.iter().any(|verb| name.starts_with(verb));
        let is_named_as_read = READ_SUFFIXES.iter().any(|end| method.action.ends_with(end));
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
    let fixture = Fixture::in_process().await;
    // A bridge may do almost nothing, so its calls are decided and go no further.
    let parent = fixture.issue(json!({})).await;
    let owner = json!({"bridge": {"parent_issue_ids": [parent]}});
    let (key, token) = fixture.key(owner).await;
    let bridge = fixture.bare.as_caller(&token);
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
    for service in ServiceName::VARIANTS {
        let query = json!({"query": {"caller_id": key, "page_size": 200}});
        let reply = fixture
            .admin
            .ok(&format!("{service}.ListAudit"), query)
            .await;
        for record in reply["page"]["records"].as_array().unwrap() {
            let method = METHODS
                .iter()
                .find(|method| record["method"] == method.path)
                .unwrap();
            assert_eq!(record["action"], method.action, "{}", method.path);
            count += 1;
        }
    }
    assert!(count > 100, "{count}");

    let unpause = json!({"payer": {"level": "LEVEL_COMPANY"}, "paused": false});
    fixture.admin.ok("SetPaused", unpause).await;
    let query = json!({"query": {"action": "run.unpause"}});
    let lifted = fixture.admin.ok("runs.ListAudit", query).await;
    assert_eq!(lifted["page"]["records"].as_array().unwrap().len(), 1);
}
