//! Model calls: the key, the meter and the budget.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::json;

use super::{Gateway, KEY, refusal, route};
use crate::rig::{Answer, Api, Provider, Turn};

const TURN: Turn = Turn {
    call: None,
    input: 300,
    cached: 100,
    output: 50,
};
/// At the price of `m`.
const COST: u64 = 200 * 2 + 100 + 50 * 10;

async fn anthropic(
    run: serde_json::Value,
    answer: impl Fn(&str) -> Answer + Send + Sync + 'static,
) -> (Gateway, Provider) {
    let provider = Provider::start(move |request| {
        answer(request.json()["system"].as_str().unwrap_or_default())
    });
    (
        Gateway::start(
            &[route(&provider, "MODEL_API_ANTHROPIC")],
            run,
            Default::default(),
        )
        .await,
        provider,
    )
}

fn saying(system: &str) -> (&'static str, serde_json::Value) {
    let (path, mut body) = Api::Messages.request();
    body["system"] = system.into();
    (path, body)
}

#[tokio::test]
async fn each_api_streams_unchanged_with_the_real_key_and_is_metered_from_its_own_figures() {
    let answers = Api::ALL.map(|api| api.answer(TURN));
    let providers = answers
        .clone()
        .map(|answer| Provider::start(move |_| answer.clone()));
    let names = ["ANTHROPIC", "OPENAI", "OPENAI", "GEMINI"];
    let routes: Vec<_> = providers
        .iter()
        .zip(names)
        .map(|(provider, api)| route(provider, &format!("MODEL_API_{api}")))
        .collect();
    let gateway = Gateway::start(&routes, json!({}), Default::default()).await;

    for (calls, ((api, provider), answer)) in
        (1..).zip(Api::ALL.iter().zip(&providers).zip(answers))
    {
        let (path, body) = api.request();
        let path = format!(
            "{path}{}key=attackers",
            if path.contains('?') { '&' } else { '?' }
        );
        assert_eq!(
            gateway
                .post(provider, (&path, body))
                .await
                .text()
                .await
                .unwrap(),
            answer.chunks.concat()
        );
        assert_eq!(
            gateway.spent().await,
            (calls * 350, calls * COST),
            "{api:?}"
        );

        let sent = provider.received().remove(0);
        let header = [
            "x-api-key",
            "authorization",
            "authorization",
            "x-goog-api-key",
        ][calls as usize - 1];
        assert_eq!(
            sent.headers[header]
                .to_str()
                .unwrap()
                .trim_start_matches("Bearer "),
            KEY
        );
        assert!(!format!("{sent:?}").contains("attackers"), "{sent:?}");
    }
    assert_eq!(
        gateway
            .world
            .admin
            .list("ListAccessRecords", json!({}))
            .await
            .unwrap()
            .len(),
        4
    );
}

#[tokio::test]
async fn errors_rate_limits_and_cut_streams_pass_through_and_cost_what_they_may_have() {
    let (gateway, provider) = anthropic(json!({}), |asked| {
        let stream = Api::Messages.answer(TURN);
        match asked {
            "limited" => Answer::plain(429, "slow down").header("retry-after", 7),
            "bad key" => Answer {
                chunks: vec![format!("no such key {}", &KEY[..9]), KEY[9..].into()],
                ..Answer::plain(401, "")
            }
            .header("x-key", KEY),
            "moved" => Answer::plain(307, "").header("location", "/v1/files"),
            "whole" => Answer::plain(
                200,
                json!({"usage": {"input_tokens": 7, "output_tokens": 3}}),
            ),
            "packed" => stream.header("content-encoding", "gzip"),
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
    })
    .await;

    for _ in 0..6 {
        let limited = gateway.post(&provider, saying("limited")).await;
        assert_eq!(
            (limited.status().as_u16(), &limited.headers()["retry-after"]),
            (429, &7.into())
        );
        assert_eq!(limited.text().await.unwrap(), "slow down");
    }
    let bad_key = gateway.post(&provider, saying("bad key")).await;
    assert_eq!(bad_key.headers()["x-key"], "***");
    assert_eq!(bad_key.text().await.unwrap(), "no such key ***");
    assert_eq!(gateway.post(&provider, saying("moved")).await.status(), 307);
    assert_eq!(
        (gateway.spent().await, provider.received().len()),
        ((0, 0), 8)
    );
    gateway
        .post(&provider, saying("whole"))
        .await
        .text()
        .await
        .unwrap();
    assert_eq!(gateway.spent().await, (10, 44));

    let mut cut = gateway.post(&provider, saying("cut")).await;
    let mut received = Vec::new();
    while let Ok(chunk) = cut.chunk().await {
        received.extend(chunk.expect("a cut stream must not end cleanly"));
    }
    assert_eq!(
        String::from_utf8(received)
            .unwrap()
            .matches("event:")
            .count(),
        3
    );
    let reservation = || provider.received().pop().unwrap().body.len() as u64 + 4_096 + 1_000;
    let mut total = 10 + reservation();
    assert_eq!(gateway.spent().await.0, total);
    for (asked, status) in [("ends early", 200), ("packed", 502)] {
        assert_eq!(
            gateway.post(&provider, saying(asked)).await.status(),
            status
        );
        total += reservation();
        assert_eq!(gateway.spent().await.0, total);
    }

    let gone = gateway.url(&provider, "/v1/messages");
    drop(provider);
    let send = async || {
        super::client()
            .build()
            .unwrap()
            .post(&gone)
            .json(&saying("limited").1)
            .send()
            .await
            .unwrap()
    };
    crate::rig::eventually("the provider is gone", async || {
        (refusal(&send().await) == "unavailable").then_some(())
    })
    .await;
    let before = gateway.spent().await;
    assert_eq!(
        (send().await.status().as_u16(), gateway.spent().await),
        (502, before)
    );
}

#[tokio::test]
async fn no_number_of_calls_at_once_spends_past_the_budget() {
    let spend_all = |_: &str| {
        Api::Messages.answer(Turn {
            input: 4_000,
            output: 1_000,
            ..Turn::default()
        })
    };
    let (gateway, provider) = anthropic(json!({"limits": {"tokens": 32_000}}), spend_all).await;
    let answers = join_all((0..24).map(|_| gateway.post(&provider, saying("")))).await;
    assert_eq!(
        (provider.received().len(), gateway.spent().await.0),
        (6, 30_000)
    );
    assert_eq!(
        answers
            .iter()
            .filter(|answer| refusal(answer) == "budget_exhausted")
            .count(),
        18
    );
}

#[tokio::test]
async fn an_agent_cannot_settle_its_own_model_call() {
    let (gateway, provider) = anthropic(json!({}), |_| Answer {
        hang: true,
        ..Api::Messages.answer(TURN)
    })
    .await;
    let open = gateway.post(&provider, saying("")).await;
    let for_nothing =
        json!({"step_id": gateway.last_step().await, "state": "STEP_STATE_SUCCEEDED", "used": {}});
    assert_eq!(
        gateway.run.fails("FinishStep", for_nothing).await,
        Reason::ServiceCredentialRequired
    );
    // A client that hangs up after the last word is still charged what it used.
    drop(open);
    assert_eq!(gateway.spent().await, (350, COST));
}

#[tokio::test]
async fn a_model_with_no_price_is_refused_by_a_set_budget_and_else_charged_the_most() {
    let unpriced = || ("/v1/messages", json!({"model": "new", "max_tokens": 100}));
    let (gateway, provider) = anthropic(json!({}), |_| Api::Messages.answer(TURN)).await;
    gateway
        .post(&provider, unpriced())
        .await
        .text()
        .await
        .unwrap();
    assert!(gateway.spent().await.1 > 20 * COST && !gateway.proxy.traffic().spend[0].priced);

    let budget =
        json!({"payer": {"level": "LEVEL_COMPANY"}, "monthly": {"money_micros": 900_000_000}});
    gateway
        .world
        .admin
        .ok("SetBudgets", json!({"budgets": [budget]}))
        .await;
    assert_eq!(
        refusal(&gateway.post(&provider, unpriced()).await),
        "model_not_priced"
    );
    assert_eq!(
        (
            gateway.post(&provider, saying("")).await.status().as_u16(),
            provider.received().len()
        ),
        (200, 2)
    );
}

#[tokio::test]
async fn provider_side_tools_and_uploads_never_reach_the_provider() {
    let (gateway, provider) = anthropic(json!({}), |_| Answer::plain(200, "{}")).await;
    let fetch =
        json!({"model": "m", "tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]});
    for path in [
        "/v1/messages",
        "/v1/messages/count_tokens",
        "/v1/files",
        "/v1/messages/batches",
    ] {
        assert_eq!(
            refusal(&gateway.post(&provider, (path, fetch.clone())).await),
            "provider_feature_denied"
        );
    }
    assert!(provider.received().is_empty());
    assert_eq!(
        gateway
            .post(
                &provider,
                ("/v1/messages/count_tokens", json!({"model": "m"}))
            )
            .await
            .status(),
        200
    );
    assert_eq!(gateway.spent().await, (0, 0));
}

#[tokio::test]
async fn an_open_stream_is_cut_when_its_run_ends_or_its_key_or_grant_goes() {
    for method in [
        "CancelRun",
        "SetSecretDisabled",
        "DeleteSecret",
        "SetIssuePolicy",
    ] {
        let (gateway, provider) = anthropic(json!({}), |_| Answer {
            hang: true,
            ..Answer::plain(200, "…")
        })
        .await;
        let open = gateway.post(&provider, saying("")).await;
        let revocation = match method {
            "CancelRun" => json!({"run_id": gateway.run.id}),
            "SetSecretDisabled" => json!({"secret_id": gateway.secret, "disabled": true}),
            "DeleteSecret" => json!({"secret_id": gateway.secret}),
            _ => {
                json!({"issue_id": gateway.run.issue, "policy": crate::rig::contained_in(&gateway.run.issue)})
            }
        };
        gateway.world.admin.ok(method, revocation).await;
        let ended = tokio::time::timeout(std::time::Duration::from_secs(20), open.text()).await;
        assert!(ended.expect(method).is_err());
        assert_ne!(refusal(&gateway.post(&provider, saying("")).await), "");
        assert_eq!(provider.received().len(), 1);
    }
}

#[tokio::test]
async fn a_key_that_is_bound_for_one_run_is_no_other_runs_and_lapses_by_itself() {
    let (gateway, provider) = anthropic(json!({}), |_| Answer::plain(200, "{}")).await;
    let world = &gateway.world;
    let lead = gateway.world.agent("lead").await;
    let own = world.run(&lead, &world.issue(json!({})).await).await;
    let other = world.run(&lead, &world.issue(json!({})).await).await;
    let binding = world
        .bind(
            "one",
            &gateway.secret,
            &lead,
            json!({"route": route(&provider, "MODEL_API_OPENAI"), "run_id": own.id}),
        )
        .await;
    let request =
        json!({"binding_id": binding, "host": provider.host, "method": "GET", "path": "/"});
    for (run, count) in [(own, 1), (other, 0)] {
        let run = run.via(&world.token("gateway"));
        assert_eq!(
            run.ok("MatchRoutes", json!({})).await["bindings"]
                .as_array()
                .unwrap()
                .len(),
            count
        );
        assert_eq!(
            run.call("BrokerSecret", request.clone()).await.is_ok(),
            count == 1
        );
    }

    world
        .admin
        .ok(
            "CreateSecret",
            json!({"name": "brief", "material": {"value": "eA=="}, "ttl": "1s"}),
        )
        .await;
    let only_the_first = async || {
        (world
            .admin
            .list("ListSecrets", json!({}))
            .await
            .unwrap()
            .len()
            == 1)
            .then_some(())
    };
    crate::rig::eventually("the secret lapses", only_the_first).await;
}
