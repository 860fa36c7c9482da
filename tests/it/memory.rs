//! What one caller can make a server hold.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::{
    Response,
    body::Incoming,
    client::conn::http2::{Builder, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use paddock_trust::Reason;
use prost::Message;
use serde_json::{Value, json};
use tokio::{net::TcpStream, task::JoinHandle};

use crate::rig::{Client, Shape, World, eventually};

const MIB: usize = 1 << 20;

/// A connection whose replies stay with the server, since it gives that almost no window.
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
            connection: tokio::spawn(async { drop(connection.await) }),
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
        let request = http::Request::post(format!("http://paddock{}", Client::method(name).path))
            .header("content-type", "application/grpc")
            .header("authorization", format!("Bearer {}", self.token))
            .header("grpc-timeout", deadline);
        self.sender
            .clone()
            .send_request(request.body(frame.into()).unwrap())
            .await
    }
}

/// The most memory that each server has ever had.
fn peaks(world: &World) -> Vec<usize> {
    let peak = |pid: u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("VmHWM:"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            << 10
    };
    world
        .processes
        .iter()
        .map(|process| peak(process.child.id()))
        .collect()
}

#[track_caller]
fn assert_grew_less_than(world: &World, before: &[usize], most: usize) {
    let grown: Vec<_> = peaks(world)
        .iter()
        .zip(before)
        .map(|(now, before)| (now - before) / MIB)
        .collect();
    println!("grown by {grown:?} MiB");
    assert!(
        grown.iter().all(|grown| *grown < most / MIB),
        "grown by {grown:?} MiB"
    );
}

async fn issue_with_comments(world: &World, count: usize) -> String {
    let issue = world
        .issue(json!({"description": "d".repeat(250_000)}))
        .await;
    for _ in 0..count {
        world
            .admin
            .ok(
                "AddComment",
                json!({"issue_id": issue, "body": "c".repeat(250_000)}),
            )
            .await;
    }
    issue
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_replies_are_bounded_and_go_at_their_deadline() {
    // Through the gateway, which relays, and straight to a process that answers.
    for embedded in [false, true] {
        let world = World::shaped(Shape {
            embedded,
            ..Shape::default()
        })
        .await;
        let request = json!({"issue_id": issue_with_comments(&world, 9).await});
        let front = &world.processes.last().unwrap().address;
        let before = peaks(&world);

        let stuck = StuckClient::connect(front, &world.token("admin")).await;
        let first = join_all((0..16).map(|_| stuck.call("ListComments", &request, "20S"))).await;
        // With its share held, other clients are served, even one that has the same token.
        world
            .cli
            .json(&["issue", "comments", request["issue_id"].as_str().unwrap()]);
        let rest = join_all((0..484).map(|_| stuck.call("ListComments", &request, "3S"))).await;
        assert_grew_less_than(&world, &before, 200 * MIB);
        drop((first, rest));

        let unread = join_all((0..4).map(|_| stuck.call("ListComments", &request, "3S"))).await;
        eventually("the connection is closed", async || {
            stuck.connection.is_finished().then_some(())
        })
        .await;
        for response in unread.into_iter().flatten() {
            let is_refused = response.headers().contains_key("grpc-status");
            assert!(is_refused || response.into_body().collect().await.is_err());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_that_reads_its_replies_is_refused_none() {
    let world = World::new().await;
    let request = json!({"issue_id": issue_with_comments(&world, 9).await});
    let read = async |name| {
        let message = Client::request(name, request.clone()).encode_to_vec();
        world
            .admin
            .raw(Client::method(name).path, &[], &message)
            .await
            .unwrap()
            .len()
    };
    assert!(
        join_all((0..60).map(|_| read("ListComments")))
            .await
            .iter()
            .all(|size| *size > MIB)
    );
    assert!(
        join_all((0..400).map(|_| read("GetIssue")))
            .await
            .iter()
            .all(|size| *size > 250_000)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_of_large_rows_reads_no_more_than_it_sends_and_loses_none() {
    let world = World::new().await;
    let issue = issue_with_comments(&world, 200).await;
    let before = peaks(&world);
    let mut request = json!({"issue_id": issue, "page_size": 200, "page_token": ""});
    let mut count = 0;
    loop {
        let mut page = world.admin.ok("ListComments", request.clone()).await;
        count += page["comments"].as_array().unwrap().len();
        request["page_token"] = page["next_page_token"].take();
        if request["page_token"] == "" {
            break;
        }
    }
    assert_eq!(count, 200);
    assert_grew_less_than(&world, &before, 40 * MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_streams_are_bounded_and_hold_up_nobody_else() {
    let world = World::new().await;
    let issue = world.issue(json!({})).await;
    let payload = json!({"request_confirmation": {"prompt": "p", "details": "d".repeat(250_000)}});
    for _ in 0..40 {
        world
            .admin
            .ok("CreateCard", json!({"issue_id": issue, "payload": payload}))
            .await;
    }
    let before = peaks(&world);
    let stuck = StuckClient::connect(
        &world.processes.last().unwrap().address,
        &world.token("admin"),
    )
    .await;
    let request = json!({"cursor": 0});
    // Enough to stall every connection that the gateway would share among calls.
    let _unread = join_all((0..130).map(|_| stuck.call("WatchCards", &request, "30S"))).await;
    for _ in 0..3 {
        assert_eq!(
            world.cli.json(&["card", "list"]).as_array().unwrap().len(),
            40
        );
    }
    assert_grew_less_than(&world, &before, 200 * MIB);
}

#[tokio::test]
async fn a_request_of_very_many_empty_items_is_refused_before_it_is_decoded() {
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let path = Client::method("ApplyConfig").path;
    let one_agent = Client::request("ApplyConfig", json!({"agents": [{}]})).encode_to_vec();
    let before = peaks(&world);
    let refused = world
        .bare
        .raw(path, &[], &one_agent.repeat(1_000_000))
        .await
        .unwrap_err();
    assert_eq!(refused.reason, Reason::LimitExceeded);
    assert_grew_less_than(&world, &before, 40 * MIB);

    let agents: Vec<_> = (0..2_000)
        .map(|number| json!({"name": format!("a{number}"), "command": ["a", "b"]}))
        .collect();
    world
        .admin
        .ok(
            "ApplyConfig",
            json!({"agents": agents, "validate_only": true}),
        )
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_that_never_finish_arriving_are_bounded() {
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let before = peaks(&world);
    let socket = TokioIo::new(
        TcpStream::connect(&world.processes[0].address)
            .await
            .unwrap(),
    );
    let (sender, connection) = Builder::new(TokioExecutor::new())
        .handshake(socket)
        .await
        .unwrap();
    tokio::spawn(connection);

    let mut start = vec![0];
    start.put_u32(2_900_000);
    start.resize(2_800_000, 0);
    let start = Bytes::from(start);
    let upload = async |_| {
        let frames =
            futures_util::stream::iter([Ok::<_, String>(hyper::body::Frame::data(start.clone()))]);
        let body = http_body_util::StreamBody::new(futures_util::StreamExt::chain(
            frames,
            futures_util::stream::pending(),
        ));
        let request = http::Request::post(format!(
            "http://paddock{}",
            Client::method("AddComment").path
        ))
        .header("content-type", "application/grpc")
        .header("grpc-timeout", "8S");
        tokio::time::timeout(
            Duration::from_secs(60),
            sender.clone().send_request(request.body(body).unwrap()),
        )
        .await
    };
    assert!(
        join_all((0..150).map(upload))
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_grew_less_than(&world, &before, 250 * MIB);
}
