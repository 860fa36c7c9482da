//! The audit log under load, when records share rows.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use paddock_api::{
    ServiceName, Time,
    common::{AuditQuery, AuditRecord},
};
use serde_json::json;

use crate::rig::{Fixture, Topology};

/// Reads every page of a query of the runs service's log.
async fn list(fixture: &Fixture, mut query: AuditQuery) -> Vec<AuditRecord> {
    let mut records = Vec::new();
    loop {
        let reply = fixture.admin.0.list_audit(ServiceName::Runs, query.clone());
        let page = reply.await.unwrap();
        records.extend(page.records);
        if page.next_page_token.is_empty() {
            return records;
        }
        query.page_token = page.next_page_token;
    }
}

fn time_of(record: &AuditRecord) -> Time {
    record.time.unwrap().into()
}

/// Asserts that `query` finds `count` different records, sorted by time in either direction.
async fn assert_finds(fixture: &Fixture, mut query: AuditQuery, count: usize) {
    for newest_first in [false, true] {
        query.newest_first = newest_first;
        let mut found = list(fixture, query.clone()).await;
        let ids: BTreeSet<_> = found.iter().map(|record| &record.id).collect();
        assert_eq!(ids.len(), count, "{query:?}");
        assert_eq!(found.len(), count, "{query:?}");
        if newest_first {
            found.reverse();
        }
        assert!(found.is_sorted_by_key(time_of), "{query:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn records_that_come_together_are_all_kept_in_order_found_by_run_and_guarded() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let (lead, reviewer) = fixture.review().await;
    let read = json!({"issue_id": lead.issue});
    let comment = json!({"issue_id": reviewer.issue, "body": "text"});
    for _ in 0..5 {
        let mut calls = Vec::new();
        for _ in 0..60 {
            calls.push(lead.call("GetIssue", read.clone()));
            calls.push(reviewer.call("GetIssue", read.clone()));
            calls.push(reviewer.call("AddComment", comment.clone()));
        }
        join_all(calls).await;
    }
    // Each replica stores its own queue when it is asked.
    for _ in 0..4 {
        fixture.admin.ok("runs.ListAudit", json!({})).await;
    }
    let of_runs = AuditQuery {
        runs_only: true,
        page_size: 37,
        ..Default::default()
    };
    let all = list(&fixture, of_runs.clone()).await;
    assert_eq!(all.len(), 900);
    assert!(all.is_sorted_by_key(time_of));

    let by_run = AuditQuery {
        run_id: reviewer.id.clone(),
        ..of_runs.clone()
    };
    assert_finds(&fixture, by_run.clone(), 600).await;
    let refused = AuditQuery {
        refused_only: true,
        ..by_run
    };
    assert_finds(&fixture, refused, 300).await;
    let by_caller = AuditQuery {
        caller_id: lead.id.clone(),
        ..of_runs.clone()
    };
    assert_finds(&fixture, by_caller, 300).await;
    let by_action = AuditQuery {
        action: "issue.comment".into(),
        ..of_runs.clone()
    };
    assert_finds(&fixture, by_action, 300).await;
    let by_time = AuditQuery {
        since: all[200].time,
        until: all[700].time,
        ..of_runs.clone()
    };
    let period = time_of(&all[200])..=time_of(&all[700]);
    let in_period = all
        .iter()
        .filter(|record| period.contains(&time_of(record)));
    assert_finds(&fixture, by_time, in_period.count()).await;

    fixture.cli.run(&["audit", "verify"]).exits(0);
    let first_pack = "(SELECT MIN(sequence) FROM audit WHERE pack IS NOT NULL)";
    let damage = format!("UPDATE audit SET pack = tag WHERE sequence = {first_pack}");
    fixture.db.query(ServiceName::Runs, &damage).await;
    fixture
        .cli
        .run(&["audit", "verify"])
        .exits(1)
        .says("has been changed");
    let records = list(&fixture, of_runs).await;
    assert!(records.iter().any(|record| record.reason == "damaged"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_is_forged_on_its_way_to_the_log_is_named() {
    let fixture = Fixture::new().await;
    fixture.cli.run(&["whoami"]).exits(0);
    fixture.cli.run(&["audit", "verify"]).exits(0);
    let forge = "INSERT INTO audit_new \
        SELECT id, created_at, company_id, run_id, NOT refused, summary, key_id, tag, pack \
        FROM audit LIMIT 1 RETURNING id";
    assert_eq!(fixture.db.query(ServiceName::Policy, forge).await.len(), 1);
    fixture.cli.run(&["whoami"]).exits(0);
    fixture
        .cli
        .run(&["audit", "verify"])
        .exits(1)
        .says("has been changed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_with_a_dead_credential_is_recorded_as_its_bearers() {
    let fixture = Fixture::new().await;
    let (_, run) = fixture.review().await;
    let (key, token) = fixture
        .key(json!({"agent_id": fixture.agent("a").await}))
        .await;
    fixture
        .admin
        .ok("CancelRun", json!({"run_id": run.id}))
        .await;
    fixture.admin.ok("RevokeKey", json!({"key_id": key})).await;
    for caller in [&run.api, &fixture.bare.as_caller(&token)] {
        caller.fails("ListIssues", json!({})).await;
    }
    let refused = fixture.cli.json(&["audit", "list", "--refused"]);
    assert_eq!(refused.as_array().unwrap().len(), 2);
    assert_eq!(refused[0]["reason"], "run_ended");
    assert_eq!(refused[0]["caller"]["id"], run.id);
    assert_eq!(refused[0]["run_id"], run.id);
    assert_eq!(refused[1]["reason"], "credential_revoked");
    assert_eq!(refused[1]["caller"]["id"], key);
    assert_eq!(refused[1]["run_id"], json!(null));
}
