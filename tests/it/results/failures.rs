//! What fails after the agent has ended costs a warning, and nothing of the result.

use std::{
    collections::HashSet,
    fs,
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use paddock_api::ServiceName;
use serde_json::{Value, json};

use crate::{
    review::with_agent,
    rig::{Fixture, Output, PADDOCK, Repo, Text, wait_until},
    run::read_file,
};

/// A coding agent that reports and leaves a large patch, and then writes until the disk is full.
const REPORT_THEN_FILL: &str = r#"
    echo '{"verdict": "reject", "findings": [{"severity": "high", "text": "kept"}]}' |
        paddock issue report
    seq 300000 > README.md; echo has-reported >&2
    until paddock issue comment "$PADDOCK_ISSUE_ID" "$(seq 9000)" 2>&1 | grep -q 'disk is full'; do
        sleep 0.1
    done"#;

/// Reviews on a small disk, which is filled once the agent has given its verdict. Checks that the
/// result and the patch are whole, and returns the result.
fn review_until_the_disk_is_full(options: &str) -> Value {
    let mut paddock = with_agent(REPORT_THEN_FILL);
    let temporary = paddock.home.path().join("tmp");
    fs::create_dir(&temporary).unwrap();
    paddock
        .set("PATH", std::env::var("PATH").unwrap())
        .set("TMPDIR", temporary.display());
    let script = format!(
        r#"mkdir data && mount -t tmpfs -o size=32m none data && : > said
        (
            until grep -q 'has-reported\|paddock: [rf]' said; do sleep 0.05; done
            cat /dev/zero > data/filler
        ) &
        code=0
        PATH=$HOME/.local/bin:$PATH "$0" review --agent codex --repo "$1" --json --lease 15s \
            {options} 2>>said || code=$?
        echo has-reported >> said; wait; cat said >&2; exit $code"#
    );
    let repo = Repo::with_pull_request();
    // Root in a namespace of one user would have nobody to step down to in the sandbox.
    let as_user = if rustix::process::geteuid().is_root() {
        &[][..]
    } else {
        &["--map-current-user", "--keep-caps"]
    };
    let mut command = paddock.program("unshare");
    command
        .args(as_user)
        .args(["--mount", "sh", "-ec", &script, PADDOCK, repo.arg()]);
    let result = Output::from(command.output().unwrap()).exits(0).json();
    assert_whole(&result, &read_file(&paddock, &result["patch"].text()));
    result
}

fn assert_whole(result: &Value, patch: &str) {
    assert!(patch.ends_with("+299999\n+300000\n"));
    assert_eq!(result["stop_reason"], "completed", "{result}");
    assert_eq!(result["verdict"], "reject", "{result}");
    assert_eq!(result["review"]["findings"][0]["text"], "kept");
    assert!(result["run_id"].is_string(), "{result}");
    assert!(result["commit"].is_string(), "{result}");
    let warnings = result["warnings"].to_string();
    assert!(warnings.contains("could not be recorded"), "{result}");
}

#[test]
fn a_full_data_directory_loses_no_patch_for_another_disk_and_no_verdict() {
    let result = review_until_the_disk_is_full("--patch out.patch");
    assert_eq!(result["patch"], "out.patch");
}

#[test]
fn a_patch_that_does_not_fit_in_the_data_directory_goes_to_the_temporary_one() {
    let result = review_until_the_disk_is_full("");
    assert!(result["patch"].text().contains("/tmp/paddock-"), "{result}");
}

const APPROVE: &str = "paddock issue done $PADDOCK_ISSUE_ID --verdict approve >/dev/null";

/// Starts a run, and waits until its agent has run `first` and changed a file. The agent exits
/// when its input is closed, as [`finish`] does.
fn start_waiting_after(first: &str, fixture: &Fixture, repo: &Repo, options: &[&str]) -> Child {
    let script = format!("{first}; echo x > new; echo ready; cat");
    let mut args = vec!["run", "--json", "--repo", repo.arg()];
    args.extend(options);
    args.extend(["--", "sh", "-ec", &script]);
    let mut command = fixture.cli.command(&args);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "ready"));
    child
}

fn finish(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secrets_service_that_is_away_at_clean_up_fails_no_run() {
    let mut fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    fixture.secret("db", "value").await;
    let child = start_waiting_after(APPROVE, &fixture, &repo, &["--secret", "DB=db"]);
    fixture.kill_service(ServiceName::Secrets);
    let result = finish(child).exits(0).json();
    assert_eq!(result["status"], "succeeded");
    assert_eq!(result["verdict"], "approve");
    let warning = result["warnings"][0].text();
    assert!(warning.contains("paddock binding list"), "{result}");
}

#[tokio::test(flavor = "multi_thread")]
async fn with_the_runs_service_gone_a_verdict_stays_and_none_is_made_up() {
    let repo = Repo::with_pull_request();
    let cases = [
        (APPROVE, 0, "completed", json!("approve")),
        ("true", 125, "process_lost", Value::Null),
    ];
    for (first, code, stop_reason, verdict) in cases {
        let mut fixture = Fixture::new().await;
        let child = start_waiting_after(first, &fixture, &repo, &["--lease", "6s"]);
        // When a second renewal has been stored, the runner has read the answer to the first.
        let mut leases = HashSet::new();
        wait_until("the lease is renewed twice", async || {
            let listed = fixture.admin.ok("ListRuns", json!({})).await;
            leases.insert(listed["runs"][0]["lease_expire_time"].text());
            leases.len() > 2
        })
        .await;
        fixture.kill_service(ServiceName::Runs);
        let result = finish(child).exits(code).json();
        assert_eq!(result["stop_reason"], stop_reason);
        assert_eq!(result["verdict"], verdict);
        assert!(result["run_id"].is_string(), "{result}");
        repo.git(&["apply", "--check", &result["patch"].text()]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_patch_that_cannot_go_where_it_was_asked_fails_the_command_and_is_kept() {
    let fixture = Fixture::new().await;
    let repo = Repo::with_pull_request();
    let folder = fixture.cli.home.path().join("out");
    fs::create_dir(&folder).unwrap();
    let child = start_waiting_after(APPROVE, &fixture, &repo, &["--patch", "out/a.patch"]);
    fs::remove_dir(folder).unwrap();
    let result = finish(child).exits(125).json();
    assert_eq!(result["status"], "succeeded");
    assert_eq!(result["verdict"], "approve");
    repo.git(&["apply", &result["patch"].text()]);
}
