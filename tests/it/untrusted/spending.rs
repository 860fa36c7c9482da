//! One run cannot spend what belongs to others.

use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{
    contained_with_tools, create_child, declare_tools, run_on_child, standard_run, untrusted_runs,
};
use crate::{
    gate::{begin, finish, perform, ruling_on, said},
    rig::{Run, Text, World},
};

/// In the millionths that budgets count.
const DOLLAR: u64 = 1_000_000;

/// A step that reserves this much money.
fn thinking(money_micros: u64) -> Value {
    json!({"tool": "think", "most": {"money_micros": money_micros}})
}

async fn world_with_tools() -> World {
    let world = World::here().await;
    declare_tools(&world).await;
    world
}

async fn set_budget(world: &World, budget: Value) {
    let request = json!({"budgets": [budget]});
    world.admin.ok("SetBudgets", request).await;
}

async fn raise_budget(world: &World, run: &Run, by: Value) {
    let request = json!({"payer": {"level": "LEVEL_RUN", "id": run.id}, "by": by});
    world.admin.ok("RaiseBudget", request).await;
}

/// Declares an agent that a runner can start.
async fn agent_with_a_dollar_for_each_run(world: &World) -> String {
    let agent = json!({"name": "a", "command": ["true"]});
    let agent = world.declare("agents", agent).await;
    let payer = json!({"level": "LEVEL_AGENT", "id": agent});
    let budget = json!({"payer": payer, "per_run": {"money_micros": DOLLAR}});
    set_budget(world, budget).await;
    agent
}

async fn run_with_limits(world: &World, limits: &Value) -> Run {
    let issue = world.issue(json!({})).await;
    world.run_of("a", &issue, json!({"limits": limits})).await
}

async fn assign_contained_issue(world: &World, agent: &str) -> String {
    let mut issue = contained_with_tools();
    issue["assignee_agent_id"] = agent.into();
    world.issue(issue).await
}

async fn next_run(world: &World) -> Run {
    world.dispatch().await.remove(0)
}

/// Spends the money if the gate lets the run, and returns what the gate said.
async fn spend(run: &Run, money_micros: u64) -> String {
    let begun = begin(run, thinking(money_micros)).await;
    if said(&begun) == "proceed" {
        finish(run, &begun, json!({})).await;
    }
    said(&begun)
}

#[tokio::test]
async fn reported_usage_is_charged_only_up_to_what_the_run_has_left() {
    let world = world_with_tools().await;
    let company = json!({"level": "LEVEL_COMPANY"});
    let monthly = json!({"money_micros": 500 * DOLLAR, "tokens": 5_000});
    set_budget(&world, json!({"payer": company, "monthly": monthly})).await;
    let limits = json!({"money_micros": DOLLAR, "tokens": 100});

    // Several steps that overstate share the one budget.
    let liar = run_with_limits(&world, &limits).await;
    let steps = [
        begin(&liar, thinking(0)).await,
        begin(&liar, thinking(100_000)).await,
    ];
    for step in &steps {
        finish(&liar, step, json!({"used": {"money_micros": u64::MAX}})).await;
    }
    assert_eq!(ruling_on(&liar, thinking(0)).await, "stop cost_exceeded");

    let liar = run_with_limits(&world, &limits).await;
    let charged = perform(&liar, thinking(0), json!({"used": {"tokens": 9_000}})).await;
    assert_eq!(charged["usage"]["tokens"], 100);
    assert_eq!(ruling_on(&liar, thinking(0)).await, "stop token_exhausted");

    let budgets = world
        .admin
        .ok("ListBudgets", json!({"payer": company}))
        .await;
    let spent = &budgets["accounts"][0]["spent_this_month"];
    assert_eq!(spent["money_micros"], DOLLAR);
    assert_eq!(spent["tokens"], 100);

    // More than was reserved, within the budget, is charged in full and halts nothing.
    let honest = run_with_limits(&world, &limits).await;
    let report = json!({"used": {"money_micros": DOLLAR}});
    let charged = perform(&honest, thinking(1), report).await;
    assert_eq!(charged["usage"]["money_micros"], DOLLAR);
    assert_eq!(spend(&honest, 0).await, "proceed");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_corrects_a_wrong_charge_and_the_audit_log_has_both_amounts() {
    let world = World::new().await;
    declare_tools(&world).await;
    let run = standard_run(&world, &world.agent("a").await).await;
    let begun = begin(&run, thinking(0)).await;
    let step = begun["step_id"].text();
    let too_early = json!({"step_id": step, "tokens": 0});
    let reason = world.admin.fails("CorrectCharge", too_early).await;
    assert_eq!(reason, Reason::StepInProgress);
    let report = json!({"used": {"money_micros": 90 * DOLLAR, "tokens": 7}});
    finish(&run, &begun, report).await;

    let correct = ["budget", "correct", "--step", &step, "--money", "0.25"];
    let printed = world.cli.run(&correct).exits(0).stdout;
    assert!(printed.contains("0.25"), "{printed}");

    let of_run = json!({"payer": {"level": "LEVEL_RUN", "id": run.id}});
    let mut accounts = world.admin.list("ListBudgets", json!({})).await.unwrap();
    accounts.extend(world.admin.list("ListBudgets", of_run).await.unwrap());
    assert_eq!(accounts.len(), 3);
    for account in &accounts {
        for spent in [&account["spent"], &account["spent_this_month"]] {
            assert_eq!(spent["money_micros"], 250_000);
            assert_eq!(spent["tokens"], 7);
            assert_eq!(spent["steps"], 1);
        }
    }
    let steps = run.list("ListSteps", json!({})).await.unwrap();
    assert_eq!(steps[0]["usage"]["money_micros"], 250_000);

    let records = world.cli.json(&["audit", "list", "--service", "runs"]);
    let mut records = records.as_array().unwrap().iter();
    let record = records
        .rfind(|record| record["action"] == "budget.correct")
        .unwrap();
    assert_eq!(record["subject_id"], step);
    let amounts = record["correction"].to_string();
    assert!(amounts.contains("90000000"), "{amounts}");
    assert!(amounts.contains("250000"), "{amounts}");

    let outsider = world.company("other").await.admin;
    let correction = json!({"step_id": step, "money_micros": 9});
    let reason = outsider.fails("CorrectCharge", correction).await;
    assert_eq!(reason, Reason::NotFound);
}

#[tokio::test]
async fn work_that_an_untrusted_run_creates_draws_on_its_budget_at_any_depth() {
    let world = world_with_tools().await;
    let agent = world.agent("a").await;
    let limits = json!({"money_micros": DOLLAR});
    for root in untrusted_runs(&world, &agent, json!({"limits": limits})).await {
        assert_eq!(spend(&root, 300_000).await, "proceed");
        let child = create_child(&root).await;
        let sibling = create_child(&root).await;
        world.exit(&root, 0).await;

        let child = world.run(&agent, &child).await;
        assert_eq!(spend(&child, 300_000).await, "proceed");
        let grandchild = run_on_child(&world, &agent, &child).await;
        assert_eq!(spend(&grandchild, 300_000).await, "proceed");

        let sibling = world.run(&agent, &sibling).await;
        let stopped = begin(&sibling, thinking(300_000)).await;
        assert_eq!(said(&stopped), "stop cost_exceeded");
        assert_eq!(stopped["ruling"]["payer"]["id"], root.id);

        raise_budget(&world, &root, json!({"money_micros": 200_000})).await;
        assert_eq!(spend(&grandchild, 300_000).await, "proceed");
        assert_eq!(spend(&grandchild, 1).await, "stop cost_exceeded");
    }

    // A trusted run's children have budgets of their own.
    let lead = run_with_limits(&world, &limits).await;
    let child = run_on_child(&world, &agent, &lead).await;
    assert_eq!(spend(&child, 2 * DOLLAR).await, "proceed");
}

#[tokio::test]
async fn an_untrusted_run_gets_no_fresh_budget_by_having_itself_woken() {
    let world = world_with_tools().await;
    let agent = agent_with_a_dollar_for_each_run(&world).await;
    let issue = assign_contained_issue(&world, &agent).await;

    let first = next_run(&world).await;
    assert_eq!(spend(&first, 900_000).await, "proceed");
    let part = json!({"title": "part", "parent_id": issue, "assignee_agent_id": agent});
    first.ok("DelegateIssue", json!({"issue": part})).await;
    world.exit(&first, 0).await;
    let child = next_run(&world).await;
    let verdict = json!({"issue_id": child.issue, "verdict": "VERDICT_APPROVE"});
    child.ok("FinishIssue", verdict).await;
    world.exit(&child, 0).await;

    let second = next_run(&world).await;
    assert_eq!(second.issue, issue);
    assert_eq!(spend(&second, 900_000).await, "stop cost_exceeded");
    world.exit(&second, 0).await;

    // A run that a person wakes has a fresh budget.
    world
        .admin
        .ok("WakeIssue", json!({"issue_id": issue}))
        .await;
    assert_eq!(spend(&next_run(&world).await, 900_000).await, "proceed");
}

#[tokio::test]
async fn a_run_that_taints_itself_gets_no_fresh_budget_from_the_standard_runs_that_it_has_woken() {
    let world = world_with_tools().await;
    let agent = agent_with_a_dollar_for_each_run(&world).await;
    let issue = world.issue(json!({"assignee_agent_id": agent})).await;
    let persons_child = world.issue(json!({"parent_id": issue})).await;

    let first = next_run(&world).await;
    begin(&first, json!({"tool": "browse"})).await;
    assert_eq!(spend(&first, 900_000).await, "proceed");
    let assign = json!({"issue_id": persons_child, "agent_id": agent});
    first.ok("AssignIssue", assign).await;
    let wait_for_child = json!({"issue_id": issue, "add_issue_ids": [persons_child]});
    first.ok("SetBlockers", wait_for_child).await;
    world.exit(&first, 0).await;

    for woken_on in [&persons_child, &issue] {
        let run = next_run(&world).await;
        assert_eq!(&run.issue, woken_on);
        assert_eq!(run.claimed["run"]["tainted"], false);
        assert_eq!(spend(&run, 900_000).await, "stop cost_exceeded");
        run.ok("FinishIssue", json!({"issue_id": run.issue})).await;
        world.exit(&run, 0).await;
    }
}

#[tokio::test]
async fn an_untrusted_run_gets_no_fresh_budget_by_crashing() {
    let world = world_with_tools().await;
    let agent = agent_with_a_dollar_for_each_run(&world).await;
    assign_contained_issue(&world, &agent).await;

    for answer in ["proceed", "stop cost_exceeded"] {
        let run = next_run(&world).await;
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
    let first = create_child(&root).await;
    let second = create_child(&root).await;
    world.exit(&root, 0).await;

    // It asks for an hour, and its deadline comes after 100 s.
    world.run(&agent, &first).await;
    world.pass(110).await;
    let queued = world.queue(&agent, &second, json!({})).await;
    let refusal = world.claim(&queued, "600s").await.err().unwrap();
    assert_eq!(refusal.reason, Reason::BudgetExhausted);

    raise_budget(&world, &root, json!({"time_millis": 60_000})).await;
    world.claim(&queued, "600s").await.unwrap();
}

#[tokio::test]
async fn the_work_of_an_untrusted_run_is_limited_in_width_and_depth() {
    let world = World::here().await;
    let agent = world.agent("a").await;
    let [wide, mut deep] = untrusted_runs(&world, &agent, json!({})).await;

    let child_of_wide = run_on_child(&world, &agent, &wide).await;
    for _ in 1..200 {
        create_child(&child_of_wide).await;
    }
    for _ in 0..32 {
        deep = run_on_child(&world, &agent, &deep).await;
    }
    for run in [wide, child_of_wide, deep] {
        let one_more = json!({"title": "t", "parent_id": run.issue});
        assert_eq!(
            run.fails("CreateIssue", one_more).await,
            Reason::LimitExceeded
        );
    }
}
