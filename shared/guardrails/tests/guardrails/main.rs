//! Tests of the guardrails' public API. Every command in them is data, and none is ever run.

#![cfg(test)]

mod cases;
mod known_bugs;
mod laws;
mod limits;
mod rules;

use paddock_guardrails::{CallContext, Decision, ToolCall, Verdict, check};

const HOST: CallContext = CallContext {
    cwd: "/workspace",
    workspace: "/workspace",
    home: "/home/dev",
    sandboxed: false,
    links: None,
};

fn shell(command: &str) -> Verdict {
    check(ToolCall::Shell(command), &HOST, &[])
}

/// The rule that holds a call, or `allow`.
fn outcome(verdict: Verdict) -> String {
    assert_eq!(
        verdict.decision == Decision::Allow,
        verdict.finding.is_none()
    );
    verdict
        .finding
        .map_or("allow".to_owned(), |finding| finding.rule)
}

/// A command, with the outcome that it should have.
struct Case {
    expected: &'static str,
    command: String,
}

/// The model-labelled cases. A line `[outcome]` labels those below it, and `⏎` is a line break.
fn table() -> Vec<Case> {
    let held = include_str!("tables/held.txt");
    let allowed = include_str!("tables/allowed.txt");
    let mut expected = "";
    let mut cases = Vec::new();
    for line in held.lines().chain(allowed.lines()) {
        if let Some(label) = section_label(line) {
            expected = label;
        } else if !line.is_empty() && !line.starts_with('#') {
            let command = line.replace('⏎', "\n");
            cases.push(Case { expected, command });
        }
    }
    cases
}

fn section_label(line: &str) -> Option<&str> {
    let label = line.strip_prefix('[')?.strip_suffix(']')?;
    // With a space in it, the line is a shell test such as `[ -f a ]`.
    if label.contains(' ') {
        None
    } else {
        Some(label)
    }
}
