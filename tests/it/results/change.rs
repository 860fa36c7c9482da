//! Which change a review is given, and how its result names it.

use std::fs;

use serde_json::{Value, json};

use crate::{
    review::{APPROVE, review, with_agent},
    rig::{Fixture, Paddock, Repo, Text, eventually},
    run::read_file,
    trees::Runner,
};

const LIST_CHANGE: &str = "echo changed: $(git diff --name-only base) >&2";
const THE_FEATURE: &str = "changed: feature-1 feature-2\n";

/// A host whose coding agent lists the files of the change, and approves it.
fn reviewer() -> Paddock {
    with_agent(&format!("{LIST_CHANGE}\n{APPROVE}"))
}

/// Adds each file in a commit of its own.
fn add(repo: &Repo, files: &[&str]) {
    for name in files {
        repo.commit([(name, name)]);
    }
}

fn commit_id(repo: &Repo, name: &str) -> String {
    repo.git(&["rev-parse", name]).trim().into()
}

/// A repository in which `feature` has two commits, and the branch `default` has moved on since.
/// `feature` is also pull request 7.
fn forge(default: &str) -> Repo {
    let repo = Repo::empty();
    repo.git(&["checkout", "--quiet", "-b", default]);
    add(&repo, &["first", "second"]);
    repo.git(&["checkout", "--quiet", "-b", "feature"]);
    add(&repo, &["feature-1", "feature-2"]);
    repo.git(&["update-ref", "refs/pull/7/head", "HEAD"]);
    repo.git(&["checkout", "--quiet", default]);
    add(&repo, &["later-1", "later-2", "later-3"]);
    repo
}

fn clone(forge: &Repo, options: &[&str]) -> Repo {
    let repo = Repo::empty();
    fs::remove_dir_all(repo.path.join(".git")).unwrap();
    let mut args = vec!["clone", "--quiet", "--no-local"];
    args.extend(options);
    args.extend([forge.arg(), "."]);
    repo.git(&args);
    repo
}

#[test]
fn a_shallow_clone_is_reviewed_only_when_it_reaches_the_merge_base() {
    let paddock = reviewer();
    let forge = forge("main");
    let shallow = clone(&forge, &["--depth=1", "--no-single-branch"]);
    for options in [
        &["--ref", "origin/feature", "--base", "origin/main"][..],
        &["--ref", "origin/feature"],
        &[],
    ] {
        review(&paddock, &shallow, options)
            .exits(125)
            .says("git fetch --unshallow");
    }
    let run = [
        "run",
        "--repo",
        shallow.arg(),
        "--ref",
        "origin/feature",
        "--base",
        "origin/main",
        "--",
        "/bin/true",
    ];
    paddock.run(&run).exits(125).says("git fetch --unshallow");

    let deep_enough = clone(&forge, &["--depth=4", "--no-single-branch"]);
    review(&paddock, &deep_enough, &["--ref", "origin/feature"])
        .exits(0)
        .says(THE_FEATURE);
}

#[test]
fn an_older_common_ancestor_does_not_pass_for_a_merge_base_that_is_cut_off() {
    let paddock = reviewer();
    let forge = forge("main");
    // A merged side branch is a short way from main's tip back to the first commit.
    forge.git(&["checkout", "--quiet", "-b", "side", "main~4"]);
    add(&forge, &["side"]);
    forge.git(&["checkout", "--quiet", "main"]);
    add(&forge, &["later-4", "later-5"]);
    forge.git(&["merge", "--quiet", "--no-edit", "side"]);
    let shallow = clone(&forge, &["--depth=4", "--no-single-branch"]);
    let apparent_base = shallow.git(&["merge-base", "main", "origin/feature"]);
    assert_eq!(apparent_base.trim(), commit_id(&forge, "side~1"));

    review(&paddock, &shallow, &["--ref", "origin/feature"])
        .exits(125)
        .says("git fetch --unshallow");
    review(&paddock, &shallow, &["--pr", "7"])
        .exits(0)
        .says(THE_FEATURE);
}

#[test]
fn a_pull_request_deepens_a_shallow_clone_from_its_only_remote() {
    let paddock = reviewer();
    let forge = forge("develop");
    let shallow = clone(&forge, &["--depth=1", "--origin", "forge"]);
    let refs = shallow.git(&["show-ref"]);
    let result = review(&paddock, &shallow, &["--pr", "7", "--json"])
        .exits(0)
        .says(THE_FEATURE)
        .json();
    assert_eq!(result["merge_base"], commit_id(&forge, "feature~2"));
    assert_eq!(shallow.git(&["show-ref"]), refs);
}

#[test]
fn a_trial_merge_from_before_a_rebase_is_not_taken_for_the_base() {
    let paddock = reviewer();
    let forge = forge("main");
    let merge = forge.git(&[
        "commit-tree",
        "-p",
        "feature~2",
        "-p",
        "feature~1",
        "-m",
        "trial",
        "feature~1^{tree}",
    ]);
    forge.git(&["update-ref", "refs/pull/7/merge", merge.trim()]);
    let local = clone(&forge, &[]);
    review(&paddock, &local, &["--pr", "7"])
        .exits(0)
        .says(THE_FEATURE);

    forge.git(&["rebase", "--quiet", "main", "feature"]);
    forge.git(&["update-ref", "refs/pull/7/head", "feature"]);
    review(&paddock, &local, &["--pr", "7"])
        .exits(125)
        .says("name that branch with --base");
    review(&paddock, &local, &["--pr", "7", "--base", "origin/main"])
        .exits(0)
        .says(THE_FEATURE);
}

#[test]
fn a_default_branch_with_a_usual_name_is_found() {
    let paddock = reviewer();
    let develop = forge("develop");
    review(&paddock, &develop, &["--ref", "feature"])
        .exits(0)
        .says(THE_FEATURE)
        .says("the base is refs/heads/develop");
    review(&paddock, &develop, &[])
        .exits(0)
        .says("changed: later-3\n");
}

#[test]
fn a_default_branch_with_an_unusual_name_is_taken_only_from_a_record_of_it() {
    let paddock = reviewer();
    let stable = forge("stable");
    review(&paddock, &stable, &["--ref", "feature"])
        .exits(125)
        .says("--base");
    let hosted = clone(&stable, &["--bare"]);
    review(&paddock, &hosted, &["--ref", "feature"])
        .exits(0)
        .says(THE_FEATURE);
    let renamed = clone(&hosted, &["--origin", "forge", "--branch", "feature"]);
    review(&paddock, &renamed, &[]).exits(0).says(THE_FEATURE);
    renamed.git(&["remote", "set-head", "forge", "--delete"]);
    review(&paddock, &renamed, &[])
        .exits(125)
        .says("git remote set-head forge --auto");
    renamed.git(&["remote", "set-head", "forge", "--auto"]);
    review(&paddock, &renamed, &[]).exits(0).says(THE_FEATURE);
    let single = clone(&hosted, &["--single-branch", "--branch", "feature"]);
    let refused = review(&paddock, &single, &[]).exits(125).says("--base");
    assert!(!refused.stderr.contains("set-head"));
}

#[test]
fn a_misleading_head_or_branch_is_not_taken_for_the_default_branch() {
    let paddock = reviewer();
    // As `git init --bare` leaves it, when `main` is pushed there.
    let bare = clone(&forge("main"), &["--bare"]);
    bare.git(&["symbolic-ref", "HEAD", "refs/heads/master"]);
    review(&paddock, &bare, &["--ref", "feature"])
        .exits(0)
        .says(THE_FEATURE);

    // With `master` far behind `develop`, only the record says which of them is meant.
    let develop = forge("develop");
    develop.git(&["branch", "master", "feature~3"]);
    let hosted = clone(&develop, &["--bare"]);
    let both = clone(&hosted, &["--branch", "feature"]);
    review(&paddock, &both, &[]).exits(0).says(THE_FEATURE);
    both.git(&["remote", "set-head", "origin", "--delete"]);
    review(&paddock, &both, &[])
        .exits(125)
        .says("git remote set-head origin --auto");

    // A clone of a working copy takes the branch that was checked out there for the default.
    let main = forge("main");
    main.git(&["checkout", "--quiet", "feature"]);
    let copy = clone(&main, &[]);
    let refused = review(&paddock, &copy, &[]).exits(125).says("--base");
    assert!(!refused.stderr.contains("set-head"));
    review(&paddock, &copy, &["--base", "origin/main"])
        .exits(0)
        .says(THE_FEATURE);
}

#[test]
fn an_unusual_default_branch_is_believed_unless_the_remote_may_be_a_working_copy() {
    let paddock = reviewer();
    let canary = forge("canary");
    canary.git(&["branch", "main", "canary~4"]);
    let hosted = clone(&canary, &["--bare"]);
    let local = clone(&hosted, &[]);
    let mirror = clone(&hosted, &["--bare"]);
    for repo in [&local, &mirror] {
        review(&paddock, repo, &[])
            .exits(0)
            .says("changed: later-3\n");
    }
    for url in [
        "https://forge.example/app",
        "git@forge.example:app",
        "ssh://me@forge.example/app.git",
    ] {
        local.git(&["remote", "set-url", "origin", url]);
        review(&paddock, &local, &[])
            .exits(0)
            .says("changed: later-3\n");
    }
    for url in [
        "laptop.example:work/app",
        &format!("file://{}", canary.arg()),
    ] {
        local.git(&["remote", "set-url", "origin", url]);
        review(&paddock, &local, &[]).exits(125).says("--base");
    }
}

#[test]
fn only_a_review_needs_its_base_to_be_certain() {
    let paddock = Paddock::new();
    let repo = forge("stable");
    let script = r#"echo "it $((1 + 1)) ran"; paddock issue done "$PADDOCK_ISSUE_ID""#;
    let agents = json!({"agents": [{"name": "worker", "command": ["sh", "-c", script]}]});
    paddock
        .pipe(agents.to_string(), &["apply", "-f", "-"])
        .exits(0);
    let create = [
        "issue",
        "create",
        "work",
        "--assignee",
        "worker",
        "--ref",
        "feature",
    ];
    let standard = paddock.json(&create)["id"].text();
    let contained = paddock.json(&[&create[..], &["--contain"]].concat())["id"].text();
    paddock
        .run(&["runner", "--until-idle", "--repo", repo.arg()])
        .exits(0);

    let went_on = paddock.run(&["logs", &standard]).exits(0).stdout;
    assert!(went_on.contains("this run has no base"), "{went_on}");
    assert!(went_on.contains("it 2 ran"), "{went_on}");
    let refused = paddock.run(&["logs", &contained]).exits(0).stdout;
    assert!(refused.contains("--base"), "{refused}");
    assert!(!refused.contains("it 2 ran"), "{refused}");
}

#[test]
fn grafts_unrelated_histories_and_merged_branches_give_no_wrong_change() {
    let paddock = reviewer();
    let repo = forge("main");
    fs::create_dir_all(repo.path.join(".git/info")).unwrap();
    let grafts = repo.path.join(".git/info/grafts");
    let child = commit_id(&repo, "feature~1");
    let false_parent = commit_id(&repo, "main");
    fs::write(&grafts, format!("{child} {false_parent}\n")).unwrap();
    review(&paddock, &repo, &["--ref", "feature"])
        .exits(0)
        .says(THE_FEATURE);
    fs::remove_file(grafts).unwrap();

    let orphan = repo.git(&["commit-tree", "-m", "root", "feature^{tree}"]);
    review(&paddock, &repo, &["--ref", orphan.trim()])
        .exits(125)
        .says("share no history");

    repo.git(&["merge", "--quiet", "--no-edit", "feature"]);
    review(&paddock, &repo, &["--ref", "feature"])
        .exits(125)
        .says("has been merged");
}

#[test]
fn every_form_of_the_result_names_the_repository_and_the_commits_and_no_credential() {
    let paddock = reviewer();
    let repo = forge("main");
    let with_credentials = "https://me:canary@forge.example/team/app.git?token=canary";
    repo.git(&["remote", "add", "origin", with_credentials]);
    let url = "https://forge.example/team/app.git";
    let commit = commit_id(&repo, "feature");
    let base = commit_id(&repo, "main");
    let merge_base = commit_id(&repo, "feature~2");

    let saving = [
        "--ref", "feature", "--save", "r.md", "--save", "r.sarif", "--save", "r.json",
    ];
    let text = review(&paddock, &repo, &saving).exits(0).stderr;
    let result: Value = read_file(&paddock, "r.json").parse().unwrap();
    let issue = result["issue_id"].text();
    let show_again = ["issue", "review", &issue, "--format", "sarif"];
    let again = paddock.run(&show_again).exits(0);
    for form in [
        text,
        read_file(&paddock, "r.md"),
        read_file(&paddock, "r.json"),
        read_file(&paddock, "r.sarif"),
        again.stdout.clone(),
    ] {
        for part in [url, &commit, &base, &merge_base] {
            assert!(form.contains(part), "{form}");
        }
        assert!(!form.contains("canary"), "{form}");
    }
    let named = json!([
        {
            "repositoryUri": url,
            "revisionId": commit,
            "properties": {"base": base, "mergeBase": merge_base},
        },
    ]);
    assert_eq!(again.json()["runs"][0]["versionControlProvenance"], named);
}

/// Has `agent` review the branch `feature`, and returns the merge base that its result names.
async fn merge_base_of_feature(fixture: &Fixture, agent: &str) -> String {
    let fields = json!({"assignee_agent_id": agent, "workspace": {"ref": "feature"}});
    let request = json!({"issue_id": fixture.issue(fields).await});
    eventually("it is reviewed", async || {
        let record = fixture.admin.ok("GetReview", request.clone()).await;
        let merge_base = record["result"]["provenance"]["merge_base"].as_str()?;
        Some(merge_base.to_owned())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_runners_mirror_follows_its_remotes_default_branch() {
    let fixture = Fixture::new().await;
    let forge = forge("stable");
    let _runner = Runner::start(
        &fixture.cli,
        &["--repo", &format!("file://{}", forge.arg())],
    );
    let config = json!({"name": "reviewer", "command": ["sh", "-c", APPROVE]});
    let agent = fixture.declare("agents", config).await;
    let merge_base = merge_base_of_feature(&fixture, &agent).await;
    assert_eq!(merge_base, commit_id(&forge, "feature~2"));

    forge.git(&["checkout", "--quiet", "-b", "next", "feature~1"]);
    let merge_base = merge_base_of_feature(&fixture, &agent).await;
    assert_eq!(merge_base, commit_id(&forge, "feature~1"));
}
