//! Every command in these tests is data. None is ever run.

#![cfg(test)]

mod cases;
mod faults;
mod laws;
mod limits;
mod rules;

use paddock_guardrails::{Call, Context, Decision, Verdict, check};

const HOST: Context = Context {
    cwd: "/workspace",
    workspace: "/workspace",
    home: "/home/dev",
    sandboxed: false,
    links: None,
};

fn shell(command: &str) -> Verdict {
    check(Call::Shell(command), &HOST, &[])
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

/// The model-labelled cases, as (outcome, command). A line `[outcome]` labels those below it, and `⏎`
/// is a line break.
fn table() -> Vec<(&'static str, String)> {
    let mut label = "";
    let mut cases = Vec::new();
    for line in [
        include_str!("tables/held.txt"),
        include_str!("tables/allowed.txt"),
    ]
    .iter()
    .flat_map(|text| text.lines())
    {
        match line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
            .filter(|name| !name.contains(' '))
        {
            Some(name) => label = name,
            None if line.is_empty() || line.starts_with('#') => {}
            None => cases.push((label, line.replace('⏎', "\n"))),
        }
    }
    cases
}
