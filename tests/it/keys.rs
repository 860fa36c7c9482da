//! Keys, people, signing keys and TLS.

use paddock_server::{Tls, connect};
use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Client, Paddock, Shape, Text, World};

#[tokio::test]
async fn signing_keys_rotate_without_downtime_unless_the_old_ones_are_revoked() {
    let world = World::shaped(Shape::replicated()).await;
    let (run, _) = world.review().await;
    let renewed = async || {
        world.bare.as_caller(
            &world
                .service("runner")
                .ok("RenewLease", json!({"run_id": run.id}))
                .await["token"]
                .text(),
        )
    };

    world.cli.json(&["key", "rotate-signing-key"]);
    for api in [&run.api, &run.api, &renewed().await] {
        api.ok("GetCaller", json!({})).await;
    }
    world
        .cli
        .json(&["key", "rotate-signing-key", "--revoke-previous"]);
    assert_eq!(
        run.fails("GetCaller", json!({})).await,
        Reason::CredentialInvalid
    );
    renewed().await.ok("GetCaller", json!({})).await;
}

#[tokio::test]
async fn a_run_dies_with_its_holders_key_and_with_its_agent() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let (key, token) = world.key(json!({"agent_id": agent})).await;
    let queued = world
        .queue(&agent, &world.issue(json!({})).await, json!({}))
        .await;
    let held = world.bare.as_caller(
        &world
            .bare
            .as_caller(&token)
            .ok("ClaimRun", json!({"run_id": queued}))
            .await["token"]
            .text(),
    );
    let sandboxed = world.run(&agent, &world.issue(json!({})).await).await;

    world.admin.ok("RevokeKey", json!({"key_id": key})).await;
    assert_eq!(
        held.fails("GetCaller", json!({})).await,
        Reason::CredentialRevoked
    );
    sandboxed.ok("GetCaller", json!({})).await;
    world
        .declare("agents", json!({"name": "a", "disabled": true}))
        .await;
    assert_eq!(
        sandboxed.fails("GetCaller", json!({})).await,
        Reason::CredentialRevoked
    );
}

#[tokio::test]
async fn an_admin_cannot_become_the_operator_or_lock_everyone_out() {
    let world = World::new().await;
    let operator = world.admin.ok("GetCaller", json!({})).await["identity"]["id"].take();
    let keys = world
        .admin
        .list("ListKeys", json!({"kind": "ACTOR_KIND_PERSON"}))
        .await
        .unwrap();
    assert_eq!(
        world
            .admin
            .fails("RevokeKey", json!({"key_id": keys[0]["id"]}))
            .await,
        Reason::LastAdmin
    );

    let admin = world.person("ada", "ROLE_ADMIN").await;
    for owner in [
        json!({"person_id": operator}),
        json!({"service": "SERVICE_RUNNER"}),
    ] {
        assert_eq!(
            admin
                .fails("CreateKey", json!({"name": "k", "owner": owner}))
                .await,
            Reason::RoleTooLow
        );
    }
    assert_eq!(
        admin
            .fails("RevokeKey", json!({"key_id": keys[0]["id"]}))
            .await,
        Reason::RoleTooLow
    );
    assert_eq!(
        admin
            .fails(
                "PutPerson",
                json!({"person": {"name": "admin", "role": "ROLE_VIEWER"}})
            )
            .await,
        Reason::LastAdmin
    );
    assert_eq!(
        admin
            .list("ListKeys", json!({"kind": "ACTOR_KIND_SERVICE"}))
            .await
            .unwrap()
            .len(),
        0
    );
}

#[tokio::test]
async fn only_a_services_token_counts_as_one() {
    let world = World::new().await;
    for token in [world.token("admin"), "junk".into(), String::new()] {
        assert_eq!(
            world.admin.via(&token).fails("ListIssues", json!({})).await,
            Reason::CredentialInvalid
        );
    }
}

#[tokio::test]
async fn a_server_treats_no_missing_credential_as_its_operator() {
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let mut cli = Paddock::new();
    cli.set("PADDOCK_DATA_DIR", world.cli.data().display());
    cli.run(&["issue", "list", "--server", &world.processes[0].address])
        .exits(3)
        .says("credential_missing");
    // The same directory, opened directly, is one more replica.
    assert_eq!(
        cli.json(&["issue", "get", &world.issue(json!({})).await])["title"],
        "work"
    );
}

#[test]
fn a_lost_admin_token_is_replaced_by_whoever_holds_the_data_directory() {
    let paddock = Paddock::new();
    let before = paddock.json(&["whoami"]);
    std::fs::remove_file(paddock.data().join("keys/admin.token")).unwrap();
    assert_eq!(paddock.json(&["whoami"]), before);
}

#[tokio::test]
async fn services_talk_over_tls_and_trust_only_their_authority() {
    let files = Paddock::new();
    let issue = |name: &str| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let write = |kind: &str, pem: String| {
            files
                .home
                .path()
                .join(files.file(&format!("{name}.{kind}"), pem))
        };
        (
            write("crt", made.cert.pem()),
            write("key", made.signing_key.serialize_pem()),
        )
    };
    let (certificate, key) = issue("ours");
    let (stranger, _) = issue("theirs");
    let env = [
        ("PADDOCK_TLS_CERT", &certificate),
        ("PADDOCK_TLS_KEY", &key),
        ("PADDOCK_TLS_CA", &certificate),
    ];
    let env = env
        .map(|(name, path)| (name.to_owned(), path.display().to_string()))
        .into();
    let world = World::shaped(Shape {
        env,
        tls: Tls {
            authority: Some(certificate),
            ..Tls::default()
        },
        ..Shape::default()
    })
    .await;

    let (_, reviewer) = world.review().await;
    assert_eq!(
        world.cli.json(&["issue", "get", &reviewer.issue])["status"],
        "in_progress"
    );
    for tls in [
        Tls::default(),
        Tls {
            authority: Some(stranger),
            ..Tls::default()
        },
    ] {
        let api = Client(connect(&world.processes[0].address, &tls).unwrap())
            .as_caller(&world.token("admin"));
        assert_eq!(api.fails("GetCaller", json!({})).await, Reason::Unavailable);
    }
}
