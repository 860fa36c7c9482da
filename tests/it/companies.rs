//! A runner, its repositories and its network belong to the companies that its operator names.

use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Answer, Company, Provider, Repo, Text, World};

/// Gives the company an agent that runs `script`, and an issue for it.
async fn assign(company: &Company, mut agent: Value, script: &str) -> String {
    agent["name"] = "worker".into();
    agent["command"] = json!(["sh", "-c", script]);
    let agent = company
        .admin
        .ok("ApplyConfig", json!({"agents": [agent]}))
        .await["applied"][0]["id"]
        .take();
    company
        .admin
        .ok(
            "CreateIssue",
            json!({"title": "t", "assignee_agent_id": agent}),
        )
        .await["issue"]["id"]
        .text()
}

async fn last_run(company: &Company, issue: &str) -> Value {
    company
        .admin
        .list("ListRuns", json!({"issue_id": issue}))
        .await
        .unwrap()
        .pop()
        .unwrap()
}

async fn log(company: &Company, issue: &str) -> String {
    let run = last_run(company, issue).await;
    company
        .admin
        .ok("ReadLog", json!({"run_id": run["id"]}))
        .await["text"]["text"]
        .text()
}

#[tokio::test]
async fn a_runners_credential_does_nothing_to_a_company_that_it_does_not_serve() {
    let world = World::new().await;
    let b = world.company("b").await;
    let c = world.company("c").await;
    let run = last_run(&b, &assign(&b, json!({}), "true").await).await["id"].text();
    let claim =
        |named: &[&str]| json!({"run_id": run, "runtime": World::sandbox(), "company_ids": named});

    let usual = world.service("runner");
    let of_c = world.runner_of(&[&c.id]).await;
    for runner in [&usual, &of_c] {
        assert!(world.dispatch_to(runner, 9).await.is_empty());
        assert_eq!(
            runner.fails("ClaimRun", claim(&[])).await,
            Reason::NotFoundOrDenied
        );
        assert_eq!(
            runner.fails("ClaimRun", claim(&[&c.id])).await,
            Reason::NotFoundOrDenied
        );
        for method in [
            "CancelRun",
            "RenewLease",
            "FinishRun",
            "AppendLog",
            "ReadParcel",
        ] {
            assert_eq!(
                runner.fails(method, json!({"run_id": run})).await,
                Reason::NotFoundOrDenied,
                "{method}"
            );
        }
    }
    // A key that was made for some companies cannot name another.
    assert_eq!(
        of_c.fails("ClaimRun", claim(&[&b.id])).await,
        Reason::NotFoundOrDenied
    );
    assert_eq!(
        of_c.fails("ClaimRuns", json!({"company_ids": [b.id]}))
            .await,
        Reason::NotFoundOrDenied
    );
    assert_eq!(
        of_c.list("ListCompanies", json!({})).await.unwrap(),
        [json!({"id": c.id, "name": "c"})]
    );

    let of_b = world.runner_of(&[&b.id]).await;
    let own = world
        .declare("agents", json!({"name": "own", "command": ["true"]}))
        .await;
    world.issue(json!({"assignee_agent_id": own})).await;
    let taken = world.dispatch_to(&of_b, 9).await;
    assert_eq!(taken.iter().map(|run| &run.id).collect::<Vec<_>>(), [&run]);

    let (_, key_of_c) = world
        .key(json!({"service": "SERVICE_RUNNER", "company_ids": [c.id]}))
        .await;
    assert_eq!(
        taken[0]
            .via(&key_of_c)
            .fails("InjectSecret", json!({}))
            .await,
        Reason::CredentialInvalid
    );
    of_b.ok("CancelRun", json!({"run_id": run})).await;
}

#[tokio::test]
async fn only_the_operator_makes_a_runners_key_and_only_for_companies_that_exist() {
    let world = World::here().await;
    let b = world.company("b").await;
    let key = |service: &str, company: &str| json!({"name": "k", "owner": {"service": service, "company_ids": [company]}});
    assert_eq!(
        b.admin
            .fails("CreateKey", key("SERVICE_RUNNER", &b.id))
            .await,
        Reason::RoleTooLow
    );
    assert_eq!(
        world
            .admin
            .fails("CreateKey", key("SERVICE_RUNS", &b.id))
            .await,
        Reason::InvalidArgument
    );
    let unknown = world.issue(json!({})).await;
    assert_eq!(
        world
            .admin
            .fails("CreateKey", key("SERVICE_RUNNER", &unknown))
            .await,
        Reason::NotFound
    );
}

#[tokio::test]
async fn a_repository_is_read_only_by_the_companies_that_the_runner_is_started_for() {
    let world = World::new().await;
    let repo = Repo::with_pull_request();
    let b = world.company("b").await;
    let issue = assign(
        &b,
        json!({}),
        r#"echo "files: $(git ls-files)"; paddock issue done "$PADDOCK_ISSUE_ID""#,
    )
    .await;
    let runner = ["runner", "--until-idle", "--repo", repo.arg()];

    world.cli.run(&runner).exits(0);
    assert_eq!(last_run(&b, &issue).await["status"], "RUN_STATUS_QUEUED");
    assert_ne!(
        world
            .cli
            .run(&[&runner[..], &["--company", "nobody"]].concat())
            .says("no such company")
            .code,
        0
    );
    world
        .cli
        .run(&[&runner[..], &["--company", "b"]].concat())
        .exits(0);
    assert!(log(&b, &issue).await.contains("files: "));

    // On their own host, a person's run is their own company's.
    let mut by_hand = world
        .cli
        .command(&["run", "--repo", repo.arg(), "--", "true"]);
    assert!(
        by_hand
            .env("PADDOCK_TOKEN", &b.token)
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[tokio::test]
async fn no_other_company_opens_a_private_address() {
    let world = World::new().await;
    let server = Provider::start(|_| Answer::plain(200, "the runner's own"));
    let port = server.host.rsplit(':').next().unwrap();
    let b = world.company("b").await;
    let fetch = |url: String| format!("curl -si \"$PADDOCK_GATEWAY/{url}\"; ");
    let script = [
        format!("127.0.0.1:{port}/listed"),
        format!("localhost:{port}/listed"),
        format!("127.0.0.1:{port}/brokered"),
    ]
    .map(fetch)
    .concat()
        + r#"paddock issue done "$PADDOCK_ISSUE_ID""#;
    let agent = json!({"egress": [format!("http://127.0.0.1:{port}/listed"), format!("http://localhost:{port}/listed")]});
    let issue = assign(&b, agent.clone(), &script).await;

    let secret = b
        .admin
        .ok(
            "CreateSecret",
            json!({"name": "s", "material": {"value": "c2VjcmV0LXZhbHVl"}}),
        )
        .await;
    let binding = json!({
        "name": "route", "secret_id": secret["secret"]["id"], "owner": "OWNER_AGENT",
        "target_id": last_run(&b, &issue).await["agent_id"],
        "route": {"host": server.host, "methods": ["GET"], "paths": ["/brokered"], "plaintext": true},
    });
    b.admin
        .ok("ApplyBindings", json!({"bindings": [binding]}))
        .await;

    let runner = [
        "runner",
        "--until-idle",
        "--company",
        "b",
        "--allow-private",
        "127.0.0.0/8,localhost",
    ];
    world.cli.run(&runner).exits(0);
    let said = log(&b, &issue).await;
    assert_eq!(
        said.matches("paddock-reason: private_address").count(),
        3,
        "{said}"
    );
    assert!(!said.contains("the runner's own"), "{said}");

    let issue = assign(&b, agent, &script).await;
    world
        .cli
        .run(&[&runner[..], &["--allow-private-for", "b"]].concat())
        .exits(0);
    let said = log(&b, &issue).await;
    assert_eq!(said.matches("the runner's own").count(), 3, "{said}");
}
