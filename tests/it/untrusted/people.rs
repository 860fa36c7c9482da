//! What one untrusted run or bridge key can put before people.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{Bridge, create, tainted_run, untrusted_runs};
use crate::{
    gate::{begin, decide, finish, said, step},
    rig::{Text, World},
};

fn handed_to_a_person(issue: &str) -> Value {
    json!({"issue_id": issue, "status": "ISSUE_STATUS_BLOCKED", "owner": {}, "action": "Look at this."})
}

async fn inbox(world: &World) -> Vec<String> {
    let listed = world
        .admin
        .list("ListSituations", json!({"for_people": true}))
        .await
        .unwrap();
    listed
        .iter()
        .map(|situation| situation["issue"]["id"].text())
        .collect()
}

#[tokio::test]
async fn an_untrusted_run_and_its_work_have_100_unanswered_cards() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let root = tainted_run(&world, &agent, &world.issue(json!({})).await).await;
    let child = world
        .run(
            &agent,
            &create(&root, json!({"parent_id": root.issue})).await,
        )
        .await;
    let card = |issue: &str| json!({"issue_id": issue, "payload": {"request_confirmation": {"prompt": "Go?"}}});

    let asked = (0..150)
        .map(|number| [&root, &child][number % 2])
        .map(|run| run.call("CreateCard", card(&run.issue)));
    let opened: Vec<_> = join_all(asked).await.into_iter().flatten().collect();
    assert_eq!(opened.len(), 100);

    // Withdrawing frees no place, since people were told of the card. An answer does.
    root.ok("WithdrawCard", json!({"card_id": opened[0]["card"]["id"]}))
        .await;
    assert_eq!(
        root.fails("CreateCard", card(&root.issue)).await,
        Reason::LimitExceeded
    );
    decide(
        &world.admin,
        "RejectCard",
        &json!({"card_id": opened[1]["card"]["id"]}),
        json!({}),
    )
    .await;
    root.ok("CreateCard", card(&root.issue)).await;

    let other = tainted_run(&world, &agent, &world.issue(json!({})).await).await;
    other.ok("CreateCard", card(&other.issue)).await;
    let standard = world.run(&agent, &world.issue(json!({})).await).await;
    for _ in 0..101 {
        standard.ok("CreateCard", card(&standard.issue)).await;
    }
}

#[tokio::test]
async fn held_steps_count_as_cards_and_unknown_steps_are_limited_too() {
    let world = World::here().await;
    world
        .declare(
            "tools",
            json!({"name": "wipe", "class": "test", "action": "TOOL_ACTION_WRITE", "risk": "RISK_HIGH"}),
        )
        .await;
    let post = json!({"name": "post", "class": "test", "action": "TOOL_ACTION_EXTERNAL", "outside_effect": true, "risk": "RISK_LOW"});
    world.declare("tools", post).await;
    let [run, _] = untrusted_runs(&world, &world.agent("a").await, json!({})).await;

    for number in 0..100 {
        assert_eq!(
            said(&begin(&run, step("wipe", json!({"n": number}))).await),
            "confirm high_risk"
        );
    }
    assert_eq!(
        run.fails("BeginStep", json!({"step": step("wipe", json!({}))}))
            .await,
        Reason::LimitExceeded
    );

    let mut unknown = Vec::new();
    for number in 0..100 {
        // A success in between keeps the run from being halted.
        finish(
            &run,
            &begin(&run, step("post", json!({"done": number}))).await,
            json!({}),
        )
        .await;
        let begun = begin(&run, step("post", json!({"lost": number}))).await;
        unknown.push(finish(&run, &begun, json!({"state": "STEP_STATE_UNKNOWN"})).await);
    }
    assert_eq!(
        said(&begin(&run, step("post", json!({}))).await),
        "deny limit_exceeded"
    );
    world
        .admin
        .ok(
            "SettleStep",
            json!({"step_id": unknown[0]["id"], "happened": true}),
        )
        .await;
    assert_eq!(said(&begin(&run, step("post", json!({}))).await), "proceed");
}

#[tokio::test]
async fn a_bridge_has_100_places_in_the_inbox() {
    let world = World::here().await;
    let bridge = Bridge::new(&world, &[]).await;
    for _ in 0..100 {
        bridge
            .api
            .ok("MoveIssue", handed_to_a_person(&bridge.file().await))
            .await;
    }
    let one_more = handed_to_a_person(&bridge.file().await);
    assert_eq!(
        bridge.api.fails("MoveIssue", one_more.clone()).await,
        Reason::LimitExceeded
    );
    let listed = inbox(&world).await;
    assert_eq!(listed.len(), 100);

    // What the bridge takes back keeps its place for a day. What a person deals with does not.
    let cancel = |issue: &str| json!({"issue_id": issue, "status": "ISSUE_STATUS_CANCELLED"});
    bridge.api.ok("MoveIssue", cancel(&listed[0])).await;
    assert_eq!(
        bridge.api.fails("MoveIssue", one_more.clone()).await,
        Reason::LimitExceeded
    );
    world.admin.ok("MoveIssue", cancel(&listed[1])).await;
    bridge.api.ok("MoveIssue", one_more).await;
    world.pass(25 * 60 * 60).await;
    bridge
        .api
        .ok("MoveIssue", handed_to_a_person(&bridge.file().await))
        .await;

    let other = Bridge::new(&world, &[]).await;
    other
        .api
        .ok("MoveIssue", handed_to_a_person(&other.file().await))
        .await;
}

#[tokio::test]
async fn issues_that_paddock_hands_on_past_the_limit_wait_for_a_place() {
    let world = World::here().await;
    let [run, _] = untrusted_runs(&world, &world.agent("a").await, json!({})).await;
    let agent = run.claimed["run"]["agent_id"].clone();
    for _ in 0..103 {
        create(
            &run,
            json!({"parent_id": run.issue, "assignee_agent_id": agent}),
        )
        .await;
    }
    run.ok(
        "FinishIssue",
        json!({"issue_id": run.issue, "verdict": "VERDICT_APPROVE"}),
    )
    .await;
    world.exit(&run, 0).await;
    // Nothing claims them, so each becomes a person's.
    world.pass(2 * 60 * 60).await;
    world.pass(2 * 60 * 60).await;

    let held_back = async || {
        world
            .admin
            .ok("ListSituations", json!({"for_people": true}))
            .await["held_back"]
            .take()
    };
    let listed = inbox(&world).await;
    assert_eq!(listed.len(), 100);
    assert_eq!(held_back().await, 3);

    for issue in &listed[..2] {
        world
            .admin
            .ok(
                "MoveIssue",
                json!({"issue_id": issue, "status": "ISSUE_STATUS_CANCELLED"}),
            )
            .await;
    }
    world.pass(2).await;
    assert_eq!(inbox(&world).await.len(), 100);
    assert_eq!(held_back().await, 1);
}
