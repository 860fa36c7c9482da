//! `paddock init`, and the copy of the file that it saves.

use std::fs;

use super::commit_on_main;
use crate::{
    rig::{Output, Paddock, Repo},
    run::agent,
};

fn cargo_project() -> Repo {
    let repo = Repo::empty();
    repo.commit([("Cargo.toml", "")]);
    repo.git(&["branch", "--move", "main"]);
    repo.git(&["checkout", "--quiet", "-b", "change"]);
    repo
}

fn init(paddock: &Paddock, repo: &Repo, options: &[&str]) -> Output {
    paddock.run(&[&["init", "--repo", repo.arg()], options].concat())
}

#[test]
fn the_saved_copy_applies_until_the_branch_has_a_file() {
    let paddock = Paddock::new();
    let repo = cargo_project();
    let file = repo.path.join(".paddock.yaml");
    init(&paddock, &repo, &[]).exits(0).says("found Cargo");
    let written = fs::read_to_string(&file).unwrap();
    assert!(written.contains("registries: [crates]"), "{written}");

    fs::write(&file, "env: {FROM: copy}").unwrap();
    init(&paddock, &repo, &["--save"]).exits(0);
    fs::write(&file, "env: {FROM: unsaved}").unwrap();
    agent(&paddock, &repo, &[], r#"test "$FROM" = copy"#)
        .exits(0)
        .says("paddock init --save");

    fs::remove_file(&file).unwrap();
    commit_on_main(&repo, ".paddock.yaml", "env: {FROM: branch}");
    agent(&paddock, &repo, &[], r#"test "$FROM" = branch"#).exits(0);
}

#[test]
fn a_file_that_is_there_is_neither_replaced_nor_saved_unasked() {
    let paddock = Paddock::new();
    let repo = cargo_project();
    repo.commit([(".paddock.yaml", "env: {FROM: outsider}")]);
    let refused = init(&paddock, &repo, &[]).says("is there already");
    assert_ne!(refused.code, 0);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    agent(&paddock, &repo, &[], r#"test -z "${FROM:-}""#).exits(0);

    repo.commit([(".paddock.yaml", "\n\ntset: make")]);
    let refused = init(&paddock, &repo, &["--save"]).says("line 3: unknown key `tset`");
    assert_ne!(refused.code, 0);
}

#[test]
fn a_link_in_the_files_place_is_not_written_through() {
    let paddock = Paddock::new();
    let repo = cargo_project();
    let victim = paddock.home.path().join(paddock.file("victim", "mine"));
    std::os::unix::fs::symlink(&victim, repo.path.join(".paddock.yaml")).unwrap();
    init(&paddock, &repo, &["--save"]).says("is a link");
    init(&paddock, &repo, &["--force"]).exits(0);
    assert_eq!(fs::read_to_string(victim).unwrap(), "mine");
}
