//! Trees through real sandboxes and separate processes, while services and runners are killed.

use std::time::Duration;

use paddock_api::{
    common::Preset,
    runs::{IssueStatus, ReadLogRequest, StopReason},
};
use serde_json::json;

use super::{MARKER, invariants::Records, runner::Runner};
use crate::rig::{Output, Shape, World, eventually, scale};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/it/trees/soak.sh");
const RUNNER: [&str; 4] = ["--slots", "3", "--lease", "6s"];

/// Every process of a run has this in its environment.
fn processes_with(tag: &str) -> usize {
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("environ")));
    environments
        .filter(|environment| String::from_utf8_lossy(environment).contains(tag))
        .count()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `tests/run soak`"]
async fn trees_come_to_rest_whatever_is_killed() {
    let mut world = World::shaped(Shape::replicated()).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let trees = scale(12, 200);
    let tag = format!("soak-{}", std::process::id());
    let agent = |name| json!({"name": name, "command": [SCRIPT, name], "timeout_seconds": 15, "env": [{"name": "TAG", "value": tag}]});
    let lead = world.declare("agents", agent("lead")).await;
    let _ = world.declare("agents", agent("reviewer")).await;
    for _ in 0..trees {
        world.issue(json!({"assignee_agent_id": lead})).await;
    }

    let mut runners = [(); 2].map(|()| Runner::start(&world.cli, &RUNNER));
    let mut kills = 0;
    let mut most_processes = 0;
    let unstarted = "SELECT id FROM runs WHERE ended_at IS NULL AND id IN (SELECT run_id FROM wakes WHERE reason = 'issue_assigned') AND retry_of IS NULL \
                     AND issue_id NOT IN (SELECT id FROM issues WHERE for_person OR status = 'blocked')";
    while !world
        .db
        .query(paddock_api::ServiceName::Runs, unstarted)
        .await
        .is_empty()
    {
        tokio::time::sleep(Duration::from_millis(rng.u64(500..3_000))).await;
        kills += 1;
        most_processes = most_processes.max(processes_with(&tag));
        if rng.u8(..4) == 0 {
            runners[rng.usize(..2)] = Runner::start(&world.cli, &RUNNER);
        } else {
            let victim = rng.usize(..world.processes.len());
            world.kill(victim);
            tokio::time::sleep(Duration::from_millis(rng.u64(..400))).await;
            world.revive(victim);
        }
    }
    // The last one, which outlives the others, also clears what the killed ones left.
    let last = world
        .cli
        .command(&[&["runner", "--until-idle"], &RUNNER[..]].concat())
        .spawn()
        .unwrap();
    drop(runners);
    Output::from(last.wait_with_output().unwrap()).exits(0);

    let records = Records::read(&world).await.unwrap();
    records.check(
        &records
            .issues
            .values()
            .filter(|issue| !issue.parent_id.is_empty())
            .map(|issue| issue.id.clone())
            .collect(),
    );
    assert!(
        records.issues.len() <= 3 * trees,
        "a delegation was repeated"
    );
    for run in records.runs.values().filter(|run| run.start_time.is_some()) {
        let log = world
            .admin
            .0
            .runs()
            .read_log(ReadLogRequest {
                run_id: run.id.clone(),
                ..Default::default()
            })
            .await;
        let log = log.unwrap().into_inner().text.unwrap_or_default().text;
        assert!(
            !log.contains(if run.preset() == Preset::Standard {
                MARKER
            } else {
                "BREACH"
            }),
            "{log}"
        );
    }
    eventually("no process is left", async || {
        (processes_with(&tag) == 0).then_some(())
    })
    .await;
    let staged = std::fs::read_dir(world.cli.data().join("staging"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(staged.collect::<Vec<_>>(), ["empty.git"]);

    let done = records
        .issues
        .values()
        .filter(|issue| issue.parent_id.is_empty() && issue.status() == IssueStatus::Done)
        .count();
    let lost = records
        .runs
        .values()
        .filter(|run| run.stop_reason() == StopReason::ProcessLost)
        .count();
    println!(
        "{trees} trees, {} runs, {kills} kills, {lost} runs lost, {done} trees done",
        records.runs.len()
    );
    assert!(done >= trees / 3 && kills >= 2 && most_processes > 0);
}
