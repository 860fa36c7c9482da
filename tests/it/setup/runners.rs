//! Set-up under `paddock runner`: for queued issues, and for runs that are sent to a server.

use serde_json::json;

use super::{INSTALL, file_with, project, run, states};
use crate::{
    rig::{Fixture, Paddock, Text},
    run::agent,
    trees::Runner,
};

/// Has a runner work on a new issue about the change, and returns the log of its run.
fn work_on_issue(paddock: &Paddock, repo: &str, options: &[&str]) -> String {
    let create = ["issue", "create", "work", "--assignee", "worker"];
    let change = ["--ref", "change", "--base", "main"];
    let issue = paddock.json(&[&create, &change[..], options].concat())["id"].text();
    let runner = ["runner", "--until-idle", "--repo", repo];
    paddock.run(&runner).exits(0);
    paddock.run(&["logs", &issue]).exits(0).stdout
}

#[test]
fn a_runner_caches_set_ups_and_a_project_can_replace_the_repositorys() {
    let paddock = Paddock::new();
    let repo = project(&file_with(&format!("{INSTALL}; echo installing")));
    let script = r#"echo "got $(cat deps/installed) ${PADDOCK_TEST:-}"
        paddock issue done "$PADDOCK_ISSUE_ID""#;
    let file = json!({
        "projects": [{"name": "app", "setup": "mkdir deps; echo own >deps/installed"}],
        "agents": [{"name": "worker", "command": ["sh", "-euc", script], "test": "make check"}],
    });
    let apply = ["apply", "-f", "-"];
    paddock.pipe(file.to_string(), &apply).exits(0);

    let first = work_on_issue(&paddock, repo.arg(), &[]);
    assert!(first.contains("installing"), "{first}");
    assert!(first.contains("got v1 make check"), "{first}");
    let second = work_on_issue(&paddock, repo.arg(), &[]);
    assert!(!second.contains("installing"), "{second}");
    assert!(second.contains("got v1"), "{second}");
    let third = work_on_issue(&paddock, repo.arg(), &["--project", "app"]);
    assert!(third.contains("got own"), "{third}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_is_sent_to_a_server_is_set_up_there_and_nothing_is_cached() {
    let fixture = Fixture::new().await;
    let mut laptop = Paddock::new();
    laptop.env.clone_from(&fixture.cli.env);
    let _runner = Runner::start(&fixture.cli, &[]);
    let repo = project(&file_with("cat code >>history"));

    let output = run(&laptop, &repo, r#"test "$(cat history)" = base"#);
    assert_eq!(states(&output), "ran, none");
    repo.commit([("lock", "v2")]);
    let output = run(&laptop, &repo, r#"test "$(cat history)" = basechanged"#);
    assert_eq!(states(&output), "ran, ran");
    assert_eq!(fixture.cli.json(&["cache", "list"]), json!([]));
    agent(&laptop, &repo, &["--no-setup"], "test ! -e history").exits(0);
}
