//! The events of Anthropic's Messages API.

use serde_json::{Value, json};

use super::{REASONING, REASONING_SIGNATURE, Turn, new_id, text_of};

/// A content block as it starts, and the deltas that complete it.
struct Block {
    start: Value,
    deltas: Vec<Value>,
}

pub fn events(request: &Value, turn: &Turn) -> Vec<Value> {
    let mut blocks = vec![thinking_block(), text_block(request, turn)];
    let mut stop_reason = "end_turn";
    if let Some((name, arguments)) = &turn.call {
        blocks.push(tool_use_block(name, arguments));
        stop_reason = "tool_use";
    }

    let mut events = vec![message_start(request, turn), json!({"type": "ping"})];
    for (index, block) in blocks.into_iter().enumerate() {
        let start = block.start;
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in block.deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(message_delta(stop_reason, turn));
    events.push(json!({"type": "message_stop"}));
    events
}

fn message_start(request: &Value, turn: &Turn) -> Value {
    // A request to a cloud has its model in the path.
    let model = request["model"].as_str().unwrap_or("claude-sonnet-4-5");
    let usage = json!({
        "input_tokens": turn.input - turn.cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": turn.cached,
        "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
        "output_tokens": 1,
        "service_tier": "standard",
        "inference_geo": "not_available",
    });
    let message = json!({
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": null,
        "stop_sequence": null,
        "stop_details": null,
        "usage": usage,
    });
    json!({"type": "message_start", "message": message})
}

/// Its counts are totals, so it repeats the input.
fn message_delta(stop_reason: &str, turn: &Turn) -> Value {
    json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason, "stop_sequence": null, "stop_details": null},
        "usage": {
            "input_tokens": turn.input - turn.cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": turn.cached,
            "output_tokens": turn.output,
            "output_tokens_details": {"thinking_tokens": 1},
        },
    })
}

fn thinking_block() -> Block {
    Block {
        start: json!({"type": "thinking", "thinking": "", "signature": ""}),
        deltas: vec![
            json!({"type": "thinking_delta", "thinking": REASONING}),
            json!({"type": "signature_delta", "signature": REASONING_SIGNATURE}),
        ],
    }
}

/// If the conversation opens with a text document, the block cites the whole of it.
fn text_block(request: &Value, turn: &Turn) -> Block {
    let mut start = json!({"type": "text", "text": ""});
    let mut deltas = Vec::new();
    let document = &request["messages"][0]["content"][0];
    if let Some(cited_text) = document["source"]["data"].as_str() {
        let citation = json!({
            "type": "char_location",
            "cited_text": cited_text,
            "document_index": 0,
            "document_title": document["title"],
            "start_char_index": 0,
            "end_char_index": cited_text.len(),
        });
        start["citations"] = json!([]);
        deltas.push(json!({"type": "citations_delta", "citation": citation}));
    }
    deltas.push(json!({"type": "text_delta", "text": text_of(turn)}));
    Block { start, deltas }
}

fn tool_use_block(name: &str, arguments: &Value) -> Block {
    Block {
        start: json!({
            "type": "tool_use",
            "id": new_id("toolu_"),
            "name": name,
            "input": {},
            "caller": {"type": "direct"},
        }),
        deltas: vec![
            json!({"type": "input_json_delta", "partial_json": ""}),
            json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
        ],
    }
}
