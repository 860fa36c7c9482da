//! The same calls on a little data, on ten times as much and on a hundred times, in alternating rounds.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    measure::{Report, Round},
    stage::Stage,
    strain::mebibytes,
};

const RUNS: [usize; 3] = [100, 1_000, 10_000];
const ROUNDS: usize = 5;
const SPAN: Duration = Duration::from_millis(200);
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
    for (shape, embedded) in [("embedded", true), ("split", false)] {
        if report.wants(&format!("growth, {shape}")) {
            measure(report, shape, embedded).await;
        }
    }
}

/// Any command on the data directory first does every sweep that is due.
fn sweep(stage: &Stage) -> Round {
    let began = Instant::now();
    assert!(
        stage
            .world
            .cli
            .command(&["whoami"])
            .env_remove("PADDOCK_ADDR")
            .output()
            .unwrap()
            .status
            .success()
    );
    Round::of(vec![began.elapsed()], began.elapsed())
}

async fn measure(report: &mut Report, shape: &str, embedded: bool) {
    let mut stages = Vec::new();
    for runs in RUNS.into_iter().rev() {
        let mut stage = Stage::new(embedded).await;
        stage.grow(runs / 2, 10).await;
        stage.renew().await;
        stages.insert(0, stage);
    }
    // Every run has called lately, as a live one has.
    for (runs, stage) in RUNS.into_iter().zip(&stages) {
        for job in ["authorize", "issue_read", "secret_fetch", "step"] {
            stage
                .round(job, 32, SPAN + Duration::from_micros(runs as u64 * 500))
                .await;
        }
    }
    for job in CALLS.into_iter().chain(embedded.then_some(SWEEPS)) {
        let mut all = vec![Vec::new(); stages.len()];
        for _ in 0..ROUNDS {
            for (stage, rounds) in stages.iter().zip(&mut all) {
                rounds.push(if job == SWEEPS {
                    sweep(stage)
                } else {
                    stage.round(job, 1, SPAN).await
                });
            }
        }
        for (runs, rounds) in RUNS.into_iter().zip(&all) {
            let mut line = Round::line(rounds, &format!("growth, {runs} runs: {job}"), shape, 1);
            line["growth"] = json!(Round::median(rounds).p50_ms / Round::median(&all[0]).p50_ms);
            report.write(line);
        }
    }
    for (runs, Stage { world, .. }) in RUNS.into_iter().zip(&stages).filter(|_| embedded) {
        let all = mebibytes(world, "VmRSS:");
        let own = mebibytes(world, "RssAnon:");
        report.write(
            json!({"job": format!("growth, {runs} runs: memory"), "mib": all, "own_mib": own}),
        );
    }
}
