//! The events of OpenAI's Responses API.

use serde_json::{Value, json};

use super::{CREATED_AT, REASONING_SIGNATURE, Turn, new_id, text_of};

/// An item of the output.
struct Item {
    /// As it is first announced.
    added: Value,
    /// The events that fill it in, without the fields that say which item they are for.
    progress: Vec<Value>,
    done: Value,
}

pub fn events(request: &Value, turn: &Turn) -> Vec<Value> {
    let mut items = vec![reasoning_item(), message_item(turn)];
    match &turn.call {
        Some((name, Value::String(input))) => items.push(custom_tool_item(name, input)),
        Some((name, arguments)) => items.push(function_item(name, &arguments.to_string())),
        None => {}
    }

    let mut response = new_response(request);
    let mut events = vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.in_progress", "response": response}),
    ];
    let mut output = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        output.push(item.done.clone());
        events.extend(item_events(index, item));
    }

    response["status"] = json!("completed");
    response["output"] = json!(output);
    response["usage"] = json!({
        "input_tokens": turn.input,
        "input_tokens_details": {"cached_tokens": turn.cached},
        "output_tokens": turn.output,
        "output_tokens_details": {"reasoning_tokens": 1},
        "total_tokens": turn.input + turn.output,
    });
    events.push(json!({"type": "response.completed", "response": response}));
    for (number, event) in events.iter_mut().enumerate() {
        event["sequence_number"] = json!(number);
    }
    events
}

/// A response repeats much of its request, and has a null error and usage until it ends.
fn new_response(request: &Value) -> Value {
    json!({
        "id": new_id("resp_"),
        "object": "response",
        "created_at": CREATED_AT,
        "status": "in_progress",
        "background": false,
        "error": null,
        "incomplete_details": null,
        "instructions": request["instructions"],
        "model": request["model"],
        "output": [],
        "parallel_tool_calls": true,
        "previous_response_id": null,
        "service_tier": "default",
        "tool_choice": "auto",
        "tools": request["tools"],
        "usage": null,
    })
}

fn item_events(index: usize, item: Item) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.output_item.added", "item": item.added})];
    for mut event in item.progress {
        event["item_id"] = item.done["id"].clone();
        events.push(event);
    }
    events.push(json!({"type": "response.output_item.done", "item": item.done}));
    for event in &mut events {
        event["output_index"] = json!(index);
    }
    events
}

fn reasoning_item() -> Item {
    let done = json!({
        "id": new_id("rs_"),
        "type": "reasoning",
        "content": [],
        "summary": [],
        "encrypted_content": REASONING_SIGNATURE,
    });
    Item {
        added: done.clone(),
        progress: Vec::new(),
        done,
    }
}

fn message_item(turn: &Turn) -> Item {
    let phase = match turn.call {
        Some(_) => "commentary",
        None => "final_answer",
    };
    let added = json!({
        "id": new_id("msg_"),
        "type": "message",
        "status": "in_progress",
        "role": "assistant",
        "phase": phase,
        "content": [],
    });
    let text = text_of(turn);
    let mut progress = vec![
        json!({"type": "response.content_part.added", "part": text_part("")}),
        json!({"type": "response.output_text.delta", "delta": text, "logprobs": []}),
        json!({"type": "response.output_text.done", "text": text, "logprobs": []}),
        json!({"type": "response.content_part.done", "part": text_part(text)}),
    ];
    for event in &mut progress {
        event["content_index"] = json!(0);
    }
    Item {
        done: completed(&added, "content", json!([text_part(text)])),
        added,
        progress,
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

fn function_item(name: &str, arguments: &str) -> Item {
    let added = json!({
        "id": new_id("fc_"),
        "type": "function_call",
        "status": "in_progress",
        "call_id": new_id("call_"),
        "name": name,
        "arguments": "",
    });
    let progress = vec![
        json!({"type": "response.function_call_arguments.delta", "delta": arguments}),
        json!({"type": "response.function_call_arguments.done", "arguments": arguments}),
    ];
    Item {
        done: completed(&added, "arguments", json!(arguments)),
        added,
        progress,
    }
}

fn custom_tool_item(name: &str, input: &str) -> Item {
    let added = json!({
        "id": new_id("ctc_"),
        "type": "custom_tool_call",
        "status": "in_progress",
        "call_id": new_id("call_"),
        "name": name,
        "input": "",
    });
    let progress = vec![
        json!({"type": "response.custom_tool_call_input.delta", "delta": input}),
        json!({"type": "response.custom_tool_call_input.done", "input": input}),
    ];
    Item {
        done: completed(&added, "input", json!(input)),
        added,
        progress,
    }
}

/// The item `added`, once its `field` has been streamed.
fn completed(added: &Value, field: &str, value: Value) -> Value {
    let mut done = added.clone();
    done["status"] = json!("completed");
    done[field] = value;
    done
}
