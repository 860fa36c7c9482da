//! Statuses, their guards, blockers and documents.

use paddock_trust::Reason;
use serde_json::json;

use super::*;
use crate::rig::Topology;

#[tokio::test]
async fn blocked_and_in_review_need_a_reason_that_is_more_than_prose() {
    let team = Team::new().await;
    let issue = team.issue_for(&team.lead).await;
    let run = team.next_run().await;
    let requirements = [
        ("blocked", "an open blocker, a pending card, or an `owner`"),
        ("in_review", "a pending card, or a reviewer"),
    ];
    for (status, needs) in requirements {
        let error = run
            .call("MoveIssue", move_to(&issue, status))
            .await
            .unwrap_err();
        assert!(error.message.contains(needs), "{error}");
    }
    let no_action = blocked_for_a_person(&issue, " ");
    assert_eq!(
        run.fails("MoveIssue", no_action).await,
        Reason::InvalidArgument
    );

    let card = Fixture::card(&run, &issue, json!({})).await;
    run.ok("MoveIssue", move_to(&issue, "in_review")).await;
    team.exit(&run, 0).await;
    team.assert_nothing_starts().await;
    assert_eq!(team.state(&issue).await, "in_review");
    team.accept(&card).await;
    team.advance_clock(0).await;
    let run = team.next_run().await;
    assert_eq!(woken_for(&run), ["interaction_resolved"]);

    // A reviewing agent is woken, and may finish the issue without becoming its assignee.
    let mut ask_for_review = move_to(&issue, "in_review");
    ask_for_review["owner"] = json!({"agent_id": team.reviewer});
    run.ok("MoveIssue", ask_for_review).await;
    team.exit(&run, 0).await;
    let review = team.next_run().await;
    assert_eq!(review.issue, issue);
    assert_eq!(review.claimed["run"]["agent_id"], team.reviewer);
    assert_eq!(woken_for(&review), ["issue_unblock_requested"]);
    assert_eq!(finish_issue(&review).await["assignee_agent_id"], team.lead);
}

#[tokio::test]
async fn an_issue_never_waits_for_itself_or_for_another_companys() {
    let team = Team::new().await;
    let admin = &team.admin;
    let a = team.issue(json!({})).await;
    let b = team.issue(json!({})).await;
    let c = team.issue(json!({})).await;
    admin.ok("SetBlockers", add_blocker(&a, &b)).await;
    admin.ok("SetBlockers", add_blocker(&b, &c)).await;
    for issue in [&a, &b, &c] {
        let reason = admin.fails("SetBlockers", add_blocker(issue, &a)).await;
        assert_eq!(reason, Reason::BlockerCycle);
    }

    let outsider = team.company("other").await.admin;
    let theirs = outsider.ok("CreateIssue", json!({"title": "t"})).await["issue"]["id"].text();
    let reason = admin.fails("SetBlockers", add_blocker(&c, &theirs)).await;
    assert_eq!(reason, Reason::NotFoundOrDenied);

    let by_hand = team.queue(&team.lead, &a, json!({})).await;
    let refusal = team.claim(&by_hand, "60s").await.err().unwrap();
    assert_eq!(refusal.reason, Reason::IssueBlocked);
}

#[tokio::test(flavor = "multi_thread")]
async fn two_replicas_cannot_close_a_cycle_between_them() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    for _ in 0..10 {
        let a = fixture.issue(json!({})).await;
        let b = fixture.issue(json!({})).await;
        let (first, second) = tokio::join!(
            fixture.admin.call("SetBlockers", add_blocker(&a, &b)),
            fixture.admin.call("SetBlockers", add_blocker(&b, &a)),
        );
        assert_ne!(first.is_ok(), second.is_ok());
    }
}

#[tokio::test]
async fn a_cancelled_blocker_holds_and_its_dependent_is_told_once_and_then_reaches_a_person() {
    let team = Team::new().await;
    let admin = &team.admin;
    let waiting = team.issue_for(&team.lead).await;
    let blocker = team.issue_for(&team.agent("slow").await).await;
    admin
        .ok("SetBlockers", add_blocker(&waiting, &blocker))
        .await;
    team.assert_nothing_starts().await;
    admin.ok("MoveIssue", move_to(&blocker, "cancelled")).await;

    let run = team.next_run().await;
    assert_eq!(
        woken_for(&run),
        ["issue_assigned", "issue_unblock_requested"]
    );
    let outcome = &run.claimed["wakes"][1]["outcomes"][0];
    assert_eq!(outcome["status"], "ISSUE_STATUS_CANCELLED");
    team.exit(&run, 0).await;
    team.assert_nothing_starts().await;
    assert_eq!(team.state(&waiting).await, "blocked: blocker_stalled");

    admin
        .ok("SetBlockers", remove_blocker(&waiting, &blocker))
        .await;
    assert_eq!(
        woken_for(&team.next_run().await),
        ["issue_blockers_resolved"]
    );
}

/// A request for `PutDocument`.
fn new_plan(issue: &str, body: &str, base_revision: u32) -> Value {
    json!({"issue_id": issue, "name": "plan", "body": body, "base_revision": base_revision})
}

/// Revision 0 is the latest.
async fn read_plan(reader: &Client, issue: &str, revision: u32) -> Value {
    let request = json!({"issue_id": issue, "name": "plan", "revision": revision});
    reader.ok("GetDocument", request).await["document"]["body"].take()
}

#[tokio::test]
async fn documents_keep_every_revision_each_with_its_writers_stamp() {
    let team = Team::new().await;
    let admin = &team.admin;
    let (_, reviewer) = team.delegated_review().await;
    let issue = &reviewer.issue;
    admin.ok("PutDocument", new_plan(issue, "trusted", 0)).await;
    let stale = new_plan(issue, MARKER, 0);
    assert_eq!(
        reviewer.fails("PutDocument", stale).await,
        Reason::EtagMismatch
    );
    reviewer.ok("PutDocument", new_plan(issue, MARKER, 1)).await;
    let marked_name = json!({"issue_id": issue, "name": MARKER});
    reviewer.ok("PutDocument", marked_name).await;

    let lead = team.run(&team.lead, &team.issue(json!({})).await).await;
    assert_eq!(read_plan(&lead, issue, 1).await["text"], "trusted");
    assert_eq!(read_plan(&lead, issue, 0).await["withheld"], true);
    assert_eq!(read_plan(admin, issue, 0).await["text"], MARKER);
    let listed = lead
        .list("ListDocuments", json!({"issue_id": issue}))
        .await
        .unwrap();
    assert_eq!(listed.len(), 2);
    assert!(!json!(listed).to_string().contains(MARKER), "{listed:?}");
}

#[tokio::test]
async fn what_a_person_has_blocked_does_not_run_until_they_say() {
    let team = Team::new().await;
    let admin = &team.admin;
    let held = team.issue_for(&team.lead).await;
    let waiting = team.issue_for(&team.lead).await;
    let unassigned = team.issue(json!({})).await;
    team.comment_on(&held).await;
    let hold = blocked_for_a_person(&held, "Wait for the lawyers.");
    admin.ok("MoveIssue", hold).await;
    admin
        .ok("SetBlockers", add_blocker(&waiting, &unassigned))
        .await;
    team.assert_nothing_starts().await;
    assert_eq!(team.state(&held).await, "blocked: unblock");
    assert_eq!(team.state(&waiting).await, "blocked: blocker_stalled");

    admin.ok("MoveIssue", move_to(&held, "todo")).await;
    assert_eq!(team.next_run().await.issue, held);

    let assign = json!({"issue_id": unassigned, "agent_id": team.reviewer});
    admin.ok("AssignIssue", assign).await;
    team.advance_clock(0).await;
    assert_eq!(team.state(&waiting).await, "blocked");
    assert_eq!(team.next_run().await.issue, unassigned);
}

#[tokio::test]
async fn a_lead_cannot_finish_ahead_of_its_review() {
    let team = Team::new().await;
    let parent = team.issue_for(&team.lead).await;
    let lead = team.next_run().await;
    let child = delegate(&lead, &parent, &team.reviewer).await;
    let reason = lead.fails("FinishIssue", json!({"issue_id": parent})).await;
    assert_eq!(reason, Reason::IssueBlocked);

    let backwards = remove_blocker(&child, &parent);
    assert_eq!(lead.fails("SetBlockers", backwards).await, Reason::NotFound);
    lead.ok("SetBlockers", remove_blocker(&parent, &child))
        .await;
    finish_issue(&lead).await;
}
