//! Chat Completions, as OpenAI and OpenRouter each stream them.

use serde_json::{Value, json};

use super::{
    Answer, CREATED_AT, REASONING, REASONING_SIGNATURE, Turn, new_id, server_sent_events, text_of,
};

/// OpenAI reports usage only if the request asks for it, in a last chunk that has no choice.
pub fn openai_answer(request: &Value, turn: &Turn) -> Answer {
    let envelope = json!({
        "id": new_id("chatcmpl-"),
        "object": "chat.completion.chunk",
        "created": CREATED_AT,
        "model": request["model"],
        "service_tier": "default",
        "system_fingerprint": "fp_0123456789",
        "choices": [],
        "usage": null,
        "obfuscation": "x1Yz",
    });
    let opening = json!({"role": "assistant", "content": null, "refusal": null});
    let mut chunks = choice_chunks(&envelope, vec![opening], turn);
    if request["stream_options"]["include_usage"] == true {
        let mut last = envelope;
        last["usage"] = usage(turn);
        chunks.push(last);
    }
    chunks.push(json!("[DONE]"));
    server_sent_events(&chunks)
}

/// OpenRouter opens with a comment, and streams the reasoning. It always reports usage, in a last
/// chunk that repeats the choice.
pub fn openrouter_answer(request: &Value, turn: &Turn) -> Answer {
    let envelope = json!({
        "id": new_id("gen-"),
        "object": "chat.completion.chunk",
        "created": CREATED_AT,
        "model": request["model"],
        "provider": "Anthropic",
    });
    let mut thought = reasoning_delta("text", REASONING);
    thought["reasoning"] = json!(REASONING);
    let signature = reasoning_delta("signature", REASONING_SIGNATURE);
    let mut chunks = choice_chunks(&envelope, vec![thought, signature], turn);

    let mut last = chunks.last().unwrap().clone();
    last["usage"] = usage(turn);
    last["usage"]["cost"] = json!(0.00225);
    last["usage"]["is_byok"] = json!(false);
    chunks.push(last);
    chunks.push(json!("[DONE]"));

    let mut answer = server_sent_events(&chunks);
    let comment = ": OPENROUTER PROCESSING\n\n";
    answer.chunks.insert(0, comment.into());
    answer
}

fn reasoning_delta(field: &str, value: &str) -> Value {
    let mut detail = json!({"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0});
    detail[field] = json!(value);
    json!({"role": "assistant", "content": "", "reasoning_details": [detail]})
}

/// A chunk for each of `deltas`, then those of the turn, and then one with the finish reason.
fn choice_chunks(envelope: &Value, mut deltas: Vec<Value>, turn: &Turn) -> Vec<Value> {
    deltas.push(json!({"content": text_of(turn)}));
    let mut finish_reason = "stop";
    if let Some((name, arguments)) = &turn.call {
        let function = json!({"name": name, "arguments": ""});
        let id = new_id("call_");
        let start = json!({"index": 0, "id": id, "type": "function", "function": function});
        let rest = json!({"index": 0, "function": {"arguments": arguments.to_string()}});
        deltas.push(json!({"tool_calls": [start]}));
        deltas.push(json!({"tool_calls": [rest]}));
        finish_reason = "tool_calls";
    }

    let mut chunks = Vec::new();
    for delta in deltas {
        chunks.push(chunk(envelope, delta, None));
    }
    chunks.push(chunk(envelope, json!({}), Some(finish_reason)));
    chunks
}

fn chunk(envelope: &Value, delta: Value, finish_reason: Option<&str>) -> Value {
    let mut chunk = envelope.clone();
    chunk["choices"] =
        json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish_reason}]);
    chunk
}

fn usage(turn: &Turn) -> Value {
    json!({
        "prompt_tokens": turn.input,
        "completion_tokens": turn.output,
        "total_tokens": turn.input + turn.output,
        "prompt_tokens_details": {"cached_tokens": turn.cached, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 1, "audio_tokens": 0},
    })
}
