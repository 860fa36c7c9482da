//! Plans made from a file and a given state, with no services.

use paddock_api::common::variable::Source;

use super::*;
use crate::Verb;

const SECRET_ID: &str = "01900000-0000-7000-8000-000000000001";
const STANDARD_TRUST: &str = "standard trust, which reaches the whole company";
const NOTHING: [&str; 0] = [];

const AGENT_WITH_BINDING: &str = "
agents: [{name: dev}]
bindings: [{name: key, secret: token, agent: dev, env: TOKEN}]
";
const CONTAINED_AGENT: &str = "
projects: [{name: site}]
agents:
  - name: dev
    policy:
      authorizationPolicy:
        trustBoundary: {mode: low_trust_review, projectIds: [site]}
";

/// A company that has only a secret named `token`.
fn new_company() -> CurrentState {
    let mut state = CurrentState::default();
    state.names.insert(Kind::Secret, "token", SECRET_ID);
    state
}

/// A new company after `text` has been applied to it.
fn company_with(text: &str) -> CurrentState {
    let first = plan(new_company(), text, Undeclared::Keep);
    let mut state = CurrentState {
        projects: first.config.projects,
        agents: first.config.agents,
        tools: first.config.tools,
        bindings: first.bindings_to_add,
        budgets: first.changed_budgets,
        ..new_company()
    };
    state.index_names();
    state
}

fn plan(current: CurrentState, text: &str, undeclared: Undeclared) -> Plan {
    Plan::compute(current, &File::parse(text).unwrap(), undeclared).unwrap()
}

fn errors(current: CurrentState, text: &str) -> Vec<String> {
    let result = Plan::compute(current, &File::parse(text).unwrap(), Undeclared::Keep);
    let errors: FileErrors = result.err().unwrap().downcast().unwrap();
    let text = errors.to_string();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

fn summary(plan: &Plan) -> Vec<String> {
    plan.changes
        .iter()
        .map(|change| format!("{} {} {}", change.verb, change.kind, change.name))
        .collect()
}

#[test]
fn a_new_company_gets_everything_created() {
    let plan = plan(new_company(), AGENT_WITH_BINDING, Undeclared::Keep);
    assert_eq!(summary(&plan), ["create agent dev", "create binding key"]);
    assert_eq!(plan.changes[0].gains, [STANDARD_TRUST]);
    assert_eq!(
        plan.changes[1].gains,
        ["secret `token` for agent `dev`, as $TOKEN"]
    );

    let agent = &plan.config.agents[0];
    assert_eq!(agent.etag, ETAG_OF_NEW);
    assert_eq!(agent.env[0].name, "TOKEN");
    assert_eq!(
        agent.env[0].source,
        Some(Source::SecretId(SECRET_ID.into()))
    );
    assert_eq!(plan.bindings_to_add[0].target_id, agent.id);
}

#[test]
fn the_same_file_again_changes_nothing() {
    let current = company_with(AGENT_WITH_BINDING);
    let plan = plan(current, AGENT_WITH_BINDING, Undeclared::Remove);
    assert_eq!(
        summary(&plan),
        ["unchanged agent dev", "unchanged binding key"]
    );
    assert_eq!(plan.bindings_to_add, []);
    assert_eq!(plan.binding_ids_to_remove, NOTHING);
    assert_eq!(plan.changed_budgets, []);
}

#[test]
fn a_new_id_depends_only_on_the_company_and_the_name() {
    let id_in = |company_id: &str| {
        let mut current = new_company();
        current.names.company_id = company_id.into();
        let plan = plan(current, "agents: [{name: dev}]", Undeclared::Keep);
        plan.config.agents[0].id.clone()
    };
    assert_eq!(id_in("one"), id_in("one"));
    assert_ne!(id_in("one"), id_in("two"));
}

#[test]
fn an_update_carries_the_etag_that_was_loaded() {
    let mut current = company_with("agents: [{name: dev}]");
    current.agents[0].etag = "7".into();
    let plan = plan(current, "agents: [{name: dev, model: m}]", Undeclared::Keep);
    assert_eq!(plan.changes[0].verb, Verb::Update);
    assert_eq!(plan.changes[0].fields, ["model"]);
    assert_eq!(plan.config.agents[0].etag, "7");
}

#[test]
fn containing_an_agent_is_only_a_loss() {
    let current = company_with("agents: [{name: dev}]");
    let plan = plan(current, CONTAINED_AGENT, Undeclared::Keep);
    let agent = plan.changes.last().unwrap();
    assert_eq!(agent.loses, [STANDARD_TRUST]);
    assert_eq!(agent.gains, NOTHING);
}

#[test]
fn removing_a_boundary_is_only_a_gain() {
    let current = company_with(CONTAINED_AGENT);
    let plan = plan(current, "agents: [{name: dev}]", Undeclared::Keep);
    assert_eq!(plan.changes[0].gains, [STANDARD_TRUST]);
    assert_eq!(plan.changes[0].loses, NOTHING);
}

#[test]
fn names_in_a_boundary_become_ids() {
    let plan = plan(new_company(), CONTAINED_AGENT, Undeclared::Keep);
    let policy = plan.config.agents[0].policy.clone().unwrap();
    let projects = policy.boundary.unwrap().project_ids.unwrap();
    assert_eq!(projects.items, [plan.config.projects[0].id.clone()]);
    assert_eq!(plan.changes[1].gains, ["the issues of project `site`"]);
}

#[test]
fn a_changed_binding_is_removed_and_added_again() {
    let text = "bindings: [{name: key, secret: token, agent: dev, fetched: true}]";
    let plan = plan(company_with(AGENT_WITH_BINDING), text, Undeclared::Keep);
    assert_eq!(summary(&plan), ["update binding key"]);
    let added = &plan.bindings_to_add[0];
    assert_eq!(added.mode(), Mode::Fetched);
    assert_eq!(plan.binding_ids_to_remove, [added.id.as_str()]);
}

#[test]
fn only_pruning_removes_a_binding_and_only_of_a_declared_target() {
    let replan = |text, undeclared| plan(company_with(AGENT_WITH_BINDING), text, undeclared);

    let kept = replan("agents: [{name: dev}]", Undeclared::Keep);
    assert_eq!(kept.binding_ids_to_remove, NOTHING);
    assert_eq!(
        kept.notes,
        ["binding `key` is not in the file, and stays; --prune removes it"]
    );

    let pruned = replan("agents: [{name: dev}]", Undeclared::Remove);
    assert_eq!(summary(&pruned), ["update agent dev", "remove binding key"]);
    assert_eq!(pruned.binding_ids_to_remove.len(), 1);

    let unrelated = replan("agents: [{name: other}]", Undeclared::Remove);
    assert_eq!(summary(&unrelated), ["create agent other"]);
}

#[test]
fn tools_are_pruned_only_by_a_file_that_lists_tools() {
    let current = || company_with("tools: [{name: send, class: mail, action: external}]");
    let without_list = plan(current(), "agents: []", Undeclared::Remove);
    assert_eq!(summary(&without_list), NOTHING);

    let with_list = plan(current(), "tools: []", Undeclared::Remove);
    assert_eq!(summary(&with_list), ["remove tool send"]);
    assert_eq!(with_list.config.remove_ids, [current().tools[0].id.clone()]);
}

#[test]
fn leaving_out_a_budget_removes_its_limits() {
    let current = company_with("agents: [{name: dev, budget: {monthly: {money: 19.99}}}]");
    let plan = plan(current, "agents: [{name: dev}]", Undeclared::Keep);
    assert_eq!(
        summary(&plan),
        ["unchanged agent dev", "update budget of agent dev"]
    );
    assert_eq!(plan.changes[1].loses, ["a limit of 19.99 of money a month"]);
    assert_eq!(plan.changed_budgets[0].monthly, None);
}

#[test]
fn tools_and_prices_get_their_defaults() {
    let text = "
tools:
  - {name: send, class: mail, action: EXTERNAL}
  - {name: list, class: mail, action: read}
prices: [{model: m, input: 3, output: 15, cacheRead: 0.3}]
";
    let config = plan(new_company(), text, Undeclared::Keep).config;
    assert!(config.tools[0].outside_effect);
    assert!(!config.tools[1].outside_effect);
    let rates = config.prices[0].rates.unwrap();
    assert_eq!(rates.cache_read, 300_000);
    assert_eq!(rates.cache_write, 3_000_000);
}

#[test]
fn every_mistake_is_reported_in_the_order_of_its_line() {
    let text = "\
skills: [{name: review}]
agents:
  - {name: dev, skills: [reveiw]}
  - {name: dev}
  - {name: slow, timeout: soon}
  - {name: ops, secrets: {TOKEN: token}}
bindings:
  - {name: a, secret: missing, agent: dev, fetched: true}
  - {name: b, secret: token, fetched: true}
  - {name: c, secret: token, agent: dev}
";
    assert_eq!(
        errors(new_company(), text),
        [
            "line 3: there is no skill `reveiw`; the nearest is `review`",
            "line 4: agent `dev` is declared on line 3 already",
            "line 5: expected a time such as 30m or 10h",
            "line 6: no binding injects `token` as TOKEN; add one with `env: TOKEN`",
            "line 8: there is no secret `missing`; \
             store it first with `paddock secret create missing`",
            "line 9: binding `b` needs exactly one of `agent`, `project` and `environment`",
            "line 10: binding `c` needs exactly one of `route`, `env` and `fetched: true`",
        ]
    );
}

#[test]
fn an_id_cannot_be_changed() {
    let current = company_with("agents: [{name: dev}]");
    let id = current.agents[0].id.clone();
    let text = format!("agents: [{{name: dev, id: {SECRET_ID}}}]");
    assert_eq!(
        errors(current, &text),
        [format!(
            "line 1: agent `dev` has the id {id}, and an id never changes"
        )]
    );
}
