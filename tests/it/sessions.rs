//! Sign-in codes and sessions. `tests/run console` covers the browser and the identity provider.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Paddock, Repo, Text, Topology};

/// Has `maker` create a sign-in code for itself, and returns the request that uses it.
async fn sign_in_request(maker: &Client) -> Value {
    json!({"code": maker.ok("CreateSignInCode", json!({})).await["code"]})
}

/// Signs in with a new code of `maker`.
async fn session(fixture: &Fixture, maker: &Client) -> Client {
    let request = sign_in_request(maker).await;
    let token = fixture.bare.ok("SignIn", request).await["token"].text();
    fixture.bare.as_caller(&token)
}

/// The request that creates a sign-in code for `person`.
async fn code_for(person: &Client) -> Value {
    let caller = person.ok("GetCaller", json!({})).await;
    json!({"person_id": caller["identity"]["id"]})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_signs_in_once_and_its_session_ends_with_the_key_behind_it() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let request = json!({"person": {"name": "a", "role": "ROLE_APPROVER"}});
    let person = fixture.admin.ok("PutPerson", request).await["person"]["id"].text();
    let (key, token) = fixture.key(json!({"person_id": person})).await;
    let own = fixture.bare.as_caller(&token);
    let single_use = sign_in_request(&own).await;
    let attempts = join_all((0..8).map(|_| fixture.bare.call("SignIn", single_use.clone()))).await;
    let succeeded = attempts.iter().filter(|attempt| attempt.is_ok());
    assert_eq!(succeeded.count(), 1);

    let browser = session(&fixture, &own).await;
    let terminal = session(&fixture, &browser).await;
    let unused = sign_in_request(&own).await;
    for caller in [&browser, &own] {
        caller.ok("SignOut", json!({})).await;
    }
    let reason = browser.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
    for caller in [&terminal, &own] {
        let reply = caller.ok("GetCaller", json!({})).await;
        assert_eq!(reply["identity"]["id"], person);
    }
    fixture.admin.ok("RevokeKey", json!({"key_id": key})).await;
    let reason = terminal.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
    let reason = fixture.bare.fails("SignIn", unused).await;
    assert_eq!(reason, Reason::SignInRefused);
}

#[tokio::test]
async fn a_code_gives_nobody_more_rights_or_more_time() {
    let fixture = Fixture::in_process().await;
    let approver = fixture.person("a", "ROLE_APPROVER").await;
    let admin = fixture.person("b", "ROLE_ADMIN").await;
    let for_approver = code_for(&approver).await;
    let for_admin = code_for(&admin).await;
    let for_operator = code_for(&fixture.admin).await;
    let reason = approver.fails("CreateSignInCode", for_admin).await;
    assert_eq!(reason, Reason::RoleTooLow);
    let reason = admin.fails("CreateSignInCode", for_operator).await;
    assert_eq!(reason, Reason::RoleTooLow);
    admin.ok("CreateSignInCode", for_approver.clone()).await;
    let foreign = fixture.company("other").await.admin;
    let reason = foreign.fails("CreateSignInCode", for_approver).await;
    assert_eq!(reason, Reason::NotFound);

    // A session is no reason to let the last lasting key go.
    let first = foreign.list("ListKeys", json!({})).await.unwrap().remove(0);
    let foreign_session = session(&fixture, &foreign).await;
    let revoke = json!({"key_id": first["id"]});
    let reason = foreign_session.fails("RevokeKey", revoke).await;
    assert_eq!(reason, Reason::LastAdmin);

    let old = sign_in_request(&approver).await;
    let browser = session(&fixture, &approver).await;
    fixture.advance_clock(601).await;
    assert_eq!(
        fixture.bare.fails("SignIn", old).await,
        Reason::SignInRefused
    );
    fixture.advance_clock(11 * 3_600).await;
    let terminal = session(&fixture, &browser).await;
    fixture.advance_clock(3_600).await;
    let reason = terminal.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialExpired);
}

#[test]
fn a_code_that_an_agent_finds_is_of_no_use_in_its_sandbox() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let link = paddock.run(&["console", "--link"]).exits(0).stdout;
    let script = format!("echo '{link}' | paddock login");
    paddock
        .run(&["run", "--repo", repo.arg(), "--", "sh", "-c", &script])
        .says("method_not_declared");
}
