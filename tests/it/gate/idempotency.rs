//! A step with an outside effect proceeds once for each key. After that, its result is replayed.

use futures_util::future::join_all;
use paddock_guard::WITHHELD;
use paddock_trust::Reason;
use serde_json::json;

use super::{
    begin, cancel_and_retry, count, decide, finish, perform, ruling_on, said, set_up, step, wait,
    with,
};
use crate::rig::{Paddock, Repo, Text};

#[tokio::test]
async fn an_outside_effect_is_granted_once_for_each_key() {
    let (fixture, run) = set_up(json!({})).await;
    let kind = json!({"kind": "RUN_KIND_WATCHDOG"});
    let watchdog = fixture.run_of("w", &run.issue, kind).await;
    let callers = [&run, &watchdog];
    let post = with(step("post", json!({"to": "a", "text": "hi"})), "key", "k");
    let answers = join_all((0..64).map(|i| begin(callers[i % 2], post.clone()))).await;
    assert_eq!(count(&answers, "proceed"), 1);
    assert_eq!(count(&answers, "deny step_in_progress"), 63);

    let winner = answers
        .iter()
        .position(|answer| said(answer) == "proceed")
        .unwrap();
    let result = json!({"result": "id 7"});
    finish(callers[winner % 2], &answers[winner], result).await;
    fixture.cancel(&run).await;

    // A later run on the issue spells the same arguments in another way.
    let later = fixture.run_of("a", &run.issue, json!({})).await;
    let respelt = with(post.clone(), "arguments", r#"{ "text": "hi", "to": "a" }"#);
    let replayed = begin(&later, respelt).await;
    assert_eq!(said(&replayed), "replay");
    assert_eq!(replayed["replay"]["result"]["text"], "id 7");
    let different = with(step("post", json!({"to": "b"})), "key", "k");
    let reason = later.fails("BeginStep", json!({"step": different})).await;
    assert_eq!(reason, Reason::StepKeyReused);

    let elsewhere = fixture.run_on_new_issue("a", json!({})).await;
    assert_eq!(ruling_on(&elsewhere, post).await, "proceed");
}

#[tokio::test]
async fn other_tools_are_never_replayed_and_a_lost_reply_reserves_nothing_twice() {
    let (fixture, run) = set_up(json!({})).await;
    for _ in 0..2 {
        let look = with(step("look", json!({})), "key", "k");
        perform(&run, look, json!({"result": "kept nowhere"})).await;
    }

    let request = json!({"request_id": "r", "step": step("post", json!({}))});
    let answers = join_all((0..8).map(|_| run.ok("BeginStep", request.clone()))).await;
    for answer in &answers {
        assert_eq!(said(answer), "proceed");
        assert_eq!(answer["step_id"], answers[0]["step_id"]);
    }
    let different = json!({"request_id": "r", "step": step("look", json!({}))});
    assert_eq!(
        run.fails("BeginStep", different).await,
        Reason::RequestIdReused
    );
    finish(&run, &answers[0], json!({})).await;
    assert_eq!(said(&run.ok("BeginStep", request).await), "replay");
    let accounts = fixture.cli.json(&["budget", "list", "--run", &run.id]);
    assert_eq!(accounts[0]["spent"]["steps"], 3);
}

#[tokio::test]
async fn an_outcome_lost_in_a_crash_is_unknown_until_a_person_settles_it() {
    let (fixture, run) = set_up(json!({})).await;
    let cli = &fixture.cli;
    let sent = step("post", json!({"to": "a"}));
    let unsent = step("post", json!({"to": "b"}));
    let sent_id = begin(&run, sent.clone()).await["step_id"].text();
    let unsent_id = begin(&run, unsent.clone()).await["step_id"].text();
    for finding in ["--happened", "--did-not-happen"] {
        let too_early = cli.run(&["step", "settle", &sent_id, finding]);
        too_early.exits(3).says("still running");
    }

    let retry = cancel_and_retry(&fixture, &run).await;
    for post in [sent.clone(), with(sent.clone(), "repeat", true)] {
        assert_eq!(ruling_on(&retry, post).await, "deny step_outcome_unknown");
    }
    let report = json!({"step_id": sent_id, "state": "STEP_STATE_FAILED"});
    assert_eq!(retry.fails("FinishStep", report).await, Reason::NotFound);

    cli.json(&["step", "settle", &sent_id, "--happened", "--result=it went"]);
    cli.json(&["step", "settle", &unsent_id, "--did-not-happen"]);
    let settled_again = cli.run(&["step", "settle", &sent_id, "--did-not-happen"]);
    settled_again.exits(3).says("illegal_transition");
    let replayed = begin(&retry, sent).await;
    assert_eq!(replayed["replay"]["result"]["text"], "it went");
    assert_eq!(ruling_on(&retry, unsent).await, "proceed");

    let explanation = cli.run(&["explain", &run.id]).exits(0).stdout;
    for finding in ["said that it happened", "said that it did not happen"] {
        assert!(explanation.contains(finding), "{explanation}");
    }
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
    let (fixture, run) = set_up(json!({})).await;
    let again = with(step("post", json!({})), "repeat", true);
    perform(&run, again.clone(), json!({})).await;
    let held = begin(&run, again.clone()).await;
    assert_eq!(said(&held), "confirm repeat");

    // Even an approval for the rest of the run covers only one repeat.
    let rest_of_run = json!({"for_rest_of_run": true});
    decide(&fixture.admin, "AcceptCard", &held, rest_of_run).await;
    finish(&run, &wait(&run, again.clone()).await, json!({})).await;
    assert_eq!(ruling_on(&run, again).await, "confirm repeat");
}

#[tokio::test]
async fn a_replay_keeps_its_stamp_and_is_capped() {
    let (fixture, tainted) = set_up(json!({"tainted": true})).await;
    let post = step("post", json!({}));
    let held = begin(&tainted, post.clone()).await;
    decide(&fixture.admin, "AcceptCard", &held, json!({})).await;
    let approved = wait(&tainted, post.clone()).await;
    finish(&tainted, &approved, json!({"result": "é".repeat(40_000)})).await;

    let for_author = begin(&tainted, post.clone()).await["replay"].take();
    assert_eq!(for_author["result"]["text"].text().len(), 64 << 10);
    assert_eq!(for_author["truncated"], true);

    fixture.cancel(&tainted).await;
    let standard = fixture.run_of("a", &tainted.issue, json!({})).await;
    let for_standard = begin(&standard, post).await["replay"].take();
    assert_eq!(for_standard["result"]["text"], WITHHELD);
}
