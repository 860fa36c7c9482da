//! Agents that take all that they can, and hosts that lose their disk, their keys or their clock.
//!
//! Each greedy agent stops by itself at a few times its limit, so a broken limit fails the test and
//! harms nothing.

use std::{fs, time::Duration};

use paddock_api::Time;
use paddock_trust::Reason;
use serde_json::json;

use crate::{
    rig::{Fixture, Output, PADDOCK, Paddock, Repo, Text, wait_until},
    run::is_alive,
};

const DAY: u64 = 86_400;

/// Runs `script` under `limit`, and checks that the next run finds nothing amiss. The result is in
/// standard output, and what the agent printed is in standard error.
fn run_greedy(limit: [&str; 2], script: &str) -> Output {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let run = ["run", "--json", "--repo", repo.arg(), "--timeout", "2m"];
    let output = paddock.run(&[&run[..], &limit, &["--", "sh", "-c", script]].concat());
    let staged = fs::read_dir(paddock.data().join("staging")).unwrap();
    assert_eq!(staged.count(), 0);
    paddock.run(&[&run[..], &["--", "true"]].concat()).exits(0);
    output
}

#[test]
fn a_fork_bomb_gets_no_more_than_its_processes_and_leaves_none() {
    let bomb = r#"exec 2>&1
        bomb() { [ $1 = 0 ] || { bomb $(($1 - 1)) & bomb $(($1 - 1)) & } ; exec sleep 61.234; }
        bomb 9 & sleep 2; set -- /proc/[0-9]*; echo "alive $#""#;
    let output = run_greedy(["--max-processes", "64"], bomb);
    assert!(output.json().is_object());
    let (_, rest) = output.stderr.split_once("alive ").unwrap();
    let alive: u32 = rest.split_whitespace().next().unwrap().parse().unwrap();
    assert!(alive <= 64, "{output:?}");
    assert!(output.stderr.to_lowercase().contains("fork"), "{output:?}");
    assert!(!is_alive("61.234"));
}

#[test]
fn a_memory_hog_is_stopped() {
    let script = "{ head -c 400000000 /dev/zero; sleep 60; } | tail -n 1";
    let output = run_greedy(["--memory", "64MiB"], script).says("memory");
    assert_eq!(output.json()["stop_reason"], "resource_limit");
}

#[test]
fn files_count_as_memory_and_a_run_that_they_stop_still_has_its_patch() {
    let script = "echo kept > note; head -c 900M /dev/zero > /tmp/big";
    let output = run_greedy(["--memory", "64MiB"], script);
    let result = output.json();
    assert_eq!(result["stop_reason"], "resource_limit");
    assert!(result["patch"].is_string(), "{output:?}");
    output.says("files went past its memory limit; raise it with --memory");
}

#[test]
fn a_disk_filler_fills_only_its_own_and_still_gives_a_verdict() {
    let script = "head -c 100000000 /dev/zero > /tmp/big; \
                  paddock issue done $PADDOCK_ISSUE_ID --verdict reject";
    let output = run_greedy(["--disk", "16MiB"], script).says("No space left");
    assert_eq!(output.json()["verdict"], "reject", "{output:?}");
}

#[test]
fn endless_output_is_cut_off() {
    let output = run_greedy(["--max-output", "1MB"], "yes | head -c 50000000");
    assert_eq!(output.json()["stop_reason"], "resource_limit");
    assert!(output.stderr.len() < 1_010_000);
}

#[test]
fn a_full_disk_refuses_writes_and_loses_none_that_it_took() {
    let script = r#"mkdir data && mount -t tmpfs -o size=16m none data
        issue=$("$0" issue create work | cut -d' ' -f1)
        head -c 16000000 /dev/zero > data/filler || truncate -s -1000000 data/filler
        taken=0
        while [ $taken -lt 200 ] && "$0" issue comment $issue "$(seq 5000)" >/dev/null; do
            taken=$((taken + 1))
        done
        rm data/filler
        "$0" audit verify >&2
        echo $taken $("$0" issue comments $issue --json | grep -o '"issue_id"' | wc -l)"#;
    let paddock = Paddock::new();
    let ran = paddock
        .program("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", script, PADDOCK])
        .output();
    let output = Output::from(ran.unwrap()).exits(0).says("disk is full");
    let mut counts = output.stdout.split_whitespace();
    let taken: u32 = counts.next().unwrap().parse().unwrap();
    let kept: u32 = counts.next().unwrap().parse().unwrap();
    assert!((1..200).contains(&taken), "{output:?}");
    // The command that failed may have stored its comment first, and then it says so.
    let last_was_stored = output.stderr.contains("that is done");
    assert_eq!(kept, taken + u32::from(last_was_stored));
}

#[test]
fn a_lost_key_file_is_named_and_never_replaced() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock.pipe("value", &["secret", "create", "s"]).exits(0);
    let keys = paddock.data().join("keys");
    let run = [
        "run",
        "--repo",
        repo.arg(),
        "--secret",
        "S=s",
        "--",
        "sh",
        "-c",
        "test $S = value",
    ];
    for name in [
        "master.key",
        "policy.key",
        "secrets.key",
        "interactions.key",
        "runs.key",
    ] {
        let file = keys.join(name);
        let aside = paddock.home.path().join(name);
        fs::rename(&file, &aside).unwrap();
        paddock.run(&run).exits(125).says(name);
        assert!(!file.exists(), "{name}");
        fs::write(&file, "n".repeat(32)).unwrap();
        paddock.run(&run).exits(125).says(name);
        fs::rename(&aside, &file).unwrap();
        paddock.run(&run).exits(0);
    }
    paddock.run(&["audit", "verify"]).exits(0);

    // Keys that are gone for good are replaced, once the operator has confirmed the loss.
    let issue = paddock.json(&["issue", "create", "work"])["id"].text();
    let card = paddock.json(&["card", "create", &issue, "Go?"])["id"].text();
    fs::write(keys.join("master.key"), "n".repeat(32)).unwrap();
    for name in ["policy.key", "interactions.key", "runs.key"] {
        fs::write(keys.join(name), name.repeat(4)).unwrap();
        let refusal = paddock.run(&["whoami"]).exits(1).stderr;
        let confirmation = refusal.split('`').find(|word| word.ends_with(".lost"));
        fs::write(keys.join(confirmation.unwrap()), "").unwrap();
        paddock.run(&["whoami"]).exits(0);
    }
    paddock.run(&["key", "rotate-signing-key"]).exits(0);
    assert_eq!(paddock.json(&["card", "list"])[0]["id"], card);
    paddock.run(&["card", "withdraw", &card]).exits(0);
    paddock.pipe("value", &["secret", "rotate", "s"]).exits(0);
    assert_eq!(
        paddock.json(&["secret", "rotate-master-key"]),
        json!({"rewrapped": 1, "remaining": 0, "unreadable": 1})
    );
    paddock.run(&run).exits(0);
    paddock.run(&["audit", "verify"]).exits(1);
    fs::write(keys.join("runs.key"), "o".repeat(32)).unwrap();
    paddock
        .run(&["whoami"])
        .exits(1)
        .says("is not the key of this database");
}

async fn oldest_record(fixture: &Fixture) -> String {
    let reply = fixture.admin.ok("runs.ListAudit", json!({})).await;
    reply["page"]["records"][0]["id"].text()
}

/// Moves the clock on, has old audit records looked for, and returns the id of the oldest left.
async fn oldest_record_after(fixture: &Fixture, seconds: u64) -> String {
    fixture.advance_clock(seconds).await;
    // Old records are looked for once in each second of real time.
    tokio::time::sleep(Duration::from_millis(1_100)).await;
    fixture.issue(json!({})).await;
    oldest_record(fixture).await
}

#[tokio::test]
async fn a_clock_that_jumps_revives_nothing_and_costs_no_audit_record() {
    let fixture = Fixture::in_process().await;
    let (lead, _) = fixture.review().await;
    let payload = json!({"request_confirmation": {"prompt": "Go?"}});
    let request = json!({"issue_id": lead.issue, "payload": payload, "ttl": "600s"});
    let card = lead.ok("CreateCard", request).await["card"].take();
    let first = oldest_record(&fixture).await;

    assert_eq!(oldest_record_after(&fixture, 1_000 * DAY).await, first);
    Time::stop_skipping();
    assert_eq!(oldest_record_after(&fixture, 0).await, first);
    let read = lead.call("GetIssue", json!({"issue_id": lead.issue})).await;
    assert!(read.unwrap_err().is_refusal());
    let accept = json!({"card_id": card["id"], "target_digest": card["target_digest"]});
    let reason = fixture.admin.fails("AcceptCard", accept).await;
    assert_ne!(reason, Reason::Internal);
    let verified = fixture.admin.ok("runs.VerifyAudit", json!({})).await;
    assert_eq!(verified["check"]["fault"], "");
    let (again, _) = fixture.review().await;
    again.ok("GetIssue", json!({"issue_id": again.issue})).await;

    // A later time is believed once it has lasted.
    assert_eq!(oldest_record_after(&fixture, 1_000 * DAY).await, first);
    wait_until("old records are removed", async || {
        oldest_record_after(&fixture, DAY * 3 / 4).await != first
    })
    .await;
}
