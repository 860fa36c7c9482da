//! A runner, its repositories and its network belong to the companies that its operator names.

use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Answer, Company, Fixture, Provider, Repo, Text};

/// Gives the company an agent that runs `script`, and an issue for it.
async fn assign(company: &Company, mut agent: Value, script: &str) -> String {
    agent["name"] = "worker".into();
    agent["command"] = json!(["sh", "-c", script]);
    let config = json!({"agents": [agent]});
    let agent = company.admin.ok("ApplyConfig", config).await["applied"][0]["id"].take();
    let issue = json!({"title": "t", "assignee_agent_id": agent});
    company.admin.ok("CreateIssue", issue).await["issue"]["id"].text()
}

async fn last_run(company: &Company, issue: &str) -> Value {
    let request = json!({"issue_id": issue});
    let mut runs = company.admin.list("ListRuns", request).await.unwrap();
    runs.pop().unwrap()
}

/// The output of the issue's last run.
async fn log(company: &Company, issue: &str) -> String {
    let run = last_run(company, issue).await;
    let request = json!({"run_id": run["id"]});
    company.admin.ok("ReadLog", request).await["text"]["text"].text()
}

fn claim_request(run: &str, company_ids: &[&str]) -> Value {
    json!({"run_id": run, "runtime": Fixture::sandbox(), "company_ids": company_ids})
}

fn key_request(service: &str, company: &str) -> Value {
    json!({"name": "k", "owner": {"service": service, "company_ids": [company]}})
}

#[tokio::test]
async fn a_runners_credential_does_nothing_to_a_company_that_it_does_not_serve() {
    let fixture = Fixture::new().await;
    let b = fixture.company("b").await;
    let c = fixture.company("c").await;
    let issue = assign(&b, json!({}), "true").await;
    let run = last_run(&b, &issue).await["id"].text();

    let default_runner = fixture.service("runner");
    let of_c = fixture.runner_of(&[&c.id]).await;
    for runner in [&default_runner, &of_c] {
        assert!(fixture.dispatch_to(runner, 9).await.is_empty());
        for claim in [claim_request(&run, &[]), claim_request(&run, &[&c.id])] {
            let reason = runner.fails("ClaimRun", claim).await;
            assert_eq!(reason, Reason::NotFoundOrDenied);
        }
        for method in [
            "CancelRun",
            "RenewLease",
            "FinishRun",
            "AppendLog",
            "ReadParcel",
        ] {
            let reason = runner.fails(method, json!({"run_id": run})).await;
            assert_eq!(reason, Reason::NotFoundOrDenied, "{method}");
        }
    }
    // A key that was made for some companies cannot name another.
    let reason = of_c.fails("ClaimRun", claim_request(&run, &[&b.id])).await;
    assert_eq!(reason, Reason::NotFoundOrDenied);
    let request = json!({"company_ids": [b.id]});
    let reason = of_c.fails("ClaimRuns", request).await;
    assert_eq!(reason, Reason::NotFoundOrDenied);
    let companies = of_c.list("ListCompanies", json!({})).await.unwrap();
    assert_eq!(companies, [json!({"id": c.id, "name": "c"})]);

    let of_b = fixture.runner_of(&[&b.id]).await;
    let config = json!({"name": "own", "command": ["true"]});
    let own = fixture.declare("agents", config).await;
    fixture.issue(json!({"assignee_agent_id": own})).await;
    let taken = fixture.dispatch_to(&of_b, 9).await;
    assert_eq!(taken.len(), 1);
    assert_eq!(taken[0].id, run);

    let owner = json!({"service": "SERVICE_RUNNER", "company_ids": [c.id]});
    let (_, key_of_c) = fixture.key(owner).await;
    let reason = taken[0]
        .via(&key_of_c)
        .fails("InjectSecret", json!({}))
        .await;
    assert_eq!(reason, Reason::CredentialInvalid);
    of_b.ok("CancelRun", json!({"run_id": run})).await;
}

#[tokio::test]
async fn only_the_operator_makes_a_runners_key_and_only_for_companies_that_exist() {
    let fixture = Fixture::in_process().await;
    let b = fixture.company("b").await;
    let request = key_request("SERVICE_RUNNER", &b.id);
    let reason = b.admin.fails("CreateKey", request).await;
    assert_eq!(reason, Reason::RoleTooLow);

    let request = key_request("SERVICE_RUNS", &b.id);
    let reason = fixture.admin.fails("CreateKey", request).await;
    assert_eq!(reason, Reason::InvalidArgument);

    let no_company = fixture.issue(json!({})).await;
    let request = key_request("SERVICE_RUNNER", &no_company);
    let reason = fixture.admin.fails("CreateKey", request).await;
    assert_eq!(reason, Reason::NotFound);
}

#[tokio::test]
async fn no_company_gets_the_set_up_that_was_cached_for_another() {
    let fixture = Fixture::new().await;
    let repo = Repo::empty();
    repo.commit([(".paddock.yaml", "setup: echo installing")]);
    let b = fixture.company("b").await;
    let c = fixture.company("c").await;
    let script = r#"paddock issue done "$PADDOCK_ISSUE_ID""#;
    let runner = ["runner", "--until-idle", "--repo", repo.arg()];
    let runner = [&runner[..], &["--company", "b", "--company", "c"]].concat();
    let mut installed = Vec::new();
    for company in [&b, &c, &b] {
        let issue = assign(company, json!({}), script).await;
        fixture.cli.run(&runner).exits(0);
        installed.push(log(company, &issue).await.contains("installing"));
    }
    assert_eq!(installed, [true, true, false]);
}

#[tokio::test]
async fn a_repository_is_read_only_by_the_companies_that_the_runner_is_started_for() {
    let fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    let b = fixture.company("b").await;
    let script = r#"echo "files: $(git ls-files)"; paddock issue done "$PADDOCK_ISSUE_ID""#;
    let issue = assign(&b, json!({}), script).await;
    let runner = ["runner", "--until-idle", "--repo", repo.arg()];

    fixture.cli.run(&runner).exits(0);
    assert_eq!(last_run(&b, &issue).await["status"], "RUN_STATUS_QUEUED");
    let for_nobody = [&runner[..], &["--company", "nobody"]].concat();
    let refused = fixture.cli.run(&for_nobody).says("no such company");
    assert_ne!(refused.code, 0);

    let for_b = [&runner[..], &["--company", "b"]].concat();
    fixture.cli.run(&for_b).exits(0);
    let said = log(&b, &issue).await;
    assert!(said.contains("files: "), "{said}");
    assert!(said.contains("src/main.c"), "{said}");

    // On their own host, a person's run is their own company's.
    let mut by_hand = fixture
        .cli
        .command(&["run", "--repo", repo.arg(), "--", "true"]);
    by_hand.env("PADDOCK_TOKEN", &b.token);
    assert!(by_hand.output().unwrap().status.success());
}

#[tokio::test]
async fn no_other_company_opens_a_private_address() {
    let fixture = Fixture::new().await;
    let server = Provider::start(|_| Answer::plain(200, "the runner's own"));
    let port = server.host.rsplit(':').next().unwrap();
    let b = fixture.company("b").await;
    let mut script = String::new();
    for url in [
        format!("127.0.0.1:{port}/listed"),
        format!("localhost:{port}/listed"),
        format!("127.0.0.1:{port}/brokered"),
    ] {
        script += &format!("curl -si \"$PADDOCK_GATEWAY/{url}\"; ");
    }
    script += r#"paddock issue done "$PADDOCK_ISSUE_ID""#;
    let egress = [
        format!("http://127.0.0.1:{port}/listed"),
        format!("http://localhost:{port}/listed"),
    ];
    let agent = json!({"egress": egress});
    let issue = assign(&b, agent.clone(), &script).await;

    let request = json!({"name": "s", "material": {"value": "c2VjcmV0LXZhbHVl"}});
    let secret = b.admin.ok("CreateSecret", request).await;
    let binding = json!({
        "name": "route",
        "secret_id": secret["secret"]["id"],
        "owner": "OWNER_AGENT",
        "target_id": last_run(&b, &issue).await["agent_id"],
        "route": {
            "host": server.host,
            "methods": ["GET"],
            "paths": ["/brokered"],
            "plaintext": true,
        },
    });
    let request = json!({"bindings": [binding]});
    b.admin.ok("ApplyBindings", request).await;

    let runner = [
        "runner",
        "--until-idle",
        "--company",
        "b",
        "--allow-private",
        "127.0.0.0/8,localhost",
    ];
    fixture.cli.run(&runner).exits(0);
    let said = log(&b, &issue).await;
    let refusals = said.matches("paddock-reason: private_address").count();
    assert_eq!(refusals, 3, "{said}");
    assert!(!said.contains("the runner's own"), "{said}");

    let issue = assign(&b, agent, &script).await;
    let opened_for_b = [&runner[..], &["--allow-private-for", "b"]].concat();
    fixture.cli.run(&opened_for_b).exits(0);
    let said = log(&b, &issue).await;
    assert_eq!(said.matches("the runner's own").count(), 3, "{said}");
}
