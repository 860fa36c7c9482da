//! Statuses, their guards, blockers and documents.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

#[tokio::test]
async fn blocked_and_in_review_need_a_reason_that_is_more_than_prose() {
    let farm = Farm::new().await;
    let issue = farm.task(&farm.lead).await;
    let run = farm.next().await;
    for (status, needs) in [
        ("blocked", "an open blocker, a pending card, or an `owner`"),
        ("in_review", "a pending card, or a reviewer"),
    ] {
        let error = run
            .call("MoveIssue", moving(&issue, status))
            .await
            .unwrap_err();
        assert!(error.message.contains(needs), "{error}");
    }
    assert_eq!(
        run.fails("MoveIssue", stuck(&issue, " ")).await,
        Reason::InvalidArgument
    );

    let card = World::card(&run, &issue, json!({})).await;
    run.ok("MoveIssue", moving(&issue, "in_review")).await;
    farm.exit(&run, 0).await;
    farm.stays_quiet().await;
    assert_eq!(farm.state(&issue).await, "in_review");
    farm.admin
        .ok(
            "AcceptCard",
            json!({"card_id": card["id"], "target_digest": card["target_digest"]}),
        )
        .await;
    farm.pass(0).await;
    let run = farm.next().await;
    assert_eq!(woken_for(&run), ["interaction_resolved"]);

    // A reviewing agent is woken, and may finish the issue without becoming its assignee.
    run.ok(
        "MoveIssue",
        json!({"issue_id": issue, "status": "ISSUE_STATUS_IN_REVIEW", "owner": {"agent_id": farm.reviewer}}),
    )
    .await;
    farm.exit(&run, 0).await;
    let review = farm.next().await;
    assert_eq!(
        (review.claimed["run"]["agent_id"].text(), woken_for(&review)),
        (
            farm.reviewer.clone(),
            vec!["issue_unblock_requested".into()]
        )
    );
    assert_eq!(
        review.ok("FinishIssue", json!({"issue_id": issue})).await["issue"]["assignee_agent_id"],
        farm.lead
    );
}

#[tokio::test]
async fn an_issue_never_waits_for_itself_or_for_another_companys() {
    let farm = Farm::new().await;
    let [a, b, c] = [
        farm.issue(json!({})).await,
        farm.issue(json!({})).await,
        farm.issue(json!({})).await,
    ];
    let edge = |from: &str, to: &str| json!({"issue_id": from, "add_issue_ids": [to]});
    farm.admin.ok("SetBlockers", edge(&a, &b)).await;
    farm.admin.ok("SetBlockers", edge(&b, &c)).await;
    for (from, to) in [(&a, &a), (&b, &a), (&c, &a)] {
        assert_eq!(
            farm.admin.fails("SetBlockers", edge(from, to)).await,
            Reason::BlockerCycle
        );
    }
    let outsider = farm.bare.as_caller(
        &farm
            .admin
            .ok("CreateCompany", json!({"name": "other"}))
            .await["admin_token"]
            .text(),
    );
    let theirs = outsider.ok("CreateIssue", json!({"title": "t"})).await["issue"]["id"].text();
    assert_eq!(
        farm.admin.fails("SetBlockers", edge(&c, &theirs)).await,
        Reason::NotFoundOrDenied
    );

    let by_hand = farm.queue(&farm.lead, &a, json!({})).await;
    assert_eq!(
        farm.claim(&by_hand, "60s").await.err().unwrap().reason,
        Reason::IssueBlocked
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn two_replicas_cannot_close_a_cycle_between_them() {
    let world = World::shaped(crate::rig::Shape::replicated()).await;
    for _ in 0..10 {
        let a = world.issue(json!({})).await;
        let b = world.issue(json!({})).await;
        let add = async |from: &str, to: &str| {
            world
                .admin
                .call(
                    "SetBlockers",
                    json!({"issue_id": from, "add_issue_ids": [to]}),
                )
                .await
                .is_ok()
        };
        let (first, second) = tokio::join!(add(&a, &b), add(&b, &a));
        assert_ne!(first, second);
    }
}

#[tokio::test]
async fn a_cancelled_blocker_holds_and_its_dependent_is_told_once_and_then_reaches_a_person() {
    let farm = Farm::new().await;
    let waiting = farm.issue(json!({"assignee_agent_id": farm.lead})).await;
    let blocker = farm.task(&farm.agent("slow").await).await;
    farm.admin
        .ok(
            "SetBlockers",
            json!({"issue_id": waiting, "add_issue_ids": [blocker]}),
        )
        .await;
    farm.stays_quiet().await;
    farm.admin
        .ok("MoveIssue", moving(&blocker, "cancelled"))
        .await;

    let told = farm.next().await;
    assert_eq!(
        woken_for(&told),
        ["issue_assigned", "issue_unblock_requested"]
    );
    assert_eq!(
        told.claimed["wakes"][1]["outcomes"][0]["status"],
        "ISSUE_STATUS_CANCELLED"
    );
    farm.exit(&told, 0).await;
    farm.stays_quiet().await;
    assert_eq!(farm.state(&waiting).await, "blocked: blocker_stalled");

    farm.admin
        .ok(
            "SetBlockers",
            json!({"issue_id": waiting, "remove_issue_ids": [blocker]}),
        )
        .await;
    assert_eq!(woken_for(&farm.next().await), ["issue_blockers_resolved"]);
}

#[tokio::test]
async fn documents_keep_every_revision_each_with_its_writers_stamp() {
    let farm = Farm::new().await;
    let (_, reviewer) = farm.delegated().await;
    let put = |body: &str, base: u32| json!({"issue_id": reviewer.issue, "name": "plan", "body": body, "base_revision": base});
    farm.admin.ok("PutDocument", put("trusted", 0)).await;
    assert_eq!(
        reviewer.fails("PutDocument", put(MARKER, 0)).await,
        Reason::EtagMismatch
    );
    reviewer.ok("PutDocument", put(MARKER, 1)).await;
    reviewer
        .ok(
            "PutDocument",
            json!({"issue_id": reviewer.issue, "name": MARKER}),
        )
        .await;

    let lead = farm.run(&farm.lead, &farm.issue(json!({})).await).await;
    let get = async |by: &Client, revision: u32| {
        by.ok(
            "GetDocument",
            json!({"issue_id": reviewer.issue, "name": "plan", "revision": revision}),
        )
        .await["document"]["body"]
            .take()
    };
    assert_eq!(
        (
            &get(&lead, 1).await["text"],
            &get(&lead, 0).await["withheld"]
        ),
        (&json!("trusted"), &json!(true))
    );
    assert_eq!(get(&farm.admin, 0).await["text"], MARKER);
    let listed = lead
        .list("ListDocuments", json!({"issue_id": reviewer.issue}))
        .await
        .unwrap();
    assert!(
        listed.len() == 2 && !json!(listed).to_string().contains(MARKER),
        "{listed:?}"
    );
}

#[tokio::test]
async fn what_a_person_has_blocked_does_not_run_until_they_say() {
    let farm = Farm::new().await;
    let held = farm.task(&farm.lead).await;
    let waiting = farm.task(&farm.lead).await;
    let nobodys = farm.issue(json!({})).await;
    farm.say(&held).await;
    farm.admin
        .ok("MoveIssue", stuck(&held, "Wait for the lawyers."))
        .await;
    farm.admin
        .ok(
            "SetBlockers",
            json!({"issue_id": waiting, "add_issue_ids": [nobodys]}),
        )
        .await;
    farm.stays_quiet().await;
    assert_eq!(
        [farm.state(&held).await, farm.state(&waiting).await],
        ["blocked: unblock", "blocked: blocker_stalled"]
    );

    farm.admin.ok("MoveIssue", moving(&held, "todo")).await;
    assert_eq!(farm.next().await.issue, held);
    farm.admin
        .ok(
            "AssignIssue",
            json!({"issue_id": nobodys, "agent_id": farm.reviewer}),
        )
        .await;
    farm.pass(0).await;
    assert_eq!(
        (farm.state(&waiting).await, farm.next().await.issue),
        ("blocked".into(), nobodys)
    );
}

#[tokio::test]
async fn a_lead_cannot_finish_ahead_of_its_review() {
    let farm = Farm::new().await;
    let parent = farm.task(&farm.lead).await;
    let lead = farm.next().await;
    let child = delegate(&lead, &parent, &farm.reviewer).await;
    assert_eq!(
        lead.fails("FinishIssue", json!({"issue_id": parent})).await,
        Reason::IssueBlocked
    );
    assert_eq!(
        lead.fails(
            "SetBlockers",
            json!({"issue_id": child, "remove_issue_ids": [parent]})
        )
        .await,
        Reason::NotFound
    );
    lead.ok(
        "SetBlockers",
        json!({"issue_id": parent, "remove_issue_ids": [child]}),
    )
    .await;
    lead.ok("FinishIssue", json!({"issue_id": parent})).await;
}
