//! What the gateway copied at launch is checked again at every request.

use paddock_api::policy::Launch;
use paddock_gateway::Settings;
use serde_json::json;

use super::{Gateway, client, refusal};
use crate::rig::{Answer, Provider, World};

#[tokio::test]
async fn narrowing_an_agents_egress_binds_its_live_run_and_widening_does_not_reach_it() {
    let [removed, narrowed, added, operators] = [(); 4].map(|()| {
        Provider::start(|request| Answer {
            hang: request.path == "/stream",
            ..Answer::plain(200, "package")
        })
    });
    let world = World::new().await;
    let egress = vec![removed.url(), narrowed.url(), operators.url()];
    let agent = world
        .declare("agents", json!({"name": "helper", "egress": egress}))
        .await;
    let run = world.run(&agent, &world.issue(json!({})).await).await;
    let settings = Settings {
        egress: vec![operators.url()],
        ..Settings::default()
    };
    let (_proxy, address) = Gateway::serve_launch(
        &world,
        &run,
        &Launch {
            egress,
            ..Launch::default()
        },
        settings,
    )
    .await;

    // One client, so its connections are kept alive.
    let client = client().build().unwrap();
    let get = async |host: &Provider, path: &str| {
        client
            .get(format!("http://{address}/{}{path}", host.host))
            .send()
            .await
            .unwrap()
    };
    let stream = get(&removed, "/stream").await;
    assert_eq!(get(&removed, "/a").await.text().await.unwrap(), "package");

    let egress = [format!("{}/kept", narrowed.url()), added.url()];
    world
        .declare("agents", json!({"name": "helper", "egress": egress}))
        .await;
    for (host, path) in [(&removed, "/a"), (&narrowed, "/other"), (&added, "/a")] {
        assert_eq!(
            refusal(&get(host, path).await),
            "egress_not_listed",
            "{path}"
        );
    }
    for (host, path) in [(&narrowed, "/kept/a"), (&operators, "/a")] {
        assert_eq!(get(host, path).await.text().await.unwrap(), "package");
    }
    assert!(stream.text().await.is_err());
    assert_eq!(
        [&removed, &narrowed, &added].map(|host| host.received().len()),
        [2, 1, 0]
    );
}

#[tokio::test]
async fn a_route_that_is_now_screened_or_encrypted_is_no_longer_used_as_it_was() {
    let host = Provider::start(|_| Answer::plain(200, "fine"));
    let route = json!({"host": host.host, "methods": ["GET"], "paths": ["/"], "plaintext": true});
    let gateway = Gateway::start(std::slice::from_ref(&route), json!({}), Default::default()).await;
    let agent = gateway.run.claimed["run"]["agent_id"].as_str().unwrap();
    let get = async || {
        client()
            .build()
            .unwrap()
            .get(gateway.url(&host, "/files"))
            .send()
            .await
            .unwrap()
    };
    assert_eq!(get().await.status(), 200);
    for (field, value) in [
        ("api", json!("MODEL_API_OPENAI")),
        ("plaintext", json!(false)),
        ("header", json!("x-key")),
    ] {
        let edited = crate::gate::with(route.clone(), field, value);
        gateway
            .world
            .bind("b0", &gateway.secret, agent, json!({"route": edited}))
            .await;
        assert_eq!(refusal(&get().await), "secret_binding_missing", "{field}");
    }
    assert_eq!(host.received().len(), 1);
}
