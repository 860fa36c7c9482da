//! Whatever fails, the work goes on or reaches a person.

use paddock_trust::Reason;
use serde_json::json;

use super::*;

#[tokio::test]
async fn every_ending_frees_the_issue_and_a_run_that_lost_it_cannot_write() {
    let team = Team::new().await;
    for ending in ["cancelled", "crashed", "vanished"] {
        let issue = team.issue_for(&team.lead).await;
        let old = team.next_run().await;
        match ending {
            "cancelled" => {
                team.cancel(&old).await;
                assert_eq!(team.state(&issue).await, "blocked: run_cancelled");
                team.admin.ok("WakeIssue", json!({"issue_id": issue})).await;
            }
            "crashed" => {
                team.exit(&old, 1).await;
            }
            _ => team.advance_clock(601).await,
        }
        team.advance_clock(5).await;
        let new = team.next_run().await;
        assert_eq!(new.claimed["issue"]["fence"], 2, "{ending}");
        let reason = old.fails("AddComment", comment(&issue, "late")).await;
        assert_eq!(reason, Reason::RunEnded);
        finish_issue(&new).await;
        team.exit(&new, 0).await;
    }
}

#[tokio::test]
async fn retries_back_off_keep_the_boundary_and_end_with_a_person() {
    let team = Team::new().await;
    let (parent, mut run) = team.delegated_review().await;
    // Not even this lets a retry out.
    team.lift_policy(&run.issue).await;
    for (attempt, backoff_seconds) in [(2, 5), (3, 20)] {
        team.exit(&run, 1).await;
        team.advance_clock(backoff_seconds - 4).await;
        assert!(team.dispatch().await.is_empty());
        team.advance_clock(4).await;
        let retry = team.next_run().await;
        let record = &retry.claimed["run"];
        assert_eq!(record["attempt"], attempt);
        assert_eq!(record["retry_of_run_id"], run.id);
        assert_eq!(record["preset"], "PRESET_LOW_TRUST_REVIEW");
        assert_eq!(woken_for(&retry), ["issue_assigned"]);
        run = retry;
    }
    team.exit(&run, 1).await;
    assert_eq!(team.state(&run.issue).await, "blocked: run_failed");
    let operator = team.admin.ok("GetCaller", json!({})).await["identity"]["id"].text();
    let inbox = team.inbox().await;
    assert_eq!(inbox.len(), 1);
    assert_eq!(inbox[0]["issue"]["handoff"]["owner"]["person_id"], operator);
    assert_eq!(team.next_run().await.issue, parent);
}

#[tokio::test]
async fn stranded_work_gets_one_recovery_under_the_same_boundary_and_then_a_person() {
    let team = Team::new().await;
    let (_, run) = team.delegated_review().await;
    let issue = &run.issue;
    team.lift_policy(issue).await;
    run.ok("AddComment", comment(issue, "Working on it.")).await;
    assert_eq!(team.exit(&run, 0).await["verdict"], "VERDICT_INCONCLUSIVE");
    team.advance_clock(0).await;

    let recovery = team.next_run().await;
    assert_eq!(woken_for(&recovery), ["issue_assignment_recovery"]);
    assert_eq!(recovery.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
    recovery
        .ok("AddComment", comment(issue, "Still working."))
        .await;
    team.exit(&recovery, 0).await;
    team.advance_clock(0).await;

    assert_eq!(team.state(issue).await, "blocked: stranded");
    let expected = [
        "issue_assigned",
        "issue_assignment_recovery",
        "issue_unblock_requested",
    ];
    assert_eq!(reasons(&team.wakes(issue).await), expected);
}

#[tokio::test]
async fn two_agents_that_keep_waking_each_other_cool_down_and_reach_a_person() {
    let team = Team::new().await;
    let parent = team.issue_for(&team.lead).await;
    let child = json!({"parent_id": parent, "assignee_agent_id": team.reviewer});
    let child = team.issue(child).await;
    let mut runs_in_each_round = Vec::new();
    for seconds in [0, 0, 0, 0, 30, 60, 120, 500, 500] {
        team.advance_clock(seconds).await;
        let runs = team.dispatch().await;
        for run in &runs {
            let other = if run.issue == parent { &child } else { &parent };
            run.ok("AddComment", comment(other, "Any news?")).await;
            team.exit(run, 0).await;
        }
        runs_in_each_round.push(runs.len());
    }
    assert_eq!(runs_in_each_round, [2, 2, 2, 0, 2, 2, 2, 0, 0]);
    assert_eq!(team.state(&parent).await, "blocked: no_progress");
    assert_eq!(team.state(&child).await, "blocked: no_progress");

    team.comment_on(&parent).await;
    assert_eq!(team.next_run().await.issue, parent);
}

#[tokio::test]
async fn work_that_nothing_claims_or_no_budget_allows_reaches_a_person() {
    let team = Team::new().await;
    let unclaimed = team.issue_for(&team.agent("idle").await).await;
    let payer = json!({"level": "LEVEL_AGENT", "id": team.lead});
    let no_time = json!({"budgets": [{"payer": payer, "lifetime": {"time_millis": 0}}]});
    team.admin.ok("SetBudgets", no_time).await;
    let over_budget = team.issue_for(&team.lead).await;

    team.assert_nothing_starts().await;
    assert_eq!(team.state(&unclaimed).await, "todo");
    assert_eq!(team.state(&over_budget).await, "blocked: budget");
    team.advance_clock(3_600).await;
    assert_eq!(team.state(&unclaimed).await, "blocked: unclaimed");
}

#[tokio::test]
async fn cancelling_an_issue_stops_its_run() {
    let team = Team::new().await;
    let (parent, run) = team.delegated_review().await;
    team.admin
        .ok("MoveIssue", move_to(&run.issue, "cancelled"))
        .await;
    team.advance_clock(0).await;
    assert_eq!(run.fails("GetCaller", json!({})).await, Reason::RunEnded);
    assert_eq!(
        team.comments(&parent).await,
        [format!("The contained issue {} is cancelled.", run.issue)]
    );
}

#[tokio::test]
async fn an_issue_that_waited_only_for_a_quiet_card_goes_on_when_that_ends() {
    let team = Team::new().await;
    let issue = team.issue_for(&team.lead).await;
    let run = team.next_run().await;
    let payload = json!({"request_confirmation": {"prompt": "Go?"}});
    let request = json!({"issue_id": issue, "payload": payload, "quiet": true});
    let card = run.ok("CreateCard", request).await["card"].take();
    team.exit(&run, 0).await;
    team.advance_clock(60).await;
    assert!(team.dispatch().await.is_empty());
    team.accept(&card).await;
    team.advance_clock(60).await;
    assert_eq!(team.dispatch().await.len(), 1);
}
