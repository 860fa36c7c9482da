//! Judges a tool call by guardrails alone, for a coding agent on the host that is in no run.

use paddock_api::policy::Guardrail;
use paddock_guardrails::{self as guardrails, CallContext, Decision, RealLinks};
use paddock_text::inert_line;

use super::{Answer, Call, Use};
use crate::CodingAgent;

/// Applies the built-in guardrails and the `declared` ones. The strictest decision wins.
pub fn judge_locally(agent: CodingAgent, call: &Call, declared: &[Guardrail]) -> Answer {
    let rules: Vec<_> = declared.iter().map(Into::into).collect();
    let context = CallContext {
        cwd: &call.place.cwd,
        workspace: &call.place.workspace,
        home: &call.place.home,
        sandboxed: false,
        links: Some(&RealLinks),
    };
    let strictest = effects(&call.does)
        .into_iter()
        .map(|effect| guardrails::check(effect, &context, &rules))
        .max_by_key(|verdict| verdict.decision);
    let Some(verdict) = strictest else {
        return Answer::NoObjection;
    };
    let Some(finding) = verdict.finding else {
        return Answer::NoObjection;
    };

    let part = inert_line(&finding.part);
    let reason = format!("`{part}` {} ({})", finding.reason, finding.rule);
    match verdict.decision {
        Decision::Confirm if agent.can_ask() => Answer::Ask(reason),
        Decision::Confirm => Answer::Deny(format!(
            "{reason}. That needs a person, so ask the user to do it, and try no other way"
        )),
        _ => Answer::Deny(reason),
    }
}

/// The parts of a tool call that guardrails judge.
fn effects(does: &Use) -> Vec<guardrails::ToolCall<'_>> {
    use guardrails::ToolCall::{Read, Shell, Write};
    match does {
        Use::Shell(script) => vec![Shell(script)],
        Use::Read(paths) => paths.iter().map(|path| Read(path)).collect(),
        Use::Write(paths) => paths.iter().map(|path| Write(path)).collect(),
        Use::Think | Use::PaddockMcp | Use::Other => Vec::new(),
    }
}
