//! Tests the gateway of one contained run, in front of the real services.

mod egress;
mod git_fetch;
mod grants;
mod mcp;
mod mcp_by_url;
mod memory;
mod model_budgets;
mod model_routes;
mod models;
mod narrowing;
mod refusals;
pub mod session;
mod writes;

use std::sync::Arc;

use paddock_api::policy::{Launch, Price, Rates};
use paddock_gateway::{ApiProxy, Proxy, Settings};
use paddock_text::SecretValues;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::{Api, Fixture, Provider, Run, Text, eventually};

/// The value of the brokered secret, which the run must never see.
pub const KEY: &str = "sk-canary-7c1e0d52b9a4";
/// The value of a secret that the run has been given, and must not send out.
pub const ISSUED: &str = "issued/\"canary\" 5e1f";

/// A function for a script in a sandbox. `http METHOD URL FILE` sends a request for a URL at the
/// gateway, and prints its status.
pub const HTTP: &str = r#"
http() {
  bash -c 'at=${1#http://}; address=${at%%/*}; exec 3<>"/dev/tcp/${address/://}"
    printf "$0 /%s HTTP/1.1\r\nhost: h\r\n" "${at#*/}" >&3
    printf "content-length: %s\r\n\r\n" "$(wc -c <"$2")" >&3
    cat "$2" >&3; read -r _ status _ <&3; printf "%s " "$status"' "$@"
}
"#;

/// A contained run, and its gateway, which is served in the test's own process.
pub struct Gateway {
    pub fixture: Fixture,
    pub run: Run,
    pub proxy: Arc<Proxy>,
    pub address: String,
    /// The id of the secret whose value is [`KEY`].
    pub secret: String,
}

/// What a run has been charged.
#[derive(Debug, Default, PartialEq)]
pub struct Spent {
    pub tokens: u64,
    pub money_micros: u64,
}

/// A response that has been read to its end.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// See [`refusal`].
    pub refusal: String,
    pub body: String,
}

/// A route to every path of a mock provider that speaks `api`.
pub fn model_route(provider: &Provider, api: Api) -> Value {
    let api = match api {
        Api::Messages => "MODEL_API_ANTHROPIC",
        Api::Chat | Api::Responses => "MODEL_API_OPENAI",
        Api::Gemini => "MODEL_API_GEMINI",
    };
    json!({
        "host": provider.host,
        "methods": ["GET", "POST"],
        "paths": ["/"],
        "plaintext": true,
        "api": api,
    })
}

/// An HTTP client that uses no proxy of the host's, and follows no redirect.
pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
}

impl Gateway {
    /// Binds [`KEY`] to each of `routes`, as `b0`, `b1` and so on, and starts a run that is granted
    /// them all. `run` has more fields of `CreateRunRequest`.
    pub async fn start(routes: &[Value], run: Value, settings: Settings) -> Self {
        let fixture = Fixture::new().await;
        let agent = fixture.agent("reviewer").await;
        let secret = fixture.secret("key", KEY).await;
        let mut bindings = Vec::new();
        for (index, route) in routes.iter().enumerate() {
            let name = format!("b{index}");
            let fields = json!({"route": route});
            bindings.push(fixture.bind(&name, &secret, &agent, fields).await);
        }
        let grants = json!({
            "allowed_secret_binding_ids": {"items": bindings},
            "allowed_tool_classes": {"items": ["egress"]},
        });
        let contained = json!({"contain": true, "policy": {"boundary": grants}});
        let issue = fixture.issue(contained).await;
        let run = fixture.run_with(&agent, &issue, run).await;
        let (proxy, address) = Self::serve(&fixture, &run, settings).await;
        Self {
            fixture,
            run,
            proxy,
            address,
            secret,
        }
    }

    /// Serves a gateway for `run`, and returns it with its address. A million tokens of the model
    /// `m` cost 2 as input, 1 from the cache and 10 as output.
    pub async fn serve(fixture: &Fixture, run: &Run, settings: Settings) -> (Arc<Proxy>, String) {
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
        Self::serve_launch(fixture, run, &launch, settings).await
    }

    /// As [`Gateway::serve`], with any launch. The run has been issued the secret [`ISSUED`].
    pub async fn serve_launch(
        fixture: &Fixture,
        run: &Run,
        launch: &Launch,
        settings: Settings,
    ) -> (Arc<Proxy>, String) {
        let issued = SecretValues::default();
        issued.add(ISSUED.as_bytes());
        let api_proxy = ApiProxy::new(fixture.bare.0.clone(), run.token.as_str().into(), issued);
        let proxy = Proxy::for_run(
            api_proxy,
            Some(fixture.token("gateway").into()),
            &run.issue,
            launch,
            settings,
        )
        .await
        .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let sockets = paddock_server::sockets::of_tcp(listener);
        tokio::spawn(proxy.clone().serve(sockets));
        (proxy, address)
    }

    pub fn url(&self, provider: &Provider, path: &str) -> String {
        format!("http://{}/{}{path}", self.address, provider.host)
    }

    /// Posts JSON as a hijacked agent would, with credentials of the attacker's own.
    pub async fn post(&self, provider: &Provider, path: &str, body: Value) -> reqwest::Response {
        let request = client().build().unwrap().post(self.url(provider, path));
        request
            .header("authorization", "Bearer attackers")
            .header("x-api-key", "attackers")
            .json(&body)
            .send()
            .await
            .unwrap()
    }

    /// Waits until nothing is reserved, and returns what the run has been charged.
    pub async fn spent(&self) -> Spent {
        let payer = json!({"payer": {"level": "LEVEL_RUN", "id": self.run.id}});
        let spent = eventually("every call is settled", async || {
            let budgets = self.fixture.admin.ok("ListBudgets", payer.clone()).await;
            let account = &budgets["accounts"][0];
            (account["reserved"]["steps"] == 0).then(|| account["spent"].clone())
        })
        .await;
        Spent {
            tokens: spent["tokens"].as_u64().unwrap(),
            money_micros: spent["money_micros"].as_u64().unwrap(),
        }
    }

    pub async fn taint(&self) {
        let via_runs = self.run.via(&self.fixture.token("runs"));
        via_runs.ok("TaintRun", json!({})).await;
    }

    /// The action and the reason of each of the run's refusals in the runs service's audit log.
    pub async fn audited_refusals(&self) -> Vec<String> {
        let query = json!({"run_id": self.run.id, "refused_only": true, "page_size": 200});
        let request = json!({"query": query});
        let reply = self.fixture.admin.ok("runs.ListAudit", request).await;
        let records = reply["page"]["records"].as_array().unwrap();
        records
            .iter()
            .map(|record| format!("{} {}", record["action"].text(), record["reason"].text()))
            .collect()
    }

    pub async fn steps(&self) -> Vec<Value> {
        self.run.list("ListSteps", json!({})).await.unwrap()
    }

    /// Waits until the run's last step is held for a person, and gives it.
    pub async fn held_step(&self) -> Value {
        eventually("a step is held", async || {
            let step = self.steps().await.pop()?;
            let is_held = step["state"] == "STEP_STATE_AWAITING_APPROVAL" && step["card_id"] != "";
            is_held.then_some(step)
        })
        .await
    }

    /// The arguments that the card of a held step shows.
    pub async fn shown(&self, held: &Value) -> Value {
        let request = json!({"card_id": held["card_id"]});
        let card = self.fixture.admin.ok("GetCard", request).await["card"].take();
        let target = card["payload"]["request_confirmation"]["target"].text();
        target.parse().unwrap()
    }

    /// Answers a held step's card as the admin. `method` is `AcceptCard` or `RejectCard`.
    pub async fn answer(&self, method: &str, held: &Value) {
        crate::gate::decide(&self.fixture.admin, method, held, json!({})).await;
    }

    pub async fn last_step_id(&self) -> String {
        self.steps().await.pop().unwrap()["id"].text()
    }
}

pub async fn send(request: reqwest::RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    Reply {
        status: response.status().as_u16(),
        refusal: refusal(&response).to_owned(),
        body: response.text().await.unwrap(),
    }
}

/// ASCII text as the inside of a JSON string, with an escape for every character.
fn json_escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("\\u{byte:04x}")).collect()
}

/// Why the gateway itself refused, or nothing if it did not.
pub fn refusal(response: &reqwest::Response) -> &str {
    response
        .headers()
        .get("paddock-reason")
        .map_or("", |reason| reason.to_str().unwrap())
}
