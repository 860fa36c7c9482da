use paddock_trust::Reason;

use super::{Endpoint::*, *};

fn prepare(endpoint: Endpoint, mut request: Value, features: &[String]) -> Result<(Value, Bound)> {
    if endpoint != Generate && request.get("model").is_none() {
        request["model"] = "m".into();
    }
    let prepared = endpoint.prepare(
        ("", "/v1beta/models/m:generateContent"),
        request.to_string().as_bytes(),
        features,
    )?;
    Ok((
        serde_json::from_slice(&prepared.body).unwrap(),
        prepared.bound.unwrap(),
    ))
}

fn saying(part: Value) -> Value {
    json!([{"role": "user", "content": [part]}])
}

#[test]
fn nothing_that_makes_a_provider_reach_out_or_keep_something_is_passed_on() {
    let url = "https://outside.example/x";
    let image = json!({"type": "image", "source": {"type": "url", "url": url}});
    let cases = [
        (
            Messages,
            json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ),
        (
            Messages,
            json!({"tools": [{"type": "bash_code_execution"}]}),
        ),
        (Messages, json!({"tools": [{"type": "invented_next_year"}]})),
        (Messages, json!({"mcp_servers": [{"name": "x"}]})),
        (Messages, json!({"thread": {}})),
        (Messages, json!({"speed": "fast"})),
        (
            Messages,
            json!({"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        ),
        (Messages, json!({"messages": saying(image.clone())})),
        (
            Messages,
            json!({"messages": saying(json!({"type": "tool_result", "content": [image]}))}),
        ),
        (
            Messages,
            json!({"messages": saying(json!({"type": "document", "source": {"type": "file", "file_id": "f"}}))}),
        ),
        (Chat, json!({"web_search_options": {}})),
        (Chat, json!({"model": "gpt-4o-search-preview"})),
        (Chat, json!({"model": "vendor/m:online"})),
        (Chat, json!({"service_tier": "priority"})),
        (
            Chat,
            json!({"messages": saying(json!({"type": "image_url", "image_url": {"URL": url}}))}),
        ),
        (
            Responses,
            json!({"tools": [{"type": "mcp", "server_label": "x"}]}),
        ),
        (Responses, json!({"tools": [{"type": "tool_search"}]})),
        (
            Responses,
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"type": "web_search"}]}]}]}),
        ),
        (
            Responses,
            json!({"input": saying(json!({"type": "input_file", "file_url": url}))}),
        ),
        (
            Responses,
            json!({"input": saying(json!({"type": "input_image", "image_url": url}))}),
        ),
        (Responses, json!({"input": [{"id": "stored"}]})),
        (Responses, json!({"previous_response_id": "r"})),
        (Responses, json!({"background": true})),
        (Responses, json!({"reasoning": {"mode": "pro"}})),
        (Responses, json!({"prompt_cache_options": {"ttl": "12h"}})),
        (
            Generate,
            json!({"tools": [{"functionDeclarations": [], "urlContext": {}}]}),
        ),
        (Generate, json!({"tools": {"google_search": {}}})),
        (Generate, json!({"cachedContent": "c"})),
        (
            Generate,
            json!({"contents": [{"parts": [{"file_data": {"file_uri": url}}]}]}),
        ),
        (
            Generate,
            json!({"contents": [{"parts": [{"functionResponse": {"parts": [{"fileData": {"fileUri": url}}]}}]}]}),
        ),
    ];
    for (endpoint, request) in cases {
        let refused = prepare(endpoint, request.clone(), &[])
            .err()
            .map(|error| error.reason);
        assert_eq!(refused, Some(Reason::ProviderFeatureDenied), "{request}");
    }
    assert!(prepare(Chat, json!({"new_knob": 1}), &["new_knob".into()]).is_ok());
}

#[test]
fn a_url_that_is_only_text_or_a_tools_argument_passes() {
    let arguments = json!({"url": "https://a.example", "type": "web_search"});
    let schema = json!({"type": "object", "properties": {"url": {"type": "string"}}});
    let call = saying(json!({"type": "tool_use", "input": arguments}));
    assert!(
        prepare(
            Messages,
            json!({"messages": call, "tools": [{"name": "fetch", "input_schema": schema}]}),
            &[]
        )
        .is_ok()
    );
    let parts = json!([{"functionCall": {"args": arguments}}, {"functionResponse": {"response": arguments}}]);
    assert!(prepare(Generate, json!({"contents": [{"parts": parts}]}), &[]).is_ok());
}

#[test]
fn every_request_leaves_with_the_cap_that_was_reserved() {
    let sent = |endpoint, request, place: &str| {
        let (sent, bound) = prepare(endpoint, request, &[]).unwrap();
        (sent.pointer(place).and_then(Value::as_u64), bound.output)
    };
    assert_eq!(
        sent(
            Responses,
            json!({"max_output_tokens": null}),
            "/max_output_tokens"
        ),
        (Some(32_768), 32_768)
    );
    assert_eq!(
        sent(Chat, json!({"n": 3}), "/max_completion_tokens"),
        (Some(16_384), 3 * 16_384)
    );
    assert_eq!(
        sent(
            Chat,
            json!({"max_tokens": 900, "max_completion_tokens": 1}),
            "/max_tokens"
        ),
        (Some(900), 900)
    );
    let snake = json!({"generation_config": {"max_output_tokens": 70, "candidate_count": 2}});
    assert_eq!(
        sent(Generate, snake, "/generationConfig/maxOutputTokens"),
        (Some(70), 140)
    );
    for cap in [json!(0), json!(-1), json!("9"), json!(1.5)] {
        assert!(prepare(Messages, json!({"max_tokens": cap}), &[]).is_err());
    }
    let quiet = json!({"stream": true, "store": true, "stream_options": {"include_usage": false}});
    let (chat, _) = prepare(Chat, quiet, &[]).unwrap();
    assert_eq!(
        (&chat["stream_options"]["include_usage"], &chat["store"]),
        (&json!(true), &json!(false))
    );
}

#[test]
fn small_media_can_be_many_tokens() {
    let input = |part| {
        prepare(Responses, json!({"input": saying(part)}), &[])
            .unwrap()
            .1
            .input
    };
    assert!(input(json!({"type": "input_text", "text": "é".repeat(5_000)})) > 10_000);
    assert!(
        input(json!({"type": "input_image", "image_url": "data:image/png;base64,AA"})) > PER_IMAGE
    );
    assert_eq!(
        input(json!({"type": "input_file", "file_data": "AA"})),
        LONGEST_INPUT
    );
}

#[test]
fn only_the_endpoints_that_can_be_metered_are_found() {
    for (api, path) in [
        (ModelApi::Anthropic, "/v1/files"),
        (ModelApi::Anthropic, "/v1/messages/batches"),
        (ModelApi::Openai, "/v1/files/x/../../responses"),
        (ModelApi::Openai, "/v1/embeddings"),
        (ModelApi::Gemini, "/upload/v1beta/files"),
        (ModelApi::Gemini, "/v1beta/models/m:batchGenerateContent"),
    ] {
        assert!(Endpoint::find(api, &Method::POST, path).is_err(), "{path}");
    }
}

#[test]
fn a_provider_is_asked_for_the_tier_that_the_prices_are_for() {
    let sent = |endpoint: Endpoint, host, request: Value| {
        let prepared = endpoint
            .prepare((host, "/"), request.to_string().as_bytes(), &[])
            .unwrap();
        serde_json::from_slice::<Value>(&prepared.body).unwrap()["service_tier"].take()
    };
    assert_eq!(
        sent(Responses, "api.openai.com", json!({"model": "m"})),
        "default"
    );
    assert_eq!(
        sent(
            Chat,
            "api.openai.com",
            json!({"model": "m", "service_tier": "auto"})
        ),
        "default"
    );
    assert_eq!(
        sent(
            Chat,
            "localhost",
            json!({"model": "m", "service_tier": "auto"})
        ),
        Value::Null
    );
    assert_eq!(
        sent(
            Messages,
            "api.anthropic.com",
            json!({"model": "m", "service_tier": "standard_only"})
        ),
        "standard_only"
    );
}
