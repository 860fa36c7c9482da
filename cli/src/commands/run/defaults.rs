//! Adds the defaults of the user's `config.yaml` to a request. An option always wins over them.

use paddock_api::common::{Variable, variable};
use paddock_config::RunDefaults;
use paddock_launch::{InjectedSecret, Program, RunRequest, Work};

/// Applies all but the timeout and the reviewer, which are needed before there is a request.
pub fn apply(defaults: &RunDefaults, request: &mut RunRequest) {
    let sandbox = &mut request.sandbox;
    sandbox.mounts.extend_from_slice(&defaults.mounts);
    sandbox.egress.extend_from_slice(&defaults.egress);
    sandbox
        .private_hosts
        .extend_from_slice(&defaults.allow_private);
    sandbox.memory_bytes = sandbox.memory_bytes.or(defaults.memory_bytes);
    sandbox.disk_bytes = sandbox.disk_bytes.or(defaults.disk_bytes);

    let budget = &mut request.budget;
    budget.steps = budget.steps.or(defaults.max_steps);
    budget.tokens = budget.tokens.or(defaults.max_tokens);
    budget.money_micros = budget.money_micros.or(defaults.max_money_micros);

    for (name, value) in &defaults.env {
        if !has_variable(request, name) {
            request.env.push(Variable {
                name: name.clone(),
                source: Some(variable::Source::Value(value.clone())),
            });
        }
    }
    grant_secrets(defaults, request);
}

/// A declared agent and an existing issue have bindings of their own, and get none from here.
fn grant_secrets(defaults: &RunDefaults, request: &mut RunRequest) {
    if request.agent_id.is_some() {
        return;
    }
    let Work::NewIssue(issue) = &mut request.work else {
        return;
    };
    for binding in &defaults.bindings {
        if !issue.bindings.contains(binding) {
            issue.bindings.push(binding.clone());
        }
    }
    // A reviewer is never given a secret's value.
    if matches!(request.program, Program::CodingAgent(_)) {
        return;
    }
    for (variable, secret) in &defaults.secrets {
        if !has_variable(request, variable) {
            request.secrets.push(InjectedSecret {
                variable: variable.clone(),
                secret_id: secret.clone(),
            });
        }
    }
}

fn has_variable(request: &RunRequest, name: &str) -> bool {
    let mut plain = request.env.iter();
    let mut secrets = request.secrets.iter();
    plain.any(|variable| variable.name == name) || secrets.any(|secret| secret.variable == name)
}
