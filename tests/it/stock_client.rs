//! The main story with `grpcurl` as the only client, which learns the API by reflection.

use std::{collections::BTreeSet, process::Command};

use serde_json::{Value, json};

use crate::rig::{Client, Collector, Output, Shape, Text, World, provided};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn grpcurl(world: &World, token: &str, name: &str, body: Value) -> Output {
    let path = Client::method(name).path;
    let room = paddock_api::ServiceName::of_path(path).unwrap().to_string();
    let address = &world
        .processes
        .iter()
        .find(|process| process.role == room)
        .unwrap()
        .address;
    let mut command = Command::new(provided("PADDOCK_TEST_GRPCURL"));
    command.args([
        "-plaintext",
        "-rpc-header",
        &format!("authorization: Bearer {token}"),
    ]);
    command.args([
        "-rpc-header",
        &format!("traceparent: 00-{TRACE}-00f067aa0ba902b7-01"),
    ]);
    command
        .args(["-d", &body.to_string(), address, &path[1..]])
        .output()
        .unwrap()
        .into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and grpcurl: run `tests/run postgres`"]
async fn a_review_runs_across_four_processes_on_postgresql_in_one_trace() {
    provided("PADDOCK_TEST_POSTGRES");
    let collector = Collector::start();
    let mut world = World::shaped(Shape {
        env: collector.env(),
        ..Shape::default()
    })
    .await;
    let admin = world.token("admin");
    let runner = world.token("runner");
    let ok = |token: &str, name, body| grpcurl(&world, token, name, body).exits(0).json();

    let agent = ok(
        &admin,
        "ApplyConfig",
        json!({"agents": [{"name": "reviewer"}]}),
    )["applied"][0]["id"]
        .text();
    let parent = ok(&admin, "CreateIssue", json!({"title": "Decide"}))["issue"]["id"].text();
    let issue = ok(
        &admin,
        "CreateIssue",
        json!({"title": "Review", "parent_id": parent, "contain": true}),
    )["issue"]["id"]
        .text();
    ok(
        &admin,
        "CreateSecret",
        json!({"name": "deploy", "material": {"value": "aHVudGVyMg=="}}),
    );
    let card = ok(
        &admin,
        "CreateCard",
        json!({"issue_id": issue, "payload": {"request_confirmation": {"prompt": "Merge?"}}}),
    )["card"]
        .take();
    let run = ok(
        &admin,
        "CreateRun",
        json!({"agent_id": agent, "issue_id": issue}),
    )["run"]["id"]
        .text();
    let token = ok(
        &runner,
        "ClaimRun",
        json!({"run_id": run, "runtime": World::sandbox()}),
    )["token"]
        .text();

    assert_eq!(
        ok(&token, "GetIssue", json!({"issue_id": issue}))["issue"]["title"]["text"],
        "Review"
    );
    let doors = [
        (
            "GetIssue",
            json!({"issue_id": parent}),
            "outside_trust_boundary",
        ),
        (
            "AddComment",
            json!({"issue_id": parent, "body": "hi"}),
            "parent_comment_denied",
        ),
        ("ListSecrets", json!({}), "action_not_permitted"),
        (
            "AcceptCard",
            json!({"card_id": card["id"], "target_digest": card["targetDigest"]}),
            "action_not_permitted",
        ),
    ];
    for (name, body, reason) in doors {
        grpcurl(&world, &token, name, body)
            .says("Code: PermissionDenied")
            .says(&format!("\"reason\": \"{reason}\""));
    }
    ok(
        &token,
        "FinishIssue",
        json!({"issue_id": issue, "verdict": "VERDICT_REJECT"}),
    );
    assert_eq!(
        ok(&runner, "FinishRun", json!({"run_id": run, "exit_code": 0}))["run"]["verdict"],
        "VERDICT_REJECT"
    );
    grpcurl(&world, &token, "GetIssue", json!({"issue_id": issue}))
        .says("Code: Unauthenticated")
        .says("run_ended");

    world.shut_down().await;
    let spans = collector.spans();
    let strays = spans
        .iter()
        .filter(|(_, span)| hex::encode(&span.trace_id) != TRACE);
    // A sweep may deliver the outbox at the same moment as the call that filled it, and has a trace of its own.
    let is_a_sweeps =
        |name: &&str| name.ends_with("/ExpireCards") || *name == "decide service.upkeep";
    assert_eq!(
        strays
            .map(|(_, span)| span.name.as_str())
            .filter(|name| !is_a_sweeps(name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
    let services: BTreeSet<_> = spans.iter().map(|(service, _)| service.as_str()).collect();
    assert_eq!(
        services,
        [
            "paddock-interactions",
            "paddock-policy",
            "paddock-runs",
            "paddock-secrets"
        ]
        .into()
    );
}
