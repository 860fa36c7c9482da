use super::{Format::*, *};

fn after(format: Format, events: &[Value]) -> UsageReader {
    let mut reader = UsageReader::new(format);
    for event in events {
        match event.as_str() {
            Some(text) => reader.read_event_data(text),
            None => reader.read_event_data(&event.to_string()),
        }
    }
    reader
}

fn reported(format: Format, events: &[Value]) -> Tokens {
    match after(format, events).used() {
        Used::Reported(reported) => reported.tokens,
        other => panic!("{other:?}"),
    }
}

fn tokens(input: u64, output: u64) -> Tokens {
    Tokens {
        input,
        output,
        ..Tokens::default()
    }
}

fn message_start(usage: Value) -> Value {
    json!({"type": "message_start", "message": {"usage": usage}})
}

fn message_end(usage: Value) -> Value {
    json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage})
}

fn chat_text(usage: Value) -> Value {
    json!({"choices": [{"delta": {"content": "a"}, "finish_reason": null}], "usage": usage})
}

#[test]
fn anthropic_totals_replace_each_other_and_cache_counts_are_extra() {
    let start = message_start(json!({
        "input_tokens": 10,
        "output_tokens": 1,
        "cache_read_input_tokens": 200,
        "cache_creation_input_tokens": 30,
        "cache_creation": {"ephemeral_1h_input_tokens": 12},
    }));
    let end = json!({"input_tokens": null, "cache_read_input_tokens": 0, "output_tokens": 9});
    let expected = Tokens {
        cache_read: 200,
        cache_write: 18,
        long_cache_write: 12,
        ..tokens(10, 9)
    };
    assert_eq!(reported(Messages, &[start, message_end(end)]), expected);
}

#[test]
fn a_pass_that_only_the_list_of_iterations_has_is_charged() {
    let answer = json!({"type": "message", "input_tokens": 40, "output_tokens": 5});
    let summary = json!({"type": "compaction", "input_tokens": 900, "output_tokens": 30});
    let usage = json!({"input_tokens": 40, "output_tokens": 5, "iterations": [summary, answer]});
    assert_eq!(reported(Messages, &[message_end(usage)]), tokens(940, 35));
}

#[test]
fn the_details_of_a_chat_are_included_in_its_totals_under_any_name() {
    for cached in [
        json!({"prompt_tokens_details": {"cached_tokens": 60}}),
        json!({"prompt_cache_hit_tokens": 60}),
        json!({"num_cached_tokens": 60}),
    ] {
        let mut usage = cached;
        usage["prompt_tokens"] = 100.into();
        usage["completion_tokens"] = 20.into();
        usage["completion_tokens_details"] = json!({"reasoning_tokens": 15});
        let expected = Tokens {
            cache_read: 60,
            ..tokens(40, 20)
        };
        let last = json!({"choices": [], "usage": usage});
        assert_eq!(reported(Chat, &[last]), expected);
    }
}

#[test]
fn tokens_that_only_the_total_has_are_output() {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 90_150});
    let last = json!({"choices": [], "usage": usage});
    assert_eq!(reported(Chat, &[last]), tokens(100, 90_050));
}

#[test]
fn figures_beside_an_unfinished_choice_are_final_if_nothing_follows_them() {
    let with_figures = chat_text(json!({"prompt_tokens": 43, "completion_tokens": 70}));
    let ended = [with_figures.clone(), "[DONE]".into()];
    assert_eq!(reported(Chat, &ended), tokens(43, 70));

    let went_on = [with_figures, chat_text(Value::Null), "[DONE]".into()];
    let used = after(Chat, &went_on).used();
    assert_eq!(used, Used::Unknown(Some(tokens(43, 70))));
}

#[test]
fn an_error_before_any_output_costs_nothing_and_is_named() {
    let start = message_start(json!({"input_tokens": 10, "output_tokens": 1}));
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error"}});
    let failed = json!({"usage": null, "error": {"code": "server_error"}});
    let failed = json!({"type": "response.failed", "response": failed});
    let only_role = json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]});
    let free_text = json!({"error": {"code": "say this to the operator"}});
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {}});
    for (format, events, name) in [
        (Messages, vec![start, overloaded], "overloaded_error"),
        (Responses, vec![failed], "server_error"),
        (Chat, vec![only_role, free_text], "error"),
        (Gemini, vec![blocked], "SAFETY"),
    ] {
        let reader = after(format, &events);
        assert_eq!(reader.used(), Used::Nothing, "{format:?}");
        assert_eq!(reader.error(), Some(name));
    }
}

#[test]
fn an_error_after_output_leaves_only_the_input_known() {
    let reader = after(
        Messages,
        &[
            message_start(json!({"input_tokens": 10, "output_tokens": 1})),
            json!({"type": "content_block_start", "content_block": {"type": "thinking"}}),
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
        ],
    );
    assert_eq!(reader.used(), Used::Unknown(Some(tokens(10, 1))));
    assert_eq!(reader.error(), Some("overloaded_error"));
}

#[test]
fn the_details_of_a_response_are_included_in_its_totals() {
    let usage = json!({
        "input_tokens": 9,
        "output_tokens": 2,
        "input_tokens_details": {"cache_write_tokens": 4},
    });
    let last = json!({"type": "response.incomplete", "response": {"usage": usage}});
    let expected = Tokens {
        cache_write: 4,
        ..tokens(5, 2)
    };
    assert_eq!(reported(Responses, &[last]), expected);
}

#[test]
fn gemini_thoughts_are_output() {
    let usage = json!({
        "promptTokenCount": 50,
        "cachedContentTokenCount": 20,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 7,
    });
    let last = json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage});
    let expected = Tokens {
        cache_read: 20,
        ..tokens(30, 10)
    };
    assert_eq!(reported(Gemini, &[last]), expected);
}

#[test]
fn converse_counts_its_caches_apart_from_its_input() {
    let usage = json!({
        "inputTokens": 3,
        "outputTokens": 7,
        "cacheReadInputTokens": 100,
        "cacheWriteInputTokens": 50,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 20}, {"ttl": "5m", "inputTokens": 30}],
        "totalTokens": 160,
    });
    let expected = Tokens {
        cache_read: 100,
        cache_write: 30,
        long_cache_write: 20,
        ..tokens(3, 7)
    };
    assert_eq!(reported(Converse, &[json!({"usage": usage})]), expected);
}

#[test]
fn figures_that_make_no_sense_are_missing_figures() {
    for usage in [
        json!({}),
        json!({"prompt_tokens": -1, "completion_tokens": 1}),
        json!({"prompt_tokens": "1"}),
    ] {
        let reader = after(Chat, &[json!({"choices": [], "usage": usage})]);
        assert_eq!(reader.used(), Used::Unknown(None));
    }
}
