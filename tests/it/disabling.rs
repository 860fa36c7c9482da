//! What disabling a person ends stays ended when they are enabled again.

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Client, Text, World};

#[derive(PartialEq)]
enum Access {
    Enabled,
    Disabled,
}

/// Has `maker` create a sign-in code for `person`, and returns the request that uses it.
async fn sign_in_request(maker: &Client, person: &str) -> Value {
    let request = json!({"person_id": person});
    let created = maker.ok("CreateSignInCode", request).await;
    json!({"code": created["code"]})
}

/// Signs `person` in with a code that `maker` creates.
async fn session(world: &World, maker: &Client, person: &str) -> Client {
    let request = sign_in_request(maker, person).await;
    let token = world.bare.ok("SignIn", request).await["token"].text();
    world.bare.as_caller(&token)
}

/// Creates or changes a person, and returns their id.
async fn put_person(world: &World, name: &str, role: &str, access: Access) -> String {
    let person = json!({"name": name, "role": role, "disabled": access == Access::Disabled});
    world.admin.ok("PutPerson", json!({"person": person})).await["person"]["id"].text()
}

#[tokio::test]
async fn enabling_a_person_revives_no_session_or_link() {
    let world = World::new().await;
    let ada = put_person(&world, "ada", "ROLE_ADMIN", Access::Enabled).await;
    let bob = put_person(&world, "bob", "ROLE_APPROVER", Access::Enabled).await;
    let adas_key = world.keyed(json!({"person_id": ada})).await;
    let browser = session(&world, &adas_key, &ada).await;
    let from_browser = session(&world, &browser, &ada).await;
    let from_operator = session(&world, &world.admin, &ada).await;
    // She could have opened this one herself.
    let for_bob = session(&world, &adas_key, &bob).await;
    let links = [
        sign_in_request(&adas_key, &ada).await,
        sign_in_request(&world.admin, &ada).await,
        sign_in_request(&adas_key, &bob).await,
    ];
    let bystander = session(&world, &world.admin, &bob).await;

    put_person(&world, "ada", "ROLE_ADMIN", Access::Disabled).await;
    let reason = for_bob.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
    let request = json!({"person_id": ada});
    let reason = world.admin.fails("CreateSignInCode", request).await;
    assert_eq!(reason, Reason::SignInRefused);
    put_person(&world, "ada", "ROLE_ADMIN", Access::Enabled).await;

    for session in [from_browser, from_operator, for_bob, browser] {
        let reason = session.fails("GetCaller", json!({})).await;
        assert_eq!(reason, Reason::CredentialRevoked);
    }
    for link in links {
        let reason = world.bare.fails("SignIn", link).await;
        assert_eq!(reason, Reason::SignInRefused);
    }
    bystander.ok("GetCaller", json!({})).await;
    let new_session = session(&world, &adas_key, &ada).await;
    new_session.ok("GetCaller", json!({})).await;
}

#[tokio::test]
async fn enabling_revives_no_session_of_a_person_whom_an_earlier_release_disabled() {
    let world = World::new().await;
    let ada = put_person(&world, "ada", "ROLE_VIEWER", Access::Enabled).await;
    let browser = session(&world, &world.admin, &ada).await;
    let disable = "UPDATE people SET disabled = TRUE WHERE name = 'ada' RETURNING id";
    world.db.query(ServiceName::Policy, disable).await;
    put_person(&world, "ada", "ROLE_VIEWER", Access::Enabled).await;
    let reason = browser.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
}

#[tokio::test]
async fn a_link_for_someone_else_needs_its_maker_to_be_an_admin_still() {
    let world = World::here().await;
    let maker = world.person("ada", "ROLE_ADMIN").await;
    let bob = put_person(&world, "bob", "ROLE_ADMIN", Access::Enabled).await;
    let link = sign_in_request(&maker, &bob).await;
    put_person(&world, "ada", "ROLE_VIEWER", Access::Enabled).await;
    let reason = world.bare.fails("SignIn", link).await;
    assert_eq!(reason, Reason::SignInRefused);
}
