//! Secrets that stay in a real Vault.

use paddock_trust::Reason;
use serde_json::json;

use crate::{
    rig::{Fixture, Output, Paddock, Text, Topology, provided},
    secrets::fetch,
};

/// Runs Vault's own command line as its root user, and returns the output.
#[track_caller]
fn vault(args: &[&str]) -> String {
    let mut cli = Paddock::new();
    cli.set("VAULT_ADDR", provided("PADDOCK_TEST_VAULT_ADDR"))
        .set("VAULT_TOKEN", "root");
    let mut command = cli.program(provided("PADDOCK_TEST_VAULT"));
    let output = Output::from(command.args(args).output().unwrap());
    output.exits(0).stdout
}

#[tokio::test]
#[ignore = "needs Vault: run `tests/run vault`"]
async fn a_value_in_vault_is_read_at_each_use_and_only_by_its_own_company() {
    let address = provided("PADDOCK_TEST_VAULT_ADDR");
    let env = vec![("PADDOCK_VAULT_ADDR".into(), address)];
    let fixture = Fixture::with_topology(Topology {
        env,
        ..Topology::default()
    })
    .await;
    let rule = r#"path "secret/data/paddock/*" { capabilities = ["read"] }"#;
    let rule = fixture
        .cli
        .home
        .path()
        .join(fixture.cli.file("rule.hcl", rule));
    vault(&["policy", "write", "paddock", rule.to_str().unwrap()]);
    let token = vault(&["token", "create", "-policy=paddock", "-field=token"]);
    fixture.cli.file("data/keys/vault.token", &token);
    let company = fixture.cli.json(&["whoami"])["identity"]["company_id"].text();
    let entry = format!("secret/paddock/{company}/team a/db");
    vault(&["kv", "put", &entry, "password=vault-value-one"]);

    let (run, _) = fixture.review().await;
    for (name, place) in [
        ("latest", "team a/db#password"),
        ("pinned", "team a/db#password@1"),
    ] {
        let created = fixture
            .cli
            .json(&["secret", "create", name, "--vault", place]);
        assert_eq!(created["provider"], "vault");
        fixture.cli.json(&[
            "binding",
            "create",
            name,
            "--secret",
            name,
            "--agent",
            "lead",
            "--fetched",
        ]);
    }
    vault(&["kv", "put", &entry, "password=vault-value-two"]);
    assert_eq!(fetch(&run, "latest").await, Ok("vault-value-two".into()));
    assert_eq!(fetch(&run, "pinned").await, Ok("vault-value-one".into()));
    assert!(!String::from_utf8_lossy(&fixture.db.files().await).contains("vault-value"));
    assert!(!fixture.logs().contains("vault-value"));

    fixture
        .cli
        .run(&["secret", "create", "x", "--vault", "team a/db#user"])
        .exits(3)
        .says("no text in that field");
    let other = fixture.cli.json(&["company", "create", "other"]);
    let outsider = fixture.bare.as_caller(&other["admin_token"].text());
    for (path, reason) in [
        ("team a/db".to_owned(), Reason::SecretUnreadable),
        (format!("../{company}/team a/db"), Reason::InvalidArgument),
    ] {
        let material = json!({"vault": {"path": path, "field": "password"}});
        let request = json!({"name": "x", "material": material});
        assert_eq!(outsider.fails("CreateSecret", request).await, reason);
    }

    vault(&["kv", "delete", &entry]);
    assert_eq!(fetch(&run, "latest").await, Err(Reason::SecretUnreadable));
    vault(&["token", "revoke", token.trim()]);
    assert_eq!(fetch(&run, "pinned").await, Err(Reason::SecretUnreadable));
}
