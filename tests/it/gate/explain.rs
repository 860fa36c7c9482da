//! Every decision can be explained, from summaries and never from payloads.

use paddock_api::ServiceName::Runs;
use serde_json::json;

use super::{perform, set_up, step, with};
use crate::{
    rig::{Collector, Fixture, Output, Paddock, Repo, Text, Topology, eventually},
    run::agent,
};

const TOOLS: &str = "
tools:
  - {name: mail, class: mail, action: external}
  - {name: search, class: workspace, action: read, cost: 3}";

/// The first attempt is refused, confirmed and then stopped by its budget.
const WORK: &str = r#"
    paddock issue get "$PADDOCK_PARENT_ISSUE_ID" || true
    paddock step exec deploy -- echo deployed || true
    paddock step exec search --args '{"q": "payload-in-arguments"}' \
        --intent 'to find callers' -- true
    paddock step exec mail --args '{"to": "payload-in-arguments"}' \
        -- sh -c 'echo payload-in-result; echo mailing >&2'
    paddock step exec model --money 0.40 -- true
    paddock step exec model --money 0.70 -- true"#;

/// Runs `WORK` until its budget stops it, and accepts its card on the way. Returns the run's id.
async fn first_attempt(cli: &Paddock, repo: &Repo) -> String {
    let running = cli
        .command(&["run", "--json", "--repo", repo.arg()])
        .args(["--tool-class", "mail", "--max-money", "1"])
        .args(["--", "sh", "-euc", WORK])
        .spawn()
        .unwrap();
    let card = eventually("a card opens", async || {
        let cards = cli.json(&["card", "list"]);
        cards[0]["id"].as_str().map(str::to_owned)
    })
    .await;
    cli.json(&["card", "accept", &card]);
    let result = Output::from(running.wait_with_output().unwrap())
        .exits(125)
        .says("paddock card accept")
        .says("mailing")
        .json();
    assert_eq!(result["stop_reason"], "cost_exceeded");
    result["run_id"].text()
}

/// Retries `first` with more money, which replays its mail. Returns the retry's id.
fn second_attempt(cli: &Paddock, repo: &Repo, first: &str) -> String {
    let options = ["--json", "--retry", first, "--max-money", "2"];
    let output = agent(cli, repo, &options, WORK)
        .exits(0)
        .says("payload-in-result");
    assert!(!output.stderr.contains("mailing"));
    output.json()["run_id"].text()
}

/// Returns the explanation of `run`, which must have all of `sentences`.
fn explain(cli: &Paddock, run: &str, sentences: &[&str]) -> String {
    let text = cli.run(&["explain", run]).exits(0).stdout;
    for sentence in sentences {
        assert!(text.contains(sentence), "{sentence:?} is not in:\n{text}");
    }
    text
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_says_why_each_thing_happened_and_what_cost_most() {
    let collector = Collector::start();
    let mut fixture = Fixture::with_topology(Topology {
        env: collector.env(),
        ..Topology::replicated()
    })
    .await;
    let cli = &fixture.cli;
    let repo = Repo::with_pull_request();
    let tools = cli.file("tools.yaml", TOOLS);
    cli.run(&["apply", "-f", tools]).exits(0);
    let first = first_attempt(cli, &repo).await;
    let second = second_attempt(cli, &repo, &first);

    let about_first = [
        "call issue.read: refused (outside_trust_boundary) by the policy of issue",
        "step 1 `deploy` (untrusted name): denied (tool_not_declared)",
        "its stated reason (untrusted): to find callers",
        "step 3 `mail`: held for a person by the rule `high_risk` (this tool is of high risk), \
         then approved by person",
        "stopped    cost_exceeded: the run's budget for money is 1.00, with 0.40 spent",
        "costliest  step 4 `model`: money 0.40",
        &format!("retried    as run {second}"),
    ];
    let about_second = [
        &format!("retried run {first}, which ended failed (cost_exceeded)"),
        "step 3 `mail`: replayed from step",
        "costliest  step 5 `model`: money 0.70",
    ];
    let mut records = explain(cli, &first, &about_first);
    records += &explain(cli, &second, &about_second);
    let as_json = cli.json(&["explain", &first]);
    assert_eq!(as_json["costliest_step_id"], as_json["steps"][3]["id"]);
    records += &as_json.to_string();
    records += &cli.run(&["audit", "export"]).exits(0).stdout;

    fixture.shut_down().await;
    let spans = collector.spans();
    let has_span_of_held_step = spans.iter().any(|(_, span)| {
        let rule = Collector::attribute(&span.attributes, "paddock.step.rule");
        let percent = Collector::attribute(&span.attributes, "paddock.budget.percent");
        rule.as_deref() == Some("high_risk") && percent.is_some()
    });
    assert!(has_span_of_held_step);
    records += &format!("{spans:?}");
    records += &fixture.logs();
    records += &String::from_utf8_lossy(&fixture.db.files().await);
    assert!(!records.contains("payload-in-"));
}

/// Ways to tamper with the audit log, each with what `audit verify` then reports.
const TAMPERING: [(&str, &str); 7] = [
    (
        "UPDATE audit SET summary = replace(summary, 'step', 'pets') WHERE sequence = 5",
        "record 5 has been changed",
    ),
    (
        "UPDATE audit SET created_at = created_at + 1 WHERE sequence = 4",
        "record 4 has been changed",
    ),
    (
        "UPDATE audit SET refused = NOT refused WHERE sequence = 4",
        "record 4 has been changed",
    ),
    (
        "UPDATE audit SET company_id = NULL WHERE sequence = 5",
        "record 5 has been changed",
    ),
    (
        "UPDATE audit SET summary = 'oops' WHERE sequence = 4",
        "record 4 has been changed",
    ),
    (
        "UPDATE audit SET link = tag WHERE sequence = 4",
        "record 4 has been changed",
    ),
    (
        "DELETE FROM audit WHERE sequence = 5",
        "record 5 is missing",
    ),
];

#[tokio::test]
async fn a_change_or_a_gap_anywhere_in_a_chain_fails_verify() {
    let (fixture, run) = set_up(json!({})).await;
    let cli = &fixture.cli;
    let db = &fixture.db;
    for key in 0..5 {
        let look = with(step("look", json!({})), "key", key.to_string());
        perform(&run, look, json!({})).await;
        // So that each keeps a row of its own.
        fixture.admin.ok("runs.ListAudit", json!({})).await;
    }
    let verify = ["audit", "verify"];
    let export = ["audit", "export"];
    let link = cli.json(&verify)["services"]["runs"]["link"].text();
    assert_eq!(link.len(), 64);
    assert!(cli.run(&export).exits(0).stdout.contains(&link));
    Paddock::new()
        .run(&verify)
        .exits(1)
        .says("has no Paddock data");

    let back_up = "CREATE TABLE kept AS SELECT * FROM audit WHERE sequence IN (4, 5)";
    db.query(Runs, back_up).await;
    for (statement, finding) in TAMPERING {
        db.query(Runs, statement).await;
        let message = format!("the audit chain of runs is broken: {finding}");
        cli.run(&verify).exits(1).says(&message);
        cli.run(&export).exits(0);

        db.query(Runs, "DELETE FROM audit WHERE sequence IN (4, 5)")
            .await;
        db.query(Runs, "INSERT INTO audit SELECT * FROM kept").await;
        cli.run(&verify).exits(0);
    }
    db.query(Runs, "DELETE FROM audit WHERE sequence > 5").await;
    cli.run(&verify).exits(1).says("record 6 is missing");
    db.query(Runs, "UPDATE chain_ends SET ends = NULL").await;
    cli.run(&verify).exits(1).says("ends");
}

fn audited_actions(paddock: &Paddock) -> Vec<String> {
    let records = paddock.json(&["audit", "list", "--service", "runs"]);
    let records = records.as_array().unwrap().iter();
    records.map(|record| record["action"].text()).collect()
}

#[tokio::test]
async fn old_records_are_removed_and_the_chain_still_verifies() {
    let mut paddock = Paddock::new();
    paddock.json(&["issue", "create", "old"]);
    assert_eq!(audited_actions(&paddock), ["issue.create"]);
    paddock.set("PADDOCK_AUDIT_RETENTION", "1us");
    paddock.json(&["issue", "list"]);
    paddock.env.clear();
    paddock.json(&["issue", "wakes"]);
    assert_eq!(audited_actions(&paddock), ["wake.list"]);
    paddock.run(&["audit", "verify"]).exits(0);
}
