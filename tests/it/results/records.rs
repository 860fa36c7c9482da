//! A review is a record of its own, with its verdict, commits, cost and patch.

use std::fs;

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::{
    review::{APPROVE, ASK_MODEL, review, with_agent},
    rig::{Answer, Browser, Provider, Repo, Shape, Text, World},
    run::agent,
};

#[test]
fn a_review_that_is_shown_again_has_its_cost_and_its_patch() {
    let usage = json!({"usage": {"input_tokens": 1000, "output_tokens": 200}});
    let provider = Provider::start(move |_| {
        Answer::plain(200, &usage).header("content-type", "application/json")
    });
    let mut paddock = with_agent(&format!(
        "{ASK_MODEL}\nprintf 'fixed\\r\\n\\377' > README.md\n{APPROVE}"
    ));
    paddock.set("OPENAI_BASE_URL", format!("{}/v1", provider.url()));
    let options = ["--json", "--no-hooks", "--patch", "out.patch"];
    let mut first = review(&paddock, &Repo::with_pull_request(), &options)
        .exits(0)
        .json();
    assert_eq!(first["cost"]["tokens"], 1200);
    assert!(first["cost"]["money_micros"].as_u64() > Some(0));

    let mut again = paddock.json(&["issue", "review", &first["issue_id"].text()]);
    let read = |result: &mut Value| {
        fs::read(paddock.home.path().join(result["patch"].take().text())).unwrap()
    };
    assert_eq!(read(&mut again), read(&mut first));
    assert_eq!(again, first);
}

async fn contained_issue(world: &World) -> String {
    let policy = json!({"boundary": {"allowed_tool_classes": {"items": ["workspace"]}}});
    world
        .issue(json!({"contain": true, "policy": policy}))
        .await
}

/// Reviews `issue` as a contained run that reports a cost and leaves a patch.
fn review_as(world: &World, repo: &Repo, issue: &str, verdict: &str, money: u32) -> Value {
    let report = json!({"verdict": verdict, "findings": [{"severity": "high", "text": format!("found-by-{verdict}")}]});
    let script = format!(
        "paddock step finish $(paddock step begin think) --money {money}; echo {verdict} > README.md
         paddock issue comment $PADDOCK_ISSUE_ID note-of-{verdict}; echo '{report}' | paddock issue report"
    );
    agent(
        &world.cli,
        repo,
        &["--json", "--issue", issue, "--base", "HEAD~1"],
        &script,
    )
    .exits(0)
    .json()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_review_takes_nothing_from_the_first() {
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let repo = Repo::with_pull_request();
    let issue = contained_issue(&world).await;
    let first = review_as(&world, &repo, &issue, "reject", 2);
    world.cli.json(&["issue", "reopen", &issue]);
    assert_eq!(
        world
            .admin
            .ok("GetReview", json!({"issue_id": issue}))
            .await["verdict"],
        "VERDICT_UNSPECIFIED"
    );
    repo.commit([("more", "x")]);
    let second = review_as(&world, &repo, &issue, "approve", 3);
    assert_eq!(
        world.cli.json(&["issue", "review", &issue])["run_id"],
        second["run_id"]
    );

    for (live, verdict, other, money) in [
        (&first, "reject", &second, 2),
        (&second, "approve", &first, 3),
    ] {
        let shown = world
            .cli
            .json(&["issue", "review", &issue, "--run", &live["run_id"].text()]);
        assert_eq!(
            [&shown["verdict"], &shown["commit"]],
            [&json!(verdict), &live["commit"]]
        );
        assert_eq!(shown["cost"]["money_micros"], money * 1_000_000);
        assert_eq!(
            shown["review"]["findings"][0]["text"],
            format!("found-by-{verdict}")
        );
        assert_eq!(
            shown["review"]["notes"],
            json!([format!("note-of-{verdict}")])
        );
        assert!(
            fs::read_to_string(shown["patch"].text())
                .unwrap()
                .ends_with(&format!("+{verdict}\n"))
        );

        let page = console_page(
            &world,
            &format!("/quarantine/{}", shown["review"]["artifact_id"].text()),
        )
        .await;
        assert!(
            page.contains(&format!(">{verdict}<")) && page.contains("<h2>Findings</h2>"),
            "{page}"
        );
        assert!(page.contains(&live["commit"].text()), "{page}");
        assert!(
            !page.contains(&format!(">{}<", other["verdict"].text())),
            "{page}"
        );
    }
}

async fn console_page(world: &World, path: &str) -> String {
    Browser::sign_in(&world.processes[0].console, &world.admin)
        .await
        .page(path)
        .await
}

#[tokio::test]
async fn a_lead_gets_a_past_reviews_verdict_and_none_of_its_words() {
    let world = World::here().await;
    let (lead, reviewer) = world.review().await;
    let runner = world.service("runner");
    let result = json!({"run_id": reviewer.id, "result": {"patch_notes": {"ignored": {"names": ["canary\u{1b}"], "count": 1}}}});
    runner.ok("RecordResult", result.clone()).await;
    let oversized =
        json!({"run_id": reviewer.id, "result": {"patch_notes": {"failure": "x".repeat(300_000)}}});
    assert_eq!(
        runner.fails("RecordResult", oversized).await,
        Reason::LimitExceeded
    );
    let report = json!({"issue_id": reviewer.issue, "verdict": "VERDICT_REJECT", "review": {"summary": "canary"}});
    reviewer.ok("FinishIssue", report).await;
    world.exit(&reviewer, 0).await;
    assert_eq!(
        runner.fails("RecordResult", result).await,
        Reason::IllegalTransition
    );
    world
        .admin
        .ok("ReopenIssue", json!({"issue_id": reviewer.issue}))
        .await;

    let by_run = json!({"issue_id": reviewer.issue, "run_id": reviewer.id});
    let seen = world.admin.ok("GetReview", by_run.clone()).await;
    assert_eq!(
        seen["result"]["patch_notes"]["ignored"]["names"][0],
        r"canary\x1b"
    );
    for request in [
        by_run,
        json!({"issue_id": reviewer.issue, "artifact_id": seen["artifact_id"]}),
    ] {
        let record = lead.ok("GetReview", request).await;
        assert!(
            record["verdict"] == "VERDICT_REJECT" && !record.to_string().contains("canary"),
            "{record}"
        );
    }
    let through_another_issue = world
        .admin
        .ok(
            "GetReview",
            json!({"issue_id": lead.issue, "run_id": reviewer.id}),
        )
        .await;
    assert!(!through_another_issue.to_string().contains("canary"));
}

#[tokio::test(flavor = "multi_thread")]
async fn reviews_that_an_earlier_release_stored_become_records() {
    let world = World::new().await;
    let repo = Repo::with_pull_request();
    let issue = contained_issue(&world).await;
    let first = review_as(&world, &repo, &issue, "reject", 2);
    world.cli.json(&["issue", "reopen", &issue]);
    let second = review_as(&world, &repo, &issue, "approve", 3);
    let before = world.cli.json(&["issue", "review", &issue]);

    // The tables as that release left them, and then the migration.
    let undo = "
        INSERT INTO reviews SELECT issue_id, content, artifact_id FROM review_records WHERE is_current;
        DROP TABLE review_records; DROP TABLE run_results; DELETE FROM parcels;";
    let migration = include_str!("../../../services/runs/migrations/0007_review_records.sql");
    for statement in [undo, migration]
        .concat()
        .split(';')
        .filter(|statement| !statement.trim().is_empty())
    {
        world.db.query(ServiceName::Runs, statement).await;
    }

    let after = world.cli.json(&["issue", "review", &issue]);
    for field in ["run_id", "verdict", "findings", "review", "cost", "patch"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    assert_eq!(after["run_id"], second["run_id"]);
    let replaced = world
        .admin
        .ok(
            "GetReview",
            json!({"issue_id": issue, "run_id": first["run_id"]}),
        )
        .await;
    assert!(
        replaced["verdict"] == "VERDICT_REJECT" && replaced["artifact_id"] != "",
        "{replaced}"
    );
}

#[tokio::test]
async fn a_persons_review_is_kept_when_the_issue_is_finished_again() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({})).await;
    for summary in ["first", "second"] {
        let run = world.run(&agent, &issue).await;
        let review =
            json!({"issue_id": issue, "verdict": "VERDICT_REJECT", "review": {"summary": summary}});
        world.admin.ok("FinishIssue", review).await;
        world.exit(&run, 0).await;
        world
            .admin
            .ok("ReopenIssue", json!({"issue_id": issue}))
            .await;
    }
    let ids = world
        .admin
        .ok("GetReview", json!({"issue_id": issue}))
        .await["all_review_ids"]
        .take();
    let first = world
        .admin
        .ok("GetReview", json!({"issue_id": issue, "review_id": ids[1]}))
        .await;
    assert_eq!(first["review"]["summary"], "first");
}
