//! Hands a step's shell command and file paths to the guardrails.
//!
//! This service cannot see the run's file system, so it follows no link.
//! It is the sandbox that keeps a link from leading out.

use std::path::Path;

use paddock_api::{
    policy::{DescribeToolsResponse as Catalog, Tool, ToolAction},
    runs::Ruling,
};
use paddock_guardrails::{CallContext, Decision, GuardrailRule, ToolCall};
use paddock_trust::Reason;
use serde_json::Value;

use super::{
    proposal::Proposal,
    rulings::{confirm, deny, strictest_first},
};

/// A workspace that holds none of the host's files.
const NO_WORKSPACE: &str = "/nonexistent";

/// What a guardrail has against a step.
pub struct Objection {
    pub ruling: Ruling,
    /// The part of the arguments that it is about.
    pub part: String,
}

/// The strictest objection to a step, if there is any.
pub fn check(proposal: &Proposal, tool: &Tool, catalog: &Catalog) -> Option<Objection> {
    let rules: Vec<GuardrailRule> = catalog.guardrails.iter().map(Into::into).collect();
    let mut objections = Vec::new();
    for context in contexts(proposal, catalog) {
        if !tool.shell_argument.is_empty() {
            // A list of words is no shell command.
            let script = proposal.argument(&tool.shell_argument);
            objections.extend(check_argument(
                &tool.shell_argument,
                script.as_str().map(ToolCall::Shell),
                &context,
                &rules,
            ));
        }
        for path in paths(proposal, tool) {
            let call = match tool.action() {
                ToolAction::Read => path.as_str().map(ToolCall::Read),
                _ => path.as_str().map(ToolCall::Write),
            };
            objections.extend(check_argument(&tool.path_argument, call, &context, &rules));
        }
    }
    objections
        .into_iter()
        .min_by_key(|objection| strictest_first(&objection.ruling))
}

/// The ways in which the step's paths must be read.
fn contexts<'a>(proposal: &'a Proposal, catalog: &Catalog) -> Vec<CallContext<'a>> {
    let place = &proposal.place;
    let on_host = proposal.asked.on_host;
    let context = CallContext {
        cwd: &place.cwd,
        workspace: &place.workspace,
        home: &place.home,
        sandboxed: catalog.sandboxed && !on_host,
        links: None,
    };
    // A server's directory is not a sandboxed run's to change, and a home directory is no run's. It
    // is still what the operator's relative rules mean, so both readings count.
    if on_host && (catalog.sandboxed || Path::new(&place.home).starts_with(&place.workspace)) {
        return vec![
            context,
            CallContext {
                workspace: NO_WORKSPACE,
                ..context
            },
        ];
    }
    vec![context]
}

/// The values of the tool's path argument. A tool that touches several files names them in a list.
fn paths(proposal: &Proposal, tool: &Tool) -> Vec<Value> {
    if tool.path_argument.is_empty() {
        return Vec::new();
    }
    match proposal.argument(&tool.path_argument) {
        Value::Array(items) if !items.is_empty() => items,
        value => vec![value],
    }
}

/// `call` is `None` if the argument called `name` is not text.
fn check_argument(
    name: &str,
    call: Option<ToolCall<'_>>,
    context: &CallContext,
    rules: &[GuardrailRule],
) -> Option<Objection> {
    let Some(call) = call else {
        let message = format!("its argument `{name}` is missing or is not text");
        return Some(Objection {
            ruling: confirm("unparsed", message),
            part: String::new(),
        });
    };
    let verdict = paddock_guardrails::check(call, context, rules);
    let finding = verdict.finding?;
    let ruling = match verdict.decision {
        Decision::Deny => deny(Reason::GuardrailDenied, &finding.rule, finding.reason),
        _ => confirm(&finding.rule, finding.reason),
    };
    Some(Objection {
        ruling,
        part: finding.part,
    })
}
