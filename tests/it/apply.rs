//! `paddock apply` makes the configuration match a file, or changes nothing and says why.

use serde_json::{Value, json};

use crate::rig::{Fixture, Output, Paddock, Repo, Text, assert_current};

const EXAMPLE: &str = include_str!("../../examples/paddock.yaml");

fn apply(paddock: &Paddock, file: &str, options: &[&str]) -> Output {
    let file = paddock.file("config.yaml", file);
    paddock.run(&[&["apply", "-f", file], options].concat())
}

fn with_secret() -> Paddock {
    let paddock = Paddock::new();
    paddock
        .pipe("registry-token", &["secret", "create", "registry"])
        .exits(0);
    paddock
}

/// Everything that the example file declares, as the command line lists it.
fn state(paddock: &Paddock) -> Value {
    json!([
        paddock.json(&["agent", "list"]),
        paddock.json(&["binding", "list"]),
        paddock.json(&["agent", "skills"])
    ])
}

/// Runs the example's agent in the example's project.
fn run_reviewer(paddock: &Paddock, repo: &Repo, rest: &[&str]) -> Output {
    let mut args = vec!["run", "--repo", repo.arg(), "--agent", "reviewer"];
    args.extend(["--project", "outside-contributions"]);
    args.extend(rest);
    paddock.run(&args)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_applies_reruns_as_a_no_op_and_runs() {
    let fixture = Fixture::new().await;
    let cli = &fixture.cli;
    let repo = Repo::with_pull_request();
    fixture.secret("registry", "registry-token").await;
    let before = state(cli);
    let plan = apply(cli, EXAMPLE, &["--dry-run"]).exits(0).stdout;
    assert!(plan.ends_with("5 would change (dry run), 0 unchanged\n"));
    assert_eq!(state(cli), before);

    apply(cli, EXAMPLE, &[]).exits(0);
    let windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    for saved in [EXAMPLE, &windows] {
        let changes = apply(cli, saved, &[]).exits(0).stdout;
        assert_eq!(changes, "0 changed, 5 unchanged\n");
    }

    run_reviewer(cli, &repo, &["--secret", "OTHER=registry", "--", "true"])
        .exits(125)
        .says("the binding for OTHER is not granted");
    let granted = ["--secret", "REGISTRY_TOKEN=registry", "--", "true"];
    run_reviewer(cli, &repo, &granted).exits(0);
    let echo = ["--", "sh", "-c", "echo $LOG_LEVEL $REGISTRY_TOKEN"];
    let echoed = run_reviewer(cli, &repo, &echo).exits(0);
    assert_eq!(echoed.stdout, "info ***\n");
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
    policy: {authorizationPolicy: {trustBoundary: {mode: low_trust_review, \
      allowedToolClasses: [git.read], allowedAgentIds: [lead]}}}";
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
    let plan = apply(&paddock, next, &["--dry-run", "--prune"]).exits(0);
    assert_eq!(plan.stdout, expected);
    apply(&paddock, next, &[])
        .exits(0)
        .says("--prune removes it");
    apply(&paddock, next, &["--prune"]).exits(0);
    assert_eq!(paddock.json(&["binding", "list"]), json!([]));
}

/// Six lines that declare the agent `b`, of which the last is `field` in its boundary.
fn boundary(field: &str) -> String {
    format!(
        "  - name: b
    policy:
      authorizationPolicy:
        trustBoundary:
          mode: low_trust_review
          {field}
"
    )
}

/// Two lines that declare the binding `x` with these fields.
fn binding(fields: &str) -> String {
    format!("bindings:\n  - {{name: x, agent: a, {fields}}}\n")
}

#[test]
fn a_faulty_file_changes_nothing_and_names_its_line() {
    let paddock = with_secret();
    let before = state(&paddock);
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
    for (faulty_lines, message) in cases {
        let file = format!("agents:\n  - name: a\n{faulty_lines}");
        apply(&paddock, &file, &[]).exits(2).says(message);
    }
    apply(&paddock, "# nothing\n", &[]).exits(2).says("empty");
    assert_eq!(state(&paddock), before);
}

#[test]
fn values_stay_as_they_are_spelt() {
    let paddock = Paddock::new();
    let file = "\
agents:
- name: 2024
  command: [sleep, 010]
---
agents:
- name: b
  env: {A: 1.10, B: no, C: 0x1F, D: ''}
";
    apply(&paddock, file, &[]).exits(0);

    let config = paddock.json(&["agent", "config", "2024"]);
    assert_eq!(config["command"], json!(["sleep", "010"]));
    let config = paddock.json(&["agent", "config", "b"]);
    let env = config["env"].as_array().unwrap();
    let values: Vec<_> = env.iter().map(|entry| entry["value"].text()).collect();
    assert_eq!(values, ["1.10", "no", "0x1F", ""]);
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
    let changes = apply(&paddock, file, &[]).exits(0).stdout;
    assert!(changes.contains("+ gains a limit of 19.99 of money a month"));
    let changes = apply(&paddock, file, &[]).exits(0).stdout;
    assert!(changes.starts_with("0 changed"));
    assert_eq!(paddock.json(&["tool", "list"])[0]["outside_effect"], true);
    let budgets = paddock.run(&["budget", "list"]).exits(0).stdout;
    assert!(budgets.contains("money 0.00 of 19.99, time 0s of 10h"));

    let smaller = "agents: [{name: a}]\ntools: []\n";
    let changes = apply(&paddock, smaller, &["--prune"]).exits(0).stdout;
    let expected = "\
update budget of agent a (per_run)
  - loses a limit of 5 steps a run
remove tool GitHub:merge
2 changed, 1 unchanged
";
    assert_eq!(changes, expected);
}

#[test]
fn paperclips_documents_are_taken_as_they_are() {
    let company = "C0000001-0BCC-4000-8000-000000000000";
    let project = "b0000001-0bcc-4000-8000-000000000000";
    let mut paddock = Paddock::new();
    let created = paddock.json(&["company", "create", "moved", "--id", company]);
    paddock.set("PADDOCK_TOKEN", created["admin_token"].text());
    let document = json!({
        "canCreateAgents": false,
        "trustPreset": "low_trust_review",
        "reviewPreset": {
            "id": "low_trust_review",
            "version": 1,
            "rawOutputDisposition": "quarantine",
        },
        "authorizationPolicy": {
            "managedBy": "ops",
            "trustBoundary": {
                "mode": "low_trust_review",
                "companyId": company,
                "projectIds": [project],
            },
        },
    });
    let file = json!({
        "projects": [{"name": "p", "id": project, "executionWorkspacePolicy": null}],
        "agents": [{"name": "a", "permissions": document}],
    });
    apply(&paddock, &format!("{file:#}").replace("  ", "\t"), &[])
        .exits(0)
        .says("not acted on: canCreateAgents, authorizationPolicy.managedBy");

    let policy = paddock.file("policy.json", document.to_string());
    let created = paddock.json(&["issue", "create", "t", "--project", "p", "--policy", policy]);
    let issue = created["id"].text();
    let resolved = paddock.json(&["policy", "resolve", "--agent", "a", "--issue", &issue]);
    let clauses = &resolved["resolution"]["contained"]["clauses"];
    assert_eq!(clauses[0]["project_ids"], json!([project]));
}

#[test]
fn the_committed_schema_is_current() {
    let schema = Paddock::new().run(&["apply", "--schema"]).exits(0).stdout;
    assert_current("docs/apply.schema.json", &schema);
}
