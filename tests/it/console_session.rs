//! The console's cookie is of no use to whoever else is sent it. `tests/run console` shows what a real browser sends.

use paddock_trust::Reason;
use serde_json::json;

use crate::rig::{Browser, Shape, Text, World};

#[tokio::test]
async fn the_cookie_is_no_credential_at_the_api_or_at_the_console() {
    let world = World::shaped(Shape {
        embedded: true,
        ..Shape::default()
    })
    .await;
    let url = &world.processes[0].console;
    let browser = Browser::sign_in(url, &world.admin).await;
    let page = browser.page("/runs").await;
    assert!(
        page.contains(&format!(r#"href="{}/issues""#, browser.path))
            && !page.contains(r#"href="/issues""#)
    );
    assert!(
        browser.path.len() > 20
            && browser
                .set_cookie
                .contains(&format!("Path={};", browser.path))
    );

    let (name, value) = browser.cookie.split_once('=').unwrap();
    assert_eq!(
        world
            .bare
            .as_caller(value)
            .fails("GetCaller", json!({}))
            .await,
        Reason::CredentialInvalid
    );
    assert_eq!(
        world.bare.fails("SignIn", json!({"code": value})).await,
        Reason::SignInRefused
    );

    let card = World::card(
        &world.admin,
        &world.issue(json!({})).await,
        json!({"allow_creator": true}),
    )
    .await;
    let answer = [
        ("do", "yes".to_owned()),
        ("digest", card["target_digest"].text()),
    ];
    let card_page = format!("/cards/{}", card["id"].text());
    let another = Browser::sign_in(url, &world.person("viewer", "ROLE_VIEWER").await).await;
    let replays = [
        ("", browser.cookie.clone()),
        (another.path.as_str(), browser.cookie.clone()),
        (browser.path.as_str(), String::new()),
        ("", format!("{name}={}", world.token("admin"))),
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
            let sent = replay
                .request(reqwest::Method::POST, page)
                .form(&answer)
                .send()
                .await
                .unwrap();
            assert_eq!(sent.status(), 403, "{page}");
        }
    }
    let answered = browser
        .request(reqwest::Method::POST, &card_page)
        .form(&answer)
        .send()
        .await
        .unwrap();
    assert!(
        answered.headers()["location"]
            .to_str()
            .unwrap()
            .starts_with(&format!("{}/?done=", browser.path))
    );
}
