//! Budgets hold.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{begin, count, finish, said, stage, step, wait, with};
use crate::rig::{Text, World};

fn spending(money: u64) -> Value {
    with(
        step("model", json!({})),
        "most",
        json!({"money_micros": money}),
    )
}

async fn account(world: &World, level: &str, id: &str) -> Value {
    world
        .admin
        .ok(
            "ListBudgets",
            json!({"payer": {"level": format!("LEVEL_{level}"), "id": id}}),
        )
        .await["accounts"][0]
        .take()
}

async fn set_budget(world: &World, level: &str, id: &str, window: &str, limits: Value) {
    world
        .admin
        .ok(
            "SetBudgets",
            json!({"budgets": [{"payer": {"level": format!("LEVEL_{level}"), "id": id}, window: limits}]}),
        )
        .await;
}

#[tokio::test]
async fn budgets_hold_at_any_concurrency_and_at_every_level() {
    let (world, _) = stage(json!({})).await;
    for level in ["RUN", "AGENT", "PROJECT", "COMPANY"] {
        let name = level.to_lowercase();
        let agent = world.agent(&name).await;
        let project = world.declare("projects", json!({"name": name})).await;
        let root = world.issue(json!({"project_id": project})).await;
        let limit = json!({"tool_cost": 100});
        let parent = world
            .run_with(
                &agent,
                &root,
                if level == "RUN" {
                    json!({"limits": limit})
                } else {
                    json!({})
                },
            )
            .await;
        match level {
            "AGENT" => set_budget(&world, level, &agent, "lifetime", limit).await,
            "PROJECT" => set_budget(&world, level, &project, "monthly", limit).await,
            // The three rounds before this one have used 300 of it.
            "COMPANY" => set_budget(&world, level, "", "monthly", json!({"tool_cost": 400})).await,
            _ => {}
        }
        let mut runs = Vec::new();
        for _ in 0..8 {
            runs.push(
                world
                    .run_with(
                        &agent,
                        &world.issue(json!({"parent_id": root})).await,
                        json!({"parent_run_id": parent.id}),
                    )
                    .await,
            );
        }
        let answers =
            join_all((0..64).map(|i| begin(&runs[i % 8], step("costly", json!({"to": i}))))).await;
        assert_eq!(
            (
                count(&answers, "proceed"),
                count(&answers, "stop tool_budget_exceeded")
            ),
            (10, 54),
            "{level}"
        );
        assert!(answers.iter().all(|answer| said(answer) == "proceed"
            || answer["ruling"]["payer"]["level"] == format!("LEVEL_{level}")));
    }
}

#[tokio::test]
async fn a_reservation_is_settled_at_its_real_cost_or_charged_in_full() {
    let (world, run) = stage(json!({"limits": {"money_micros": 100}})).await;
    let answers = join_all((0..20).map(|_| begin(&run, spending(30)))).await;
    let admitted: Vec<_> = answers
        .iter()
        .filter(|answer| said(answer) == "proceed")
        .collect();
    assert_eq!(admitted.len(), 3);
    assert!(
        admitted
            .iter()
            .any(|answer| answer["warnings"][0]["level"] == "LEVEL_RUN"),
        "90% is used"
    );

    for _ in 0..2 {
        finish(&run, admitted[0], json!({"used": {"money_micros": 5}})).await;
    }
    finish(&run, admitted[1], json!({})).await;
    let stands = account(&world, "RUN", &run.id).await;
    assert_eq!(
        [
            &stands["spent"]["money_micros"],
            &stands["reserved"]["money_micros"]
        ],
        [35, 30]
    );
    assert_eq!(said(&begin(&run, spending(35)).await), "proceed");

    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    let stands = account(&world, "COMPANY", "").await;
    assert_eq!(
        [
            &stands["spent"]["money_micros"],
            &stands["reserved"]["money_micros"],
            &stands["reserved"]["time_millis"]
        ],
        [100, 0, 0]
    );
}

#[tokio::test]
async fn a_run_stops_at_its_cap_and_goes_on_once_raised_and_resumed() {
    let (world, _) = stage(json!({})).await;
    let stops = [
        ("steps", 1, "step_limit"),
        ("tokens", 10, "token_exhausted"),
        ("tool_cost", 10, "tool_budget_exceeded"),
        ("money_micros", 10, "cost_exceeded"),
    ];
    for (counted, each, reason) in stops {
        let run = world
            .run_with(
                &world.agent("a").await,
                &world.issue(json!({})).await,
                json!({"limits": {counted: each}}),
            )
            .await;
        let next = with(
            step("costly", json!({})),
            "most",
            json!({"tokens": 10, "money_micros": 10}),
        );
        assert_eq!(
            said(&run.ok("ValidatePlan", json!({"steps": [next, next]})).await["budget"]),
            format!("stop {reason}")
        );
        finish(&run, &begin(&run, next.clone()).await, json!({})).await;
        for step in [next.clone(), step("look", json!({}))] {
            assert_eq!(said(&begin(&run, step).await), format!("stop {reason}"));
        }

        let person = async {
            world
                .admin
                .ok(
                    "RaiseBudget",
                    json!({"payer": {"level": "LEVEL_RUN", "id": run.id}, "by": {counted: each}}),
                )
                .await;
            world.admin.ok("ResumeRun", json!({"run_id": run.id})).await;
        };
        finish(
            &run,
            &tokio::join!(wait(&run, next.clone()), person).0,
            json!({}),
        )
        .await;
        begin(&run, next).await;
        let ended = world
            .service("runner")
            .ok("FinishRun", json!({"run_id": run.id, "exit_code": 0}))
            .await["run"]
            .take();
        assert_eq!(
            [ended["status"].text(), ended["stop_reason"].text()],
            [
                "RUN_STATUS_FAILED".into(),
                format!("STOP_REASON_{}", reason.to_uppercase())
            ]
        );
    }
}

#[tokio::test]
async fn every_run_has_finite_limits_and_the_lowest_counts() {
    let (world, run) = stage(json!({})).await;
    let limits = account(&world, "RUN", &run.id).await["budget"]["lifetime"].take();
    assert!(
        ["steps", "tokens", "tool_cost", "money_micros"]
            .iter()
            .all(|counted| limits[counted].is_u64()),
        "{limits}"
    );

    set_budget(
        &world,
        "COMPANY",
        "",
        "per_run",
        json!({"steps": 5, "tokens": 50}),
    )
    .await;
    let run = world
        .run_with(
            &world.agent("a").await,
            &world.issue(json!({})).await,
            json!({"limits": {"steps": 9, "tokens": 7}}),
        )
        .await;
    let limits = account(&world, "RUN", &run.id).await["budget"]["lifetime"].take();
    assert_eq!([&limits["steps"], &limits["tokens"]], [5, 7]);
}

#[tokio::test]
async fn a_time_budget_shortens_deadlines_and_then_refuses_claims() {
    let (world, _) = stage(json!({})).await;
    let agent = world.agent("timed").await;
    set_budget(
        &world,
        "AGENT",
        &agent,
        "lifetime",
        json!({"time_millis": 90 * 60_000}),
    )
    .await;
    let queue = async || {
        world
            .queue(
                &agent,
                &world.issue(json!({})).await,
                json!({"timeout": "3600s"}),
            )
            .await
    };
    let minutes = |run: &Value| {
        let time = |field: &str| humantime::parse_rfc3339(&run[field].text()).unwrap();
        time("deadline")
            .duration_since(time("start_time"))
            .unwrap()
            .as_secs()
            / 60
    };
    let first = world.claim(&queue().await, "60s").await.unwrap();
    let second = world.claim(&queue().await, "60s").await.unwrap();
    assert_eq!(
        [
            minutes(&first.claimed["run"]),
            minutes(&second.claimed["run"])
        ],
        [60, 30]
    );

    let third = queue().await;
    assert_eq!(
        world.claim(&third, "60s").await.err().unwrap().reason,
        Reason::BudgetExhausted
    );
    world
        .admin
        .ok("CancelRun", json!({"run_id": first.id}))
        .await;
    world.claim(&third, "60s").await.map(drop).unwrap();
}

#[tokio::test]
async fn the_same_setback_again_and_again_stops_a_run_and_a_success_resets_that() {
    let (_world, run) = stage(json!({})).await;
    let fail = async || {
        finish(
            &run,
            &begin(&run, step("look", json!({"to": "tests"}))).await,
            json!({"state": "STEP_STATE_FAILED"}),
        )
        .await
    };
    for _ in 0..3 {
        for _ in 0..4 {
            fail().await;
        }
        finish(
            &run,
            &begin(&run, step("look", json!({"to": "edit"}))).await,
            json!({}),
        )
        .await;
    }
    for _ in 0..5 {
        assert_eq!(
            said(&begin(&run, step("nope", json!({}))).await),
            "deny tool_not_declared"
        );
    }
    assert_eq!(
        said(&begin(&run, step("look", json!({}))).await),
        "stop no_progress"
    );
}

#[tokio::test]
async fn a_pause_cancels_all_its_runs_and_admits_no_more() {
    let (world, bystander) = stage(json!({})).await;
    let agent = world.agent("b").await;
    let project = world.declare("projects", json!({"name": "p"})).await;
    for who in [&["--agent", "b"][..], &["--project", "p"], &["--company"]] {
        let run = world
            .run(&agent, &world.issue(json!({"project_id": project})).await)
            .await;
        bystander.ok("GetCaller", json!({})).await;
        world.cli.json(&[&["budget", "pause"], who].concat());
        assert_eq!(run.fails("GetCaller", json!({})).await, Reason::RunEnded);
        assert_eq!(
            world.cli.json(&["runs", "get", &run.id])["stop_reason"],
            "paused"
        );

        let queued = world.queue(&agent, &run.issue, json!({})).await;
        assert_eq!(
            world.claim(&queued, "60s").await.err().unwrap().reason,
            Reason::Paused
        );
        world.cli.json(&[&["budget", "unpause"], who].concat());
        world.claim(&queued, "60s").await.map(drop).unwrap();
    }
}
