//! The most that a request is taken to cost.

use paddock_api::runs::Usage;

use super::*;
use crate::model::{cost_bound::covers, prices::Caching};

fn max_input(part: Value) -> u64 {
    let request = json!({"model": "gpt-5", "input": saying(part), "max_output_tokens": 1});
    send(Responses, request).bound.most().tokens - 1
}

#[test]
fn small_media_can_be_many_tokens_but_no_more_than_the_model_reads() {
    let text = json!({"type": "input_text", "text": "é".repeat(5_000)});
    assert!(max_input(text) > 10_000);
    let image = json!({"type": "input_image", "image_url": "data:image/png;base64,AA"});
    assert!(max_input(image) > 50_000);
    let file = json!({"type": "input_file", "file_data": "AA"});
    assert_eq!(max_input(file), 272_000);
}

/// A request with a long tool and a document, which the provider has counted as 5,000 tokens.
fn counted_request(gateway: &Gateway) -> Value {
    let document = json!({"type": "document", "source": {"type": "base64", "data": "AA"}});
    let marked = json!({"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}});
    let request = json!({
        "tools": [{"name": "t", "description": "x".repeat(10_000)}],
        "messages": [
            {"role": "user", "content": [document]},
            {"role": "user", "content": [marked]},
        ],
    });
    let sent = gateway.send(Messages, request.clone()).unwrap();
    assert_eq!(sent.bound.input.tokens, u64::MAX);
    gateway.counted.record(&sent.bound.input, 5_000);
    request
}

fn input_of(gateway: &Gateway, request: Value) -> u64 {
    gateway.send(Messages, request).unwrap().bound.input.tokens
}

fn add_turn(request: &mut Value, content: Value) {
    let messages = request["messages"].as_array_mut().unwrap();
    messages.push(json!({"role": "user", "content": content}));
}

#[test]
fn a_counted_prefix_is_taken_at_its_count_wherever_the_cache_marker_has_moved() {
    let gateway = Gateway::default();
    let mut request = counted_request(&gateway);
    request["messages"][1]["content"] = "Go on.".into();
    request["max_tokens"] = 77.into();
    add_turn(&mut request, "y".repeat(1_000).into());
    let tokens = input_of(&gateway, request);
    assert!((6_000..7_000).contains(&tokens), "{tokens}");
}

#[test]
fn a_count_is_not_used_once_the_model_the_settings_or_the_prefix_differ() {
    let gateway = Gateway::default();
    let counted = counted_request(&gateway);
    for (pointer, value) in [
        ("/tools/0/name", "other"),
        ("/messages/0/content/0/source/data", "BB"),
    ] {
        let mut request = counted.clone();
        *request.pointer_mut(pointer).unwrap() = value.into();
        assert_eq!(input_of(&gateway, request), u64::MAX, "{pointer}");
    }
    for field in ["model", "system"] {
        let mut request = counted.clone();
        request[field] = "other".into();
        assert_eq!(input_of(&gateway, request), u64::MAX, "{field}");
    }
}

#[test]
fn nothing_hides_behind_a_count() {
    let gateway = Gateway::default();
    let counted = counted_request(&gateway);

    let mut in_marker = counted.clone();
    in_marker["messages"][0]["cache_control"] = "z".repeat(50_000).into();
    assert!(input_of(&gateway, in_marker) > 55_000);

    let mut with_references = counted;
    let reference = json!({"type": "tool_reference", "tool_name": "t"});
    add_turn(&mut with_references, json!([reference, reference]));
    assert!(input_of(&gateway, with_references) > 25_000);
}

#[test]
fn a_tool_cannot_grow_behind_references_that_have_been_counted() {
    let gateway = Gateway::default();
    let references = vec![json!({"type": "tool_reference", "tool_name": "t"}); 100];
    let mut request = json!({"tools": [{"name": "t", "input_schema": {}}], "messages": []});
    add_turn(&mut request, references.into());
    let sent = gateway.send(Messages, request.clone()).unwrap();
    gateway.counted.record(&sent.bound.input, 1_000);

    request["tools"][0]["input_schema"]["metadata"] = "x".repeat(1_000).into();
    assert!(input_of(&gateway, request) > 100_000);
}

#[test]
fn the_count_of_a_prompt_that_may_have_been_truncated_is_not_used_again() {
    let gateway = Gateway::default();
    let request = json!({"truncation": "auto", "input": "x".repeat(50_000)});
    let input = || {
        gateway
            .send(Responses, request.clone())
            .unwrap()
            .bound
            .input
    };
    gateway.counted.record(&input(), 10);
    assert!(input().tokens > 50_000);
}

#[test]
fn each_pass_of_a_tool_search_or_a_compaction_is_reserved() {
    let compacting = json!({"context_management": {"edits": [{"type": "compact_20260112"}]}});
    assert_eq!(send(Messages, compacting).bound.passes, 2);
    let searching = json!({"tools": [{"type": "tool_search_tool_regex_20251119"}]});
    let sent = send(Messages, searching);
    assert_eq!(sent.objections, []);
    assert!(sent.bound.most().tokens > 10 * (sent.bound.input.tokens + 32_000));

    let hosted = send(Responses, json!({"tools": [{"type": "tool_search"}]}));
    assert_eq!(hosted.bound.passes, 10);
    assert_eq!(hosted.body["max_tool_calls"], 9);
    let by_client = json!({"tools": [{"type": "tool_search", "execution": "client"}]});
    assert_eq!(send(Responses, by_client).bound.passes, 1);
}

#[test]
fn only_the_cache_that_a_request_asks_for_is_reserved() {
    let caching = |request| send(Messages, request).bound.caching;
    assert_eq!(caching(json!({})), Caching::None);
    let marked = |ttl| json!({"cache_control": {"type": "ephemeral", "ttl": ttl}});
    assert_eq!(caching(marked("5m")), Caching::Short);
    assert_eq!(caching(marked("1h")), Caching::Long);
}

#[test]
fn the_output_is_lowered_to_exactly_what_a_reservation_pays_for() {
    let bound = send(Chat, json!({"model": "gpt-5", "n": 2})).bound;
    let least = bound.least();
    let with_more = |money_micros| Usage {
        tokens: u64::MAX,
        money_micros: least.money_micros + money_micros,
        ..least
    };
    // Each further token is paid twice, at 10 millionths.
    assert_eq!(bound.affordable_output(with_more(0)), Some(256));
    assert_eq!(bound.affordable_output(with_more(2_019)), Some(356));
    assert!(covers(with_more(1_000_000), bound.most()));
    assert_eq!(bound.affordable_output(with_more(1_000_000)), Some(16_384));
    assert_eq!(bound.affordable_output(Usage::default()), None);
}
