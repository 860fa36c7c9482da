//! How soon a parent's adapter has its next run, from the moment that a child says `done`.

use std::time::Instant;

use paddock_api::runs::{
    ClaimRunsRequest, FinishIssueRequest, FinishRunRequest, Verdict, claim_runs_response::Event,
};
use serde_json::json;

use crate::{
    measure::Report,
    rig::{Shape, World},
};

const JOB: &str = "child done to parent's adapter";

pub async fn run(report: &mut Report) {
    let shapes = [
        (
            "embedded",
            Shape {
                embedded: true,
                ..Shape::default()
            },
        ),
        ("split", Shape::default()),
        ("replicas", Shape::replicated()),
    ];
    for (name, shape) in shapes
        .into_iter()
        .filter(|_| report.wants(JOB))
        .collect::<Vec<_>>()
    {
        let world = World::shaped(shape).await;
        let lead = world.agent("lead").await;
        let reviewer = world
            .declare("agents", json!({"name": "reviewer", "command": ["true"]}))
            .await;
        let adapter = world.keyed(json!({"agent_id": lead})).await;
        let mut events = adapter
            .0
            .runs()
            .claim_runs(ClaimRunsRequest::default())
            .await
            .unwrap()
            .into_inner();
        let mut times = Vec::new();
        for _ in 0..100 {
            let parent = world.issue(json!({})).await;
            world
                .admin
                .ok(
                    "DelegateIssue",
                    json!({"issue": {"title": "part", "parent_id": parent, "assignee_agent_id": reviewer}}),
                )
                .await;
            world
                .admin
                .ok("AssignIssue", json!({"issue_id": parent, "agent_id": lead}))
                .await;
            let child = world.dispatch().await.remove(0);

            let began = Instant::now();
            let verdict = Verdict::Approve.into();
            child
                .0
                .issues()
                .finish_issue(FinishIssueRequest {
                    issue_id: child.issue.clone(),
                    verdict,
                    ..Default::default()
                })
                .await
                .unwrap();
            let claimed = loop {
                if let Some(Event::Claimed(claimed)) =
                    events.message().await.unwrap().unwrap().event
                {
                    break claimed;
                }
            };
            times.push(began.elapsed());

            assert_eq!(claimed.wakes.last().unwrap().outcomes[0].verdict, verdict);
            world
                .bare
                .as_caller(&claimed.token)
                .ok("FinishIssue", json!({"issue_id": parent}))
                .await;
            let exit = FinishRunRequest {
                run_id: claimed.run.unwrap().id,
                exit_code: Some(0),
                ..Default::default()
            };
            adapter.0.runs().finish_run(exit).await.unwrap();
            world.exit(&child, 0).await;
        }
        let total = times.iter().sum();
        report.record(JOB, name, 1, times, total);
    }
}
