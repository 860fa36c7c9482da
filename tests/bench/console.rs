//! The console's pages, over HTTP, with 100,000 runs stored.

use futures_util::{StreamExt, stream};
use paddock_api::runs::CreateRunRequest;
use serde_json::json;

use crate::{
    measure::Report,
    rig::{Browser, Shape, Text, World},
};

const RUNS: usize = 100_000;

pub async fn run(report: &mut Report) {
    if !report.wants("page") {
        return;
    }
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let mut places = Vec::new();
    for number in 0..2_000 {
        let parent = places
            .last()
            .map(|(_, issue): &(String, String)| issue.clone())
            .filter(|_| number % 5 > 0);
        places.push((
            world.agent(&format!("agent-{}", number % 50)).await,
            world.issue(json!({"parent_id": parent})).await,
        ));
    }
    let queue = |number: usize| {
        let (agent_id, issue_id) = places[number % places.len()].clone();
        let mut runs = world.admin.0.runs();
        async move {
            drop(
                runs.create_run(CreateRunRequest {
                    agent_id,
                    issue_id,
                    ..Default::default()
                })
                .await
                .unwrap(),
            )
        }
    };
    stream::iter(0..RUNS).for_each_concurrent(64, queue).await;
    let (lead, reviewer) = world.review().await;
    for number in 0..1_000 {
        let step = json!({"tool": "shell", "arguments": json!({"command": format!("cat f{number}")}).to_string()});
        let begun = lead.ok("BeginStep", json!({"step": step})).await;
        lead.ok(
            "FinishStep",
            json!({"step_id": begun["step_id"], "state": "STEP_STATE_SUCCEEDED"}),
        )
        .await;
        reviewer
            .ok(
                "AddComment",
                json!({"issue_id": reviewer.issue, "body": "A finding. ".repeat(100)}),
            )
            .await;
        World::card(&lead, &lead.issue, json!({})).await;
    }
    let artifact = world.admin.ok("ListArtifacts", json!({})).await["artifacts"][0]["id"].text();

    let browser = Browser::sign_in(&world.processes[0].console, &world.admin).await;
    let (agent, issue) = &places[4];
    let pages = [
        ("inbox", "/".into()),
        ("quarantine", "/quarantine".into()),
        ("artifact", format!("/quarantine/{artifact}")),
        ("runs", "/runs".into()),
        ("runs that failed", "/runs?status=failed".into()),
        (
            "runs of an agent that failed",
            format!("/runs?status=failed&agent={agent}"),
        ),
        ("run of 1,000 steps", format!("/runs/{}", lead.id)),
        ("issues", "/issues".into()),
        ("issue", format!("/issues/{}", lead.issue)),
        (
            "policy",
            format!("/policy?agent={agent}&issue={issue}&action=issue_read"),
        ),
        ("spend", "/spend".into()),
        ("secret access", "/secrets".into()),
        ("audit log", "/audit".into()),
        ("audit log, refusals", "/audit?outcome=refused".into()),
        ("audit log, runs", "/audit?who=runs".into()),
    ];
    for (name, path) in pages {
        let mut times = Vec::new();
        for _ in 0..30 {
            let began = std::time::Instant::now();
            assert!(browser.page(&path).await.contains("Sign out"), "{path}");
            times.push(began.elapsed());
        }
        report.timed(&format!("page {name}"), || times);
    }
}
