//! What one untrusted run or bridge key can put before people.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{
    Bridge, cancel, create, declare_tools, run_on_child, standard_run, tainted_run, untrusted_runs,
};
use crate::{
    gate::{decide, perform, ruling_on, step},
    rig::{Run, Text, World},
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
async fn inbox(world: &World) -> Vec<String> {
    let request = json!({"for_people": true});
    let listed = world.admin.list("ListSituations", request).await.unwrap();
    listed
        .iter()
        .map(|situation| situation["issue"]["id"].text())
        .collect()
}

/// How many issues wait for a place in the inbox.
async fn held_back(world: &World) -> Value {
    let request = json!({"for_people": true});
    world.admin.ok("ListSituations", request).await["held_back"].take()
}

#[tokio::test]
async fn an_untrusted_run_and_its_work_have_100_unanswered_cards() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let root = tainted_run(&world, &agent, json!({})).await;
    let child = run_on_child(&world, &agent, &root).await;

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
    decide(&world.admin, "RejectCard", &second, json!({})).await;
    root.ok("CreateCard", card_of(&root)).await;

    let other = tainted_run(&world, &agent, json!({})).await;
    other.ok("CreateCard", card_of(&other)).await;
    let standard = standard_run(&world, &agent).await;
    for _ in 0..101 {
        standard.ok("CreateCard", card_of(&standard)).await;
    }
}

#[tokio::test]
async fn held_steps_count_as_cards_and_unknown_steps_are_limited_too() {
    let world = World::here().await;
    declare_tools(&world).await;
    let [run, _] = untrusted_runs(&world, &world.agent("a").await, json!({})).await;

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
    world.admin.ok("SettleStep", finding).await;
    assert_eq!(ruling_on(&run, post).await, "proceed");
}

#[tokio::test]
async fn a_bridge_has_100_places_in_the_inbox() {
    let world = World::here().await;
    let bridge = Bridge::new(&world).await;
    for _ in 0..100 {
        bridge.api.ok("MoveIssue", new_handoff(&bridge).await).await;
    }
    let one_more = new_handoff(&bridge).await;
    let reason = bridge.api.fails("MoveIssue", one_more.clone()).await;
    assert_eq!(reason, Reason::LimitExceeded);
    let listed = inbox(&world).await;
    assert_eq!(listed.len(), 100);

    // What the bridge takes back keeps its place for a day. What a person deals with does not.
    bridge.api.ok("MoveIssue", cancel(&listed[0])).await;
    let reason = bridge.api.fails("MoveIssue", one_more.clone()).await;
    assert_eq!(reason, Reason::LimitExceeded);
    world.admin.ok("MoveIssue", cancel(&listed[1])).await;
    bridge.api.ok("MoveIssue", one_more).await;
    world.pass(25 * 60 * 60).await;
    bridge.api.ok("MoveIssue", new_handoff(&bridge).await).await;

    let other = Bridge::new(&world).await;
    other.api.ok("MoveIssue", new_handoff(&other).await).await;
}

#[tokio::test]
async fn issues_that_paddock_hands_on_past_the_limit_wait_for_a_place() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let [run, _] = untrusted_runs(&world, &agent, json!({})).await;
    for _ in 0..103 {
        let child = json!({"parent_id": run.issue, "assignee_agent_id": agent});
        create(&run, child).await;
    }
    let verdict = json!({"issue_id": run.issue, "verdict": "VERDICT_APPROVE"});
    run.ok("FinishIssue", verdict).await;
    world.exit(&run, 0).await;
    // Nothing claims them, so each becomes a person's.
    world.pass(2 * 60 * 60).await;
    world.pass(2 * 60 * 60).await;

    let listed = inbox(&world).await;
    assert_eq!(listed.len(), 100);
    assert_eq!(held_back(&world).await, 3);

    for issue in &listed[..2] {
        world.admin.ok("MoveIssue", cancel(issue)).await;
    }
    world.pass(2).await;
    assert_eq!(inbox(&world).await.len(), 100);
    assert_eq!(held_back(&world).await, 1);
}
