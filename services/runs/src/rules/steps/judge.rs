//! Whether a step is permitted, and whether a person must agree to it.

use paddock_api::{
    gate::{BODY_DIGEST, MODEL_TOOL, WRITE_TOOL},
    policy::{DescribeToolsResponse as Catalog, Risk, Tool, ToolAction},
    runs::Ruling,
};
use paddock_trust::{Reason, Standing};

use super::{
    guardrails, manifest,
    proposal::Proposal,
    rulings::{confirm, deny, proceed, strictest_first},
};

pub struct Judgement {
    /// It is `None` when the tool is not declared.
    pub tool: Option<Tool>,
    /// `proceed`, `confirm` or `deny`.
    pub ruling: Ruling,
    /// The part of the arguments that a guardrail held. It is a payload, and only for the card.
    pub part: Option<String>,
    /// It is a model call through the gateway, which alone may say what it used.
    pub metered: bool,
}

impl Judgement {
    fn new(tool: Option<Tool>, ruling: Ruling) -> Self {
        Self {
            tool,
            ruling,
            part: None,
            metered: false,
        }
    }

    /// Judges a model call through the gateway. Its permission is its binding, so only the budget
    /// is left to ask.
    pub fn of_model_call() -> Self {
        let tool = Tool {
            name: MODEL_TOOL.into(),
            ..Tool::default()
        };
        Self {
            metered: true,
            ..Self::new(Some(tool), proceed())
        }
    }

    /// Judges a write with a brokered credential. Its permission is its binding too. It has an
    /// outside effect, so a tainted run needs a person.
    pub fn of_brokered_write(proposal: &Proposal, run: &Standing) -> Self {
        let tool = Tool {
            name: WRITE_TOOL.into(),
            action: ToolAction::External.into(),
            outside_effect: true,
            ..Tool::default()
        };
        let ruling = match check_taint(&tool, run) {
            None => proceed(),
            Some(held) if proposal.argument(BODY_DIGEST).is_null() => held,
            Some(held) => {
                let message = "this request needs a person, who could not read its body; \
                    send at most 128 KiB, plain or gzipped";
                deny(Reason::LimitExceeded, &held.rule, message)
            }
        };
        Self::new(Some(tool), ruling)
    }
}

/// Judges a step that uses one of the tools which policy declares.
pub fn judge(proposal: &Proposal, catalog: &Catalog, run: &Standing) -> Judgement {
    let Some(tool) = catalog.tools.iter().find(|tool| is_tool_of(proposal, tool)) else {
        let message = "that tool is not declared, or has changed since; use another";
        return Judgement::new(None, deny(Reason::ToolNotDeclared, "", message));
    };
    let mut part = None;
    let mut objections = Vec::new();
    objections.extend(check_tool_class(tool, run));
    objections.extend(manifest::check(proposal, tool, &catalog.skills));
    if let Some(objection) = guardrails::check(proposal, tool, catalog) {
        objections.push(objection.ruling);
        part = Some(objection.part);
    }
    objections.extend(check_risk(tool));
    objections.extend(check_taint(tool, run));

    let strictest = objections.into_iter().min_by_key(strictest_first);
    Judgement {
        part,
        ..Judgement::new(Some(tool.clone()), strictest.unwrap_or_else(proceed))
    }
}

/// A tool whose schema is not the one that the caller has seen counts as another tool.
fn is_tool_of(proposal: &Proposal, tool: &Tool) -> bool {
    let seen = &proposal.asked.schema_digest;
    let declared = &tool.schema_digest;
    tool.name == proposal.asked.tool && (seen.is_empty() || declared.is_empty() || seen == declared)
}

fn check_tool_class(tool: &Tool, run: &Standing) -> Option<Ruling> {
    let class = &tool.class;
    if run.resolution.containment()?.tool_classes.contains(class) {
        return None;
    }
    let message = format!("your boundary does not grant the tool class `{class}`; do without it");
    Some(deny(Reason::ToolClassNotAllowed, class, message))
}

fn check_risk(tool: &Tool) -> Option<Ruling> {
    let is_high = match tool.risk() {
        Risk::High => true,
        Risk::Unspecified => tool.action() == ToolAction::External,
        _ => false,
    };
    is_high.then(|| confirm("high_risk", "this tool is of high risk"))
}

/// A tainted run needs a person for each step that reaches outside.
fn check_taint(tool: &Tool, run: &Standing) -> Option<Ruling> {
    let reaches_outside = tool.action() == ToolAction::External || tool.outside_effect;
    if !reaches_outside || !run.run()?.tainted {
        return None;
    }
    Some(confirm(
        "tainted",
        "the run has read untrusted text, and this step reaches outside",
    ))
}
