//! What takes text from outside, at a usual size and at ten times that.

use serde_json::json;

use crate::{
    measure::Report,
    rig::{Paddock, Repo, Text},
};

fn many(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect()
}

pub fn run(report: &mut Report) {
    for times in [1, 10]
        .into_iter()
        .filter(|_| report.wants("size"))
        .collect::<Vec<_>>()
    {
        let paddock = Paddock::new();
        let repo = Repo::with_pull_request();
        let issue = paddock.json(&["issue", "create", "x"])["id"].text();
        let script = many(300 * times, |i| {
            format!("grep -n w{i} src/f{i}.rs > /tmp/{i}\n")
        });
        let call = |tool, input| json!({"tool_name": tool, "tool_input": input}).to_string();
        let findings: Vec<_> = (1..=50 * times)
            .map(|line| json!({"file": "a", "line": line, "severity": "low", "text": "words ".repeat(20)}))
            .collect();
        let tasks: Vec<_> = (0..20 * times)
            .map(|i| json!({"id": format!("t{i}"), "title": "words ".repeat(20)}))
            .collect();
        let in_a_run =
            |script: &'static str| vec!["run", "--repo", repo.arg(), "--", "sh", "-c", script];
        let agents = many(100 * times, |i| {
            format!("  - {{name: a{i}, env: {{A: b}}}}\n")
        });
        let cases = [
            (
                300,
                "commands in a hook",
                vec!["hook", "claude-code"],
                call("Bash", json!({"command": script})),
            ),
            (
                1_000,
                "KB written, in a hook",
                vec!["hook", "claude-code"],
                call(
                    "Write",
                    json!({"file_path": "a", "content": "words\n".repeat(170_000 * times)}),
                ),
            ),
            (
                100,
                "agents applied",
                vec!["apply", "-f", "-"],
                format!("agents:\n{agents}"),
            ),
            (
                25,
                "KB in a comment",
                vec!["issue", "comment", &issue, "-"],
                "some words".repeat(2_500 * times),
            ),
            (
                20,
                "tasks in a card",
                vec!["card", "create", &issue, "--payload", "-"],
                json!({"suggest_tasks": {"prompt": "These?", "tasks": tasks}}).to_string(),
            ),
            (
                50,
                "findings in a review",
                in_a_run("paddock issue report"),
                json!({"verdict": "reject", "summary": "s", "findings": findings}).to_string(),
            ),
            (
                2,
                "MB of output",
                in_a_run("cat"),
                "some words\n".repeat(180_000 * times),
            ),
            (
                2,
                "MB in a patch",
                in_a_run("cat > new"),
                many(200_000 * times, |i| format!("{i:9}\n")),
            ),
        ];
        for (usual, what, command, input) in cases {
            report.command(&format!("size, {} {what}", usual * times), 3, || {
                drop(paddock.pipe(&input, &command).exits(0))
            });
        }
    }
}
