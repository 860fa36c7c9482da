//! No graph of blockers makes one call hold the company's lock for long.

use std::{collections::BTreeSet, slice};

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{Bridge, cancel, standard_run};
use crate::rig::{Fixture, Text};

/// A request for `SetBlockers`.
fn add_blockers(issue: &str, blockers: &[String]) -> Value {
    json!({"issue_id": issue, "add_issue_ids": blockers})
}

async fn file_issues(bridge: &Bridge, count: usize) -> Vec<String> {
    let mut issues = Vec::new();
    for _ in 0..count {
        issues.push(bridge.file().await);
    }
    issues
}

/// Files `count` issues, each of which waits for the `width` before it.
async fn dense_graph(
    fixture: &Fixture,
    bridge: &Bridge,
    count: usize,
    width: usize,
) -> Vec<String> {
    let issues = file_issues(bridge, count).await;
    // The edges are written directly, since the API takes only 50 in a call.
    let mut edges = Vec::new();
    for (index, issue) in issues.iter().enumerate() {
        for blocker in &issues[index.saturating_sub(width)..index] {
            edges.push(format!("('{issue}', '{blocker}')"));
        }
    }
    let edges = edges.join(",");
    let insert = format!("INSERT INTO blockers (issue_id, blocker_id) VALUES {edges}");
    fixture.db.query(ServiceName::Runs, &insert).await;
    issues
}

/// A change may read 40,000 rows, and this graph has 79,900 edges. So each call that succeeds here
/// has not walked it.
#[tokio::test]
async fn a_dense_graph_is_extended_and_its_cycles_are_found_within_the_limit_on_work() {
    let fixture = Fixture::in_process().await;
    let bridge = Bridge::new(&fixture).await;
    let issues = dense_graph(&fixture, &bridge, 500, 200).await;

    for _ in 0..20 {
        let at_the_top = add_blockers(&bridge.file().await, &issues[450..]);
        bridge.api.ok("SetBlockers", at_the_top).await;
    }
    let at_the_bottom = add_blockers(&issues[0], &[bridge.file().await]);
    bridge.api.ok("SetBlockers", at_the_bottom).await;
    for blocker in [&issues[1], &issues[250], &issues[499]] {
        let cycle = add_blockers(&issues[0], slice::from_ref(blocker));
        let reason = bridge.api.fails("SetBlockers", cycle).await;
        assert_eq!(reason, Reason::BlockerCycle);
    }
}

#[tokio::test]
async fn a_change_that_needs_too_much_work_is_refused_and_changes_nothing() {
    let fixture = Fixture::in_process().await;
    let bridge = Bridge::new(&fixture).await;
    let upper = dense_graph(&fixture, &bridge, 220, 200).await;
    let lower = dense_graph(&fixture, &bridge, 220, 200).await;

    // No cycle, but only a walk of one whole graph could show that.
    let join = add_blockers(&upper[0], &lower[219..]);
    let reason = bridge.api.fails("SetBlockers", join).await;
    assert_eq!(reason, Reason::LimitExceeded);
    let request = json!({"issue_id": upper[0]});
    let reply = fixture.admin.ok("ListSituations", request).await;
    assert_eq!(reply["situations"][0]["blockers"], json!([]));
}

async fn count_wakes(fixture: &Fixture, reason: &str, cause: &str) -> usize {
    let mut wakes = fixture.admin.list("ListWakes", json!({})).await.unwrap();
    wakes.retain(|wake| wake["reason"] == reason && wake["cause_id"] == cause);
    wakes.len()
}

#[tokio::test]
async fn every_dependent_of_a_closed_issue_is_told_once_although_not_all_at_once() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    for (ending, reason) in [
        ("done", "WAKE_REASON_ISSUE_BLOCKERS_RESOLVED"),
        ("cancelled", "WAKE_REASON_ISSUE_UNBLOCK_REQUESTED"),
    ] {
        let run = standard_run(&fixture, &agent).await;
        let blocker = &run.issue;
        for _ in 0..50 {
            let dependent = fixture.issue(json!({"assignee_agent_id": agent})).await;
            let request = add_blockers(&dependent, slice::from_ref(blocker));
            fixture.admin.ok("SetBlockers", request).await;
        }
        if ending == "done" {
            run.ok("FinishIssue", json!({"issue_id": blocker})).await;
        } else {
            fixture.admin.ok("MoveIssue", cancel(blocker)).await;
        }
        assert_eq!(count_wakes(&fixture, reason, blocker).await, 20, "{ending}");
        fixture.advance_clock(2).await;
        fixture.advance_clock(2).await;
        assert_eq!(count_wakes(&fixture, reason, blocker).await, 50, "{ending}");
    }
}

#[tokio::test]
async fn the_sweep_tells_a_dependent_of_many_cancelled_blockers_with_one_wake() {
    let fixture = Fixture::in_process().await;
    let bridge = Bridge::new(&fixture).await;
    let blockers = file_issues(&bridge, 5).await;
    for _ in 0..30 {
        let request = add_blockers(&bridge.file().await, &blockers);
        bridge.api.ok("SetBlockers", request).await;
    }
    for blocker in &blockers {
        bridge.api.ok("MoveIssue", cancel(blocker)).await;
    }
    fixture.advance_clock(2).await;

    let mut wakes = fixture.admin.list("ListWakes", json!({})).await.unwrap();
    wakes.retain(|wake| wake["cause_id"] != "");
    let woken: BTreeSet<_> = wakes.iter().map(|wake| wake["issue_id"].text()).collect();
    assert_eq!(woken.len(), 30);
    // Each cancellation wakes 20 at once, and the sweep adds at most one wake for each dependent.
    assert!(wakes.len() <= 5 * 20 + 30, "{}", wakes.len());
}
