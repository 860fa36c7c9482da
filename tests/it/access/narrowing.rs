//! Narrower wins: no lower source, child or later edit widens access.

use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Fixture, Output, Text, contained_in};

#[tokio::test]
async fn no_lower_source_child_or_later_edit_widens_access() {
    let fixture = Fixture::new().await;
    let outside = fixture.issue(json!({})).await;
    let issue = fixture.issue(json!({})).await;
    let helper = fixture.agent("helper").await;
    let mut policy = contained_in(&issue);
    policy["boundary"]["allowed_agent_ids"] = json!({"items": [helper]});
    let agent = json!({"name": "a", "policy": policy});
    let agent = fixture.declare("agents", agent).await;
    let run = fixture.run(&agent, &issue).await;

    // It hands a child to a standard agent, under a policy that asks for more than it has itself.
    let wide = json!({
        "preset": "PRESET_STANDARD",
        "boundary": {
            "issue_ids": {"items": [outside]},
            "root_issue_id": issue,
            "allowed_tool_classes": {"items": ["runtime.manage"]},
        },
    });
    let child =
        json!({"title": "t", "parent_id": issue, "assignee_agent_id": helper, "policy": wide});
    let child = run.ok("CreateIssue", child).await["issue"]["id"].text();
    // Then every policy that a person can edit is lifted.
    fixture.agent("a").await;
    let no_policy = json!({"issue_id": child});
    fixture.admin.ok("SetIssuePolicy", no_policy).await;

    for run in [run, fixture.run(&helper, &child).await] {
        let reason = run.fails("GetIssue", json!({"issue_id": outside})).await;
        assert_eq!(reason, Reason::OutsideTrustBoundary);
        let reason = run
            .fails("SetRuntimeService", json!({"run_id": run.id}))
            .await;
        assert_eq!(reason, Reason::LowTrustRuntimeServicesDenied);
        run.ok("GetIssue", json!({"issue_id": child})).await;
    }
}

#[tokio::test]
async fn taint_passes_to_whatever_a_tainted_run_creates() {
    let fixture = Fixture::new().await;
    let peer = fixture.agent("peer").await;
    let issue = fixture.issue(json!({})).await;
    let tainted = fixture.run_of("a", &issue, json!({"tainted": true})).await;
    let task = json!({"title": "do this", "assignee_agent_id": peer});
    let task = tainted.ok("CreateIssue", task).await["issue"]["id"].text();
    let subtask = fixture.issue(json!({"parent_id": task})).await;
    for issue in [subtask, task] {
        let run = fixture.run(&peer, &issue).await;
        let reason = run.fails("ListSecrets", json!({})).await;
        assert_eq!(reason, Reason::RunTainted);
    }
}

#[tokio::test]
async fn a_run_that_is_contained_for_a_while_never_sees_raw_text() {
    let fixture = Fixture::new().await;
    let (lead, reviewer) = fixture.review().await;
    let edit = json!({"issue_id": reviewer.issue, "title": "raw"});
    reviewer.ok("UpdateIssue", edit).await;
    let contain = json!({"issue_id": lead.issue, "policy": contained_in(&lead.issue)});
    fixture.admin.ok("SetIssuePolicy", contain).await;

    let read = lead
        .ok("GetIssue", json!({"issue_id": reviewer.issue}))
        .await;
    assert_eq!(read["issue"]["title"]["withheld"], true);
}

#[tokio::test]
async fn a_policy_that_could_never_resolve_is_refused_when_written() {
    let fixture = Fixture::new().await;
    let issue = fixture.issue(json!({})).await;
    let cases = [
        (
            json!({"boundary": {"project_ids": {}}}),
            Reason::MissingLowTrustBoundaryScope,
        ),
        (
            json!({"boundary": {"company_id": issue}}),
            Reason::CrossCompanyBoundary,
        ),
        (
            json!({"boundary": {"root_issue_id": "7"}}),
            Reason::InvalidAuthorizationPolicy,
        ),
        (
            json!({"boundary": {"allowed_tool_classes": {"items": [" "]}}}),
            Reason::InvalidAuthorizationPolicy,
        ),
        (json!({"preset": 9}), Reason::UnsupportedTrustPreset),
    ];
    for (policy, reason) in cases {
        let project = json!({"name": "p", "policy": policy});
        let writes = [
            (
                "SetIssuePolicy",
                json!({"issue_id": issue, "policy": policy}),
            ),
            ("CreateIssue", json!({"title": "t", "policy": policy})),
            ("ApplyConfig", json!({"projects": [project]})),
        ];
        for (method, body) in writes {
            assert_eq!(fixture.admin.fails(method, body).await, reason, "{method}");
        }
    }
}

#[tokio::test]
async fn an_agent_cannot_move_work_into_another_project() {
    let fixture = Fixture::new().await;
    let rich = fixture.declare("projects", json!({"name": "rich"})).await;
    let (lead, _) = fixture.review().await;
    let child = json!({"title": "t", "parent_id": lead.issue, "project_id": rich});
    assert_eq!(
        lead.fails("CreateIssue", child.clone()).await,
        Reason::ActionNotPermitted
    );
    fixture.admin.ok("CreateIssue", child).await;
}

/// Asks whether a run of the agent `a` on the issue `from` may read `issue`.
fn explain_read(fixture: &Fixture, from: &str, issue: &str) -> Output {
    let question = ["policy", "explain", "--agent=a", "--action=issue.read"];
    let issues = ["--from", from, "--issue", issue];
    fixture.cli.run(&[question, issues].concat())
}

#[tokio::test]
async fn explain_names_the_source_that_decided() {
    let fixture = Fixture::new().await;
    let project = fixture.declare("projects", json!({"name": "p"})).await;
    let policy = json!({"boundary": {"project_ids": {"items": [project]}}});
    let agent = json!({"name": "a", "policy": policy});
    fixture.declare("agents", agent).await;
    let own = json!({"project_id": project, "contain": true});
    let own = fixture.issue(own).await;
    let in_project = fixture.issue(json!({"project_id": project})).await;
    let outside = fixture.issue(json!({})).await;

    let answer = explain_read(&fixture, &own, &own).exits(0).stdout;
    assert!(answer.starts_with("allowed"));
    let answer = explain_read(&fixture, &own, &in_project).exits(3).stdout;
    assert!(answer.contains(&format!("decided by the policy of issue {own}")));
    let answer = explain_read(&fixture, &own, &outside).exits(3).stdout;
    assert!(answer.contains("decided by the policy of agent"));
}
