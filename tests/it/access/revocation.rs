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
async fn race(
    victim: &Client,
    probes: &[(&str, Value)],
    revoke: impl Future<Output = Value>,
) -> usize {
    let revoked = Cell::new(false);
    let admitted = Semaphore::new(0);
    let caller = async |(name, body): &(&str, Value)| {
        let mut afterwards = 0;
        while afterwards < 2 {
            let was_revoked = revoked.get();
            match victim.call(name, body.clone()).await {
                Ok(_) if was_revoked => {
                    panic!("{name} was admitted after its revocation had returned")
                }
                Ok(_) => admitted.add_permits(1),
                Err(error) => assert!(error.is_refusal(), "{name}: {error}"),
            }
            afterwards += usize::from(was_revoked);
        }
        afterwards
    };
    let revoker = async {
        drop(
            admitted
                .acquire_many(2 * probes.len() as u32)
                .await
                .unwrap(),
        );
        revoke.await;
        revoked.set(true);
    };
    tokio::join!(join_all(probes.iter().chain(probes).map(caller)), revoker)
        .0
        .iter()
        .sum()
}

#[tokio::test]
async fn revocation_is_immediate_on_every_replica() {
    let world = World::shaped(Shape::replicated()).await;
    let agent = world.agent("a").await;
    let outside = world.issue(json!({})).await;
    let viewer = world
        .admin
        .ok(
            "PutPerson",
            json!({"person": {"name": "vi", "role": "ROLE_VIEWER"}}),
        )
        .await["person"]["id"]
        .take();
    let probes = probes(&agent, &outside);
    let rounds = scale(10, 1_000);
    let mut checked = 0;
    for round in 0..rounds {
        let (key, token) = world.key(json!({"person_id": viewer})).await;
        checked += race(
            &world.bare.as_caller(&token),
            &probes,
            world.admin.ok("RevokeKey", json!({"key_id": key})),
        )
        .await;

        let issue = world.issue(json!({})).await;
        let run = world.run(&agent, &issue).await;
        checked += race(
            &run,
            &probes,
            world.admin.ok("CancelRun", json!({"run_id": run.id})),
        )
        .await;

        let run = world.run(&agent, &issue).await;
        let policy = contained_in(&issue);
        let narrowing = match round % 2 {
            0 => world.admin.ok(
                "SetIssuePolicy",
                json!({"issue_id": issue, "policy": policy}),
            ),
            _ => world.admin.ok(
                "ApplyConfig",
                json!({"agents": [{"name": "a", "policy": policy}]}),
            ),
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
        assert_eq!(
            world.admin.fails(name, body.clone()).await,
            Reason::Unavailable
        );
    }
    world.revive(0);
    for (name, body) in &probes {
        eventually("policy is reached again", async || {
            world.admin.call(name, body.clone()).await.ok()
        })
        .await;
    }
}

/// Asks often enough that every replica has the answer in its memory.
async fn everywhere(caller: &Client, method: &str, body: &Value) -> Vec<Option<String>> {
    let mut answers = Vec::new();
    for _ in 0..4 {
        answers.push(match caller.call(method, body.clone()).await {
            Ok(reply) => reply["rulings"][0]["reason"]
                .as_str()
                .filter(|reason| !reason.is_empty())
                .map(Into::into),
            Err(error) => Some(error.reason.to_string()),
        });
    }
    answers
}

#[tokio::test]
async fn nothing_is_remembered_past_a_change_to_anything_that_it_rests_on() {
    let world = World::shaped(Shape::replicated()).await;
    let ends = async |caller: &Client,
                      (method, body): (&str, Value),
                      by: &Client,
                      (change, with): (&str, Value)| {
        assert_eq!(
            everywhere(caller, method, &body).await,
            [const { None }; 4],
            "before {change} {with}"
        );
        by.ok(change, with.clone()).await;
        assert!(
            everywhere(caller, method, &body)
                .await
                .iter()
                .all(Option::is_some),
            "after {change} {with}"
        );
    };
    let admin = &world.admin;
    let secrets = ("ListSecrets", json!({}));
    let cards = ("ListCards", json!({}));
    let plan = (
        "ValidatePlan",
        json!({"steps": [{"tool": "shell", "arguments": r#"{"command": "make"}"#}]}),
    );
    let manifest = json!([{"action": "TOOL_ACTION_READ", "entity": "x", "effect": "EFFECT_ALLOW"}]);
    let strict = world
        .declare("skills", json!({"name": "strict", "manifest": manifest}))
        .await;
    for case in 0..8 {
        let name = format!("n{case}");
        let project = world.declare("projects", json!({"name": name})).await;
        let skill = world.declare("skills", json!({"name": name})).await;
        let agent = world
            .declare("agents", json!({"name": name, "skill_ids": [skill]}))
            .await;
        let root = world.issue(json!({"project_id": project})).await;
        let run = world
            .run(
                &agent,
                &world
                    .issue(json!({"parent_id": world.issue(json!({"parent_id": root})).await}))
                    .await,
            )
            .await;
        let policy = contained_in(&root);
        let tainter = run.via(&world.token("runs"));
        let (probe, change) = match case {
            0 => (
                &secrets,
                (
                    "SetIssuePolicy",
                    json!({"issue_id": root, "policy": policy}),
                ),
            ),
            1 => (
                &cards,
                (
                    "ApplyConfig",
                    json!({"projects": [{"name": name, "policy": policy}]}),
                ),
            ),
            2 => (
                &cards,
                (
                    "ApplyConfig",
                    json!({"agents": [{"name": name, "disabled": true}]}),
                ),
            ),
            3 => (&secrets, ("TaintRun", json!({}))),
            4 => (
                &cards,
                ("RotateSigningKey", json!({"revoke_previous": true})),
            ),
            5 => (
                &plan,
                (
                    "ApplyConfig",
                    json!({"skills": [{"name": name, "manifest": manifest}]}),
                ),
            ),
            6 => (
                &plan,
                (
                    "ApplyConfig",
                    json!({"agents": [{"name": name, "skill_ids": [strict]}]}),
                ),
            ),
            _ => (
                &plan,
                (
                    "ApplyConfig",
                    json!({"guardrails": [{"name": name, "decision": "EFFECT_DENY", "command": "make"}]}),
                ),
            ),
        };
        ends(
            &run,
            probe.clone(),
            if change.0 == "TaintRun" {
                &tainter
            } else {
                admin
            },
            change,
        )
        .await;
    }

    let person = world.person("p", "ROLE_ADMIN").await;
    ends(
        &person,
        ("ListKeys", json!({})),
        admin,
        (
            "PutPerson",
            json!({"person": {"name": "p", "role": "ROLE_VIEWER"}}),
        ),
    )
    .await;
    ends(
        &person,
        cards.clone(),
        admin,
        (
            "PutPerson",
            json!({"person": {"name": "p", "role": "ROLE_VIEWER", "disabled": true}}),
        ),
    )
    .await;
    let (key, token) = world.key(json!({"service": "SERVICE_RUNNER"})).await;
    let queued = world
        .queue(
            &world.agent("held").await,
            &world.issue(json!({})).await,
            json!({}),
        )
        .await;
    let held = world.claimed(
        world
            .bare
            .as_caller(&token)
            .ok("ClaimRun", json!({"run_id": queued}))
            .await,
    );
    ends(&held, secrets, admin, ("RevokeKey", json!({"key_id": key}))).await;
    let (key, token) = world.key(json!({"service": "SERVICE_GATEWAY"})).await;
    ends(
        &admin.via(&token),
        cards,
        admin,
        ("RevokeKey", json!({"key_id": key})),
    )
    .await;
}

#[tokio::test]
async fn nothing_is_remembered_past_its_expiry() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({})).await;
    let run = world
        .claim(&world.queue(&agent, &issue, json!({})).await, "20s")
        .await
        .unwrap();
    let key = world
        .admin
        .ok(
            "CreateKey",
            json!({"name": "k", "owner": {"agent_id": agent}, "ttl": "20s"}),
        )
        .await;
    let keyed = world.bare.as_caller(key["token"].as_str().unwrap());
    let read = json!({"issue_id": issue});
    for caller in [&run, &keyed] {
        assert_eq!(
            everywhere(caller, "GetIssue", &read).await,
            [const { None }; 4]
        );
    }
    // With no sweep, which would end the run.
    paddock_api::Time::skip(std::time::Duration::from_secs(21));
    assert_eq!(
        [
            run.fails("GetIssue", read.clone()).await,
            keyed.fails("GetIssue", read).await
        ],
        [Reason::RunEnded, Reason::CredentialExpired]
    );
}
