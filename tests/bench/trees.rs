//! How soon a parent's adapter has its next run, from the moment that a child says `done`.

use std::time::{Duration, Instant};

use paddock_api::runs::{
    ClaimRunsRequest, FinishIssueRequest, Verdict, claim_runs_response::Event,
};
use serde_json::json;

use crate::{
    measure::Report,
    rig::{Fixture, Topology},
};

const JOB: &str = "child done to parent's adapter";

pub async fn run(report: &mut Report) {
    if !report.wants(JOB) {
        return;
    }
    let shapes = [
        ("embedded", Topology::embedded()),
        ("split", Topology::default()),
        ("replicas", Topology::replicated()),
    ];
    for (name, shape) in shapes {
        let fixture = Fixture::with_topology(shape).await;
        report.sequential(JOB, name, time_wakes(&fixture).await);
    }
}

/// Gives `lead` an issue that waits for a child, and returns that issue's id.
async fn create_waiting_parent(fixture: &Fixture, lead: &str, reviewer: &str) -> String {
    let parent = fixture.issue(json!({})).await;
    let child = json!({"title": "part", "parent_id": parent, "assignee_agent_id": reviewer});
    fixture
        .admin
        .ok("DelegateIssue", json!({"issue": child}))
        .await;
    let assign = json!({"issue_id": parent, "agent_id": lead});
    fixture.admin.ok("AssignIssue", assign).await;
    parent
}

async fn time_wakes(fixture: &Fixture) -> Vec<Duration> {
    let lead = fixture.agent("lead").await;
    let reviewer = json!({"name": "reviewer", "command": ["true"]});
    let reviewer = fixture.declare("agents", reviewer).await;
    let adapter = fixture.keyed(json!({"agent_id": lead})).await;
    let response = adapter
        .0
        .runs()
        .claim_runs(ClaimRunsRequest::default())
        .await;
    let mut events = response.unwrap().into_inner();
    let mut times = Vec::new();
    for _ in 0..100 {
        let parent = create_waiting_parent(fixture, &lead, &reviewer).await;
        let child = fixture.dispatch().await.remove(0);
        let finish = FinishIssueRequest {
            issue_id: child.issue.clone(),
            verdict: Verdict::Approve.into(),
            ..Default::default()
        };

        let began = Instant::now();
        child.0.issues().finish_issue(finish).await.unwrap();
        let claimed = loop {
            let message = events.message().await.unwrap().unwrap();
            if let Some(Event::Claimed(claimed)) = message.event {
                break claimed;
            }
        };
        times.push(began.elapsed());

        let outcome = &claimed.wakes.last().unwrap().outcomes[0];
        assert_eq!(outcome.verdict(), Verdict::Approve);
        let woken = fixture.bare.as_caller(&claimed.token);
        woken.ok("FinishIssue", json!({"issue_id": parent})).await;
        let exit = json!({"run_id": claimed.run.unwrap().id, "exit_code": 0});
        adapter.ok("FinishRun", exit).await;
        fixture.exit(&child, 0).await;
    }
    times
}
