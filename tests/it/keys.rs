//! Keys, people, signing keys and TLS.

use std::path::PathBuf;

use paddock_server::{Tls, connect};
use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Client, Fixture, Paddock, Run, Text, Topology};

/// Renews the run's lease, and calls with its new token.
async fn renew(fixture: &Fixture, run: &Run) -> Client {
    let request = json!({"run_id": run.id});
    let renewed = fixture.service("runner").ok("RenewLease", request).await;
    fixture.bare.as_caller(&renewed["token"].text())
}

#[tokio::test]
async fn signing_keys_rotate_without_downtime_unless_the_old_ones_are_revoked() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let (run, _) = fixture.review().await;

    fixture.cli.json(&["key", "rotate-signing-key"]);
    // The old token is tried twice, so that it reaches each replica.
    for api in [&run.api, &run.api, &renew(&fixture, &run).await] {
        api.ok("GetCaller", json!({})).await;
    }
    fixture
        .cli
        .json(&["key", "rotate-signing-key", "--revoke-previous"]);
    let reason = run.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialInvalid);
    renew(&fixture, &run).await.ok("GetCaller", json!({})).await;
}

#[tokio::test]
async fn a_run_dies_with_its_holders_key_and_with_its_agent() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let (key, token) = fixture.key(json!({"agent_id": agent})).await;
    let issue = fixture.issue(json!({})).await;
    let claim = json!({"run_id": fixture.queue(&agent, &issue, json!({})).await});
    let holder = fixture.bare.as_caller(&token);
    let held = fixture.claimed(holder.ok("ClaimRun", claim).await);
    let sandboxed = fixture.run(&agent, &fixture.issue(json!({})).await).await;

    fixture.admin.ok("RevokeKey", json!({"key_id": key})).await;
    let reason = held.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
    sandboxed.ok("GetCaller", json!({})).await;
    let config = json!({"name": "a", "disabled": true});
    fixture.declare("agents", config).await;
    let reason = sandboxed.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
}

#[tokio::test]
async fn an_admin_cannot_become_the_operator_or_lock_everyone_out() {
    let fixture = Fixture::new().await;
    let operator = fixture.admin.ok("GetCaller", json!({})).await["identity"]["id"].take();
    let of_people = json!({"kind": "ACTOR_KIND_PERSON"});
    let keys = fixture.admin.list("ListKeys", of_people).await.unwrap();
    let revoke_operators = json!({"key_id": keys[0]["id"]});
    let reason = fixture
        .admin
        .fails("RevokeKey", revoke_operators.clone())
        .await;
    assert_eq!(reason, Reason::LastAdmin);

    let admin = fixture.person("ada", "ROLE_ADMIN").await;
    for owner in [
        json!({"person_id": operator}),
        json!({"service": "SERVICE_RUNNER"}),
    ] {
        let request = json!({"name": "k", "owner": owner});
        assert_eq!(admin.fails("CreateKey", request).await, Reason::RoleTooLow);
    }
    let reason = admin.fails("RevokeKey", revoke_operators).await;
    assert_eq!(reason, Reason::RoleTooLow);
    let demote_operator = json!({"person": {"name": "admin", "role": "ROLE_VIEWER"}});
    let reason = admin.fails("PutPerson", demote_operator).await;
    assert_eq!(reason, Reason::LastAdmin);

    // Only the operator sees the services' keys.
    let request = json!({"kind": "ACTOR_KIND_SERVICE"});
    let seen_by_admin = admin.list("ListKeys", request.clone()).await.unwrap();
    assert!(seen_by_admin.is_empty());
    let seen_by_operator = fixture.admin.list("ListKeys", request).await.unwrap();
    assert!(!seen_by_operator.is_empty());
}

#[tokio::test]
async fn only_a_services_token_counts_as_one() {
    let fixture = Fixture::new().await;
    for token in [fixture.token("admin"), "junk".into(), String::new()] {
        let reason = fixture
            .admin
            .via(&token)
            .fails("ListIssues", json!({}))
            .await;
        assert_eq!(reason, Reason::CredentialInvalid);
    }
}

#[tokio::test]
async fn a_server_treats_no_missing_credential_as_its_operator() {
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let mut cli = Paddock::new();
    cli.set("PADDOCK_DATA_DIR", fixture.cli.data().display());
    cli.run(&["issue", "list", "--server", &fixture.processes[0].address])
        .exits(3)
        .says("credential_missing");
    // The same directory, opened directly, is one more replica.
    let issue = fixture.issue(json!({})).await;
    assert_eq!(cli.json(&["issue", "get", &issue])["title"], "work");
}

#[test]
fn a_lost_admin_token_is_replaced_by_whoever_holds_the_data_directory() {
    let paddock = Paddock::new();
    let before = paddock.json(&["whoami"]);
    std::fs::remove_file(paddock.data().join("keys/admin.token")).unwrap();
    assert_eq!(paddock.json(&["whoami"]), before);
}

/// The files of a self-signed certificate for `127.0.0.1`.
struct SelfSigned {
    certificate: PathBuf,
    key: PathBuf,
}

impl SelfSigned {
    fn write(folder: &tempfile::TempDir, name: &str) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let certificate = folder.path().join(format!("{name}.crt"));
        let key = folder.path().join(format!("{name}.key"));
        std::fs::write(&certificate, made.cert.pem()).unwrap();
        std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
        Self { certificate, key }
    }

    /// The settings of a client that trusts only this certificate.
    fn trusted(&self) -> Tls {
        Tls {
            authority: Some(self.certificate.clone()),
            ..Tls::default()
        }
    }
}

#[tokio::test]
async fn services_talk_over_tls_and_trust_only_their_authority() {
    let folder = tempfile::tempdir().unwrap();
    let ours = SelfSigned::write(&folder, "ours");
    let theirs = SelfSigned::write(&folder, "theirs");
    let certificate = ours.certificate.display().to_string();
    let env = vec![
        ("PADDOCK_TLS_CERT".into(), certificate.clone()),
        ("PADDOCK_TLS_KEY".into(), ours.key.display().to_string()),
        ("PADDOCK_TLS_CA".into(), certificate),
    ];
    let fixture = Fixture::with_topology(Topology {
        env,
        tls: ours.trusted(),
        ..Topology::default()
    })
    .await;

    let (_, reviewer) = fixture.review().await;
    let issue = fixture.cli.json(&["issue", "get", &reviewer.issue]);
    assert_eq!(issue["status"], "in_progress");
    for tls in [Tls::default(), theirs.trusted()] {
        let channel = connect(&fixture.processes[0].address, &tls).unwrap();
        let api = Client(channel).as_caller(&fixture.token("admin"));
        assert_eq!(api.fails("GetCaller", json!({})).await, Reason::Unavailable);
    }
}
