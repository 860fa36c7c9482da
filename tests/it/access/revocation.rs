//! Once a revoking call has returned, no replica of any service admits a call on the old rights.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;
use paddock_api::{ServiceName, Time};
use paddock_trust::{Class, Reason};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::rig::{Client, Fixture, Run, Text, Topology, contained_in, eventually, scale};

const REPLICAS: usize = 2;

/// A call that is made before and after a change of rights, or that makes the change.
struct Call {
    method: &'static str,
    body: Value,
}

impl Call {
    fn new(method: &'static str, body: Value) -> Self {
        Self { method, body }
    }

    async fn make(&self, caller: &Client) {
        caller.ok(self.method, self.body.clone()).await;
    }

    /// The reason that the call is refused, if it is. A plan is refused if its first step is.
    async fn refusal(&self, caller: &Client) -> Option<String> {
        match caller.call(self.method, self.body.clone()).await {
            Ok(reply) => {
                let reason = reply["rulings"][0]["reason"].as_str();
                reason.filter(|reason| !reason.is_empty()).map(Into::into)
            }
            Err(error) => Some(error.reason.to_string()),
        }
    }

    /// Each replica is asked twice, so that it also answers from its cache.
    async fn assert_admitted_everywhere(&self, caller: &Client) {
        for _ in 0..2 * REPLICAS {
            assert_eq!(self.refusal(caller).await, None, "{}", self.method);
        }
    }
}

/// One call to each service, which a viewer or a standard run may make and a contained run may not.
fn probes(agent: &str, outside_issue: &str) -> [Call; 4] {
    [
        Call::new("GetAgentConfig", json!({"agent_id": agent})),
        Call::new("ListSecrets", json!({})),
        Call::new("ListCards", json!({})),
        Call::new("GetIssue", json!({"issue_id": outside_issue})),
    ]
}

/// Repeats `probe` until `is_revoked` is set, and then makes it twice more. Returns the reasons
/// for which those two were refused. Adds a permit to `started` once it has been admitted.
async fn keep_probing(
    victim: &Client,
    probe: &Call,
    started: &Semaphore,
    is_revoked: &Cell<bool>,
) -> Vec<Reason> {
    // The revocation waits for this, so no refusal below can be of a call that was never allowed.
    probe.make(victim).await;
    started.add_permits(1);
    while !is_revoked.get() {
        if let Err(error) = victim.call(probe.method, probe.body.clone()).await {
            assert!(error.is_refusal(), "{}: {error}", probe.method);
        }
    }
    let mut reasons = Vec::new();
    for _ in 0..2 {
        reasons.push(victim.fails(probe.method, probe.body.clone()).await);
    }
    reasons
}

/// Keeps two callers busy on each service while the admin makes `revocation`. Returns the reasons
/// for which the calls that began after it were refused, and panics if one was admitted.
async fn race(
    fixture: &Fixture,
    victim: &Client,
    probes: &[Call],
    revocation: Call,
) -> Vec<Reason> {
    let started = Semaphore::new(0);
    let is_revoked = Cell::new(false);
    let callers = probes.iter().chain(probes);
    let callers = callers.map(|probe| keep_probing(victim, probe, &started, &is_revoked));
    let revoke = async {
        let _all = started.acquire_many(2 * probes.len() as u32).await.unwrap();
        revocation.make(&fixture.admin).await;
        is_revoked.set(true);
    };
    let (reasons, ()) = tokio::join!(join_all(callers), revoke);
    reasons.concat()
}

#[tokio::test]
async fn revocation_is_immediate_on_every_replica() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let agent = fixture.agent("a").await;
    let probes = probes(&agent, &fixture.issue(json!({})).await);
    let viewer = json!({"person": {"name": "vi", "role": "ROLE_VIEWER"}});
    let viewer = fixture.admin.ok("PutPerson", viewer).await["person"]["id"].text();
    for round in 0..scale(10, 1_000) {
        let (key, token) = fixture.key(json!({"person_id": viewer})).await;
        let revoke = Call::new("RevokeKey", json!({"key_id": key}));
        let reasons = race(&fixture, &fixture.bare.as_caller(&token), &probes, revoke).await;
        assert_eq!(reasons, [Reason::CredentialRevoked; 16]);

        let issue = fixture.issue(json!({})).await;
        let run = fixture.run(&agent, &issue).await;
        let cancel = Call::new("CancelRun", json!({"run_id": run.id}));
        let reasons = race(&fixture, &run, &probes, cancel).await;
        assert_eq!(reasons, [Reason::RunEnded; 16]);

        let run = fixture.run(&agent, &issue).await;
        let policy = contained_in(&issue);
        let narrow = if round % 2 == 0 {
            Call::new(
                "SetIssuePolicy",
                json!({"issue_id": issue, "policy": policy}),
            )
        } else {
            apply("agents", json!({"name": "a", "policy": policy}))
        };
        // The run is still alive, so it is refused for its rights and not for its credential.
        for reason in race(&fixture, &run, &probes, narrow).await {
            assert_eq!(reason.class(), Class::Denied, "{reason}");
        }
        // This takes the agent's policy away again.
        fixture.agent("a").await;
    }
}

#[tokio::test]
async fn with_policy_down_the_others_refuse_and_then_recover() {
    let mut fixture = Fixture::new().await;
    let probes = probes(&fixture.agent("a").await, &fixture.issue(json!({})).await);
    for probe in &probes {
        probe.make(&fixture.admin).await;
    }
    fixture.kill_service(ServiceName::Policy);
    for probe in &probes {
        let reason = fixture.admin.fails(probe.method, probe.body.clone()).await;
        assert_eq!(reason, Reason::Unavailable);
    }
    fixture.restart_service(ServiceName::Policy);
    for probe in &probes {
        eventually("policy is reached again", async || {
            fixture
                .admin
                .call(probe.method, probe.body.clone())
                .await
                .ok()
        })
        .await;
    }
}

fn apply(kind: &str, config: Value) -> Call {
    Call::new("ApplyConfig", json!({kind: [config]}))
}

/// Asserts that every replica admits `probe` from `caller` until `changer` makes `change`, and
/// that none admits it afterwards.
async fn assert_revokes(caller: &Client, probe: &Call, changer: &Client, change: Call) {
    println!("{} {}", change.method, change.body);
    probe.assert_admitted_everywhere(caller).await;
    change.make(changer).await;
    for _ in 0..2 * REPLICAS {
        let refusal = probe.refusal(caller).await;
        assert!(refusal.is_some(), "{} was still admitted", probe.method);
    }
}

/// Starts a run whose project, skill and agent are all called `name`. Returns it and its root
/// issue, which is two levels above its own.
async fn run_with_own_config(fixture: &Fixture, name: &str) -> (Run, String) {
    let project = fixture.declare("projects", json!({"name": name})).await;
    let skill = fixture.declare("skills", json!({"name": name})).await;
    let agent = json!({"name": name, "skill_ids": [skill]});
    let agent = fixture.declare("agents", agent).await;
    let root = fixture.issue(json!({"project_id": project})).await;
    let parent = fixture.issue(json!({"parent_id": root})).await;
    let issue = fixture.issue(json!({"parent_id": parent})).await;
    (fixture.run(&agent, &issue).await, root)
}

async fn change_what_a_runs_trust_rests_on(fixture: &Fixture) {
    let admin = &fixture.admin;
    let secrets = Call::new("ListSecrets", json!({}));
    let cards = Call::new("ListCards", json!({}));

    let (run, root) = run_with_own_config(fixture, "n0").await;
    let policy = json!({"issue_id": root, "policy": contained_in(&root)});
    assert_revokes(&run, &secrets, admin, Call::new("SetIssuePolicy", policy)).await;

    let (run, root) = run_with_own_config(fixture, "n1").await;
    let project = json!({"name": "n1", "policy": contained_in(&root)});
    assert_revokes(&run, &cards, admin, apply("projects", project)).await;

    let (run, _) = run_with_own_config(fixture, "n2").await;
    let disable = apply("agents", json!({"name": "n2", "disabled": true}));
    assert_revokes(&run, &cards, admin, disable).await;

    let (run, _) = run_with_own_config(fixture, "n3").await;
    let via_runs = run.via(&fixture.token("runs"));
    assert_revokes(&run, &secrets, &via_runs, Call::new("TaintRun", json!({}))).await;

    let (run, _) = run_with_own_config(fixture, "n4").await;
    let rotate = Call::new("RotateSigningKey", json!({"revoke_previous": true}));
    assert_revokes(&run, &cards, admin, rotate).await;
}

async fn change_what_a_ruling_rests_on(fixture: &Fixture) {
    let admin = &fixture.admin;
    let make = json!({"tool": "shell", "arguments": r#"{"command": "make"}"#});
    let plan = Call::new("ValidatePlan", json!({"steps": [make]}));
    let manifest = json!([{"action": "TOOL_ACTION_READ", "entity": "x", "effect": "EFFECT_ALLOW"}]);
    let strict = json!({"name": "strict", "manifest": manifest});
    let strict = fixture.declare("skills", strict).await;

    let (run, _) = run_with_own_config(fixture, "n5").await;
    let skill = json!({"name": "n5", "manifest": manifest});
    assert_revokes(&run, &plan, admin, apply("skills", skill)).await;

    let (run, _) = run_with_own_config(fixture, "n6").await;
    let agent = json!({"name": "n6", "skill_ids": [strict]});
    assert_revokes(&run, &plan, admin, apply("agents", agent)).await;

    let (run, _) = run_with_own_config(fixture, "n7").await;
    let guardrail = json!({"name": "n7", "decision": "EFFECT_DENY", "command": "make"});
    assert_revokes(&run, &plan, admin, apply("guardrails", guardrail)).await;
}

async fn change_people_and_keys(fixture: &Fixture) {
    let admin = &fixture.admin;
    let keys = Call::new("ListKeys", json!({}));
    let secrets = Call::new("ListSecrets", json!({}));
    let cards = Call::new("ListCards", json!({}));

    let person = fixture.person("p", "ROLE_ADMIN").await;
    let demoted = json!({"person": {"name": "p", "role": "ROLE_VIEWER"}});
    assert_revokes(&person, &keys, admin, Call::new("PutPerson", demoted)).await;
    let disabled = json!({"person": {"name": "p", "role": "ROLE_VIEWER", "disabled": true}});
    assert_revokes(&person, &cards, admin, Call::new("PutPerson", disabled)).await;

    // A run's token rests on the key of the runner that holds the run.
    let (key, token) = fixture.key(json!({"service": "SERVICE_RUNNER"})).await;
    let runner = fixture.bare.as_caller(&token);
    let agent = fixture.agent("held").await;
    let issue = fixture.issue(json!({})).await;
    let queued = fixture.queue(&agent, &issue, json!({})).await;
    let run = fixture.claimed(runner.ok("ClaimRun", json!({"run_id": queued})).await);
    let revoke = Call::new("RevokeKey", json!({"key_id": key}));
    assert_revokes(&run, &secrets, admin, revoke).await;

    let (key, token) = fixture.key(json!({"service": "SERVICE_GATEWAY"})).await;
    let revoke = Call::new("RevokeKey", json!({"key_id": key}));
    assert_revokes(&admin.via(&token), &cards, admin, revoke).await;
}

#[tokio::test]
async fn nothing_is_cached_past_a_change_to_anything_that_it_rests_on() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    change_what_a_runs_trust_rests_on(&fixture).await;
    change_what_a_ruling_rests_on(&fixture).await;
    change_people_and_keys(&fixture).await;
}

#[tokio::test]
async fn nothing_is_cached_past_its_expiry() {
    let fixture = Fixture::in_process().await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    let queued = fixture.queue(&agent, &issue, json!({})).await;
    let run = fixture.claim(&queued, "20s").await.unwrap();
    let key = json!({"name": "k", "owner": {"agent_id": agent}, "ttl": "20s"});
    let token = fixture.admin.ok("CreateKey", key).await["token"].text();
    let keyed = fixture.bare.as_caller(&token);
    let read = Call::new("GetIssue", json!({"issue_id": issue}));
    read.assert_admitted_everywhere(&run).await;
    read.assert_admitted_everywhere(&keyed).await;

    // With no sweep, which would end the run.
    Time::skip(Duration::from_secs(21));
    let reason = run.fails(read.method, read.body.clone()).await;
    assert_eq!(reason, Reason::RunEnded);
    let reason = keyed.fails(read.method, read.body).await;
    assert_eq!(reason, Reason::CredentialExpired);
}
