//! What disabling a person ends stays ended when they are enabled again.

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Text};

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
async fn session(fixture: &Fixture, maker: &Client, person: &str) -> Client {
    let request = sign_in_request(maker, person).await;
    let token = fixture.bare.ok("SignIn", request).await["token"].text();
    fixture.bare.as_caller(&token)
}

/// Creates or changes a person, and returns their id.
async fn put_person(fixture: &Fixture, name: &str, role: &str, access: Access) -> String {
    let person = json!({"name": name, "role": role, "disabled": access == Access::Disabled});
    fixture
        .admin
        .ok("PutPerson", json!({"person": person}))
        .await["person"]["id"]
        .text()
}

#[tokio::test]
async fn enabling_a_person_revives_no_session_or_link() {
    let fixture = Fixture::new().await;
    let ada = put_person(&fixture, "ada", "ROLE_ADMIN", Access::Enabled).await;
    let bob = put_person(&fixture, "bob", "ROLE_APPROVER", Access::Enabled).await;
    let adas_key = fixture.keyed(json!({"person_id": ada})).await;
    let browser = session(&fixture, &adas_key, &ada).await;
    let from_browser = session(&fixture, &browser, &ada).await;
    let from_operator = session(&fixture, &fixture.admin, &ada).await;
    // She could have opened this one herself.
    let for_bob = session(&fixture, &adas_key, &bob).await;
    let links = [
        sign_in_request(&adas_key, &ada).await,
        sign_in_request(&fixture.admin, &ada).await,
        sign_in_request(&adas_key, &bob).await,
    ];
    let bystander = session(&fixture, &fixture.admin, &bob).await;

    put_person(&fixture, "ada", "ROLE_ADMIN", Access::Disabled).await;
    let reason = for_bob.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
    let request = json!({"person_id": ada});
    let reason = fixture.admin.fails("CreateSignInCode", request).await;
    assert_eq!(reason, Reason::SignInRefused);
    put_person(&fixture, "ada", "ROLE_ADMIN", Access::Enabled).await;

    for session in [from_browser, from_operator, for_bob, browser] {
        let reason = session.fails("GetCaller", json!({})).await;
        assert_eq!(reason, Reason::CredentialRevoked);
    }
    for link in links {
        let reason = fixture.bare.fails("SignIn", link).await;
        assert_eq!(reason, Reason::SignInRefused);
    }
    bystander.ok("GetCaller", json!({})).await;
    let new_session = session(&fixture, &adas_key, &ada).await;
    new_session.ok("GetCaller", json!({})).await;
}

#[tokio::test]
async fn enabling_revives_no_session_of_a_person_whom_an_earlier_release_disabled() {
    let fixture = Fixture::new().await;
    let ada = put_person(&fixture, "ada", "ROLE_VIEWER", Access::Enabled).await;
    let browser = session(&fixture, &fixture.admin, &ada).await;
    let disable = "UPDATE people SET disabled = TRUE WHERE name = 'ada' RETURNING id";
    fixture.db.query(ServiceName::Policy, disable).await;
    put_person(&fixture, "ada", "ROLE_VIEWER", Access::Enabled).await;
    let reason = browser.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialRevoked);
}

#[tokio::test]
async fn a_link_for_someone_else_needs_its_maker_to_be_an_admin_still() {
    let fixture = Fixture::in_process().await;
    let maker = fixture.person("ada", "ROLE_ADMIN").await;
    let bob = put_person(&fixture, "bob", "ROLE_ADMIN", Access::Enabled).await;
    let link = sign_in_request(&maker, &bob).await;
    put_person(&fixture, "ada", "ROLE_VIEWER", Access::Enabled).await;
    let reason = fixture.bare.fails("SignIn", link).await;
    assert_eq!(reason, Reason::SignInRefused);
}
