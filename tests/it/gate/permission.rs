//! What a step is permitted: the catalog, tool classes, manifests, guardrails and taint.

use paddock_trust::Reason;
use serde_json::{Value, json};

use super::{cancel_and_retry, perform, ruling_on, said, set_up, step, with};
use crate::rig::{Paddock, Run, Text};

fn shell(command: impl Into<Value>) -> Value {
    step("shell", json!({"command": command.into()}))
}

fn look(target: impl Into<Value>) -> Value {
    step("look", json!({"to": target.into()}))
}

#[tokio::test]
async fn undeclared_changed_and_ungranted_tools_are_denied() {
    let (fixture, run) = set_up(json!({})).await;
    let undeclared = step("nope", json!({}));
    assert_eq!(ruling_on(&run, undeclared).await, "deny tool_not_declared");
    let changed = with(step("browse", json!({})), "schema_digest", "v2");
    assert_eq!(ruling_on(&run, changed).await, "deny tool_not_declared");

    let policy = json!({"boundary": {"allowed_tool_classes": {"items": ["workspace"]}}});
    let issue = json!({"contain": true, "policy": policy});
    let contained = fixture.run_on_new_issue("a", issue).await;
    let ruling = ruling_on(&contained, step("mail", json!({}))).await;
    assert_eq!(ruling, "deny tool_class_not_allowed");
    assert_eq!(ruling_on(&contained, shell("ls")).await, "proceed");
}

fn manifest_rule(action: &str, entity: &str, effect: &str) -> Value {
    json!({
        "action": format!("TOOL_ACTION_{action}"),
        "entity": entity,
        "effect": format!("EFFECT_{effect}"),
    })
}

#[tokio::test]
async fn a_manifest_permits_only_what_it_lists_and_deny_beats_confirm_beats_allow() {
    let (fixture, run) = set_up(json!({})).await;
    let rules = [
        manifest_rule("READ", "src/*", "ALLOW"),
        manifest_rule("READ", "src/keys*", "CONFIRM"),
        manifest_rule("READ", "src/keys/root", "DENY"),
        manifest_rule("MODIFY_FILE", "docs/*", "ALLOW"),
        manifest_rule("READ", "*@example.com", "ALLOW"),
    ];
    let review = json!({"name": "review", "manifest": rules});
    let review = fixture.declare("skills", review).await;
    let plain = fixture.declare("skills", json!({"name": "plain"})).await;
    let agent = json!({"name": "a", "skill_ids": [review, plain]});
    fixture.declare("agents", agent).await;

    let denied = "deny manifest_denied";
    let cases = [
        (look("src/main.rs"), "proceed"),
        (look(["src/a", "src/keys/x"]), "confirm review"),
        (look(["src/keys/x", "src/keys/ROOT"]), denied),
        (look("tests/a"), denied),
        (look("src/../tests/a"), denied),
        (look("a@example.com, b@example.com"), "proceed"),
        (look("a@elsewhere.test;b@example.com"), denied),
        (look(Value::Null), denied),
        (with(look("tests/a"), "skill", "plain"), denied),
        (with(look("src/a"), "skill", "other"), denied),
        (step("wipe", json!({"to": "src/a"})), denied),
        (
            step("write", json!({"path": "/workspace/./docs/a.md"})),
            "proceed",
        ),
        (
            step("read", json!({"path": "/workspace/src//keys/root"})),
            denied,
        ),
    ];
    let (steps, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();

    // A plan gets the same rulings as its steps would, and records none of them.
    let plan = run.ok("ValidatePlan", json!({"steps": steps})).await;
    let rulings: Vec<_> = plan["rulings"]
        .as_array()
        .unwrap()
        .iter()
        .map(said)
        .collect();
    assert_eq!(rulings, expected);
    assert_eq!(plan["valid"], false);
    assert!(run.list("ListSteps", json!({})).await.unwrap().is_empty());

    for (step, expected) in steps.into_iter().zip(expected) {
        assert_eq!(ruling_on(&run, step).await, expected);
    }
}

#[tokio::test]
async fn guardrails_hold_by_default_and_a_sandbox_needs_fewer_cards() {
    let (fixture, sandboxed) = set_up(json!({})).await;
    let rule =
        json!({"name": "no-apply", "decision": "EFFECT_DENY", "command": "terraform apply *"});
    fixture.declare("guardrails", rule).await;
    let agent = fixture.agent("a").await;
    let key = fixture.keyed(json!({"agent_id": agent})).await;
    let issue = fixture.issue(json!({})).await;
    let queued = fixture.queue(&agent, &issue, json!({})).await;
    let on_host = fixture.claimed(key.ok("ClaimRun", json!({"run_id": queued})).await);

    // Each command, with its decision on the host and in a sandbox.
    let cases = [
        ("cd api && git status | head", "proceed", "proceed"),
        ("git -C api reset --hard", "confirm", "proceed"),
        ("cargo test && git push --force", "confirm", "confirm"),
        ("if then (", "confirm", "confirm"),
        ("sudo terraform apply -auto-approve", "deny", "deny"),
    ];
    for (command, for_host, for_sandbox) in cases {
        for (run, expected) in [(&on_host, for_host), (&sandboxed, for_sandbox)] {
            let ruling = ruling_on(run, shell(command)).await;
            assert_eq!(ruling.split(' ').next(), Some(expected), "{command}");
        }
    }
    let not_a_string = shell(["rm", "-rf", "/"]);
    assert_eq!(ruling_on(&on_host, not_a_string).await, "confirm unparsed");

    let cards = fixture.admin.list("ListCards", json!({})).await.unwrap();
    let details = cards[1]["payload"]["request_confirmation"]["details"].text();
    assert!(details.contains("The part: git push --force"));
}

#[tokio::test]
async fn untrusted_output_taints_a_run_for_good_before_it_has_the_result() {
    let (fixture, run) = set_up(json!({})).await;
    perform(&run, step("post", json!({"to": "before"})), json!({})).await;
    assert_eq!(ruling_on(&run, step("browse", json!({}))).await, "proceed");

    let child_issue = fixture.issue(json!({"parent_id": run.issue})).await;
    let fields = json!({"parent_run_id": run.id});
    let child = fixture.run_of("b", &child_issue, fields).await;
    for run in [&run, &child] {
        let reason = run.fails("ListSecrets", json!({})).await;
        assert_eq!(reason, Reason::RunTainted);
        let post = step("post", json!({"to": "after"}));
        assert_eq!(ruling_on(run, post).await, "confirm tainted");
        let request = json!({"issue_id": run.issue, "body": "x"});
        let body = run.ok("AddComment", request).await["comment"]["body"].take();
        assert_eq!(
            body["source_trust"]["disposition"],
            "DISPOSITION_QUARANTINED"
        );
    }
    let retry = cancel_and_retry(&fixture, &run).await;
    let reason = retry.fails("ListSecrets", json!({})).await;
    assert_eq!(reason, Reason::RunTainted);
}

fn retry_request(run: &Run) -> Value {
    let agent = &run.claimed["run"]["agent_id"];
    json!({"agent_id": agent, "issue_id": run.issue, "retry_of_run_id": run.id})
}

#[tokio::test]
async fn a_retry_keeps_the_boundary_and_is_bounded() {
    let (fixture, _) = set_up(json!({})).await;
    let admin = &fixture.admin;
    let mut run = fixture
        .run_on_new_issue("a", json!({"contain": true}))
        .await;
    let while_running = admin.fails("CreateRun", retry_request(&run)).await;
    assert_eq!(while_running, Reason::IllegalTransition);

    // This lifts the issue's containment.
    admin
        .ok("SetIssuePolicy", json!({"issue_id": run.issue}))
        .await;
    for _attempt in 2..=10 {
        let retry = cancel_and_retry(&fixture, &run).await;
        assert_eq!(retry.claimed["run"]["preset"], "PRESET_LOW_TRUST_REVIEW");
        let second_retry = admin.fails("CreateRun", retry_request(&run)).await;
        assert_eq!(second_retry, Reason::AlreadyExists);
        run = retry;
    }
    fixture.cancel(&run).await;
    let eleventh = admin.fails("CreateRun", retry_request(&run)).await;
    assert_eq!(eleventh, Reason::LimitExceeded);
}

/// One field of each line of JSON.
fn field_of_each(lines: &str, field: &str) -> Vec<String> {
    let objects = lines.lines().map(|line| line.parse::<Value>().unwrap());
    objects.map(|object| object[field].text()).collect()
}

#[test]
fn the_guardrail_command_answers_the_vectors() {
    let vectors =
        include_str!("../../../shared/guardrails/tests/guardrails/vectors/guardrail.jsonl");
    let output = Paddock::new().pipe(vectors, &["guardrail", "check", "--batch", "-"]);
    let decisions = field_of_each(&output.exits(0).stdout, "decision");
    assert_eq!(decisions, field_of_each(vectors, "expect"));
}

#[test]
fn the_guardrail_command_takes_rules_from_an_apply_file() {
    let paddock = Paddock::new();
    let rules = "guardrails:\n  - {name: no-make, decision: deny, command: make clean}\n";
    let rules = paddock.file("rules.yaml", rules);
    paddock.run(&["guardrail", "check", "make clean"]).exits(0);
    let output = paddock.run(&["guardrail", "check", "--rules", rules, "make clean"]);
    assert!(output.exits(3).stdout.starts_with("deny (no-make)"));
}
