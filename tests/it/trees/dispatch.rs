//! Who gets which run, and when.

use paddock_api::runs::{
    AppendLogRequest, ClaimRunsRequest, ClaimRunsResponse, claim_runs_response::Event,
};
use paddock_trust::Reason;
use serde_json::json;
use tonic::{Code, Streaming};

use super::*;
use crate::rig::{Topology, eventually, scale};

fn issues_of(runs: &[Run]) -> Vec<&String> {
    runs.iter().map(|run| &run.issue).collect()
}

async fn create_with_priority(creator: &Client, agent: &str, priority: &str) -> String {
    let issue = json!({"title": "work", "assignee_agent_id": agent, "priority": priority});
    creator.ok("CreateIssue", issue).await["issue"]["id"].text()
}

#[tokio::test]
async fn runs_start_by_priority_within_their_agents_limit() {
    let team = Team::new().await;
    let agent = json!({"name": "two", "command": ["true"], "concurrency": 2});
    let agent = team.declare("agents", agent).await;
    let low = create_with_priority(&team.admin, &agent, "PRIORITY_LOW").await;
    let medium = create_with_priority(&team.admin, &agent, "PRIORITY_MEDIUM").await;
    let critical = create_with_priority(&team.admin, &agent, "PRIORITY_CRITICAL").await;
    let later_medium = create_with_priority(&team.admin, &agent, "PRIORITY_MEDIUM").await;

    let runs = team.dispatch().await;
    assert_eq!(issues_of(&runs), [&critical, &medium]);
    let by_hand = team.queue(&agent, &low, json!({})).await;
    let refusal = team.claim(&by_hand, "60s").await.err().unwrap();
    assert_eq!(refusal.reason, Reason::AgentAtCapacity);

    finish_issue(&runs[0]).await;
    team.exit(&runs[0], 0).await;
    assert_eq!(team.next_run().await.issue, later_medium);
}

#[tokio::test]
async fn one_companys_flood_does_not_keep_another_waiting() {
    let team = Team::new().await;
    for agent in [&team.lead, &team.reviewer].repeat(4) {
        create_with_priority(&team.admin, agent, "PRIORITY_CRITICAL").await;
    }
    let own = team.admin.ok("GetCaller", json!({})).await["identity"]["company_id"].text();
    let other = team.company("other").await;
    let config = json!({"agents": [{"name": "a", "command": ["true"]}]});
    let their_agent = other.admin.ok("ApplyConfig", config).await["applied"][0]["id"].text();
    for _ in 0..2 {
        create_with_priority(&other.admin, &their_agent, "PRIORITY_LOW").await;
    }

    let runner = team.runner_of(&[&own, &other.id]).await;
    let runs = team.dispatch_to(&runner, 4).await;
    let is_theirs: Vec<_> = runs
        .iter()
        .map(|run| run.claimed["run"]["agent_id"] == their_agent)
        .collect();
    assert_eq!(is_theirs, [false, true, false, true]);
}

#[tokio::test]
async fn an_adapter_gets_only_its_own_agents_runs_and_never_a_contained_one() {
    let team = Team::new().await;
    let agent = team.agent("own").await;
    let adapter = team.keyed(json!({"agent_id": agent})).await;
    let standard = team.issue_for(&agent).await;
    let contained = json!({"assignee_agent_id": agent, "contain": true});
    let contained = team.issue(contained).await;
    let of_the_lead = team.issue_for(&team.lead).await;

    let runs = team.dispatch_to(&adapter, 9).await;
    assert_eq!(issues_of(&runs), [&standard]);
    assert_eq!(team.next_run().await.issue, of_the_lead);
    assert_eq!(team.state(&contained).await, "blocked: admission_refused");
}

#[tokio::test]
async fn a_pause_stops_runs_and_keeps_their_wakes_for_afterwards() {
    let team = Team::new().await;
    team.issue_for(&team.lead).await;
    let run = team.next_run().await;
    let payer = json!({"level": "LEVEL_AGENT", "id": team.lead});
    let pause = json!({"payer": payer, "paused": true});
    team.admin.ok("SetPaused", pause).await;
    assert_eq!(run.fails("GetCaller", json!({})).await, Reason::RunEnded);
    team.assert_nothing_starts().await;

    let unpause = json!({"payer": payer, "paused": false});
    team.admin.ok("SetPaused", unpause).await;
    assert_eq!(woken_for(&team.next_run().await), ["issue_assigned"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_dispatchers_and_a_manual_start_on_two_replicas_exactly_one_wins() {
    let team = Team::on(Fixture::with_topology(Topology::replicated()).await).await;
    for _ in 0..scale(5, 40) {
        let issue = team.issue_for(&team.lead).await;
        let by_hand = team.queue(&team.lead, &issue, json!({})).await;
        let (first, second, manual) = tokio::join!(
            team.dispatch(),
            team.dispatch(),
            team.claim(&by_hand, "60s")
        );
        let mut winners = [first, second].concat();
        match manual {
            Ok(run) => winners.push(run),
            Err(refusal) => assert!(refusal.to_string().contains(&winners[0].id), "{refusal}"),
        }
        let wakes: Vec<_> = winners.iter().map(woken_for).collect();
        assert_eq!(wakes, [["issue_assigned"]]);
        assert_eq!(winners[0].issue, issue);
        finish_issue(&winners[0]).await;
        team.exit(&winners[0], 0).await;
    }
}

/// Skips the messages that only keep the stream alive.
async fn next_event(stream: &mut Streaming<ClaimRunsResponse>) -> tonic::Result<Event> {
    eventually("the stream has an event", async || {
        match stream.message().await {
            Ok(message) => message.unwrap().event.map(Ok),
            Err(status) => Some(Err(status)),
        }
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_stream_hears_of_work_and_of_a_cancel_and_ends_with_its_key() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let agent = fixture.agent("own").await;
    let (key_id, token) = fixture.key(json!({"agent_id": agent})).await;
    let Client(adapter) = fixture.bare.as_caller(&token);
    let response = adapter.runs().claim_runs(ClaimRunsRequest::default()).await;
    let mut stream = response.unwrap().into_inner();

    fixture.issue(json!({"assignee_agent_id": agent})).await;
    let Ok(Event::Claimed(claimed)) = next_event(&mut stream).await else {
        panic!("no run")
    };
    let run_id = claimed.run.unwrap().id;
    fixture
        .admin
        .ok("CancelRun", json!({"run_id": run_id}))
        .await;
    let event = next_event(&mut stream).await.unwrap();
    assert_eq!(event, Event::EndedRunId(run_id));
    fixture
        .admin
        .ok("RevokeKey", json!({"key_id": key_id}))
        .await;
    let status = next_event(&mut stream).await.unwrap_err();
    assert_eq!(status.code(), Code::Unauthenticated);
}

#[tokio::test]
async fn a_log_keeps_its_end_takes_repeats_once_and_is_forgotten_after_a_month() {
    const CHUNK: usize = 256 << 10;
    let team = Team::new().await;
    let (_, run) = team.delegated_review().await;
    let Client(runner) = team.service("runner");
    // Two chunks more than a log keeps, and each is sent twice.
    for (number, letter) in ('a'..='r').enumerate() {
        let request = AppendLogRequest {
            run_id: run.id.clone(),
            offset: (number * CHUNK) as u64,
            text: letter.to_string().repeat(CHUNK),
        };
        runner.runs().append_log(request.clone()).await.unwrap();
        runner.runs().append_log(request).await.unwrap();
    }
    team.exit(&run, 0).await;

    let log = team.admin.ok("ReadLog", json!({"run_id": run.id})).await;
    assert_eq!(log["skipped"], 2 * CHUNK);
    assert_eq!(&log["text"]["text"].text()[CHUNK - 1..=CHUNK], "cd");
    let stamp = &log["text"]["source_trust"];
    assert_eq!(stamp["disposition"], "DISPOSITION_QUARANTINED");

    team.advance_clock(31 * 86_400).await;
    let log = team.admin.ok("ReadLog", json!({"run_id": run.id})).await;
    assert_eq!(log["ended"], true);
    assert_eq!(log["text"]["text"].as_str().map_or(0, str::len), 0);
}
