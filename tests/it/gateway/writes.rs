//! A brokered write is a step with an outside effect.

use std::{
    io::Write,
    sync::atomic::{AtomicBool, Ordering},
};

use flate2::{Compression, write::GzEncoder};
use paddock_trust::Reason;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Gateway, ISSUED, KEY, client, json_escaped, send};
use crate::rig::{Answer, Fixture, Provider, Received, Text};

/// A gateway with a brokered route to every path of a mock host.
struct BrokerSetup {
    gateway: Gateway,
    host: Provider,
}

impl BrokerSetup {
    /// `run` has more fields for the run.
    async fn new(run: Value, answer: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        Self::with_methods(&["GET", "POST", "PUT"], run, Provider::start(answer)).await
    }

    async fn with_methods(methods: &[&str], run: Value, host: Provider) -> Self {
        let route =
            json!({"host": host.host, "methods": methods, "paths": ["/"], "plaintext": true});
        let gateway = Gateway::start(&[route], run, Default::default()).await;
        Self { gateway, host }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = self.gateway.url(&self.host, path);
        client().build().unwrap().request(method, url)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Makes each write, and returns those that reached the host. A write is `METHOD PATH`, and
    /// perhaps an `Idempotency-Key`.
    async fn send_each(&self, writes: &[&'static str]) -> Vec<&'static str> {
        let mut reached = Vec::new();
        for write in writes {
            let words: Vec<_> = write.split(' ').collect();
            let mut request = self.request(words[0].parse().unwrap(), words[1]);
            if let Some(key) = words.get(2) {
                request = request.header("idempotency-key", *key);
            }
            let before = self.host.received().len();
            send(request).await;
            if self.host.received().len() > before {
                reached.push(*write);
            }
        }
        reached
    }
}

/// Answers that something was created, and echoes the brokered key.
fn created(_: &Received) -> Answer {
    Answer::plain(201, format!("made with {KEY}")).header("location", "/comments/1")
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn gzipped(request: RequestBuilder, plain: &[u8]) -> RequestBuilder {
    request.header("content-encoding", "gzip").body(gzip(plain))
}

#[tokio::test]
async fn a_write_is_a_step_that_is_budgeted_and_sent_once() {
    let setup = BrokerSetup::new(json!({"limits": {"steps": 2}}), created).await;
    let BrokerSetup { gateway, host } = &setup;
    let reply = send(setup.post("/comments").body("one")).await;
    assert_eq!(reply.status, 201);
    assert_eq!(reply.refusal, "");
    assert_eq!(reply.body, "made with ***");
    let first = gateway.steps().await.remove(0);
    assert_eq!(first["tool"]["text"], "brokered_write");
    assert_eq!(first["state"], "STEP_STATE_SUCCEEDED");

    let same = setup.post("/comments").body("one");
    let same = same.header("user-agent", "another program");
    let replay = same.send().await.unwrap();
    assert_eq!(replay.status(), 201);
    assert_eq!(replay.headers()["location"], "/comments/1");
    assert_eq!(replay.headers()["paddock-replay-of"], first["id"].text());
    assert_eq!(replay.text().await.unwrap(), "made with ***");
    assert_eq!(host.received().len(), 1);

    let with_new_key = setup.post("/comments").header("idempotency-key", "again");
    assert_eq!(send(with_new_key.body("one")).await.status, 201);
    let third_step = setup.post("/comments").body("two");
    assert_eq!(send(third_step).await.refusal, "budget_exhausted");
    assert_eq!(send(setup.get("/comments")).await.status, 201);
    assert_eq!(host.received().len(), 3);
}

#[tokio::test]
async fn a_write_is_sent_again_only_if_it_is_known_to_have_changed_nothing() {
    let is_busy = AtomicBool::new(true);
    let setup = BrokerSetup::new(json!({}), move |request| match request.path.as_str() {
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
    for (path, body, times_sent, second_refusal) in cases {
        let before = setup.host.received().len();
        send(setup.post(path).body(body)).await;
        let second = send(setup.post(path).body(body)).await;
        let sent = setup.host.received().len() - before;
        assert_eq!(sent, times_sent, "{path} {body}");
        assert_eq!(second.refusal, second_refusal, "{path} {body}");
    }
}

/// The headers of `sent` as JSON, without those that the gateway adds itself.
fn agents_headers(sent: &Received) -> Value {
    let mut headers = json!({});
    for (name, value) in &sent.headers {
        if !["authorization", "content-length", "host"].contains(&name.as_str()) {
            headers[name.as_str()] = value.to_str().unwrap().into();
        }
    }
    headers
}

#[tokio::test]
async fn a_tainted_runs_write_waits_for_a_person_who_sees_all_that_is_sent() {
    let setup = BrokerSetup::new(json!({}), created).await;
    let BrokerSetup { gateway, host } = &setup;
    gateway.taint().await;
    let write = setup
        .post("/comments?to=all")
        .header("idempotency-key", "k")
        .header("x-other", "dropped")
        .body("an outsider's \"words\"");
    let sending = tokio::spawn(send(write));
    let held = gateway.held_step().await;
    let shown = gateway.shown(&held).await;
    assert!(host.received().is_empty());
    gateway.answer("AcceptCard", &held).await;
    assert_eq!(sending.await.unwrap().status, 201);

    let sent = host.received().remove(0);
    let expected = json!({
        "method": sent.method,
        "url": format!("{}{}", host.url(), sent.path),
        "headers": agents_headers(&sent),
        "body": sent.body,
    });
    assert_eq!(shown, expected);
    assert_eq!(sent.body, "an outsider's \"words\"");

    for (path, too_large_to_show) in [
        ("/large", "x".repeat(300_000)),
        ("/escapes", "\u{1}".repeat(100_000)),
    ] {
        let write = setup.request(Method::PUT, path).body(too_large_to_show);
        assert_eq!(send(write).await.refusal, "limit_exceeded");
    }
    assert_eq!(host.received().len(), 1);
}

#[tokio::test]
async fn a_write_cannot_pass_for_a_read() {
    let setup = BrokerSetup::new(json!({}), created).await;
    let BrokerSetup { gateway, host } = &setup;
    gateway.taint().await;
    for write in [
        setup.get("/a").body("text"),
        setup.get("/a?_method=post"),
        setup.get("/a?x=1;%24httpMethod=PUT"),
    ] {
        let sending = tokio::spawn(send(write));
        let held = gateway.held_step().await;
        gateway.answer("RejectCard", &held).await;
        assert_eq!(sending.await.unwrap().refusal, "approval_rejected");
    }
    let unlisted_method = setup.get("/a?_method=DELETE");
    assert_eq!(send(unlisted_method).await.refusal, "egress_not_listed");
    assert!(host.received().is_empty());

    let read = setup
        .get("/a")
        .header("x-http-method-override", "PUT")
        .header("connection", "upgrade")
        .header("upgrade", "websocket");
    send(read).await;
    let sent = format!("{:?}", host.received().remove(0));
    assert!(!sent.contains("override"), "{sent}");
    assert!(!sent.contains("upgrade"), "{sent}");
}

#[tokio::test]
async fn an_approval_does_not_outlast_the_binding() {
    let setup = BrokerSetup::new(json!({}), created).await;
    let BrokerSetup { gateway, host } = &setup;
    gateway.taint().await;
    let sending = tokio::spawn(send(setup.post("/comments")));
    let held = gateway.held_step().await;
    let disable = json!({"secret_id": gateway.secret, "disabled": true});
    gateway.fixture.admin.ok("SetSecretDisabled", disable).await;
    gateway.answer("AcceptCard", &held).await;
    assert_eq!(sending.await.unwrap().refusal, "secret_disabled");
    assert_eq!(gateway.steps().await[0]["state"], "STEP_STATE_NOT_DONE");
    assert!(host.received().is_empty());
}

#[tokio::test]
async fn a_write_that_holds_an_issued_secret_is_denied() {
    let setup = BrokerSetup::new(json!({}), created).await;
    let escaped = format!(r#"{{"text": "{}"}}"#, json_escaped(ISSUED));
    let padded = format!("{}{ISSUED}", "x".repeat(1 << 20));
    let percent: String = ISSUED.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let writes = [
        setup.post("/a").body(ISSUED),
        setup.post("/a").json(&json!({ISSUED: 1})),
        setup.post("/a").body(escaped),
        setup.post("/a").body(padded),
        setup.post(&format!("/a?text={percent}")),
        setup.post(&format!("/{percent}")),
        setup.post("/a").header("idempotency-key", ISSUED),
        setup
            .post("/a")
            .header("content-encoding", "br")
            .body("unreadable"),
        gzipped(setup.post("/a"), ISSUED.as_bytes()),
    ];
    for (number, write) in writes.into_iter().enumerate() {
        let reply = send(write).await;
        assert_eq!(reply.refusal, "secret_in_arguments", "write {number}");
    }
    assert!(setup.host.received().is_empty());
}

#[tokio::test]
async fn only_the_gateway_finishes_a_write() {
    let setup = BrokerSetup::new(json!({}), |_| Answer {
        hang: true,
        ..Answer::plain(200, "…")
    })
    .await;
    let run = &setup.gateway.run;
    let _open = setup.post("/comments").send().await.unwrap();
    let step_id = setup.gateway.last_step_id().await;
    for (state, reason) in [
        ("STEP_STATE_FAILED", Reason::ServiceCredentialRequired),
        ("STEP_STATE_NOT_DONE", Reason::InvalidArgument),
    ] {
        let request = json!({"step_id": step_id, "state": state});
        assert_eq!(run.fails("FinishStep", request).await, reason);
    }
    let request = json!({"step": {"tool": "brokered_write"}});
    let own = run.ok("BeginStep", request).await;
    assert_eq!(own["ruling"]["reason"], "tool_not_declared");
}

#[tokio::test]
async fn a_write_is_sent_again_after_one_that_may_have_undone_it() {
    let host = Provider::start(|request| match request.path.as_str() {
        "/broken" => Answer::plain(500, "oops"),
        "/refused" => Answer::plain(403, "no"),
        _ => Answer::plain(200, "fine"),
    });
    let methods = ["POST", "PUT", "PATCH", "DELETE"];
    let setup = BrokerSetup::with_methods(&methods, json!({}), host).await;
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
        assert_eq!(setup.send_each(writes).await, writes);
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
        let (_, all_but_last) = writes.split_last().unwrap();
        assert_eq!(setup.send_each(writes).await, all_but_last);
    }
}

#[tokio::test]
async fn a_later_run_replays_the_writes_of_its_own_binding_only() {
    let host = Provider::start(created);
    let route = json!({"host": host.host, "methods": ["POST"], "paths": ["/"], "plaintext": true});
    let fixture = Fixture::new().await;
    let secret = fixture.secret("key", KEY).await;
    let first = fixture.agent("first").await;
    let second = fixture.agent("second").await;
    let fields = json!({"route": route});
    fixture.bind("first", &secret, &first, fields).await;
    let fields = json!({"route": route});
    fixture.bind("second", &secret, &second, fields).await;
    let issue = fixture.issue(json!({})).await;

    for (agent, sent_so_far) in [(&first, 3), (&first, 3), (&second, 6)] {
        let request = json!({"issue_id": issue, "agent_id": agent});
        fixture.admin.ok("AssignIssue", request).await;
        let run = fixture.run(agent, &issue).await;
        let (_proxy, address) = Gateway::serve(&fixture, &run, Default::default()).await;
        for path in ["close", "reopen", "close"] {
            let url = format!("http://{address}/{}/{path}", host.host);
            let reply = send(client().build().unwrap().post(url)).await;
            assert_eq!(reply.status, 201);
        }
        assert_eq!(host.received().len(), sent_so_far);
        fixture.exit(&run, 0).await;
    }
}

#[tokio::test]
async fn a_gzipped_body_is_shown_and_sent_as_plain_and_a_put_is_asked_about_each_time() {
    let setup = BrokerSetup::new(json!({}), created).await;
    let BrokerSetup { gateway, host } = &setup;
    gateway.taint().await;
    let wants = "0032want 0123456789012345678901234567890123456789\n".repeat(50);
    for (method, path) in [
        (Method::POST, "/app.git/git-upload-pack"),
        (Method::PUT, "/a"),
        (Method::PUT, "/a"),
    ] {
        let write = gzipped(setup.request(method, path), wants.as_bytes());
        let sending = tokio::spawn(send(write));
        let held = gateway.held_step().await;
        assert_eq!(gateway.shown(&held).await["body"], wants);
        gateway.answer("AcceptCard", &held).await;
        assert_eq!(sending.await.unwrap().status, 201);
        let sent = host.received().pop().unwrap();
        assert_eq!(sent.body, wants);
        assert!(!sent.headers.contains_key("content-encoding"));
    }
    assert_eq!(host.received().len(), 3);
}

#[tokio::test]
async fn a_gzip_bomb_and_a_broken_gzip_are_refused() {
    let setup = BrokerSetup::new(json!({}), created).await;
    let gibibyte = gzip(&vec![0; 1 << 20]).repeat(1_024);
    let cut_short = gzip(b"cut short")[..15].to_vec();
    for (body, reason) in [
        (gibibyte, "limit_exceeded"),
        (cut_short, "invalid_argument"),
    ] {
        let write = setup.post("/a").header("content-encoding", "GZIP");
        assert_eq!(send(write.body(body)).await.refusal, reason);
    }
    assert!(setup.host.received().is_empty());

    let write = setup.post("/a").header("content-encoding", "GZIP");
    assert_eq!(send(write.body(gzip(b"fine"))).await.status, 201);
}
