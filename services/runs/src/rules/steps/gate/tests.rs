//! The gate's decisions, with no database.

use paddock_api::{
    interactions::{CardState, Ending},
    runs::{self as pb, IssueStatus, Limits},
};

use super::*;
use crate::rules::{
    budgets::Account,
    fixtures::{NOW, issue, run_on, standing_of},
};

/// A run that keeps asking for one step with an outside effect.
struct Scenario {
    run: Run,
    ledger: Ledger,
    asked: JudgedStep,
}

impl Scenario {
    fn new(ruling: Ruling, step_limit: u64) -> Self {
        let run = run_on(&issue(IssueStatus::InProgress));
        let mut account = Account::default();
        account.budget.payer = Some(run.payer());
        account.budget.lifetime = Some(Limits {
            steps: Some(step_limit),
            ..Limits::default()
        });
        let proposal = pb::Proposal {
            tool: "send".into(),
            ..Default::default()
        };
        let tool = Tool {
            name: "send".into(),
            outside_effect: true,
            ..Tool::default()
        };
        let asked = JudgedStep {
            request: None,
            unattended: false,
            proposal: Proposal::parse(proposal).unwrap().into(),
            judgement: Judgement {
                tool: Some(tool),
                ruling,
                part: None,
                metered: false,
            },
        };
        Self {
            run,
            ledger: Ledger::new(vec![account]),
            asked,
        }
    }

    fn begin(&mut self, key_holder: Option<Step>, approval: Option<Step>) -> GateOutcome {
        let standing = standing_of(&self.run);
        let caller = StepCaller {
            standing: &standing,
            executor: Executor::Agent,
        };
        let mut gate = Gate::new(caller, &self.asked, &mut self.run, &mut self.ledger, NOW);
        if let Some(needed) = gate.decide(key_holder).unwrap() {
            gate.decide_approval(needed, approval);
        }
        gate.finish()
    }

    /// Asks for the step, and has a person accept its card.
    fn approved_step(&mut self, resolver_may_approve: bool) -> Step {
        let held = self.begin(None, None);
        assert!(held.answer.card.is_some());
        assert!(held.key.is_none());
        let mut step = held.step.unwrap();
        let ending = Ending {
            state: CardState::Accepted.into(),
            target_digest: step.details.card_digest.clone(),
            ..Ending::default()
        };
        step.take_answer(&ending, resolver_may_approve, NOW);
        step
    }
}

#[test]
fn an_effect_that_was_done_is_replayed_and_reserves_nothing() {
    let mut scenario = Scenario::new(proceed(), 10);
    let first = scenario.begin(None, None);
    assert_eq!(first.answer.response.decision(), Decision::Proceed);
    assert!(first.key.is_some());

    let mut done = first.step.unwrap();
    done.state = State::Succeeded;
    let second = scenario.begin(Some(done), None);
    assert_eq!(second.answer.response.decision(), Decision::Replay);
    assert!(second.key.is_none());
    assert_eq!(scenario.ledger.percent_used(), 10);
}

#[test]
fn an_approval_counts_only_if_its_giver_still_has_the_right() {
    for (may_approve, expected) in [(true, Decision::Proceed), (false, Decision::Deny)] {
        let mut scenario = Scenario::new(confirm("rule", "why"), 10);
        let answered = scenario.approved_step(may_approve);
        let outcome = scenario.begin(None, Some(answered));
        assert_eq!(outcome.answer.response.decision(), expected);
    }
}

#[test]
fn a_full_budget_halts_the_run_and_uses_neither_the_approval_nor_the_key() {
    let mut scenario = Scenario::new(confirm("rule", "why"), 0);
    let approved = scenario.approved_step(true);
    let approved_id = approved.id;
    let outcome = scenario.begin(None, Some(approved));
    assert_eq!(outcome.answer.response.decision(), Decision::Stop);
    assert_ne!(outcome.step.unwrap().id, approved_id);
    assert!(outcome.key.is_none());
    assert!(scenario.run.details.halt.is_some());
}
