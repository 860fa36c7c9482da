//! Kills the services and the agent at random points, and checks that no outside effect is repeated
//! and no acknowledged write is lost.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use paddock_api::ServiceName;
use paddock_trust::{AnyId, Id};
use serde_json::{Value, json};

use super::{said, set_up, step};
use crate::rig::{Client, Fixture, Run, Text, eventually, scale, wait_until};

/// An agent that does numbered tasks. Each is a step with an outside effect, and then a comment.
struct Agent {
    run: Run,
    admin: Client,
    /// The only thing that the agent knows when it starts again.
    next_task: usize,
    /// How many times the outside world has seen each task's effect.
    effects: BTreeMap<usize, usize>,
    /// The ids of the steps and the comments that the services have acknowledged.
    finished_steps: Vec<String>,
    comments: Vec<String>,
    settled_by_a_person: usize,
}

impl Agent {
    /// Works without end. Dropping the future stands for the agent's crash.
    async fn work(&mut self) {
        loop {
            let post = step("post", json!({"to": self.next_task}));
            let request = json!({"request_id": AnyId::generate(), "step": post});
            let answer = call_with_retries(&self.run, "BeginStep", request).await;
            match said(&answer).as_str() {
                "proceed" => {
                    self.cause_effect(&answer["step_id"].text()).await;
                    self.comment_and_advance().await;
                }
                "replay" => {
                    let result = &answer["replay"]["result"]["text"];
                    assert_eq!(*result, self.next_task.to_string());
                    self.comment_and_advance().await;
                }
                "deny step_in_progress" => self.report_running_steps_as_unknown().await,
                "deny step_outcome_unknown" => self.have_a_person_settle().await,
                other => panic!("{other}"),
            }
        }
    }

    async fn cause_effect(&mut self, step_id: &str) {
        *self.effects.entry(self.next_task).or_default() += 1;
        let request = json!({
            "step_id": step_id,
            "state": "STEP_STATE_SUCCEEDED",
            "result": self.next_task.to_string(),
        });
        call_with_retries(&self.run, "FinishStep", request).await;
        self.finished_steps.push(step_id.into());
    }

    async fn comment_and_advance(&mut self) {
        let task = self.next_task.to_string();
        let request = json!({"request_id": task, "issue_id": self.run.issue, "body": task});
        let reply = call_with_retries(&self.run, "AddComment", request).await;
        self.comments.push(reply["comment"]["id"].text());
        self.next_task += 1;
    }

    async fn report_running_steps_as_unknown(&self) {
        for step in steps_in(&self.run, "STEP_STATE_RUNNING").await {
            let request = json!({"step_id": step["id"], "state": "STEP_STATE_UNKNOWN"});
            call_with_retries(&self.run, "FinishStep", request).await;
        }
    }

    /// A person looks at the outside world, and says what happened.
    async fn have_a_person_settle(&mut self) {
        for step in steps_in(&self.admin, "STEP_STATE_UNKNOWN").await {
            let finding = json!({
                "step_id": step["id"],
                "happened": self.effects.contains_key(&self.next_task),
                "result": self.next_task.to_string(),
            });
            if self.admin.call("SettleStep", finding).await.is_ok() {
                self.settled_by_a_person += 1;
            }
        }
    }
}

/// Repeats a call until it succeeds. Every failure on the way must be a retryable one.
async fn call_with_retries(api: &Client, method: &str, body: Value) -> Value {
    eventually(method, async || {
        let outcome = api.call(method, body.clone()).await;
        if let Err(error) = &outcome {
            assert!(error.reason.retryable(), "{method}: {error}");
        }
        outcome.ok()
    })
    .await
}

async fn steps_in(api: &Client, state: &str) -> Vec<Value> {
    let reply = call_with_retries(api, "ListSteps", json!({"state": state})).await;
    reply["steps"].as_array().unwrap().clone()
}

async fn stored_ids(admin: &Client, method: &str, filter: Value) -> Vec<String> {
    let items = eventually(method, async || {
        admin.list(method, filter.clone()).await.ok()
    })
    .await;
    items.iter().map(|item| item["id"].text()).collect()
}

async fn sleep_at_random(random: &mut Rng) {
    tokio::time::sleep(Duration::from_millis(random.u64(20..250))).await;
}

/// Kills and restarts both replicas of policy or of runs, or any one service's process.
async fn crash_something(fixture: &mut Fixture, random: &mut Rng) {
    let runs = fixture.replicas_of(ServiceName::Runs);
    let choices = [
        fixture.replicas_of(ServiceName::Policy),
        runs.clone(),
        vec![runs[0]],
        vec![runs[1]],
        // The last process is the router, which this test does not call through.
        vec![random.usize(..fixture.processes.len() - 1)],
    ];
    let victims = random.choice(choices).unwrap();
    for victim in &victims {
        fixture.kill(*victim);
    }
    tokio::task::yield_now().await;
    for victim in &victims {
        fixture.restart(*victim);
    }
}

#[tokio::test]
async fn no_kill_repeats_a_side_effect_or_loses_an_acknowledged_write() {
    let (mut fixture, run) = set_up(json!({"limits": {"steps": 1_000_000}})).await;
    let runner = fixture.service("runner");
    let mut agent = Agent {
        run: run.clone(),
        admin: fixture.admin.clone(),
        next_task: 0,
        effects: BTreeMap::new(),
        finished_steps: Vec::new(),
        comments: Vec::new(),
        settled_by_a_person: 0,
    };
    let mut random = Rng::with_seed(7);
    let mut kills = 0;
    let least_kills = scale(12, 200);
    // On a busy machine, the agent may need more tries than that to complete its first task.
    while kills < least_kills || (agent.next_task == 0 && kills < 10 * least_kills) {
        call_with_retries(&runner, "RenewLease", json!({"run_id": run.id})).await;
        let crash_services = async {
            for _ in 0..random.usize(1..4) {
                sleep_at_random(&mut random).await;
                crash_something(&mut fixture, &mut random).await;
                kills += 1;
            }
            sleep_at_random(&mut random).await;
        };
        tokio::select! {
            () = agent.work() => {}
            () = crash_services => {}
        }
    }
    let tasks = agent.next_task;
    let settled = agent.settled_by_a_person;
    println!("{kills} kills, {tasks} effects, {settled} settled by a person");

    assert!(tasks > 0);
    assert!((0..tasks).all(|task| agent.effects.contains_key(&task)));
    for (task, times) in agent.effects {
        assert_eq!(times, 1, "the effect of task {task} was repeated");
    }

    let succeeded = json!({"state": "STEP_STATE_SUCCEEDED"});
    let steps = stored_ids(&fixture.admin, "ListSteps", succeeded).await;
    assert!(agent.finished_steps.iter().all(|id| steps.contains(id)));
    let of_issue = json!({"issue_id": run.issue});
    let comments = stored_ids(&fixture.admin, "ListComments", of_issue).await;
    assert!(agent.comments.iter().all(|id| comments.contains(id)));
    assert!(comments.len() <= tasks + 1, "a retry made a duplicate");
    wait_until("the audit chains verify", async || {
        fixture.cli.run(&["audit", "verify"]).code == 0
    })
    .await;
}
