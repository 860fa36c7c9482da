//! The task watchdog.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

/// A watched root whose one child is finished.
async fn stopped(farm: &Farm) -> (String, String, Run) {
    let root = farm.issue(json!({})).await;
    let child = farm
        .issue(json!({"parent_id": root, "assignee_agent_id": farm.reviewer}))
        .await;
    farm.admin
        .ok(
            "SetWatchdog",
            json!({"issue_id": root, "agent_id": farm.lead, "instructions": "Check it."}),
        )
        .await;
    farm.pass(0).await;
    let worker = farm.next().await;
    worker.ok("FinishIssue", json!({"issue_id": child})).await;
    farm.stays_quiet().await;
    farm.exit(&worker, 0).await;
    farm.pass(0).await;
    let watchdog = farm.next().await;
    assert_eq!(
        (
            woken_for(&watchdog),
            &watchdog.claimed["watchdog_instructions"]["text"]
        ),
        (
            vec!["task_watchdog_stopped_subtree".into()],
            &json!("Check it.")
        )
    );
    (root, child, watchdog)
}

#[tokio::test]
async fn it_is_woken_once_for_each_stop_and_comments_do_not_make_a_new_one() {
    let farm = Farm::new().await;
    let (root, child, watchdog) = stopped(&farm).await;
    watchdog
        .ok(
            "AddComment",
            json!({"issue_id": root, "body": "All is well."}),
        )
        .await;
    farm.exit(&watchdog, 0).await;
    farm.say(&child).await;
    farm.stays_quiet().await;
    farm.issue(json!({"parent_id": root})).await;
    farm.pass(0).await;
    assert_eq!(farm.next().await.issue, root);
}

#[tokio::test]
async fn its_repairs_apply_together_inside_an_unchanged_subtree() {
    let farm = Farm::new().await;
    let (root, child, watchdog) = stopped(&farm).await;
    let outside = farm.issue(json!({})).await;
    let batch =
        |last: Value| json!({"issue_id": root, "repairs": [{"reopen": {"issue_id": child}}, last]});
    for (last, reason) in [
        (
            json!({"comment": {"issue_id": outside, "body": "x"}}),
            Reason::OutsideSubtree,
        ),
        (
            json!({"blockers": {"issue_id": child, "add_issue_ids": [child]}}),
            Reason::BlockerCycle,
        ),
    ] {
        assert_eq!(
            (
                watchdog.fails("RepairSubtree", batch(last)).await,
                farm.state(&child).await
            ),
            (reason, "done".into())
        );
    }
    watchdog
        .ok(
            "RepairSubtree",
            batch(json!({"create": {"title": "more", "parent_id": root}})),
        )
        .await;
    assert_eq!(farm.next().await.issue, child);
    for (method, body) in [
        ("AddComment", json!({"issue_id": root, "body": "x"})),
        ("CreateIssue", json!({"title": "x", "parent_id": root})),
    ] {
        assert_eq!(watchdog.fails(method, body).await, Reason::SubtreeChanged);
    }
}

#[tokio::test]
async fn one_that_has_been_removed_writes_nothing() {
    let farm = Farm::new().await;
    let (root, child, watchdog) = stopped(&farm).await;
    farm.admin
        .ok("SetWatchdog", json!({"issue_id": root}))
        .await;
    assert_eq!(
        watchdog
            .fails("ReopenIssue", json!({"issue_id": child}))
            .await,
        Reason::SubtreeChanged
    );
    assert_eq!(
        watchdog
            .fails("PutDocument", json!({"issue_id": root, "name": "a"}))
            .await,
        Reason::SubtreeChanged
    );
}

#[tokio::test]
async fn endless_repairs_reach_a_person() {
    let farm = Farm::new().await;
    let (root, _, first) = stopped(&farm).await;
    let mut next = Some(first);
    while let Some(watchdog) = next {
        watchdog
            .ok("CreateIssue", json!({"title": "more", "parent_id": root}))
            .await;
        farm.exit(&watchdog, 0).await;
        farm.pass(0).await;
        next = farm.dispatch().await.pop();
    }
    assert_eq!(
        farm.wakes(&root)
            .await
            .iter()
            .filter(|wake| wake["agent_id"] == farm.lead)
            .count(),
        10
    );
    assert_eq!(
        farm.admin
            .list("ListSituations", json!({"for_people": true}))
            .await
            .unwrap()[0]["issue"]["id"],
        root
    );
}
