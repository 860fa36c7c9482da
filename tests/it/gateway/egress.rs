//! Requests that are not model calls reach only listed hosts, and only to read.

use paddock_gateway::Settings;
use reqwest::{Certificate, Proxy};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Gateway, KEY, client, refusal, send};
use crate::rig::{Answer, Provider};

/// Settings that list one path of `provider` for egress.
pub fn listing(provider: &Provider, path: &str) -> Settings {
    Settings {
        egress: vec![format!("{}{path}", provider.url())],
        ..Settings::default()
    }
}

/// Sends a request that no client library would send as it is, and returns its status code.
async fn send_raw(gateway: &Gateway, line: &str, host: &str) -> String {
    let mut socket = TcpStream::connect(&gateway.address).await.unwrap();
    let request = format!("{line} HTTP/1.1\r\nhost: {host}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut status_line = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut status_line).await.unwrap();
    String::from_utf8_lossy(&status_line["HTTP/1.1 ".len()..]).into()
}

/// A client that has the gateway as its HTTP proxy, trusts its authority and follows redirects.
fn proxied_client(gateway: &Gateway) -> reqwest::Client {
    let proxy = Proxy::all(format!("http://{}", gateway.address)).unwrap();
    let authority = gateway.proxy.certificate().unwrap();
    client()
        .proxy(proxy)
        .tls_certs_only([Certificate::from_pem(authority.as_bytes()).unwrap()])
        .redirect(Default::default())
        .build()
        .unwrap()
}

#[tokio::test]
async fn only_a_listed_host_is_reached_and_only_to_read() {
    let other = Provider::start(|_| Answer::plain(200, "other"));
    let elsewhere = other.url();
    let mirror = Provider::start(move |request| match request.path.as_str() {
        "/packages/moved" => Answer::plain(302, "").header("location", &elsewhere),
        _ => Answer::plain(200, "package"),
    });
    let gateway = Gateway::start(&[], json!({}), listing(&mirror, "/packages")).await;
    let listed = &mirror.host;
    let unlisted = &other.host;
    for line in [
        format!("GET /{unlisted}/packages"),
        format!("GET http://{unlisted}/packages"),
        format!("CONNECT {unlisted}"),
        format!("GET http://{listed}@{unlisted}/packages"),
        format!("GET /{listed}/private"),
        format!("GET /{listed}/packages/../private"),
        format!("GET /{listed}/packages/%2e%2e/private"),
        format!("PUT /{listed}/packages/a"),
        format!("POST http://{listed}/packages/a"),
        "GET /packages".into(),
    ] {
        assert_eq!(send_raw(&gateway, &line, listed).await, "403", "{line}");
    }
    assert!(mirror.received().is_empty());

    let client = proxied_client(&gateway);
    for scheme in ["http", "https"] {
        let request = client
            .get(format!("{scheme}://{listed}/packages/a"))
            .header("host", unlisted)
            .header("authorization", "attackers")
            .header("x-http-method-override", "PUT")
            .body("attackers");
        assert_eq!(send(request).await.body, "package");
        let moved = client.get(format!("{scheme}://{listed}/packages/moved"));
        assert_eq!(send(moved).await.refusal, "egress_not_listed");
    }
    let sent = format!("{:?}", mirror.received());
    for word in ["attackers", "override", unlisted] {
        assert!(!sent.contains(word), "{sent}");
    }
    assert!(other.received().is_empty());
}

#[tokio::test]
async fn a_listed_host_still_needs_the_boundarys_grant() {
    let mirror = Provider::start(|_| Answer::plain(200, "package"));
    let gateway = Gateway::start(&[], json!({}), Settings::default()).await;
    let (_, ungranted) = gateway.fixture.review().await;
    let (_proxy, address) =
        Gateway::serve(&gateway.fixture, &ungranted, listing(&mirror, "")).await;
    let url = format!("http://{address}/{}/a", mirror.host);
    let reply = send(client().build().unwrap().get(url)).await;
    assert_eq!(reply.refusal, "tool_class_not_allowed");
    assert!(mirror.received().is_empty());
}

#[tokio::test]
async fn a_brokered_credential_goes_only_where_its_binding_says_and_never_comes_back() {
    let echo = Provider::start(|request| {
        let credential = request.headers["authorization"].to_str().unwrap();
        Answer::plain(200, format!("{credential} {}", request.body))
    });
    let route = json!({
        "host": echo.host,
        "methods": ["POST"],
        "paths": ["/repos/ours"],
        "plaintext": true,
    });
    let gateway = Gateway::start(&[route], json!({}), Settings::default()).await;
    let echoed = gateway.post(&echo, "/repos/ours/statuses", json!(1)).await;
    assert_eq!(echoed.text().await.unwrap(), "Bearer *** 1");
    let elsewhere = gateway.post(&echo, "/repos/theirs", json!(1)).await;
    assert_eq!(refusal(&elsewhere), "egress_not_listed");

    let sent = echo.received();
    assert_eq!(sent.len(), 1);
    assert_eq!(sent[0].headers["authorization"], format!("Bearer {KEY}"));
}
