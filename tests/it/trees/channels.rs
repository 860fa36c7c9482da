//! How a parent hears from its children, and what wakes whom.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

#[tokio::test]
async fn a_lead_is_woken_once_with_every_verdict_and_none_of_the_words() {
    let farm = Farm::new().await;
    let parent = farm.task(&farm.lead).await;
    let lead = farm.next().await;
    let child = |key| json!({"issue": {"title": "part", "parent_id": parent, "assignee_agent_id": farm.reviewer, "idempotency_key": key}});
    for key in ["a", "b", "a"] {
        lead.ok("DelegateIssue", child(key)).await;
    }
    farm.exit(&lead, 0).await;
    assert_eq!(farm.state(&parent).await, "blocked");

    let reviewers = farm.dispatch().await;
    assert_eq!(reviewers.len(), 2);
    for (reviewer, verdict) in reviewers.iter().zip(["VERDICT_APPROVE", "VERDICT_REJECT"]) {
        assert!(farm.dispatch().await.is_empty());
        assert_eq!(reviewer.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
        let refusal = reviewer
            .call("AddComment", json!({"issue_id": parent, "body": MARKER}))
            .await
            .unwrap_err();
        assert!(
            refusal.reason == Reason::ParentCommentDenied
                && format!("{refusal:?}").contains("verdict"),
            "{refusal:?}"
        );
        reviewer
            .ok(
                "FinishIssue",
                json!({"issue_id": reviewer.issue, "verdict": verdict, "review": {"summary": MARKER}}),
            )
            .await;
    }
    let lead = farm.next().await;
    let verdicts = lead.claimed["wakes"][0]["outcomes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|outcome| word(&outcome["verdict"], "VERDICT_"));
    assert_eq!(
        (woken_for(&lead), verdicts.collect::<Vec<_>>()),
        (
            vec!["issue_blockers_resolved".into()],
            vec!["approve".into(), "reject".into()]
        )
    );
    assert!(!lead.claimed.to_string().contains(MARKER) && farm.comments(&parent).await.is_empty());
    // A later run gets the same child back, and does not wait for it again.
    assert_eq!(
        lead.ok("DelegateIssue", child("a")).await["issue"]["status"],
        "ISSUE_STATUS_DONE"
    );
}

#[tokio::test]
async fn the_relay_says_only_that_a_child_stopped_and_only_once() {
    let farm = Farm::new().await;
    let (parent, child) = farm.delegated().await;
    let relayed = [format!("The contained issue {} is blocked.", child.issue)];
    for _ in 0..3 {
        child.ok("MoveIssue", stuck(&child.issue, MARKER)).await;
        child.ok("MoveIssue", moving(&child.issue, "todo")).await;
    }
    child.ok("MoveIssue", stuck(&child.issue, MARKER)).await;
    farm.exit(&child, 0).await;
    assert_eq!(
        (farm.comments(&parent).await, farm.state(&parent).await),
        (relayed.to_vec(), "blocked".into())
    );
    let lead = farm.next().await;
    assert_eq!(woken_for(&lead), ["issue_commented"]);
    assert!(
        !lead
            .ok("ListSituations", json!({"root_id": parent}))
            .await
            .to_string()
            .contains(MARKER)
    );

    lead.ok("MoveIssue", moving(&child.issue, "todo")).await;
    farm.exit(&lead, 0).await;
    farm.next()
        .await
        .ok("MoveIssue", stuck(&child.issue, MARKER))
        .await;
    assert_eq!(
        (woken_for(&farm.next().await), farm.comments(&parent).await),
        (vec!["issue_commented".into()], relayed.to_vec())
    );
}

#[tokio::test]
async fn a_standard_child_reports_by_comment_and_has_no_relay() {
    let farm = Farm::new().await;
    let parent = farm.task(&farm.lead).await;
    let child = json!({"title": "part", "parent_id": parent, "assignee_agent_id": farm.reviewer});
    farm.admin
        .ok("DelegateIssue", json!({"issue": child, "standard": true}))
        .await;
    let helper = farm.next().await;
    helper.ok("MoveIssue", stuck(&helper.issue, "help")).await;
    assert!(farm.comments(&parent).await.is_empty());
    helper
        .ok(
            "AddComment",
            json!({"issue_id": parent, "body": "Half way."}),
        )
        .await;
    assert_eq!(
        woken_for(&farm.next().await),
        ["issue_assigned", "issue_commented"]
    );
}

#[tokio::test]
async fn wakes_merge_into_a_queued_run_and_never_into_one_that_has_started() {
    let farm = Farm::new().await;
    let issue = farm.task(&farm.lead).await;
    farm.say(&issue).await;
    let first = farm.next().await;
    assert_eq!(woken_for(&first), ["issue_assigned", "issue_commented"]);
    farm.say(&issue).await;
    farm.say(&issue).await;
    assert!(farm.dispatch().await.is_empty());
    farm.exit(&first, 0).await;
    assert_eq!(
        woken_for(&farm.next().await),
        ["issue_commented", "issue_commented"]
    );
}

#[tokio::test]
async fn an_issue_that_its_agent_cannot_work_on_or_report_from_is_warned_of() {
    let farm = Farm::new().await;
    let make = async |agent: &str, contain, description| {
        let fields = json!({"title": "t", "assignee_agent_id": agent, "contain": contain, "description": description});
        farm.admin.ok("CreateIssue", fields).await["warnings"].to_string()
    };
    let asks = "Post your findings on the parent issue.";
    assert!(
        make(&farm.reviewer, true, asks)
            .await
            .contains("finish its own issue with a verdict")
    );
    assert_eq!(
        [
            make(&farm.reviewer, false, asks).await,
            make(&farm.reviewer, true, "Review it.").await
        ],
        ["[]", "[]"]
    );
    assert!(
        make(&farm.agent("bare").await, false, "")
            .await
            .contains("nothing will start it")
    );
    let coder = farm
        .declare("agents", json!({"name": "coder", "client": "codex"}))
        .await;
    assert!(make(&coder, true, "").await.contains("list `workspace`"));
}

#[tokio::test]
async fn an_untrusted_caller_chooses_neither_its_checkout_nor_a_higher_priority() {
    let farm = Farm::new().await;
    let (_, reviewer) = farm.delegated().await;
    let child =
        json!({"title": "t", "parent_id": reviewer.issue, "workspace": {"ref": "secret-branch"}});
    assert_eq!(
        reviewer.fails("CreateIssue", child).await,
        Reason::ActionNotPermitted
    );
    let urgent =
        json!({"title": "t", "parent_id": reviewer.issue, "priority": "PRIORITY_CRITICAL"});
    assert_eq!(
        reviewer.ok("CreateIssue", urgent).await["issue"]["priority"],
        "PRIORITY_MEDIUM"
    );
}
