//! What the gateway changes in a request.

use std::time::{Duration, Instant};

use paddock_api::runs::Usage;

use super::*;

#[test]
fn every_request_leaves_with_the_limit_that_was_reserved() {
    let sent = send(Responses, json!({"max_output_tokens": null}));
    assert_eq!(sent.body["max_output_tokens"], 32_768);
    assert_eq!(sent.bound.output.tokens, 32_768);

    let sent = send(Chat, json!({"n": 3}));
    assert_eq!(sent.body["max_completion_tokens"], 16_384);
    assert_eq!(sent.bound.output.choices, 3);

    let sent = send(Chat, json!({"max_tokens": 900, "max_completion_tokens": 1}));
    assert_eq!(sent.bound.output.tokens, 900);

    let snake_case = json!({"generation_config": {"max_output_tokens": 70, "candidate_count": 2}});
    let sent = send(Gemini, snake_case);
    assert_eq!(sent.body["generationConfig"]["maxOutputTokens"], 70);
    assert_eq!(sent.bound.output.total(70), 140);

    let second_limit = json!({"inferenceConfig": {"topK": 1, "max_new_tokens": 99_999}});
    let sent = send(
        Converse,
        json!({"additionalModelRequestFields": second_limit}),
    );
    assert_eq!(sent.body["inferenceConfig"]["maxTokens"], 4_096);
    assert!(!sent.body.to_string().contains("99999"));
}

#[test]
fn a_default_limit_is_one_that_the_model_and_its_host_accept() {
    let sent = send(Chat, json!({"model": "gpt-3.5-turbo"}));
    assert_eq!(sent.body["max_completion_tokens"], 4_096);

    let mistral = Gateway {
        host: "api.mistral.ai",
        ..Gateway::default()
    };
    let sent = mistral.send(Chat, json!({"stream": true})).unwrap();
    let expected = json!({"stream": true, "model": "m", "max_tokens": 16_384});
    assert_eq!(sent.body, expected);
}

#[test]
fn a_limit_must_be_a_whole_number_and_only_anthropics_may_be_zero() {
    let gateway = Gateway::default();
    for limit in [json!(0), json!(-1), json!("9"), json!(1.5)] {
        let sent = gateway.send(Chat, json!({"max_tokens": limit}));
        assert!(sent.is_err(), "{limit}");
    }
    let sent = send(Messages, json!({"max_tokens": 0}));
    assert_eq!(sent.body["max_tokens"], 0);
    assert_eq!(sent.bound.output.tokens, 0);
}

#[test]
fn a_lower_limit_leaves_room_for_an_answer_after_the_thinking() {
    let request = json!({"max_tokens": 32_000, "thinking": {"budget_tokens": 31_999}});
    let sent = send(Messages, request);
    let least = sent.bound.output.least;
    let lowered = with_lower_output(Messages, sent.body.to_string().as_bytes(), least).unwrap();
    let lowered: Value = serde_json::from_slice(&lowered).unwrap();
    assert_eq!(lowered["max_tokens"], 2_048);
    assert_eq!(lowered["thinking"]["budget_tokens"], 1_024);
}

#[test]
fn a_chat_reports_its_usage_is_not_stored_and_has_no_fallback() {
    let options = json!({"include_usage": false, "include_obfuscation": false});
    let request =
        json!({"stream": true, "store": true, "stream_options": options, "models": ["x"]});
    let sent = send(Chat, request);
    let expected = json!({"include_usage": true, "include_obfuscation": false});
    assert_eq!(sent.body["stream_options"], expected);
    assert_eq!(sent.body["store"], false);
    assert_eq!(sent.body.get("models"), None);
}

fn tier_sent(host: &'static str, format: Format, request: Value) -> Value {
    let gateway = Gateway {
        host,
        ..Gateway::default()
    };
    gateway.send(format, request).unwrap().body["service_tier"].take()
}

#[test]
fn a_provider_is_asked_for_the_tier_that_the_prices_are_for() {
    assert_eq!(tier_sent("api.openai.com", Responses, json!({})), "default");

    let auto = json!({"service_tier": "auto"});
    assert_eq!(tier_sent("api.openai.com", Chat, auto.clone()), "default");
    assert_eq!(tier_sent("localhost", Chat, auto), Value::Null);

    let standard = json!({"service_tier": "standard_only"});
    let tier = tier_sent("api.anthropic.com", Messages, standard);
    assert_eq!(tier, "standard_only");
}

/// Sends a conversation of this many turns of the user's, and returns those that have the note.
fn turns_with_note(gateway: &Gateway, turns: usize) -> Vec<usize> {
    let turn = |number| json!({"role": "user", "content": format!("turn {number}")});
    let request = json!({"tools": [], "messages": Vec::from_iter((0..turns).map(turn))});
    let sent = gateway.send(Messages, request).unwrap();
    let has_note = |index: &usize| sent.body["messages"][index].to_string().contains("Report");
    (0..turns).filter(has_note).collect()
}

fn ending_in(time: Duration) -> Gateway {
    Gateway {
        wrap_up: WrapUp::new(Some(Instant::now() + time)),
        ..Gateway::default()
    }
}

fn call_with_unspent(money_micros: u64, duration: Duration) -> CallCost {
    let cost = Usage {
        money_micros: 10,
        ..Usage::default()
    };
    let unspent = Usage {
        money_micros,
        tokens: 1_000,
        steps: 1_000,
        ..Usage::default()
    };
    CallCost {
        unspent,
        charged: cost,
        least: cost,
        duration,
    }
}

#[test]
fn an_agent_is_told_once_that_its_budget_is_nearly_gone_and_the_note_stays_in_place() {
    let gateway = ending_in(Duration::from_secs(3_600));
    gateway
        .wrap_up
        .observe(&call_with_unspent(100, Duration::ZERO));
    assert!(turns_with_note(&gateway, 2).is_empty());

    gateway
        .wrap_up
        .observe(&call_with_unspent(39, Duration::ZERO));
    assert_eq!(turns_with_note(&gateway, 3), [2]);
    assert_eq!(turns_with_note(&gateway, 5), [2]);
}

#[test]
fn an_agent_is_told_when_only_a_few_of_its_turns_fit_before_the_deadline() {
    let gateway = ending_in(Duration::from_secs(3_600));
    let slow_call = call_with_unspent(1_000, Duration::from_secs(1_200));
    gateway.wrap_up.observe(&slow_call);
    assert_eq!(turns_with_note(&gateway, 1), [0]);
}
