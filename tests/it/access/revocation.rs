//! Once a revoking call has returned, no replica of any service admits a call on the old rights.

use std::cell::Cell;

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::rig::{Client, Shape, World, contained_in, eventually, scale};

/// One call to each service, which a viewer or a standard run may make and a contained run may not.
fn probes(agent: &str, outside: &str) -> [(&'static str, Value); 4] {
    [
        ("GetAgentConfig", json!({"agent_id": agent})),
        ("ListSecrets", json!({})),
        ("ListCards", json!({})),
        ("GetIssue", json!({"issue_id": outside})),
    ]
}

/// Keeps two callers busy on each service while `revoke` runs. Gives the number of calls that began after it.
async fn race(victim: &Client, probes: &[(&str, Value)], revoke: impl Future<Output = Value>) -> usize {
    let (revoked, admitted) = (Cell::new(false), Semaphore::new(0));
    let caller = async |(name, body): &(&str, Value)| {
        let mut afterwards = 0;
        while afterwards < 2 {
            let was_revoked = revoked.get();
            match victim.call(name, body.clone()).await {
                Ok(_) if was_revoked => panic!("{name} was admitted after its revocation had returned"),
                Ok(_) => admitted.add_permits(1),
                Err(error) => assert!(error.is_refusal(), "{name}: {error}"),
            }
            afterwards += usize::from(was_revoked);
        }
        afterwards
    };
    let revoker = async {
        drop(admitted.acquire_many(2 * probes.len() as u32).await.unwrap());
        revoke.await;
        revoked.set(true);
    };
    tokio::join!(join_all(probes.iter().chain(probes).map(caller)), revoker).0.iter().sum()
}

#[tokio::test]
async fn revocation_is_immediate_on_every_replica() {
    let world = World::shaped(Shape::replicated()).await;
    let (agent, outside) = (world.agent("a").await, world.issue(json!({})).await);
    let viewer = world.admin.ok("PutPerson", json!({"person": {"name": "vi", "role": "ROLE_VIEWER"}})).await
        ["person"]["id"]
        .take();
    let (probes, rounds) = (probes(&agent, &outside), scale(10, 1_000));
    let mut checked = 0;
    for round in 0..rounds {
        let (key, token) = world.key(json!({"person_id": viewer})).await;
        checked +=
            race(&world.bare.as_caller(&token), &probes, world.admin.ok("RevokeKey", json!({"key_id": key})))
                .await;

        let issue = world.issue(json!({})).await;
        let run = world.run(&agent, &issue).await;
        checked += race(&run, &probes, world.admin.ok("CancelRun", json!({"run_id": run.id}))).await;

        let (run, policy) = (world.run(&agent, &issue).await, contained_in(&issue));
        let narrowing = match round % 2 {
            0 => world.admin.ok("SetIssuePolicy", json!({"issue_id": issue, "policy": policy})),
            _ => world.admin.ok("ApplyConfig", json!({"agents": [{"name": "a", "policy": policy}]})),
        };
        checked += race(&run, &probes, narrowing).await;
        world.agent("a").await;
    }
    assert_eq!(checked, rounds * 3 * 16);
}

#[tokio::test]
async fn with_policy_down_the_others_refuse_and_then_recover() {
    let mut world = World::new().await;
    let probes = probes(&world.agent("a").await, &world.issue(json!({})).await);
    for (name, body) in &probes {
        world.admin.ok(name, body.clone()).await;
    }
    world.kill(0);
    for (name, body) in &probes {
        assert_eq!(world.admin.fails(name, body.clone()).await, Reason::Unavailable);
    }
    world.revive(0);
    for (name, body) in &probes {
        eventually("policy is reached again", async || world.admin.call(name, body.clone()).await.ok()).await;
    }
}
