use paddock_trust::Reason;
use serde_json::json;

use super::{Endpoint::*, *};

const URL: &str = "https://outside.example/x";

/// A request after [`prepare`].
struct Sent {
    body: Value,
    limits: TokenLimits,
}

/// Prepares `request` for `host`, with the model `m` unless it names another.
fn send_to(
    host: &str,
    endpoint: Endpoint,
    mut request: Value,
    features: &[String],
) -> Result<Sent> {
    if endpoint != Generate && request.get("model").is_none() {
        request["model"] = "m".into();
    }
    let path = "/v1beta/models/m:generateContent";
    let body = request.to_string();
    let prepared = prepare(endpoint, host, path, body.as_bytes(), features)?;
    Ok(Sent {
        body: serde_json::from_slice(&prepared.body).unwrap(),
        limits: prepared.limits.unwrap(),
    })
}

fn send(endpoint: Endpoint, request: Value) -> Result<Sent> {
    send_to("", endpoint, request, &[])
}

/// A conversation in which the user has said only `part`.
fn saying(part: Value) -> Value {
    json!([{"role": "user", "content": [part]}])
}

fn assert_denied(endpoint: Endpoint, requests: &[Value]) {
    for request in requests {
        let error = send(endpoint, request.clone()).err();
        let reason = error.map(|error| error.reason);
        assert_eq!(reason, Some(Reason::ProviderFeatureDenied), "{request}");
    }
}

#[test]
fn nothing_that_makes_anthropic_reach_out_or_keep_something_is_passed_on() {
    let image = json!({"type": "image", "source": {"type": "url", "url": URL}});
    let stored_file = json!({"type": "document", "source": {"type": "file", "file_id": "f"}});
    let requests = [
        json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        json!({"tools": [{"type": "bash_code_execution"}]}),
        json!({"tools": [{"type": "invented_next_year"}]}),
        json!({"mcp_servers": [{"name": "x"}]}),
        json!({"thread": {}}),
        json!({"speed": "fast"}),
        json!({"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        json!({"messages": saying(image.clone())}),
        json!({"messages": saying(json!({"type": "tool_result", "content": [image]}))}),
        json!({"messages": saying(stored_file)}),
    ];
    assert_denied(Messages, &requests);
}

#[test]
fn nothing_that_makes_openai_reach_out_or_keep_something_is_passed_on() {
    let chat = [
        json!({"web_search_options": {}}),
        json!({"model": "gpt-4o-search-preview"}),
        json!({"model": "vendor/m:online"}),
        json!({"service_tier": "priority"}),
        json!({"messages": saying(json!({"type": "image_url", "image_url": {"URL": URL}}))}),
    ];
    assert_denied(Chat, &chat);

    let namespace = json!({"type": "namespace", "tools": [{"type": "web_search"}]});
    let responses = [
        json!({"tools": [{"type": "mcp", "server_label": "x"}]}),
        json!({"tools": [{"type": "tool_search"}]}),
        json!({"input": [{"type": "additional_tools", "tools": [namespace]}]}),
        json!({"input": saying(json!({"type": "input_file", "file_url": URL}))}),
        json!({"input": saying(json!({"type": "input_image", "image_url": URL}))}),
        json!({"input": [{"id": "stored"}]}),
        json!({"previous_response_id": "r"}),
        json!({"background": true}),
        json!({"reasoning": {"mode": "pro"}}),
        json!({"prompt_cache_options": {"ttl": "12h"}}),
    ];
    assert_denied(Responses, &responses);
}

#[test]
fn nothing_that_makes_gemini_reach_out_or_keep_something_is_passed_on() {
    let file = json!({"fileData": {"fileUri": URL}});
    let requests = [
        json!({"tools": [{"functionDeclarations": [], "urlContext": {}}]}),
        json!({"tools": {"google_search": {}}}),
        json!({"cachedContent": "c"}),
        json!({"contents": [{"parts": [{"file_data": {"file_uri": URL}}]}]}),
        json!({"contents": [{"parts": [{"functionResponse": {"parts": [file]}}]}]}),
    ];
    assert_denied(Generate, &requests);
}

#[test]
fn the_operator_can_allow_a_field_that_the_gateway_does_not_know() {
    let sent = send_to("", Chat, json!({"new_knob": 1}), &["new_knob".into()]).unwrap();
    assert_eq!(sent.body["new_knob"], 1);
}

#[test]
fn a_url_that_is_only_text_or_a_tools_argument_passes() {
    let arguments = json!({"url": "https://a.example", "type": "web_search"});
    let schema = json!({"type": "object", "properties": {"url": {"type": "string"}}});
    let request = json!({
        "messages": saying(json!({"type": "tool_use", "input": arguments})),
        "tools": [{"name": "fetch", "input_schema": schema}],
    });
    assert!(send(Messages, request).is_ok());

    let parts = json!([
        {"functionCall": {"args": arguments}},
        {"functionResponse": {"response": arguments}},
    ]);
    assert!(send(Generate, json!({"contents": [{"parts": parts}]})).is_ok());
}

#[test]
fn every_request_leaves_with_the_limit_that_was_reserved() {
    let sent = send(Responses, json!({"max_output_tokens": null})).unwrap();
    assert_eq!(sent.body["max_output_tokens"], 32_768);
    assert_eq!(sent.limits.output, 32_768);

    let sent = send(Chat, json!({"n": 3})).unwrap();
    assert_eq!(sent.body["max_completion_tokens"], 16_384);
    assert_eq!(sent.limits.output, 3 * 16_384);

    let sent = send(Chat, json!({"max_tokens": 900, "max_completion_tokens": 1})).unwrap();
    assert_eq!(sent.body["max_tokens"], 900);
    assert_eq!(sent.limits.output, 900);

    let snake_case = json!({"generation_config": {"max_output_tokens": 70, "candidate_count": 2}});
    let sent = send(Generate, snake_case).unwrap();
    assert_eq!(sent.body["generationConfig"]["maxOutputTokens"], 70);
    assert_eq!(sent.limits.output, 140);
}

#[test]
fn a_limit_must_be_a_whole_number_above_zero() {
    for limit in [json!(0), json!(-1), json!("9"), json!(1.5)] {
        let sent = send(Messages, json!({"max_tokens": limit}));
        assert!(sent.is_err(), "{limit}");
    }
}

#[test]
fn a_chat_reports_its_usage_and_is_not_stored() {
    let request =
        json!({"stream": true, "store": true, "stream_options": {"include_usage": false}});
    let sent = send(Chat, request).unwrap();
    assert_eq!(sent.body["stream_options"]["include_usage"], true);
    assert_eq!(sent.body["store"], false);
}

fn max_input(part: Value) -> u64 {
    let sent = send(Responses, json!({"input": saying(part)})).unwrap();
    sent.limits.input
}

#[test]
fn small_media_can_be_many_tokens() {
    let text = json!({"type": "input_text", "text": "é".repeat(5_000)});
    assert!(max_input(text) > 10_000);
    let image = json!({"type": "input_image", "image_url": "data:image/png;base64,AA"});
    assert!(max_input(image) > TOKENS_PER_IMAGE);
    let file = json!({"type": "input_file", "file_data": "AA"});
    assert_eq!(max_input(file), MAX_INPUT_TOKENS);
}

fn tier_sent(host: &str, endpoint: Endpoint, request: Value) -> Value {
    let mut sent = send_to(host, endpoint, request, &[]).unwrap();
    sent.body["service_tier"].take()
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
