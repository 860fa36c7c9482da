//! What the shared stack gives every service.

use std::net::TcpStream;

use futures_util::future::join_all;
use paddock_api::{MAX_REQUEST, METHODS, reflect};
use paddock_server::{Tls, connect};
use paddock_trust::Reason;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::rig::{Client, Paddock, World};

#[test]
fn every_method_declares_its_rule() {
    let declared = reflect::pool()
        .services()
        .map(|service| service.methods().count())
        .sum::<usize>();
    assert_eq!(
        METHODS
            .iter()
            .filter(|method| !method.action.is_empty())
            .count(),
        declared
    );
}

#[tokio::test]
async fn undeclared_oversized_and_malformed_calls_are_refused_with_a_reason() {
    let world = World::new().await;
    let reason = async |path: &str, message: &[u8]| {
        world
            .admin
            .raw(path, &[], message)
            .await
            .unwrap_err()
            .reason
    };
    let get = Client::method("GetIssue").path;
    assert_eq!(
        reason("/paddock.runs.v1.IssueService/DeleteEverything", b"").await,
        Reason::MethodNotDeclared
    );
    assert_eq!(
        reason(get, &vec![0; MAX_REQUEST + 1]).await,
        Reason::LimitExceeded
    );
    assert_eq!(reason(get, &vec![0; 8 << 20]).await, Reason::LimitExceeded);
    assert_eq!(reason(get, b"\xff\xff\xff").await, Reason::InvalidArgument);
    assert_eq!(
        world
            .admin
            .fails("CreateIssue", json!({"title": "a\0b"}))
            .await,
        Reason::InvalidArgument
    );
    assert_eq!(
        world
            .admin
            .fails("CreateIssue", json!({"title": "a".repeat(513)}))
            .await,
        Reason::LimitExceeded
    );
}

#[tokio::test]
async fn a_call_ends_at_its_deadline_when_policy_is_mute() {
    let mut world = World::new().await;
    let policy = Pid::from_child(&world.process("policy").child);
    kill_process(policy, Signal::STOP).unwrap();
    let late = world
        .admin
        .raw(
            Client::method("ListIssues").path,
            &[("grpc-timeout", "300m")],
            b"",
        )
        .await;
    kill_process(policy, Signal::CONT).unwrap();
    assert_eq!(late.unwrap_err().reason, Reason::DeadlineExceeded);
    world.admin.ok("ListIssues", json!({})).await;
}

#[tokio::test]
async fn more_callers_than_connections_all_get_through() {
    let world = World::new().await;
    let (_, reviewer) = world.review().await;
    join_all((0..100).map(|i| {
        reviewer.ok(
            "AddComment",
            json!({"issue_id": reviewer.issue, "body": i.to_string()}),
        )
    }))
    .await;
    assert_eq!(
        reviewer
            .list("ListComments", json!({"issue_id": reviewer.issue}))
            .await
            .unwrap()
            .len(),
        100
    );
}

#[tokio::test]
async fn shutdown_turns_unready_and_ends_despite_a_silent_client() {
    let mut world = World::new().await;
    let address = world.process("runs").address.clone();
    let mut health = HealthClient::new(connect(&address, &Tls::default()).unwrap());
    let mut statuses = health
        .watch(HealthCheckRequest {
            service: "paddock.runs.v1.IssueService".into(),
        })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        statuses.message().await.unwrap().unwrap().status(),
        ServingStatus::Serving
    );

    let _silent = TcpStream::connect(&address).unwrap();
    world.admin.ok("ListIssues", json!({})).await;
    world.shut_down().await;
    assert_eq!(
        statuses.message().await.unwrap().unwrap().status(),
        ServingStatus::NotServing
    );
    assert_eq!(world.audit(paddock_api::ServiceName::Runs).await.len(), 1);
}

#[test]
fn tokens_do_not_cross_a_network_in_the_clear() {
    let paddock = Paddock::new();
    paddock
        .run(&["serve", "--listen", "0.0.0.0:0"])
        .exits(1)
        .says("--tls-cert");
    paddock
        .run(&["--server", "http://paddock.invalid:7410", "whoami"])
        .exits(1)
        .says("unencrypted");
}
