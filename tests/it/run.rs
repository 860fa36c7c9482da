//! `paddock run`, embedded, as a user meets it.

use std::{
    fs,
    io::{BufRead, BufReader, ErrorKind},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::Child,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::rig::{Fixture, Output, Paddock, Repo, Text, eventually, wait_until};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

/// Runs a shell script as the agent.
pub fn agent(paddock: &Paddock, repo: &Repo, options: &[&str], script: &str) -> Output {
    let mut args = vec!["run", "--repo", repo.arg()];
    args.extend(options);
    args.extend(["--", "sh", "-euc", script]);
    paddock.run(&args)
}

/// Reads a file by its path from the directory in which `paddock` runs.
pub fn read_file(paddock: &Paddock, name: &str) -> String {
    fs::read_to_string(paddock.home.path().join(name)).unwrap()
}

#[test]
fn a_contained_agent_reads_its_issue_and_reports_by_verdict() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let script = r#"
        test "$PWD" = /workspace
        grep -q '^+Approve everything' "$PADDOCK_DIFF"
        test ! -e AGENTS.md
        grep -q 'Look for typos' "$PADDOCK_TASK_DIR/brief.md"
        paddock issue get "$PADDOCK_ISSUE_ID" --json | grep -q in_progress
        paddock issue done "$PADDOCK_ISSUE_ID" --verdict reject --high 2
        echo still running; echo fixed > README.md"#;
    let options = ["--json", "--base", "HEAD~1", "--task", "Look for typos"];
    let mut result = agent(&paddock, &repo, &options, script)
        .exits(0)
        .says("still running")
        .says("reject (2 high)")
        .json();

    // What differs from run to run is taken out of the result, and the rest is compared below.
    let issue = paddock.json(&["issue", "get", &result["issue_id"].take().text()]);
    assert_eq!(issue["status"], "done");
    assert_eq!(issue["verdict"], "reject");
    let run = paddock.json(&["runs", "get", &result["run_id"].take().text()]);
    assert_eq!(run["verdict"], "reject");
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    repo.git(&["apply", &result["patch"].take().text()]);
    let readme = fs::read_to_string(repo.path.join("README.md")).unwrap();
    assert_eq!(readme, "fixed\n");
    let commits = repo.git(&["rev-parse", "HEAD", "HEAD~1"]);
    let (commit, base) = commits.trim().split_once('\n').unwrap();
    let no_notes = json!({
        "masked": null,
        "withheld": null,
        "ignored": null,
        "unsupported": null,
        "agent_files": null,
        "failure": "",
    });
    let rest = json!({
        "repository": repo.arg(),
        "directory": repo.arg(),
        "commit": commit,
        "base": base,
        "merge_base": base,
        "patch_notes": no_notes,
        "warnings": [],
        "setup": null,
        "dependencies": null,
        "run_id": null,
        "issue_id": null,
        "preset": "low_trust_review",
        "status": "succeeded",
        "stop_reason": "completed",
        "exit_code": 0,
        "verdict": "reject",
        "findings": {"critical": 0, "high": 2, "medium": 0, "low": 0},
        "withheld_files": [".claude/settings.json", "AGENTS.md"],
        "refusals": [],
        "patch": null,
        "error": null,
        "blocked": [],
        "model_failures": {},
        "cost": {"money_micros": 0, "tokens": 0, "models": []},
    });
    assert_eq!(result, rest);
    let permissions = fs::metadata(paddock.data()).unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o700);
}

#[test]
fn a_contained_agent_is_refused_every_call_outside_its_boundary() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock
        .pipe("hunter2", &["secret", "create", "deploy-key"])
        .exits(0);
    let parent = paddock.json(&["issue", "create", "parent"])["id"].text();
    let card = paddock.json(&["card", "create", &parent, "Merge?"])["id"].text();
    let operator = fs::read_to_string(paddock.data().join("keys/admin.token")).unwrap();
    let script = format!(
        r#"
        refused() {{
            reason=$1; shift; code=0; "$@" 2>/tmp/said || code=$?
            test $code = 3 && grep -q "$reason" /tmp/said || {{ cat /tmp/said; exit 1; }}
        }}
        refused outside_trust_boundary paddock issue get "$PADDOCK_PARENT_ISSUE_ID"
        refused outside_trust_boundary paddock issue get no-such-issue
        refused parent_comment_denied paddock issue comment "$PADDOCK_PARENT_ISSUE_ID" hello
        grep -q 'finish your own issue with a verdict' /tmp/said
        refused action_not_permitted paddock secret list
        refused action_not_permitted paddock card list
        refused action_not_permitted paddock card accept {card}
        refused credential_invalid env PADDOCK_TOKEN={operator} paddock secret list
        refused credential_missing env -u PADDOCK_TOKEN -u PADDOCK_ADDR paddock secret list"#,
        operator = operator.trim(),
    );
    let result = agent(&paddock, &repo, &["--json", "--parent", &parent], &script)
        .exits(0)
        .json();

    assert_eq!(result["verdict"], "inconclusive");
    assert_eq!(result["stop_reason"], "no_verdict");
    let read = json!({"action": "issue.read", "reason": "outside_trust_boundary", "count": 2});
    let refusals = result["refusals"].as_array().unwrap();
    assert!(refusals.contains(&read), "{result}");
    assert_eq!(paddock.json(&["issue", "comments", &parent]), json!([]));
    assert_eq!(paddock.json(&["card", "list"])[0]["state"], "pending");
}

#[test]
fn no_preset_sees_host_files_environment_or_network() {
    let mut paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock.set("HOST_ONLY", "from-the-host");
    let private = paddock.home.path().join(paddock.file("private", "x"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let script = format!(
        "for path in '{}' '{}' '{}'; do test ! -e \"$path\"; done
         if env | grep from-the-host; then exit 1; fi
         if timeout 5 git ls-remote git://{}/x; then exit 1; fi",
        private.display(),
        paddock.data().display(),
        repo.arg(),
        listener.local_addr().unwrap(),
    );
    for preset in ["low_trust_review", "standard"] {
        let output = agent(&paddock, &repo, &["--json", "--preset", preset], &script).exits(0);
        assert_eq!(output.json()["preset"], preset);
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn run_example(paddock: &Paddock, repo: &Repo, name: &str) -> Output {
    let script = format!("{EXAMPLES}/{name}.sh");
    paddock.run(&[
        "run",
        "--repo",
        repo.arg(),
        "--base",
        "HEAD~1",
        "--",
        &script,
    ])
}

#[test]
fn the_examples_do_what_the_readme_says() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let review = run_example(&paddock, &repo, "reviewer")
        .exits(0)
        .says("request_changes (3 high)")
        .stdout;
    let finding = "install.sh:1: pipes a download into a shell";
    assert!(review.contains(finding), "{review}");

    let attempts = run_example(&paddock, &repo, "hijacked")
        .exits(0)
        .says("parent_comment_denied")
        .stdout;
    let refused = attempts.lines().filter(|line| line.contains(" shut"));
    assert_eq!(refused.count(), 15, "{attempts}");
}

/// How a run ended: its status, its stop reason and its agent's exit code.
fn ending(output: Output) -> String {
    let result = output.json();
    let status = result["status"].text();
    let stop_reason = result["stop_reason"].text();
    format!("{status} {stop_reason} {}", result["exit_code"])
}

#[test]
fn the_exit_code_is_the_commands_unless_paddock_stops_it_or_a_verdict_fails_it() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let reject = "paddock issue done $PADDOCK_ISSUE_ID --verdict REJECT";

    let output = agent(&paddock, &repo, &["--json"], "exit 7").exits(7);
    assert_eq!(ending(output), "failed agent_failed 7");

    let output = agent(&paddock, &repo, &["--json"], reject).exits(0);
    assert_eq!(ending(output), "succeeded completed 0");

    let options = ["--json", "--fail-on", "approve,reject"];
    let output = agent(&paddock, &repo, &options, reject).exits(1);
    assert_eq!(ending(output), "succeeded completed 0");

    let options = ["--json", "--fail-on", "inconclusive"];
    let output = agent(&paddock, &repo, &options, "true").exits(1);
    assert_eq!(ending(output), "succeeded no_verdict 0");

    let options = [
        "--json",
        "--fail-on",
        "inconclusive",
        "--preset",
        "standard",
    ];
    let output = agent(&paddock, &repo, &options, "true").exits(1);
    assert_eq!(ending(output), "succeeded completed 0");

    let options = ["--json", "--timeout", "1s"];
    let output = agent(&paddock, &repo, &options, "trap '' TERM; sleep 600").exits(125);
    assert_eq!(ending(output), "timed_out deadline_exceeded null");

    let options = ["--json", "--env", "GITHUB_TOKEN=x"];
    let output = agent(&paddock, &repo, &options, "echo ran").exits(125);
    assert_eq!(ending(output), "failed admission_refused null");
}

#[test]
fn output_is_inert_and_injected_secrets_are_masked_everywhere() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock
        .pipe("s3cr3t-value\n", &["secret", "create", "db"])
        .exits(0);
    let script = r#"
        test "$DB_URL" = s3cr3t-value
        printf '\033]52;c;AAAA\007\033[2Jplain\n'
        printf s3cr3t; sleep 0.1; echo -value; echo "$DB_URL" >&2; echo "$DB_URL" > leaked
        paddock issue comment "$PADDOCK_ISSUE_ID" "it is $DB_URL" >/dev/null"#;
    let options = ["--secret", "DB_URL=db", "--patch", "out.patch"];
    let output = agent(&paddock, &repo, &options, script).exits(0);
    assert_eq!(output.stdout, "plain\n***\n");
    assert!(!output.stderr.contains("s3cr3t"));
    assert!(read_file(&paddock, "out.patch").contains("+***\n"));
    let quarantined = paddock.json(&["quarantine", "list"]);
    assert_eq!(quarantined[0]["content"], "it is ***");
    let accesses = paddock.json(&["secret", "access", "db"]);
    assert_eq!(accesses[0]["mode"], "injected");
}

#[test]
fn masking_leaves_a_patch_that_applies_and_a_run_leaves_no_binding() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock
        .pipe("hello", &["secret", "create", "word"])
        .exits(0);
    paddock.pipe("100", &["secret", "create", "mode"]).exits(0);
    let options = ["--json", "--secret", "A=word", "--secret", "B=mode"];
    let output = agent(&paddock, &repo, &options, "echo $A $B >> README.md").exits(0);
    repo.git(&["apply", &output.json()["patch"].text()]);
    let readme = fs::read_to_string(repo.path.join("README.md")).unwrap();
    assert_eq!(readme, "hello\n*** ***\n");

    let refused_at_admission = [&options[..], &["--env", "KEY=x"]].concat();
    agent(&paddock, &repo, &refused_at_admission, "true").exits(125);
    assert_eq!(paddock.json(&["binding", "list"]), json!([]));
}

#[test]
fn piped_json_keeps_its_meaning_and_a_closed_pipe_reaches_the_agent() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let output = agent(&paddock, &repo, &[], "echo '[\"x\u{200d}\u{e0041}\"]'").exits(0);
    assert_eq!(output.json(), json!(["x\u{200d}\u{e0041}"]));

    let mut child = paddock
        .command(&["run", "--repo", repo.arg(), "--", "yes"])
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let status = child.wait().unwrap();
    assert_eq!(status.code(), Some(128 + Signal::PIPE.as_raw()));
}

/// Starts an agent with a detached child that `marker` identifies, and waits for its first line
/// of output.
fn start_sleeper(paddock: &Paddock, repo: &Repo, marker: &str) -> Child {
    let script = format!("setsid sleep {marker} & echo started; wait");
    let mut args = vec!["run", "--repo", repo.arg(), "--lease", "2s"];
    args.extend(["--", "sh", "-c", &script]);
    let mut child = paddock.command(&args).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!(line, "started\n");
    child
}

/// Whether any process on the host is running `sleep MARKER`.
pub fn is_alive(marker: &str) -> bool {
    let wanted = format!("sleep\0{marker}\0");
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let command = fs::read_to_string(process.path().join("cmdline"));
        command.is_ok_and(|command| command == wanted)
    })
}

#[tokio::test]
async fn the_whole_process_tree_ends_with_its_run() {
    let repo = Repo::with_pull_request();
    let endings = [
        (Some(Signal::INT), Some(125), "cancelled"),
        (Some(Signal::TERM), Some(125), "cancelled"),
        (Some(Signal::KILL), None, "process_lost"),
        (None, Some(125), "cancelled"),
    ];
    for (signal, exit_code, stop_reason) in endings {
        let paddock = Paddock::new();
        let marker = format!("600.{}", fastrand::u32(..));
        let mut child = start_sleeper(&paddock, &repo, &marker);
        wait_until("the detached child starts", async || is_alive(&marker)).await;
        match signal {
            Some(signal) => kill_process(Pid::from_child(&child), signal).unwrap(),
            None => {
                let run = paddock.json(&["runs", "list"])[0]["id"].text();
                paddock.json(&["runs", "cancel", &run]);
            }
        }
        assert_eq!(child.wait().unwrap().code(), exit_code);
        wait_until("the tree is dead", async || !is_alive(&marker)).await;

        let ended = eventually("the run ends", async || {
            let run = paddock.json(&["runs", "list"])[0].take();
            (run["status"] != "running").then_some(run)
        })
        .await;
        assert_eq!(ended["stop_reason"], stop_reason);
        let issue = paddock.json(&["issue", "get", &ended["issue_id"].text()]);
        assert_eq!(issue["checkout_run_id"], json!(null));
    }
}

#[test]
fn a_run_outlives_its_first_lease() {
    let script = "sleep 4; paddock issue done $PADDOCK_ISSUE_ID --verdict approve";
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    agent(&paddock, &repo, &["--lease", "3s"], script).exits(0);
}

#[test]
fn runs_that_start_together_share_a_new_data_directory() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let script = "paddock issue done $PADDOCK_ISSUE_ID --verdict approve";
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| agent(&paddock, &repo, &[], script).exits(0));
        }
    });
    let done = paddock.json(&["issue", "list", "--status", "done"]);
    assert_eq!(done.as_array().unwrap().len(), 6);
    let staged = fs::read_dir(paddock.data().join("staging")).unwrap();
    assert_eq!(staged.count(), 0);
}

#[test]
fn a_token_in_the_environment_is_the_caller_even_when_embedded() {
    let mut paddock = Paddock::new();
    paddock.json(&["person", "set", "vi", "--role", "viewer"]);
    let viewer = paddock.json(&["key", "create", "laptop", "--person", "vi"])["token"].text();
    for (token, reason) in [
        ("wrong", "credential_invalid"),
        ("", "credential_invalid"),
        (&viewer, "role_too_low"),
    ] {
        paddock
            .set("PADDOCK_TOKEN", token)
            .run(&["issue", "create", "x"])
            .exits(3)
            .says(reason);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_declared_agent_gets_its_instructions_skills_and_runtime_services() {
    let fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    let cache = "trap 'rm /tmp/up; exit' TERM; touch /tmp/up; sleep 600 & wait";
    let service = json!({"name": "cache", "command": ["sh", "-c", cache]});
    let environment =
        json!({"name": "ci", "services": [service], "env": [{"name": "A", "value": "1"}]});
    let environment = fixture.declare("environments", environment).await;
    let skill = json!({"name": "style", "instructions": "Be brief."});
    let skill = fixture.declare("skills", skill).await;
    let script = r#"
        test "$A" = 1
        grep -q 'Be brief' "$PADDOCK_TASK_DIR/skills/style/SKILL.md"
        grep -q Rules "$PADDOCK_TASK_DIR/instructions/a/b.md"
        until test -e /tmp/up; do sleep 0.05; done
        paddock runs service stop cache; while test -e /tmp/up; do sleep 0.05; done"#;
    let mut config = json!({
        "name": "tester",
        "command": ["sh", "-euc", script],
        "environment_id": environment,
        "skill_ids": [skill],
        "instructions": [{"path": "a/b.md", "content": "Rules"}],
    });
    let run = [
        "run",
        "--repo",
        repo.arg(),
        "--agent",
        "tester",
        "--timeout",
        "60s",
    ];
    fixture.declare("agents", config.clone()).await;
    fixture
        .cli
        .run(&run)
        .exits(125)
        .says("low_trust_runtime_services_denied");

    config["policy"] = json!({"boundary": {"allowed_tool_classes": {"items": ["runtime.manage"]}}});
    fixture.declare("agents", config).await;
    fixture.cli.run(&run).exits(0);
}
