//! What one untrusted run or bridge key can store, counted as it is stored.

use futures_util::{StreamExt, stream};
use paddock_api::ServiceName;
use paddock_trust::{AnyId, Id, Reason};
use serde_json::{Value, json};

use super::{Bridge, create, tainted_run, untrusted_runs};
use crate::{
    gate::{begin, finish, said},
    rig::{Client, Database, Shape, World, eventually},
};

const MIB: u64 = 1 << 20;

/// Makes a request's body from the id of the caller's issue.
type RequestOn<'a> = &'a dyn Fn(&str) -> Value;

async fn world_with_a_quota_of_2_mib() -> World {
    let env = vec![("PADDOCK_STORAGE_QUOTA".into(), "2".into())];
    World::shaped(Shape {
        env,
        ..Shape::default()
    })
    .await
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

fn small_edit(issue: &str) -> Value {
    json!({"request_id": AnyId::generate(), "issue_id": issue, "title": "t"})
}

/// Of the tables and indexes of runs.
async fn stored_bytes(world: &World) -> u64 {
    let query = match world.db {
        Database::Sqlite(_) => {
            "SELECT CAST(page_count * page_size AS TEXT) FROM pragma_page_count, pragma_page_size"
        }
        Database::Postgres(_) => {
            "SELECT SUM(pg_total_relation_size(oid))::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'runs'::regnamespace"
        }
    };
    world.db.query(ServiceName::Runs, query).await[0]
        .parse()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_way_of_storing_counts_against_the_quota() {
    let world = world_with_a_quota_of_2_mib().await;
    world
        .declare(
            "tools",
            json!({"name": "think", "class": "test", "action": "TOOL_ACTION_READ"}),
        )
        .await;
    let agent = world.agent("a").await;
    let big = noise(200_000);
    let ways: [(&str, RequestOn); 7] = [
        ("UpdateIssue", &small_edit),
        (
            "UpdateIssue",
            &|issue| json!({"issue_id": issue, "description": big}),
        ),
        (
            "AddComment",
            &|issue| json!({"issue_id": issue, "body": big}),
        ),
        (
            "AddComment",
            &|issue| json!({"issue_id": issue, "body": big[..300]}),
        ),
        (
            "PutDocument",
            &|issue| json!({"issue_id": issue, "name": format!("d{}", fastrand::u64(..)), "body": big}),
        ),
        (
            "CreateIssue",
            &|issue| json!({"parent_id": issue, "title": "t", "description": big}),
        ),
        (
            "BeginStep",
            &|_| json!({"step": {"tool": "think", "intent": big[..2_000]}}),
        ),
    ];
    for (method, body) in ways {
        let run = tainted_run(
            &world,
            &agent,
            &world.issue(json!({"description": big})).await,
        )
        .await;
        let before = stored_bytes(&world).await;
        assert!(
            until_refused(&run, method, || body(&run.issue)).await > 2,
            "{method}"
        );
        let stored = stored_bytes(&world).await.saturating_sub(before);
        assert!(stored < 3 * 2 * MIB, "{method} stored {stored} bytes");
    }

    let run = tainted_run(&world, &agent, &world.issue(json!({})).await).await;
    let card = json!({"issue_id": run.issue, "payload": {"request_confirmation": {"prompt": "Go?", "details": big}}});
    assert!((9..=11).contains(&until_refused(&run, "CreateCard", || card.clone()).await));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_shares_its_quota_with_its_work_and_can_still_finish() {
    let world = world_with_a_quota_of_2_mib().await;
    let post = json!({"name": "post", "class": "test", "action": "TOOL_ACTION_EXTERNAL", "outside_effect": true, "risk": "RISK_LOW"});
    world.declare("tools", post).await;
    let agent = world.agent("a").await;
    let [root, bystander] = untrusted_runs(&world, &agent, json!({})).await;
    let child = world
        .run(
            &agent,
            &create(&root, json!({"parent_id": root.issue})).await,
        )
        .await;
    let step = begin(&root, json!({"tool": "post"})).await;
    assert_eq!(said(&step), "proceed");

    let comment = |issue: &str| json!({"issue_id": issue, "body": noise(200_000)});
    until_refused(&child, "AddComment", || comment(&child.issue)).await;
    assert_eq!(
        until_refused(&root, "AddComment", || comment(&root.issue)).await,
        0
    );

    finish(&root, &step, json!({"result": noise(60_000)})).await;
    let kept = format!(
        "SELECT id FROM steps WHERE run_id = '{}' AND result IS NOT NULL",
        root.id
    );
    assert_eq!(world.db.query(ServiceName::Runs, &kept).await, [""; 0]);
    root.ok(
        "FinishIssue",
        json!({"issue_id": root.issue, "verdict": "VERDICT_REJECT", "review": {"summary": "s"}}),
    )
    .await;

    bystander.ok("AddComment", comment(&bystander.issue)).await;
    let standard = world.run(&agent, &world.issue(json!({})).await).await;
    for _ in 0..15 {
        standard.ok("AddComment", comment(&standard.issue)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_logs_and_patches_of_sponsored_runs_count_too() {
    let world = world_with_a_quota_of_2_mib().await;
    let agent = world.agent("a").await;
    let [root, _] = untrusted_runs(&world, &agent, json!({})).await;
    let child = world
        .run(
            &agent,
            &create(&root, json!({"parent_id": root.issue})).await,
        )
        .await;
    let runner = world.service("runner");
    let log = |run: &str, piece: usize| json!({"run_id": run, "offset": piece * 200_000, "text": noise(200_000)});

    let mut pieces = 0..;
    assert_eq!(
        until_refused(&runner, "AppendLog", || log(
            &child.id,
            pieces.next().unwrap()
        ))
        .await,
        10
    );
    let patch = json!({"run_id": child.id, "parcel": "PARCEL_OUTPUT", "content": noise(400_000)});
    assert_eq!(
        until_refused(&runner, "PutParcel", || patch.clone()).await,
        0
    );
    runner
        .ok(
            "FinishRun",
            json!({"run_id": child.id, "exit_code": 0, "patch": noise(400_000)}),
        )
        .await;

    // The root's own are bounded by the limits of one run.
    runner.ok("AppendLog", log(&root.id, 0)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_cannot_fill_the_audit_log_by_being_refused() {
    let env = vec![("PADDOCK_STORAGE_QUOTA".into(), "1".into())];
    let world = World::shaped(Shape {
        env,
        embedded: true,
        ..Shape::default()
    })
    .await;
    let bridge = Bridge::new(&world, &[]).await;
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
    let world = World::here().await;
    let bridge = Bridge::new(&world, &[]).await;
    let issue = create(
        &bridge.api,
        json!({"parent_id": bridge.parent, "description": noise(250_000)}),
    )
    .await;
    let edits = until_refused(&bridge.api, "UpdateIssue", || small_edit(&issue)).await;
    assert!((250..270).contains(&edits), "{edits}");
    assert!((60 * MIB..80 * MIB).contains(&stored_bytes(&world).await));

    world.pass(25 * 60 * 60).await;
    eventually("the responses are forgotten", async || {
        bridge
            .api
            .ok("UpdateIssue", json!({"issue_id": issue, "title": "t"}))
            .await;
        let large = world
            .db
            .query(
                ServiceName::Runs,
                "SELECT 'large' FROM requests WHERE LENGTH(response) > 1000",
            )
            .await;
        large.is_empty().then_some(())
    })
    .await;
    // PostgreSQL's autovacuum makes the space reusable by itself.
    if let Database::Sqlite(directory) = &world.db {
        let size = || std::fs::metadata(directory.join("runs.db")).unwrap().len();
        eventually("the file has shrunk", async || {
            (size() < 8 * MIB).then_some(())
        })
        .await;
    }
}
