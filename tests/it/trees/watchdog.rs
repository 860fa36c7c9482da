//! A watchdog is woken when the subtree that it watches has stopped, and may repair it.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

/// A watched root whose one child is finished, and the watchdog's run that was woken for that.
struct StoppedTree {
    root: String,
    child: String,
    watchdog: Run,
}

impl StoppedTree {
    async fn new(team: &Team) -> Self {
        let root = team.issue(json!({})).await;
        let child = json!({"parent_id": root, "assignee_agent_id": team.reviewer});
        let child = team.issue(child).await;
        let watch = json!({"issue_id": root, "agent_id": team.lead, "instructions": "Check it."});
        team.admin.ok("SetWatchdog", watch).await;
        team.advance_clock(0).await;
        let worker = team.next_run().await;
        worker.ok("FinishIssue", json!({"issue_id": child})).await;
        // The tree has not stopped while a run in it is alive.
        team.assert_nothing_starts().await;
        team.exit(&worker, 0).await;
        team.advance_clock(0).await;

        let watchdog = team.next_run().await;
        assert_eq!(woken_for(&watchdog), ["task_watchdog_stopped_subtree"]);
        assert_eq!(
            watchdog.claimed["watchdog_instructions"]["text"],
            "Check it."
        );
        Self {
            root,
            child,
            watchdog,
        }
    }

    /// A request for `RepairSubtree` that reopens the child and then makes `repair`.
    fn reopen_and(&self, repair: Value) -> Value {
        json!({"issue_id": self.root, "repairs": [{"reopen": {"issue_id": self.child}}, repair]})
    }
}

#[tokio::test]
async fn it_is_woken_once_for_each_stop_and_comments_do_not_make_a_new_one() {
    let team = Team::new().await;
    let tree = StoppedTree::new(&team).await;
    let report = comment(&tree.root, "All is well.");
    tree.watchdog.ok("AddComment", report).await;
    team.exit(&tree.watchdog, 0).await;
    team.comment_on(&tree.child).await;
    team.assert_nothing_starts().await;

    team.issue(json!({"parent_id": tree.root})).await;
    team.advance_clock(0).await;
    assert_eq!(team.next_run().await.issue, tree.root);
}

#[tokio::test]
async fn its_repairs_apply_together_inside_an_unchanged_subtree() {
    let team = Team::new().await;
    let tree = StoppedTree::new(&team).await;
    let watchdog = &tree.watchdog;
    let outside = team.issue(json!({})).await;
    let bad_repairs = [
        (
            json!({"comment": comment(&outside, "x")}),
            Reason::OutsideSubtree,
        ),
        (
            json!({"blockers": add_blocker(&tree.child, &tree.child)}),
            Reason::BlockerCycle,
        ),
    ];
    for (repair, expected) in bad_repairs {
        let reason = watchdog
            .fails("RepairSubtree", tree.reopen_and(repair))
            .await;
        assert_eq!(reason, expected);
        assert_eq!(team.state(&tree.child).await, "done");
    }

    let create = json!({"create": {"title": "more", "parent_id": tree.root}});
    watchdog.ok("RepairSubtree", tree.reopen_and(create)).await;
    assert_eq!(team.next_run().await.issue, tree.child);
    let later_writes = [
        ("AddComment", comment(&tree.root, "x")),
        ("CreateIssue", json!({"title": "x", "parent_id": tree.root})),
    ];
    for (method, body) in later_writes {
        assert_eq!(watchdog.fails(method, body).await, Reason::SubtreeChanged);
    }
}

#[tokio::test]
async fn one_that_has_been_removed_writes_nothing() {
    let team = Team::new().await;
    let tree = StoppedTree::new(&team).await;
    let remove = json!({"issue_id": tree.root});
    team.admin.ok("SetWatchdog", remove).await;
    let writes = [
        ("ReopenIssue", json!({"issue_id": tree.child})),
        ("PutDocument", json!({"issue_id": tree.root, "name": "a"})),
    ];
    for (method, body) in writes {
        let reason = tree.watchdog.fails(method, body).await;
        assert_eq!(reason, Reason::SubtreeChanged, "{method}");
    }
}

#[tokio::test]
async fn endless_repairs_reach_a_person() {
    let team = Team::new().await;
    let StoppedTree { root, watchdog, .. } = StoppedTree::new(&team).await;
    let mut next = Some(watchdog);
    while let Some(watchdog) = next {
        let more = json!({"title": "more", "parent_id": root});
        watchdog.ok("CreateIssue", more).await;
        team.exit(&watchdog, 0).await;
        team.advance_clock(0).await;
        next = team.dispatch().await.pop();
    }
    let mut wakes = team.wakes(&root).await;
    wakes.retain(|wake| wake["agent_id"] == team.lead);
    assert_eq!(wakes.len(), 10);
    assert_eq!(team.inbox().await[0]["issue"]["id"], root);
}
