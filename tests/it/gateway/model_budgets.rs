//! A model's budget can be spent, and is never overspent.

use serde_json::{Value, json};

use super::{Gateway, model_route, refusal};
use crate::rig::{Answer, Api, Provider, Received, Turn};

const MESSAGES: &str = "/v1/messages";
/// The tokens of any request with a document. The document itself is a few bytes.
const DOCUMENT_TOKENS: u64 = 100_000;

/// Whether the mock provider has the endpoint that counts tokens.
#[derive(Clone, Copy, PartialEq)]
enum Counting {
    Offered,
    Missing,
}

/// A mock of Anthropic's API that counts four bytes as a token, and writes up to `answer_tokens`.
fn provider(counting: Counting, answer_tokens: u64) -> Provider {
    Provider::start(move |request| {
        let body = request.json();
        let mut input = body["messages"].to_string().len() as u64 / 4;
        if request.body.contains("application/pdf") {
            input += DOCUMENT_TOKENS;
        }
        if !is_count(request) {
            let output = answer_tokens.min(body["max_tokens"].as_u64().unwrap());
            return Api::Messages.answer(Turn {
                input,
                output,
                ..Turn::default()
            });
        }
        match counting {
            Counting::Offered => Answer::plain(200, json!({"input_tokens": input})),
            Counting::Missing => Answer::plain(404, "{}"),
        }
    })
}

fn is_count(request: &Received) -> bool {
    request.path.ends_with("/count_tokens")
}

async fn gateway_with_money(provider: &Provider, money_micros: u64) -> Gateway {
    let run = json!({"limits": {"money_micros": money_micros}});
    let route = model_route(provider, Api::Messages);
    Gateway::start(&[route], run, Default::default()).await
}

/// Sends a conversation, and returns the reason for its refusal, or nothing.
async fn ask(gateway: &Gateway, provider: &Provider, messages: &[Value]) -> String {
    let request = json!({"model": "m", "max_tokens": 32_000, "messages": messages});
    let response = gateway.post(provider, MESSAGES, request).await;
    let reason = refusal(&response).to_owned();
    response.text().await.unwrap();
    reason
}

fn user(content: Value) -> Value {
    json!({"role": "user", "content": content})
}

fn with_document() -> Value {
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="});
    user(json!([{"type": "document", "source": source}]))
}

#[tokio::test]
async fn a_growing_conversation_uses_most_of_its_budget_and_no_more() {
    const LIMIT: u64 = 1_000_000;
    for counting in [Counting::Missing, Counting::Offered] {
        let provider = provider(counting, 1_000);
        let gateway = gateway_with_money(&provider, LIMIT).await;
        let mut messages = Vec::new();
        let reason = loop {
            messages.push(user("word ".repeat(6_000).into()));
            let reason = ask(&gateway, &provider, &messages).await;
            if !reason.is_empty() {
                break reason;
            }
        };
        assert_eq!(reason, "budget_exhausted");
        let spent = gateway.spent().await.money_micros;
        assert!((LIMIT * 3 / 4..=LIMIT).contains(&spent), "{spent}");
    }
}

#[tokio::test]
async fn a_model_that_writes_all_that_it_may_is_cut_short_at_the_budget() {
    let provider = provider(Counting::Missing, u64::MAX);
    let gateway = gateway_with_money(&provider, 100_000).await;
    let messages = [user("hello".into())];
    assert_eq!(ask(&gateway, &provider, &messages).await, "");
    let spent = gateway.spent().await.money_micros;
    assert!((90_000..=100_000).contains(&spent), "{spent}");
}

#[tokio::test]
async fn a_document_is_reserved_at_the_providers_count_which_is_asked_for_once() {
    let provider = provider(Counting::Offered, 10);
    let gateway = gateway_with_money(&provider, 700_000).await;
    let mut messages = vec![with_document()];
    for _ in 0..3 {
        assert_eq!(ask(&gateway, &provider, &messages).await, "");
        messages.push(user("go on".into()));
    }
    let reason = ask(&gateway, &provider, &messages).await;
    assert_eq!(reason, "budget_exhausted");
    let received = provider.received();
    assert_eq!(received.iter().filter(|sent| is_count(sent)).count(), 1);
}

#[tokio::test]
async fn a_document_that_nobody_has_counted_is_not_sent_on_a_small_budget() {
    let provider = provider(Counting::Missing, 10);
    let gateway = gateway_with_money(&provider, 100_000).await;
    let reason = ask(&gateway, &provider, &[with_document()]).await;
    assert_eq!(reason, "budget_exhausted");
    assert!(provider.received().iter().all(is_count));
    assert_eq!(gateway.spent().await.money_micros, 0);
}

#[tokio::test]
async fn a_call_with_a_counted_document_leaves_the_rest_of_the_budget_to_other_calls() {
    let provider = Provider::start(|request| {
        if is_count(request) {
            return Answer::plain(200, json!({"input_tokens": 100}));
        }
        Answer {
            hang: true,
            ..Api::Messages.answer(Turn::default())
        }
    });
    let gateway = gateway_with_money(&provider, 1_000_000).await;
    let request = json!({"model": "m", "max_tokens": 1_000, "messages": [with_document()]});
    let mut open = Vec::new();
    for _ in 0..3 {
        let response = gateway.post(&provider, MESSAGES, request.clone()).await;
        assert_eq!(response.status(), 200);
        open.push(response);
    }
}
