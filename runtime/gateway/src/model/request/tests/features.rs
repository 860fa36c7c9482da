//! What a request may and may not ask of a provider.

use super::*;

/// Asserts that each request is refused for a reason, which no apply file can lift.
fn assert_refused(format: Format, requests: &[Value]) {
    for request in requests {
        let objections = send(format, request.clone()).objections;
        let is_refused = objections.iter().any(|found| found.reason.is_some());
        assert!(is_refused, "{request}");
    }
}

fn assert_passed(format: Format, requests: &[Value]) {
    for request in requests {
        assert_eq!(send(format, request.clone()).objections, [], "{request}");
    }
}

#[test]
fn nothing_that_makes_anthropic_reach_out_or_keep_something_is_passed_on() {
    let image = json!({"type": "image", "source": {"type": "url", "url": URL}});
    let stored_file = json!({"type": "document", "source": {"type": "file", "file_id": "f"}});
    let unfinished = json!({"type": "server_tool_use", "id": "s", "name": "web_fetch"});
    let requests = [
        json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        json!({"tools": [{"type": "bash_code_execution"}]}),
        json!({"mcp_servers": [{"name": "x"}]}),
        json!({"thread": {}}),
        json!({"speed": "fast"}),
        json!({"messages": saying(image.clone())}),
        json!({"messages": saying(json!({"type": "tool_result", "content": [image]}))}),
        json!({"messages": saying(stored_file)}),
        json!({"messages": saying(unfinished)}),
    ];
    assert_refused(Messages, &requests);
}

#[test]
fn nothing_that_makes_openai_or_a_router_reach_out_or_keep_something_is_passed_on() {
    let chat = [
        json!({"web_search_options": {}}),
        json!({"plugins": [{"id": "web"}]}),
        json!({"tools": [{"type": "openrouter:web_search"}]}),
        json!({"model": "gpt-4o-search-preview"}),
        json!({"model": "vendor/m:online"}),
        json!({"model": "vendor/m@preset/p"}),
        json!({"service_tier": "priority"}),
    ];
    assert_refused(Chat, &chat);

    let namespace = json!({"type": "namespace", "tools": [{"type": "web_search"}]});
    let responses = [
        json!({"tools": [{"type": "mcp", "server_label": "x"}]}),
        json!({"tools": [{"type": "shell"}]}),
        json!({"input": [{"type": "additional_tools", "tools": [namespace]}]}),
        json!({"previous_response_id": "r"}),
        json!({"background": true}),
        json!({"reasoning": {"mode": "pro"}}),
        json!({"context_management": [{"type": "compaction"}]}),
    ];
    assert_refused(Responses, &responses);
    let reference = json!({"input": [{"id": "stored"}]});
    assert!(Gateway::default().send(Responses, reference).is_err());
}

#[test]
fn nothing_that_makes_google_or_bedrock_reach_out_or_keep_something_is_passed_on() {
    let file = json!({"fileData": {"fileUri": URL}});
    let template = "projects/theirs/locations/l/templates/t";
    let gemini = [
        json!({"tools": [{"functionDeclarations": [], "urlContext": {}}]}),
        json!({"tools": {"google_search": {}}}),
        json!({"tools": [[{"urlContext": {}}]]}),
        json!({"contents": [[{"parts": []}]]}),
        json!({"cachedContent": "c"}),
        json!({"modelArmorConfig": {"prompt_template_name": template}}),
        json!({"contents": [{"parts": [{"file_data": {"file_uri": URL}}]}]}),
        json!({"contents": [{"parts": [{"functionResponse": {"parts": [file]}}]}]}),
    ];
    assert_refused(Gemini, &gemini);

    let in_bucket = json!({"image": {"source": {"s3Location": {"uri": "s3://b/k"}}}});
    let converse = [
        json!({"messages": saying(in_bucket)}),
        json!({"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}),
        json!({"guardrailConfig": {"guardrailIdentifier": "arn:aws:bedrock:r:2:guardrail/g"}}),
        json!({"performanceConfig": {"latency": "optimized"}}),
    ];
    assert_refused(Converse, &converse);
}

#[test]
fn an_address_is_refused_in_every_spelling() {
    let parts = [
        json!({"type": "image_url", "image_url": {"URL": URL}}),
        json!({"type": "image_url", "image_url": URL}),
        json!({"type": "image_url", "image_url": [URL]}),
        json!({"type": "image_url", "image_url": {"url": "//outside.example"}}),
        json!({"type": "image_url", "image_url": {"type": "web_search_result", "url": URL}}),
        json!({"type": "input_audio", "input_audio": {"type": "text", "data": URL}}),
        json!({"type": "document_url", "document_url": URL}),
        json!({"type": "file", "file": {"file_data": URL}}),
        json!({"type": "file", "file": {"fileData": "outside.example/x"}}),
        json!({"type": "input_audio", "input_audio": {"data": URL}}),
        json!({"type": "image", "image": " \tHT\nTPS:outside.example"}),
        json!({"type": "image", "source": "gs://bucket/x"}),
        json!({"annotations": [{"type": "file", "file": {"content": [{"image_url": URL}]}}]}),
    ];
    assert_refused(Chat, &parts.map(|part| json!({"messages": saying(part)})));
}

#[test]
fn a_value_that_would_take_long_to_check_is_refused_unread() {
    let under_long_key = json!({"k".repeat(1 << 20): vec![0; 90_000]});
    let many_types = json!({"type": vec!["server_tool_use"; 90_000], "id": "i".repeat(1 << 20)});
    let parts = [under_long_key, many_types];
    assert_refused(Chat, &parts.map(|part| json!({"messages": saying(part)})));
}

#[test]
fn a_setting_cannot_be_given_by_its_number() {
    assert_eq!(send(Gemini, json!({"serviceTier": 3})).objections.len(), 1);
}

#[test]
fn a_request_to_count_is_checked_inside_its_wrapper() {
    let searching = json!({"tools": [{"googleSearch": {}}]});
    let fetching = json!({"tools": [{"type": "web_fetch_20250910"}]}).to_string();
    let invoke = json!({"invokeModel": {"body": BASE64_STANDARD.encode(fetching)}});
    for (format, request) in [
        (Gemini, json!({"generateContentRequest": searching})),
        (Converse, json!({"input": invoke})),
    ] {
        let prepared = Gateway::default().prepare(&endpoint(format, Operation::Count), request);
        assert_eq!(prepared.unwrap().objections.len(), 1, "{format:?}");
    }
}

#[test]
fn what_a_provider_sent_may_be_sent_back() {
    let citation = json!({"type": "web_search_result_location", "url": URL});
    let found = json!({"type": "web_search_result", "url": URL, "encrypted_content": "AA"});
    let blocks = json!([
        {"type": "tool_use", "id": "t", "input": {}, "caller": {"type": "direct"}},
        {"type": "text", "text": "a", "citations": [citation, {"type": "char_location"}]},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": URL}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [found]},
    ]);
    let messages = json!([{"role": "assistant", "content": blocks}]);
    assert_passed(Messages, &[json!({"messages": messages})]);

    let message = json!({
        "role": "assistant",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "a.b:c"}],
        "annotations": [{"type": "url_citation", "url_citation": {"url": URL}}],
    });
    assert_passed(Chat, &[json!({"messages": [message]})]);
}

#[test]
fn ordinary_options_of_compatible_servers_pass() {
    let chat = [
        json!({"thinking": {"type": "enabled"}, "reasoning": {"effort": "low"}}),
        json!({"reasoning_format": "parsed", "usage": {"include": true}, "labels": {"a": "b"}}),
        json!({"model": "nousresearch/hermes", "service_tier": "flex", "plugins": []}),
    ];
    assert_passed(Chat, &chat);
    assert_passed(Gemini, &[json!({"labels": {"type": "review"}})]);
}

#[test]
fn a_url_that_is_only_text_or_a_tools_argument_passes() {
    let arguments = json!({"url": URL, "type": "web_search"});
    let schema = json!({"type": "object", "properties": {"url": {"type": "string"}}});
    let page = json!({"type": "document", "source": {"type": "text", "data": URL}});
    let messages = [
        json!({"messages": saying(json!({"type": "tool_use", "input": arguments}))}),
        json!({"messages": saying(json!({"type": "text", "text": URL}))}),
        json!({"messages": saying(page)}),
        json!({"tools": [{"name": "fetch", "input_schema": schema}]}),
    ];
    assert_passed(Messages, &messages);

    let parts = json!([
        {"functionCall": {"args": arguments}},
        {"functionResponse": {"response": arguments}},
    ]);
    assert_passed(Gemini, &[json!({"contents": [{"parts": parts}]})]);
}

#[test]
fn an_unknown_name_is_refused_with_the_way_to_allow_it() {
    let request = json!({"new_knob": 1, "tools": [{"type": "invented_next_year"}]});
    let objections = send(Chat, request.clone()).objections;
    let names: Vec<_> = objections.iter().map(|found| &found.name).collect();
    assert_eq!(names, ["new_knob", "invented_next_year"]);
    assert!(objections[0].refusal().message.contains("`modelFeatures`"));

    let gateway = Gateway {
        allowed_features: names.into_iter().cloned().collect(),
        ..Gateway::default()
    };
    let sent = gateway.send(Chat, request).unwrap();
    assert_eq!(sent.objections, []);
    assert_eq!(sent.body["new_knob"], 1);
}
