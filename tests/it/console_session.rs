//! The console's cookie is of no use to whoever else is sent it.
//!
//! `tests/run console` shows what a real browser sends.

use paddock_trust::Reason;
use reqwest::Method;
use serde_json::json;

use crate::rig::{Browser, Fixture, Text, Topology};

#[tokio::test]
async fn the_cookie_is_no_credential_at_the_api_or_at_the_console() {
    let fixture = Fixture::with_topology(Topology {
        embedded: true,
        ..Topology::default()
    })
    .await;
    let url = &fixture.processes[0].console;
    let browser = Browser::sign_in(url, &fixture.admin).await;
    let page = browser.page("/runs").await;
    assert!(page.contains(&format!(r#"href="{}/issues""#, browser.path)));
    assert!(!page.contains(r#"href="/issues""#));
    assert!(browser.path.len() > 20);
    let cookie_path = format!("Path={};", browser.path);
    assert!(browser.set_cookie.contains(&cookie_path));

    let (name, value) = browser.cookie.split_once('=').unwrap();
    let as_bearer = fixture.bare.as_caller(value);
    let reason = as_bearer.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialInvalid);
    let reason = fixture.bare.fails("SignIn", json!({"code": value})).await;
    assert_eq!(reason, Reason::SignInRefused);

    let issue = fixture.issue(json!({})).await;
    let card = Fixture::card(&fixture.admin, &issue, json!({"allow_creator": true})).await;
    let answer = [
        ("do", "yes".to_owned()),
        ("digest", card["target_digest"].text()),
    ];
    let card_page = format!("/cards/{}", card["id"].text());
    let viewer = fixture.person("viewer", "ROLE_VIEWER").await;
    let another = Browser::sign_in(url, &viewer).await;
    let replays = [
        ("", browser.cookie.clone()),
        (another.path.as_str(), browser.cookie.clone()),
        (browser.path.as_str(), String::new()),
        ("", format!("{name}={}", fixture.token("admin"))),
    ];
    for (path, cookie) in replays {
        let replay = Browser {
            path: path.into(),
            cookie,
            url: url.clone(),
            set_cookie: String::new(),
            http: browser.http.clone(),
        };
        let read = replay.get("/runs").await;
        assert_eq!(
            read.headers()["location"],
            format!("{path}/sign-in?next=%2Fruns")
        );
        assert_eq!(replay.get("/events").await.status(), 403);
        for page in ["/terminal", &card_page] {
            let request = replay.request(Method::POST, page).form(&answer);
            assert_eq!(request.send().await.unwrap().status(), 403, "{page}");
        }
    }
    let request = browser.request(Method::POST, &card_page).form(&answer);
    let answered = request.send().await.unwrap();
    let location = answered.headers()["location"].to_str().unwrap();
    assert!(location.starts_with(&format!("{}/?done=", browser.path)));
}
