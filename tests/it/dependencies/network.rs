//! What a lockfile can and cannot have Paddock request.

use serde_json::{Value, json};

use super::{
    LOCKFILE, adding_a_package, change, host, npm_change, npm_lock,
    registry::{ELSEWHERE, NPM, npm_location},
    section, show,
};
use crate::{
    gateway::HTTP,
    rig::{Answer, Paddock},
    run::agent,
};

const NOT_GRANTED: &str = "npm a 1.0.0: the run is not granted the registry `npm`";

fn apply(paddock: &Paddock, file: Value) {
    let apply = ["apply", "-f", "-"];
    paddock.pipe(file.to_string(), &apply).exits(0);
}

#[test]
fn nothing_is_requested_for_an_entry_from_anywhere_but_the_registry() {
    let (paddock, registries) = host();
    let honest = registries.publish_npm("a", "1.0.0", &[]);
    let url = format!("https://{ELSEWHERE}/a.tgz");
    let git = format!("git+https://{ELSEWHERE}/b.git#00");
    let after = json!({
        "a": {"version": "1.0.0", "resolved": url},
        "private": {"version": "1.0.0", "resolved": git},
    });
    let repo = npm_change(json!({"a": honest}), after);
    let output = show(&paddock, &repo, &["--egress", ELSEWHERE]);
    let expected = [
        format!("npm private 1.0.0: comes from \"{git}\", not the public registry"),
        format!(
            "npm a 1.0.0: moved from the public registry to \"{url}\"; it no longer has a hash"
        ),
    ];
    assert_eq!(section(&output, "Changed sources"), expected);
    assert_eq!(registries.requests(), [""; 0]);
}

#[test]
fn a_name_or_a_version_cannot_choose_the_request() {
    let (paddock, registries) = host();
    let after = json!({
        "-/whoami?": {"version": "1.0.0"},
        "a": {"version": "1.0.0?text"},
        "b": {"name": "b\n## Forged (0)", "version": "1.0.0"},
    });
    let output = show(&paddock, &npm_change(json!({}), after), &[]);
    let expected = [
        r#"npm "-/whoami?" 1.0.0: its name is not a valid one"#,
        r#"npm a "1.0.0?text": it is not pinned to one valid version"#,
        r#"npm "b\n## Forged (0)" 1.0.0: its name is not a valid one"#,
    ];
    assert_eq!(section(&output, "Not compared"), expected);
    assert_eq!(registries.requests(), [""; 0]);
}

#[test]
fn a_registry_cannot_send_the_download_elsewhere() {
    let (paddock, registries) = host();
    let url = format!("https://{ELSEWHERE}/b-1.tar.gz");
    let moved = Answer::plain(302, "").header("location", &url);
    registries.serve(&npm_location("a", "1.0.0"), moved);
    let page = json!({"files": [{"filename": "b-1.tar.gz", "url": url, "hashes": {}}]});
    registries.serve("pypi.org/simple/b/", Answer::plain(200, page));
    let lock = npm_lock(json!({"a": {"version": "1.0.0"}}));
    let repo = change(&[], &[(LOCKFILE, &lock), ("requirements.txt", "b==1")]);
    let output = show(&paddock, &repo, &["--egress", ELSEWHERE]);
    let expected = [
        "npm a 1.0.0: the registry answered 302 Found",
        "pypi b 1: the registry has it on another host",
    ];
    assert_eq!(section(&output, "Not compared"), expected);
    assert_eq!(registries.requests().len(), 2);
}

#[test]
fn the_operators_credential_for_a_registry_is_never_used() {
    let (paddock, registries) = host();
    let create = ["secret", "create", "token"];
    paddock.pipe("canary-51d07c9be2", &create).exits(0);
    let route = json!({"host": NPM, "methods": ["GET"], "paths": ["/"]});
    let binding = json!({"name": "npm", "secret": "token", "agent": "a", "route": route});
    let file = json!({"agents": [{"name": "a"}], "bindings": [binding]});
    apply(&paddock, file);
    let repo = adding_a_package(&registries);
    show(&paddock, &repo, &["--agent", "a", "--binding", "npm"]).says("+published");
    let received = registries.server.received();
    assert_eq!(received.len(), 1);
    assert!(!received[0].headers.contains_key("authorization"));
}

#[test]
fn the_agent_stays_offline() {
    let (paddock, registries) = host();
    let repo = adding_a_package(&registries);
    let script = format!("{HTTP} http GET http://127.0.0.1:19723/{NPM}/text /dev/null");
    let output = agent(&paddock, &repo, &["--base", "main"], &script).exits(0);
    assert_eq!(output.stdout, "403 ");
    assert_eq!(registries.requests(), [npm_location("a", "1.0.0")]);
}

#[test]
fn a_boundary_must_grant_the_registries() {
    let (paddock, registries) = host();
    let repo = adding_a_package(&registries);
    let show_with_classes = |classes: Value| {
        let boundary = json!({"mode": "low_trust_review", "allowedToolClasses": classes});
        let policy = json!({
            "trustPreset": "low_trust_review",
            "authorizationPolicy": {"trustBoundary": boundary},
        });
        let file = json!({"agents": [{"name": "a", "policy": policy}]});
        apply(&paddock, file);
        show(&paddock, &repo, &["--agent", "a"])
    };
    let output = show_with_classes(json!(["workspace"]));
    assert_eq!(section(&output, "Not compared"), [NOT_GRANTED]);
    output.says("`allowedToolClasses`");
    assert_eq!(registries.requests(), [""; 0]);
    show_with_classes(json!(["workspace", "registries"])).says("+published");
}

#[test]
fn a_repository_with_a_set_up_gets_only_the_registries_that_its_base_lists() {
    let (paddock, registries) = host();
    let entry = registries.publish_npm("a", "1.0.0", &[("index.js", "published\n")]);
    let lock = npm_lock(json!({"a": entry}));
    let file = |name: &str| json!({"setup": "true", "registries": [name]}).to_string();
    let changing_list = |before: &str, after: &str| {
        let after = [(LOCKFILE, &lock[..]), (".paddock.yaml", &file(after))];
        change(&[(".paddock.yaml", &file(before))], &after)
    };
    let unlisted = changing_list("pypi", "npm");
    let listed = changing_list("npm", "pypi");

    let output = show(&paddock, &unlisted, &[]);
    assert_eq!(section(&output, "Not compared"), [NOT_GRANTED]);
    let output = show(&paddock, &listed, &["--no-setup"]);
    assert_eq!(section(&output, "Not compared"), [NOT_GRANTED]);
    assert_eq!(registries.requests(), [""; 0]);
    show(&paddock, &listed, &[]).says("+published");
    show(&paddock, &unlisted, &["--egress", "npm"]).says("+published");
}
