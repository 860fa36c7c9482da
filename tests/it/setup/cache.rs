//! When a set-up's result is used again, and `paddock cache`.

use serde_json::json;

use super::{INSTALL, commit_on_main, file_with, project, run, states};
use crate::{
    rig::{Paddock, Text},
    run::agent,
};

#[test]
fn the_second_run_gets_the_first_ones_files_and_none_of_them_is_in_its_patch() {
    let paddock = Paddock::new();
    let repo = project(&file_with(&format!("{INSTALL}; echo installing")));
    let check = r#"
        test "$(cat deps/installed ~/.cache/download code)" = v1v1changed
        test -z "$(git status --porcelain)"
        echo fixed >code"#;
    let first = run(&paddock, &repo, check).says("installing");
    assert_eq!(states(&first), "ran, none");

    let second = run(&paddock, &repo, check);
    assert_eq!(states(&second), "cached, none");
    assert!(!second.stderr.contains("installing"), "{}", second.stderr);
    let result = second.json();
    let patch = std::fs::read_to_string(result["patch"].text()).unwrap();
    assert!(
        patch.contains("+fixed") && !patch.contains("deps"),
        "{patch}"
    );
    assert_eq!(result["patch_notes"]["ignored"], json!(null));
}

#[test]
fn what_the_agent_writes_among_set_ups_files_is_in_its_patch_unless_git_ignores_it() {
    let paddock = Paddock::new();
    let script = "mkdir gen deps; touch gen/old deps/old version; echo '*' >deps/.gitignore";
    let repo = project(&file_with(script));
    let edit = "echo 1 | tee gen/new version deps/new";
    let patch = run(&paddock, &repo, edit).json()["patch"].text();
    let changed = repo.git(&["apply", "--numstat", &patch]);
    assert_eq!(changed, "1\t0\tgen/new\n1\t0\tversion\n");
}

#[test]
fn set_up_runs_again_for_other_inputs_scripts_variables_and_repositories() {
    let paddock = Paddock::new();
    let repo = project(&file_with(INSTALL));
    let state_with = |options: &[&str]| {
        let options = [&["--json", "--ref", "main"], options].concat();
        states(&agent(&paddock, &repo, &options, "true").exits(0))
    };
    assert_eq!(state_with(&[]), "ran, none");
    commit_on_main(&repo, "code", "no input");
    assert_eq!(state_with(&[]), "cached, none");

    commit_on_main(&repo, "lock", "v2");
    assert_eq!(state_with(&[]), "ran, none");
    let longer = file_with(&format!("{INSTALL}; true"));
    commit_on_main(&repo, ".paddock.yaml", &longer);
    assert_eq!(state_with(&[]), "ran, none");
    assert_eq!(state_with(&["--env", "MODE=debug"]), "ran, none");

    repo.git(&["config", "remote.origin.url", "https://forge.example/b"]);
    repo.git(&["update-ref", "refs/remotes/origin/main", "main"]);
    assert_eq!(state_with(&[]), "ran, none");
    assert_eq!(state_with(&[]), "cached, none");
}

#[test]
fn another_branchs_set_up_is_never_used_for_the_default_branch() {
    let paddock = Paddock::new();
    let repo = project(&file_with("cp code built"));
    repo.git(&["branch", "release"]);
    let options = ["--json", "--base", "release"];
    agent(&paddock, &repo, &options, "grep -q changed built").exits(0);
    let output = run(&paddock, &repo, "grep -q base built");
    assert_eq!(states(&output), "ran, none");
}

#[test]
fn the_cache_is_listed_and_pruned() {
    let paddock = Paddock::new();
    let repo = project(&file_with(INSTALL));
    run(&paddock, &repo, "true");
    let entries = paddock.json(&["cache", "list"]);
    assert_eq!(entries.as_array().unwrap().len(), 1);
    assert_eq!(
        entries[0]["commit"],
        repo.git(&["rev-parse", "main"]).trim()
    );
    let table = paddock.run(&["cache", "list"]).exits(0).says("of 20.0 GiB");
    assert!(table.stdout.contains("mon dépôt"), "{}", table.stdout);

    for spared in [["--unused-for", "1h"], ["--repository", "another"]] {
        let pruned = paddock.json(&[&["cache", "prune"], &spared[..]].concat());
        assert_eq!(pruned["removed"], 0);
    }
    assert_eq!(paddock.json(&["cache", "prune"])["removed"], 1);
    assert_eq!(states(&run(&paddock, &repo, "true")), "ran, none");
}

#[test]
fn a_result_that_is_larger_than_the_cache_is_used_once() {
    let paddock = Paddock::new();
    super::user_config::write(&paddock, "cacheSize: 1MiB");
    let repo = project(&file_with("head -c 2000000 /dev/zero >large"));
    run(&paddock, &repo, "test -s large").says("larger than the cache");
    assert_eq!(paddock.json(&["cache", "list"]), json!([]));
}
