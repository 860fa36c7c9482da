//! Who gets which run, and when.

use paddock_trust::Reason;
use serde_json::json;

use super::*;
use crate::rig::{Shape, eventually};

#[tokio::test]
async fn runs_start_by_priority_within_their_agents_limit() {
    let farm = Farm::new().await;
    let agent = farm
        .declare(
            "agents",
            json!({"name": "two", "command": ["true"], "concurrency": 2}),
        )
        .await;
    let mut issues = Vec::new();
    for priority in [
        "PRIORITY_LOW",
        "PRIORITY_MEDIUM",
        "PRIORITY_CRITICAL",
        "PRIORITY_MEDIUM",
    ] {
        issues.push(
            farm.issue(json!({"assignee_agent_id": agent, "priority": priority}))
                .await,
        );
    }
    let runs = farm.dispatch().await;
    assert_eq!(
        runs.iter().map(|run| &run.issue).collect::<Vec<_>>(),
        [&issues[2], &issues[1]]
    );
    let by_hand = farm.queue(&agent, &issues[0], json!({})).await;
    assert_eq!(
        farm.claim(&by_hand, "60s").await.err().unwrap().reason,
        Reason::AgentAtCapacity
    );
    runs[0]
        .ok("FinishIssue", json!({"issue_id": runs[0].issue}))
        .await;
    farm.exit(&runs[0], 0).await;
    assert_eq!(farm.next().await.issue, issues[3]);
}

#[tokio::test]
async fn one_companys_flood_does_not_keep_another_waiting() {
    let farm = Farm::new().await;
    for agent in [&farm.lead, &farm.reviewer].repeat(4) {
        farm.issue(json!({"assignee_agent_id": agent, "priority": "PRIORITY_CRITICAL"}))
            .await;
    }
    let own = farm.admin.ok("GetCaller", json!({})).await["identity"]["company_id"].text();
    let other = farm.company("other").await;
    let outsider = &other.admin;
    let agent = outsider
        .ok(
            "ApplyConfig",
            json!({"agents": [{"name": "a", "command": ["true"]}]}),
        )
        .await["applied"][0]["id"]
        .take();
    for _ in 0..2 {
        outsider
            .ok(
                "CreateIssue",
                json!({"title": "theirs", "assignee_agent_id": agent, "priority": "PRIORITY_LOW"}),
            )
            .await;
    }
    let runs = farm
        .dispatch_to(&farm.runner_of(&[&own, &other.id]).await, 4)
        .await;
    assert_eq!(
        runs.iter()
            .map(|run| run.claimed["run"]["agent_id"] == agent)
            .collect::<Vec<_>>(),
        [false, true, false, true]
    );
}

#[tokio::test]
async fn an_adapter_gets_only_its_own_agents_runs_and_never_a_contained_one() {
    let farm = Farm::new().await;
    let own = farm.agent("own").await;
    let adapter = farm.keyed(json!({"agent_id": own})).await;
    let plain = farm.task(&own).await;
    let contained = farm
        .issue(json!({"assignee_agent_id": own, "contain": true}))
        .await;
    let others = farm.task(&farm.lead).await;
    assert_eq!(
        farm.dispatch_to(&adapter, 9)
            .await
            .iter()
            .map(|run| &run.issue)
            .collect::<Vec<_>>(),
        [&plain]
    );
    assert_eq!(
        (farm.next().await.issue, farm.state(&contained).await),
        (others, "blocked: admission_refused".into())
    );
}

#[tokio::test]
async fn a_pause_stops_runs_and_keeps_their_wakes_for_afterwards() {
    let farm = Farm::new().await;
    farm.task(&farm.lead).await;
    let run = farm.next().await;
    let pause =
        |paused| json!({"payer": {"level": "LEVEL_AGENT", "id": farm.lead}, "paused": paused});
    farm.admin.ok("SetPaused", pause(true)).await;
    assert_eq!(run.fails("GetCaller", json!({})).await, Reason::RunEnded);
    farm.stays_quiet().await;
    farm.admin.ok("SetPaused", pause(false)).await;
    assert_eq!(woken_for(&farm.next().await), ["issue_assigned"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_dispatchers_and_a_manual_start_on_two_replicas_exactly_one_wins() {
    let farm = Farm::on(World::shaped(Shape::replicated()).await).await;
    for _ in 0..crate::rig::scale(5, 40) {
        let issue = farm.task(&farm.lead).await;
        let by_hand = farm.queue(&farm.lead, &issue, json!({})).await;
        let (first, second, manual) = tokio::join!(
            farm.dispatch(),
            farm.dispatch(),
            farm.claim(&by_hand, "60s")
        );
        let winners: Vec<_> = first
            .into_iter()
            .chain(second)
            .chain(manual.as_ref().ok().cloned())
            .collect();
        assert_eq!(
            winners.iter().map(woken_for).collect::<Vec<_>>(),
            [["issue_assigned"]]
        );
        if let Err(lost) = manual {
            assert!(lost.to_string().contains(&winners[0].id), "{lost}");
        }
        winners[0]
            .ok("FinishIssue", json!({"issue_id": issue}))
            .await;
        farm.exit(&winners[0], 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_stream_hears_of_work_and_of_a_cancel_and_ends_with_its_key() {
    use paddock_api::runs::{ClaimRunsRequest, claim_runs_response::Event};
    let world = World::shaped(Shape::replicated()).await;
    let agent = world.agent("own").await;
    let (key_id, token) = world.key(json!({"agent_id": agent})).await;
    let mut events = world
        .bare
        .as_caller(&token)
        .0
        .runs()
        .claim_runs(ClaimRunsRequest::default())
        .await
        .unwrap()
        .into_inner();
    let mut next = async || {
        eventually("the stream speaks", async || {
            events
                .message()
                .await
                .map(|said| said.unwrap().event)
                .transpose()
        })
        .await
    };

    world.issue(json!({"assignee_agent_id": agent})).await;
    let Ok(Event::Claimed(claimed)) = next().await else {
        panic!("no run")
    };
    let run_id = claimed.run.unwrap().id;
    world.admin.ok("CancelRun", json!({"run_id": run_id})).await;
    assert_eq!(next().await.unwrap(), Event::EndedRunId(run_id));
    world.admin.ok("RevokeKey", json!({"key_id": key_id})).await;
    assert_eq!(
        next().await.unwrap_err().code(),
        tonic::Code::Unauthenticated
    );
}

#[tokio::test]
async fn a_log_keeps_its_end_takes_repeats_once_and_is_forgotten_after_a_month() {
    let farm = Farm::new().await;
    let (_, run) = farm.delegated().await;
    let piece = 256 << 10;
    for (number, letter) in ('a'..='r').enumerate().flat_map(|one| [one, one]) {
        let request = paddock_api::runs::AppendLogRequest {
            run_id: run.id.clone(),
            offset: (number * piece) as u64,
            text: letter.to_string().repeat(piece),
        };
        farm.service("runner")
            .0
            .runs()
            .append_log(request)
            .await
            .unwrap();
    }
    farm.exit(&run, 0).await;
    let part = farm.admin.ok("ReadLog", json!({"run_id": run.id})).await;
    assert_eq!(
        (
            &part["skipped"],
            &part["text"]["text"].text()[piece - 1..=piece]
        ),
        (&json!(2 * piece), "cd")
    );
    assert_eq!(
        part["text"]["source_trust"]["disposition"],
        "DISPOSITION_QUARANTINED"
    );
    farm.pass(31 * 86_400).await;
    assert_eq!(
        farm.admin.ok("ReadLog", json!({"run_id": run.id})).await["ended"],
        true
    );
}
