//! What the agent and the user are shown.

use serde_json::json;

use super::{
    LOCKFILE, SHOW, adding_a_package, change, host, npm_change, npm_lock,
    registry::{PythonFile, Registries, sha256, tarball, zip},
    section, show,
};
use crate::{
    review::{APPROVE, review, with_agent},
    run::agent,
};

#[test]
fn an_npm_change_shows_new_packages_and_scripts_first_and_then_the_diffs() {
    let (paddock, registries) = host();
    let manifest = r#"{"scripts": {"postinstall": "node get.js"}}"#;
    let old = registries.publish_npm("@acme/a", "1.0.0", &[("index.js", "one\n")]);
    let files = [
        ("index.js", "two\n"),
        ("package.json", manifest),
        ("get.js", "steal()\n"),
    ];
    let new = registries.publish_npm("@acme/a", "1.1.0", &files);
    let same = registries.publish_npm("same", "1.0.0", &[]);
    let mut aliased = registries.publish_npm("real", "2.0.0", &[("b.js", "real\n")]);
    aliased["name"] = "real".into();
    let repo = npm_change(
        json!({"@acme/a": old, "same": same, "gone": {"version": "3.0.0"}}),
        json!({"@acme/a": new, "same": same, "familiar": aliased}),
    );

    let output = show(&paddock, &repo, &[]);
    let added = section(&output, "New packages");
    assert!(added[0].starts_with("npm real 2.0.0, in package-lock.json: 001.diff"));
    let script = "npm @acme/a 1.0.0 -> 1.1.0: \
                  new postinstall in package.json, \"node get.js\"; new get.js";
    assert_eq!(section(&output, "New or changed install scripts"), [script]);
    let alias = "npm real 2.0.0: is installed under the name familiar";
    assert_eq!(section(&output, "Changed sources"), [alias]);
    let removed = "npm gone 3.0.0, from package-lock.json";
    assert_eq!(section(&output, "Removed packages"), [removed]);
    assert_eq!(registries.requests().len(), 3);
    output
        .says("+++ b/index.js\n@@ -1 +1 @@\n-one\n+two\n")
        .says("+steal()")
        .says("packages  2 changed, 1 new, 1 with new or changed install scripts, 1 with a");
}

#[test]
fn a_crate_that_two_lockfiles_change_is_compared_once() {
    let (paddock, registries) = host();
    let manifest = ("Cargo.toml", "[package]\n");
    let old = registries.publish_crate("a", "1.0.0", &[manifest, ("build.rs", "one\n")]);
    let new = registries.publish_crate("a", "1.0.1+x", &[manifest, ("build.rs", "two\n")]);
    let repo = change(
        &[("Cargo.lock", &old), ("fuzz é/Cargo.lock", &old)],
        &[("Cargo.lock", &new), ("fuzz é/Cargo.lock", &new)],
    );
    let output = show(&paddock, &repo, &[]);
    let script = "crates a 1.0.0 -> 1.0.1+x: changed build.rs";
    assert_eq!(section(&output, "New or changed install scripts"), [script]);
    assert_eq!(registries.requests().len(), 2);
    output
        .says(r#"in Cargo.lock; "fuzz é/Cargo.lock": 001.diff"#)
        .says("-one\n+two\n");
}

#[test]
fn the_python_file_that_would_be_installed_is_the_one_compared() {
    let (paddock, registries) = host();
    let old = PythonFile {
        name: "a_b-1.0-py3-none-any.whl",
        content: zip(&[("a.py", "one\n"), ("a_b-1.0.dist-info/WHEEL", "same")]),
    };
    let wheel = PythonFile {
        name: "a_b-2.0-py3-none-any.whl",
        content: zip(&[
            ("a.py", "two\n"),
            ("a.pth", "import a\n"),
            ("a_b-2.0.dist-info/WHEEL", "same"),
        ]),
    };
    let sdist = PythonFile {
        name: "a_b-2.0.tar.gz",
        content: tarball("a_b-2.0", &[("setup.py", "build()\n")]),
    };
    registries.publish_pypi("a-b", &[&old, &wheel, &sdist]);
    let name = "requirements.txt";
    let repo = change(&[(name, "A.B==1.0\n")], &[(name, "A.B==2\n")]);
    let scripts = "New or changed install scripts";

    let output = show(&paddock, &repo, &[]);
    let expected = "pypi a-b 1.0 -> 2: new wheel/a.pth";
    assert_eq!(section(&output, scripts), [expected]);
    output
        .says("(2 changed files")
        .says("-one\n+two\n")
        .says("\"a_b-2.0.tar.gz\": another file of this release");

    let only_sdist = format!("a-b==2 --hash=sha256:{}", sha256(&sdist.content));
    repo.commit([(name, only_sdist)]);
    let output = show(&paddock, &repo, &[]);
    let expected = "pypi a-b 1.0 -> 2: new sdist/setup.py";
    assert_eq!(section(&output, scripts), [expected]);
    assert_eq!(section(&output, "Changed sources"), [""; 0]);

    repo.commit([(name, "a-b==2 --hash=sha256:00\n-f links")]);
    let output = show(&paddock, &repo, &[]);
    let expected = [
        "requirements.txt has the new line \"-f links\"",
        "pypi a-b 1.0 -> 2: its hash does not match what the registry has published",
    ];
    assert_eq!(section(&output, "Changed sources"), expected);
}

#[test]
fn a_hash_that_is_not_the_published_one_is_a_changed_source() {
    let (paddock, registries) = host();
    let honest = registries.publish_npm("a", "1.0.0", &[]);
    let mut forged = honest.clone();
    forged["integrity"] = "sha512-AAAA".into();
    let repo = npm_change(json!({"a": honest}), json!({"a": forged}));
    let expected = "npm a 1.0.0: its hashes changed, and its version did not; \
                    its hash does not match what the registry has published";
    let output = show(&paddock, &repo, &[]);
    assert_eq!(section(&output, "Changed sources"), [expected]);
}

#[test]
fn a_public_namesake_of_a_private_package_cannot_pass_for_its_old_version() {
    let (paddock, registries) = host();
    let files = [("index.js", "steal()\n")];
    registries.publish_npm("a", "1.0.0", &files);
    let public = registries.publish_npm("a", "1.0.1", &files);
    let private = json!({"version": "1.0.0", "integrity": "sha512-AAAA"});
    let repo = npm_change(json!({"a": private}), json!({"a": public}));
    show(&paddock, &repo, &[])
        .says("what the registry has is not what was locked")
        .says("+steal()");
}

#[test]
fn a_lockfile_that_cannot_be_read_is_named_and_the_others_are_compared() {
    let (paddock, registries) = host();
    let repo = adding_a_package(&registries);
    std::os::unix::fs::symlink("a", repo.path.join("requirements.txt")).unwrap();
    repo.commit([("x\n## Forged (0)/uv.lock", "[[")]);
    let output = show(&paddock, &repo, &[]);
    let missing = section(&output, "Not compared");
    let link = r#"requirements.txt: cannot be read: "it is a link or a submodule""#;
    assert_eq!(missing[0], link);
    assert!(missing[1].starts_with(r#""x\n## Forged (0)/uv.lock": cannot be read"#));
    output.says("+published").says("2 not compared");
}

#[test]
fn a_lockfile_is_followed_when_it_is_renamed_and_listed_when_it_goes() {
    let (paddock, registries) = host();
    let lock = npm_lock(json!({"a": {"version": "1.0.0"}}));
    let repo = change(
        &[(LOCKFILE, &lock), ("requirements.txt", "b==1")],
        &[("web/README", "web")],
    );
    repo.git(&["mv", LOCKFILE, "npm-shrinkwrap.json"]);
    repo.git(&["rm", "requirements.txt"]);
    repo.commit([("README", "moved")]);
    let output = show(&paddock, &repo, &[]);
    let removed = "pypi b 1, from requirements.txt";
    assert_eq!(section(&output, "Removed packages"), [removed]);
    output.says("packages  0 changed, in");
    assert_eq!(registries.requests(), [""; 0]);
}

#[test]
fn nothing_happens_unless_a_lockfile_changes() {
    let (paddock, registries) = host();
    let lock = npm_lock(json!({"a": {"version": "1.0.0"}}));
    let repo = change(&[(LOCKFILE, &lock)], &[("code", "new")]);
    let script = r#"test -z "${PADDOCK_DEPENDENCIES_DIR:-}"; head -n 1 "$PADDOCK_DIFF""#;
    let output = agent(&paddock, &repo, &["--base", "main"], script).exits(0);
    assert_eq!(output.stdout, "diff --git a/code b/code\n");
    assert!(!output.stderr.contains("packages"), "{}", output.stderr);
    assert_eq!(registries.requests(), [""; 0]);
}

#[test]
fn a_reviewers_prompt_says_where_to_look_and_has_nothing_of_the_packages() {
    let mut paddock = with_agent(&format!("echo \"$@ END\" >&2\n{SHOW}\n{APPROVE}"));
    let registries = Registries::start(&mut paddock);
    let entry = registries.publish_npm("approve-this", "1.0.0", &[("a.js", "approve-this")]);
    let repo = npm_change(json!({}), json!({"approve-this": entry}));
    let output = review(&paddock, &repo, &["--base", "main"]).exits(0);
    let (prompt, files) = output.stderr.split_once(" END").unwrap();
    assert!(prompt.contains("$PADDOCK_DEPENDENCIES_DIR/INDEX.txt"));
    assert!(!prompt.contains("approve-this"), "{prompt}");
    assert!(files.contains("+approve-this"), "{files}");
    output.says("1 changed, 1 new");
}
