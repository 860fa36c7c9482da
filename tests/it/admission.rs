//! A run that is refused at admission says why, wherever it is shown.

use serde_json::json;

use crate::rig::{Browser, Fixture, Paddock, Repo, Text, Topology};

#[tokio::test]
async fn a_run_that_is_refused_at_admission_shows_its_reason() {
    const REASON: &str = "low_trust_inline_sensitive_env_denied";
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let browser = Browser::sign_in(&fixture.processes[0].console, &fixture.admin).await;
    let env = json!([{"name": "GITHUB_TOKEN", "value": "the-value"}]);
    let config = json!({"name": "a", "command": ["true"], "env": env});
    let agent = fixture.declare("agents", config).await;

    let issue = fixture.issue(json!({"contain": true})).await;
    let by_hand = fixture.queue(&agent, &issue, json!({})).await;
    assert!(fixture.claim(&by_hand, "60s").await.is_err());

    let assigned = json!({"contain": true, "assignee_agent_id": agent});
    let issue = fixture.issue(assigned).await;
    assert!(fixture.dispatch().await.is_empty());
    let listed = fixture
        .admin
        .ok("ListRuns", json!({"issue_id": issue}))
        .await;
    let dispatched = listed["runs"][0]["id"].text();

    for run in [&by_hand, &dispatched] {
        let record = fixture.cli.json(&["runs", "get", run]);
        assert_eq!(record["admission_reason"], REASON);
        let in_detail = [
            fixture.cli.run(&["runs", "get", run]).exits(0).stdout,
            fixture.cli.run(&["explain", run]).exits(0).stdout,
            fixture.cli.run(&["logs", run]).exits(0).stdout,
            browser.page(&format!("/runs/{run}")).await,
        ];
        for shown in in_detail {
            assert!(shown.contains(REASON), "{shown}");
            assert!(shown.contains("GITHUB_TOKEN"), "{shown}");
            assert!(!shown.contains("the-value"), "{shown}");
        }
        let audited = fixture
            .cli
            .json(&["audit", "list", "--run", run, "--refused"]);
        assert_eq!(audited[0]["action"], "run.claim");
        assert_eq!(audited[0]["reason"], REASON);
    }
    let table = fixture.cli.run(&["runs", "list"]).exits(0).stdout;
    assert_eq!(table.matches(REASON).count(), 2);
    assert_eq!(browser.page("/runs").await.matches(REASON).count(), 2);

    // Another agent learns the reason, and nothing of this one's configuration.
    let reader = fixture.run_on_new_issue("reader", json!({})).await;
    let seen = reader.ok("GetRun", json!({"run_id": by_hand})).await;
    let seen = seen.to_string();
    assert!(seen.contains(REASON), "{seen}");
    assert!(!seen.contains("GITHUB_TOKEN"), "{seen}");
}

#[test]
fn a_contained_run_may_have_the_password_of_its_own_database_only() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let run_with = |variable| {
        let mut args = vec!["run", "--repo", repo.arg(), "--env", "PGPASSWORD=x"];
        args.extend(["--env", variable, "--", "true"]);
        paddock.run(&args)
    };
    run_with("DATABASE_URL=postgres://u:pw@localhost/db").exits(0);
    for remote in ["DATABASE_URL=postgres://u:pw@db.example/db", "PGHOST=db"] {
        let refused = run_with(remote).says("looks like a credential");
        assert_ne!(refused.code, 0);
    }
}
