//! `paddock runner` and the commands around it, with real sandboxes.

use std::{fs::File, path::Path, process::Child};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::rig::{Fixture, Output, PADDOCK, Paddock, ROOT, Repo, Text, eventually, wait_until};

/// A running `paddock runner`. Dropping it kills the process.
pub struct Runner(pub Child);

impl Drop for Runner {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Runner {
    pub fn start(paddock: &Paddock, options: &[&str]) -> Self {
        let log = File::options()
            .create(true)
            .append(true)
            .open(paddock.home.path().join("runners.log"))
            .unwrap();
        let mut command = paddock.command(&["runner"]);
        command
            .args(options)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        Self(command.spawn().unwrap())
    }

    /// Asks the runner to stop, and asserts that it exits successfully.
    pub async fn stop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        let status = eventually("the runner exits", async || self.0.try_wait().unwrap()).await;
        assert!(status.success());
    }
}

fn run_example(name: &str) -> Output {
    let binaries = Path::new(PADDOCK).parent().unwrap().display();
    let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
    let script = format!("{ROOT}/examples/{name}/demo.sh");
    let paddock = Paddock::new();
    let output = paddock.program(script).env("PATH", path).output();
    Output::from(output.unwrap()).exits(0)
}

fn apply_agent(paddock: &Paddock, agent: Value) {
    let file = json!({"agents": [agent]}).to_string();
    paddock.pipe(file, &["apply", "-f", "-"]).exits(0);
}

/// Declares the agent `worker`, which runs `script`.
fn declare_worker(paddock: &Paddock, mut fields: Value, script: &str) {
    fields["name"] = "worker".into();
    fields["command"] = json!(["sh", "-euc", script]);
    apply_agent(paddock, fields);
}

/// Creates an issue for `agent`, and returns its id.
fn assign(paddock: &Paddock, agent: &str, options: &[&str]) -> String {
    let create = ["issue", "create", "work", "--assignee", agent];
    paddock.json(&[&create, options].concat())["id"].text()
}

fn runs_on(paddock: &Paddock, issue: &str) -> Value {
    paddock.json(&["runs", "list", "--issue", issue])
}

#[test]
fn the_example_lead_hears_three_verdicts() {
    let shown = run_example("delegation").stdout;
    for expected in [
        "Pull request 1: approve. Pull request 2: request_changes. Pull request 3: reject.",
        "[done] Decide on the open pull requests\n├─ ",
        "[done: reject] Review pull request 3",
    ] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    assert_eq!(shown.matches(": started as ").count(), 5, "{shown}");
}

#[test]
fn the_example_triager_is_held_to_its_ticket() {
    let shown = run_example("triage").says("its log is untrusted").stdout;
    for expected in [
        "[done: approve] [untrusted] Export fails",
        "parent_comment_denied",
        "waits for a person (unblock)",
        "│ Ask the reporter",
    ] {
        assert!(shown.contains(expected), "{expected} in {shown}");
    }
    assert_eq!(
        shown.matches("started as low_trust_review").count(),
        3,
        "{shown}"
    );
}

#[test]
fn a_run_gets_its_wakes_and_its_commit_and_its_log_is_masked_and_inert() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock
        .pipe("canary-5d20c8e1b7", &["secret", "create", "token"])
        .exits(0);
    let script = r#"
        echo "$PADDOCK_WAKE_REASONS $TOKEN"; printf '\033[2J'
        cat "$PADDOCK_TASK_DIR/wakes.json"; ls
        paddock issue done "$PADDOCK_ISSUE_ID""#;
    declare_worker(&paddock, json!({}), script);
    paddock.json(&[
        "binding", "create", "b", "--secret", "token", "--agent", "worker", "--env", "TOKEN",
    ]);
    declare_worker(&paddock, json!({"secrets": {"TOKEN": "token"}}), script);
    let at_parent = assign(&paddock, "worker", &["--ref", "HEAD~1"]);
    let at_head = assign(&paddock, "worker", &["--repository", "app"]);
    paddock.json(&["issue", "comment", &at_parent, "Soon, please."]);
    let app = format!("app=file://{}", repo.arg());
    paddock
        .run(&["runner", "--until-idle", "--repo", &app])
        .exits(0);

    let log = paddock.run(&["logs", &at_parent]).exits(0).stdout;
    assert!(log.starts_with("issue_assigned,issue_commented "), "{log}");
    assert!(log.contains(r#""reason":"issue_commented""#), "{log}");
    for absent in ["canary", "\u{1b}", "install.sh"] {
        assert!(!log.contains(absent), "{log}");
    }
    let log = paddock.run(&["logs", &at_head]).exits(0).stdout;
    assert!(log.contains("install.sh"), "{log}");
    assert!(!log.contains("AGENTS.md"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_to_start_and_a_timeout_are_in_the_log_and_in_why() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    apply_agent(
        &paddock,
        json!({"name": "planted", "command": ["./install.sh"]}),
    );
    declare_worker(&paddock, json!({"timeout": "1s"}), "sleep 600");
    let planted = assign(&paddock, "planted", &["--contain"]);
    let elsewhere = assign(&paddock, "worker", &["--repository", "other"]);
    let unnamed = assign(&paddock, "worker", &[]);
    let slow = assign(&paddock, "worker", &[]);
    paddock.json(&["issue", "edit", &planted, "--repository", "a"]);
    paddock.json(&["issue", "edit", &slow, "--repository", "none"]);
    let by_path = format!("a={}", repo.arg());
    let by_url = format!("b=file://{}", repo.arg());
    let _runner = Runner::start(&paddock, &["--repo", &by_path, "--repo", &by_url]);

    let cases = [
        (planted, "launch_failed", Some("there is no `./install.sh`")),
        (unnamed, "launch_failed", Some("one of a, b, or `none`")),
        (slow, "deadline_exceeded", None),
    ];
    for (issue, reason, cause) in cases {
        wait_until("its first attempt ends", async || {
            let why = paddock.run(&["issue", "why", &issue]).exits(0).stdout;
            why.contains(reason)
        })
        .await;
        let first = runs_on(&paddock, &issue)[0]["id"].text();
        let log = paddock.run(&["logs", &first]).exits(0).stdout;
        if let Some(cause) = cause {
            assert!(log.contains(cause), "{log}");
        }
    }
    let why = paddock.run(&["issue", "why", &elsewhere]).stdout;
    assert!(why.contains("that has the repository `other`"), "{why}");
    assert_eq!(runs_on(&paddock, &elsewhere)[0]["status"], "queued");
}

/// Waits until a run on `issue` has printed `begun`, and returns its id.
async fn wait_until_begun(paddock: &Paddock, issue: &str) -> String {
    wait_until("it begins", async || {
        paddock.run(&["logs", issue]).stdout.contains("begun")
    })
    .await;
    runs_on(paddock, issue)[0]["id"].text()
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_follow_a_run_until_it_is_cancelled_and_a_stopped_runners_work_is_tried_again() {
    let fixture = Fixture::new().await;
    let cli = &fixture.cli;
    let script = "trap 'echo stopping; exit' TERM; echo begun; sleep 600 & wait";
    declare_worker(cli, json!({}), script);
    let mut runner = Runner::start(cli, &["--grace", "1ms"]);
    let cancelled = wait_until_begun(cli, &assign(cli, "worker", &[])).await;
    let interrupted = assign(cli, "worker", &[]);
    let following = cli.command(&["logs", "-f", &cancelled]).spawn().unwrap();
    cli.json(&["runs", "cancel", &cancelled]);
    let followed = Output::from(following.wait_with_output().unwrap());
    let log = followed.exits(0).says("cancelled").stdout;
    let first_lines: Vec<_> = log.lines().take(2).collect();
    assert_eq!(first_lines, ["begun", "stopping"]);

    wait_until_begun(cli, &interrupted).await;
    runner.stop().await;
    let runs = runs_on(cli, &interrupted);
    assert_eq!(runs[0]["stop_reason"], "process_lost");
    assert_eq!(runs[1]["status"], "queued");
}

#[test]
fn a_woken_runs_changes_outlast_its_runner() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let script = "echo made > new; paddock issue done $PADDOCK_ISSUE_ID";
    declare_worker(&paddock, json!({}), script);
    let issue = assign(&paddock, "worker", &[]);
    paddock
        .run(&["runner", "--repo", repo.arg(), "--until-idle"])
        .exits(0);
    std::fs::remove_dir_all(paddock.data().join("patches")).unwrap();
    let patch = paddock.run(&["runs", "patch", &issue]).exits(0).stdout;
    assert!(patch.ends_with("+made\n"));
}

#[test]
fn a_runner_warns_only_of_slots_that_its_operator_made_too_large() {
    let paddock = Paddock::new();
    let sized = paddock.run(&["runner", "--until-idle"]).exits(0);
    assert!(!sized.stderr.contains("warning"), "{sized:?}");
    let too_large = ["runner", "--until-idle", "--slots=1000", "--memory=1TiB"];
    let output = paddock.run(&too_large).exits(0);
    output.says("lower --slots or --memory");
}
