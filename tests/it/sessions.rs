//! Sign-in codes and sessions. `tests/run console` covers the browser and the identity provider.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Client, Paddock, Repo, Shape, Text, World};

async fn code(maker: &Client) -> Value {
    json!({"code": maker.ok("CreateSignInCode", json!({})).await["code"]})
}

async fn session(world: &World, maker: &Client) -> Client {
    world
        .bare
        .as_caller(&world.bare.ok("SignIn", code(maker).await).await["token"].text())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_signs_in_once_and_its_session_ends_with_the_key_behind_it() {
    let world = World::shaped(Shape::replicated()).await;
    let person = world
        .admin
        .ok(
            "PutPerson",
            json!({"person": {"name": "a", "role": "ROLE_APPROVER"}}),
        )
        .await["person"]["id"]
        .text();
    let (key, token) = world.key(json!({"person_id": person})).await;
    let own = world.bare.as_caller(&token);
    let one = code(&own).await;
    assert_eq!(
        join_all((0..8).map(|_| world.bare.call("SignIn", one.clone())))
            .await
            .iter()
            .flatten()
            .count(),
        1
    );

    let browser = session(&world, &own).await;
    let terminal = session(&world, &browser).await;
    let unused = code(&own).await;
    for caller in [&browser, &own] {
        caller.ok("SignOut", json!({})).await;
    }
    assert_eq!(
        browser.fails("GetCaller", json!({})).await,
        Reason::CredentialRevoked
    );
    for caller in [&terminal, &own] {
        assert_eq!(
            caller.ok("GetCaller", json!({})).await["identity"]["id"],
            person
        );
    }
    world.admin.ok("RevokeKey", json!({"key_id": key})).await;
    assert_eq!(
        terminal.fails("GetCaller", json!({})).await,
        Reason::CredentialRevoked
    );
    assert_eq!(
        world.bare.fails("SignIn", unused).await,
        Reason::SignInRefused
    );
}

#[tokio::test]
async fn a_code_gives_nobody_more_rights_or_more_time() {
    let world = World::here().await;
    let id = async |caller: &Client| json!({"person_id": caller.ok("GetCaller", json!({})).await["identity"]["id"]});
    let approver = world.person("a", "ROLE_APPROVER").await;
    let admin = world.person("b", "ROLE_ADMIN").await;
    assert_eq!(
        approver.fails("CreateSignInCode", id(&admin).await).await,
        Reason::RoleTooLow
    );
    assert_eq!(
        admin
            .fails("CreateSignInCode", id(&world.admin).await)
            .await,
        Reason::RoleTooLow
    );
    admin.ok("CreateSignInCode", id(&approver).await).await;
    let foreign = world.bare.as_caller(
        &world
            .admin
            .ok("CreateCompany", json!({"name": "other"}))
            .await["admin_token"]
            .text(),
    );
    assert_eq!(
        foreign.fails("CreateSignInCode", id(&approver).await).await,
        Reason::NotFound
    );

    // A session is no reason to let the last lasting key go.
    let first = foreign.list("ListKeys", json!({})).await.unwrap().remove(0);
    assert_eq!(
        session(&world, &foreign)
            .await
            .fails("RevokeKey", json!({"key_id": first["id"]}))
            .await,
        Reason::LastAdmin
    );

    let old = code(&approver).await;
    let browser = session(&world, &approver).await;
    world.pass(601).await;
    assert_eq!(world.bare.fails("SignIn", old).await, Reason::SignInRefused);
    world.pass(11 * 3_600).await;
    let terminal = session(&world, &browser).await;
    world.pass(3_600).await;
    assert_eq!(
        terminal.fails("GetCaller", json!({})).await,
        Reason::CredentialExpired
    );
}

#[test]
fn a_code_that_an_agent_finds_is_of_no_use_in_its_sandbox() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let link = paddock.run(&["console", "--link"]).exits(0).stdout;
    paddock
        .run(&[
            "run",
            "--repo",
            repo.arg(),
            "--",
            "sh",
            "-c",
            &format!("echo '{link}' | paddock login"),
        ])
        .says("method_not_declared");
}
