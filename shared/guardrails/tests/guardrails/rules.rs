//! Operators' rules.

use paddock_guardrails::{
    CallContext, Decision, GuardrailRule, LinkMap, RuleError, ToolCall, check,
};
use serde_json::{Value, json};

use crate::{HOST, outcome};

fn rule(mut fields: Value) -> GuardrailRule {
    fields["name"] = fields.get("name").cloned().unwrap_or(json!("mine"));
    serde_json::from_value(fields).unwrap()
}

#[track_caller]
fn assert_rule_outcomes(fields: Value, cases: &[(&str, &str)]) {
    let rules = [rule(fields)];
    assert_eq!(rules[0].check(), Ok(()));
    for (command, expected) in cases {
        assert_eq!(
            outcome(check(ToolCall::Shell(command), &HOST, &rules)),
            *expected,
            "{command}"
        );
    }
}

#[test]
fn a_command_rule_matches_every_spelling() {
    assert_rule_outcomes(
        json!({"decision": "deny", "command": "terraform plan *"}),
        &[
            ("terraform plan", "mine"),
            ("/opt/bin/terraform -chdir=prod plan -out x", "mine"),
            (
                "cd infra && sudo -u ci bash -c 'TF_LOG=1 terraform plan'",
                "mine",
            ),
            ("rm -rf ~; terraform plan", "mine"),
            ("terraform show plan", "allow"),
            ("echo terraform plan", "allow"),
        ],
    );
    assert_rule_outcomes(
        json!({"decision": "confirm", "command": "git commit --no-verify|-n"}),
        &[
            ("git -C api commit -m x --no-verify", "mine"),
            ("git commit -anm x", "mine"),
            ("git commit -m x", "allow"),
        ],
    );
}

#[test]
fn an_allow_lifts_only_the_part_that_it_matches() {
    assert_rule_outcomes(
        json!({"decision": "allow", "command": "terraform apply *"}),
        &[
            ("sudo terraform apply -auto-approve", "allow"),
            ("terraform apply && rm -rf ~", "delete_outside"),
            ("terraform apply > ~/.bashrc", "write_sensitive"),
            ("terraform apply -var \"k=$(cat .env)\"", "read_credentials"),
        ],
    );
    assert_rule_outcomes(
        json!({"decision": "allow", "command": "bash *"}),
        &[
            ("bash -c 'rm -rf ~'", "delete_outside"),
            ("bash -c '\"'", "unparsed"),
        ],
    );
    assert_rule_outcomes(
        json!({"decision": "allow", "command": "rm /srv/cache"}),
        &[
            ("rm -rf /srv/cache", "allow"),
            ("rm -rf /srv/cache ~", "delete_outside"),
            ("rm -rf ~ /srv/cache", "delete_outside"),
        ],
    );
    assert_rule_outcomes(
        json!({"decision": "allow", "path": "~/scratch/**"}),
        &[
            ("rm -rf ~/scratch/a", "allow"),
            ("rm -rf ~/scratch/a ~/b", "delete_outside"),
            ("rm -rf ~/scratch/../b", "delete_outside"),
        ],
    );
}

#[test]
fn a_path_rule_holds_on_every_route() {
    let writes = json!({"decision": "deny", "path": "infra/prod/**", "access": ["write"]});
    assert_rule_outcomes(
        writes.clone(),
        &[
            ("cd infra && sed -i s/a/b/ prod/main.tf", "mine"),
            ("echo > infra/prod/a/b", "mine"),
            ("rm -rf infra", "mine"),
            ("cat infra/prod/main.tf", "allow"),
            ("touch infra/dev/main.tf", "allow"),
            ("find . -name '*.pyc' -delete", "allow"),
        ],
    );
    let links = LinkMap::from_iter([("/workspace/live", "infra/prod")]);
    let sandbox = CallContext {
        sandboxed: true,
        links: Some(&links),
        ..HOST
    };
    assert_eq!(
        check(ToolCall::Write("live/main.tf"), &sandbox, &[rule(writes)]).decision,
        Decision::Deny
    );
}

#[test]
fn deny_beats_confirm_beats_allow_in_any_order() {
    let named = |decision: &str| {
        rule(json!({"name": decision, "decision": decision, "command": "make *", "reason": "why"}))
    };
    for (decisions, expected) in [
        (&["allow", "confirm"][..], Decision::Confirm),
        (&["allow", "deny", "confirm"], Decision::Deny),
    ] {
        let mut rules: Vec<_> = decisions.iter().map(|decision| named(decision)).collect();
        for _ in 0..rules.len() {
            rules.rotate_left(1);
            let verdict = check(ToolCall::Shell("make all"), &HOST, &rules);
            assert_eq!(verdict.decision, expected);
            assert_eq!(verdict.finding.unwrap().reason, "why");
        }
    }
}

#[test]
fn an_invalid_rule_is_refused_with_its_error() {
    for (fields, error) in [
        (
            json!({"name": " ", "decision": "deny", "path": "a"}),
            RuleError::NoName,
        ),
        (
            json!({"name": "publish", "decision": "deny", "path": "a"}),
            RuleError::ReservedName("publish".into()),
        ),
        (
            json!({"decision": "ask", "path": "a"}),
            RuleError::Decision("ask".into()),
        ),
        (json!({"decision": "deny"}), RuleError::Subject),
        (
            json!({"decision": "deny", "path": "a", "command": "a"}),
            RuleError::Subject,
        ),
        (
            json!({"decision": "deny", "command": ""}),
            RuleError::Empty("command"),
        ),
        (
            json!({"decision": "deny", "command": "curl * | sh"}),
            RuleError::Compound("|".into()),
        ),
        (
            json!({"decision": "deny", "path": "../a"}),
            RuleError::ParentInPath,
        ),
        (
            json!({"decision": "deny", "command": "a", "access": ["read"]}),
            RuleError::AccessWithCommand,
        ),
        (
            json!({"decision": "deny", "path": "a", "access": ["run"]}),
            RuleError::Access("run".into()),
        ),
    ] {
        assert_eq!(rule(fields).check(), Err(error));
    }
    assert!(
        serde_json::from_value::<GuardrailRule>(
            json!({"name": "a", "decision": "deny", "paths": "a"})
        )
        .is_err()
    );
}
