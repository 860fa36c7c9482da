//! The proxy of one contained run, in front of the real services.

mod egress;
mod grants;
mod mcp;
mod mcp_by_url;
mod memory;
mod models;
mod narrowing;
mod refusals;
pub mod session;
mod writes;

use std::sync::Arc;

use paddock_api::policy::{Launch, Price, Rates};
use paddock_gateway::{Door, Proxy, Settings};
use paddock_text::Secrets;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::{Provider, Run, Text, World};

pub const KEY: &str = "sk-canary-7c1e0d52b9a4";
pub const ISSUED: &str = "issued/\"canary\" 5e1f";

/// For a script in a sandbox. `http METHOD URL FILE` sends a request for a URL at the gateway, and prints its status.
pub const HTTP: &str = r#"
http() {
  bash -c 'at=${1#http://}; address=${at%%/*}; exec 3<>"/dev/tcp/${address/://}"
    printf "$0 /%s HTTP/1.1\r\nhost: h\r\ncontent-length: %s\r\n\r\n" "${at#*/}" "$(wc -c <"$2")" >&3
    cat "$2" >&3; read -r _ status _ <&3; printf "%s " "$status"' "$@"
}
"#;

pub struct Gateway {
    pub world: World,
    pub run: Run,
    pub proxy: Arc<Proxy>,
    pub address: String,
    pub secret: String,
}

/// For every path of a provider on loopback.
pub fn route(provider: &Provider, api: &str) -> Value {
    json!({"host": provider.host, "methods": ["GET", "POST"], "paths": ["/"], "plaintext": true, "api": api})
}

pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
}

impl Gateway {
    /// `run` has more fields for the run. The model `m` costs 2 for a million tokens in, 1 cached and 10 out.
    pub async fn start(routes: &[Value], run: Value, settings: Settings) -> Self {
        let world = World::new().await;
        let agent = world.agent("reviewer").await;
        let secret = world.secret("key", KEY).await;
        let mut bindings = Vec::new();
        for (i, route) in routes.iter().enumerate() {
            bindings.push(
                world
                    .bind(&format!("b{i}"), &secret, &agent, json!({"route": route}))
                    .await,
            );
        }
        let grants = json!({"allowed_secret_binding_ids": {"items": bindings}, "allowed_tool_classes": {"items": ["egress"]}});
        let issue = world
            .issue(json!({"contain": true, "policy": {"boundary": grants}}))
            .await;
        let run = world.run_with(&agent, &issue, run).await;
        let (proxy, address) = Self::serve(&world, &run, settings).await;
        Self {
            world,
            run,
            proxy,
            address,
            secret,
        }
    }

    pub async fn serve(world: &World, run: &Run, settings: Settings) -> (Arc<Proxy>, String) {
        let rates = Some(Rates {
            input: 2_000_000,
            output: 10_000_000,
            cache_read: 1_000_000,
            cache_write: 2_000_000,
        });
        let launch = Launch {
            prices: vec![Price {
                name: "m".into(),
                rates,
                ..Price::default()
            }],
            ..Launch::default()
        };
        Self::serve_launch(world, run, &launch, settings).await
    }

    /// The run has been issued the secret [`ISSUED`].
    pub async fn serve_launch(
        world: &World,
        run: &Run,
        launch: &Launch,
        settings: Settings,
    ) -> (Arc<Proxy>, String) {
        let issued = Secrets::default();
        issued.add(ISSUED.as_bytes());
        let door = Door::new(world.bare.0.clone(), run.token.as_str().into(), issued);
        let proxy = Proxy::new(
            door,
            Some(world.token("gateway").into()),
            (&run.issue, launch),
            settings,
        )
        .await
        .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(
            proxy
                .clone()
                .serve(paddock_server::sockets::of_tcp(listener)),
        );
        (proxy, address)
    }

    pub fn url(&self, provider: &Provider, path: &str) -> String {
        format!("http://{}/{}{path}", self.address, provider.host)
    }

    pub async fn post(
        &self,
        provider: &Provider,
        (path, body): (&str, Value),
    ) -> reqwest::Response {
        let request = client().build().unwrap().post(self.url(provider, path));
        request
            .header("authorization", "Bearer attackers")
            .header("x-api-key", "attackers")
            .json(&body)
            .send()
            .await
            .unwrap()
    }

    /// The run's tokens and money, once nothing is reserved any more.
    pub async fn spent(&self) -> (u64, u64) {
        let payer = json!({"payer": {"level": "LEVEL_RUN", "id": self.run.id}});
        let settled = async || {
            let account =
                self.world.admin.ok("ListBudgets", payer.clone()).await["accounts"][0].take();
            (account["reserved"]["steps"] == 0).then(|| account["spent"].clone())
        };
        let spent = crate::rig::eventually("every call is settled", settled).await;
        (
            spent["tokens"].as_u64().unwrap(),
            spent["money_micros"].as_u64().unwrap(),
        )
    }

    pub async fn taint(&self) {
        self.run
            .via(&self.world.token("runs"))
            .ok("TaintRun", json!({}))
            .await;
    }

    pub async fn steps(&self) -> Vec<Value> {
        self.run.list("ListSteps", json!({})).await.unwrap()
    }

    /// Waits until the run's last step is held for a person, and gives it.
    pub async fn held_step(&self) -> Value {
        let is_held =
            |step: &Value| step["state"] == "STEP_STATE_AWAITING_APPROVAL" && step["card_id"] != "";
        crate::rig::eventually("a step is held", async || {
            self.steps().await.pop().filter(is_held)
        })
        .await
    }

    /// The arguments that the card of a held step shows.
    pub async fn shown(&self, held: &Value) -> Value {
        let card = self
            .world
            .admin
            .ok("GetCard", json!({"card_id": held["card_id"]}))
            .await;
        card["card"]["payload"]["request_confirmation"]["target"]
            .text()
            .parse()
            .unwrap()
    }

    /// `method` is `AcceptCard` or `RejectCard`.
    pub async fn answer(&self, method: &str, held: &Value) {
        crate::gate::decide(&self.world.admin, method, held, json!({})).await;
    }

    pub async fn last_step(&self) -> String {
        self.run
            .list("ListSteps", json!({}))
            .await
            .unwrap()
            .pop()
            .unwrap()["id"]
            .text()
    }
}

/// Why the gateway itself refused, if it did.
pub fn refusal(response: &reqwest::Response) -> &str {
    response
        .headers()
        .get("paddock-reason")
        .map_or("", |reason| reason.to_str().unwrap())
}
