//! Secrets: rotation, bindings, the record of each use, and the master key.

use std::fs;

use paddock_api::{ServiceName, secrets::FetchSecretRequest};
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::{
    rig::{Client, Fixture, Paddock, Repo, Text, Topology},
    run::agent,
};

/// Fetches the value of a secret as `run`.
pub async fn fetch(run: &Client, name: &str) -> Result<String, Reason> {
    let request = FetchSecretRequest { name: name.into() };
    match run.0.secrets().fetch_secret(request).await {
        Ok(reply) => Ok(String::from_utf8(reply.into_inner().value).unwrap()),
        Err(status) => Err(paddock_api::Error::from(status).reason),
    }
}

/// Creates the secret `s` with the value `one`, and lets the agent `lead` fetch it.
async fn let_lead_fetch_a_secret(fixture: &Fixture) {
    let secret = fixture.secret("s", "one").await;
    let lead = fixture.agent("lead").await;
    let fetched = json!({"mode": "MODE_FETCHED"});
    fixture.bind("b", &secret, &lead, fetched).await;
}

fn broker_request(binding: &str, path: &str) -> Value {
    json!({"binding_id": binding, "host": "api.example", "method": "POST", "path": path})
}

#[tokio::test]
async fn rotation_moves_latest_leaves_pins_and_every_use_is_recorded() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let (follower, contained) = fixture.review().await;
    let secret = fixture.secret("s", "one").await;
    let pinned = fixture.run_on_new_issue("pinned", json!({})).await;
    // Version 0 follows the latest.
    for (name, version) in [("lead", 0), ("pinned", 1), ("reviewer", 0)] {
        let agent = fixture.agent(name).await;
        let fields = json!({"mode": "MODE_FETCHED", "version": version});
        fixture.bind(name, &secret, &agent, fields).await;
    }

    fixture
        .cli
        .pipe("two\r\n", &["secret", "rotate", "s"])
        .exits(0);
    assert_eq!(fetch(&follower, "s").await, Ok("two".into()));
    assert_eq!(fetch(&pinned, "s").await, Ok("one".into()));
    assert_eq!(
        fetch(&contained, "s").await,
        Err(Reason::ActionNotPermitted)
    );
    fixture.cli.json(&["secret", "disable", "s"]);
    assert_eq!(fetch(&pinned, "s").await, Err(Reason::SecretDisabled));
    fixture.cli.json(&["secret", "enable", "s"]);
    fixture.cli.json(&["binding", "remove", "lead"]);
    assert_eq!(
        fetch(&follower, "s").await,
        Err(Reason::SecretBindingMissing)
    );

    let records = fixture.cli.json(&["secret", "access"]);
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
    let fixture = Fixture::new().await;
    let (run, _) = fixture.review().await;
    let_lead_fetch_a_secret(&fixture).await;
    let drop_records = "DROP TABLE access_records";
    fixture.db.query(ServiceName::Secrets, drop_records).await;
    assert_eq!(fetch(&run, "s").await, Err(Reason::Internal));
}

#[tokio::test]
async fn a_binding_works_only_in_its_own_way_and_only_if_granted() {
    let fixture = Fixture::new().await;
    let (lead, reviewer) = fixture.review().await;
    let secret = fixture.secret("s", "one").await;
    let route = json!({"route": {"host": "api.example", "methods": ["POST"], "paths": ["/v1"]}});
    let lead_agent = fixture.agent("lead").await;
    let own = fixture.bind("a", &secret, &lead_agent, route.clone()).await;
    let reviewer_agent = fixture.agent("reviewer").await;
    let ungranted = fixture.bind("b", &secret, &reviewer_agent, route).await;

    let via_gateway = lead.via(&fixture.token("gateway"));
    let on_route = broker_request(&own, "/v1/x");
    via_gateway.ok("BrokerSecret", on_route).await;
    let off_route = broker_request(&own, "/v2");
    let reason = via_gateway.fails("BrokerSecret", off_route).await;
    assert_eq!(reason, Reason::SecretBindingMissing);

    let via_runner = lead.via(&fixture.token("runner"));
    let inject = json!({"binding_id": own});
    let reason = via_runner.fails("InjectSecret", inject).await;
    assert_eq!(reason, Reason::SecretBindingMissing);
    assert_eq!(fetch(&lead, "s").await, Err(Reason::SecretBindingMissing));

    let via_gateway = reviewer.via(&fixture.token("gateway"));
    let request = broker_request(&ungranted, "/v1");
    let reason = via_gateway.fails("BrokerSecret", request).await;
    assert_eq!(reason, Reason::BindingNotAllowed);
}

#[tokio::test]
async fn the_master_key_rotates_with_no_restart_and_its_loss_is_named() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let (run, _) = fixture.review().await;
    let_lead_fetch_a_secret(&fixture).await;
    let file = fixture.cli.data().join("keys/master.key");
    let old = fs::read_to_string(&file).unwrap();
    let new = "n".repeat(32);

    fs::write(&file, &new).unwrap();
    assert_eq!(fetch(&run, "s").await, Err(Reason::SecretUnreadable));
    fs::write(&file, format!("{new}\n{old}")).unwrap();
    assert_eq!(
        fixture.cli.json(&["secret", "rotate-master-key"]),
        json!({"rewrapped": 1, "remaining": 0, "unreadable": 0})
    );
    fs::write(&file, &new).unwrap();
    assert_eq!(fetch(&run, "s").await, Ok("one".into()));
}

#[test]
fn a_fetched_value_is_masked_and_survives_a_new_master_key() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let file = paddock.file("key", "first-line-of-key\nsecond-line-of-key\n");
    paddock
        .run(&["secret", "create", "pem", "--file", file])
        .exits(0);
    // The first run declares the agent `local`.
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
    let rotated = paddock.json(&["secret", "rotate-master-key"]);
    assert_eq!(rotated["rewrapped"], 1);
    let script = "paddock secret fetch pem > /tmp/key; wc -c < /tmp/key; tail -n 1 /tmp/key";
    let output = agent(&paddock, &repo, &["--preset", "standard"], script).exits(0);
    assert_eq!(output.stdout, "37\n***\n");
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
