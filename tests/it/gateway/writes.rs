//! A brokered write is a step with an outside effect.

use std::{
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
};

use flate2::{Compression, write::GzEncoder};
use paddock_trust::Reason;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Gateway, ISSUED, KEY, client, refusal};
use crate::rig::{Answer, Provider, Received, Text};

async fn brokering(
    run: Value,
    answer: impl Fn(&Received) -> Answer + Send + Sync + 'static,
) -> (Gateway, Provider) {
    let host = Provider::start(answer);
    let route = json!({"host": host.host, "methods": ["GET", "POST", "PUT"], "paths": ["/"], "plaintext": true});
    (
        Gateway::start(&[route], run, Default::default()).await,
        host,
    )
}

fn created(_: &Received) -> Answer {
    Answer::plain(201, format!("made with {KEY}")).header("location", "/comments/1")
}

fn request(gateway: &Gateway, host: &Provider, method: Method, path: &str) -> RequestBuilder {
    client()
        .build()
        .unwrap()
        .request(method, gateway.url(host, path))
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn gzipped(request: RequestBuilder, plain: &[u8]) -> RequestBuilder {
    request.header("content-encoding", "gzip").body(gzip(plain))
}

/// The status, the gateway's reason and the body.
async fn send(request: RequestBuilder) -> (u16, String, String) {
    let response = request.send().await.unwrap();
    (
        response.status().as_u16(),
        refusal(&response).to_owned(),
        response.text().await.unwrap(),
    )
}

#[tokio::test]
async fn a_write_is_a_step_that_is_budgeted_and_sent_once() {
    let (gateway, host) = brokering(json!({"limits": {"steps": 2}}), created).await;
    let post = |body: &'static str| request(&gateway, &host, Method::POST, "/comments").body(body);
    assert_eq!(
        send(post("one")).await,
        (201, String::new(), "made with ***".into())
    );
    let first = gateway.steps().await.remove(0);
    assert_eq!(first["tool"]["text"], "brokered_write");
    assert_eq!(first["state"], "STEP_STATE_SUCCEEDED");

    let replay = post("one")
        .header("user-agent", "another program")
        .send()
        .await
        .unwrap();
    assert_eq!(replay.status(), 201);
    assert_eq!(replay.headers()["location"], "/comments/1");
    assert_eq!(replay.headers()["paddock-replay-of"], first["id"].text());
    assert_eq!(replay.text().await.unwrap(), "made with ***");
    assert_eq!(host.received().len(), 1);

    assert_eq!(
        send(post("one").header("idempotency-key", "again")).await.0,
        201
    );
    assert_eq!(send(post("two")).await.1, "budget_exhausted");
    assert_eq!(
        send(request(&gateway, &host, Method::GET, "/comments"))
            .await
            .0,
        201
    );
    assert_eq!(host.received().len(), 3);
}

#[tokio::test]
async fn a_write_is_sent_again_only_if_it_is_known_to_have_changed_nothing() {
    let is_busy = AtomicBool::new(true);
    let (gateway, host) = brokering(json!({}), move |request| match request.path.as_str() {
        "/busy" if is_busy.swap(false, Ordering::Relaxed) => Answer::plain(429, "later"),
        "/broken" => Answer::plain(500, "oops"),
        "/long" => Answer::plain(200, "x".repeat(100_000)),
        _ => Answer::plain(200, "fine"),
    })
    .await;
    let cases = [
        ("/busy", "", 2, ""),
        ("/broken", "", 1, "step_outcome_unknown"),
        ("/long", "", 1, "already_exists"),
        ("/app.git/git-upload-pack", "", 2, ""),
        ("/graphql", r#"{"query": "{ viewer }"}"#, 2, ""),
        ("/graphql", r#"{"query": "\u006dutation { star }"}"#, 1, ""),
    ];
    for (path, body, times, reason) in cases {
        let before = host.received().len();
        send(request(&gateway, &host, Method::POST, path).body(body)).await;
        let second = send(request(&gateway, &host, Method::POST, path).body(body)).await;
        assert_eq!(
            (host.received().len() - before, second.1.as_str()),
            (times, reason),
            "{path} {body}"
        );
    }
}

#[tokio::test]
async fn a_tainted_runs_write_waits_for_a_person_who_sees_all_that_is_sent() {
    let (gateway, host) = brokering(json!({}), created).await;
    gateway.taint().await;
    let write =
        request(&gateway, &host, Method::POST, "/comments?to=all").header("idempotency-key", "k");
    let sending = tokio::spawn(send(
        write
            .header("x-other", "dropped")
            .body("an outsider's \"words\""),
    ));
    let held = gateway.held_step().await;
    let shown = gateway.shown(&held).await;
    assert!(host.received().is_empty());
    gateway.answer("AcceptCard", &held).await;
    assert_eq!(sending.await.unwrap().0, 201);

    let sent = host.received().remove(0);
    let added = ["authorization", "content-length", "host"];
    let headers = sent
        .headers
        .iter()
        .filter(|(name, _)| !added.contains(&name.as_str()));
    let headers: Value = headers
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    let url = format!("{}{}", host.url(), sent.path);
    assert_eq!(
        shown,
        json!({"method": sent.method, "url": url, "headers": headers, "body": sent.body})
    );
    assert_eq!(sent.body, "an outsider's \"words\"");

    let unreadable = [
        request(&gateway, &host, Method::PUT, "/large").body("x".repeat(300_000)),
        request(&gateway, &host, Method::PUT, "/escapes").body("\u{1}".repeat(100_000)),
    ];
    for write in unreadable {
        assert_eq!(send(write).await.1, "limit_exceeded");
    }
    assert_eq!(host.received().len(), 1);
}

#[tokio::test]
async fn a_write_cannot_pass_for_a_read() {
    let (gateway, host) = brokering(json!({}), created).await;
    gateway.taint().await;
    let get = |path| request(&gateway, &host, Method::GET, path);
    for write in [
        get("/a").body("text"),
        get("/a?_method=post"),
        get("/a?x=1;%24httpMethod=PUT"),
    ] {
        let sending = tokio::spawn(send(write));
        gateway
            .answer("RejectCard", &gateway.held_step().await)
            .await;
        assert_eq!(sending.await.unwrap().1, "approval_rejected");
    }
    assert_eq!(send(get("/a?_method=DELETE")).await.1, "egress_not_listed");
    assert!(host.received().is_empty());

    let read = get("/a").header("x-http-method-override", "PUT");
    send(
        read.header("connection", "upgrade")
            .header("upgrade", "websocket"),
    )
    .await;
    let sent = format!("{:?}", host.received().remove(0));
    assert!(
        !sent.contains("override") && !sent.contains("upgrade"),
        "{sent}"
    );
}

#[tokio::test]
async fn a_yes_does_not_outlast_the_binding() {
    let (gateway, host) = brokering(json!({}), created).await;
    gateway.taint().await;
    let sending = tokio::spawn(send(request(&gateway, &host, Method::POST, "/comments")));
    let held = gateway.held_step().await;
    gateway
        .world
        .admin
        .ok(
            "SetSecretDisabled",
            json!({"secret_id": gateway.secret, "disabled": true}),
        )
        .await;
    gateway.answer("AcceptCard", &held).await;
    assert_eq!(sending.await.unwrap().1, "secret_disabled");
    assert_eq!(gateway.steps().await[0]["state"], "STEP_STATE_NOT_DONE");
    assert!(host.received().is_empty());
}

#[tokio::test]
async fn a_write_that_holds_an_issued_secret_is_denied() {
    let (gateway, host) = brokering(json!({}), created).await;
    let post = |path: &str| request(&gateway, &host, Method::POST, path);
    let unicode: String = ISSUED
        .bytes()
        .map(|byte| format!("\\u{byte:04x}"))
        .collect();
    let percent: String = ISSUED.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let writes = [
        post("/a").body(ISSUED),
        post("/a").json(&json!({ISSUED: 1})),
        post("/a").body(format!(r#"{{"text": "{unicode}"}}"#)),
        post("/a").body(format!("{}{ISSUED}", "x".repeat(1 << 20))),
        post(&format!("/a?text={percent}")),
        post(&format!("/{percent}")),
        post("/a").header("idempotency-key", ISSUED),
        post("/a")
            .header("content-encoding", "br")
            .body("unreadable"),
        gzipped(post("/a"), ISSUED.as_bytes()),
    ];
    for (number, write) in writes.into_iter().enumerate() {
        assert_eq!(send(write).await.1, "secret_in_arguments", "write {number}");
    }
    assert!(host.received().is_empty());
}

#[tokio::test]
async fn only_the_gateway_finishes_a_write() {
    let (gateway, host) = brokering(json!({}), |_| Answer {
        hang: true,
        ..Answer::plain(200, "…")
    })
    .await;
    let _open = request(&gateway, &host, Method::POST, "/comments")
        .send()
        .await
        .unwrap();
    let step_id = gateway.last_step().await;
    let finish = |state| json!({"step_id": step_id, "state": state});
    assert_eq!(
        gateway
            .run
            .fails("FinishStep", finish("STEP_STATE_FAILED"))
            .await,
        Reason::ServiceCredentialRequired
    );
    assert_eq!(
        gateway
            .run
            .fails("FinishStep", finish("STEP_STATE_NOT_DONE"))
            .await,
        Reason::InvalidArgument
    );
    let own = gateway
        .run
        .ok("BeginStep", json!({"step": {"tool": "brokered_write"}}))
        .await;
    assert_eq!(own["ruling"]["reason"], "tool_not_declared");
}

/// Makes each write, given as `METHOD PATH` and perhaps an `Idempotency-Key`, and gives those that reached the host.
async fn reaching(
    gateway: &Gateway,
    host: &Provider,
    writes: &[&'static str],
) -> Vec<&'static str> {
    let mut reached = Vec::new();
    for write in writes {
        let words: Vec<_> = write.split(' ').collect();
        let mut request = request(gateway, host, words[0].parse().unwrap(), words[1]);
        if let Some(key) = words.get(2) {
            request = request.header("idempotency-key", *key);
        }
        let before = host.received().len();
        send(request).await;
        if host.received().len() > before {
            reached.push(*write);
        }
    }
    reached
}

#[tokio::test]
async fn a_write_is_sent_again_after_one_that_may_have_undone_it() {
    let host = Provider::start(|request| match request.path.as_str() {
        "/broken" => Answer::plain(500, "oops"),
        "/refused" => Answer::plain(403, "no"),
        _ => Answer::plain(200, "fine"),
    });
    let methods = ["POST", "PUT", "PATCH", "DELETE"];
    let route = json!({"host": host.host, "methods": methods, "paths": ["/"], "plaintext": true});
    let gateway = Gateway::start(&[route], json!({}), Default::default()).await;
    let all_sent: [&[_]; 3] = [
        &[
            "PUT /label",
            "PUT /label",
            "DELETE /label",
            "DELETE /label",
            "PUT /label",
        ],
        &[
            "PATCH /close",
            "PATCH /reopen",
            "PATCH /close",
            "PATCH /reopen",
        ],
        &["POST /star", "DELETE /star", "POST /star"],
    ];
    for writes in all_sent {
        assert_eq!(reaching(&gateway, &host, writes).await, writes);
    }
    let last_not_sent: [&[_]; 6] = [
        &["POST /a", "POST /a"],
        &[
            "POST /b",
            "POST /refused",
            "POST /git-upload-pack",
            "POST /b",
        ],
        &["POST /broken", "POST /c", "POST /broken"],
        &["POST /d key", "POST /e", "POST /d key"],
        &["PUT /f key", "DELETE /f", "PUT /f key"],
        &["PUT /g?_method=POST", "PUT /g?_method=POST"],
    ];
    for writes in last_not_sent {
        assert_eq!(
            reaching(&gateway, &host, writes).await,
            writes[..writes.len() - 1]
        );
    }
}

#[tokio::test]
async fn a_later_run_replays_the_writes_of_its_own_binding_only() {
    let host = Provider::start(created);
    let route = json!({"host": host.host, "methods": ["POST"], "paths": ["/"], "plaintext": true});
    let world = crate::rig::World::new().await;
    let secret = world.secret("key", KEY).await;
    let first = world.agent("first").await;
    let second = world.agent("second").await;
    world
        .bind("first", &secret, &first, json!({"route": route}))
        .await;
    world
        .bind("second", &secret, &second, json!({"route": route}))
        .await;
    let issue = world.issue(json!({})).await;

    for (agent, sent_so_far) in [(&first, 3), (&first, 3), (&second, 6)] {
        world
            .admin
            .ok("AssignIssue", json!({"issue_id": issue, "agent_id": agent}))
            .await;
        let run = world.run(agent, &issue).await;
        let (_proxy, address) = Gateway::serve(&world, &run, Default::default()).await;
        for path in ["close", "reopen", "close"] {
            let url = format!("http://{address}/{}/{path}", host.host);
            assert_eq!(send(client().build().unwrap().post(url)).await.0, 201);
        }
        assert_eq!(host.received().len(), sent_so_far);
        world.exit(&run, 0).await;
    }
}

#[tokio::test]
async fn a_gzipped_body_is_shown_and_sent_as_plain_and_a_put_is_asked_about_each_time() {
    let (gateway, host) = brokering(json!({}), created).await;
    gateway.taint().await;
    let wants = "0032want 0123456789012345678901234567890123456789\n".repeat(50);
    for (method, path) in [
        (Method::POST, "/app.git/git-upload-pack"),
        (Method::PUT, "/a"),
        (Method::PUT, "/a"),
    ] {
        let sending = tokio::spawn(send(gzipped(
            request(&gateway, &host, method, path),
            wants.as_bytes(),
        )));
        let held = gateway.held_step().await;
        assert_eq!(gateway.shown(&held).await["body"], wants);
        gateway.answer("AcceptCard", &held).await;
        assert_eq!(sending.await.unwrap().0, 201);
        let sent = host.received().pop().unwrap();
        assert_eq!(sent.body, wants);
        assert!(!sent.headers.contains_key("content-encoding"));
    }
    assert_eq!(host.received().len(), 3);
}

#[tokio::test]
async fn a_gzip_bomb_and_a_broken_gzip_are_refused() {
    let (gateway, host) = brokering(json!({}), created).await;
    let post = |body| {
        request(&gateway, &host, Method::POST, "/a")
            .header("content-encoding", "GZIP")
            .body(body)
    };
    let gibibyte = gzip(&vec![0; 1 << 20]).repeat(1_024);
    assert_eq!(send(post(gibibyte)).await.1, "limit_exceeded");
    assert_eq!(
        send(post(gzip(b"cut short")[..15].to_vec())).await.1,
        "invalid_argument"
    );
    assert!(host.received().is_empty());
    assert_eq!(send(post(gzip(b"fine"))).await.0, 201);
}
