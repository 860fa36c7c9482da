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

use crate::rig::{Client, Fixture, Paddock};

#[test]
fn every_method_declares_its_rule() {
    let declared = reflect::pool()
        .services()
        .map(|service| service.methods().count())
        .sum::<usize>();
    let with_a_rule = METHODS.iter().filter(|method| !method.action.is_empty());
    assert_eq!(with_a_rule.count(), declared);
}

#[tokio::test]
async fn undeclared_oversized_and_malformed_calls_are_refused_with_a_reason() {
    let fixture = Fixture::new().await;
    let undeclared = "/paddock.runs.v1.IssueService/DeleteEverything";
    let get = Client::method("GetIssue").path;
    for (path, message, reason) in [
        (undeclared, Vec::new(), Reason::MethodNotDeclared),
        (get, vec![0; MAX_REQUEST + 1], Reason::LimitExceeded),
        (get, vec![0; 8 << 20], Reason::LimitExceeded),
        (get, vec![0xff; 3], Reason::InvalidArgument),
    ] {
        let error = fixture.admin.raw(path, &[], &message).await.unwrap_err();
        assert_eq!(error.reason, reason, "{} bytes", message.len());
    }
    for (title, reason) in [
        ("a\0b".to_owned(), Reason::InvalidArgument),
        ("a".repeat(513), Reason::LimitExceeded),
    ] {
        let request = json!({"title": title});
        assert_eq!(fixture.admin.fails("CreateIssue", request).await, reason);
    }
}

#[tokio::test]
async fn a_call_ends_at_its_deadline_when_policy_is_mute() {
    let mut fixture = Fixture::new().await;
    let policy = Pid::from_child(&fixture.process("policy").child);
    kill_process(policy, Signal::STOP).unwrap();
    let path = Client::method("ListIssues").path;
    let deadline = [("grpc-timeout", "300m")];
    let late = fixture.admin.raw(path, &deadline, b"").await;
    kill_process(policy, Signal::CONT).unwrap();
    assert_eq!(late.unwrap_err().reason, Reason::DeadlineExceeded);
    fixture.admin.ok("ListIssues", json!({})).await;
}

#[tokio::test]
async fn more_callers_than_connections_all_get_through() {
    let fixture = Fixture::new().await;
    let (_, reviewer) = fixture.review().await;
    let calls = (0..100).map(|number| {
        let comment = json!({"issue_id": reviewer.issue, "body": number.to_string()});
        reviewer.ok("AddComment", comment)
    });
    join_all(calls).await;
    let request = json!({"issue_id": reviewer.issue});
    let comments = reviewer.list("ListComments", request).await.unwrap();
    assert_eq!(comments.len(), 100);
}

#[tokio::test]
async fn shutdown_turns_unready_and_ends_despite_a_silent_client() {
    let mut fixture = Fixture::new().await;
    let address = fixture.process("runs").address.clone();
    let mut health = HealthClient::new(connect(&address, &Tls::default()).unwrap());
    let request = HealthCheckRequest {
        service: "paddock.runs.v1.IssueService".into(),
    };
    let mut statuses = health.watch(request).await.unwrap().into_inner();
    let first = statuses.message().await.unwrap().unwrap();
    assert_eq!(first.status(), ServingStatus::Serving);

    let _silent = TcpStream::connect(&address).unwrap();
    fixture.admin.ok("ListIssues", json!({})).await;
    fixture.shut_down().await;
    let second = statuses.message().await.unwrap().unwrap();
    assert_eq!(second.status(), ServingStatus::NotServing);
    assert_eq!(fixture.audit(paddock_api::ServiceName::Runs).await.len(), 1);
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
