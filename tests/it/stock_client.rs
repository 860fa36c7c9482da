//! A whole review with `grpcurl` as the only client, which learns the API by reflection.

use std::{collections::BTreeSet, process::Command};

use serde_json::{Value, json};

use crate::rig::{Client, Collector, Fixture, Output, Text, Topology, provided};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

/// Calls the services with `grpcurl`, as one caller and in the trace [`TRACE`].
struct Grpcurl<'a> {
    fixture: &'a Fixture,
    token: String,
}

impl<'a> Grpcurl<'a> {
    fn new(fixture: &'a Fixture, token: String) -> Self {
        Self { fixture, token }
    }

    fn call(&self, name: &str, body: Value) -> Output {
        let path = Client::method(name).path;
        let service = paddock_api::ServiceName::of_path(path).unwrap();
        let replica = self.fixture.replicas_of(service)[0];
        let authorization = format!("authorization: Bearer {}", self.token);
        let traceparent = format!("traceparent: 00-{TRACE}-00f067aa0ba902b7-01");
        Command::new(provided("PADDOCK_TEST_GRPCURL"))
            .arg("-plaintext")
            .args(["-rpc-header", &authorization])
            .args(["-rpc-header", &traceparent])
            .args(["-d", &body.to_string()])
            .arg(&self.fixture.processes[replica].address)
            .arg(path.trim_start_matches('/'))
            .output()
            .unwrap()
            .into()
    }

    #[track_caller]
    fn ok(&self, name: &str, body: Value) -> Value {
        self.call(name, body).exits(0).json()
    }

    #[track_caller]
    fn assert_denied(&self, name: &str, body: Value, reason: &str) {
        self.call(name, body)
            .says("Code: PermissionDenied")
            .says(&format!("\"reason\": \"{reason}\""));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and grpcurl: run `tests/run postgres`"]
async fn a_review_runs_across_four_processes_on_postgresql_in_one_trace() {
    provided("PADDOCK_TEST_POSTGRES");
    let collector = Collector::start();
    let mut fixture = Fixture::with_topology(Topology {
        env: collector.env(),
        ..Topology::default()
    })
    .await;
    carry_out_a_review(&fixture);
    fixture.shut_down().await;

    let mut services = BTreeSet::new();
    for (service, span) in collector.spans() {
        // A sweep may deliver the outbox at the same moment as the call that filled it, and has a
        // trace of its own.
        let is_a_sweeps =
            span.name.ends_with("/ExpireCards") || span.name == "decide service.upkeep";
        if !is_a_sweeps {
            assert_eq!(hex::encode(&span.trace_id), TRACE, "{}", span.name);
        }
        services.insert(service);
    }
    let expected = [
        "paddock-interactions",
        "paddock-policy",
        "paddock-runs",
        "paddock-secrets",
    ];
    assert_eq!(Vec::from_iter(services), expected);
}

fn carry_out_a_review(fixture: &Fixture) {
    let admin = Grpcurl::new(fixture, fixture.token("admin"));
    let runner = Grpcurl::new(fixture, fixture.token("runner"));

    let request = json!({"agents": [{"name": "reviewer"}]});
    let agent = admin.ok("ApplyConfig", request)["applied"][0]["id"].text();
    let parent = admin.ok("CreateIssue", json!({"title": "Decide"}))["issue"]["id"].text();
    let request = json!({"title": "Review", "parent_id": parent, "contain": true});
    let issue = admin.ok("CreateIssue", request)["issue"]["id"].text();
    let request = json!({"name": "deploy", "material": {"value": "aHVudGVyMg=="}});
    admin.ok("CreateSecret", request);
    let payload = json!({"request_confirmation": {"prompt": "Merge?"}});
    let card =
        admin.ok("CreateCard", json!({"issue_id": issue, "payload": payload}))["card"].take();
    let request = json!({"agent_id": agent, "issue_id": issue});
    let run = admin.ok("CreateRun", request)["run"]["id"].text();
    let request = json!({"run_id": run, "runtime": Fixture::sandbox()});
    let reviewer = Grpcurl::new(fixture, runner.ok("ClaimRun", request)["token"].text());

    let own = reviewer.ok("GetIssue", json!({"issue_id": issue}));
    assert_eq!(own["issue"]["title"]["text"], "Review");
    let read = json!({"issue_id": parent});
    reviewer.assert_denied("GetIssue", read, "outside_trust_boundary");
    let comment = json!({"issue_id": parent, "body": "hi"});
    reviewer.assert_denied("AddComment", comment, "parent_comment_denied");
    reviewer.assert_denied("ListSecrets", json!({}), "action_not_permitted");
    let accept = json!({"card_id": card["id"], "target_digest": card["targetDigest"]});
    reviewer.assert_denied("AcceptCard", accept, "action_not_permitted");

    let reject = json!({"issue_id": issue, "verdict": "VERDICT_REJECT"});
    reviewer.ok("FinishIssue", reject);
    let finished = runner.ok("FinishRun", json!({"run_id": run, "exit_code": 0}));
    assert_eq!(finished["run"]["verdict"], "VERDICT_REJECT");
    reviewer
        .call("GetIssue", json!({"issue_id": issue}))
        .says("Code: Unauthenticated")
        .says("run_ended");
}
