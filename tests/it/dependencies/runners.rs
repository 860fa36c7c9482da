//! Dependency diffs under `paddock runner`: for queued issues, and for runs sent to a server.

use serde_json::json;

use super::{SHOW, adding_a_package, host, registry::Registries, show};
use crate::{
    rig::{Fixture, Paddock, Text},
    trees::Runner,
};

#[test]
fn a_run_from_the_queue_gets_them() {
    let (paddock, registries) = host();
    let repo = adding_a_package(&registries);
    let script = format!("{SHOW}; paddock issue done \"$PADDOCK_ISSUE_ID\"");
    let file = json!({"agents": [{"name": "worker", "command": ["sh", "-euc", script]}]});
    let apply = ["apply", "-f", "-"];
    paddock.pipe(file.to_string(), &apply).exits(0);
    let create = ["issue", "create", "work", "--assignee", "worker"];
    let change = ["--ref", "change", "--base", "main"];
    let issue = paddock.json(&[&create[..], &change].concat())["id"].text();
    let runner = ["runner", "--until-idle", "--repo", repo.arg()];
    paddock.run(&runner).exits(0);
    let log = paddock.run(&["logs", &issue]).exits(0).stdout;
    assert!(log.contains("+published"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_is_sent_to_a_server_gets_them_there() {
    let mut fixture = Fixture::new().await;
    let mut laptop = Paddock::new();
    laptop.env.clone_from(&fixture.cli.env);
    let registries = Registries::start(&mut fixture.cli);
    let _runner = Runner::start(&fixture.cli, &[]);
    let repo = adding_a_package(&registries);

    let output = show(&laptop, &repo, &["--json", "--on-server"]).says("+published");
    assert_eq!(output.json()["dependencies"]["new_packages"], 1);
}
