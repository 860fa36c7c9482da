//! Model calls: the key, the meter and the budget.

use std::time::Duration;

use futures_util::future::join_all;
use paddock_trust::Reason;
use reqwest::Response;
use serde_json::{Value, json};

use super::{Gateway, KEY, Reply, Spent, client, model_route, refusal, send};
use crate::rig::{Answer, Api, Provider, Turn, contained_in, wait_until};

const TURN: Turn = Turn {
    call: None,
    input: 300,
    cached: 100,
    output: 50,
};
/// What [`TURN`] costs at the price of `m`.
const COST: u64 = 200 * 2 + 100 + 50 * 10;
const MESSAGES: &str = "/v1/messages";

/// What a run is charged for this many of [`TURN`].
fn spent_on(turns: u64) -> Spent {
    Spent {
        tokens: turns * 350,
        money_micros: turns * COST,
    }
}

/// A gateway in front of a mock of Anthropic's API.
struct ModelSetup {
    gateway: Gateway,
    provider: Provider,
}

impl ModelSetup {
    /// `run` has more fields for the run. The provider passes each system prompt to `answer`.
    async fn new(run: Value, answer: impl Fn(&str) -> Answer + Send + Sync + 'static) -> Self {
        let provider = Provider::start(move |request| {
            answer(request.json()["system"].as_str().unwrap_or_default())
        });
        let route = model_route(&provider, Api::Messages);
        let gateway = Gateway::start(&[route], run, Default::default()).await;
        Self { gateway, provider }
    }

    async fn post(&self, path: &str, body: Value) -> Response {
        self.gateway.post(&self.provider, path, body).await
    }

    /// Makes a model call with this system prompt.
    async fn ask(&self, system: &str) -> Response {
        self.post(MESSAGES, request_with_prompt(system)).await
    }
}

fn request_with_prompt(system: &str) -> Value {
    let (_, mut body) = Api::Messages.request();
    body["system"] = system.into();
    body
}

fn key_header(api: Api) -> &'static str {
    match api {
        Api::Messages => "x-api-key",
        Api::Chat | Api::Responses => "authorization",
        Api::Gemini => "x-goog-api-key",
    }
}

#[tokio::test]
async fn each_api_streams_unchanged_with_the_real_key_and_is_metered_from_its_own_figures() {
    let answers = Api::ALL.map(|api| api.answer(TURN));
    let mut providers = Vec::new();
    let mut routes = Vec::new();
    for (api, answer) in Api::ALL.into_iter().zip(answers.clone()) {
        let provider = Provider::start(move |_| answer.clone());
        routes.push(model_route(&provider, api));
        providers.push(provider);
    }
    let gateway = Gateway::start(&routes, json!({}), Default::default()).await;

    for (index, api) in Api::ALL.into_iter().enumerate() {
        let provider = &providers[index];
        let (path, body) = api.request();
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}key=attackers");
        let response = gateway.post(provider, &path, body).await;
        let streamed = response.text().await.unwrap();
        assert_eq!(streamed, answers[index].chunks.concat());
        assert_eq!(gateway.spent().await, spent_on(index as u64 + 1), "{api:?}");

        let sent = provider.received().remove(0);
        let credential = sent.headers[key_header(api)].to_str().unwrap();
        assert_eq!(credential.trim_start_matches("Bearer "), KEY);
        assert!(!format!("{sent:?}").contains("attackers"), "{sent:?}");
    }
    let admin = &gateway.fixture.admin;
    let records = admin.list("ListAccessRecords", json!({})).await.unwrap();
    assert_eq!(records.len(), 4);
}

/// Answers in the way that the system prompt names.
fn unusual_answer(prompt: &str) -> Answer {
    let stream = Api::Messages.answer(TURN);
    match prompt {
        "limited" => Answer::plain(429, "slow down").header("retry-after", 7),
        "bad key" => Answer {
            chunks: vec![format!("no such key {}", &KEY[..9]), KEY[9..].into()],
            ..Answer::plain(401, "").header("x-key", KEY)
        },
        "moved" => Answer::plain(307, "").header("location", "/v1/files"),
        "whole" => {
            let body = json!({"usage": {"input_tokens": 7, "output_tokens": 3}});
            Answer::plain(200, body)
        }
        "packed" => stream.header("content-encoding", "gzip"),
        "overloaded" => {
            let error = json!({"type": "error", "error": {"type": "overloaded_error"}});
            Answer {
                chunks: vec![stream.chunks[0].clone(), format!("data: {error}\n\n")],
                ..stream
            }
        }
        "cut" => Answer {
            chunks: stream.chunks[..3].into(),
            cut: true,
            ..stream
        },
        _ => Answer {
            chunks: stream.chunks[..3].into(),
            ..stream
        },
    }
}

#[tokio::test]
async fn errors_rate_limits_and_cut_streams_pass_through_and_cost_what_they_may_have() {
    let setup = ModelSetup::new(json!({}), unusual_answer).await;
    check_errors_pass_through_and_cost_nothing(&setup).await;

    setup.ask("whole").await.text().await.unwrap();
    let expected = Spent {
        tokens: 10,
        money_micros: 44,
    };
    assert_eq!(setup.gateway.spent().await, expected);

    check_broken_streams_cost_the_most_that_they_can(&setup).await;
    check_an_unreachable_provider_costs_nothing(setup).await;
}

async fn check_errors_pass_through_and_cost_nothing(setup: &ModelSetup) {
    for _ in 0..6 {
        let limited = setup.ask("limited").await;
        assert_eq!(limited.status(), 429);
        assert_eq!(limited.headers()["retry-after"], "7");
        assert_eq!(limited.text().await.unwrap(), "slow down");
    }
    let bad_key = setup.ask("bad key").await;
    assert_eq!(bad_key.headers()["x-key"], "***");
    assert_eq!(bad_key.text().await.unwrap(), "no such key ***");
    assert_eq!(setup.ask("moved").await.status(), 307);
    let overloaded = setup.ask("overloaded").await.text().await.unwrap();
    assert!(overloaded.contains("overloaded_error"));
    assert_eq!(setup.gateway.spent().await, Spent::default());
    assert_eq!(setup.provider.received().len(), 9);
    let mut failures = setup.gateway.proxy.traffic().failures.into_keys();
    assert!(failures.any(|failure| failure.contains("`overloaded_error`")));
}

async fn check_broken_streams_cost_the_most_that_they_can(setup: &ModelSetup) {
    let mut tokens = setup.gateway.spent().await.tokens;
    let mut cut = setup.ask("cut").await;
    let mut received = Vec::new();
    while let Ok(chunk) = cut.chunk().await {
        assert!(chunk.is_some(), "a cut stream must not end cleanly");
        received.extend(chunk.unwrap());
    }
    let received = String::from_utf8(received).unwrap();
    assert_eq!(received.matches("event:").count(), 3);
    let mut failures = setup.gateway.proxy.traffic().failures.into_keys();
    assert!(failures.any(|failure| failure.ends_with("broke off")));
    // The provider has counted the input, and the request limits the output.
    tokens += TURN.input + 1_000;
    assert_eq!(setup.gateway.spent().await.tokens, tokens);

    setup.ask("ends early").await.text().await.unwrap();
    tokens += TURN.input + 1_000;
    assert_eq!(setup.gateway.spent().await.tokens, tokens);

    // Nothing can be read of this one, so its input is bounded by its size and a margin.
    assert_eq!(setup.ask("packed").await.status(), 502);
    let charged = setup.gateway.spent().await.tokens - tokens;
    assert!((5_096..5_400).contains(&charged), "{charged}");
}

async fn check_an_unreachable_provider_costs_nothing(setup: ModelSetup) {
    let ModelSetup { gateway, provider } = setup;
    let url = gateway.url(&provider, MESSAGES);
    drop(provider);
    wait_until("the provider is gone", async || {
        ask_at(&url).await.refusal == "unavailable"
    })
    .await;
    let before = gateway.spent().await;
    assert_eq!(ask_at(&url).await.status, 502);
    assert_eq!(gateway.spent().await, before);
}

async fn ask_at(url: &str) -> Reply {
    let body = request_with_prompt("limited");
    send(client().build().unwrap().post(url).json(&body)).await
}

#[tokio::test]
async fn no_number_of_calls_at_once_spends_past_the_budget() {
    let run = json!({"limits": {"tokens": 32_000}});
    let setup = ModelSetup::new(run, |_| {
        Api::Messages.answer(Turn {
            input: 4_000,
            output: 1_000,
            ..Turn::default()
        })
    })
    .await;
    let responses = join_all((0..24).map(|_| setup.ask(""))).await;
    assert_eq!(setup.provider.received().len(), 6);
    assert_eq!(setup.gateway.spent().await.tokens, 30_000);
    let refused = responses
        .iter()
        .filter(|response| refusal(response) == "budget_exhausted");
    assert_eq!(refused.count(), 18);
}

#[tokio::test]
async fn an_agent_cannot_settle_its_own_model_call() {
    let setup = ModelSetup::new(json!({}), |_| Answer {
        hang: true,
        ..Api::Messages.answer(TURN)
    })
    .await;
    let gateway = &setup.gateway;
    let open = setup.ask("").await;
    let step_id = gateway.last_step_id().await;
    let for_nothing = json!({"step_id": step_id, "state": "STEP_STATE_SUCCEEDED", "used": {}});
    let reason = gateway.run.fails("FinishStep", for_nothing).await;
    assert_eq!(reason, Reason::ServiceCredentialRequired);
    // A client that hangs up after the last word is still charged what it used.
    drop(open);
    assert_eq!(gateway.spent().await, spent_on(1));
}

#[tokio::test]
async fn a_model_with_no_price_is_refused_by_a_set_budget_and_else_charged_the_most() {
    let setup = ModelSetup::new(json!({}), |_| Api::Messages.answer(TURN)).await;
    let gateway = &setup.gateway;
    let unpriced = json!({"model": "new", "max_tokens": 100});
    let response = setup.post(MESSAGES, unpriced.clone()).await;
    response.text().await.unwrap();
    assert!(gateway.spent().await.money_micros > 20 * COST);
    assert!(!gateway.proxy.traffic().spend[0].priced);

    let budget =
        json!({"payer": {"level": "LEVEL_COMPANY"}, "monthly": {"money_micros": 900_000_000}});
    let request = json!({"budgets": [budget]});
    gateway.fixture.admin.ok("SetBudgets", request).await;
    let response = setup.post(MESSAGES, unpriced).await;
    assert_eq!(refusal(&response), "model_not_priced");
    assert_eq!(setup.ask("").await.status(), 200);
    assert_eq!(setup.provider.received().len(), 2);
}

#[tokio::test]
async fn provider_side_tools_and_uploads_never_reach_the_provider() {
    let setup = ModelSetup::new(json!({}), |_| Answer::plain(200, "{}")).await;
    let count_tokens = "/v1/messages/count_tokens";
    let fetch =
        json!({"model": "m", "tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]});
    for path in [MESSAGES, count_tokens, "/v1/files", "/v1/messages/batches"] {
        let response = setup.post(path, fetch.clone()).await;
        assert_eq!(refusal(&response), "provider_feature_denied");
    }
    assert!(setup.provider.received().is_empty());

    let plain = json!({"model": "m"});
    assert_eq!(setup.post(count_tokens, plain).await.status(), 200);
    assert_eq!(setup.gateway.spent().await, Spent::default());
}

#[tokio::test]
async fn an_open_stream_is_cut_when_its_run_ends_or_its_key_or_grant_goes() {
    for method in [
        "CancelRun",
        "SetSecretDisabled",
        "DeleteSecret",
        "SetIssuePolicy",
    ] {
        let setup = ModelSetup::new(json!({}), |_| Answer {
            hang: true,
            ..Answer::plain(200, "…")
        })
        .await;
        let Gateway {
            fixture,
            run,
            secret,
            ..
        } = &setup.gateway;
        let open = setup.ask("").await;
        let revocation = match method {
            "CancelRun" => json!({"run_id": run.id}),
            "SetSecretDisabled" => json!({"secret_id": secret, "disabled": true}),
            "DeleteSecret" => json!({"secret_id": secret}),
            _ => json!({"issue_id": run.issue, "policy": contained_in(&run.issue)}),
        };
        fixture.admin.ok(method, revocation).await;
        let ended = tokio::time::timeout(Duration::from_secs(20), open.text()).await;
        assert!(ended.expect(method).is_err());
        assert_ne!(refusal(&setup.ask("").await), "");
        assert_eq!(setup.provider.received().len(), 1);
    }
}

#[tokio::test]
async fn a_key_that_is_bound_for_one_run_is_no_other_runs_and_lapses_by_itself() {
    let ModelSetup { gateway, provider } =
        ModelSetup::new(json!({}), |_| Answer::plain(200, "{}")).await;
    let fixture = &gateway.fixture;
    let lead = fixture.agent("lead").await;
    let own = fixture.run(&lead, &fixture.issue(json!({})).await).await;
    let other = fixture.run(&lead, &fixture.issue(json!({})).await).await;
    let for_one_run = json!({"route": model_route(&provider, Api::Chat), "run_id": own.id});
    let binding = fixture
        .bind("one", &gateway.secret, &lead, for_one_run)
        .await;
    let request =
        json!({"binding_id": binding, "host": provider.host, "method": "GET", "path": "/"});

    let own = own.via(&fixture.token("gateway"));
    let routes = own.ok("MatchRoutes", json!({})).await;
    assert_eq!(routes["bindings"].as_array().unwrap().len(), 1);
    own.ok("BrokerSecret", request.clone()).await;

    let other = other.via(&fixture.token("gateway"));
    let routes = other.ok("MatchRoutes", json!({})).await;
    assert_eq!(routes["bindings"], json!([]));
    other.fails("BrokerSecret", request).await;

    let short_lived = json!({"name": "brief", "material": {"value": "eA=="}, "ttl": "1s"});
    fixture.admin.ok("CreateSecret", short_lived).await;
    wait_until("the secret lapses", async || {
        let secrets = fixture.admin.list("ListSecrets", json!({})).await.unwrap();
        secrets.len() == 1
    })
    .await;
}
