//! `paddock run` on a host that has no runner's credential. The server's own runner carries it out.

use serde_json::json;

use crate::{
    rig::{Output, Paddock, Repo, Text, World, eventually},
    trees::Runner,
};

/// It has used a data directory of its own, so it has a runner's credential that the server does not know.
fn laptop(world: &World) -> Paddock {
    let mut laptop = Paddock::new();
    laptop.json(&["issue", "list"]);
    laptop.env.clone_from(&world.cli.env);
    laptop
}

#[tokio::test(flavor = "multi_thread")]
async fn the_workspace_and_the_script_go_there_and_the_verdict_the_output_and_the_patch_come_back()
{
    let world = World::new().await;
    let repo = Repo::with_pull_request();
    let laptop = laptop(&world);
    let _runner = Runner::start(&world.cli, &[]);
    repo.commit([(
        "large",
        std::iter::repeat_with(|| fastrand::u8(..))
            .take(3 << 20)
            .collect::<Vec<_>>(),
    )]);
    let script = r#"#!/bin/sh -eu
        test ! -e AGENTS.md -a "$(wc -c <large)" = 3145728 && grep -q install.sh "$PADDOCK_DIFF"
        paddock secret list || echo "given $1"
        printf '\377\000' >binary; paddock issue done "$PADDOCK_ISSUE_ID" --verdict reject; exit 7"#;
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
    assert_eq!(
        (&result["verdict"], &result["blocked"][0]["reason"]),
        (&json!("reject"), &json!("action_not_permitted"))
    );
    repo.git(&["apply", &result["patch"].text()]);
    assert_eq!(std::fs::read(repo.path.join("binary")).unwrap(), [255, 0]);
    assert_eq!(
        world
            .db
            .query(
                paddock_api::ServiceName::Runs,
                "SELECT parcel FROM parcels ORDER BY parcel"
            )
            .await,
        ["diff", "output"]
    );

    let run = |options: &[&str]| {
        laptop
            .run(&[&["run", "--repo", repo.arg()], options, &["--", "true"]].concat())
            .exits(125)
    };
    run(&["--mount-ro", "/usr"]).says("whose operator decides --mount-ro");
    let refused = laptop
        .run(&[
            "run",
            "--repo",
            repo.arg(),
            "--env",
            "API_TOKEN=x",
            "--",
            "true",
        ])
        .exits(125)
        .says("admission_refused");
    assert!(refused.stdout.contains("API_TOKEN"), "{refused:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_cancels_it_there() {
    let world = World::new().await;
    let repo = Repo::with_pull_request();
    let laptop = laptop(&world);
    let _runner = Runner::start(&world.cli, &[]);
    let child = laptop
        .command(&["run", "--json", "--repo", repo.arg(), "--", "sleep", "600"])
        .spawn()
        .unwrap();
    eventually("it starts", async || {
        world
            .admin
            .list("ListRuns", json!({"status": "RUN_STATUS_RUNNING"}))
            .await
            .unwrap()
            .pop()
    })
    .await;
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(
        Output::from(child.wait_with_output().unwrap())
            .exits(125)
            .json()["stop_reason"],
        "cancelled"
    );
}
