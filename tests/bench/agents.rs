//! What an agent waits for: its hook, its model's first byte, and a step through the Python adapter.

use std::time::Duration;

use serde_json::json;

use crate::{
    measure::Report,
    rig::{Api, Output, PADDOCK, Paddock, Provider, Repo, Turn, provided},
};

const AGENT: &str = include_str!("agent.py");

fn times(output: Output) -> Vec<Duration> {
    let seconds: Vec<f64> = serde_json::from_value(output.exits(0).json()).unwrap();
    seconds.into_iter().map(Duration::from_secs_f64).collect()
}

pub fn run(report: &mut Report) {
    let mut paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let python = provided("PADDOCK_TEST_PYTHON");
    let call = json!({"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "cd api && git status | head"}});
    for job in [
        "hook on the host, no set-up",
        "hook on the host, own guardrails",
    ] {
        report.command(job, 200, || {
            drop(
                paddock
                    .pipe(call.to_string(), &["hook", "claude-code"])
                    .exits(0),
            )
        });
        paddock
            .pipe(
                "guardrails: [{name: a, decision: deny, command: make}]",
                &["apply", "-f", "-"],
            )
            .exits(0);
    }

    let answer = Api::Messages.answer(Turn {
        output: 1,
        ..Turn::default()
    });
    let provider = Provider::start(move |_| answer.clone());
    paddock
        .set("ANTHROPIC_BASE_URL", provider.url())
        .set("ANTHROPIC_API_KEY", "sk-benchmark-key");
    let inside = |job: &[&str]| {
        times(
            paddock.run(
                &[
                    &[
                        "run",
                        "--repo",
                        repo.arg(),
                        "--provider",
                        "anthropic",
                        "--",
                        &python,
                        "-c",
                        AGENT,
                    ],
                    job,
                ]
                .concat(),
            ),
        )
    };
    for size in ["1", "100"] {
        report.timed(&format!("hook in a sandbox, {size} KB"), || {
            inside(&["hook", size])
        });
    }
    for size in ["1", "100", "1000"] {
        let direct = || {
            times(
                paddock
                    .program(&python)
                    .args(["-c", AGENT, "first_byte", size])
                    .output()
                    .unwrap()
                    .into(),
            )
        };
        report.timed(&format!("model's first byte, {size} KB, direct"), direct);
        report.timed(&format!("model's first byte, {size} KB, gateway"), || {
            inside(&["first_byte", size])
        });
    }

    if report.wants("python") {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../adapters/python/bench.py");
        let output = Output::from(
            paddock
                .program(&python)
                .arg(script)
                .env("PADDOCK_BIN", PADDOCK)
                .output()
                .unwrap(),
        );
        output
            .exits(0)
            .stdout
            .lines()
            .for_each(|line| report.write(line.parse().unwrap()));
    }
}
