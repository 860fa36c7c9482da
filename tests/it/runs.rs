//! Claims, checkout and leases.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Fixture, Text, Topology, contained_in, eventually};

#[tokio::test]
async fn one_of_many_runs_wins_a_checkout_and_the_losers_learn_who() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    let queued = join_all((0..16).map(|_| fixture.queue(&agent, &issue, json!({})))).await;
    let mut winners = Vec::new();
    let mut errors = Vec::new();
    for outcome in join_all(queued.iter().map(|run| fixture.claim(run, "60s"))).await {
        match outcome {
            Ok(run) => winners.push(run),
            Err(error) => errors.push(error),
        }
    }

    let [winner] = &winners[..] else {
        panic!("{} runs won", winners.len())
    };
    for error in errors {
        assert_eq!(error.reason, Reason::IssueCheckedOut);
        assert!(error.message.contains(&winner.id), "{error}");
    }
    // The winner's claim can be repeated, and its end frees the issue.
    fixture.claim(&winner.id, "60s").await.unwrap();
    fixture.cancel(winner).await;
    fixture.run(&agent, &issue).await;
}

#[tokio::test]
async fn a_lapsed_lease_kills_the_token_and_frees_the_issue() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    let queued = fixture.queue(&agent, &issue, json!({})).await;
    let run = fixture.claim(&queued, "1s").await.unwrap();
    let ended = eventually("the sweep ends the run", async || {
        let stored = fixture.admin.ok("GetRun", json!({"run_id": run.id})).await["run"].take();
        (stored["status"] == "RUN_STATUS_FAILED").then_some(stored)
    })
    .await;

    assert_eq!(ended["stop_reason"], "STOP_REASON_PROCESS_LOST");
    let reason = run.fails("GetIssue", json!({"issue_id": issue})).await;
    assert_eq!(reason, Reason::RunEnded);
    let request = json!({"run_id": run.id});
    let reason = fixture.service("runner").fails("RenewLease", request).await;
    assert_eq!(reason, Reason::IllegalTransition);
    let freed = fixture
        .admin
        .ok("GetIssue", json!({"issue_id": issue}))
        .await;
    assert_eq!(freed["issue"]["status"], "ISSUE_STATUS_TODO");
}

#[tokio::test]
async fn no_late_message_revives_an_ended_run() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    let run = fixture.queue(&agent, &issue, json!({})).await;
    fixture.admin.ok("CancelRun", json!({"run_id": run})).await;
    let late = json!({
        "run_id": run,
        "agent_id": agent,
        "issue_id": issue,
        "lease": "60s",
        "runtime": Fixture::sandbox(),
    });
    let via_runs = fixture.service("runner").via(&fixture.token("runs"));
    let reason = via_runs.fails("GrantRun", late).await;
    assert_eq!(reason, Reason::IllegalTransition);
}

#[tokio::test]
async fn a_contained_run_starts_only_in_a_runners_sandbox() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let fields = json!({"contain": true, "assignee_agent_id": agent});
    let issue = fixture.issue(fields).await;
    let secret = fixture.secret("s", "value").await;
    let env = json!([{"name": "API_KEY", "value": ""}, {"name": "DB", "secret_id": secret}]);

    // The agent says that it is sandboxed, which counts for nothing.
    let key = fixture.keyed(json!({"agent_id": agent})).await;
    let run = fixture.queue(&agent, &issue, json!({"env": env})).await;
    let request = json!({"run_id": run, "runtime": Fixture::sandbox()});
    let refused = key.call("ClaimRun", request).await.unwrap_err();
    let reasons: Vec<_> = refused
        .violations
        .iter()
        .map(|violation| violation.reason)
        .collect();
    let expected = [
        Reason::LowTrustIsolationUnavailable,
        Reason::LowTrustRequiresIsolatedWorkspace,
        Reason::LowTrustRequiresSandboxEnvironment,
        Reason::LowTrustInlineSensitiveEnvDenied,
        Reason::SecretBindingMissing,
    ];
    assert_eq!(reasons, expected);
    let stored = fixture.admin.ok("GetRun", json!({"run_id": run})).await["run"].take();
    assert_eq!(stored["stop_reason"], "STOP_REASON_ADMISSION_REFUSED");
    let accesses = fixture.admin.ok("ListAccessRecords", json!({})).await;
    assert_eq!(accesses["records"], json!([]));
}

#[tokio::test]
async fn a_run_on_the_host_is_not_renewed_once_policy_contains_it() {
    let fixture = Fixture::new().await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({"assignee_agent_id": agent})).await;
    let key = fixture.keyed(json!({"agent_id": agent})).await;
    let request = json!({"agent_id": agent, "issue_id": issue});
    let run = key.ok("CreateRun", request).await["run"]["id"].text();
    key.ok("ClaimRun", json!({"run_id": run})).await;
    key.ok("RenewLease", json!({"run_id": run})).await;
    let request = json!({"issue_id": issue, "policy": contained_in(&issue)});
    fixture.admin.ok("SetIssuePolicy", request).await;
    let reason = key.fails("RenewLease", json!({"run_id": run})).await;
    assert_eq!(reason, Reason::LowTrustRequiresSandboxEnvironment);
}
