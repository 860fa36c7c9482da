//! What one untrusted run or bridge key can put before people.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{
    Bridge, cancel, create, declare_tools, run_on_child, standard_run, tainted_run, untrusted_runs,
};
use crate::{
    gate::{decide, perform, ruling_on, step},
    rig::{Fixture, Run, Text},
};

/// A request for `CreateCard` on the run's own issue.
fn card_of(run: &Run) -> Value {
    json!({"issue_id": run.issue, "payload": {"request_confirmation": {"prompt": "Go?"}}})
}

/// Has the bridge file an issue, and returns a request for `MoveIssue` that hands it to a person.
async fn new_handoff(bridge: &Bridge) -> Value {
    json!({
        "issue_id": bridge.file().await,
        "status": "ISSUE_STATUS_BLOCKED",
        "owner": {},
        "action": "Look at this.",
    })
}

/// The ids of the issues that are listed for people.
async fn inbox(fixture: &Fixture) -> Vec<String> {
    let request = json!({"for_people": true});
    let listed = fixture.admin.list("ListSituations", request).await.unwrap();
    listed
        .iter()
        .map(|situation| situation["issue"]["id"].text())
        .collect()
}

/// How many issues wait for a place in the inbox.
async fn held_back(fixture: &Fixture) -> Value {
    let request = json!({"for_people": true});
    fixture.admin.ok("ListSituations", request).await["held_back"].take()
}

#[tokio::test]
async fn an_untrusted_run_and_its_work_have_100_unanswered_cards() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    let root = tainted_run(&fixture, &agent, json!({})).await;
    let child = run_on_child(&fixture, &agent, &root).await;

    let callers = [&root, &child].repeat(75);
    let calls = callers
        .iter()
        .map(|run| run.call("CreateCard", card_of(run)));
    let opened: Vec<_> = join_all(calls).await.into_iter().flatten().collect();
    assert_eq!(opened.len(), 100);

    // Withdrawing frees no place, since people were told of the card. An answer does.
    let first = json!({"card_id": opened[0]["card"]["id"]});
    root.ok("WithdrawCard", first).await;
    let reason = root.fails("CreateCard", card_of(&root)).await;
    assert_eq!(reason, Reason::LimitExceeded);
    let second = json!({"card_id": opened[1]["card"]["id"]});
    decide(&fixture.admin, "RejectCard", &second, json!({})).await;
    root.ok("CreateCard", card_of(&root)).await;

    let other = tainted_run(&fixture, &agent, json!({})).await;
    other.ok("CreateCard", card_of(&other)).await;
    let standard = standard_run(&fixture, &agent).await;
    for _ in 0..101 {
        standard.ok("CreateCard", card_of(&standard)).await;
    }
}

#[tokio::test]
async fn held_steps_count_as_cards_and_unknown_steps_are_limited_too() {
    let fixture = Fixture::in_process().await;
    declare_tools(&fixture).await;
    let [run, _] = untrusted_runs(&fixture, &fixture.agent("a").await, json!({})).await;

    for number in 0..100 {
        let wipe = step("wipe", json!({"n": number}));
        assert_eq!(ruling_on(&run, wipe).await, "confirm high_risk");
    }
    let one_more = json!({"step": step("wipe", json!({}))});
    assert_eq!(
        run.fails("BeginStep", one_more).await,
        Reason::LimitExceeded
    );

    let mut unknown = Vec::new();
    for number in 0..100 {
        // A success in between keeps the run from being halted.
        perform(&run, step("post", json!({"done": number})), json!({})).await;
        let lost = step("post", json!({"lost": number}));
        unknown.push(perform(&run, lost, json!({"state": "STEP_STATE_UNKNOWN"})).await);
    }
    let post = step("post", json!({}));
    assert_eq!(ruling_on(&run, post.clone()).await, "deny limit_exceeded");
    let finding = json!({"step_id": unknown[0]["id"], "happened": true});
    fixture.admin.ok("SettleStep", finding).await;
    assert_eq!(ruling_on(&run, post).await, "proceed");
}

#[tokio::test]
async fn a_bridge_has_100_places_in_the_inbox() {
    let fixture = Fixture::in_process().await;
    let bridge = Bridge::new(&fixture).await;
    for _ in 0..100 {
        bridge.api.ok("MoveIssue", new_handoff(&bridge).await).await;
    }
    let one_more = new_handoff(&bridge).await;
    let reason = bridge.api.fails("MoveIssue", one_more.clone()).await;
    assert_eq!(reason, Reason::LimitExceeded);
    let listed = inbox(&fixture).await;
    assert_eq!(listed.len(), 100);

    // What the bridge takes back keeps its place for a day. What a person deals with does not.
    bridge.api.ok("MoveIssue", cancel(&listed[0])).await;
    let reason = bridge.api.fails("MoveIssue", one_more.clone()).await;
    assert_eq!(reason, Reason::LimitExceeded);
    fixture.admin.ok("MoveIssue", cancel(&listed[1])).await;
    bridge.api.ok("MoveIssue", one_more).await;
    fixture.advance_clock(25 * 60 * 60).await;
    bridge.api.ok("MoveIssue", new_handoff(&bridge).await).await;

    let other = Bridge::new(&fixture).await;
    other.api.ok("MoveIssue", new_handoff(&other).await).await;
}

#[tokio::test]
async fn issues_that_paddock_hands_on_past_the_limit_wait_for_a_place() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    let [run, _] = untrusted_runs(&fixture, &agent, json!({})).await;
    for _ in 0..103 {
        let child = json!({"parent_id": run.issue, "assignee_agent_id": agent});
        create(&run, child).await;
    }
    let verdict = json!({"issue_id": run.issue, "verdict": "VERDICT_APPROVE"});
    run.ok("FinishIssue", verdict).await;
    fixture.exit(&run, 0).await;
    // Nothing claims them, so each becomes a person's.
    fixture.advance_clock(2 * 60 * 60).await;
    fixture.advance_clock(2 * 60 * 60).await;

    let listed = inbox(&fixture).await;
    assert_eq!(listed.len(), 100);
    assert_eq!(held_back(&fixture).await, 3);

    for issue in &listed[..2] {
        fixture.admin.ok("MoveIssue", cancel(issue)).await;
    }
    fixture.advance_clock(2).await;
    assert_eq!(inbox(&fixture).await.len(), 100);
    assert_eq!(held_back(&fixture).await, 1);
}
