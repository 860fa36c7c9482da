//! What disabling a person ends stays ended when they are enabled again.

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Client, Text, World};

async fn code(maker: &Client, person: &str) -> Value {
    json!({"code": maker.ok("CreateSignInCode", json!({"person_id": person})).await["code"]})
}

async fn session(world: &World, maker: &Client, person: &str) -> Client {
    world
        .bare
        .as_caller(&world.bare.ok("SignIn", code(maker, person).await).await["token"].text())
}

async fn set(world: &World, name: &str, role: &str, disabled: bool) -> String {
    let person = json!({"name": name, "role": role, "disabled": disabled});
    world.admin.ok("PutPerson", json!({"person": person})).await["person"]["id"].text()
}

#[tokio::test]
async fn enabling_a_person_revives_no_session_or_link() {
    let world = World::new().await;
    let ada = set(&world, "ada", "ROLE_ADMIN", false).await;
    let bob = set(&world, "bob", "ROLE_APPROVER", false).await;
    let key = world.keyed(json!({"person_id": ada})).await;
    let browser = session(&world, &key, &ada).await;
    let sessions = [
        session(&world, &browser, &ada).await,
        session(&world, &world.admin, &ada).await,
        // She could have opened this one herself.
        session(&world, &key, &bob).await,
        browser,
    ];
    let links = [
        code(&key, &ada).await,
        code(&world.admin, &ada).await,
        code(&key, &bob).await,
    ];
    let bystander = session(&world, &world.admin, &bob).await;

    set(&world, "ada", "ROLE_ADMIN", true).await;
    assert_eq!(
        sessions[2].fails("GetCaller", json!({})).await,
        Reason::CredentialRevoked
    );
    assert_eq!(
        world
            .admin
            .fails("CreateSignInCode", json!({"person_id": ada}))
            .await,
        Reason::SignInRefused
    );
    set(&world, "ada", "ROLE_ADMIN", false).await;

    for session in sessions {
        assert_eq!(
            session.fails("GetCaller", json!({})).await,
            Reason::CredentialRevoked
        );
    }
    for link in links {
        assert_eq!(
            world.bare.fails("SignIn", link).await,
            Reason::SignInRefused
        );
    }
    bystander.ok("GetCaller", json!({})).await;
    session(&world, &key, &ada)
        .await
        .ok("GetCaller", json!({}))
        .await;
}

#[tokio::test]
async fn nor_does_it_for_a_person_whom_an_earlier_release_disabled() {
    let world = World::new().await;
    let ada = set(&world, "ada", "ROLE_VIEWER", false).await;
    let browser = session(&world, &world.admin, &ada).await;
    world
        .db
        .query(
            ServiceName::Policy,
            "UPDATE people SET disabled = TRUE WHERE name = 'ada' RETURNING id",
        )
        .await;
    set(&world, "ada", "ROLE_VIEWER", false).await;
    assert_eq!(
        browser.fails("GetCaller", json!({})).await,
        Reason::CredentialRevoked
    );
}

#[tokio::test]
async fn a_link_for_someone_else_needs_its_maker_to_be_an_admin_still() {
    let world = World::here().await;
    let maker = world.person("ada", "ROLE_ADMIN").await;
    let link = code(&maker, &set(&world, "bob", "ROLE_ADMIN", false).await).await;
    set(&world, "ada", "ROLE_VIEWER", false).await;
    assert_eq!(
        world.bare.fails("SignIn", link).await,
        Reason::SignInRefused
    );
}
