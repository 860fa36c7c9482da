//! `paddock apply`.

use serde_json::{Value, json};

use crate::rig::{Output, Paddock, Repo, Text, World, assert_current};

const EXAMPLE: &str = include_str!("../../examples/paddock.yaml");

fn apply(paddock: &Paddock, file: &str, options: &[&str]) -> Output {
    paddock.run(&[&["apply", "-f", paddock.file("config.yaml", file)], options].concat())
}

fn with_secret() -> Paddock {
    let paddock = Paddock::new();
    paddock
        .pipe("registry-token", &["secret", "create", "registry"])
        .exits(0);
    paddock
}

fn state(paddock: &Paddock) -> Value {
    json!([
        paddock.json(&["agent", "list"]),
        paddock.json(&["binding", "list"]),
        paddock.json(&["agent", "skills"])
    ])
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_applies_reruns_as_a_no_op_and_runs() {
    let world = World::new().await;
    let cli = &world.cli;
    let repo = Repo::with_pull_request();
    world.secret("registry", "registry-token").await;
    let before = state(cli);
    assert!(
        apply(cli, EXAMPLE, &["--dry-run"])
            .exits(0)
            .stdout
            .ends_with("5 would change (dry run), 0 unchanged\n")
    );
    assert_eq!(state(cli), before);

    apply(cli, EXAMPLE, &[]).exits(0);
    let windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    for saved in [EXAMPLE, &windows] {
        assert_eq!(
            apply(cli, saved, &[]).exits(0).stdout,
            "0 changed, 5 unchanged\n"
        );
    }
    let run = [
        "run",
        "--repo",
        repo.arg(),
        "--agent",
        "reviewer",
        "--project",
        "outside-contributions",
        "--",
    ];
    cli.run(&[&run[..7], &["--secret", "OTHER=registry", "--", "true"]].concat())
        .exits(125)
        .says("the binding for OTHER is not granted");
    cli.run(
        &[
            &run[..7],
            &["--secret", "REGISTRY_TOKEN=registry", "--", "true"],
        ]
        .concat(),
    )
    .exits(0);
    assert_eq!(
        cli.run(&[&run[..], &["sh", "-c", "echo $LOG_LEVEL $REGISTRY_TOKEN"]].concat())
            .exits(0)
            .stdout,
        "info ***\n"
    );
}

#[test]
fn a_dry_run_shows_who_gains_and_loses_what() {
    let paddock = with_secret();
    apply(&paddock, EXAMPLE, &[]).exits(0);
    let next = "
agents:
  - name: lead
    policy: {trustPreset: low_trust_review}
  - name: reviewer
    policy: {authorizationPolicy: {trustBoundary: {mode: low_trust_review, allowedToolClasses: [git.read], allowedAgentIds: [lead]}}}";
    let expected = "\
update agent lead (policy, instructions)
  - loses standard trust, which reaches the whole company
update agent reviewer (policy, env, command, skill_ids)
  - loses binding `reviewer-registry`
  - loses tool class `tests.local`
  + gains agent `lead`
remove binding reviewer-registry
  - loses secret `registry` for agent `reviewer`, as $REGISTRY_TOKEN
3 would change (dry run), 0 unchanged
";
    assert_eq!(
        apply(&paddock, next, &["--dry-run", "--prune"])
            .exits(0)
            .stdout,
        expected
    );
    apply(&paddock, next, &[])
        .exits(0)
        .says("--prune removes it");
    apply(&paddock, next, &["--prune"]).exits(0);
    assert_eq!(paddock.json(&["binding", "list"]), json!([]));
}

#[test]
fn a_faulty_file_changes_nothing_and_names_its_line() {
    let paddock = with_secret();
    let before = state(&paddock);
    let boundary = |rest: &str| {
        format!(
            "  - name: b\n    policy:\n      authorizationPolicy:\n        trustBoundary:\n          mode: low_trust_review\n          {rest}\n"
        )
    };
    let binding = |rest: &str| format!("bindings:\n  - {{name: x, agent: a, {rest}}}\n");
    let cases = [
        (
            "  - name: b\n    polcy: {}\n".to_owned(),
            "line 4: unknown key `polcy`; the nearest known key is `policy`",
        ),
        (
            "agnets: []\n".into(),
            "line 3: unknown key `agnets`; the nearest known key is `agents`",
        ),
        (
            "  - name: b\n    policy:\n      trust_preset: low_trust_review\n".into(),
            "line 5: unknown key `trust_preset`; the nearest known key is `trustPreset`",
        ),
        (
            "  - name: b\n    policy: low_trust_review\n".into(),
            "line 4: a policy must be an object",
        ),
        (
            "  - name: b\n    policy: {}\n    policy: {}\n".into(),
            "line 5: duplicate",
        ),
        (
            "  - name: b\n    policy: {preset: low_trust_review}\n".into(),
            "line 4: `preset` names the low-trust preset",
        ),
        (
            "  - name: b\n    policy: {trustBoundary: {}}\n".into(),
            "line 4: `trustBoundary` belongs directly under",
        ),
        (
            "  - name: b\n    command: a b\n".into(),
            "line 4: expected a list",
        ),
        (
            "  - name: b\n    budget: {monthly: {money: '1,50'}}\n".into(),
            "line 4: expected an amount",
        ),
        (
            "tools:\n  - {name: t, class: c, action: wirte}\n".into(),
            "line 4: expected one of read, write",
        ),
        (
            "guardrails:\n  - {name: g, decision: deny}\n".into(),
            "line 4",
        ),
        (
            "  - name: a\n".into(),
            "line 3: agent `a` is declared on line 2 already",
        ),
        ("  - name: Big Name\n".into(), "line 3: agent `Big Name`"),
        (
            "  - name: b\n    env: {PADDOCK_TOKEN: x}\n".into(),
            "line 3: agent `b`: `env` must not begin",
        ),
        (
            "  - name: b\n    secrets: {X: registry}\n".into(),
            "line 4: no binding injects",
        ),
        ("  - name: b\n   bad: [\n".into(), "line 4"),
        (
            boundary("projectId: [p]"),
            "line 8: unknown key `projectId`; the nearest known key is `projectIds`",
        ),
        (
            boundary("allowedAgentIds: [aa]"),
            "line 8: there is no agent `aa`; the nearest is `a`",
        ),
        (
            boundary("allowedToolClasses:"),
            "line 8: `authorizationPolicy.trustBoundary.allowedToolClasses` must be a list",
        ),
        (
            boundary("projectIds: []"),
            "line 3: agent `b`: the policy asks for containment and leaves no scope",
        ),
        (
            binding("secret: nope, fetched: true"),
            "line 4: there is no secret `nope`",
        ),
        (
            binding("secret: registry"),
            "line 4: binding `x` needs exactly one of `route`",
        ),
        (
            binding("secret: registry, env: X, version: 2"),
            "line 4: binding `x`: `version` is past",
        ),
    ];
    for (fault, message) in cases {
        apply(&paddock, &format!("agents:\n  - name: a\n{fault}"), &[])
            .exits(2)
            .says(message);
    }
    apply(&paddock, "# nothing\n", &[]).exits(2).says("empty");
    assert_eq!(state(&paddock), before);
}

#[test]
fn values_stay_as_they_are_spelt() {
    let paddock = Paddock::new();
    apply(&paddock, "agents:\n- name: 2024\n  command: [sleep, 010]\n---\nagents:\n- name: b\n  env: {A: 1.10, B: no, C: 0x1F, D: ''}\n", &[]).exits(0);
    assert_eq!(
        paddock.json(&["agent", "config", "2024"])["command"],
        json!(["sleep", "010"])
    );
    let env = paddock.json(&["agent", "config", "b"])["env"].take();
    assert_eq!(
        env.as_array()
            .unwrap()
            .iter()
            .map(|variable| variable["value"].text())
            .collect::<Vec<_>>(),
        ["1.10", "no", "0x1F", ""]
    );
}

#[test]
fn budgets_tools_and_guardrails_are_declared_and_taken_away() {
    let paddock = Paddock::new();
    let file = "
budget: {monthly: {money: 19.99, time: 10h}}
agents: [{name: a, budget: {perRun: {steps: 5}}}]
tools: [{name: GitHub:merge, class: github, action: External}]
guardrails: [{name: g, decision: deny, path: 'infra/**'}]
environments:
skills: [{name: s, description: null, manifest: [{action: read, entity: '*'}]}]";
    assert!(
        apply(&paddock, file, &[])
            .exits(0)
            .stdout
            .contains("+ gains a limit of 19.99 of money a month")
    );
    assert!(
        apply(&paddock, file, &[])
            .exits(0)
            .stdout
            .starts_with("0 changed")
    );
    assert_eq!(paddock.json(&["tool", "list"])[0]["outside_effect"], true);
    assert!(
        paddock
            .run(&["budget", "list"])
            .exits(0)
            .stdout
            .contains("money 0.00 of 19.99, time 0s of 10h")
    );

    let changes = apply(&paddock, "agents: [{name: a}]\ntools: []\n", &["--prune"])
        .exits(0)
        .stdout;
    assert_eq!(
        changes,
        "update budget of agent a (per_run)\n  - loses a limit of 5 steps a run\nremove tool GitHub:merge\n2 changed, 1 unchanged\n"
    );
}

#[test]
fn paperclips_documents_are_taken_as_they_are() {
    let company = "C0000001-0BCC-4000-8000-000000000000";
    let project = "b0000001-0bcc-4000-8000-000000000000";
    let mut paddock = Paddock::new();
    let token =
        paddock.json(&["company", "create", "moved", "--id", company])["admin_token"].text();
    paddock.set("PADDOCK_TOKEN", token);
    let document = json!({
        "canCreateAgents": false, "trustPreset": "low_trust_review",
        "reviewPreset": {"id": "low_trust_review", "version": 1, "rawOutputDisposition": "quarantine"},
        "authorizationPolicy": {"managedBy": "ops", "trustBoundary": {"mode": "low_trust_review", "companyId": company, "projectIds": [project]}},
    });
    let file = json!({"projects": [{"name": "p", "id": project, "executionWorkspacePolicy": null}], "agents": [{"name": "a", "permissions": document}]});
    apply(&paddock, &format!("{file:#}").replace("  ", "\t"), &[])
        .exits(0)
        .says("not acted on: canCreateAgents, authorizationPolicy.managedBy");

    let issue = paddock.json(&[
        "issue",
        "create",
        "t",
        "--project",
        "p",
        "--policy",
        paddock.file("policy.json", document.to_string()),
    ])["id"]
        .text();
    let clauses = paddock.json(&["policy", "resolve", "--agent", "a", "--issue", &issue])["resolution"]["contained"]["clauses"].take();
    assert_eq!(clauses[0]["project_ids"], json!([project]));
}

#[test]
fn the_committed_schema_is_current() {
    assert_current(
        "docs/apply.schema.json",
        &Paddock::new().run(&["apply", "--schema"]).exits(0).stdout,
    );
}
