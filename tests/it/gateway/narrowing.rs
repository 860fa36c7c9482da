//! What the gateway copied at launch is checked again at every request.

use paddock_api::policy::Launch;
use paddock_gateway::Settings;
use serde_json::json;

use super::{Gateway, client, refusal};
use crate::rig::{Answer, Fixture, Provider};

/// A host that serves a package at every path, and never ends the one at `/stream`.
fn package_host() -> Provider {
    Provider::start(|request| Answer {
        hang: request.path == "/stream",
        ..Answer::plain(200, "package")
    })
}

/// One client of a gateway, whose connections are kept alive.
struct Downloader {
    client: reqwest::Client,
    gateway_address: String,
}

impl Downloader {
    fn new(gateway_address: &str) -> Self {
        Self {
            client: client().build().unwrap(),
            gateway_address: gateway_address.into(),
        }
    }

    async fn get(&self, host: &Provider, path: &str) -> reqwest::Response {
        let url = format!("http://{}/{}{path}", self.gateway_address, host.host);
        self.client.get(url).send().await.unwrap()
    }
}

#[tokio::test]
async fn narrowing_an_agents_egress_binds_its_live_run_and_widening_does_not_reach_it() {
    let removed = package_host();
    let narrowed = package_host();
    let added = package_host();
    let operators = package_host();
    let fixture = Fixture::new().await;
    let egress = vec![removed.url(), narrowed.url(), operators.url()];
    let config = json!({"name": "helper", "egress": egress});
    let agent = fixture.declare("agents", config).await;
    let run = fixture.run(&agent, &fixture.issue(json!({})).await).await;
    let settings = Settings {
        egress: vec![operators.url()],
        ..Settings::default()
    };
    let launch = Launch {
        egress,
        ..Launch::default()
    };
    let (_proxy, address) = Gateway::serve_launch(&fixture, &run, &launch, settings).await;

    let downloader = Downloader::new(&address);
    let stream = downloader.get(&removed, "/stream").await;
    let response = downloader.get(&removed, "/a").await;
    assert_eq!(response.text().await.unwrap(), "package");

    let egress = [format!("{}/kept", narrowed.url()), added.url()];
    let config = json!({"name": "helper", "egress": egress});
    fixture.declare("agents", config).await;
    for (host, path) in [(&removed, "/a"), (&narrowed, "/other"), (&added, "/a")] {
        let response = downloader.get(host, path).await;
        assert_eq!(refusal(&response), "egress_not_listed", "{path}");
    }
    for (host, path) in [(&narrowed, "/kept/a"), (&operators, "/a")] {
        let response = downloader.get(host, path).await;
        assert_eq!(response.text().await.unwrap(), "package");
    }
    assert!(stream.text().await.is_err());
    assert_eq!(removed.received().len(), 2);
    assert_eq!(narrowed.received().len(), 1);
    assert_eq!(added.received().len(), 0);
}

#[tokio::test]
async fn a_route_that_is_now_screened_or_encrypted_is_no_longer_used_as_it_was() {
    let host = Provider::start(|_| Answer::plain(200, "fine"));
    let route = json!({"host": host.host, "methods": ["GET"], "paths": ["/"], "plaintext": true});
    let gateway = Gateway::start(std::slice::from_ref(&route), json!({}), Default::default()).await;
    let agent = gateway.run.claimed["run"]["agent_id"].as_str().unwrap();
    let response = Downloader::new(&gateway.address).get(&host, "/files").await;
    assert_eq!(response.status(), 200);
    for (field, value) in [
        ("api", json!("MODEL_API_OPENAI")),
        ("plaintext", json!(false)),
        ("header", json!("x-key")),
    ] {
        let edited = crate::gate::with(route.clone(), field, value);
        let fields = json!({"route": edited});
        gateway
            .fixture
            .bind("b0", &gateway.secret, agent, fields)
            .await;
        let response = Downloader::new(&gateway.address).get(&host, "/files").await;
        assert_eq!(refusal(&response), "secret_binding_missing", "{field}");
    }
    assert_eq!(host.received().len(), 1);
}
