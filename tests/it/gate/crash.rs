//! `kill -9`, at random points, of the services and of the agent.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use paddock_trust::{AnyId, Id};
use serde_json::{Value, json};

use super::{said, stage, step};
use crate::rig::{Client, Text, World, eventually, scale};

/// What the outside world has seen, and what the services have acknowledged.
#[derive(Default)]
struct Witness {
    effects: BTreeMap<usize, usize>,
    finished: Vec<String>,
    comments: Vec<String>,
    unknown: usize,
}

async fn persist(api: &Client, method: &str, body: Value) -> Value {
    eventually(method, async || {
        api.call(method, body.clone())
            .await
            .inspect_err(|error| assert!(error.reason.retryable(), "{method}: {error}"))
            .ok()
    })
    .await
}

async fn steps_in(api: &Client, state: &str) -> Vec<Value> {
    persist(api, "ListSteps", json!({"state": state})).await["steps"]
        .as_array()
        .unwrap()
        .clone()
}

/// Does the work from `next` on. Dropping it is the agent's death: it remembers nothing but `next`.
async fn agent(run: &Client, admin: &Client, issue: &str, next: &mut usize, seen: &mut Witness) {
    loop {
        let request =
            json!({"request_id": AnyId::generate(), "step": step("post", json!({"to": *next}))});
        let answer = persist(run, "BeginStep", request).await;
        match said(&answer).as_str() {
            "proceed" => {
                *seen.effects.entry(*next).or_default() += 1;
                persist(run, "FinishStep", json!({"step_id": answer["step_id"], "state": "STEP_STATE_SUCCEEDED", "result": next.to_string()})).await;
                seen.finished.push(answer["step_id"].text());
            }
            "replay" => assert_eq!(answer["replay"]["result"]["text"], next.to_string()),
            "deny step_in_progress" => {
                for step in steps_in(run, "STEP_STATE_RUNNING").await {
                    persist(
                        run,
                        "FinishStep",
                        json!({"step_id": step["id"], "state": "STEP_STATE_UNKNOWN"}),
                    )
                    .await;
                }
                continue;
            }
            "deny step_outcome_unknown" => {
                // A person looks at the outside world, and says what happened.
                for step in steps_in(admin, "STEP_STATE_UNKNOWN").await {
                    let finding = json!({"step_id": step["id"], "happened": seen.effects.contains_key(next), "result": next.to_string()});
                    seen.unknown += usize::from(admin.call("SettleStep", finding).await.is_ok());
                }
                continue;
            }
            other => panic!("{other}"),
        }
        let comment =
            json!({"request_id": next.to_string(), "issue_id": issue, "body": next.to_string()});
        seen.comments
            .push(persist(run, "AddComment", comment).await["comment"]["id"].text());
        *next += 1;
    }
}

async fn kill_and_revive(world: &mut World, victims: Vec<usize>) {
    victims.iter().for_each(|victim| world.kill(*victim));
    tokio::task::yield_now().await;
    victims.iter().for_each(|victim| world.revive(*victim));
}

#[tokio::test]
async fn no_kill_repeats_a_side_effect_or_loses_an_acknowledged_write() {
    let (mut world, run) = stage(json!({"limits": {"steps": 1_000_000}})).await;
    let admin = world.admin.clone();
    let runner = world.service("runner");
    let mut random = Rng::with_seed(7);
    let mut seen = Witness::default();
    let mut next = 0;
    let kills = Cell::new(0);
    while kills.get() < scale(12, 200) {
        persist(&runner, "RenewLease", json!({"run_id": run.id})).await;
        let killer = async {
            for _ in 0..random.usize(1..4) {
                tokio::time::sleep(Duration::from_millis(random.u64(20..250))).await;
                // Both replicas of policy or of runs, or any one process.
                let victims = random
                    .choice([
                        vec![0, 1],
                        vec![6, 7],
                        vec![6],
                        vec![7],
                        vec![random.clone().usize(..8)],
                    ])
                    .unwrap();
                kill_and_revive(&mut world, victims).await;
                kills.set(kills.get() + 1);
            }
            tokio::time::sleep(Duration::from_millis(random.u64(20..250))).await;
        };
        tokio::select! { () = agent(&run, &admin, &run.issue, &mut next, &mut seen) => {}, () = killer => {} }
    }
    println!(
        "{} kills, {next} effects, {} settled by a person",
        kills.get(),
        seen.unknown
    );

    assert!(next > 0 && (0..next).all(|effect| seen.effects.contains_key(&effect)));
    assert!(
        seen.effects.values().all(|times| *times == 1),
        "{:?}",
        seen.effects
    );
    let stored = async |method, filter: Value| {
        eventually("a list", async || {
            admin.list(method, filter.clone()).await.ok()
        })
        .await
        .iter()
        .map(|item| item["id"].text())
        .collect::<Vec<_>>()
    };
    let steps = stored("ListSteps", json!({"state": "STEP_STATE_SUCCEEDED"})).await;
    let comments = stored("ListComments", json!({"issue_id": run.issue})).await;
    assert!(
        seen.finished.iter().all(|step| steps.contains(step))
            && seen
                .comments
                .iter()
                .all(|comment| comments.contains(comment))
    );
    assert!(comments.len() <= next + 1, "a retry made a twin");
    eventually("the chains verify", async || {
        (world.cli.run(&["audit", "verify"]).code == 0).then_some(())
    })
    .await;
}
