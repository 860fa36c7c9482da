//! Issues: request ids, etags, paging, statuses and wakes.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Fixture, Text, Topology, eventually};

#[tokio::test]
async fn a_retry_makes_no_duplicate_even_at_once_or_after_a_crash() {
    let mut fixture = Fixture::with_topology(Topology::replicated()).await;
    let request = json!({"request_id": "r1", "title": "once"});
    let replies = join_all((0..16).map(|_| fixture.admin.ok("CreateIssue", request.clone()))).await;
    assert!(replies.iter().all(|reply| *reply == replies[0]));

    for index in 0..fixture.processes.len() {
        fixture.kill(index);
        fixture.restart(index);
    }
    let again = eventually("the client reconnects", async || {
        fixture
            .admin
            .call("CreateIssue", request.clone())
            .await
            .ok()
    })
    .await;
    assert_eq!(again, replies[0]);
    let issues = fixture.cli.json(&["issue", "list"]);
    assert_eq!(issues.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_request_id_belongs_to_one_caller_and_one_body() {
    let fixture = Fixture::new().await;
    let request = json!({"request_id": "r", "title": "a"});
    let first = fixture.admin.ok("CreateIssue", request.clone()).await;
    for other in [
        json!({"request_id": "r", "title": "b"}),
        json!({"request_id": "r", "title": "a", "contain": true}),
    ] {
        let reason = fixture.admin.fails("CreateIssue", other).await;
        assert_eq!(reason, Reason::RequestIdReused);
    }
    let pat = fixture.person("pat", "ROLE_APPROVER").await;
    let second = pat.ok("CreateIssue", request).await;
    assert_ne!(first["issue"]["id"], second["issue"]["id"]);
}

#[tokio::test]
async fn of_writes_with_one_etag_only_one_lands() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let issue = fixture.issue(json!({})).await;
    let edits = (0..16).map(|title| {
        let edit = json!({"issue_id": issue, "title": title.to_string(), "etag": "1"});
        fixture.admin.call("UpdateIssue", edit)
    });
    let mut reasons = Vec::new();
    for outcome in join_all(edits).await {
        if let Err(error) = outcome {
            reasons.push(error.reason);
        }
    }
    assert_eq!(reasons, [Reason::EtagMismatch; 15]);
}

#[tokio::test]
async fn pages_cover_a_list_once_and_a_token_fits_only_its_filter() {
    let fixture = Fixture::new().await;
    let parent = fixture.issue(json!({})).await;
    let in_parent = json!({"parent_id": parent});
    let mut children = join_all((0..21).map(|_| fixture.issue(in_parent.clone()))).await;
    let listed = fixture.admin.list("ListIssues", in_parent).await.unwrap();
    let mut listed: Vec<_> = listed.iter().map(|issue| issue["id"].text()).collect();
    children.sort();
    listed.sort();
    assert_eq!(listed, children);
    listed.dedup();
    assert_eq!(listed.len(), 21);

    let first_page = fixture
        .admin
        .ok("ListIssues", json!({"page_size": 1}))
        .await;
    let token = &first_page["next_page_token"];
    for bad in [
        json!({"page_token": token, "parent_id": parent}),
        json!({"page_token": "junk"}),
        json!({"page_size": -1}),
    ] {
        let reason = fixture.admin.fails("ListIssues", bad).await;
        assert_eq!(reason, Reason::InvalidArgument);
    }
}

#[tokio::test]
async fn a_page_of_large_items_stays_within_what_clients_accept() {
    let fixture = Fixture::new().await;
    let issue = fixture.issue(json!({})).await;
    for _ in 0..20 {
        let request = json!({"issue_id": issue, "body": "x".repeat(256 << 10)});
        fixture.admin.ok("AddComment", request).await;
    }
    let comments = fixture.cli.json(&["issue", "comments", &issue]);
    assert_eq!(comments.as_array().unwrap().len(), 20);
}

/// The request that rejects `issue` with this many findings of high severity.
fn reject(issue: &str, high: u32) -> Value {
    json!({"issue_id": issue, "verdict": "VERDICT_REJECT", "findings": {"high": high}})
}

#[tokio::test]
async fn a_verdict_wakes_the_parents_assignee_and_its_own_writes_do_not() {
    let fixture = Fixture::new().await;
    let (lead, reviewer) = fixture.review().await;
    let request = json!({"issue_id": lead.issue, "body": "progress"});
    lead.ok("AddComment", request).await;
    let issue = &reviewer.issue;
    let no_verdict = json!({"issue_id": issue});
    let reason = reviewer.fails("FinishIssue", no_verdict).await;
    assert_eq!(reason, Reason::InvalidArgument);
    let reason = reviewer.fails("FinishIssue", reject(issue, 1000)).await;
    assert_eq!(reason, Reason::LimitExceeded);
    reviewer.ok("FinishIssue", reject(issue, 999)).await;
    let reason = reviewer.fails("FinishIssue", reject(issue, 0)).await;
    assert_eq!(reason, Reason::IllegalTransition);

    let wakes = lead.list("ListWakes", json!({})).await.unwrap();
    let [wake] = &wakes[..] else {
        panic!("{wakes:?}")
    };
    assert_eq!(wake["reason"], "WAKE_REASON_ISSUE_CHILDREN_COMPLETED");
    assert_eq!(wake["verdict"], "VERDICT_REJECT");
}

#[tokio::test]
async fn a_tree_is_at_most_64_deep_and_containment_reaches_its_bottom() {
    let fixture = Fixture::new().await;
    let outside = fixture.issue(json!({})).await;
    let mut issue = fixture.issue(json!({"contain": true})).await;
    for _ in 1..64 {
        issue = fixture.issue(json!({"parent_id": issue})).await;
    }
    let request = json!({"title": "x", "parent_id": issue});
    let reason = fixture.admin.fails("CreateIssue", request).await;
    assert_eq!(reason, Reason::LimitExceeded);
    let run = fixture.run(&fixture.agent("a").await, &issue).await;
    let reason = run.fails("GetIssue", json!({"issue_id": outside})).await;
    assert_eq!(reason, Reason::OutsideTrustBoundary);
}
