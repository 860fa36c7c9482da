//! Issues: request ids, etags, paging, statuses and wakes.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Shape, Text, World};

#[tokio::test]
async fn a_retry_makes_no_twin_even_at_once_or_after_a_crash() {
    let mut world = World::shaped(Shape::replicated()).await;
    let request = json!({"request_id": "r1", "title": "once"});
    let replies = join_all((0..16).map(|_| world.admin.ok("CreateIssue", request.clone()))).await;
    assert!(replies.iter().all(|reply| *reply == replies[0]));

    for index in 0..world.processes.len() {
        world.kill(index);
        world.revive(index);
    }
    let again = crate::rig::eventually("the client reconnects", async || {
        world.admin.call("CreateIssue", request.clone()).await.ok()
    })
    .await;
    assert_eq!(again, replies[0]);
    assert_eq!(
        world.cli.json(&["issue", "list"]).as_array().unwrap().len(),
        1
    );
}

#[tokio::test]
async fn a_request_id_belongs_to_one_caller_and_one_body() {
    let world = World::new().await;
    let first = world
        .admin
        .ok("CreateIssue", json!({"request_id": "r", "title": "a"}))
        .await;
    for other in [
        json!({"request_id": "r", "title": "b"}),
        json!({"request_id": "r", "title": "a", "contain": true}),
    ] {
        assert_eq!(
            world.admin.fails("CreateIssue", other).await,
            Reason::RequestIdReused
        );
    }
    let second = world
        .person("pat", "ROLE_APPROVER")
        .await
        .ok("CreateIssue", json!({"request_id": "r", "title": "a"}))
        .await;
    assert_ne!(first["issue"]["id"], second["issue"]["id"]);
}

#[tokio::test]
async fn of_writes_with_one_etag_only_one_lands() {
    let world = World::shaped(Shape::replicated()).await;
    let issue = world.issue(json!({})).await;
    let edits = (0..16).map(|i| {
        world.admin.call(
            "UpdateIssue",
            json!({"issue_id": issue, "title": i.to_string(), "etag": "1"}),
        )
    });
    let reasons: Vec<_> = join_all(edits)
        .await
        .into_iter()
        .filter_map(|edit| Some(edit.err()?.reason))
        .collect();
    assert_eq!(reasons, [Reason::EtagMismatch; 15]);
}

#[tokio::test]
async fn pages_cover_a_list_once_and_a_token_fits_only_its_filter() {
    let world = World::new().await;
    let parent = world.issue(json!({})).await;
    let children: BTreeSet<_> =
        join_all((0..21).map(|_| world.issue(json!({"parent_id": parent}))))
            .await
            .into_iter()
            .collect();
    let listed: Vec<_> = world
        .admin
        .list("ListIssues", json!({"parent_id": parent}))
        .await
        .unwrap()
        .iter()
        .map(|i| i["id"].text())
        .collect();
    assert_eq!((listed.len(), listed.into_iter().collect()), (21, children));

    let token =
        world.admin.ok("ListIssues", json!({"page_size": 1})).await["next_page_token"].take();
    for bad in [
        json!({"page_token": token, "parent_id": parent}),
        json!({"page_token": "junk"}),
        json!({"page_size": -1}),
    ] {
        assert_eq!(
            world.admin.fails("ListIssues", bad).await,
            Reason::InvalidArgument
        );
    }
}

#[tokio::test]
async fn a_page_of_large_items_stays_within_what_clients_accept() {
    let world = World::new().await;
    let issue = world.issue(json!({})).await;
    for _ in 0..20 {
        world
            .admin
            .ok(
                "AddComment",
                json!({"issue_id": issue, "body": "x".repeat(256 << 10)}),
            )
            .await;
    }
    assert_eq!(
        world
            .cli
            .json(&["issue", "comments", &issue])
            .as_array()
            .unwrap()
            .len(),
        20
    );
}

#[tokio::test]
async fn a_verdict_wakes_the_parents_assignee_and_its_own_writes_do_not() {
    let world = World::new().await;
    let (lead, reviewer) = world.review().await;
    lead.ok(
        "AddComment",
        json!({"issue_id": lead.issue, "body": "progress"}),
    )
    .await;
    assert_eq!(
        reviewer
            .fails("FinishIssue", json!({"issue_id": reviewer.issue}))
            .await,
        Reason::InvalidArgument
    );
    let finish = |high: u32| json!({"issue_id": reviewer.issue, "verdict": "VERDICT_REJECT", "findings": {"high": high}});
    assert_eq!(
        reviewer.fails("FinishIssue", finish(1000)).await,
        Reason::LimitExceeded
    );
    reviewer.ok("FinishIssue", finish(999)).await;
    assert_eq!(
        reviewer.fails("FinishIssue", finish(0)).await,
        Reason::IllegalTransition
    );

    let wakes = lead.list("ListWakes", json!({})).await.unwrap();
    let [wake] = &wakes[..] else {
        panic!("{wakes:?}")
    };
    assert_eq!(
        [&wake["reason"], &wake["verdict"]],
        ["WAKE_REASON_ISSUE_CHILDREN_COMPLETED", "VERDICT_REJECT"]
    );
}

#[tokio::test]
async fn a_tree_is_at_most_64_deep_and_containment_reaches_its_bottom() {
    let world = World::new().await;
    let outside = world.issue(json!({})).await;
    let mut issue = world.issue(json!({"contain": true})).await;
    for _ in 1..64 {
        issue = world.issue(json!({"parent_id": issue})).await;
    }
    assert_eq!(
        world
            .admin
            .fails("CreateIssue", json!({"title": "x", "parent_id": issue}))
            .await,
        Reason::LimitExceeded
    );
    let run = world.run(&world.agent("a").await, &issue).await;
    assert_eq!(
        run.fails("GetIssue", json!({"issue_id": outside})).await,
        Reason::OutsideTrustBoundary
    );
}
