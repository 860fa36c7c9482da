//! The secrets broker.

use std::fs;

use paddock_api::{ServiceName, secrets::FetchSecretRequest};
use paddock_trust::Reason;
use serde_json::json;

use crate::{
    rig::{Client, Paddock, Repo, Shape, Text, World},
    run::agent,
};

pub async fn fetch(run: &Client, name: &str) -> Result<String, Reason> {
    let fetched = run
        .0
        .secrets()
        .fetch_secret(FetchSecretRequest { name: name.into() })
        .await;
    fetched
        .map(|reply| String::from_utf8(reply.into_inner().value).unwrap())
        .map_err(|status| paddock_api::Error::from(status).reason)
}

#[tokio::test]
async fn rotation_moves_latest_leaves_pins_and_every_use_is_recorded() {
    let world = World::shaped(Shape::replicated()).await;
    let (follower, contained) = world.review().await;
    let secret = world.secret("s", "one").await;
    let pinned = world
        .run(&world.agent("pinned").await, &world.issue(json!({})).await)
        .await;
    for (agent, version) in [("lead", 0), ("pinned", 1), ("reviewer", 0)] {
        world
            .bind(
                agent,
                &secret,
                &world.agent(agent).await,
                json!({"mode": "MODE_FETCHED", "version": version}),
            )
            .await;
    }

    world
        .cli
        .pipe("two\r\n", &["secret", "rotate", "s"])
        .exits(0);
    assert_eq!(
        [fetch(&follower, "s").await, fetch(&pinned, "s").await],
        [Ok("two".into()), Ok("one".into())]
    );
    assert_eq!(
        fetch(&contained, "s").await,
        Err(Reason::ActionNotPermitted)
    );
    world.cli.json(&["secret", "disable", "s"]);
    assert_eq!(fetch(&pinned, "s").await, Err(Reason::SecretDisabled));
    world.cli.json(&["secret", "enable", "s"]);
    world.cli.json(&["binding", "remove", "lead"]);
    assert_eq!(
        fetch(&follower, "s").await,
        Err(Reason::SecretBindingMissing)
    );

    let records = world.cli.json(&["secret", "access"]);
    let uses: Vec<_> = records
        .as_array()
        .unwrap()
        .iter()
        .map(|record| format!("{} {}", record["version"], record["reason"].text()))
        .collect();
    assert_eq!(
        uses,
        [
            "2 ",
            "1 ",
            "2 action_not_permitted",
            "1 secret_disabled",
            "0 secret_binding_missing"
        ]
    );
}

#[tokio::test]
async fn with_no_record_there_is_no_value() {
    let world = World::new().await;
    let (run, _) = world.review().await;
    world
        .bind(
            "b",
            &world.secret("s", "one").await,
            &world.agent("lead").await,
            json!({"mode": "MODE_FETCHED"}),
        )
        .await;
    world
        .db
        .query(ServiceName::Secrets, "DROP TABLE access_records")
        .await;
    assert_eq!(fetch(&run, "s").await, Err(Reason::Internal));
}

#[tokio::test]
async fn a_binding_works_only_in_its_own_way_and_only_if_granted() {
    let world = World::new().await;
    let (lead, reviewer) = world.review().await;
    let secret = world.secret("s", "one").await;
    let route = json!({"route": {"host": "api.example", "methods": ["POST"], "paths": ["/v1"]}});
    let own = world
        .bind("a", &secret, &world.agent("lead").await, route.clone())
        .await;
    let ungranted = world
        .bind("b", &secret, &world.agent("reviewer").await, route)
        .await;
    let request = |binding: &str, path: &str| json!({"binding_id": binding, "host": "api.example", "method": "POST", "path": path});
    let gateway = world.token("gateway");
    let runner = world.token("runner");

    lead.via(&gateway)
        .ok("BrokerSecret", request(&own, "/v1/x"))
        .await;
    assert_eq!(
        lead.via(&gateway)
            .fails("BrokerSecret", request(&own, "/v2"))
            .await,
        Reason::SecretBindingMissing
    );
    assert_eq!(
        lead.via(&runner)
            .fails("InjectSecret", json!({"binding_id": own}))
            .await,
        Reason::SecretBindingMissing
    );
    assert_eq!(fetch(&lead, "s").await, Err(Reason::SecretBindingMissing));
    assert_eq!(
        reviewer
            .via(&gateway)
            .fails("BrokerSecret", request(&ungranted, "/v1"))
            .await,
        Reason::BindingNotAllowed
    );
}

#[tokio::test]
async fn the_master_key_rotates_with_no_restart_and_its_loss_is_named() {
    let world = World::shaped(Shape::replicated()).await;
    let (run, _) = world.review().await;
    world
        .bind(
            "b",
            &world.secret("s", "one").await,
            &world.agent("lead").await,
            json!({"mode": "MODE_FETCHED"}),
        )
        .await;
    let file = world.cli.data().join("keys/master.key");
    let old = fs::read_to_string(&file).unwrap();
    let new = "n".repeat(32);

    fs::write(&file, &new).unwrap();
    assert_eq!(fetch(&run, "s").await, Err(Reason::SecretUnreadable));
    fs::write(&file, format!("{new}\n{old}")).unwrap();
    assert_eq!(
        world.cli.json(&["secret", "rotate-master-key"]),
        json!({"rewrapped": 1, "remaining": 0, "unreadable": 0})
    );
    fs::write(&file, &new).unwrap();
    assert_eq!(fetch(&run, "s").await, Ok("one".into()));
}

#[test]
fn a_fetched_value_is_masked_and_survives_a_new_master_key() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock
        .run(&[
            "secret",
            "create",
            "pem",
            "--file",
            paddock.file("key", "first-line-of-key\nsecond-line-of-key\n"),
        ])
        .exits(0);
    agent(&paddock, &repo, &[], "true").exits(0);
    paddock.json(&[
        "binding",
        "create",
        "b",
        "--secret",
        "pem",
        "--agent",
        "local",
        "--fetched",
    ]);
    assert_eq!(
        paddock.json(&["secret", "rotate-master-key"])["rewrapped"],
        1
    );
    let script = "paddock secret fetch pem > /tmp/key; wc -c < /tmp/key; tail -n 1 /tmp/key";
    assert_eq!(
        agent(&paddock, &repo, &["--preset", "standard"], script)
            .exits(0)
            .stdout,
        "37\n***\n"
    );
}

#[test]
fn a_value_is_never_taken_from_an_argument_or_repeated() {
    let paddock = Paddock::new();
    let refused = paddock
        .run(&["secret", "create", "s", "hunter2"])
        .exits(2)
        .says("never an argument");
    assert!(!refused.stderr.contains("hunter2"));
    paddock
        .pipe("\n", &["secret", "create", "s"])
        .exits(2)
        .says("is empty");
    paddock
        .pipe(vec![b'x'; 65_537], &["secret", "create", "s"])
        .exits(3)
        .says("limit_exceeded");
    assert_eq!(paddock.json(&["secret", "list"]), json!([]));
}
