//! No graph of blockers makes one call hold the company's lock for long.

use std::collections::BTreeSet;

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::Bridge;
use crate::rig::{Text, World};

fn blocking(issue: &str, blockers: &[String]) -> Value {
    json!({"issue_id": issue, "add_issue_ids": blockers})
}

/// Files `count` issues, each of which waits for the `width` before it.
async fn dense_graph(world: &World, bridge: &Bridge, count: usize, width: usize) -> Vec<String> {
    let mut issues = Vec::new();
    for _ in 0..count {
        issues.push(bridge.file().await);
    }
    // Written directly, since the API takes 50 edges in a call.
    let edges = issues.iter().enumerate().flat_map(|(place, issue)| {
        issues[place.saturating_sub(width)..place]
            .iter()
            .map(move |blocker| format!("('{issue}', '{blocker}')"))
    });
    let insert = format!(
        "INSERT INTO blockers (issue_id, blocker_id) VALUES {}",
        edges.collect::<Vec<_>>().join(",")
    );
    world.db.query(ServiceName::Runs, &insert).await;
    issues
}

/// A change may read 40,000 rows, and this graph has 79,900 edges. So each call that succeeds here has not walked it.
#[tokio::test]
async fn a_dense_graph_is_extended_and_its_cycles_are_found_within_the_limit_on_work() {
    let world = World::here().await;
    let bridge = Bridge::new(&world, &[]).await;
    let issues = dense_graph(&world, &bridge, 500, 200).await;

    for _ in 0..20 {
        bridge
            .api
            .ok(
                "SetBlockers",
                blocking(&bridge.file().await, &issues[450..]),
            )
            .await;
    }
    bridge
        .api
        .ok("SetBlockers", blocking(&issues[0], &[bridge.file().await]))
        .await;
    for awaited in [&issues[1], &issues[250], &issues[499]] {
        let cycle = blocking(&issues[0], std::slice::from_ref(awaited));
        assert_eq!(
            bridge.api.fails("SetBlockers", cycle).await,
            Reason::BlockerCycle
        );
    }
}

#[tokio::test]
async fn a_change_that_needs_too_much_work_is_refused_and_changes_nothing() {
    let world = World::here().await;
    let bridge = Bridge::new(&world, &[]).await;
    let upper = dense_graph(&world, &bridge, 220, 200).await;
    let lower = dense_graph(&world, &bridge, 220, 200).await;

    // No cycle, but only a walk of one whole graph could show that.
    let joining = blocking(&upper[0], &lower[219..]);
    assert_eq!(
        bridge.api.fails("SetBlockers", joining).await,
        Reason::LimitExceeded
    );
    let situation = world
        .admin
        .ok("ListSituations", json!({"issue_id": upper[0]}))
        .await;
    assert_eq!(situation["situations"][0]["blockers"], json!([]));
}

#[tokio::test]
async fn every_dependent_of_a_closed_issue_is_told_once_although_not_all_at_once() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    for (ending, reason) in [
        ("done", "WAKE_REASON_ISSUE_BLOCKERS_RESOLVED"),
        ("cancelled", "WAKE_REASON_ISSUE_UNBLOCK_REQUESTED"),
    ] {
        let blocker = world.run(&agent, &world.issue(json!({})).await).await;
        for _ in 0..50 {
            let dependent = world.issue(json!({"assignee_agent_id": agent})).await;
            world
                .admin
                .ok(
                    "SetBlockers",
                    blocking(&dependent, std::slice::from_ref(&blocker.issue)),
                )
                .await;
        }
        match ending {
            "done" => {
                blocker
                    .ok("FinishIssue", json!({"issue_id": blocker.issue}))
                    .await
            }
            _ => {
                world
                    .admin
                    .ok(
                        "MoveIssue",
                        json!({"issue_id": blocker.issue, "status": "ISSUE_STATUS_CANCELLED"}),
                    )
                    .await
            }
        };
        let told = async || {
            let wakes = world.admin.list("ListWakes", json!({})).await.unwrap();
            wakes
                .iter()
                .filter(|wake| wake["reason"] == reason && wake["cause_id"] == blocker.issue)
                .count()
        };
        assert_eq!(told().await, 20, "{ending}");
        world.pass(2).await;
        world.pass(2).await;
        assert_eq!(told().await, 50, "{ending}");
    }
}

#[tokio::test]
async fn the_sweep_tells_a_dependent_of_many_cancelled_blockers_with_one_wake() {
    let world = World::here().await;
    let bridge = Bridge::new(&world, &[]).await;
    let mut blockers = Vec::new();
    for _ in 0..5 {
        blockers.push(bridge.file().await);
    }
    for _ in 0..30 {
        bridge
            .api
            .ok("SetBlockers", blocking(&bridge.file().await, &blockers))
            .await;
    }
    for blocker in &blockers {
        bridge
            .api
            .ok(
                "MoveIssue",
                json!({"issue_id": blocker, "status": "ISSUE_STATUS_CANCELLED"}),
            )
            .await;
    }
    world.pass(2).await;

    let wakes = world.admin.list("ListWakes", json!({})).await.unwrap();
    let about_blockers: Vec<_> = wakes.iter().filter(|wake| wake["cause_id"] != "").collect();
    let told: BTreeSet<_> = about_blockers
        .iter()
        .map(|wake| wake["issue_id"].text())
        .collect();
    assert_eq!(told.len(), 30);
    assert!(
        about_blockers.len() <= 5 * 20 + 30,
        "{}",
        about_blockers.len()
    );
}
