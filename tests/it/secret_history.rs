//! A secret's access history outlasts the secret.

use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Browser, Fixture, Topology};

#[tokio::test]
async fn a_deleted_secret_keeps_its_name_in_its_history() {
    for embedded in [false, true] {
        let fixture = Fixture::with_topology(Topology {
            embedded,
            ..Topology::default()
        })
        .await;
        let agent = fixture.agent("a").await;
        let run = fixture.run(&agent, &fixture.issue(json!({})).await).await;
        // The same name twice, since it is free again once it is deleted.
        for _ in 0..2 {
            let secret = fixture.secret("deploy-key", "value").await;
            let fields = json!({"mode": "MODE_FETCHED"});
            fixture.bind("b", &secret, &agent, fields).await;
            run.ok("FetchSecret", json!({"name": "deploy-key"})).await;
            let request = json!({"secret_id": secret});
            fixture.admin.ok("DeleteSecret", request).await;
        }
        fixture.secret("unused", "value").await;

        let table = fixture.cli.run(&["secret", "access"]).exits(0).stdout;
        assert_eq!(table.matches("deploy-key").count(), 2);
        let history = fixture.cli.json(&["secret", "access", "deploy-key"]);
        assert_eq!(history[1]["secret_name"], "deploy-key");
        assert_eq!(fixture.cli.json(&["secret", "access", "unused"]), json!([]));
        let outsider = fixture.company("other").await.admin;
        let request = json!({"secret_name": "deploy-key"});
        let reason = outsider.fails("ListAccessRecords", request).await;
        assert_eq!(reason, Reason::NotFound);
        if embedded {
            let browser = Browser::sign_in(&fixture.processes[0].console, &fixture.admin).await;
            let page = browser.page("/secrets").await;
            assert!(page.contains("<strong>deploy-key (deleted)"));
        }
    }
}
