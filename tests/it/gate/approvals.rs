//! An approval covers one exact action, once. Silence is a no.

use futures_util::future::join_all;
use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::json;

use super::{begin, count, decide, finish, said, stage, step, wait, with};
use crate::rig::{Text, eventually};

#[tokio::test]
async fn an_approval_covers_one_exact_action_once() {
    let (world, run) = stage(json!({})).await;
    let wipe = |to| step("wipe", json!({"to": to}));
    let held = join_all((0..16).map(|_| begin(&run, wipe("a")))).await;
    assert!(held.iter().all(
        |answer| said(answer) == "confirm high_risk" && answer["card_id"] == held[0]["card_id"]
    ));
    let card = world
        .admin
        .ok("GetCard", json!({"card_id": held[0]["card_id"]}))
        .await["card"]
        .take();
    assert_eq!(
        card["payload"]["request_confirmation"]["target"],
        r#"{"to":"a"}"#
    );
    assert_eq!(
        run.fails("AcceptCard", crate::cards::answer(&card)).await,
        Reason::CardAudienceMismatch
    );

    decide(&world.admin, "AcceptCard", &held[0], json!({})).await;
    eventually("the yes arrives", async || {
        run.list("ListSteps", json!({"state": "STEP_STATE_APPROVED"}))
            .await
            .unwrap()
            .pop()
    })
    .await;
    let other_run = world
        .run_with(
            &world.agent("a").await,
            &run.issue,
            json!({"kind": "RUN_KIND_WATCHDOG"}),
        )
        .await;
    for (api, other) in [
        (&run, wipe("b")),
        (&run, with(wipe("a"), "place", json!({"cwd": "/"}))),
        (&other_run, wipe("a")),
    ] {
        assert_eq!(said(&begin(api, other).await), "confirm high_risk");
    }
    let answers = join_all((0..64).map(|_| begin(&run, wipe("a")))).await;
    assert_eq!(
        (
            count(&answers, "proceed"),
            count(&answers, "confirm high_risk")
        ),
        (1, 63)
    );
}

#[tokio::test]
async fn each_answer_reaches_only_its_own_step_and_a_no_stands() {
    let (world, run) = stage(json!({})).await;
    let [a, b] = ["a", "b"].map(|to| step("mail", json!({"to": to})));
    let held_a = begin(&run, a.clone()).await;
    let held_b = begin(&run, b.clone()).await;
    assert_eq!(
        world.cli.json(&["card", "list"]).as_array().unwrap().len(),
        2
    );
    let person = async {
        decide(&world.admin, "AcceptCard", &held_b, json!({})).await;
        decide(&world.admin, "RejectCard", &held_a, json!({})).await;
    };
    let (answer_a, answer_b, ()) = tokio::join!(wait(&run, a.clone()), wait(&run, b), person);
    assert_eq!(
        [
            said(&answer_a),
            said(&answer_b),
            said(&begin(&run, a).await)
        ],
        [
            "deny approval_rejected",
            "proceed",
            "deny approval_rejected"
        ]
    );
    assert_eq!(answer_a["step_id"], held_a["step_id"]);
}

#[tokio::test]
async fn a_step_can_be_allowed_for_the_rest_of_its_run() {
    let (world, run) = stage(json!({})).await;
    let wipe = step("wipe", json!({"to": "a"}));
    world.cli.json(&[
        "card",
        "accept",
        &begin(&run, wipe.clone()).await["card_id"].text(),
        "--rest-of-run",
    ]);
    for _ in 0..3 {
        finish(&run, &wait(&run, wipe.clone()).await, json!({})).await;
    }
    assert_eq!(
        said(&begin(&run, step("wipe", json!({"to": "b"}))).await),
        "confirm high_risk"
    );
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    let retry = world
        .run_with(
            &world.agent("a").await,
            &run.issue,
            json!({"retry_of_run_id": run.id}),
        )
        .await;
    assert_eq!(said(&begin(&retry, wipe).await), "confirm high_risk");
}

#[tokio::test]
async fn silence_is_a_no_and_so_is_the_end_of_the_run() {
    let (world, run) = stage(json!({})).await;
    let mail = step("mail", json!({}));
    let held = begin(&run, mail.clone()).await;
    assert_eq!(
        said(
            &run.ok("BeginStep", json!({"step": mail, "wait": "0.2s"}))
                .await
        ),
        "confirm high_risk"
    );
    // Fifteen minutes pass.
    world
        .db
        .query(
            ServiceName::Interactions,
            "UPDATE cards SET expires_at = expires_at - 900000000",
        )
        .await;
    assert_eq!(
        said(&wait(&run, mail.clone()).await),
        "deny approval_expired"
    );
    world
        .cli
        .run(&["card", "accept", &held["card_id"].text()])
        .exits(3)
        .says("already expired");

    let again = begin(&run, mail.clone()).await["card_id"].text();
    let waiting = run.call("BeginStep", json!({"step": mail, "wait": "25s"}));
    assert!(
        tokio::join!(
            waiting,
            world.admin.ok("CancelRun", json!({"run_id": run.id}))
        )
        .0
        .is_err()
    );
    assert_eq!(
        world.cli.json(&["card", "show", &again])["expiry"],
        "run_ended"
    );
}

#[tokio::test]
async fn an_unreachable_decider_or_one_who_has_lost_the_right_is_a_no() {
    let (mut world, run) = stage(json!({})).await;
    let pat = world.person("pat", "ROLE_APPROVER").await;
    let mail = step("mail", json!({}));
    let held = begin(&run, mail.clone()).await;
    // Runs is down while the answer is given and its giver demoted.
    (6..8).for_each(|runs| world.kill(runs));
    decide(&pat, "AcceptCard", &held, json!({})).await;
    world.person("pat", "ROLE_VIEWER").await;
    (6..8).for_each(|runs| world.revive(runs));
    let answer = eventually("runs is back", async || {
        run.call("BeginStep", json!({"step": mail, "wait": "25s"}))
            .await
            .ok()
    })
    .await;
    assert_eq!(said(&answer), "deny approval_expired");

    (4..6).for_each(|interactions| world.kill(interactions));
    assert_eq!(
        run.fails("BeginStep", json!({"step": mail})).await,
        Reason::Unavailable
    );
    (4..6).for_each(|interactions| world.revive(interactions));
    let held = eventually("interactions is back", async || {
        run.call("BeginStep", json!({"step": mail})).await.ok()
    })
    .await;
    assert_eq!(
        world.cli.json(&["card", "show", &held["card_id"].text()])["state"],
        "pending"
    );
}
