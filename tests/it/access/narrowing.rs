//! Narrower wins: no lower source, child or later edit widens access.

use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Text, World, contained_in};

#[tokio::test]
async fn no_lower_source_child_or_later_edit_widens_access() {
    let world = World::new().await;
    let outside = world.issue(json!({})).await;
    let issue = world.issue(json!({})).await;
    let helper = world.agent("helper").await;
    let mut policy = contained_in(&issue);
    policy["boundary"]["allowed_agent_ids"] = json!({"items": [helper]});
    let agent = world
        .declare("agents", json!({"name": "a", "policy": policy}))
        .await;
    let run = world.run(&agent, &issue).await;

    // It hands a child to a standard agent, under a policy that asks for more than it has itself.
    let wide = json!({"preset": "PRESET_STANDARD", "boundary": {"issue_ids": {"items": [outside]}, "root_issue_id": issue, "allowed_tool_classes": {"items": ["runtime.manage"]}}});
    let child = run
        .ok(
            "CreateIssue",
            json!({"title": "t", "parent_id": issue, "assignee_agent_id": helper, "policy": wide}),
        )
        .await["issue"]["id"]
        .text();
    // Then every policy that a person can edit is lifted.
    world.agent("a").await;
    world
        .admin
        .ok("SetIssuePolicy", json!({"issue_id": child}))
        .await;

    for run in [run, world.run(&helper, &child).await] {
        assert_eq!(
            run.fails("GetIssue", json!({"issue_id": outside})).await,
            Reason::OutsideTrustBoundary
        );
        assert_eq!(
            run.fails("SetRuntimeService", json!({"run_id": run.id}))
                .await,
            Reason::LowTrustRuntimeServicesDenied
        );
        run.ok("GetIssue", json!({"issue_id": child})).await;
    }
}

#[tokio::test]
async fn taint_passes_to_whatever_a_tainted_run_creates() {
    let world = World::new().await;
    let peer = world.agent("peer").await;
    let run = world
        .run_with(
            &world.agent("a").await,
            &world.issue(json!({})).await,
            json!({"tainted": true}),
        )
        .await;
    let made = run
        .ok(
            "CreateIssue",
            json!({"title": "do this", "assignee_agent_id": peer}),
        )
        .await["issue"]["id"]
        .text();
    for issue in [world.issue(json!({"parent_id": made})).await, made] {
        assert_eq!(
            world
                .run(&peer, &issue)
                .await
                .fails("ListSecrets", json!({}))
                .await,
            Reason::RunTainted
        );
    }
}

#[tokio::test]
async fn a_run_that_is_contained_for_a_while_never_sees_raw_text() {
    let world = World::new().await;
    let (lead, reviewer) = world.review().await;
    reviewer
        .ok(
            "UpdateIssue",
            json!({"issue_id": reviewer.issue, "title": "raw"}),
        )
        .await;
    world
        .admin
        .ok(
            "SetIssuePolicy",
            json!({"issue_id": lead.issue, "policy": contained_in(&lead.issue)}),
        )
        .await;
    assert_eq!(
        lead.ok("GetIssue", json!({"issue_id": reviewer.issue}))
            .await["issue"]["title"]["withheld"],
        true
    );
}

#[tokio::test]
async fn a_policy_that_could_never_resolve_is_refused_when_written() {
    let world = World::new().await;
    let issue = world.issue(json!({})).await;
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
        assert_eq!(
            world
                .admin
                .fails(
                    "SetIssuePolicy",
                    json!({"issue_id": issue, "policy": policy})
                )
                .await,
            reason
        );
        assert_eq!(
            world
                .admin
                .fails("CreateIssue", json!({"title": "t", "policy": policy}))
                .await,
            reason
        );
        assert_eq!(
            world
                .admin
                .fails(
                    "ApplyConfig",
                    json!({"projects": [{"name": "p", "policy": policy}]})
                )
                .await,
            reason
        );
    }
}

#[tokio::test]
async fn an_agent_cannot_move_work_into_another_project() {
    let world = World::new().await;
    let rich = world.declare("projects", json!({"name": "rich"})).await;
    let (lead, _) = world.review().await;
    let child = json!({"title": "t", "parent_id": lead.issue, "project_id": rich});
    assert_eq!(
        lead.fails("CreateIssue", child.clone()).await,
        Reason::ActionNotPermitted
    );
    world.admin.ok("CreateIssue", child).await;
}

#[tokio::test]
async fn explain_names_the_source_that_decided() {
    let world = World::new().await;
    let project = world.declare("projects", json!({"name": "p"})).await;
    world
        .declare(
            "agents",
            json!({"name": "a", "policy": {"boundary": {"project_ids": {"items": [project]}}}}),
        )
        .await;
    let own = world
        .issue(json!({"project_id": project, "contain": true}))
        .await;
    let sibling = world.issue(json!({"project_id": project})).await;
    let explain = |issue: &str| {
        world.cli.run(&[
            "policy",
            "explain",
            "--agent",
            "a",
            "--action",
            "issue.read",
            "--from",
            &own,
            "--issue",
            issue,
        ])
    };
    assert!(explain(&own).exits(0).stdout.starts_with("allowed"));
    assert!(
        explain(&sibling)
            .exits(3)
            .stdout
            .contains(&format!("decided by the policy of issue {own}"))
    );
    assert!(
        explain(&world.issue(json!({})).await)
            .exits(3)
            .stdout
            .contains("decided by the policy of agent")
    );
}
