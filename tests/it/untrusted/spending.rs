//! One run cannot spend what belongs to others.

use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{
    contained_with_tools, create_child, declare_tools, run_on_child, standard_run, untrusted_runs,
};
use crate::{
    gate::{begin, finish, perform, ruling_on, said},
    rig::{Fixture, Run, Text},
};

/// In the millionths that budgets count.
const DOLLAR: u64 = 1_000_000;

/// A step that reserves this much money.
fn thinking(money_micros: u64) -> Value {
    json!({"tool": "think", "most": {"money_micros": money_micros}})
}

async fn world_with_tools() -> Fixture {
    let fixture = Fixture::in_process().await;
    declare_tools(&fixture).await;
    fixture
}

async fn set_budget(fixture: &Fixture, budget: Value) {
    let request = json!({"budgets": [budget]});
    fixture.admin.ok("SetBudgets", request).await;
}

async fn raise_budget(fixture: &Fixture, run: &Run, by: Value) {
    let request = json!({"payer": {"level": "LEVEL_RUN", "id": run.id}, "by": by});
    fixture.admin.ok("RaiseBudget", request).await;
}

/// Declares an agent that a runner can start.
async fn agent_with_a_dollar_for_each_run(fixture: &Fixture) -> String {
    let agent = json!({"name": "a", "command": ["true"]});
    let agent = fixture.declare("agents", agent).await;
    let payer = json!({"level": "LEVEL_AGENT", "id": agent});
    let budget = json!({"payer": payer, "per_run": {"money_micros": DOLLAR}});
    set_budget(fixture, budget).await;
    agent
}

async fn run_with_limits(fixture: &Fixture, limits: &Value) -> Run {
    let issue = fixture.issue(json!({})).await;
    fixture.run_of("a", &issue, json!({"limits": limits})).await
}

async fn assign_contained_issue(fixture: &Fixture, agent: &str) -> String {
    let mut issue = contained_with_tools();
    issue["assignee_agent_id"] = agent.into();
    fixture.issue(issue).await
}

async fn next_run(fixture: &Fixture) -> Run {
    fixture.dispatch().await.remove(0)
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
    let fixture = world_with_tools().await;
    let company = json!({"level": "LEVEL_COMPANY"});
    let monthly = json!({"money_micros": 500 * DOLLAR, "tokens": 5_000});
    set_budget(&fixture, json!({"payer": company, "monthly": monthly})).await;
    let limits = json!({"money_micros": DOLLAR, "tokens": 100});

    // Several steps that overstate share the one budget.
    let liar = run_with_limits(&fixture, &limits).await;
    let steps = [
        begin(&liar, thinking(0)).await,
        begin(&liar, thinking(100_000)).await,
    ];
    for step in &steps {
        finish(&liar, step, json!({"used": {"money_micros": u64::MAX}})).await;
    }
    assert_eq!(ruling_on(&liar, thinking(0)).await, "stop cost_exceeded");

    let liar = run_with_limits(&fixture, &limits).await;
    let charged = perform(&liar, thinking(0), json!({"used": {"tokens": 9_000}})).await;
    assert_eq!(charged["usage"]["tokens"], 100);
    assert_eq!(ruling_on(&liar, thinking(0)).await, "stop token_exhausted");

    let budgets = fixture
        .admin
        .ok("ListBudgets", json!({"payer": company}))
        .await;
    let spent = &budgets["accounts"][0]["spent_this_month"];
    assert_eq!(spent["money_micros"], DOLLAR);
    assert_eq!(spent["tokens"], 100);

    // More than was reserved, within the budget, is charged in full and halts nothing.
    let honest = run_with_limits(&fixture, &limits).await;
    let report = json!({"used": {"money_micros": DOLLAR}});
    let charged = perform(&honest, thinking(1), report).await;
    assert_eq!(charged["usage"]["money_micros"], DOLLAR);
    assert_eq!(spend(&honest, 0).await, "proceed");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_admin_corrects_a_wrong_charge_and_the_audit_log_has_both_amounts() {
    let fixture = Fixture::new().await;
    declare_tools(&fixture).await;
    let run = standard_run(&fixture, &fixture.agent("a").await).await;
    let begun = begin(&run, thinking(0)).await;
    let step = begun["step_id"].text();
    let too_early = json!({"step_id": step, "tokens": 0});
    let reason = fixture.admin.fails("CorrectCharge", too_early).await;
    assert_eq!(reason, Reason::StepInProgress);
    let report = json!({"used": {"money_micros": 90 * DOLLAR, "tokens": 7}});
    finish(&run, &begun, report).await;

    let correct = ["budget", "correct", "--step", &step, "--money", "0.25"];
    let printed = fixture.cli.run(&correct).exits(0).stdout;
    assert!(printed.contains("0.25"), "{printed}");

    let of_run = json!({"payer": {"level": "LEVEL_RUN", "id": run.id}});
    let mut accounts = fixture.admin.list("ListBudgets", json!({})).await.unwrap();
    accounts.extend(fixture.admin.list("ListBudgets", of_run).await.unwrap());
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

    let records = fixture.cli.json(&["audit", "list", "--service", "runs"]);
    let mut records = records.as_array().unwrap().iter();
    let record = records
        .rfind(|record| record["action"] == "budget.correct")
        .unwrap();
    assert_eq!(record["subject_id"], step);
    let amounts = record["correction"].to_string();
    assert!(amounts.contains("90000000"), "{amounts}");
    assert!(amounts.contains("250000"), "{amounts}");

    let outsider = fixture.company("other").await.admin;
    let correction = json!({"step_id": step, "money_micros": 9});
    let reason = outsider.fails("CorrectCharge", correction).await;
    assert_eq!(reason, Reason::NotFound);
}

#[tokio::test]
async fn work_that_an_untrusted_run_creates_draws_on_its_budget_at_any_depth() {
    let fixture = world_with_tools().await;
    let agent = fixture.agent("a").await;
    let limits = json!({"money_micros": DOLLAR});
    for root in untrusted_runs(&fixture, &agent, json!({"limits": limits})).await {
        assert_eq!(spend(&root, 300_000).await, "proceed");
        let child = create_child(&root).await;
        let sibling = create_child(&root).await;
        fixture.exit(&root, 0).await;

        let child = fixture.run(&agent, &child).await;
        assert_eq!(spend(&child, 300_000).await, "proceed");
        let grandchild = run_on_child(&fixture, &agent, &child).await;
        assert_eq!(spend(&grandchild, 300_000).await, "proceed");

        let sibling = fixture.run(&agent, &sibling).await;
        let stopped = begin(&sibling, thinking(300_000)).await;
        assert_eq!(said(&stopped), "stop cost_exceeded");
        assert_eq!(stopped["ruling"]["payer"]["id"], root.id);

        raise_budget(&fixture, &root, json!({"money_micros": 200_000})).await;
        assert_eq!(spend(&grandchild, 300_000).await, "proceed");
        assert_eq!(spend(&grandchild, 1).await, "stop cost_exceeded");
    }

    // A trusted run's children have budgets of their own.
    let lead = run_with_limits(&fixture, &limits).await;
    let child = run_on_child(&fixture, &agent, &lead).await;
    assert_eq!(spend(&child, 2 * DOLLAR).await, "proceed");
}

#[tokio::test]
async fn an_untrusted_run_gets_no_fresh_budget_by_having_itself_woken() {
    let fixture = world_with_tools().await;
    let agent = agent_with_a_dollar_for_each_run(&fixture).await;
    let issue = assign_contained_issue(&fixture, &agent).await;

    let first = next_run(&fixture).await;
    assert_eq!(spend(&first, 900_000).await, "proceed");
    let part = json!({"title": "part", "parent_id": issue, "assignee_agent_id": agent});
    first.ok("DelegateIssue", json!({"issue": part})).await;
    fixture.exit(&first, 0).await;
    let child = next_run(&fixture).await;
    let verdict = json!({"issue_id": child.issue, "verdict": "VERDICT_APPROVE"});
    child.ok("FinishIssue", verdict).await;
    fixture.exit(&child, 0).await;

    let second = next_run(&fixture).await;
    assert_eq!(second.issue, issue);
    assert_eq!(spend(&second, 900_000).await, "stop cost_exceeded");
    fixture.exit(&second, 0).await;

    // A run that a person wakes has a fresh budget.
    fixture
        .admin
        .ok("WakeIssue", json!({"issue_id": issue}))
        .await;
    assert_eq!(spend(&next_run(&fixture).await, 900_000).await, "proceed");
}

#[tokio::test]
async fn a_run_that_taints_itself_gets_no_fresh_budget_from_the_standard_runs_that_it_has_woken() {
    let fixture = world_with_tools().await;
    let agent = agent_with_a_dollar_for_each_run(&fixture).await;
    let issue = fixture.issue(json!({"assignee_agent_id": agent})).await;
    let persons_child = fixture.issue(json!({"parent_id": issue})).await;

    let first = next_run(&fixture).await;
    begin(&first, json!({"tool": "browse"})).await;
    assert_eq!(spend(&first, 900_000).await, "proceed");
    let assign = json!({"issue_id": persons_child, "agent_id": agent});
    first.ok("AssignIssue", assign).await;
    let wait_for_child = json!({"issue_id": issue, "add_issue_ids": [persons_child]});
    first.ok("SetBlockers", wait_for_child).await;
    fixture.exit(&first, 0).await;

    for woken_on in [&persons_child, &issue] {
        let run = next_run(&fixture).await;
        assert_eq!(&run.issue, woken_on);
        assert_eq!(run.claimed["run"]["tainted"], false);
        assert_eq!(spend(&run, 900_000).await, "stop cost_exceeded");
        run.ok("FinishIssue", json!({"issue_id": run.issue})).await;
        fixture.exit(&run, 0).await;
    }
}

#[tokio::test]
async fn an_untrusted_run_gets_no_fresh_budget_by_crashing() {
    let fixture = world_with_tools().await;
    let agent = agent_with_a_dollar_for_each_run(&fixture).await;
    assign_contained_issue(&fixture, &agent).await;

    for answer in ["proceed", "stop cost_exceeded"] {
        let run = next_run(&fixture).await;
        assert_eq!(spend(&run, 900_000).await, answer);
        fixture.exit(&run, 1).await;
        fixture.advance_clock(10).await;
    }
}

#[tokio::test]
async fn a_tree_takes_ten_times_its_roots_timeout() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    let [root, _] = untrusted_runs(&fixture, &agent, json!({"timeout": "10s"})).await;
    let first = create_child(&root).await;
    let second = create_child(&root).await;
    fixture.exit(&root, 0).await;

    // It asks for an hour, and its deadline comes after 100 s.
    fixture.run(&agent, &first).await;
    fixture.advance_clock(110).await;
    let queued = fixture.queue(&agent, &second, json!({})).await;
    let refusal = fixture.claim(&queued, "600s").await.err().unwrap();
    assert_eq!(refusal.reason, Reason::BudgetExhausted);

    raise_budget(&fixture, &root, json!({"time_millis": 60_000})).await;
    fixture.claim(&queued, "600s").await.unwrap();
}

#[tokio::test]
async fn the_work_of_an_untrusted_run_is_limited_in_width_and_depth() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    let [wide, mut deep] = untrusted_runs(&fixture, &agent, json!({})).await;

    let child_of_wide = run_on_child(&fixture, &agent, &wide).await;
    for _ in 1..200 {
        create_child(&child_of_wide).await;
    }
    for _ in 0..32 {
        deep = run_on_child(&fixture, &agent, &deep).await;
    }
    for run in [wide, child_of_wide, deep] {
        let one_more = json!({"title": "t", "parent_id": run.issue});
        assert_eq!(
            run.fails("CreateIssue", one_more).await,
            Reason::LimitExceeded
        );
    }
}
