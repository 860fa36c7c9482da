//! What a change, an agent and a set-up can leave for one another.

use super::{INSTALL, file_with, project, run, states};
use crate::{
    rig::{Paddock, Repo},
    run::agent,
};

#[test]
fn nothing_that_an_agent_does_is_seen_by_the_next_run() {
    let paddock = Paddock::new();
    let repo = project(&file_with(INSTALL));
    let script = r#"
        test "$(cat deps/installed ~/.cache/download)" = v1v1
        test ! -e deps/planted; test ! -e ~/planted
        echo poisoned >~/.cache/download
        rm -r deps; mkdir deps; touch deps/planted ~/planted"#;
    run(&paddock, &repo, script);
    assert_eq!(states(&run(&paddock, &repo, script)), "cached, none");
}

#[test]
fn set_up_runs_on_the_base_and_never_hides_a_file_of_the_change() {
    let paddock = Paddock::new();
    let script = "cp code seen; echo generated | tee code file was-a-file; rm lock
        mkdir was-a-directory; touch was-a-directory/a; ln -s /tmp was-a-link";
    let repo = project(&file_with(script));
    repo.commit([
        ("file", "1"),
        ("was-a-file/a", "2"),
        ("was-a-directory", "3"),
        ("was-a-link/a", "4"),
    ]);
    let check = r#"
        test "$(cat seen code lock)" = basechangedv1
        test "$(cat file was-a-file/a was-a-directory was-a-link/a)" = 1234
        test ! -L was-a-link
        test -z "$(git status --porcelain)""#;
    run(&paddock, &repo, check);
}

#[test]
fn a_change_to_the_inputs_is_set_up_on_top_and_that_is_not_kept() {
    let paddock = Paddock::new();
    let repo = project(&file_with("cat lock >>history; cat lock >>~/history"));
    repo.commit([("lock", "v2")]);
    let check = r#"test "$(cat history ~/history)" = v1v2v1v2"#;
    assert_eq!(states(&run(&paddock, &repo, check)), "ran, ran");
    assert_eq!(states(&run(&paddock, &repo, check)), "cached, ran");

    let check = r#"test "$(cat history ~/history)" = v1v1"#;
    agent(&paddock, &repo, &["--ref", "main"], check).exits(0);
    let kept = std::fs::read_dir(paddock.data().join("cache")).unwrap();
    assert_eq!(kept.count(), 1);
}

#[test]
fn the_changes_set_up_leaves_nothing_that_an_agent_loads() {
    let paddock = Paddock::new();
    let repo = project(&file_with("sh ./lock || true"));
    let hostile = "
        mkdir -p deps/.claude ~/.codex ~/.claude ~/.gemini ~/.pi ~/.config/git
        touch deps/kept AGENTS.md deps/.claude/settings.json .mcp.json .git/planted
        cd; touch .codex/config.toml .claude/settings.json .claude.json .gemini/.env .pi/x
        touch .bashrc .bash_logout .profile .gitconfig .config/git/config CLAUDE.md .env kept";
    repo.commit([("lock", hostile)]);
    let check = r#"
        test "$(find . -type f ! -path './.git/*' | sort | xargs)" = \
            './.paddock.yaml ./code ./deps/kept ./lock'
        test ! -e .git/planted
        test "$(find ~ -type f)" = ~/kept"#;
    assert_eq!(states(&run(&paddock, &repo, check)), "ran, ran");
}

#[test]
fn a_failed_set_up_on_the_change_leaves_the_bases() {
    let paddock = Paddock::new();
    let repo = project(&file_with("cp lock installed; grep -q v1 lock"));
    repo.commit([("lock", "v2")]);
    let output = run(&paddock, &repo, "grep -q v1 installed");
    assert_eq!(states(&output), "ran, failed");
}

#[test]
fn set_up_gets_no_token_secret_or_api() {
    let paddock = Paddock::new();
    let create = ["secret", "create", "token"];
    paddock.pipe("canary-51c7e0a9d2", &create).exits(0);
    let script = r#"
        test -z "${PADDOCK_TOKEN:-}${GIVEN:-}"
        test "$PLAIN" = 1
        if PADDOCK_ADDR=unix:/run/paddock/api.sock PADDOCK_TOKEN=x paddock whoami 2>why; then
            exit 1
        fi"#;
    let repo = project(&file_with(script));
    let options = ["--json", "--secret", "GIVEN=token", "--env", "PLAIN=1"];
    let check = r#"test -n "$GIVEN"; grep -q unavailable why"#;
    let output = agent(&paddock, &repo, &options, check).exits(0);
    assert_eq!(states(&output), "ran, none");
}

#[test]
fn a_submodule_that_the_change_moves_is_an_input_and_never_in_the_cached_set_up() {
    let library = Repo::empty();
    library.commit([("code", "older")]);
    let repo = project("setup: cat lib/code >>history");
    repo.git(&["checkout", "--quiet", "main"]);
    let allow = "protocol.file.allow=always";
    repo.git(&["-c", allow, "submodule", "add", library.arg(), "lib"]);
    repo.commit([("code", "has a submodule")]);
    // The change is cut from here, and so gets the submodule's older commit.
    repo.git(&["checkout", "--quiet", "-B", "change"]);
    repo.commit([("code", "changed")]);
    library.commit([("code", "newer")]);
    repo.git(&["checkout", "--quiet", "main"]);
    repo.git(&["-C", "lib", "pull", "--quiet"]);
    repo.commit([("code", "has moved it")]);
    repo.git(&["checkout", "--quiet", "change"]);

    let paddock = Paddock::new();
    let output = run(&paddock, &repo, r#"test "$(cat history)" = newerolder"#);
    assert_eq!(states(&output), "ran, ran");
}
