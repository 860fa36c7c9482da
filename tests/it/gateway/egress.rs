//! Everything else that leaves through the gateway.

use paddock_gateway::Settings;
use reqwest::{Certificate, Proxy};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Gateway, KEY, client, refusal};
use crate::rig::{Answer, Provider};

fn listing(provider: &Provider, path: &str) -> Settings {
    Settings {
        egress: vec![format!("{}{path}", provider.url())],
        ..Settings::default()
    }
}

/// The status line of a request that no client library would send as it is.
async fn raw(gateway: &Gateway, line: &str, host: &str) -> String {
    let mut socket = TcpStream::connect(&gateway.address).await.unwrap();
    let mut status = [0; 12];
    socket
        .write_all(format!("{line} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    socket.read_exact(&mut status).await.unwrap();
    String::from_utf8_lossy(&status[9..]).into()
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
        assert_eq!(raw(&gateway, &line, listed).await, "403", "{line}");
    }
    assert!(mirror.received().is_empty());

    let through = client().proxy(Proxy::all(format!("http://{}", gateway.address)).unwrap());
    let through = through
        .tls_certs_only([
            Certificate::from_pem(gateway.proxy.certificate().unwrap().as_bytes()).unwrap(),
        ]);
    let through = through.redirect(Default::default()).build().unwrap();
    for scheme in ["http", "https"] {
        let request = through
            .get(format!("{scheme}://{listed}/packages/a"))
            .header("host", unlisted);
        let request = request
            .header("authorization", "attackers")
            .header("x-http-method-override", "PUT")
            .body("attackers");
        assert_eq!(
            request.send().await.unwrap().text().await.unwrap(),
            "package"
        );
        let moved = through
            .get(format!("{scheme}://{listed}/packages/moved"))
            .send()
            .await
            .unwrap();
        assert_eq!(refusal(&moved), "egress_not_listed");
    }
    let sent = format!("{:?}", mirror.received());
    assert!(
        !["attackers", "override", unlisted]
            .iter()
            .any(|word| sent.contains(word)),
        "{sent}"
    );
    assert!(other.received().is_empty());
}

#[tokio::test]
async fn a_listed_host_still_needs_the_boundarys_grant() {
    let mirror = Provider::start(|_| Answer::plain(200, "package"));
    let gateway = Gateway::start(&[], json!({}), Settings::default()).await;
    let (_, ungranted) = gateway.world.review().await;
    let (_proxy, address) = Gateway::serve(&gateway.world, &ungranted, listing(&mirror, "")).await;
    let answer = client()
        .build()
        .unwrap()
        .get(format!("http://{address}/{}/a", mirror.host))
        .send()
        .await
        .unwrap();
    assert_eq!(
        (refusal(&answer), mirror.received().len()),
        ("tool_class_not_allowed", 0)
    );
}

#[tokio::test]
async fn a_brokered_credential_goes_only_where_its_binding_says_and_never_comes_back() {
    let echo = Provider::start(|request| {
        Answer::plain(
            200,
            format!(
                "{} {}",
                request.headers["authorization"].to_str().unwrap(),
                request.body
            ),
        )
    });
    let route = json!({"host": echo.host, "methods": ["POST"], "paths": ["/repos/ours"], "plaintext": true});
    let gateway = Gateway::start(&[route], json!({}), Settings::default()).await;
    assert_eq!(
        gateway
            .post(&echo, ("/repos/ours/statuses", json!(1)))
            .await
            .text()
            .await
            .unwrap(),
        "Bearer *** 1"
    );
    assert_eq!(
        refusal(&gateway.post(&echo, ("/repos/theirs", json!(1))).await),
        "egress_not_listed"
    );
    let sent = echo.received();
    assert_eq!(
        (
            sent.len(),
            sent[0].headers["authorization"].to_str().unwrap()
        ),
        (1, &*format!("Bearer {KEY}"))
    );
}
