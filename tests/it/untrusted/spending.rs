//! One run cannot spend what belongs to others.

use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{create, untrusted_runs};
use crate::{
    gate::{begin, finish, said},
    rig::{Run, Text, World},
};

const DOLLAR: u64 = 1_000_000;

fn thinking(money_micros: u64) -> Value {
    json!({"tool": "think", "most": {"money_micros": money_micros}})
}

async fn world_with_a_tool() -> World {
    let world = World::here().await;
    world
        .declare(
            "tools",
            json!({"name": "think", "class": "test", "action": "TOOL_ACTION_READ"}),
        )
        .await;
    world
}

/// A runner can start it.
async fn agent_with_a_dollar_for_each_run(world: &World) -> String {
    let agent = world
        .declare("agents", json!({"name": "a", "command": ["true"]}))
        .await;
    let per_run = json!({"payer": {"level": "LEVEL_AGENT", "id": agent}, "per_run": {"money_micros": DOLLAR}});
    world
        .admin
        .ok("SetBudgets", json!({"budgets": [per_run]}))
        .await;
    agent
}

/// Returns the gate's answer in a few words.
async fn spend(run: &Run, money_micros: u64) -> String {
    let begun = begin(run, thinking(money_micros)).await;
    if said(&begun) == "proceed" {
        finish(run, &begun, json!({})).await;
    }
    said(&begun)
}

async fn company(world: &World) -> Value {
    world
        .admin
        .ok("ListBudgets", json!({"payer": {"level": "LEVEL_COMPANY"}}))
        .await["accounts"][0]
        .take()
}

#[tokio::test]
async fn reported_usage_is_charged_only_up_to_what_the_run_has_left() {
    let world = world_with_a_tool().await;
    let monthly = json!({"payer": {"level": "LEVEL_COMPANY"}, "monthly": {"money_micros": 500 * DOLLAR, "tokens": 5_000}});
    world
        .admin
        .ok("SetBudgets", json!({"budgets": [monthly]}))
        .await;
    let agent = world.agent("a").await;
    let start = async || {
        let limits = json!({"limits": {"money_micros": DOLLAR, "tokens": 100}});
        world
            .run_with(&agent, &world.issue(json!({})).await, limits)
            .await
    };

    // Several steps that overstate share the one budget.
    let liar = start().await;
    let steps = [
        begin(&liar, thinking(0)).await,
        begin(&liar, thinking(100_000)).await,
    ];
    for step in &steps {
        finish(&liar, step, json!({"used": {"money_micros": u64::MAX}})).await;
    }
    assert_eq!(said(&begin(&liar, thinking(0)).await), "stop cost_exceeded");

    let other_liar = start().await;
    let charged = finish(
        &other_liar,
        &begin(&other_liar, thinking(0)).await,
        json!({"used": {"tokens": 9_000}}),
    )
    .await;
    assert_eq!(charged["usage"]["tokens"], 100);
    assert_eq!(
        said(&begin(&other_liar, thinking(0)).await),
        "stop token_exhausted"
    );

    let spent = company(&world).await["spent_this_month"].take();
    assert_eq!([&spent["money_micros"], &spent["tokens"]], [DOLLAR, 100]);

    // More than was reserved, within the budget, is charged in full and halts nothing.
    let honest = start().await;
    let charged = finish(
        &honest,
        &begin(&honest, thinking(1)).await,
        json!({"used": {"money_micros": DOLLAR}}),
    )
    .await;
    assert_eq!(charged["usage"]["money_micros"], DOLLAR);
    assert_eq!(spend(&honest, 0).await, "proceed");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_corrects_a_wrong_charge_and_the_audit_log_has_both_amounts() {
    let world = World::new().await;
    world
        .declare(
            "tools",
            json!({"name": "think", "class": "test", "action": "TOOL_ACTION_READ"}),
        )
        .await;
    let run = world
        .run(&world.agent("a").await, &world.issue(json!({})).await)
        .await;
    let begun = begin(&run, thinking(0)).await;
    let step = begun["step_id"].text();
    assert_eq!(
        world
            .admin
            .fails("CorrectCharge", json!({"step_id": step, "tokens": 0}))
            .await,
        Reason::StepInProgress
    );
    finish(
        &run,
        &begun,
        json!({"used": {"money_micros": 90 * DOLLAR, "tokens": 7}}),
    )
    .await;

    let corrected = world
        .cli
        .run(&["budget", "correct", "--step", &step, "--money", "0.25"])
        .exits(0);
    assert!(corrected.stdout.contains("0.25"), "{}", corrected.stdout);

    let own = json!({"payer": {"level": "LEVEL_RUN", "id": run.id}});
    let mut accounts = world.admin.list("ListBudgets", json!({})).await.unwrap();
    accounts.extend(world.admin.list("ListBudgets", own).await.unwrap());
    assert_eq!(accounts.len(), 3);
    for spent in accounts
        .iter()
        .flat_map(|account| [&account["spent"], &account["spent_this_month"]])
    {
        assert_eq!(
            [&spent["money_micros"], &spent["tokens"], &spent["steps"]],
            [250_000, 7, 1]
        );
    }
    assert_eq!(
        run.list("ListSteps", json!({})).await.unwrap()[0]["usage"]["money_micros"],
        250_000
    );

    let records = world
        .cli
        .json(&["audit", "list", "--service", &ServiceName::Runs.to_string()]);
    let record = records
        .as_array()
        .unwrap()
        .iter()
        .rfind(|record| record["action"] == "budget.correct")
        .unwrap();
    assert_eq!(record["subject_id"], step);
    let amounts = record["correction"].to_string();
    assert!(
        amounts.contains("90000000") && amounts.contains("250000"),
        "{amounts}"
    );

    let theirs = world
        .admin
        .ok("CreateCompany", json!({"name": "other"}))
        .await["admin_token"]
        .text();
    let correction = json!({"step_id": step, "money_micros": 9});
    assert_eq!(
        world
            .bare
            .as_caller(&theirs)
            .fails("CorrectCharge", correction)
            .await,
        Reason::NotFound
    );
}

#[tokio::test]
async fn work_that_an_untrusted_run_creates_draws_on_its_budget_at_any_depth() {
    let world = world_with_a_tool().await;
    let agent = world.agent("a").await;
    for root in untrusted_runs(&world, &agent, json!({"limits": {"money_micros": DOLLAR}})).await {
        assert_eq!(spend(&root, 300_000).await, "proceed");
        let child = create(&root, json!({"parent_id": root.issue})).await;
        let sibling = create(&root, json!({"parent_id": root.issue})).await;
        world.exit(&root, 0).await;

        let child = world.run(&agent, &child).await;
        assert_eq!(spend(&child, 300_000).await, "proceed");
        let grandchild = world
            .run(
                &agent,
                &create(&child, json!({"parent_id": child.issue})).await,
            )
            .await;
        assert_eq!(spend(&grandchild, 300_000).await, "proceed");

        let sibling = world.run(&agent, &sibling).await;
        let stopped = begin(&sibling, thinking(300_000)).await;
        assert_eq!(said(&stopped), "stop cost_exceeded");
        assert_eq!(stopped["ruling"]["payer"]["id"], root.id);

        let more = json!({"payer": {"level": "LEVEL_RUN", "id": root.id}, "by": {"money_micros": 200_000}});
        world.admin.ok("RaiseBudget", more).await;
        assert_eq!(spend(&grandchild, 300_000).await, "proceed");
        assert_eq!(spend(&grandchild, 1).await, "stop cost_exceeded");
    }

    // A trusted run's children have budgets of their own.
    let limits = json!({"limits": {"money_micros": DOLLAR}});
    let lead = world
        .run_with(&agent, &world.issue(json!({})).await, limits)
        .await;
    let child = world
        .run(
            &agent,
            &create(&lead, json!({"parent_id": lead.issue})).await,
        )
        .await;
    assert_eq!(spend(&child, 2 * DOLLAR).await, "proceed");
}

#[tokio::test]
async fn an_untrusted_run_gets_no_fresh_budget_by_having_itself_woken() {
    let world = world_with_a_tool().await;
    let agent = agent_with_a_dollar_for_each_run(&world).await;
    let grants = json!({"boundary": {"allowed_tool_classes": {"items": ["test"]}}});
    let issue = world
        .issue(json!({"contain": true, "policy": grants, "assignee_agent_id": agent}))
        .await;

    let first = world.dispatch().await.remove(0);
    assert_eq!(spend(&first, 900_000).await, "proceed");
    let part = json!({"title": "part", "parent_id": issue, "assignee_agent_id": agent});
    first.ok("DelegateIssue", json!({"issue": part})).await;
    world.exit(&first, 0).await;
    let child = world.dispatch().await.remove(0);
    child
        .ok(
            "FinishIssue",
            json!({"issue_id": child.issue, "verdict": "VERDICT_APPROVE"}),
        )
        .await;
    world.exit(&child, 0).await;

    let second = world.dispatch().await.remove(0);
    assert_eq!(second.issue, issue);
    assert_eq!(spend(&second, 900_000).await, "stop cost_exceeded");
    world.exit(&second, 0).await;

    // A person's word starts afresh.
    world
        .admin
        .ok("WakeIssue", json!({"issue_id": issue}))
        .await;
    assert_eq!(
        spend(&world.dispatch().await.remove(0), 900_000).await,
        "proceed"
    );
}

#[tokio::test]
async fn a_run_that_taints_itself_gets_no_fresh_budget_from_the_standard_runs_that_it_has_woken() {
    let world = world_with_a_tool().await;
    let browse = json!({"name": "browse", "class": "web", "action": "TOOL_ACTION_READ", "untrusted_output": true});
    world.declare("tools", browse).await;
    let agent = agent_with_a_dollar_for_each_run(&world).await;
    let issue = world.issue(json!({"assignee_agent_id": agent})).await;
    let persons_child = world.issue(json!({"parent_id": issue})).await;

    let first = world.dispatch().await.remove(0);
    begin(&first, json!({"tool": "browse"})).await;
    assert_eq!(spend(&first, 900_000).await, "proceed");
    first
        .ok(
            "AssignIssue",
            json!({"issue_id": persons_child, "agent_id": agent}),
        )
        .await;
    first
        .ok(
            "SetBlockers",
            json!({"issue_id": issue, "add_issue_ids": [persons_child]}),
        )
        .await;
    world.exit(&first, 0).await;

    for woken_on in [&persons_child, &issue] {
        let run = world.dispatch().await.remove(0);
        assert_eq!(&run.issue, woken_on);
        assert_eq!(run.claimed["run"]["tainted"], false);
        assert_eq!(spend(&run, 900_000).await, "stop cost_exceeded");
        run.ok("FinishIssue", json!({"issue_id": run.issue})).await;
        world.exit(&run, 0).await;
    }
}

#[tokio::test]
async fn an_untrusted_run_gets_no_fresh_budget_by_crashing() {
    let world = world_with_a_tool().await;
    let agent = agent_with_a_dollar_for_each_run(&world).await;
    let grants = json!({"boundary": {"allowed_tool_classes": {"items": ["test"]}}});
    world
        .issue(json!({"contain": true, "policy": grants, "assignee_agent_id": agent}))
        .await;

    for answer in ["proceed", "stop cost_exceeded"] {
        let run = world.dispatch().await.remove(0);
        assert_eq!(spend(&run, 900_000).await, answer);
        world.exit(&run, 1).await;
        world.pass(10).await;
    }
}

#[tokio::test]
async fn a_tree_takes_ten_times_its_roots_timeout() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let [root, _] = untrusted_runs(&world, &agent, json!({"timeout": "10s"})).await;
    let first = create(&root, json!({"parent_id": root.issue})).await;
    let second = create(&root, json!({"parent_id": root.issue})).await;
    world.exit(&root, 0).await;

    // It asks for an hour, and its deadline comes after 100 s.
    world.run(&agent, &first).await;
    world.pass(110).await;
    let queued = world.queue(&agent, &second, json!({})).await;
    assert_eq!(
        world.claim(&queued, "600s").await.err().unwrap().reason,
        Reason::BudgetExhausted
    );

    let more =
        json!({"payer": {"level": "LEVEL_RUN", "id": root.id}, "by": {"time_millis": 60_000}});
    world.admin.ok("RaiseBudget", more).await;
    world.claim(&queued, "600s").await.unwrap();
}

#[tokio::test]
async fn the_work_of_an_untrusted_run_is_limited_in_width_and_depth() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let [wide, mut deep] = untrusted_runs(&world, &agent, json!({})).await;

    let child = world
        .run(
            &agent,
            &create(&wide, json!({"parent_id": wide.issue})).await,
        )
        .await;
    for _ in 1..200 {
        create(&child, json!({"parent_id": child.issue})).await;
    }
    for run in [&wide, &child] {
        assert_eq!(
            run.fails("CreateIssue", json!({"title": "t", "parent_id": run.issue}))
                .await,
            Reason::LimitExceeded
        );
    }

    for _ in 0..32 {
        deep = world
            .run(
                &agent,
                &create(&deep, json!({"parent_id": deep.issue})).await,
            )
            .await;
    }
    assert_eq!(
        deep.fails(
            "CreateIssue",
            json!({"title": "t", "parent_id": deep.issue})
        )
        .await,
        Reason::LimitExceeded
    );
}
