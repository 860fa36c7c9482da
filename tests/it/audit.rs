//! The audit log under load, when records share rows.

use futures_util::future::join_all;
use paddock_api::{ServiceName, Time, common::AuditQuery};
use serde_json::json;

use crate::rig::{Shape, World};

#[tokio::test(flavor = "multi_thread")]
async fn records_that_come_together_are_all_kept_in_order_found_by_run_and_guarded() {
    let world = World::shaped(Shape::replicated()).await;
    let (lead, reviewer) = world.review().await;
    let read = json!({"issue_id": lead.issue});
    let comment = json!({"issue_id": reviewer.issue, "body": "text"});
    for _ in 0..5 {
        let calls = [
            (&lead, "GetIssue", &read),
            (&reviewer, "GetIssue", &read),
            (&reviewer, "AddComment", &comment),
        ];
        join_all(
            (0..60).flat_map(|_| calls.map(|(run, method, body)| run.call(method, body.clone()))),
        )
        .await;
    }
    // Each replica stores its own queue when it is asked.
    for _ in 0..4 {
        world.admin.ok("runs.ListAudit", json!({})).await;
    }
    let list = async |mut query: AuditQuery| {
        let mut all = Vec::new();
        loop {
            let page = world
                .admin
                .0
                .list_audit(ServiceName::Runs, query.clone())
                .await
                .unwrap();
            query.page_token = page.next_page_token;
            _ = all.extend(page.records);
            if query.page_token.is_empty() {
                return all;
            }
        }
    };
    let of_runs = AuditQuery {
        runs_only: true,
        page_size: 37,
        ..Default::default()
    };
    let all = list(of_runs.clone()).await;
    assert_eq!(all.len(), 900);
    assert!(all.is_sorted_by_key(|record| Time::from(record.time.unwrap())));
    let since = all[200].time;
    let until = all[700].time;
    let filters = [
        (
            AuditQuery {
                run_id: reviewer.id.clone(),
                ..of_runs.clone()
            },
            600,
        ),
        (
            AuditQuery {
                run_id: reviewer.id.clone(),
                refused_only: true,
                ..of_runs.clone()
            },
            300,
        ),
        (
            AuditQuery {
                caller_id: lead.id.clone(),
                ..of_runs.clone()
            },
            300,
        ),
        (
            AuditQuery {
                action: "issue.comment".into(),
                ..of_runs.clone()
            },
            300,
        ),
        (
            AuditQuery {
                since,
                until,
                ..of_runs.clone()
            },
            all.iter()
                .filter(|record| {
                    (Time::from(since.unwrap())..=until.unwrap().into())
                        .contains(&record.time.unwrap().into())
                })
                .count(),
        ),
    ];
    for (query, count) in filters {
        for newest_first in [false, true] {
            let found = list(AuditQuery {
                newest_first,
                ..query.clone()
            })
            .await;
            assert_eq!(
                found
                    .iter()
                    .map(|record| &record.id)
                    .collect::<std::collections::BTreeSet<_>>()
                    .len(),
                count,
                "{query:?}"
            );
            assert!(
                found.len() == count
                    && found.is_sorted_by_key(|record| Time::from(record.time.unwrap()).0
                        * if newest_first { -1 } else { 1 })
            );
        }
    }

    world.cli.run(&["audit", "verify"]).exits(0);
    let first_pack = "(SELECT MIN(sequence) FROM audit WHERE pack IS NOT NULL)";
    world
        .db
        .query(
            ServiceName::Runs,
            &format!("UPDATE audit SET pack = tag WHERE sequence = {first_pack}"),
        )
        .await;
    world
        .cli
        .run(&["audit", "verify"])
        .exits(1)
        .says("has been changed");
    assert!(
        list(of_runs)
            .await
            .iter()
            .any(|record| record.reason == "damaged")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_is_forged_on_its_way_to_the_log_is_named() {
    let world = World::new().await;
    world.cli.run(&["whoami"]).exits(0);
    world.cli.run(&["audit", "verify"]).exits(0);
    let forge = "INSERT INTO audit_new SELECT id, created_at, company_id, run_id, NOT refused, summary, key_id, tag, pack FROM audit LIMIT 1 RETURNING id";
    assert_eq!(world.db.query(ServiceName::Policy, forge).await.len(), 1);
    world.cli.run(&["whoami"]).exits(0);
    world
        .cli
        .run(&["audit", "verify"])
        .exits(1)
        .says("has been changed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_with_a_dead_credential_is_recorded_as_its_bearers() {
    let world = World::new().await;
    let (_, run) = world.review().await;
    let (key, token) = world.key(json!({"agent_id": world.agent("a").await})).await;
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    world.admin.ok("RevokeKey", json!({"key_id": key})).await;
    for caller in [&run.api, &world.bare.as_caller(&token)] {
        caller.fails("ListIssues", json!({})).await;
    }
    let refused = world.cli.json(&["audit", "list", "--refused"]);
    let seen = refused.as_array().unwrap().iter().map(|record| {
        [
            &record["reason"],
            &record["caller"]["id"],
            &record["run_id"],
        ]
    });
    assert_eq!(
        json!(seen.collect::<Vec<_>>()),
        json!([
            ["run_ended", run.id, run.id],
            ["credential_revoked", key, null]
        ])
    );
}
