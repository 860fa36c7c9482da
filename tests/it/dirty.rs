//! `--dirty`, with which `paddock run` and `paddock review` work on the working tree.

use std::fs;

use crate::{
    review::{APPROVE, review, with_agent},
    rig::{Paddock, Repo, Text},
    run::agent,
};

fn with_uncommitted_work() -> Repo {
    let repo = Repo::with_pull_request();
    fs::write(repo.path.join("README.md"), "edited\n").unwrap();
    fs::write(repo.path.join("new"), "untracked\n").unwrap();
    repo
}

#[test]
fn a_dirty_run_has_uncommitted_work_and_its_patch_applies_there() {
    let paddock = Paddock::new();
    let repo = with_uncommitted_work();
    agent(&paddock, &repo, &[], "test ! -e new")
        .exits(0)
        .says("pass --dirty");

    let status = repo.git(&["status", "--porcelain"]);
    let script = "grep -q edited README.md; echo more >> new";
    let output = agent(&paddock, &repo, &["--dirty", "--json"], script).exits(0);
    assert!(!output.stderr.contains("pass --dirty"), "{}", output.stderr);
    assert_eq!(repo.git(&["status", "--porcelain"]), status);
    repo.git(&["apply", &output.json()["patch"].text()]);
    let patched = fs::read_to_string(repo.path.join("new")).unwrap();
    assert_eq!(patched, "untracked\nmore\n");
}

#[test]
fn a_dirty_review_on_the_default_branch_covers_only_what_is_uncommitted() {
    let check = r#"test "$(git diff --name-only base | xargs)" = 'README.md new'"#;
    let paddock = with_agent(&format!("{check}\n{APPROVE}"));
    let repo = with_uncommitted_work();
    review(&paddock, &repo, &["--dirty"]).exits(0);

    repo.commit([("new", "committed\n")]);
    review(&paddock, &repo, &["--dirty"])
        .exits(125)
        .says("there is no change");
}

#[test]
fn a_data_directory_in_the_working_tree_is_not_copied() {
    let mut paddock = Paddock::new();
    let repo = with_uncommitted_work();
    paddock.set("PADDOCK_DATA_DIR", repo.path.join("data").display());
    // The first run makes the keys and the databases.
    agent(&paddock, &repo, &[], "true").exits(0);
    agent(&paddock, &repo, &["--dirty"], "test -e new; test ! -e data").exits(0);
}

#[test]
fn a_global_ignore_file_counts_wherever_it_is_configured() {
    let mut paddock = Paddock::new();
    let repo = with_uncommitted_work();
    paddock.file("ignore", "new\n");
    paddock.file("config", "[core]\nexcludesFile = ~/ignore\n");
    let config = paddock.home.path().join("config");
    paddock.set("GIT_CONFIG_GLOBAL", config.display());
    agent(&paddock, &repo, &["--dirty"], "test ! -e new").exits(0);
}

#[test]
fn dirty_conflicts_with_every_other_choice_of_commit() {
    let paddock = Paddock::new();
    for command in [
        "run --dirty --ref main -- true",
        "run --dirty --issue 1 -- true",
        "run --dirty --retry 1",
        "review --agent codex --dirty --pr 1",
        "review --agent codex --dirty --ref main",
    ] {
        let args: Vec<_> = command.split(' ').collect();
        paddock.run(&args).says("'--dirty' cannot be used with");
    }
}
