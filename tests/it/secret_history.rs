//! A secret's access history outlasts the secret.

use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Browser, Shape, World};

#[tokio::test]
async fn a_deleted_secret_keeps_its_name_in_its_history() {
    for embedded in [false, true] {
        let world = World::shaped(Shape {
            embedded,
            ..Shape::default()
        })
        .await;
        let agent = world.agent("a").await;
        let run = world.run(&agent, &world.issue(json!({})).await).await;
        // The same name twice, since it is free again once it is deleted.
        for _ in 0..2 {
            let secret = world.secret("deploy-key", "value").await;
            world
                .bind("b", &secret, &agent, json!({"mode": "MODE_FETCHED"}))
                .await;
            run.ok("FetchSecret", json!({"name": "deploy-key"})).await;
            world
                .admin
                .ok("DeleteSecret", json!({"secret_id": secret}))
                .await;
        }
        world.secret("unused", "value").await;

        assert_eq!(
            world
                .cli
                .run(&["secret", "access"])
                .exits(0)
                .stdout
                .matches("deploy-key")
                .count(),
            2
        );
        assert_eq!(
            world.cli.json(&["secret", "access", "deploy-key"])[1]["secret_name"],
            "deploy-key"
        );
        assert_eq!(world.cli.json(&["secret", "access", "unused"]), json!([]));
        let outsider = world.company("other").await.admin;
        assert_eq!(
            outsider
                .fails("ListAccessRecords", json!({"secret_name": "deploy-key"}))
                .await,
            Reason::NotFound
        );
        if embedded {
            let browser = Browser::sign_in(&world.processes[0].console, &world.admin).await;
            assert!(
                browser
                    .page("/secrets")
                    .await
                    .contains("<strong>deploy-key (deleted)")
            );
        }
    }
}
