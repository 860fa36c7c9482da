//! The console's pages, over HTTP, with 100,000 runs stored.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use paddock_api::runs::CreateRunRequest;
use serde_json::json;

use crate::{
    measure::Report,
    rig::{Browser, Fixture, Run, Text, Topology},
};

const RUNS: usize = 100_000;

/// Creates 2,000 issues in chains of five, and a request for a run on each by one of 50 agents.
async fn create_issues(fixture: &Fixture) -> Vec<CreateRunRequest> {
    let mut requests = Vec::new();
    for _ in 0..400 {
        let mut parent = None;
        for _ in 0..5 {
            let agent_id = fixture
                .agent(&format!("agent-{}", requests.len() % 50))
                .await;
            let issue_id = fixture.issue(json!({"parent_id": parent})).await;
            parent = Some(issue_id.clone());
            requests.push(CreateRunRequest {
                agent_id,
                issue_id,
                ..Default::default()
            });
        }
    }
    requests
}

/// Adds a lead with 1,000 steps and cards, and a reviewer with as many comments. Returns the lead.
async fn add_a_long_review(fixture: &Fixture) -> Run {
    let (lead, reviewer) = fixture.review().await;
    for number in 0..1_000 {
        let arguments = json!({"command": format!("cat f{number}")}).to_string();
        let step = json!({"tool": "shell", "arguments": arguments});
        let begun = lead.ok("BeginStep", json!({"step": step})).await;
        let finish = json!({"step_id": begun["step_id"], "state": "STEP_STATE_SUCCEEDED"});
        lead.ok("FinishStep", finish).await;
        let comment = json!({"issue_id": reviewer.issue, "body": "A finding. ".repeat(100)});
        reviewer.ok("AddComment", comment).await;
        Fixture::card(&lead, &lead.issue, json!({})).await;
    }
    lead
}

pub async fn run(report: &mut Report) {
    if !report.wants("page") {
        return;
    }
    let fixture = Fixture::with_topology(Topology::embedded()).await;
    let requests = create_issues(&fixture).await;
    let admin = &fixture.admin.0;
    stream::iter(requests.iter().cycle().take(RUNS))
        .for_each_concurrent(64, async |request| {
            admin.runs().create_run(request.clone()).await.unwrap();
        })
        .await;
    let lead = add_a_long_review(&fixture).await;
    let artifact = fixture.admin.ok("ListArtifacts", json!({})).await["artifacts"][0]["id"].text();

    let browser = Browser::sign_in(&fixture.processes[0].console, &fixture.admin).await;
    let agent = &requests[4].agent_id;
    let issue = &requests[4].issue_id;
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
            let began = Instant::now();
            assert!(browser.page(&path).await.contains("Sign out"), "{path}");
            times.push(began.elapsed());
        }
        report.timed(&format!("page {name}"), || times);
    }
}
