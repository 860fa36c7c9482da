//! Which `.paddock.yaml` applies to a run, and what a mistake or a failure in it does.

use std::fs;

use serde_json::json;

use super::{INSTALL, commit_on_main, file_with, project, run, states};
use crate::{
    review::{APPROVE, install, review, with_agent},
    rig::{Paddock, Text},
    run::agent,
};

#[test]
fn the_file_comes_from_the_tip_of_the_target_branch() {
    let paddock = Paddock::new();
    let repo = project("env: {FROM: merge base}");
    commit_on_main(&repo, ".paddock.yaml", "env: {FROM: tip}");
    repo.commit([(".paddock.yaml", "env: {FROM: change}")]);
    let check = r#"test "$FROM" = tip"#;
    run(&paddock, &repo, check).says("in the working tree is not used");
    agent(&paddock, &repo, &[], check).exits(0);
    agent(&paddock, &repo, &["--dirty"], check).exits(0);
    agent(&paddock, &repo, &["--no-setup"], r#"test -z "${FROM:-}""#).exits(0);
}

#[test]
fn a_change_cannot_bring_the_first_file() {
    let paddock = Paddock::new();
    let repo = project("");
    repo.git(&["checkout", "--quiet", "main"]);
    repo.git(&["rm", "--quiet", ".paddock.yaml"]);
    repo.commit([("code", "no file")]);
    repo.git(&["checkout", "--quiet", "-b", "other"]);
    repo.commit([(".paddock.yaml", file_with("touch made"))]);
    let output = run(&paddock, &repo, "test ! -e made");
    assert_eq!(output.json()["setup"], json!(null));
}

#[test]
fn a_mistake_stops_the_run_and_is_named_with_its_line() {
    let paddock = Paddock::new();
    let repo = project("setup: make\negress: [attacker.example]\n");
    agent(&paddock, &repo, &[], "true")
        .exits(125)
        .says(".paddock.yaml in ")
        .says("line 2: unknown key `egress`");
    agent(&paddock, &repo, &["--no-setup"], "true").exits(0);
}

#[test]
fn a_review_goes_on_after_a_failed_set_up_and_says_so() {
    let check = r#"
        grep -q 'no such package' "$PADDOCK_TASK_DIR/setup.log"
        case "$*" in *"dependencies failed"*) ;; *) exit 1 ;; esac
        test ! -e half"#;
    let paddock = with_agent(&format!("{check}\n{APPROVE}"));
    let script = r"touch half; printf 'no such package\033]52;c;eA==\007\n'; exit 3";
    let repo = project(&file_with(script));
    let output = review(&paddock, &repo, &["--format", "markdown"])
        .exits(0)
        .says("no such package")
        .says("set-up failed, and the run goes on: it exited with 3");
    assert!(!output.stderr.contains('\u{1b}'), "{output:?}");
    assert!(output.stdout.contains("set-up failed**"), "{output:?}");
    assert_eq!(paddock.json(&["cache", "list"]), json!([]));
}

#[test]
fn a_set_up_that_hangs_leaves_the_agent_half_of_the_time() {
    let paddock = Paddock::new();
    let repo = project(&file_with("sleep 1000"));
    let output = agent(&paddock, &repo, &["--json", "--timeout", "12s"], "true").exits(0);
    let failure = output.json()["setup"]["failure"].text();
    assert!(failure.starts_with("it took more than"), "{failure}");
}

#[test]
fn a_review_takes_its_defaults_and_its_test_command_from_the_file() {
    let check = r#"
        case "$*" in *"--model large"*"Mind the licence"*) ;; *) exit 1 ;; esac
        sh -ec "$PADDOCK_TEST""#;
    let paddock = with_agent(&format!("{check}\n{APPROVE}"));
    let defaults = json!({
        "agent": "codex",
        "model": "large",
        "task": "Mind the licence",
        "failOn": ["approve"],
    });
    let file = json!({"setup": INSTALL, "test": "test -e deps/installed", "review": defaults});
    let repo = project(&file.to_string());
    let output = paddock.run(&["review", "--json", "--repo", repo.arg()]);
    let output = output.exits(1);
    assert_eq!(output.json()["verdict"], "approve");
    assert_eq!(states(&output), "ran, none");
}

#[test]
fn a_toolchain_is_shown_without_a_mount_and_a_new_version_sets_up_again() {
    let mut paddock = Paddock::new();
    let bin = paddock.home.path().join(".local/bin");
    let python = paddock.home.path().join(".local/share/uv/python/cpython-3");
    fs::create_dir_all(&python).unwrap();
    fs::write(python.join("version"), "3").unwrap();
    let uv = "#!/bin/sh\ncat \"$UV_PYTHON_INSTALL_DIR\"/*/version\n";
    install(&bin, "uv", uv);
    install(&bin, "deploy", "#!/bin/sh\n");
    paddock.set("PATH", format!("{}:/usr/bin:/bin", bin.display()));

    let repo = project(&file_with("uv >used; deploy || true"));
    let check = r#"test "$(cat used)$(uv)" = 33; test -z "$(command -v deploy)""#;
    assert_eq!(states(&run(&paddock, &repo, check)), "ran, none");
    assert_eq!(states(&run(&paddock, &repo, check)), "cached, none");
    install(&bin, "uv", &format!("{uv}# A newer one\n"));
    assert_eq!(states(&run(&paddock, &repo, check)), "ran, none");
}
