//! An approval covers one exact action, once. Silence is a no.

use futures_util::future::join_all;
use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{
    begin, cancel_and_retry, count, decide, finish, ruling_on, said, set_up, step, wait, with,
};
use crate::rig::{Text, eventually, wait_until};

/// A step that needs approval, because its tool is of high risk.
fn wipe(target: &str) -> Value {
    step("wipe", json!({"to": target}))
}

#[tokio::test]
async fn an_approval_covers_one_exact_action_once() {
    let (fixture, run) = set_up(json!({})).await;
    let held = join_all((0..16).map(|_| begin(&run, wipe("a")))).await;
    for answer in &held {
        assert_eq!(said(answer), "confirm high_risk");
        assert_eq!(answer["card_id"], held[0]["card_id"]);
    }
    let request = json!({"card_id": held[0]["card_id"]});
    let card = fixture.admin.ok("GetCard", request).await["card"].take();
    let target = &card["payload"]["request_confirmation"]["target"];
    assert_eq!(target, r#"{"to":"a"}"#);
    let by_the_run = run.fails("AcceptCard", crate::cards::answer(&card)).await;
    assert_eq!(by_the_run, Reason::CardAudienceMismatch);

    decide(&fixture.admin, "AcceptCard", &held[0], json!({})).await;
    wait_until("the approval reaches the gate", async || {
        let approved = json!({"state": "STEP_STATE_APPROVED"});
        !run.list("ListSteps", approved).await.unwrap().is_empty()
    })
    .await;
    let watchdog = json!({"kind": "RUN_KIND_WATCHDOG"});
    let other_run = fixture.run_of("a", &run.issue, watchdog).await;
    let not_covered = [
        (&run, wipe("b")),
        (&run, with(wipe("a"), "place", json!({"cwd": "/"}))),
        (&other_run, wipe("a")),
    ];
    for (caller, step) in not_covered {
        assert_eq!(ruling_on(caller, step).await, "confirm high_risk");
    }
    let answers = join_all((0..64).map(|_| begin(&run, wipe("a")))).await;
    assert_eq!(count(&answers, "proceed"), 1);
    assert_eq!(count(&answers, "confirm high_risk"), 63);
}

#[tokio::test]
async fn each_answer_reaches_only_its_own_step_and_a_no_stands() {
    let (fixture, run) = set_up(json!({})).await;
    let [a, b] = ["a", "b"].map(|to| step("mail", json!({"to": to})));
    let held_a = begin(&run, a.clone()).await;
    let held_b = begin(&run, b.clone()).await;
    let cards = fixture.cli.json(&["card", "list"]);
    assert_eq!(cards.as_array().unwrap().len(), 2);

    let person = async {
        decide(&fixture.admin, "AcceptCard", &held_b, json!({})).await;
        decide(&fixture.admin, "RejectCard", &held_a, json!({})).await;
    };
    let (answer_a, answer_b, ()) = tokio::join!(wait(&run, a.clone()), wait(&run, b), person);
    assert_eq!(said(&answer_a), "deny approval_rejected");
    assert_eq!(answer_a["step_id"], held_a["step_id"]);
    assert_eq!(said(&answer_b), "proceed");
    assert_eq!(ruling_on(&run, a).await, "deny approval_rejected");
}

#[tokio::test]
async fn a_step_can_be_allowed_for_the_rest_of_its_run() {
    let (fixture, run) = set_up(json!({})).await;
    let card = begin(&run, wipe("a")).await["card_id"].text();
    fixture
        .cli
        .json(&["card", "accept", &card, "--rest-of-run"]);
    for _ in 0..3 {
        finish(&run, &wait(&run, wipe("a")).await, json!({})).await;
    }
    assert_eq!(ruling_on(&run, wipe("b")).await, "confirm high_risk");

    let retry = cancel_and_retry(&fixture, &run).await;
    assert_eq!(ruling_on(&retry, wipe("a")).await, "confirm high_risk");
}

#[tokio::test]
async fn silence_is_a_no_and_so_is_the_end_of_the_run() {
    let (fixture, run) = set_up(json!({})).await;
    let mail = step("mail", json!({}));
    let card = begin(&run, mail.clone()).await["card_id"].text();
    let short_wait = json!({"step": mail, "wait": "0.2s"});
    let unanswered = run.ok("BeginStep", short_wait).await;
    assert_eq!(said(&unanswered), "confirm high_risk");

    let pass_15_minutes = "UPDATE cards SET expires_at = expires_at - 900000000";
    fixture
        .db
        .query(ServiceName::Interactions, pass_15_minutes)
        .await;
    let expired = wait(&run, mail.clone()).await;
    assert_eq!(said(&expired), "deny approval_expired");
    let too_late = fixture.cli.run(&["card", "accept", &card]);
    too_late.exits(3).says("already expired");

    let card = begin(&run, mail.clone()).await["card_id"].text();
    let waiting = run.call("BeginStep", json!({"step": mail, "wait": "25s"}));
    let (waited, ()) = tokio::join!(waiting, fixture.cancel(&run));
    assert!(waited.is_err());
    let card = fixture.cli.json(&["card", "show", &card]);
    assert_eq!(card["expiry"], "run_ended");
}

#[tokio::test]
async fn an_unreachable_decider_or_one_who_has_lost_the_right_is_a_no() {
    let (mut fixture, run) = set_up(json!({})).await;
    let approver = fixture.person("pat", "ROLE_APPROVER").await;
    let mail = step("mail", json!({}));
    let held = begin(&run, mail.clone()).await;

    // Runs is down while the approver answers and is then demoted.
    fixture.kill_service(ServiceName::Runs);
    decide(&approver, "AcceptCard", &held, json!({})).await;
    fixture.person("pat", "ROLE_VIEWER").await;
    fixture.restart_service(ServiceName::Runs);
    let answer = eventually("runs is back", async || {
        let request = json!({"step": mail, "wait": "25s"});
        run.call("BeginStep", request).await.ok()
    })
    .await;
    assert_eq!(said(&answer), "deny approval_expired");

    fixture.kill_service(ServiceName::Interactions);
    let reason = run.fails("BeginStep", json!({"step": mail})).await;
    assert_eq!(reason, Reason::Unavailable);
    fixture.restart_service(ServiceName::Interactions);
    let held = eventually("interactions is back", async || {
        run.call("BeginStep", json!({"step": mail})).await.ok()
    })
    .await;
    let card = fixture.cli.json(&["card", "show", &held["card_id"].text()]);
    assert_eq!(card["state"], "pending");
}
