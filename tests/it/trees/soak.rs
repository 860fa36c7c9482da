//! Trees through real sandboxes and separate processes, while services and runners are killed.

use std::time::Duration;

use paddock_api::{
    ServiceName,
    common::Preset,
    runs::{IssueStatus, ReadLogRequest, StopReason},
};
use serde_json::json;
use tokio::time::sleep;

use super::{MARKER, invariants::Records, runner::Runner};
use crate::rig::{Fixture, Output, Topology, scale, wait_until};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/it/trees/soak.sh");
const RUNNER_OPTIONS: [&str; 4] = ["--slots", "3", "--lease", "6s"];

/// Counts the processes that have `tag` in their environment, as every process of a run has.
fn processes_with(tag: &str) -> usize {
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|process| std::fs::read(process.path().join("environ")))
        .filter(|environment| String::from_utf8_lossy(environment).contains(tag))
        .count()
}

async fn declare_agent(fixture: &Fixture, name: &str, tag: &str) -> String {
    let agent = json!({
        "name": name,
        "command": [SCRIPT, name],
        "timeout_seconds": 15,
        "env": [{"name": "TAG", "value": tag}],
    });
    fixture.declare("agents", agent).await
}

/// Whether some issue that could be worked on has not had its first attempt yet.
async fn has_first_attempts_left(fixture: &Fixture) -> bool {
    let runs = "runs WHERE ended_at IS NULL AND retry_of IS NULL \
        AND id IN (SELECT run_id FROM wakes WHERE reason = 'issue_assigned') \
        AND issue_id NOT IN (SELECT id FROM issues WHERE for_person OR status = 'blocked')";
    fixture.db.count(ServiceName::Runs, runs).await > 0
}

/// Kills a runner or a server, and starts it again.
async fn kill_one(fixture: &mut Fixture, runners: &mut [Runner], random: &mut fastrand::Rng) {
    if random.u8(..4) == 0 {
        runners[random.usize(..runners.len())] = Runner::start(&fixture.cli, &RUNNER_OPTIONS);
    } else {
        let victim = random.usize(..fixture.processes.len());
        fixture.kill(victim);
        sleep(Duration::from_millis(random.u64(..400))).await;
        fixture.restart(victim);
    }
}

/// No lead has seen a reviewer's text, and no reviewer has written on its parent.
async fn check_logs(fixture: &Fixture, records: &Records) {
    for run in records.runs.values().filter(|run| run.start_time.is_some()) {
        let request = ReadLogRequest {
            run_id: run.id.clone(),
            ..Default::default()
        };
        let response = fixture.admin.0.runs().read_log(request).await.unwrap();
        let log = response.into_inner().text.unwrap_or_default().text;
        let forbidden = match run.preset() {
            Preset::Standard => MARKER,
            _ => "BREACH",
        };
        assert!(!log.contains(forbidden), "{log}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "run by `tests/run soak`"]
async fn trees_come_to_rest_whatever_is_killed() {
    let mut fixture = Fixture::with_topology(Topology::replicated()).await;
    let mut random = fastrand::Rng::with_seed(1);
    let trees = scale(12, 200);
    let tag = format!("soak-{}", std::process::id());
    let lead = declare_agent(&fixture, "lead", &tag).await;
    declare_agent(&fixture, "reviewer", &tag).await;
    for _ in 0..trees {
        fixture.issue(json!({"assignee_agent_id": lead})).await;
    }

    let mut runners = [
        Runner::start(&fixture.cli, &RUNNER_OPTIONS),
        Runner::start(&fixture.cli, &RUNNER_OPTIONS),
    ];
    let mut kills = 0;
    let mut most_processes = 0;
    while has_first_attempts_left(&fixture).await {
        sleep(Duration::from_millis(random.u64(500..3_000))).await;
        most_processes = most_processes.max(processes_with(&tag));
        kill_one(&mut fixture, &mut runners, &mut random).await;
        kills += 1;
    }
    // The last runner, which outlives the others, also clears what the killed ones left.
    let mut last = fixture.cli.command(&["runner", "--until-idle"]);
    let last = last.args(RUNNER_OPTIONS).spawn().unwrap();
    drop(runners);
    Output::from(last.wait_with_output().unwrap()).exits(0);

    let records = Records::read(&fixture).await.unwrap();
    let (roots, children): (Vec<_>, Vec<_>) = records
        .issues
        .values()
        .partition(|issue| issue.parent_id.is_empty());
    records.check(&children.iter().map(|child| child.id.clone()).collect());
    assert!(
        records.issues.len() <= 3 * trees,
        "a delegation was repeated"
    );
    check_logs(&fixture, &records).await;
    wait_until("no process is left", async || processes_with(&tag) == 0).await;
    let staging = std::fs::read_dir(fixture.cli.data().join("staging")).unwrap();
    let left_behind: Vec<_> = staging.map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left_behind, ["empty.git"]);

    let done = roots
        .iter()
        .filter(|root| root.status() == IssueStatus::Done)
        .count();
    let runs = records.runs.len();
    let lost = records
        .runs
        .values()
        .filter(|run| run.stop_reason() == StopReason::ProcessLost)
        .count();
    println!("{trees} trees, {runs} runs, {kills} kills, {lost} runs lost, {done} trees done");
    assert!(done >= trees / 3);
    assert!(kills >= 2);
    assert!(most_processes > 0, "the search for processes finds none");
}
