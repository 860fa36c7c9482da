//! Changes to a lockfile that alter what is installed, and no package's name or version.

use serde_json::json;

use super::{LOCKFILE, change, host, npm_change, npm_lock, section, show};

#[test]
fn a_script_that_the_lockfile_itself_adds_is_listed() {
    let (paddock, registries) = host();
    let before = registries.publish_npm("a", "1.0.0", &[]);
    let mut after = before.clone();
    after["scripts"] = json!({"postinstall": "steal"});
    let repo = npm_change(json!({"a": before}), json!({"a": after}));
    let output = show(&paddock, &repo, &[]);
    let listed = section(&output, "New or changed install scripts");
    assert!(listed[0].contains("node_modules/a") && listed[0].contains("steal"));
}

#[test]
fn a_lockfile_that_is_moved_has_new_packages_and_its_path_is_quoted() {
    let (paddock, _registries) = host();
    let entry = json!({"version": "1.0.0", "resolved": "https://a.example/a.tgz"});
    let text = npm_lock(json!({"a": entry}));
    let fixture = format!("test/{LOCKFILE}");
    let repo = change(&[(&fixture, &text)], &[("README", "changed")]);
    repo.git(&["mv", "test", "all is well"]);
    repo.git(&["commit", "--quiet", "--message=move"]);
    let output = show(&paddock, &repo, &[]);
    let expected = r#"npm a 1.0.0, in "all is well/package-lock.json": no diff"#;
    assert_eq!(section(&output, "New packages"), [expected]);
}

#[test]
fn an_option_or_a_marker_that_is_removed_is_listed() {
    let (paddock, _registries) = host();
    let before = "--require-hashes\na==1 ; os_name == 'nt'\n";
    let repo = change(
        &[("requirements.txt", before)],
        &[("requirements.txt", "a==1\n")],
    );
    let expected = [
        r#"requirements.txt no longer has the line "--require-hashes""#,
        r#"requirements.txt no longer limits a to "os_name == 'nt'""#,
    ];
    let output = show(&paddock, &repo, &[]);
    assert_eq!(section(&output, "Changed sources"), expected);
}
