//! Measures one server, from idle to overloaded.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use paddock_api::{Error, runs::AddCommentRequest};
use paddock_trust::Reason;
use serde_json::json;

use crate::{
    jobs::step,
    measure::{Report, Round},
    rig::{Fixture, Run, Topology},
    usage,
    workload::{Deployment, Workload, any},
};

const ROUND_LENGTH: Duration = Duration::from_secs(2);

pub async fn run(report: &mut Report) {
    if report.wants("serve") {
        start_and_idle(report).await;
    }
    if report.wants("overload") {
        let mut workload = Workload::new(Deployment::Embedded).await;
        workload.populate(500, 2).await;
        many_callers(report, &workload).await;
        one_busy_run(report, &mut workload).await;
        load_shedding(report).await;
    }
}

async fn start_and_idle(report: &mut Report) {
    let mut fixture = Fixture::with_topology(Topology::embedded()).await;
    let mut times = Vec::new();
    for _ in 0..10 {
        fixture.kill(0);
        let began = Instant::now();
        fixture.restart(0);
        times.push(began.elapsed());
    }
    report.sequential("serve is ready", "embedded", times);

    let ticks_before = usage::cpu_ticks(&fixture);
    tokio::time::sleep(Duration::from_secs(10)).await;
    let mut line = usage::memory_line(&fixture, "serve, idle");
    line["cpu_percent"] = json!((usage::cpu_ticks(&fixture) - ticks_before) / 10.0);
    report.write(line);
}

async fn time_steps(workload: &Workload, callers: usize) -> Round {
    Round::closed_loop(callers, ROUND_LENGTH, async || {
        workload.perform("step").await
    })
    .await
}

async fn many_callers(report: &mut Report, workload: &Workload) {
    for callers in [32, 320] {
        let round = time_steps(workload, callers).await;
        report.write(Round::line(&[round], "overload: step", "embedded", callers));
    }
}

/// How much one run with many calls slows the others.
async fn one_busy_run(report: &mut Report, workload: &mut Workload) {
    let busy = workload.leads.pop().unwrap();
    let alone = time_steps(workload, 1).await;
    let busy_step = async || step(&busy, "model", "{}".into()).await;
    let noise = Round::closed_loop(320, ROUND_LENGTH, busy_step);
    let (beside, _) = tokio::join!(time_steps(workload, 1), noise);

    let job = "overload: one run's step, alone";
    report.write(Round::line(&[alone], job, "embedded", 1));
    let job = "overload: the same, beside a run with 320 calls";
    report.write(Round::line(&[beside], job, "embedded", 1));
}

/// Returns whether the comment was taken. If it was shed, this first waits as a client would.
async fn try_to_comment(run: &Run) -> bool {
    let request = AddCommentRequest {
        issue_id: run.issue.clone(),
        body: "text".into(),
        ..Default::default()
    };
    let Err(status) = run.0.issues().add_comment(request).await else {
        return true;
    };
    let error = Error::from(status);
    assert_eq!(error.reason, Reason::Overloaded, "{error}");
    tokio::time::sleep(Duration::from_millis(20)).await;
    false
}

/// Makes ten times as many calls at once as the server takes.
async fn load_shedding(report: &mut Report) {
    let shape = Topology {
        env: vec![("PADDOCK_MAX_IN_FLIGHT".into(), "64".into())],
        ..Topology::embedded()
    };
    let fixture = Fixture::with_topology(shape).await;
    let mut runs = Vec::new();
    for _ in 0..20 {
        let (_, reviewer) = fixture.review().await;
        runs.push(reviewer);
    }

    let served = Cell::new(0);
    let shed = Cell::new(0);
    let began = Instant::now();
    let round = Round::closed_loop(640, ROUND_LENGTH, async || {
        let is_served = try_to_comment(any(&runs)).await;
        let counter = if is_served { &served } else { &shed };
        counter.set(counter.get() + 1);
    })
    .await;
    let seconds = began.elapsed().as_secs_f64();
    let job = "overload: 640 comments at once, 64 taken";
    let mut line = Round::line(&[round], job, "embedded", 640);
    line["served_per_s"] = json!(f64::from(served.get()) / seconds);
    line["shed_per_s"] = json!(f64::from(shed.get()) / seconds);
    report.write(line);

    // The server has recovered.
    let run = &runs[0];
    run.ok("GetIssue", json!({"issue_id": run.issue})).await;
}
