//! Claims, checkout and leases.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Shape, Text, World, contained_in, eventually};

#[tokio::test]
async fn one_of_many_runs_wins_a_checkout_and_the_losers_learn_who() {
    let world = World::shaped(Shape::replicated()).await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({})).await;
    let queued = join_all((0..16).map(|_| world.queue(&agent, &issue, json!({})))).await;
    let (won, lost): (Vec<_>, Vec<_>) = join_all(queued.iter().map(|run| world.claim(run, "60s")))
        .await
        .into_iter()
        .partition(Result::is_ok);

    let [Ok(winner)] = &won[..] else {
        panic!("{} runs won", won.len())
    };
    assert!(
        lost.iter()
            .filter_map(|lost| lost.as_ref().err())
            .all(|e| e.reason == Reason::IssueCheckedOut && e.message.contains(&winner.id))
    );
    world.claim(&winner.id, "60s").await.map(drop).unwrap();
    world
        .admin
        .ok("CancelRun", json!({"run_id": winner.id}))
        .await;
    world.run(&agent, &issue).await;
}

#[tokio::test]
async fn a_lapsed_lease_kills_the_token_and_frees_the_issue() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({})).await;
    let run = world
        .claim(&world.queue(&agent, &issue, json!({})).await, "1s")
        .await
        .unwrap();
    let ended = eventually("the sweep ends the run", async || {
        Some(world.admin.ok("GetRun", json!({"run_id": run.id})).await["run"].take())
            .filter(|run| run["status"] == "RUN_STATUS_FAILED")
    })
    .await;

    assert_eq!(ended["stop_reason"], "STOP_REASON_PROCESS_LOST");
    assert_eq!(
        run.fails("GetIssue", json!({"issue_id": issue})).await,
        Reason::RunEnded
    );
    assert_eq!(
        world
            .service("runner")
            .fails("RenewLease", json!({"run_id": run.id}))
            .await,
        Reason::IllegalTransition
    );
    assert_eq!(
        world.admin.ok("GetIssue", json!({"issue_id": issue})).await["issue"]["status"],
        "ISSUE_STATUS_TODO"
    );
}

#[tokio::test]
async fn no_late_message_revives_an_ended_run() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({})).await;
    let run = world.queue(&agent, &issue, json!({})).await;
    world.admin.ok("CancelRun", json!({"run_id": run})).await;
    let late = json!({"run_id": run, "agent_id": agent, "issue_id": issue, "lease": "60s", "runtime": World::sandbox()});
    assert_eq!(
        world
            .service("runner")
            .via(&world.token("runs"))
            .fails("GrantRun", late)
            .await,
        Reason::IllegalTransition
    );
}

#[tokio::test]
async fn a_contained_run_starts_only_in_a_runners_sandbox() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let issue = world
        .issue(json!({"contain": true, "assignee_agent_id": agent}))
        .await;
    let secret = world.secret("s", "value").await;
    let env = json!([{"name": "API_KEY", "value": ""}, {"name": "DB", "secret_id": secret}]);

    // The agent says that it is sandboxed, which counts for nothing.
    let key = world.keyed(json!({"agent_id": agent})).await;
    let run = world.queue(&agent, &issue, json!({"env": env})).await;
    let refused = key
        .call(
            "ClaimRun",
            json!({"run_id": run, "runtime": World::sandbox()}),
        )
        .await
        .unwrap_err();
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
    assert_eq!(
        world.admin.ok("GetRun", json!({"run_id": run})).await["run"]["stop_reason"],
        "STOP_REASON_ADMISSION_REFUSED"
    );
    assert_eq!(
        world.admin.ok("ListAccessRecords", json!({})).await["records"],
        json!([])
    );
}

#[tokio::test]
async fn a_run_on_the_host_is_not_renewed_once_policy_contains_it() {
    let world = World::new().await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({"assignee_agent_id": agent})).await;
    let key = world.keyed(json!({"agent_id": agent})).await;
    let run = key
        .ok("CreateRun", json!({"agent_id": agent, "issue_id": issue}))
        .await["run"]["id"]
        .text();
    key.ok("ClaimRun", json!({"run_id": run})).await;
    key.ok("RenewLease", json!({"run_id": run})).await;
    world
        .admin
        .ok(
            "SetIssuePolicy",
            json!({"issue_id": issue, "policy": contained_in(&issue)}),
        )
        .await;
    assert_eq!(
        key.fails("RenewLease", json!({"run_id": run})).await,
        Reason::LowTrustRequiresSandboxEnvironment
    );
}
