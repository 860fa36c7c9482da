//! How a parent hears from its children, and what wakes whom.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

/// A request for `DelegateIssue` that has an idempotency key.
fn delegation(team: &Team, parent: &str, key: &str) -> Value {
    json!({"issue": {
        "title": "part",
        "parent_id": parent,
        "assignee_agent_id": team.reviewer,
        "idempotency_key": key,
    }})
}

#[tokio::test]
async fn a_lead_is_woken_once_with_every_verdict_and_none_of_the_words() {
    let team = Team::new().await;
    let parent = team.issue_for(&team.lead).await;
    let lead = team.next_run().await;
    for key in ["a", "b", "a"] {
        lead.ok("DelegateIssue", delegation(&team, &parent, key))
            .await;
    }
    team.exit(&lead, 0).await;
    assert_eq!(team.state(&parent).await, "blocked");

    let reviewers = team.dispatch().await;
    assert_eq!(reviewers.len(), 2);
    let verdicts = ["VERDICT_APPROVE", "VERDICT_REJECT"];
    for (reviewer, verdict) in reviewers.iter().zip(verdicts) {
        assert!(team.dispatch().await.is_empty());
        assert_eq!(reviewer.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
        let report = comment(&parent, MARKER);
        let refusal = reviewer.call("AddComment", report).await.unwrap_err();
        assert_eq!(refusal.reason, Reason::ParentCommentDenied);
        assert!(format!("{refusal:?}").contains("verdict"), "{refusal:?}");
        let review = json!({"summary": MARKER});
        let finish = json!({"issue_id": reviewer.issue, "verdict": verdict, "review": review});
        reviewer.ok("FinishIssue", finish).await;
    }

    let lead = team.next_run().await;
    assert_eq!(woken_for(&lead), ["issue_blockers_resolved"]);
    let outcomes = lead.claimed["wakes"][0]["outcomes"].as_array().unwrap();
    let received: Vec<_> = outcomes.iter().map(|one| one["verdict"].text()).collect();
    assert_eq!(received, verdicts);
    assert!(!lead.claimed.to_string().contains(MARKER));
    assert!(team.comments(&parent).await.is_empty());

    // A later run gets the same child back, and does not wait for it again.
    let again = lead
        .ok("DelegateIssue", delegation(&team, &parent, "a"))
        .await;
    assert_eq!(again["issue"]["status"], "ISSUE_STATUS_DONE");
}

#[tokio::test]
async fn the_relay_says_only_that_a_child_stopped_and_only_once() {
    let team = Team::new().await;
    let (parent, child) = team.delegated_review().await;
    let block = blocked_for_a_person(&child.issue, MARKER);
    let unblock = move_to(&child.issue, "todo");
    let relay = [format!("The contained issue {} is blocked.", child.issue)];
    for _ in 0..3 {
        child.ok("MoveIssue", block.clone()).await;
        child.ok("MoveIssue", unblock.clone()).await;
    }
    child.ok("MoveIssue", block.clone()).await;
    team.exit(&child, 0).await;
    assert_eq!(team.comments(&parent).await, relay);
    assert_eq!(team.state(&parent).await, "blocked");

    let lead = team.next_run().await;
    assert_eq!(woken_for(&lead), ["issue_commented"]);
    let tree = lead.ok("ListSituations", json!({"root_id": parent})).await;
    assert!(!tree.to_string().contains(MARKER));

    // When the child stops again, the lead is woken again, but the comment is not repeated.
    lead.ok("MoveIssue", unblock).await;
    team.exit(&lead, 0).await;
    team.next_run().await.ok("MoveIssue", block).await;
    assert_eq!(woken_for(&team.next_run().await), ["issue_commented"]);
    assert_eq!(team.comments(&parent).await, relay);
}

#[tokio::test]
async fn a_standard_child_reports_by_comment_and_has_no_relay() {
    let team = Team::new().await;
    let parent = team.issue_for(&team.lead).await;
    let child = json!({"title": "part", "parent_id": parent, "assignee_agent_id": team.reviewer});
    let request = json!({"issue": child, "standard": true});
    team.admin.ok("DelegateIssue", request).await;

    let helper = team.next_run().await;
    let block = blocked_for_a_person(&helper.issue, "help");
    helper.ok("MoveIssue", block).await;
    assert!(team.comments(&parent).await.is_empty());
    helper.ok("AddComment", comment(&parent, "Half way.")).await;
    let lead = team.next_run().await;
    assert_eq!(woken_for(&lead), ["issue_assigned", "issue_commented"]);
}

#[tokio::test]
async fn wakes_merge_into_a_queued_run_and_never_into_one_that_has_started() {
    let team = Team::new().await;
    let issue = team.issue_for(&team.lead).await;
    team.comment_on(&issue).await;
    let first = team.next_run().await;
    assert_eq!(woken_for(&first), ["issue_assigned", "issue_commented"]);
    team.comment_on(&issue).await;
    team.comment_on(&issue).await;
    assert!(team.dispatch().await.is_empty());
    team.exit(&first, 0).await;
    assert_eq!(
        woken_for(&team.next_run().await),
        ["issue_commented", "issue_commented"]
    );
}

/// The warnings that the admin gets for creating an issue with these fields, as JSON text.
async fn warnings_for(team: &Team, assignee: &str, mut fields: Value) -> String {
    fields["title"] = "t".into();
    fields["assignee_agent_id"] = assignee.into();
    team.admin.ok("CreateIssue", fields).await["warnings"].to_string()
}

#[tokio::test]
async fn an_issue_that_its_agent_cannot_work_on_or_report_from_is_warned_of() {
    let team = Team::new().await;
    let asks_for_a_report = "Post your findings on the parent issue.";
    let contained = json!({"contain": true, "description": asks_for_a_report});
    let warnings = warnings_for(&team, &team.reviewer, contained).await;
    assert!(warnings.contains("finish its own issue with a verdict"));
    let standard = json!({"description": asks_for_a_report});
    assert_eq!(warnings_for(&team, &team.reviewer, standard).await, "[]");
    let no_report = json!({"contain": true, "description": "Review it."});
    assert_eq!(warnings_for(&team, &team.reviewer, no_report).await, "[]");

    let without_command = team.agent("bare").await;
    let warnings = warnings_for(&team, &without_command, json!({})).await;
    assert!(warnings.contains("nothing will start it"));

    let coder = json!({"name": "coder", "client": "codex"});
    let coder = team.declare("agents", coder).await;
    let warnings = warnings_for(&team, &coder, json!({"contain": true})).await;
    assert!(warnings.contains("list `workspace`"));
}

#[tokio::test]
async fn an_untrusted_caller_chooses_neither_its_checkout_nor_a_higher_priority() {
    let team = Team::new().await;
    let (_, reviewer) = team.delegated_review().await;
    let own = &reviewer.issue;
    let on_branch = json!({"title": "t", "parent_id": own, "workspace": {"ref": "secret-branch"}});
    let reason = reviewer.fails("CreateIssue", on_branch).await;
    assert_eq!(reason, Reason::ActionNotPermitted);

    let urgent = json!({"title": "t", "parent_id": own, "priority": "PRIORITY_CRITICAL"});
    let created = reviewer.ok("CreateIssue", urgent).await;
    assert_eq!(created["issue"]["priority"], "PRIORITY_MEDIUM");
}
