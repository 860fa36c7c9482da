//! Times the commands that take text from outside, at a usual size and at ten times that.

use serde_json::{Value, json};

use crate::{
    measure::Report,
    rig::{Paddock, Repo, Text},
};

pub fn run(report: &mut Report) {
    if !report.wants("size") {
        return;
    }
    for factor in [1, 10] {
        let mut bench = SizeBench {
            report,
            paddock: Paddock::new(),
            factor,
        };
        bench.hooks();
        bench.commands();
        bench.runs();
    }
}

fn concat_for_each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

fn hook_input(tool: &str, input: Value) -> String {
    json!({"tool_name": tool, "tool_input": input}).to_string()
}

struct SizeBench<'a> {
    report: &'a mut Report,
    paddock: Paddock,
    /// How many times the usual size the inputs are.
    factor: usize,
}

impl SizeBench<'_> {
    fn time(&mut self, usual_size: usize, unit: &str, command: &[&str], input: String) {
        let job = format!("size, {} {unit}", usual_size * self.factor);
        self.report
            .command(&job, 3, || self.paddock.pipe(&input, command).exits(0));
    }

    fn hooks(&mut self) {
        let hook = ["hook", "claude-code"];
        let script = concat_for_each(300 * self.factor, |i| {
            format!("grep -n w{i} src/f{i}.rs > /tmp/{i}\n")
        });
        let input = hook_input("Bash", json!({"command": script}));
        self.time(300, "commands in a hook", &hook, input);

        let content = "words\n".repeat(170_000 * self.factor);
        let input = hook_input("Write", json!({"file_path": "a", "content": content}));
        self.time(1_000, "KB written, in a hook", &hook, input);
    }

    fn commands(&mut self) {
        let issue = self.paddock.json(&["issue", "create", "x"])["id"].text();
        let agents = concat_for_each(100 * self.factor, |i| {
            format!("  - {{name: a{i}, env: {{A: b}}}}\n")
        });
        let file = format!("agents:\n{agents}");
        self.time(100, "agents applied", &["apply", "-f", "-"], file);

        let comment = ["issue", "comment", &issue, "-"];
        let text = "some words".repeat(2_500 * self.factor);
        self.time(25, "KB in a comment", &comment, text);

        let create_card = ["card", "create", &issue, "--payload", "-"];
        let tasks: Vec<_> = (0..20 * self.factor)
            .map(|i| json!({"id": format!("t{i}"), "title": "words ".repeat(20)}))
            .collect();
        let payload = json!({"suggest_tasks": {"prompt": "These?", "tasks": tasks}});
        self.time(20, "tasks in a card", &create_card, payload.to_string());
    }

    fn runs(&mut self) {
        let repo = Repo::with_pull_request();
        let text = "words ".repeat(20);
        let findings: Vec<_> = (1..=50 * self.factor)
            .map(|line| json!({"file": "a", "line": line, "severity": "low", "text": text}))
            .collect();
        let review = json!({"verdict": "reject", "summary": "s", "findings": findings});
        let report = shell_run(&repo, "paddock issue report");
        self.time(50, "findings in a review", &report, review.to_string());

        let output = "some words\n".repeat(180_000 * self.factor);
        self.time(2, "MB of output", &shell_run(&repo, "cat"), output);

        let file = concat_for_each(200_000 * self.factor, |i| format!("{i:9}\n"));
        self.time(2, "MB in a patch", &shell_run(&repo, "cat > new"), file);
    }
}

fn shell_run<'a>(repo: &'a Repo, script: &'a str) -> [&'a str; 7] {
    ["run", "--repo", repo.arg(), "--", "sh", "-c", script]
}
