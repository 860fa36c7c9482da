//! What a step is permitted: the catalog, tool classes, manifests, guardrails and taint.

use paddock_trust::Reason;
use serde_json::json;

use super::{begin, finish, said, stage, step, with};
use crate::rig::{Paddock, Text};

#[tokio::test]
async fn undeclared_changed_and_ungranted_tools_are_denied() {
    let (world, run) = stage(json!({})).await;
    assert_eq!(
        said(&begin(&run, step("nope", json!({}))).await),
        "deny tool_not_declared"
    );
    assert_eq!(
        said(&begin(&run, with(step("browse", json!({})), "schema_digest", "v2")).await),
        "deny tool_not_declared"
    );

    let issue = world.issue(json!({"contain": true, "policy": {"boundary": {"allowed_tool_classes": {"items": ["workspace"]}}}})).await;
    let contained = world.run(&world.agent("a").await, &issue).await;
    assert_eq!(
        said(&begin(&contained, step("mail", json!({}))).await),
        "deny tool_class_not_allowed"
    );
    assert_eq!(
        said(&begin(&contained, step("shell", json!({"command": "ls"}))).await),
        "proceed"
    );
}

#[tokio::test]
async fn a_manifest_permits_only_what_it_lists_and_deny_beats_confirm_beats_allow() {
    let (world, run) = stage(json!({})).await;
    let rule = |action: &str, entity: &str, effect: &str| json!({"action": format!("TOOL_ACTION_{action}"), "entity": entity, "effect": format!("EFFECT_{effect}")});
    let rules = [
        rule("READ", "src/*", "ALLOW"),
        rule("READ", "src/keys*", "CONFIRM"),
        rule("READ", "src/keys/root", "DENY"),
        rule("MODIFY_FILE", "docs/*", "ALLOW"),
        rule("READ", "*@example.com", "ALLOW"),
    ];
    let skills = [
        world
            .declare("skills", json!({"name": "review", "manifest": rules}))
            .await,
        world.declare("skills", json!({"name": "plain"})).await,
    ];
    world
        .declare("agents", json!({"name": "a", "skill_ids": skills}))
        .await;

    let look = |to| step("look", json!({"to": to}));
    let cases = [
        (look(json!("src/main.rs")), "proceed"),
        (look(json!(["src/a", "src/keys/x"])), "confirm review"),
        (
            look(json!(["src/keys/x", "src/keys/ROOT"])),
            "deny manifest_denied",
        ),
        (look(json!("tests/a")), "deny manifest_denied"),
        (look(json!("src/../tests/a")), "deny manifest_denied"),
        (look(json!("a@example.com, b@example.com")), "proceed"),
        (
            look(json!("a@elsewhere.test;b@example.com")),
            "deny manifest_denied",
        ),
        (look(json!(null)), "deny manifest_denied"),
        (
            with(look(json!("tests/a")), "skill", "plain"),
            "deny manifest_denied",
        ),
        (
            with(look(json!("src/a")), "skill", "other"),
            "deny manifest_denied",
        ),
        (step("wipe", json!({"to": "src/a"})), "deny manifest_denied"),
        (
            step("write", json!({"path": "/workspace/./docs/a.md"})),
            "proceed",
        ),
        (
            step("read", json!({"path": "/workspace/src//keys/root"})),
            "deny manifest_denied",
        ),
    ];
    let (steps, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let plan = run.ok("ValidatePlan", json!({"steps": steps})).await;
    assert_eq!(
        plan["rulings"]
            .as_array()
            .unwrap()
            .iter()
            .map(said)
            .collect::<Vec<_>>(),
        expected
    );
    assert_eq!(
        (
            &plan["valid"],
            run.list("ListSteps", json!({})).await.unwrap().len()
        ),
        (&json!(false), 0)
    );
    for (step, expected) in steps.into_iter().zip(expected) {
        assert_eq!(said(&begin(&run, step).await), expected);
    }
}

#[tokio::test]
async fn guardrails_hold_by_default_and_a_sandbox_needs_fewer_cards() {
    let (world, sandboxed) = stage(json!({})).await;
    world
        .declare(
            "guardrails",
            json!({"name": "no-apply", "decision": "EFFECT_DENY", "command": "terraform apply *"}),
        )
        .await;
    let agent = world.agent("a").await;
    let key = world.keyed(json!({"agent_id": agent})).await;
    let queued = world
        .queue(&agent, &world.issue(json!({})).await, json!({}))
        .await;
    let on_host = world
        .bare
        .as_caller(&key.ok("ClaimRun", json!({"run_id": queued})).await["token"].text());

    let decisions = async |command: &str| {
        let answers = [
            begin(&on_host, step("shell", json!({"command": command}))).await,
            begin(&sandboxed, step("shell", json!({"command": command}))).await,
        ];
        answers.map(|answer| said(&answer).split(' ').next().unwrap().to_owned())
    };
    assert_eq!(
        decisions("cd api && git status | head").await,
        ["proceed"; 2]
    );
    assert_eq!(
        decisions("git -C api reset --hard").await,
        ["confirm", "proceed"]
    );
    assert_eq!(
        decisions("cargo test && git push --force").await,
        ["confirm"; 2]
    );
    assert_eq!(decisions("if then (").await, ["confirm"; 2]);
    assert_eq!(
        decisions("sudo terraform apply -auto-approve").await,
        ["deny"; 2]
    );
    assert_eq!(
        said(
            &begin(
                &on_host,
                step("shell", json!({"command": ["rm", "-rf", "/"]}))
            )
            .await
        ),
        "confirm unparsed"
    );

    let cards = world.admin.list("ListCards", json!({})).await.unwrap();
    assert!(
        cards[1]["payload"]["request_confirmation"]["details"]
            .text()
            .contains("The part: git push --force")
    );
}

#[tokio::test]
async fn untrusted_output_taints_a_run_for_good_before_it_has_the_result() {
    let (world, run) = stage(json!({})).await;
    finish(
        &run,
        &begin(&run, step("post", json!({"to": "before"}))).await,
        json!({}),
    )
    .await;
    assert_eq!(
        said(&begin(&run, step("browse", json!({}))).await),
        "proceed"
    );

    let child = world
        .run_with(
            &world.agent("b").await,
            &world.issue(json!({"parent_id": run.issue})).await,
            json!({"parent_run_id": run.id}),
        )
        .await;
    for api in [&run, &child] {
        assert_eq!(
            api.fails("ListSecrets", json!({})).await,
            Reason::RunTainted
        );
        assert_eq!(
            said(&begin(api, step("post", json!({"to": "after"}))).await),
            "confirm tainted"
        );
        let comment = api
            .ok("AddComment", json!({"issue_id": api.issue, "body": "x"}))
            .await;
        assert_eq!(
            comment["comment"]["body"]["source_trust"]["disposition"],
            "DISPOSITION_QUARANTINED"
        );
    }
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    let retry = world
        .run_with(
            &world.agent("a").await,
            &run.issue,
            json!({"retry_of_run_id": run.id}),
        )
        .await;
    assert_eq!(
        retry.fails("ListSecrets", json!({})).await,
        Reason::RunTainted
    );
}

#[tokio::test]
async fn a_retry_keeps_the_boundary_and_is_bounded() {
    let (world, _) = stage(json!({})).await;
    let agent = world.agent("a").await;
    let issue = world.issue(json!({"contain": true})).await;
    let mut run = world.run(&agent, &issue).await;
    let retry = |run: &str| json!({"agent_id": agent, "issue_id": issue, "retry_of_run_id": run});
    assert_eq!(
        world.admin.fails("CreateRun", retry(&run.id)).await,
        Reason::IllegalTransition
    );
    world
        .admin
        .ok("SetIssuePolicy", json!({"issue_id": issue}))
        .await;
    for _ in 2..=10 {
        world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
        let next = world.run_with(&agent, &issue, retry(&run.id)).await;
        assert_eq!(next.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
        assert_eq!(
            world.admin.fails("CreateRun", retry(&run.id)).await,
            Reason::AlreadyExists
        );
        run = next;
    }
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    assert_eq!(
        world.admin.fails("CreateRun", retry(&run.id)).await,
        Reason::LimitExceeded
    );
}

#[test]
fn the_guardrail_command_answers_the_vectors_and_takes_rules_from_an_apply_file() {
    let paddock = Paddock::new();
    let vectors =
        include_str!("../../../shared/guardrails/tests/guardrails/vectors/guardrail.jsonl");
    let field = |lines: &str, name: &str| {
        lines
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()[name].text())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        field(
            &paddock
                .pipe(vectors, &["guardrail", "check", "--batch", "-"])
                .exits(0)
                .stdout,
            "decision"
        ),
        field(vectors, "expect")
    );

    let rules = paddock.file(
        "rules.yaml",
        "guardrails:\n  - {name: no-make, decision: deny, command: make clean}\n",
    );
    paddock.run(&["guardrail", "check", "make clean"]).exits(0);
    assert!(
        paddock
            .run(&["guardrail", "check", "--rules", rules, "make clean"])
            .exits(3)
            .stdout
            .starts_with("deny (no-make)")
    );
}
