//! No repeated side effect.

use futures_util::future::join_all;
use paddock_guard::WITHHELD;
use paddock_trust::Reason;
use serde_json::json;

use super::{begin, count, decide, finish, said, stage, step, wait, with};
use crate::rig::{Paddock, Repo, Text};

#[tokio::test]
async fn an_outside_effect_is_granted_once_for_each_key() {
    let (world, run) = stage(json!({})).await;
    let watchdog = world
        .run_with(
            &world.agent("w").await,
            &run.issue,
            json!({"kind": "RUN_KIND_WATCHDOG"}),
        )
        .await;
    let post = with(step("post", json!({"to": "a", "text": "hi"})), "key", "k");
    let answers = join_all((0..64).map(|i| begin([&run, &watchdog][i % 2], post.clone()))).await;
    assert_eq!(
        (
            count(&answers, "proceed"),
            count(&answers, "deny step_in_progress")
        ),
        (1, 63)
    );

    let winner = answers
        .iter()
        .position(|answer| said(answer) == "proceed")
        .unwrap();
    finish(
        [&run, &watchdog][winner % 2],
        &answers[winner],
        json!({"result": "id 7"}),
    )
    .await;
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    let later = world.run(&world.agent("a").await, &run.issue).await;
    let replayed = begin(
        &later,
        json!({"tool": "post", "key": "k", "arguments": r#"{ "text": "hi", "to": "a" }"#}),
    )
    .await;
    assert_eq!(
        (said(&replayed), &replayed["replay"]["result"]["text"]),
        ("replay".into(), &json!("id 7"))
    );
    assert_eq!(
        later
            .fails(
                "BeginStep",
                json!({"step": with(step("post", json!({"to": "b"})), "key", "k")})
            )
            .await,
        Reason::StepKeyReused
    );

    let elsewhere = world
        .run(&world.agent("a").await, &world.issue(json!({})).await)
        .await;
    assert_eq!(said(&begin(&elsewhere, post).await), "proceed");
}

#[tokio::test]
async fn other_tools_are_never_replayed_and_a_lost_reply_reserves_nothing_twice() {
    let (world, run) = stage(json!({})).await;
    for _ in 0..2 {
        finish(
            &run,
            &begin(&run, with(step("look", json!({})), "key", "k")).await,
            json!({"result": "kept nowhere"}),
        )
        .await;
    }
    let request = json!({"request_id": "r", "step": step("post", json!({}))});
    let answers = join_all((0..8).map(|_| run.ok("BeginStep", request.clone()))).await;
    assert!(
        answers
            .iter()
            .all(|answer| said(answer) == "proceed" && answer["step_id"] == answers[0]["step_id"])
    );
    assert_eq!(
        run.fails(
            "BeginStep",
            json!({"request_id": "r", "step": step("look", json!({}))})
        )
        .await,
        Reason::RequestIdReused
    );
    finish(&run, &answers[0], json!({})).await;
    assert_eq!(said(&run.ok("BeginStep", request).await), "replay");
    assert_eq!(
        world.cli.json(&["budget", "list", "--run", &run.id])[0]["spent"]["steps"],
        3
    );
}

#[tokio::test]
async fn an_outcome_lost_in_a_crash_is_unknown_until_a_person_settles_it() {
    let (world, run) = stage(json!({})).await;
    let posts = [
        step("post", json!({"to": "a"})),
        step("post", json!({"to": "b"})),
    ];
    let ids = [
        begin(&run, posts[0].clone()).await["step_id"].text(),
        begin(&run, posts[1].clone()).await["step_id"].text(),
    ];
    for finding in ["--happened", "--did-not-happen"] {
        world
            .cli
            .run(&["step", "settle", &ids[0], finding])
            .exits(3)
            .says("still running");
    }
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;

    let retry = world
        .run_with(
            &world.agent("a").await,
            &run.issue,
            json!({"retry_of_run_id": run.id}),
        )
        .await;
    for post in [posts[0].clone(), with(posts[0].clone(), "repeat", true)] {
        assert_eq!(
            said(&begin(&retry, post).await),
            "deny step_outcome_unknown"
        );
    }
    assert_eq!(
        retry
            .fails(
                "FinishStep",
                json!({"step_id": ids[0], "state": "STEP_STATE_FAILED"})
            )
            .await,
        Reason::NotFound
    );
    world.cli.json(&[
        "step",
        "settle",
        &ids[0],
        "--happened",
        "--result",
        "it went",
    ]);
    world
        .cli
        .json(&["step", "settle", &ids[1], "--did-not-happen"]);
    world
        .cli
        .run(&["step", "settle", &ids[0], "--did-not-happen"])
        .exits(3)
        .says("illegal_transition");
    assert_eq!(
        begin(&retry, posts[0].clone()).await["replay"]["result"]["text"],
        "it went"
    );
    assert_eq!(said(&begin(&retry, posts[1].clone()).await), "proceed");
    let told = world.cli.run(&["explain", &run.id]).exits(0).stdout;
    assert!(
        told.contains("said that it happened") && told.contains("said that it did not happen"),
        "{told}"
    );
}

#[test]
fn a_program_that_is_not_there_uses_up_no_key() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let tools = "tools: [{name: post, class: workspace, action: external, risk: low}]";
    paddock
        .run(&["apply", "-f", paddock.file("tools.yaml", tools)])
        .exits(0);
    let script =
        "paddock step exec post -- no-such-program || paddock step exec post -- echo posted";
    let ran = crate::run::agent(&paddock, &repo, &[], script)
        .exits(0)
        .says("cannot find `no-such-program`");
    assert_eq!(ran.stdout, "posted\n");
}

#[tokio::test]
async fn a_person_may_approve_doing_a_step_once_more() {
    let (world, run) = stage(json!({})).await;
    let again = with(step("post", json!({})), "repeat", true);
    finish(&run, &begin(&run, again.clone()).await, json!({})).await;
    let held = begin(&run, again.clone()).await;
    assert_eq!(said(&held), "confirm repeat");
    decide(
        &world.admin,
        "AcceptCard",
        &held,
        json!({"for_rest_of_run": true}),
    )
    .await;
    finish(&run, &wait(&run, again.clone()).await, json!({})).await;
    assert_eq!(said(&begin(&run, again).await), "confirm repeat");
}

#[tokio::test]
async fn a_replay_keeps_its_stamp_and_is_capped() {
    let (world, tainted) = stage(json!({"tainted": true})).await;
    let post = step("post", json!({}));
    decide(
        &world.admin,
        "AcceptCard",
        &begin(&tainted, post.clone()).await,
        json!({}),
    )
    .await;
    finish(
        &tainted,
        &wait(&tainted, post.clone()).await,
        json!({"result": "é".repeat(40_000)}),
    )
    .await;
    let own = begin(&tainted, post.clone()).await["replay"].take();
    assert_eq!(
        (own["result"]["text"].text().len(), &own["truncated"]),
        (64 << 10, &json!(true))
    );

    world
        .admin
        .ok("CancelRun", json!({"run_id": tainted.id}))
        .await;
    let standard = world.run(&world.agent("a").await, &tainted.issue).await;
    assert_eq!(
        begin(&standard, post).await["replay"]["result"]["text"],
        WITHHELD
    );
}
