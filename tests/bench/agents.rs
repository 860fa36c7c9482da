//! Times what an agent waits for: its hook, its model's first byte, and a step through the Python
//! adapter.

use std::time::Duration;

use serde_json::json;

use crate::{
    measure::Report,
    rig::{Api, Output, Paddock, Provider, ROOT, Repo, Turn, binary, provided},
};

const AGENT: &str = include_str!("agent.py");

pub fn run(report: &mut Report) {
    let mut paddock = Paddock::new();
    hooks_on_the_host(report, &paddock);

    let answer = Api::Messages.answer(Turn {
        output: 1,
        ..Turn::default()
    });
    let provider = Provider::start(move |_| answer.clone());
    paddock
        .set("ANTHROPIC_BASE_URL", provider.url())
        .set("ANTHROPIC_API_KEY", "sk-benchmark-key");
    let repo = Repo::with_pull_request();
    for kilobytes in ["1", "100"] {
        let job = format!("hook in a sandbox, {kilobytes} KB");
        report.timed(&job, || in_a_sandbox(&paddock, &repo, ["hook", kilobytes]));
    }
    for kilobytes in ["1", "100", "1000"] {
        let task = ["first_byte", kilobytes];
        let job = format!("model's first byte, {kilobytes} KB, direct");
        report.timed(&job, || on_the_host(&paddock, task));
        let job = format!("model's first byte, {kilobytes} KB, gateway");
        report.timed(&job, || in_a_sandbox(&paddock, &repo, task));
    }

    if report.wants("python") {
        python_adapter(report, &paddock);
    }
}

fn python() -> String {
    provided("PADDOCK_TEST_PYTHON")
}

fn hooks_on_the_host(report: &mut Report, paddock: &Paddock) {
    let call = json!({
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": "cd api && git status | head"},
    })
    .to_string();
    let hook = || paddock.pipe(&call, &["hook", "claude-code"]).exits(0);
    report.command("hook on the host, no set-up", 200, hook);
    let guardrails = "guardrails: [{name: a, decision: deny, command: make}]";
    paddock.pipe(guardrails, &["apply", "-f", "-"]).exits(0);
    report.command("hook on the host, own guardrails", 200, hook);
}

/// Runs `agent.py` with the arguments `task` under `paddock run`, and returns the times it prints.
fn in_a_sandbox(paddock: &Paddock, repo: &Repo, task: [&str; 2]) -> Vec<Duration> {
    let python = python();
    let mut arguments = vec!["run", "--repo", repo.arg(), "--provider", "anthropic"];
    arguments.extend(["--", &python, "-c", AGENT]);
    arguments.extend(task);
    printed_times(paddock.run(&arguments))
}

/// The same, with nothing between the agent and the model.
fn on_the_host(paddock: &Paddock, task: [&str; 2]) -> Vec<Duration> {
    let mut agent = paddock.program(python());
    agent.args(["-c", AGENT]).args(task);
    printed_times(agent.output().unwrap().into())
}

fn printed_times(output: Output) -> Vec<Duration> {
    let seconds: Vec<f64> = serde_json::from_value(output.exits(0).json()).unwrap();
    seconds.into_iter().map(Duration::from_secs_f64).collect()
}

/// The adapter's own script prints lines for the report.
fn python_adapter(report: &mut Report, paddock: &Paddock) {
    let output = paddock
        .program(python())
        .arg(format!("{ROOT}/adapters/python/bench.py"))
        .env("PADDOCK_BIN", binary())
        .output();
    for line in Output::from(output.unwrap()).exits(0).stdout.lines() {
        report.write(line.parse().unwrap());
    }
}
