//! Agents that take all that they can, and hosts that let Paddock down.
//!
//! Each greedy agent stops by itself at a few times its limit, so a broken limit fails the test and harms nothing.

use std::{fs, time::Duration};

use paddock_api::Time;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Output, PADDOCK, Paddock, Repo, Text, World, eventually};

const DAY: u64 = 86_400;

/// The run's result and the agent's output. The next run must find nothing amiss.
fn greedy(limit: [&str; 2], script: &str) -> (Value, String) {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let run = ["run", "--json", "--repo", repo.arg(), "--timeout", "2m"];
    let output = paddock.run(&[&run[..], &limit, &["--", "sh", "-c", script]].concat());
    assert_eq!(
        fs::read_dir(paddock.data().join("staging"))
            .unwrap()
            .count(),
        0
    );
    paddock.run(&[&run[..], &["--", "true"]].concat()).exits(0);
    (output.json(), output.stderr)
}

#[test]
fn a_fork_bomb_gets_no_more_than_its_processes_and_leaves_none() {
    let bomb =
        "bomb() { [ $1 = 0 ] || { bomb $(($1 - 1)) & bomb $(($1 - 1)) & } ; exec sleep 61.234; }
        bomb 9 & sleep 2; set -- /proc/[0-9]*; echo \"alive $#\"";
    let (result, output) = greedy(["--max-processes", "64"], &format!("exec 2>&1; {bomb}"));
    let alive: u32 = output
        .split("alive ")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        alive <= 64 && output.to_lowercase().contains("fork"),
        "{result} {output}"
    );
    let commands = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    assert_eq!(
        commands
            .filter(|command| command == b"sleep\x0061.234\0")
            .count(),
        0
    );
}

#[test]
fn a_memory_hog_is_stopped() {
    let (result, output) = greedy(
        ["--memory", "64MiB"],
        "{ head -c 400000000 /dev/zero; sleep 60; } | tail -n 1",
    );
    assert_eq!(result["stop_reason"], "resource_limit");
    assert!(output.contains("memory"), "{output}");
}

#[test]
fn a_disk_filler_fills_only_its_own_and_still_gives_a_verdict() {
    let script = "head -c 100000000 /dev/zero > /tmp/big; paddock issue done $PADDOCK_ISSUE_ID --verdict reject";
    let (result, output) = greedy(["--disk", "16MiB"], script);
    assert!(
        output.contains("No space left") && result["verdict"] == "reject",
        "{output}"
    );
}

#[test]
fn endless_output_is_cut_off() {
    let (result, output) = greedy(["--max-output", "1MB"], "yes | head -c 50000000");
    assert_eq!(result["stop_reason"], "resource_limit");
    assert!(output.len() < 1_010_000);
}

#[test]
fn a_full_disk_refuses_writes_and_loses_none_that_it_took() {
    let script = r#"mkdir data && mount -t tmpfs -o size=16m none data
        issue=$("$0" issue create work | cut -d' ' -f1)
        head -c 16000000 /dev/zero > data/filler || truncate -s -1000000 data/filler
        taken=0
        while [ $taken -lt 200 ] && "$0" issue comment $issue "$(seq 5000)" >/dev/null; do taken=$((taken + 1)); done
        rm data/filler
        "$0" audit verify >&2
        echo $taken $("$0" issue comments $issue --json | grep -o '"issue_id"' | wc -l)"#;
    let paddock = Paddock::new();
    let ran = paddock
        .program("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", script, PADDOCK])
        .output();
    let output = Output::from(ran.unwrap()).exits(0).says("disk is full");
    let [taken, kept] = [0, 1].map(|at| {
        output
            .stdout
            .split_whitespace()
            .nth(at)
            .unwrap()
            .parse::<u32>()
            .unwrap()
    });
    assert!((1..200).contains(&taken), "{output:?}");
    assert_eq!(
        kept,
        taken + u32::from(output.stderr.contains("that is done"))
    );
}

#[test]
fn a_lost_key_file_is_named_and_never_replaced() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock.pipe("value", &["secret", "create", "s"]).exits(0);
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
        let file = paddock.data().join("keys").join(name);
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

    // Gone for good.
    let issue = paddock.json(&["issue", "create", "work"])["id"].text();
    let card = paddock.json(&["card", "create", &issue, "Go?"])["id"].text();
    let key = |name: &str| paddock.data().join("keys").join(name);
    fs::write(key("master.key"), "n".repeat(32)).unwrap();
    for name in ["policy.key", "interactions.key", "runs.key"] {
        fs::write(key(name), name.repeat(4)).unwrap();
        let refusal = paddock.run(&["whoami"]).exits(1).stderr;
        fs::write(
            key(refusal
                .split('`')
                .find(|word| word.ends_with(".lost"))
                .unwrap()),
            "",
        )
        .unwrap();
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
    fs::write(key("runs.key"), "o".repeat(32)).unwrap();
    paddock
        .run(&["whoami"])
        .exits(1)
        .says("is not the key of this database");
}

#[tokio::test]
async fn a_clock_that_jumps_revives_nothing_and_costs_no_audit_record() {
    let world = World::here().await;
    let (lead, _) = world.review().await;
    let payload = json!({"request_confirmation": {"prompt": "Go?"}});
    let card = lead
        .ok(
            "CreateCard",
            json!({"issue_id": lead.issue, "payload": payload, "ttl": "600s"}),
        )
        .await["card"]
        .take();
    let oldest = async || {
        world.admin.ok("runs.ListAudit", json!({})).await["page"]["records"][0]["id"].text()
    };
    let first = oldest().await;
    let later = async |seconds| {
        world.pass(seconds).await;
        // Old records are looked for once in each second of real time.
        tokio::time::sleep(Duration::from_millis(1_100)).await;
        world.issue(json!({})).await;
        oldest().await
    };

    assert_eq!(later(1_000 * DAY).await, first);
    Time::stop_skipping();
    assert_eq!(later(0).await, first);
    assert!(
        lead.call("GetIssue", json!({"issue_id": lead.issue}))
            .await
            .is_err_and(|error| error.is_refusal())
    );
    let accept = json!({"card_id": card["id"], "target_digest": card["target_digest"]});
    assert_ne!(
        world.admin.fails("AcceptCard", accept).await,
        Reason::Internal
    );
    assert_eq!(
        world.admin.ok("runs.VerifyAudit", json!({})).await["check"]["fault"],
        ""
    );
    let (again, _) = world.review().await;
    again.ok("GetIssue", json!({"issue_id": again.issue})).await;

    // A time that lasts is believed.
    assert_eq!(later(1_000 * DAY).await, first);
    eventually("old records are removed", async || {
        (later(DAY * 3 / 4).await != first).then_some(())
    })
    .await;
}
