//! Calls over gRPC, spread at random over many live runs, with every check and audit record on.

use paddock_api::{interactions::*, policy::*, runs::*, secrets::*};
use serde_json::json;

use crate::{
    measure::Report,
    rig::{Run, Shape, World},
};

const RUNS: usize = 100;
const JOBS: [&str; 8] = [
    "authorize",
    "issue_read",
    "comment",
    "secret_fetch",
    "card",
    "step",
    "step with an effect",
    "step in a shell",
];

pub async fn run(report: &mut Report) {
    if !JOBS.iter().any(|job| report.wants(job)) {
        return;
    }
    for (shape, embedded) in [("embedded", true), ("split", false)] {
        let world = World::shaped(Shape { embedded, ..Shape::default() }).await;
        let mut reviews = Vec::new();
        let post = json!({"name": "post", "class": "bench", "action": "TOOL_ACTION_EXTERNAL", "outside_effect": true, "risk": "RISK_LOW"});
        world.declare("tools", post).await;
        for _ in 0..RUNS {
            reviews.push(world.review().await);
        }
        world
            .bind(
                "b",
                &world.secret("s", "value").await,
                &world.agent("lead").await,
                json!({"mode": "MODE_FETCHED"}),
            )
            .await;
        jobs(report, shape, &world, &reviews).await;
    }
}

async fn jobs(report: &mut Report, shape: &str, world: &World, reviews: &[(Run, Run)]) {
    let pick = || &reviews[fastrand::usize(..reviews.len())];
    let authorize = async || {
        let ((lead, reviewer), inside) = (pick(), fastrand::bool());
        let issue_id = if inside { &reviewer.issue } else { &lead.issue }.clone();
        let question = Some(paddock_api::policy::Question {
            action: Action::IssueRead.into(),
            issue_id,
            ..Default::default()
        });
        assert_eq!(
            reviewer
                .0
                .policy()
                .authorize(AuthorizeRequest { question })
                .await
                .unwrap()
                .into_inner()
                .answer
                .unwrap()
                .allowed,
            inside
        );
    };
    let read = async || {
        let (_, reviewer) = pick();
        reviewer.0.issues().get_issue(GetIssueRequest { issue_id: reviewer.issue.clone() }).await.unwrap();
    };
    let comment = async || {
        let (_, reviewer) = pick();
        let request = AddCommentRequest {
            issue_id: reviewer.issue.clone(),
            body: "A finding.".into(),
            ..Default::default()
        };
        reviewer.0.issues().add_comment(request).await.unwrap();
    };
    let fetch = async || {
        assert_eq!(
            pick()
                .0
                .0
                .secrets()
                .fetch_secret(FetchSecretRequest { name: "s".into() })
                .await
                .unwrap()
                .into_inner()
                .value,
            b"value"
        );
    };
    let card = async || {
        let (lead, _) = pick();
        let kind =
            payload::Kind::RequestConfirmation(Confirmation { prompt: "Go?".into(), ..Default::default() });
        let request = CreateCardRequest {
            issue_id: lead.issue.clone(),
            payload: Some(Payload { kind: Some(kind) }),
            ..Default::default()
        };
        let Card { id, target_digest, .. } =
            lead.0.cards().create_card(request).await.unwrap().into_inner().card.unwrap();
        world
            .admin
            .0
            .cards()
            .accept_card(AcceptCardRequest { card_id: id, target_digest, ..Default::default() })
            .await
            .unwrap();
    };
    let step = async |tool: &str, arguments: serde_json::Value| {
        let mut steps = pick().0.0.steps();
        let step =
            Some(Proposal { tool: tool.into(), arguments: arguments.to_string(), ..Default::default() });
        let begun =
            steps.begin_step(BeginStepRequest { step, ..Default::default() }).await.unwrap().into_inner();
        assert_eq!(begun.ruling.unwrap().decision(), paddock_api::runs::Decision::Proceed);
        let (step_id, state) = (begun.step_id, StepState::Succeeded.into());
        steps
            .finish_step(FinishStepRequest { step_id, state, result: "done".into(), ..Default::default() })
            .await
            .unwrap();
    };
    let script = || format!("cd src && grep -rn w{} . | sort | head > /tmp/found", fastrand::u64(..));
    report.calls("authorize", shape, authorize).await;
    report.calls("issue_read", shape, read).await;
    report.calls("comment", shape, comment).await;
    report.calls("secret_fetch", shape, fetch).await;
    report.calls("card", shape, card).await;
    report.calls("step", shape, async || step("model", json!({})).await).await;
    report
        .calls("step with an effect", shape, async || step("post", json!({"n": fastrand::u64(..)})).await)
        .await;
    report.calls("step in a shell", shape, async || step("shell", json!({"command": script()})).await).await;
}
