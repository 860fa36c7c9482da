//! A step is admitted only if its reservation fits every budget above it.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{begin, count, finish, perform, ruling_on, said, set_up, step, wait, with};
use crate::rig::{Fixture, Run, Text};

/// A step that reserves this much money.
fn spending(money_micros: u64) -> Value {
    let most = json!({"money_micros": money_micros});
    with(step("model", json!({})), "most", most)
}

fn payer(level: &str, id: &str) -> Value {
    json!({"level": format!("LEVEL_{level}"), "id": id})
}

async fn account(fixture: &Fixture, level: &str, id: &str) -> Value {
    let request = json!({"payer": payer(level, id)});
    fixture.admin.ok("ListBudgets", request).await["accounts"][0].take()
}

async fn set_budget(fixture: &Fixture, level: &str, id: &str, window: &str, limits: Value) {
    let request = json!({"budgets": [{"payer": payer(level, id), window: limits}]});
    fixture.admin.ok("SetBudgets", request).await;
}

async fn run_with_limits(fixture: &Fixture, limits: Value) -> Run {
    let issue = fixture.issue(json!({})).await;
    fixture.run_of("a", &issue, json!({"limits": limits})).await
}

#[tokio::test]
async fn budgets_hold_at_any_concurrency_and_at_every_level() {
    let (fixture, _) = set_up(json!({})).await;
    for level in ["RUN", "AGENT", "PROJECT", "COMPANY"] {
        let name = level.to_lowercase();
        let agent = fixture.agent(&name).await;
        let project = fixture.declare("projects", json!({"name": name})).await;
        let root = fixture.issue(json!({"project_id": project})).await;
        let limit = json!({"tool_cost": 100});
        let run_fields = match level {
            "RUN" => json!({"limits": limit}),
            _ => json!({}),
        };
        let parent = fixture.run_with(&agent, &root, run_fields).await;
        match level {
            "AGENT" => set_budget(&fixture, level, &agent, "lifetime", limit).await,
            "PROJECT" => set_budget(&fixture, level, &project, "monthly", limit).await,
            // The three rounds before this one have used 300 of it.
            "COMPANY" => {
                set_budget(&fixture, level, "", "monthly", json!({"tool_cost": 400})).await
            }
            _ => {}
        }
        let mut runs = Vec::new();
        for _ in 0..8 {
            let issue = fixture.issue(json!({"parent_id": root})).await;
            let fields = json!({"parent_run_id": parent.id});
            runs.push(fixture.run_with(&agent, &issue, fields).await);
        }

        let calls = (0..64).map(|i| begin(&runs[i % 8], step("costly", json!({"to": i}))));
        let answers = join_all(calls).await;
        assert_eq!(count(&answers, "proceed"), 10, "{level}");
        assert_eq!(count(&answers, "stop tool_budget_exceeded"), 54, "{level}");
        for stopped in answers.iter().filter(|answer| said(answer) != "proceed") {
            assert_eq!(
                stopped["ruling"]["payer"]["level"],
                format!("LEVEL_{level}")
            );
        }
    }
}

#[tokio::test]
async fn a_reservation_is_settled_at_its_real_cost_or_charged_in_full() {
    let (fixture, run) = set_up(json!({"limits": {"money_micros": 100}})).await;
    let mut admitted = join_all((0..20).map(|_| begin(&run, spending(30)))).await;
    admitted.retain(|answer| said(answer) == "proceed");
    assert_eq!(admitted.len(), 3);
    let was_warned = admitted
        .iter()
        .any(|answer| answer["warnings"][0]["level"] == "LEVEL_RUN");
    assert!(was_warned, "90% is used");

    // A report that is repeated counts once.
    for _ in 0..2 {
        finish(&run, &admitted[0], json!({"used": {"money_micros": 5}})).await;
    }
    finish(&run, &admitted[1], json!({})).await;
    let of_run = account(&fixture, "RUN", &run.id).await;
    assert_eq!(of_run["spent"]["money_micros"], 35);
    assert_eq!(of_run["reserved"]["money_micros"], 30);
    assert_eq!(ruling_on(&run, spending(35)).await, "proceed");

    fixture.cancel(&run).await;
    let of_company = account(&fixture, "COMPANY", "").await;
    assert_eq!(of_company["spent"]["money_micros"], 100);
    assert_eq!(of_company["reserved"]["money_micros"], 0);
    assert_eq!(of_company["reserved"]["time_millis"], 0);
}

#[tokio::test]
async fn a_run_stops_at_its_cap_and_goes_on_once_raised_and_resumed() {
    let (fixture, _) = set_up(json!({})).await;
    let most = json!({"tokens": 10, "money_micros": 10});
    let costly = with(step("costly", json!({})), "most", most);
    let cases = [
        ("steps", 1, "step_limit"),
        ("tokens", 10, "token_exhausted"),
        ("tool_cost", 10, "tool_budget_exceeded"),
        ("money_micros", 10, "cost_exceeded"),
    ];
    for (resource, per_step, reason) in cases {
        let run = run_with_limits(&fixture, json!({resource: per_step})).await;
        let stop = format!("stop {reason}");
        let plan = json!({"steps": [costly, costly]});
        assert_eq!(said(&run.ok("ValidatePlan", plan).await["budget"]), stop);
        perform(&run, costly.clone(), json!({})).await;
        for step in [costly.clone(), step("look", json!({}))] {
            assert_eq!(ruling_on(&run, step).await, stop);
        }

        let raise_and_resume = async {
            let raise = json!({"payer": payer("RUN", &run.id), "by": {resource: per_step}});
            fixture.admin.ok("RaiseBudget", raise).await;
            fixture
                .admin
                .ok("ResumeRun", json!({"run_id": run.id}))
                .await;
        };
        let (resumed, ()) = tokio::join!(wait(&run, costly.clone()), raise_and_resume);
        finish(&run, &resumed, json!({})).await;

        assert_eq!(ruling_on(&run, costly.clone()).await, stop);
        let ended = fixture.exit(&run, 0).await;
        assert_eq!(ended["status"], "RUN_STATUS_FAILED");
        assert_eq!(
            ended["stop_reason"],
            format!("STOP_REASON_{}", reason.to_uppercase())
        );
    }
}

#[tokio::test]
async fn every_run_has_finite_limits_and_the_lowest_counts() {
    let (fixture, run) = set_up(json!({})).await;
    let limits = account(&fixture, "RUN", &run.id).await["budget"]["lifetime"].take();
    for resource in ["steps", "tokens", "tool_cost", "money_micros"] {
        assert!(limits[resource].is_u64(), "{limits}");
    }

    let per_run = json!({"steps": 5, "tokens": 50});
    set_budget(&fixture, "COMPANY", "", "per_run", per_run).await;
    let run = run_with_limits(&fixture, json!({"steps": 9, "tokens": 7})).await;
    let limits = account(&fixture, "RUN", &run.id).await["budget"]["lifetime"].take();
    assert_eq!(limits["steps"], 5);
    assert_eq!(limits["tokens"], 7);
}

async fn queue_for_an_hour(fixture: &Fixture, agent: &str) -> String {
    let issue = fixture.issue(json!({})).await;
    fixture
        .queue(agent, &issue, json!({"timeout": "3600s"}))
        .await
}

fn minutes_allowed(run: &Run) -> u64 {
    let run = &run.claimed["run"];
    let start = humantime::parse_rfc3339(&run["start_time"].text()).unwrap();
    let deadline = humantime::parse_rfc3339(&run["deadline"].text()).unwrap();
    deadline.duration_since(start).unwrap().as_secs() / 60
}

#[tokio::test]
async fn a_time_budget_shortens_deadlines_and_then_refuses_claims() {
    let (fixture, _) = set_up(json!({})).await;
    let agent = fixture.agent("timed").await;
    let limit = json!({"time_millis": 90 * 60_000});
    set_budget(&fixture, "AGENT", &agent, "lifetime", limit).await;

    let first = queue_for_an_hour(&fixture, &agent).await;
    let first = fixture.claim(&first, "60s").await.unwrap();
    assert_eq!(minutes_allowed(&first), 60);
    let second = queue_for_an_hour(&fixture, &agent).await;
    let second = fixture.claim(&second, "60s").await.unwrap();
    assert_eq!(minutes_allowed(&second), 30);

    let third = queue_for_an_hour(&fixture, &agent).await;
    let refusal = fixture.claim(&third, "60s").await.err().unwrap();
    assert_eq!(refusal.reason, Reason::BudgetExhausted);
    fixture.cancel(&first).await;
    fixture.claim(&third, "60s").await.unwrap();
}

#[tokio::test]
async fn the_same_setback_again_and_again_stops_a_run_and_a_success_resets_that() {
    let (_world, run) = set_up(json!({})).await;
    for _ in 0..3 {
        for _ in 0..4 {
            let failed = json!({"state": "STEP_STATE_FAILED"});
            perform(&run, step("look", json!({"to": "tests"})), failed).await;
        }
        perform(&run, step("look", json!({"to": "edit"})), json!({})).await;
    }
    for _ in 0..5 {
        let ruling = ruling_on(&run, step("nope", json!({}))).await;
        assert_eq!(ruling, "deny tool_not_declared");
    }
    let ruling = ruling_on(&run, step("look", json!({}))).await;
    assert_eq!(ruling, "stop no_progress");
}

#[tokio::test]
async fn a_pause_cancels_all_its_runs_and_admits_no_more() {
    let (fixture, bystander) = set_up(json!({})).await;
    let agent = fixture.agent("b").await;
    let project = fixture.declare("projects", json!({"name": "p"})).await;
    for scope in [&["--agent", "b"][..], &["--project", "p"], &["--company"]] {
        let issue = fixture.issue(json!({"project_id": project})).await;
        let run = fixture.run(&agent, &issue).await;
        // The pauses before this one did not cover it.
        bystander.ok("GetCaller", json!({})).await;
        fixture.cli.json(&[&["budget", "pause"], scope].concat());
        assert_eq!(run.fails("GetCaller", json!({})).await, Reason::RunEnded);
        let ended = fixture.cli.json(&["runs", "get", &run.id]);
        assert_eq!(ended["stop_reason"], "paused");

        let queued = fixture.queue(&agent, &issue, json!({})).await;
        let refusal = fixture.claim(&queued, "60s").await.err().unwrap();
        assert_eq!(refusal.reason, Reason::Paused);
        fixture.cli.json(&[&["budget", "unpause"], scope].concat());
        fixture.claim(&queued, "60s").await.unwrap();
    }
}
