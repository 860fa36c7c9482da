//! A policy that an untrusted run attaches can only narrow.

use paddock_trust::Reason;
use serde_json::{Value, json};

use super::tainted_run;
use crate::rig::{Text, World};

#[tokio::test]
async fn a_policy_from_an_untrusted_run_grants_nothing_that_the_run_lacks() {
    let world = World::new().await;
    let secret = world.secret("deploy", "a-secret-value").await;
    let peer = world
        .declare(
            "agents",
            json!({"name": "peer", "env": [{"name": "KEY", "secret_id": secret}]}),
        )
        .await;
    let injected = world
        .bind(
            "key",
            &secret,
            &peer,
            json!({"mode": "MODE_INJECTED", "env_name": "KEY"}),
        )
        .await;
    let agent = world.agent("a").await;
    let grants = |agents: Value, bindings: Value, classes: Value| {
        json!({"boundary": {
            "allowed_agent_ids": {"items": agents},
            "allowed_secret_binding_ids": {"items": bindings},
            "allowed_tool_classes": {"items": classes},
        }})
    };
    let everything = grants(
        json!([peer, agent]),
        json!([injected]),
        json!(["workspace", "egress"]),
    );

    let standard = world.run(&agent, &world.issue(json!({})).await).await;
    let tainted = tainted_run(&world, &agent, &world.issue(json!({})).await).await;
    let few = grants(json!([peer]), json!([]), json!(["workspace"]));
    let contained = world
        .run(
            &agent,
            &world.issue(json!({"contain": true, "policy": few})).await,
        )
        .await;

    let cases = [
        (&standard, [2, 1, 2]),
        (&tainted, [0, 0, 0]),
        (&contained, [1, 0, 1]),
    ];
    for (creator, expected) in cases {
        let child = json!({"title": "t", "parent_id": creator.issue, "assignee_agent_id": peer, "policy": everything, "contain": true});
        let made = [
            creator.ok("CreateIssue", child.clone()).await,
            creator.ok("DelegateIssue", json!({"issue": child})).await,
        ];
        for made in made {
            let issue = made["issue"]["id"].text();
            let stored = world
                .admin
                .ok("GetIssuePolicy", json!({"issue_id": issue}))
                .await["policy"]["boundary"]
                .take();
            let lists = [
                "allowed_agent_ids",
                "allowed_secret_binding_ids",
                "allowed_tool_classes",
            ];
            assert_eq!(
                lists.map(|list| stored[list]["items"].as_array().unwrap().len()),
                expected
            );

            let is_trusted = creator.id == standard.id;
            assert_eq!(
                made["warnings"].to_string().contains("were left out"),
                !is_trusted
            );
            let claimed = world
                .claim(&world.queue(&peer, &issue, json!({})).await, "600s")
                .await;
            assert_eq!(
                claimed.err().map(|error| error.reason),
                (!is_trusted).then_some(Reason::BindingNotAllowed)
            );
        }
    }
}
