//! Whatever fails, the work goes on or reaches a person.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

#[tokio::test]
async fn every_ending_frees_the_issue_and_a_run_that_lost_it_cannot_write() {
    let farm = Farm::new().await;
    for ending in ["cancelled", "crashed", "vanished"] {
        let issue = farm.task(&farm.lead).await;
        let old = farm.next().await;
        match ending {
            "cancelled" => {
                farm.admin.ok("CancelRun", json!({"run_id": old.id})).await;
                assert_eq!(farm.state(&issue).await, "blocked: run_cancelled");
                farm.admin.ok("WakeIssue", json!({"issue_id": issue})).await;
            }
            "crashed" => drop(farm.exit(&old, 1).await),
            _ => farm.pass(601).await,
        }
        farm.pass(5).await;
        let new = farm.next().await;
        assert_eq!(new.claimed["issue"]["fence"], 2, "{ending}");
        assert_eq!(
            old.fails("AddComment", json!({"issue_id": issue, "body": "late"}))
                .await,
            Reason::RunEnded
        );
        new.ok("FinishIssue", json!({"issue_id": issue})).await;
        farm.exit(&new, 0).await;
    }
}

#[tokio::test]
async fn retries_back_off_keep_the_boundary_and_end_with_a_person() {
    let farm = Farm::new().await;
    let (parent, mut run) = farm.delegated().await;
    // Not even this lets a retry out.
    farm.admin
        .ok(
            "SetIssuePolicy",
            json!({"issue_id": run.issue, "policy": {}}),
        )
        .await;
    for (attempt, wait) in [(2, 5), (3, 20)] {
        farm.exit(&run, 1).await;
        farm.pass(wait - 4).await;
        assert!(farm.dispatch().await.is_empty());
        farm.pass(4).await;
        let earlier = std::mem::replace(&mut run, farm.next().await);
        let record = &run.claimed["run"];
        assert_eq!(
            (&record["attempt"], &record["retry_of_run_id"]),
            (&json!(attempt), &json!(earlier.id))
        );
        assert_eq!(
            (&record["preset"], woken_for(&run)),
            (
                &json!("PRESET_LOW_TRUST_REVIEW"),
                vec!["issue_assigned".into()]
            )
        );
    }
    farm.exit(&run, 1).await;
    assert_eq!(farm.state(&run.issue).await, "blocked: run_failed");
    let operator = farm.admin.ok("GetCaller", json!({})).await["identity"]["id"].take();
    let waiting = farm
        .admin
        .list("ListSituations", json!({"for_people": true}))
        .await
        .unwrap();
    assert_eq!(
        (
            waiting.len(),
            &waiting[0]["issue"]["handoff"]["owner"]["person_id"]
        ),
        (1, &operator)
    );
    assert_eq!(farm.next().await.issue, parent);
}

#[tokio::test]
async fn stranded_work_gets_one_recovery_under_the_same_boundary_and_then_a_person() {
    let farm = Farm::new().await;
    let (_, run) = farm.delegated().await;
    farm.admin
        .ok(
            "SetIssuePolicy",
            json!({"issue_id": run.issue, "policy": {}}),
        )
        .await;
    run.ok(
        "AddComment",
        json!({"issue_id": run.issue, "body": "Working on it."}),
    )
    .await;
    assert_eq!(farm.exit(&run, 0).await["verdict"], "VERDICT_INCONCLUSIVE");
    farm.pass(0).await;
    let again = farm.next().await;
    assert_eq!(
        (woken_for(&again), &again.claimed["run"]["preset"]),
        (
            vec!["issue_assignment_recovery".into()],
            &json!("PRESET_LOW_TRUST_REVIEW")
        )
    );
    again
        .ok(
            "AddComment",
            json!({"issue_id": run.issue, "body": "Still working."}),
        )
        .await;
    farm.exit(&again, 0).await;
    farm.pass(0).await;
    assert_eq!(farm.state(&run.issue).await, "blocked: stranded");
    assert_eq!(
        reasons(&farm.wakes(&run.issue).await),
        [
            "issue_assigned",
            "issue_assignment_recovery",
            "issue_unblock_requested"
        ]
    );
}

#[tokio::test]
async fn two_agents_that_keep_waking_each_other_cool_down_and_reach_a_person() {
    let farm = Farm::new().await;
    let parent = farm.task(&farm.lead).await;
    let child = farm
        .issue(json!({"parent_id": parent, "assignee_agent_id": farm.reviewer}))
        .await;
    let play = async |seconds| {
        farm.pass(seconds).await;
        let runs = farm.dispatch().await;
        for run in &runs {
            let other = if run.issue == parent { &child } else { &parent };
            run.ok(
                "AddComment",
                json!({"issue_id": other, "body": "Any news?"}),
            )
            .await;
            farm.exit(run, 0).await;
        }
        runs.len()
    };
    let mut counts = Vec::new();
    for seconds in [0, 0, 0, 0, 30, 60, 120, 500, 500] {
        counts.push(play(seconds).await);
    }
    assert_eq!(counts, [2, 2, 2, 0, 2, 2, 2, 0, 0]);
    assert_eq!(
        [farm.state(&parent).await, farm.state(&child).await],
        ["blocked: no_progress"; 2]
    );
    farm.say(&parent).await;
    assert_eq!(farm.next().await.issue, parent);
}

#[tokio::test]
async fn work_that_nothing_claims_or_no_budget_allows_reaches_a_person() {
    let farm = Farm::new().await;
    let unclaimed = farm.task(&farm.agent("idle").await).await;
    farm.admin.ok("SetBudgets", json!({"budgets": [{"payer": {"level": "LEVEL_AGENT", "id": farm.lead}, "lifetime": {"time_millis": 0}}]})).await;
    let poor = farm.task(&farm.lead).await;
    farm.stays_quiet().await;
    assert_eq!(
        [farm.state(&unclaimed).await, farm.state(&poor).await],
        ["todo", "blocked: budget"]
    );
    farm.pass(3_600).await;
    assert_eq!(farm.state(&unclaimed).await, "blocked: unclaimed");
}

#[tokio::test]
async fn cancelling_an_issue_stops_its_run() {
    let farm = Farm::new().await;
    let (parent, run) = farm.delegated().await;
    farm.admin
        .ok("MoveIssue", moving(&run.issue, "cancelled"))
        .await;
    farm.pass(0).await;
    assert_eq!(run.fails("GetCaller", json!({})).await, Reason::RunEnded);
    assert_eq!(
        farm.comments(&parent).await,
        [format!("The contained issue {} is cancelled.", run.issue)]
    );
}

#[tokio::test]
async fn an_issue_that_waited_only_for_a_quiet_card_goes_on_when_that_ends() {
    let farm = Farm::new().await;
    let issue = farm.task(&farm.lead).await;
    let run = farm.next().await;
    let payload = json!({"request_confirmation": {"prompt": "Go?"}});
    let card = run
        .ok(
            "CreateCard",
            json!({"issue_id": issue, "payload": payload, "quiet": true}),
        )
        .await["card"]
        .take();
    farm.exit(&run, 0).await;
    farm.pass(60).await;
    assert!(farm.dispatch().await.is_empty());
    farm.admin
        .ok(
            "AcceptCard",
            json!({"card_id": card["id"], "target_digest": card["target_digest"]}),
        )
        .await;
    farm.pass(60).await;
    assert_eq!(farm.dispatch().await.len(), 1);
}
