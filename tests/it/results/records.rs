//! A review is a record of its own, with its verdict, commits, cost and patch.

use std::fs;

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::{
    review::{APPROVE, ASK_MODEL, review, with_agent},
    rig::{Answer, Browser, Fixture, Provider, Repo, Text, Topology},
    run::agent,
};

#[test]
fn a_review_that_is_shown_again_has_its_cost_and_its_patch() {
    let usage = json!({"usage": {"input_tokens": 1000, "output_tokens": 200}});
    let provider = Provider::start(move |_| {
        Answer::plain(200, &usage).header("content-type", "application/json")
    });
    let script = format!("{ASK_MODEL}\nprintf 'fixed\\r\\n\\377' > README.md\n{APPROVE}");
    let mut paddock = with_agent(&script);
    paddock.set("OPENAI_BASE_URL", format!("{}/v1", provider.url()));
    let options = ["--json", "--no-hooks", "--patch", "out.patch"];
    let mut first = review(&paddock, &Repo::with_pull_request(), &options)
        .exits(0)
        .json();
    assert_eq!(first["cost"]["tokens"], 1200);
    assert!(first["cost"]["money_micros"].as_u64().unwrap() > 0);

    let mut again = paddock.json(&["issue", "review", &first["issue_id"].text()]);
    // The two patches are in different files, so their paths are taken out of the results.
    let home = paddock.home.path();
    let first_patch = fs::read(home.join(first["patch"].take().text())).unwrap();
    let patch_again = fs::read(home.join(again["patch"].take().text())).unwrap();
    assert_eq!(patch_again, first_patch);
    assert_eq!(again, first);
}

async fn contained_issue(fixture: &Fixture) -> String {
    let policy = json!({"boundary": {"allowed_tool_classes": {"items": ["workspace"]}}});
    let fields = json!({"contain": true, "policy": policy});
    fixture.issue(fields).await
}

/// Reviews `issue` as a contained run that reports a cost and leaves a patch.
fn review_as(fixture: &Fixture, repo: &Repo, issue: &str, verdict: &str, money: u32) -> Value {
    let report = json!({
        "verdict": verdict,
        "findings": [{"severity": "high", "text": format!("found-by-{verdict}")}],
    });
    let script = format!(
        "paddock step finish $(paddock step begin think) --money {money}
         echo {verdict} > README.md
         paddock issue comment $PADDOCK_ISSUE_ID note-of-{verdict}
         echo '{report}' | paddock issue report"
    );
    let options = ["--json", "--issue", issue, "--base", "HEAD~1"];
    agent(&fixture.cli, repo, &options, &script).exits(0).json()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_review_takes_nothing_from_the_first() {
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let repo = Repo::with_pull_request();
    let issue = contained_issue(&fixture).await;
    let first = review_as(&fixture, &repo, &issue, "reject", 2);
    fixture.cli.json(&["issue", "reopen", &issue]);
    let request = json!({"issue_id": issue});
    let reopened = fixture.admin.ok("GetReview", request).await;
    assert_eq!(reopened["verdict"], "VERDICT_UNSPECIFIED");
    repo.commit([("more", "x")]);
    let second = review_as(&fixture, &repo, &issue, "approve", 3);
    let latest = fixture.cli.json(&["issue", "review", &issue]);
    assert_eq!(latest["run_id"], second["run_id"]);

    for (live, verdict, other, money) in [
        (&first, "reject", &second, 2),
        (&second, "approve", &first, 3),
    ] {
        let shown = fixture
            .cli
            .json(&["issue", "review", &issue, "--run", &live["run_id"].text()]);
        assert_eq!(shown["verdict"], verdict);
        assert_eq!(shown["commit"], live["commit"]);
        assert_eq!(shown["cost"]["money_micros"], money * 1_000_000);
        let review = &shown["review"];
        assert_eq!(review["findings"][0]["text"], format!("found-by-{verdict}"));
        assert_eq!(review["notes"], json!([format!("note-of-{verdict}")]));
        let patch = fs::read_to_string(shown["patch"].text()).unwrap();
        assert!(patch.ends_with(&format!("+{verdict}\n")));

        let path = format!("/quarantine/{}", review["artifact_id"].text());
        let page = console_page(&fixture, &path).await;
        assert!(page.contains(&format!(">{verdict}<")), "{page}");
        assert!(page.contains("<h2>Findings</h2>"), "{page}");
        assert!(page.contains(&live["commit"].text()), "{page}");
        let other_verdict = format!(">{}<", other["verdict"].text());
        assert!(!page.contains(&other_verdict), "{page}");
    }
}

async fn console_page(fixture: &Fixture, path: &str) -> String {
    let browser = Browser::sign_in(&fixture.processes[0].console, &fixture.admin).await;
    browser.page(path).await
}

#[tokio::test]
async fn a_lead_gets_a_past_reviews_verdict_and_none_of_its_words() {
    let fixture = Fixture::in_process().await;
    let (lead, reviewer) = fixture.review().await;
    let runner = fixture.service("runner");
    let result = json!({
        "run_id": reviewer.id,
        "result": {"patch_notes": {"ignored": {"names": ["canary\u{1b}"], "count": 1}}},
    });
    runner.ok("RecordResult", result.clone()).await;
    let oversized =
        json!({"run_id": reviewer.id, "result": {"patch_notes": {"failure": "x".repeat(300_000)}}});
    let reason = runner.fails("RecordResult", oversized).await;
    assert_eq!(reason, Reason::LimitExceeded);
    let report = json!({
        "issue_id": reviewer.issue,
        "verdict": "VERDICT_REJECT",
        "review": {"summary": "canary"},
    });
    reviewer.ok("FinishIssue", report).await;
    fixture.exit(&reviewer, 0).await;
    let reason = runner.fails("RecordResult", result).await;
    assert_eq!(reason, Reason::IllegalTransition);
    let reopen = json!({"issue_id": reviewer.issue});
    fixture.admin.ok("ReopenIssue", reopen).await;

    let by_run = json!({"issue_id": reviewer.issue, "run_id": reviewer.id});
    let seen = fixture.admin.ok("GetReview", by_run.clone()).await;
    let ignored = &seen["result"]["patch_notes"]["ignored"];
    assert_eq!(ignored["names"][0], r"canary\x1b");
    for request in [
        by_run,
        json!({"issue_id": reviewer.issue, "artifact_id": seen["artifact_id"]}),
    ] {
        let record = lead.ok("GetReview", request).await;
        assert_eq!(record["verdict"], "VERDICT_REJECT", "{record}");
        assert!(!record.to_string().contains("canary"), "{record}");
    }
    let request = json!({"issue_id": lead.issue, "run_id": reviewer.id});
    let through_another_issue = fixture.admin.ok("GetReview", request).await;
    assert!(!through_another_issue.to_string().contains("canary"));
}

#[tokio::test(flavor = "multi_thread")]
async fn reviews_that_an_earlier_release_stored_become_records() {
    let fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    let issue = contained_issue(&fixture).await;
    let first = review_as(&fixture, &repo, &issue, "reject", 2);
    fixture.cli.json(&["issue", "reopen", &issue]);
    let second = review_as(&fixture, &repo, &issue, "approve", 3);
    let before = fixture.cli.json(&["issue", "review", &issue]);

    // The tables as that release left them, and then the migration.
    let undo = "
        INSERT INTO reviews
            SELECT issue_id, content, artifact_id FROM review_records WHERE is_current;
        DROP TABLE review_records; DROP TABLE run_results; DELETE FROM parcels;";
    let migration = include_str!("../../../services/runs/migrations/0007_review_records.sql");
    for statement in [undo, migration].concat().split(';') {
        if !statement.trim().is_empty() {
            fixture.db.query(ServiceName::Runs, statement).await;
        }
    }

    let after = fixture.cli.json(&["issue", "review", &issue]);
    for field in ["run_id", "verdict", "findings", "review", "cost", "patch"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    assert_eq!(after["run_id"], second["run_id"]);
    let request = json!({"issue_id": issue, "run_id": first["run_id"]});
    let replaced = fixture.admin.ok("GetReview", request).await;
    assert_eq!(replaced["verdict"], "VERDICT_REJECT", "{replaced}");
    assert_ne!(replaced["artifact_id"].text(), "", "{replaced}");
}

#[tokio::test]
async fn a_persons_review_is_kept_when_the_issue_is_finished_again() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    for summary in ["first", "second"] {
        let run = fixture.run(&agent, &issue).await;
        let review =
            json!({"issue_id": issue, "verdict": "VERDICT_REJECT", "review": {"summary": summary}});
        fixture.admin.ok("FinishIssue", review).await;
        fixture.exit(&run, 0).await;
        let request = json!({"issue_id": issue});
        fixture.admin.ok("ReopenIssue", request).await;
    }
    let request = json!({"issue_id": issue});
    let ids = fixture.admin.ok("GetReview", request).await["all_review_ids"].take();
    let request = json!({"issue_id": issue, "review_id": ids[1]});
    let first = fixture.admin.ok("GetReview", request).await;
    assert_eq!(first["review"]["summary"], "first");
}
