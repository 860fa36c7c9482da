//! A policy that an untrusted run attaches can only narrow.

use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{AgentWithSecret, standard_run, tainted_run};
use crate::rig::{Fixture, Text};

fn granting(agents: &[&str], bindings: &[&str], tool_classes: &[&str]) -> Value {
    json!({"boundary": {
        "allowed_agent_ids": {"items": agents},
        "allowed_secret_binding_ids": {"items": bindings},
        "allowed_tool_classes": {"items": tool_classes},
    }})
}

/// How many agents, bindings and tool classes the stored policy of `issue` grants.
async fn count_grants(fixture: &Fixture, issue: &str) -> [usize; 3] {
    let stored = fixture
        .admin
        .ok("GetIssuePolicy", json!({"issue_id": issue}))
        .await;
    let boundary = &stored["policy"]["boundary"];
    let lists = [
        "allowed_agent_ids",
        "allowed_secret_binding_ids",
        "allowed_tool_classes",
    ];
    lists.map(|list| boundary[list]["items"].as_array().unwrap().len())
}

#[tokio::test]
async fn a_policy_from_an_untrusted_run_grants_nothing_that_the_run_lacks() {
    let fixture = Fixture::new().await;
    let peer = AgentWithSecret::declare(&fixture, "peer").await;
    let agent = fixture.agent("a").await;
    let everything = granting(
        &[&peer.id, &agent],
        &[&peer.binding],
        &["workspace", "egress"],
    );
    let little = granting(&[&peer.id], &[], &["workspace"]);

    let standard = standard_run(&fixture, &agent).await;
    let tainted = tainted_run(&fixture, &agent, json!({})).await;
    let issue = json!({"contain": true, "policy": little});
    let contained = fixture.run(&agent, &fixture.issue(issue).await).await;

    let cases = [
        (&standard, [2, 1, 2]),
        (&tainted, [0, 0, 0]),
        (&contained, [1, 0, 1]),
    ];
    for (creator, expected_grants) in cases {
        let child = json!({
            "title": "t",
            "parent_id": creator.issue,
            "assignee_agent_id": peer.id,
            "policy": everything,
            "contain": true,
        });
        let replies = [
            creator.ok("CreateIssue", child.clone()).await,
            creator.ok("DelegateIssue", json!({"issue": child})).await,
        ];
        for reply in replies {
            let issue = reply["issue"]["id"].text();
            assert_eq!(count_grants(&fixture, &issue).await, expected_grants);

            let was_warned = reply["warnings"].to_string().contains("were left out");
            let queued = fixture.queue(&peer.id, &issue, json!({})).await;
            let claimed = fixture.claim(&queued, "600s").await;
            if creator.id == standard.id {
                assert!(!was_warned);
                claimed.unwrap();
            } else {
                assert!(was_warned);
                assert_eq!(claimed.err().unwrap().reason, Reason::BindingNotAllowed);
            }
        }
    }
}
