//! Times the same calls on a little data, on ten times as much and on a hundred times as much, in
//! alternating rounds.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    measure::{Report, Round},
    usage,
    workload::{Deployment, Workload},
};

const RUNS: [usize; 3] = [100, 1_000, 10_000];
const ROUNDS: usize = 5;
const ROUND_LENGTH: Duration = Duration::from_millis(200);
const SWEEPS: &str = "a command, with its sweeps";
const CALLS: [&str; 12] = [
    "authorize",
    "issue_read",
    "comment",
    "secret_fetch",
    "step",
    "card",
    "list issues",
    "list issues, contained",
    "list runs",
    "list runs, contained",
    "list a tree",
    "list a run's audit",
];

pub async fn run(report: &mut Report) {
    for deployment in Deployment::ALL {
        if report.wants(&format!("growth, {}", deployment.name())) {
            measure(report, deployment).await;
        }
    }
}

/// Times a command on the data directory, which first does every sweep that is due.
fn time_sweeps(workload: &Workload) -> Round {
    let began = Instant::now();
    let mut command = workload.fixture.cli.command(&["whoami"]);
    let output = command.env_remove("PADDOCK_ADDR").output().unwrap();
    let elapsed = began.elapsed();
    assert!(output.status.success());
    Round::of(vec![elapsed], elapsed)
}

/// One workload for each of `RUNS`.
async fn set_up(deployment: Deployment) -> Vec<Workload> {
    let mut workloads = Vec::new();
    // The largest is made first, so that the others' leases do not lapse meanwhile.
    for runs in RUNS.into_iter().rev() {
        let mut workload = Workload::new(deployment).await;
        workload.populate(runs / 2, 10).await;
        workload.renew_leases().await;
        workloads.insert(0, workload);
    }
    // Every run has called lately, as a live one has.
    for (runs, workload) in RUNS.into_iter().zip(&workloads) {
        let length = ROUND_LENGTH + Duration::from_micros(runs as u64 * 500);
        for job in ["authorize", "issue_read", "secret_fetch", "step"] {
            workload.round(job, 32, length).await;
        }
    }
    workloads
}

async fn measure(report: &mut Report, deployment: Deployment) {
    let workloads = set_up(deployment).await;
    for job in CALLS {
        compare_sizes(report, &workloads, job).await;
    }
    if deployment == Deployment::Embedded {
        compare_sizes(report, &workloads, SWEEPS).await;
        for (runs, workload) in RUNS.into_iter().zip(&workloads) {
            let job = format!("growth, {runs} runs: memory");
            report.write(usage::memory_line(&workload.fixture, &job));
        }
    }
}

async fn compare_sizes(report: &mut Report, workloads: &[Workload], job: &str) {
    let mut all = vec![Vec::new(); workloads.len()];
    for _ in 0..ROUNDS {
        for (workload, rounds) in workloads.iter().zip(&mut all) {
            rounds.push(match job {
                SWEEPS => time_sweeps(workload),
                _ => workload.round(job, 1, ROUND_LENGTH).await,
            });
        }
    }
    let shape = workloads[0].deployment.name();
    let smallest = Round::median(&all[0]);
    for (runs, rounds) in RUNS.into_iter().zip(&all) {
        let mut line = Round::line(rounds, &format!("growth, {runs} runs: {job}"), shape, 1);
        line["growth"] = json!(Round::median(rounds).p50_ms / smallest.p50_ms);
        report.write(line);
    }
}
