//! Every decision can be explained, from summaries and never from payloads.

use serde_json::json;

use super::{begin, finish, stage, step, with};
use crate::{
    rig::{Collector, Paddock, Repo, Shape, Text, World, eventually},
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
    paddock step exec search --args '{"q": "payload-in-arguments"}' --intent 'to find callers' -- true
    paddock step exec mail --args '{"to": "payload-in-arguments"}' -- sh -c 'echo payload-in-result; echo mailing >&2'
    paddock step exec model --money 0.40 -- true
    paddock step exec model --money 0.70 -- true"#;

#[tokio::test(flavor = "multi_thread")]
async fn explain_says_why_each_thing_happened_and_what_cost_most() {
    let collector = Collector::start();
    let mut world = World::shaped(Shape {
        env: collector.env(),
        ..Shape::replicated()
    })
    .await;
    let cli = &world.cli;
    let repo = Repo::with_pull_request();
    cli.run(&["apply", "-f", cli.file("tools.yaml", TOOLS)])
        .exits(0);

    let running = cli
        .command(&[
            "run",
            "--json",
            "--repo",
            repo.arg(),
            "--tool-class",
            "mail",
            "--max-money",
            "1",
            "--",
            "sh",
            "-euc",
            WORK,
        ])
        .spawn()
        .unwrap();
    let card = eventually("a card opens", async || {
        cli.json(&["card", "list"])[0]["id"]
            .as_str()
            .map(str::to_owned)
    })
    .await;
    cli.json(&["card", "accept", &card]);
    let first = crate::rig::Output::from(running.wait_with_output().unwrap())
        .exits(125)
        .says("paddock card accept")
        .says("mailing")
        .json();
    assert_eq!(first["stop_reason"], "cost_exceeded");
    let first = first["run_id"].text();
    let second = agent(
        cli,
        &repo,
        &["--json", "--retry", &first, "--max-money", "2"],
        WORK,
    )
    .exits(0)
    .says("payload-in-result");
    assert!(!second.stderr.contains("mailing"));
    let second = second.json()["run_id"].text();

    let told = [&first, &second].map(|run| cli.run(&["explain", run]).exits(0).stdout);
    let expected = [
        (
            0,
            "call issue.read: refused (outside_trust_boundary) by the policy of issue",
        ),
        (
            0,
            "step 1 `deploy` (untrusted name): denied (tool_not_declared)",
        ),
        (0, "its stated reason (untrusted): to find callers"),
        (
            0,
            "step 3 `mail`: held for a person by the rule `high_risk` (this tool is of high risk), then approved by person",
        ),
        (
            0,
            "stopped    cost_exceeded: the run's budget for money is 1.00, with 0.40 spent",
        ),
        (0, "costliest  step 4 `model`: money 0.40"),
        (0, &format!("retried    as run {second}")),
        (
            1,
            &format!("retried run {first}, which ended failed (cost_exceeded)"),
        ),
        (1, "step 3 `mail`: replayed from step"),
        (1, "costliest  step 5 `model`: money 0.70"),
    ];
    for (run, sentence) in expected {
        assert!(
            told[run].contains(sentence),
            "{sentence:?} is not in:\n{}",
            told[run]
        );
    }
    let data = cli.json(&["explain", &first]);
    assert_eq!(data["costliest_step_id"], data["steps"][3]["id"]);

    let mut everywhere = format!(
        "{told:?}{data}{}",
        cli.run(&["audit", "export"]).exits(0).stdout
    );
    world.shut_down().await;
    let spans = collector.spans();
    let attribute = |span: &opentelemetry_proto::tonic::trace::v1::Span, name| {
        Collector::attribute(&span.attributes, name)
    };
    assert!(
        spans
            .iter()
            .any(
                |(_, span)| attribute(span, "paddock.step.rule").as_deref() == Some("high_risk")
                    && attribute(span, "paddock.budget.percent").is_some()
            )
    );
    everywhere += &format!(
        "{spans:?}{}{}",
        world.logs(),
        String::from_utf8_lossy(&world.db.files().await)
    );
    assert!(!everywhere.contains("payload-in-"));
}

#[tokio::test]
async fn a_change_or_a_gap_anywhere_in_a_chain_fails_verify() {
    use paddock_api::ServiceName::Runs;
    let (world, run) = stage(json!({})).await;
    for i in 0..5 {
        finish(
            &run,
            &begin(&run, with(step("look", json!({})), "key", i.to_string())).await,
            json!({}),
        )
        .await;
        // So that each keeps a row of its own.
        world.admin.ok("runs.ListAudit", json!({})).await;
    }
    let link = world.cli.json(&["audit", "verify"])["services"]["runs"]["link"].text();
    assert!(
        link.len() == 64
            && world
                .cli
                .run(&["audit", "export"])
                .exits(0)
                .stdout
                .contains(&link)
    );
    crate::rig::Paddock::new()
        .run(&["audit", "verify"])
        .exits(1)
        .says("has no Paddock data");
    world
        .db
        .query(
            Runs,
            "CREATE TABLE kept AS SELECT * FROM audit WHERE sequence IN (4, 5)",
        )
        .await;
    let attacks = [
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
    for (attack, fault) in attacks {
        world.db.query(Runs, attack).await;
        world
            .cli
            .run(&["audit", "verify"])
            .exits(1)
            .says(&format!("the audit chain of runs is broken: {fault}"));
        world.cli.run(&["audit", "export"]).exits(0);
        world
            .db
            .query(Runs, "DELETE FROM audit WHERE sequence IN (4, 5)")
            .await;
        world
            .db
            .query(Runs, "INSERT INTO audit SELECT * FROM kept")
            .await;
        world.cli.run(&["audit", "verify"]).exits(0);
    }
    world
        .db
        .query(Runs, "DELETE FROM audit WHERE sequence > 5")
        .await;
    world
        .cli
        .run(&["audit", "verify"])
        .exits(1)
        .says("record 6 is missing");
    world
        .db
        .query(Runs, "UPDATE chain_ends SET ends = NULL")
        .await;
    world.cli.run(&["audit", "verify"]).exits(1).says("ends");
}

#[tokio::test]
async fn old_records_are_removed_and_the_chain_still_verifies() {
    let mut paddock = Paddock::new();
    paddock.json(&["issue", "create", "old"]);
    let actions = |paddock: &Paddock| {
        paddock
            .json(&["audit", "list", "--service", "runs"])
            .as_array()
            .unwrap()
            .iter()
            .map(|r| r["action"].text())
            .collect::<Vec<_>>()
    };
    assert_eq!(actions(&paddock), ["issue.create"]);
    paddock
        .set("PADDOCK_AUDIT_RETENTION", "1us")
        .json(&["issue", "list"]);
    paddock.env.clear();
    paddock.json(&["issue", "wakes"]);
    assert_eq!(actions(&paddock), ["wake.list"]);
    paddock.run(&["audit", "verify"]).exits(0);
}
