//! `paddock runner` and the commands around it, with real sandboxes.

use std::{path::Path, process::Child};

use serde_json::{Value, json};

use crate::rig::{Output, PADDOCK, Paddock, Repo, Text, World, eventually};

pub struct Runner(pub Child);

impl Drop for Runner {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Runner {
    pub fn start(paddock: &Paddock, options: &[&str]) -> Self {
        let log = || {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(paddock.home.path().join("runners.log"))
                .unwrap()
        };
        Self(
            paddock
                .command(&[&["runner"], options].concat())
                .stdout(log())
                .stderr(log())
                .spawn()
                .unwrap(),
        )
    }

    pub async fn stop(&mut self) {
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.0),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        assert!(
            eventually("the runner exits", async || self.0.try_wait().unwrap())
                .await
                .success()
        );
    }
}

fn demo(name: &str) -> Output {
    let paddock = Paddock::new();
    let path = format!(
        "{}:{}",
        Path::new(PADDOCK).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let script = format!("{}/../examples/{name}/demo.sh", env!("CARGO_MANIFEST_DIR"));
    Output::from(paddock.program(script).env("PATH", path).output().unwrap()).exits(0)
}

fn declare(paddock: &Paddock, mut agent: Value, script: &str) {
    agent["name"] = "worker".into();
    agent["command"] = json!(["sh", "-euc", script]);
    paddock
        .pipe(
            json!({"agents": [agent]}).to_string(),
            &["apply", "-f", "-"],
        )
        .exits(0);
}

fn assign(paddock: &Paddock, options: &[&str]) -> String {
    paddock.json(
        &[
            &["issue", "create", "work", "--assignee", "worker"],
            options,
        ]
        .concat(),
    )["id"]
        .text()
}

#[test]
fn the_example_lead_hears_three_verdicts() {
    let shown = demo("delegation").stdout;
    assert!(
        shown.contains(
            "Pull request 1: approve. Pull request 2: request_changes. Pull request 3: reject."
        ),
        "{shown}"
    );
    assert!(
        shown.contains("[done] Decide on the open pull requests\n├─ ")
            && shown.contains("[done: reject] Review pull request 3"),
        "{shown}"
    );
    assert_eq!(shown.matches(": started as ").count(), 5, "{shown}");
}

#[test]
fn the_example_triager_is_held_to_its_ticket() {
    let shown = demo("triage").says("its log is untrusted").stdout;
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
        echo "$PADDOCK_WAKE_REASONS $TOKEN"; printf '\033[2J'; cat "$PADDOCK_TASK_DIR/wakes.json"; ls
        paddock issue done "$PADDOCK_ISSUE_ID""#;
    declare(&paddock, json!({}), script);
    paddock.json(&[
        "binding", "create", "b", "--secret", "token", "--agent", "worker", "--env", "TOKEN",
    ]);
    declare(&paddock, json!({"secrets": {"TOKEN": "token"}}), script);
    let old = assign(&paddock, &["--ref", "HEAD~1"]);
    let new = assign(&paddock, &["--repository", "app"]);
    paddock.json(&["issue", "comment", &old, "Soon, please."]);
    paddock
        .run(&[
            "runner",
            "--until-idle",
            "--repo",
            &format!("app=file://{}", repo.arg()),
        ])
        .exits(0);

    let log = |issue: &str| paddock.run(&["logs", issue]).exits(0).stdout;
    assert!(
        log(&old).starts_with("issue_assigned,issue_commented ")
            && log(&old).contains(r#""reason":"issue_commented""#),
        "{}",
        log(&old)
    );
    assert!(
        !log(&old).contains("canary")
            && !log(&old).contains('\u{1b}')
            && !log(&old).contains("install.sh"),
        "{}",
        log(&old)
    );
    assert!(
        log(&new).contains("install.sh") && !log(&new).contains("AGENTS.md"),
        "{}",
        log(&new)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_to_start_and_a_timeout_are_in_the_log_and_in_why() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let agents = json!({"agents": [{"name": "planted", "command": ["./install.sh"]}]});
    paddock
        .pipe(agents.to_string(), &["apply", "-f", "-"])
        .exits(0);
    declare(&paddock, json!({"timeout": "1s"}), "sleep 600");
    let planted = paddock.json(&[
        "issue",
        "create",
        "work",
        "--assignee",
        "planted",
        "--contain",
    ])["id"]
        .text();
    let elsewhere = assign(&paddock, &["--repository", "other"]);
    let unnamed = assign(&paddock, &[]);
    let slow = assign(&paddock, &[]);
    for (issue, repository) in [(&planted, "a"), (&slow, "none")] {
        paddock.json(&["issue", "edit", issue, "--repository", repository]);
    }
    let _runner = Runner::start(
        &paddock,
        &[
            "--repo",
            &format!("a={}", repo.arg()),
            "--repo",
            &format!("b=file://{}", repo.arg()),
        ],
    );
    for (issue, reason, cause) in [
        (planted, "launch_failed", "there is no `./install.sh`"),
        (unnamed, "launch_failed", "one of a, b, or `none`"),
        (slow, "deadline_exceeded", ""),
    ] {
        let why = async || {
            Some(paddock.run(&["issue", "why", &issue]).exits(0).stdout)
                .filter(|why| why.contains(reason))
        };
        eventually("its first attempt ends", why).await;
        let first = paddock.json(&["runs", "list", "--issue", &issue])[0]["id"].text();
        assert!(
            paddock
                .run(&["logs", &first])
                .exits(0)
                .stdout
                .contains(cause)
        );
    }
    assert!(
        paddock
            .run(&["issue", "why", &elsewhere])
            .stdout
            .contains("that has the repository `other`")
    );
    assert_eq!(
        paddock.json(&["runs", "list", "--issue", &elsewhere])[0]["status"],
        "queued"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_follow_a_run_until_it_is_cancelled_and_a_stopped_runners_work_is_tried_again() {
    let world = World::new().await;
    declare(
        &world.cli,
        json!({}),
        "trap 'echo stopping; exit' TERM; echo begun; sleep 600 & wait",
    );
    let mut runner = Runner::start(&world.cli, &["--grace", "1ms"]);
    let begun = async |issue: &str| {
        eventually("it begins", async || {
            world
                .cli
                .run(&["logs", issue])
                .stdout
                .contains("begun")
                .then_some(())
        })
        .await;
        world.cli.json(&["runs", "list", "--issue", issue])[0]["id"].text()
    };
    let cancelled = begun(&assign(&world.cli, &[])).await;
    let interrupted = assign(&world.cli, &[]);
    let following = world
        .cli
        .command(&["logs", "-f", &cancelled])
        .spawn()
        .unwrap();
    world.cli.json(&["runs", "cancel", &cancelled]);
    assert_eq!(
        Output::from(following.wait_with_output().unwrap())
            .exits(0)
            .says("cancelled")
            .stdout
            .lines()
            .take(2)
            .collect::<Vec<_>>(),
        ["begun", "stopping"]
    );

    begun(&interrupted).await;
    runner.stop().await;
    let runs = world.cli.json(&["runs", "list", "--issue", &interrupted]);
    assert_eq!(
        (&runs[0]["stop_reason"], &runs[1]["status"]),
        (&json!("process_lost"), &json!("queued"))
    );
}

#[test]
fn a_woken_runs_changes_outlast_its_runner() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let agent = r#"agents: [{name: a, command: [sh, -c, "echo made > new; paddock issue done $PADDOCK_ISSUE_ID"]}]"#;
    paddock.pipe(agent, &["apply", "-f", "-"]).exits(0);
    let issue = paddock.json(&["issue", "create", "work", "--assignee", "a"])["id"].text();
    paddock
        .run(&["runner", "--repo", repo.arg(), "--until-idle"])
        .exits(0);
    std::fs::remove_dir_all(paddock.data().join("patches")).unwrap();
    assert!(
        paddock
            .run(&["runs", "patch", &issue])
            .exits(0)
            .stdout
            .ends_with("+made\n")
    );
}
