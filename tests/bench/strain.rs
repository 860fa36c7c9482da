//! One server, from idle to overloaded.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use paddock_api::{Error, runs::GetIssueRequest};
use paddock_trust::Reason;
use serde_json::json;

use crate::{
    jobs::step,
    measure::{Report, Round},
    rig::{Shape, World},
    stage::{Stage, any},
};

const SPAN: Duration = Duration::from_secs(2);
fn proc(world: &World, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{file}", world.processes[0].child.id())).unwrap()
}

pub fn mebibytes(world: &World, field: &str) -> f64 {
    proc(world, "status")
        .split(field)
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

fn cpu_ticks(world: &World) -> f64 {
    proc(world, "stat")
        .split(' ')
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum()
}

pub async fn run(report: &mut Report) {
    if report.wants("serve") {
        idle(report).await;
    }
    if report.wants("overload") {
        overload(report).await;
    }
}

async fn idle(report: &mut Report) {
    let mut world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let mut times = Vec::new();
    for _ in 0..10 {
        world.kill(0);
        let began = Instant::now();
        world.revive(0);
        times.push(began.elapsed());
    }
    report.record(
        "serve is ready",
        "embedded",
        1,
        times,
        Duration::from_secs(1),
    );
    let before = cpu_ticks(&world);
    tokio::time::sleep(Duration::from_secs(10)).await;
    report.write(json!({"job": "serve, idle", "mib": mebibytes(&world, "VmRSS:"), "own_mib": mebibytes(&world, "RssAnon:"), "cpu_percent": (cpu_ticks(&world) - before) / 10.0}));
}

async fn overload(report: &mut Report) {
    let mut stage = Stage::new(true).await;
    stage.grow(500, 2).await;
    let quiet = async || stage.perform("step").await;
    for callers in [32, 320] {
        report.write(Round::line(
            &[Round::closed_loop(callers, SPAN, quiet, async {}).await],
            "overload: step",
            "embedded",
            callers,
        ));
    }
    let noisy = stage.leads.pop().unwrap();
    let quiet = async || stage.perform("step").await;
    let alone = Round::closed_loop(1, SPAN, quiet, async {}).await;
    let noise = async || step(&noisy, "model", "{}".into()).await;
    let (beside, _) = tokio::join!(
        Round::closed_loop(1, SPAN, quiet, async {}),
        Round::closed_loop(320, SPAN, noise, async {})
    );
    report.write(Round::line(
        &[alone],
        "overload: one run's step, alone",
        "embedded",
        1,
    ));
    report.write(Round::line(
        &[beside],
        "overload: the same, beside a run with 320 calls",
        "embedded",
        1,
    ));

    // Ten times as many calls at once as the server takes.
    let mut shape = Shape {
        embedded: true,
        ..Shape::default()
    };
    shape
        .env
        .push(("PADDOCK_MAX_IN_FLIGHT".into(), "64".into()));
    let world = World::shaped(shape).await;
    let shed = Cell::new(0);
    let served = Cell::new(0);
    let mut runs = Vec::new();
    for _ in 0..20 {
        runs.push(world.review().await.1);
    }
    let began = Instant::now();
    let call = async || {
        let run = any(&runs);
        let comment = paddock_api::runs::AddCommentRequest {
            issue_id: run.issue.clone(),
            body: "text".into(),
            ..Default::default()
        };
        match run
            .0
            .issues()
            .add_comment(comment)
            .await
            .map_err(Error::from)
        {
            Ok(_) => served.set(served.get() + 1),
            Err(error) => {
                assert_eq!(error.reason, Reason::Overloaded, "{error}");
                shed.set(shed.get() + 1);
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    };
    let mut line = Round::line(
        &[Round::closed_loop(640, SPAN, call, async {}).await],
        "overload: 640 comments at once, 64 taken",
        "embedded",
        640,
    );
    line["served_per_s"] = (f64::from(served.get()) / began.elapsed().as_secs_f64()).into();
    line["shed_per_s"] = (f64::from(shed.get()) / began.elapsed().as_secs_f64()).into();
    report.write(line);
    runs[0]
        .0
        .issues()
        .get_issue(GetIssueRequest {
            issue_id: runs[0].issue.clone(),
        })
        .await
        .unwrap();
}
