//! What one untrusted run or bridge key can store, counted as it is stored.

use std::sync::LazyLock;

use futures_util::{StreamExt, stream};
use paddock_api::ServiceName;
use paddock_trust::{AnyId, Id, Reason};
use serde_json::{Value, json};

use super::{
    Bridge, create, declare_tools, run_on_child, standard_run, tainted_run, untrusted_runs,
};
use crate::{
    gate::{begin, finish, said},
    rig::{Client, Database, Fixture, Topology, wait_until},
};

const MIB: u64 = 1 << 20;

static LARGE_TEXT: LazyLock<String> = LazyLock::new(|| noise(200_000));

/// Makes a request's body from the id of the caller's issue.
type MakeRequest = fn(&str) -> Value;

async fn world_with_a_quota_of_2_mib() -> Fixture {
    let env = vec![("PADDOCK_STORAGE_QUOTA".into(), "2".into())];
    let shape = Topology {
        env,
        ..Topology::default()
    };
    let fixture = Fixture::with_topology(shape).await;
    declare_tools(&fixture).await;
    fixture
}

/// Text that no database can compress.
fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(bytes)
        .collect()
}

/// Makes the call until it is past a limit, and returns how often it succeeded.
async fn until_refused(caller: &Client, method: &str, mut body: impl FnMut() -> Value) -> usize {
    for made in 0..2_000 {
        if let Err(error) = caller.call(method, body()).await {
            assert_eq!(error.reason, Reason::LimitExceeded, "{method}: {error}");
            assert!(error.message.contains("MiB in a day"), "{method}: {error}");
            return made;
        }
    }
    panic!("{method} was never refused");
}

/// Its request id makes the service store the response, which has the whole issue.
fn small_edit(issue: &str) -> Value {
    json!({"request_id": AnyId::generate(), "issue_id": issue, "title": "t"})
}

fn large_edit(issue: &str) -> Value {
    json!({"issue_id": issue, "description": *LARGE_TEXT})
}

fn small_comment(issue: &str) -> Value {
    json!({"issue_id": issue, "body": LARGE_TEXT[..300]})
}

fn large_comment(issue: &str) -> Value {
    json!({"issue_id": issue, "body": *LARGE_TEXT})
}

fn large_document(issue: &str) -> Value {
    json!({"issue_id": issue, "name": format!("d{}", fastrand::u64(..)), "body": *LARGE_TEXT})
}

fn large_child(issue: &str) -> Value {
    json!({"parent_id": issue, "title": "t", "description": *LARGE_TEXT})
}

fn step_with_intent(_issue: &str) -> Value {
    json!({"step": {"tool": "think", "intent": LARGE_TEXT[..2_000]}})
}

fn log_chunk(run: &str, number: usize) -> Value {
    json!({"run_id": run, "offset": number * LARGE_TEXT.len(), "text": *LARGE_TEXT})
}

/// The size of the tables and indexes of the runs service.
async fn stored_bytes(fixture: &Fixture) -> u64 {
    let query = match fixture.db {
        Database::Sqlite(_) => {
            "SELECT CAST(page_count * page_size AS TEXT) FROM pragma_page_count, pragma_page_size"
        }
        Database::Postgres(_) => {
            "SELECT SUM(pg_total_relation_size(oid))::text FROM pg_class \
             WHERE relkind = 'r' AND relnamespace = 'runs'::regnamespace"
        }
    };
    let rows = fixture.db.query(ServiceName::Runs, query).await;
    rows[0].parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_way_of_storing_counts_against_the_quota() {
    let fixture = world_with_a_quota_of_2_mib().await;
    let agent = fixture.agent("a").await;
    let ways: [(&str, MakeRequest); 7] = [
        ("UpdateIssue", small_edit),
        ("UpdateIssue", large_edit),
        ("AddComment", large_comment),
        ("AddComment", small_comment),
        ("PutDocument", large_document),
        ("CreateIssue", large_child),
        ("BeginStep", step_with_intent),
    ];
    for (method, make_request) in ways {
        let run = tainted_run(&fixture, &agent, json!({"description": *LARGE_TEXT})).await;
        let before = stored_bytes(&fixture).await;
        let accepted = until_refused(&run, method, || make_request(&run.issue)).await;
        assert!(accepted > 2, "{method}");
        let stored = stored_bytes(&fixture).await.saturating_sub(before);
        assert!(stored < 3 * 2 * MIB, "{method} stored {stored} bytes");
    }

    let run = tainted_run(&fixture, &agent, json!({})).await;
    let payload = json!({"request_confirmation": {"prompt": "Go?", "details": *LARGE_TEXT}});
    let card = json!({"issue_id": run.issue, "payload": payload});
    let accepted = until_refused(&run, "CreateCard", || card.clone()).await;
    assert!((9..=11).contains(&accepted), "{accepted}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_shares_its_quota_with_its_work_and_can_still_finish() {
    let fixture = world_with_a_quota_of_2_mib().await;
    let agent = fixture.agent("a").await;
    let [root, bystander] = untrusted_runs(&fixture, &agent, json!({})).await;
    let child = run_on_child(&fixture, &agent, &root).await;
    let step = begin(&root, json!({"tool": "post"})).await;
    assert_eq!(said(&step), "proceed");

    until_refused(&child, "AddComment", || large_comment(&child.issue)).await;
    let accepted = until_refused(&root, "AddComment", || large_comment(&root.issue)).await;
    assert_eq!(accepted, 0);

    finish(&root, &step, json!({"result": noise(60_000)})).await;
    let results = format!("steps WHERE run_id = '{}' AND result IS NOT NULL", root.id);
    assert_eq!(fixture.db.count(ServiceName::Runs, &results).await, 0);
    let review = json!({"summary": "s"});
    let verdict = json!({"issue_id": root.issue, "verdict": "VERDICT_REJECT", "review": review});
    root.ok("FinishIssue", verdict).await;

    bystander
        .ok("AddComment", large_comment(&bystander.issue))
        .await;
    let standard = standard_run(&fixture, &agent).await;
    for _ in 0..15 {
        standard
            .ok("AddComment", large_comment(&standard.issue))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_logs_and_patches_of_sponsored_runs_count_too() {
    let fixture = world_with_a_quota_of_2_mib().await;
    let agent = fixture.agent("a").await;
    let [root, _] = untrusted_runs(&fixture, &agent, json!({})).await;
    let child = run_on_child(&fixture, &agent, &root).await;
    let runner = fixture.service("runner");

    let mut chunks = (0..).map(|number| log_chunk(&child.id, number));
    let accepted = until_refused(&runner, "AppendLog", || chunks.next().unwrap()).await;
    assert_eq!(accepted, 10);
    let patch = json!({"run_id": child.id, "parcel": "PARCEL_OUTPUT", "content": noise(400_000)});
    let accepted = until_refused(&runner, "PutParcel", || patch.clone()).await;
    assert_eq!(accepted, 0);
    let exit = json!({"run_id": child.id, "exit_code": 0, "patch": noise(400_000)});
    runner.ok("FinishRun", exit).await;

    // The root's own are bounded by the limits of one run.
    runner.ok("AppendLog", log_chunk(&root.id, 0)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_cannot_fill_the_audit_log_by_being_refused() {
    let env = vec![("PADDOCK_STORAGE_QUOTA".into(), "1".into())];
    let fixture = Fixture::with_topology(Topology {
        env,
        embedded: true,
        ..Topology::default()
    })
    .await;
    let bridge = Bridge::new(&fixture).await;
    let calls = stream::iter(0..8_400).map(|_| bridge.api.fails("ListSecrets", json!({})));
    let reasons: Vec<_> = calls.buffer_unordered(32).collect().await;
    let recorded = reasons
        .iter()
        .filter(|reason| **reason != Reason::Overloaded)
        .count();
    assert!((8_192..8_300).contains(&recorded), "{recorded}");
}

#[tokio::test]
async fn a_bridge_stores_64_mib_in_a_day_and_the_space_is_given_back() {
    let fixture = Fixture::in_process().await;
    let bridge = Bridge::new(&fixture).await;
    let issue = json!({"parent_id": bridge.parent, "description": noise(250_000)});
    let issue = create(&bridge.api, issue).await;
    let edits = until_refused(&bridge.api, "UpdateIssue", || small_edit(&issue)).await;
    assert!((250..270).contains(&edits), "{edits}");
    assert!((60 * MIB..80 * MIB).contains(&stored_bytes(&fixture).await));

    fixture.advance_clock(25 * 60 * 60).await;
    wait_until("the responses are deleted", async || {
        let edit = json!({"issue_id": issue, "title": "t"});
        bridge.api.ok("UpdateIssue", edit).await;
        let large = "requests WHERE LENGTH(response) > 1000";
        fixture.db.count(ServiceName::Runs, large).await == 0
    })
    .await;
    // PostgreSQL's autovacuum makes the space reusable by itself.
    if let Database::Sqlite(directory) = &fixture.db {
        let file = directory.join("runs.db");
        wait_until("the file has shrunk", async || {
            file.metadata().unwrap().len() < 8 * MIB
        })
        .await;
    }
}
