//! What becomes of a session's changes.

use std::fs;

use super::{QUIT, project, script};
use crate::{
    rig::{Paddock, Repo},
    run::read_file,
};

const EDIT: &str = r"echo more >> README.md; echo x > $'new\e]0;title\a'";

fn readme(repo: &Repo) -> String {
    fs::read_to_string(repo.path.join("README.md")).unwrap()
}

#[test]
fn changes_are_shown_and_are_applied_only_with_the_code() {
    let paddock = Paddock::new();
    let repo = project();
    fs::write(repo.path.join("README.md"), "staged\n").unwrap();
    repo.git(&["add", "README.md"]);
    fs::write(repo.path.join("README.md"), "unstaged\n").unwrap();
    let index = fs::read(repo.path.join(".git/index")).unwrap();

    let mut terminal = script(&paddock, &repo, &[], EDIT);
    terminal.code();
    terminal.shows("+1 -0  README.md");
    terminal.answer("y");
    terminal.code();
    terminal.answer("d");
    let code = terminal.code();
    terminal.shows("+more");
    assert_eq!(readme(&repo), "unstaged\n");
    terminal.enter(&code);
    terminal.exits(0);

    assert_eq!(readme(&repo), "unstaged\nmore\n");
    assert_eq!(fs::read(repo.path.join(".git/index")).unwrap(), index);
    assert!(!terminal.received().contains("\x1b]0;"));
}

#[test]
fn a_session_that_is_quit_keeps_its_patch_and_applies_nothing_by_default() {
    let paddock = Paddock::new();
    let repo = project();
    let program = format!("{EDIT}; echo edited; sleep 600");
    let mut terminal = script(&paddock, &repo, &["--patch", "kept.patch"], &program);
    terminal.shows("edited");
    terminal.press(QUIT);
    terminal.code();
    terminal.enter("");
    terminal.exits(125);
    assert_eq!(readme(&repo), "hello\n");
    assert!(read_file(&paddock, "kept.patch").contains("+more"));
}

#[test]
fn a_patch_that_no_longer_fits_changes_nothing_and_is_kept() {
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &["--patch", "kept.patch"], EDIT);
    let code = terminal.code();
    fs::write(repo.path.join("README.md"), "meanwhile\n").unwrap();
    terminal.enter(&code);
    terminal.exits(125);
    terminal.shows("still in `kept.patch`");
    assert_eq!(repo.git(&["status", "--porcelain"]), " M README.md\n");
    assert!(read_file(&paddock, "kept.patch").contains("+more"));
}

#[test]
fn a_patch_that_plants_a_hidden_file_or_replaces_a_directory_is_not_offered() {
    let paddock = Paddock::new();
    let repo = project();
    repo.commit([("docs/page", "text")]);
    repo.git(&["config", "core.hooksPath", "hooks"]);
    for (program, cause) in [
        (": >.gitignore; touch ignored", "git ignores `ignored` here"),
        (
            "mkdir hooks; touch hooks/x",
            "`hooks/x` is among git's hooks",
        ),
        ("rm -r docs; touch docs", "`docs` is a directory here"),
    ] {
        let mut terminal = script(&paddock, &repo, &[], program);
        terminal.shows(cause);
        terminal.exits(0);
    }
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn no_number_of_changes_hides_a_new_link() {
    let program = "touch $(seq 300); ln -s /etc/passwd link";
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], program);
    terminal.code();
    terminal.shows("create mode 120000 link");
    terminal.enter("");
    terminal.exits(0);
}

#[test]
fn a_program_that_outlives_quitting_draws_nothing_more() {
    let program = "trap 'echo Password$((6 * 7))' TERM; echo started; while :; do sleep 0.1; done";
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = script(&paddock, &repo, &[], program);
    terminal.shows("started");
    terminal.press(QUIT);
    terminal.exits(125);
    assert!(!terminal.received().contains("Password42"));
}
