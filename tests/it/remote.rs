//! `paddock run` on a host that has no runner's credential, so that the server's own runner
//! carries the run out.

use paddock_api::ServiceName;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    rig::{Fixture, Output, Paddock, Repo, Text, eventually},
    trees::Runner,
};

/// A host that is set up to call the server. It has used a data directory of its own, so it has a
/// runner's credential that the server does not know.
fn laptop(fixture: &Fixture) -> Paddock {
    let mut laptop = Paddock::new();
    laptop.json(&["issue", "list"]);
    laptop.env.clone_from(&fixture.cli.env);
    laptop
}

#[tokio::test(flavor = "multi_thread")]
async fn the_workspace_and_the_script_go_there_and_the_verdict_the_output_and_the_patch_come_back()
{
    let fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    let laptop = laptop(&fixture);
    let _runner = Runner::start(&fixture.cli, &[]);
    let random_bytes: Vec<_> = (0..3 << 20).map(|_| fastrand::u8(..)).collect();
    repo.commit([("large", random_bytes)]);
    let script = r#"#!/bin/sh -eu
        test ! -e AGENTS.md
        test "$(wc -c <large)" = 3145728
        grep -q install.sh "$PADDOCK_DIFF"
        paddock secret list || echo "given $1"
        printf '\377\000' >binary
        paddock issue done "$PADDOCK_ISSUE_ID" --verdict reject
        exit 7"#;
    laptop
        .program("chmod")
        .args(["+x", laptop.file("agent", script)])
        .status()
        .unwrap();
    let output = laptop.run(&[
        "run",
        "--json",
        "--repo",
        repo.arg(),
        "--base",
        "HEAD~2",
        "--",
        "./agent",
        "a b",
    ]);
    let result = output.exits(7).says("given a b").json();
    assert_eq!(result["verdict"], "reject");
    assert_eq!(result["blocked"][0]["reason"], "action_not_permitted");
    repo.git(&["apply", &result["patch"].text()]);
    assert_eq!(std::fs::read(repo.path.join("binary")).unwrap(), [255, 0]);
    let select = "SELECT parcel FROM parcels ORDER BY parcel";
    let stored = fixture.db.query(ServiceName::Runs, select).await;
    assert_eq!(stored, ["diff", "output"]);

    let run = ["run", "--repo", repo.arg()];
    laptop
        .run(&[&run[..], &["--mount-ro", "/usr", "--", "true"]].concat())
        .exits(125)
        .says("whose operator decides --mount-ro");
    let refused = laptop
        .run(&[&run[..], &["--env", "API_TOKEN=x", "--", "true"]].concat())
        .exits(125)
        .says("admission_refused");
    assert!(refused.stdout.contains("API_TOKEN"), "{refused:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_cancels_it_there() {
    let fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    let laptop = laptop(&fixture);
    let _runner = Runner::start(&fixture.cli, &[]);
    let child = laptop
        .command(&["run", "--json", "--repo", repo.arg(), "--", "sleep", "600"])
        .spawn()
        .unwrap();
    wait_for_a_run(&fixture, "RUN_STATUS_RUNNING").await;
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let output = Output::from(child.wait_with_output().unwrap()).exits(125);
    assert_eq!(output.json()["stop_reason"], "cancelled");
    wait_for_a_run(&fixture, "RUN_STATUS_CANCELLED").await;
}

async fn wait_for_a_run(fixture: &Fixture, status: &str) {
    eventually(&format!("the server has a run in {status}"), async || {
        let request = json!({"status": status});
        fixture.admin.list("ListRuns", request).await.unwrap().pop()
    })
    .await;
}
