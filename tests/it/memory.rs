//! One caller cannot make a server hold much memory.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures_util::{StreamExt, future::join_all, stream};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::{
    Response,
    body::{Frame, Incoming},
    client::conn::http2::{Builder, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use paddock_trust::Reason;
use prost::Message;
use serde_json::{Value, json};
use tokio::{net::TcpStream, task::JoinHandle};

use crate::rig::{Client, Fixture, Topology, wait_until};

const MIB: usize = 1 << 20;

/// A connection whose replies stay with the server, since its flow-control window is tiny.
struct StuckClient {
    sender: SendRequest<Full<Bytes>>,
    connection: JoinHandle<()>,
    token: String,
}

impl StuckClient {
    async fn connect(address: &str, token: &str) -> Self {
        let socket = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .initial_stream_window_size(1_024)
            .initial_max_send_streams(1_024);
        let (sender, connection) = builder.handshake(socket).await.unwrap();
        Self {
            sender,
            connection: tokio::spawn(async {
                let _ = connection.await;
            }),
            token: token.into(),
        }
    }

    async fn call(
        &self,
        name: &str,
        body: &Value,
        deadline: &str,
    ) -> hyper::Result<Response<Incoming>> {
        let message = Client::request(name, body.clone()).encode_to_vec();
        let mut frame = vec![0];
        frame.put_u32(message.len().try_into().unwrap());
        frame.extend(message);
        let request = grpc_request(name, deadline)
            .header("authorization", format!("Bearer {}", self.token))
            .body(frame.into())
            .unwrap();
        self.sender.clone().send_request(request).await
    }
}

/// The head of a call to the method `name`. `deadline` is as for the header `grpc-timeout`.
fn grpc_request(name: &str, deadline: &str) -> http::request::Builder {
    http::Request::post(format!("http://paddock{}", Client::method(name).path))
        .header("content-type", "application/grpc")
        .header("grpc-timeout", deadline)
}

fn peak_kibibytes(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}

/// The most memory that a process has ever had.
pub fn peak_mebibytes(pid: u32) -> usize {
    peak_kibibytes(pid) >> 10
}

/// The most memory that each server has ever had, in KiB.
fn peaks(fixture: &Fixture) -> Vec<usize> {
    let servers = fixture.processes.iter();
    servers
        .map(|server| peak_kibibytes(server.child.id()))
        .collect()
}

#[track_caller]
fn assert_grew_less_than(fixture: &Fixture, before: &[usize], limit: usize) {
    let mut growths = Vec::new();
    for (peak, before) in peaks(fixture).iter().zip(before) {
        growths.push((peak - before) >> 10);
    }
    println!("grown by {growths:?} MiB");
    for growth in &growths {
        assert!(*growth < limit / MIB, "grown by {growths:?} MiB");
    }
}

async fn issue_with_comments(fixture: &Fixture, count: usize) -> String {
    let fields = json!({"description": "d".repeat(250_000)});
    let issue = fixture.issue(fields).await;
    for _ in 0..count {
        let request = json!({"issue_id": issue, "body": "c".repeat(250_000)});
        fixture.admin.ok("AddComment", request).await;
    }
    issue
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_replies_are_bounded_and_go_at_their_deadline() {
    // Through the router, which relays, and straight to a process that answers.
    for embedded in [false, true] {
        let fixture = Fixture::with_topology(Topology {
            embedded,
            ..Topology::default()
        })
        .await;
        let issue = issue_with_comments(&fixture, 9).await;
        let request = json!({"issue_id": issue});
        let front = &fixture.processes.last().unwrap().address;
        let before = peaks(&fixture);

        let stuck = StuckClient::connect(front, &fixture.token("admin")).await;
        let first = join_all((0..16).map(|_| stuck.call("ListComments", &request, "20S"))).await;
        // With its share held, other clients are served, even one that has the same token.
        fixture.cli.json(&["issue", "comments", &issue]);
        let rest = join_all((0..484).map(|_| stuck.call("ListComments", &request, "3S"))).await;
        assert_grew_less_than(&fixture, &before, 200 * MIB);
        drop((first, rest));

        let unread = join_all((0..4).map(|_| stuck.call("ListComments", &request, "3S"))).await;
        wait_until("the connection is closed", async || {
            stuck.connection.is_finished()
        })
        .await;
        for response in unread.into_iter().flatten() {
            let is_refused = response.headers().contains_key("grpc-status");
            assert!(is_refused || response.into_body().collect().await.is_err());
        }
    }
}

/// Calls the method `name`, and returns the size of the reply without decoding it.
async fn reply_size(caller: &Client, name: &str, request: &Value) -> usize {
    let message = Client::request(name, request.clone()).encode_to_vec();
    let reply = caller.raw(Client::method(name).path, &[], &message).await;
    reply.unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_that_reads_its_replies_is_refused_none() {
    let fixture = Fixture::new().await;
    let request = json!({"issue_id": issue_with_comments(&fixture, 9).await});
    for (method, calls, least_size) in [("ListComments", 60, MIB), ("GetIssue", 400, 250_000)] {
        let reads = (0..calls).map(|_| reply_size(&fixture.admin, method, &request));
        for size in join_all(reads).await {
            assert!(size > least_size, "{method}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_of_large_rows_reads_no_more_than_it_sends_and_loses_none() {
    let fixture = Fixture::new().await;
    let issue = issue_with_comments(&fixture, 200).await;
    let before = peaks(&fixture);
    let mut request = json!({"issue_id": issue, "page_size": 200, "page_token": ""});
    let mut count = 0;
    loop {
        let mut page = fixture.admin.ok("ListComments", request.clone()).await;
        count += page["comments"].as_array().unwrap().len();
        request["page_token"] = page["next_page_token"].take();
        if request["page_token"] == "" {
            break;
        }
    }
    assert_eq!(count, 200);
    assert_grew_less_than(&fixture, &before, 40 * MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_streams_are_bounded_and_hold_up_nobody_else() {
    let fixture = Fixture::new().await;
    let issue = fixture.issue(json!({})).await;
    let payload = json!({"request_confirmation": {"prompt": "p", "details": "d".repeat(250_000)}});
    for _ in 0..40 {
        fixture
            .admin
            .ok("CreateCard", json!({"issue_id": issue, "payload": payload}))
            .await;
    }
    let before = peaks(&fixture);
    let router = &fixture.processes.last().unwrap().address;
    let stuck = StuckClient::connect(router, &fixture.token("admin")).await;
    let request = json!({"cursor": 0});
    // Enough to stall every connection that the router would share among calls.
    let _unread = join_all((0..130).map(|_| stuck.call("WatchCards", &request, "30S"))).await;
    for _ in 0..3 {
        let cards = fixture.cli.json(&["card", "list"]);
        assert_eq!(cards.as_array().unwrap().len(), 40);
    }
    assert_grew_less_than(&fixture, &before, 200 * MIB);
}

#[tokio::test]
async fn a_request_of_very_many_empty_items_is_refused_before_it_is_decoded() {
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let path = Client::method("ApplyConfig").path;
    let one_agent = Client::request("ApplyConfig", json!({"agents": [{}]})).encode_to_vec();
    let before = peaks(&fixture);
    let message = one_agent.repeat(1_000_000);
    let refused = fixture.bare.raw(path, &[], &message).await;
    assert_eq!(refused.unwrap_err().reason, Reason::LimitExceeded);
    assert_grew_less_than(&fixture, &before, 40 * MIB);

    let agents: Vec<_> = (0..2_000)
        .map(|number| json!({"name": format!("a{number}"), "command": ["a", "b"]}))
        .collect();
    fixture
        .admin
        .ok(
            "ApplyConfig",
            json!({"agents": agents, "validate_only": true}),
        )
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_that_never_finish_arriving_are_bounded() {
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let before = peaks(&fixture);
    let socket = TcpStream::connect(&fixture.processes[0].address).await;
    let socket = TokioIo::new(socket.unwrap());
    let builder = Builder::new(TokioExecutor::new());
    let (sender, connection) = builder.handshake(socket).await.unwrap();
    tokio::spawn(connection);

    // Each request announces a little more than it ever sends.
    let mut start = vec![0];
    start.put_u32(2_900_000);
    start.resize(2_800_000, 0);
    let start = Bytes::from(start);
    let mut uploads = Vec::new();
    for _ in 0..150 {
        let first_frame = Ok::<_, String>(Frame::data(start.clone()));
        let body = StreamBody::new(stream::iter([first_frame]).chain(stream::pending()));
        let request = grpc_request("AddComment", "8S").body(body).unwrap();
        let upload = sender.clone().send_request(request);
        uploads.push(tokio::time::timeout(Duration::from_secs(60), upload));
    }
    for ended in join_all(uploads).await {
        assert!(ended.is_ok(), "the server never ended a call");
    }
    assert_grew_less_than(&fixture, &before, 250 * MIB);
}
