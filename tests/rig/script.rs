//! The requests and streamed answers of a scripted model, in the format of each provider's API.

use serde_json::{Value, json};

use super::{Answer, Received};

/// A model provider's HTTP API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Messages,
    Chat,
    Responses,
    Gemini,
}

/// One answer of the model, and the tokens that it reports. With no tool call, it says "done".
#[derive(Clone, Default)]
pub struct Turn {
    /// The tool's name, and its arguments or its text.
    pub call: Option<(String, Value)>,
    /// Input tokens, including the cached ones.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Api {
    pub const ALL: [Self; 4] = [Self::Messages, Self::Chat, Self::Responses, Self::Gemini];

    /// The API that a request is for, by its path.
    pub fn of(request: &Received) -> Option<Self> {
        let path = request.path_without_query();
        Self::ALL
            .into_iter()
            .find(|api| path.ends_with(api.path_suffix()))
    }

    fn path_suffix(self) -> &'static str {
        match self {
            Self::Messages => "/messages",
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Gemini => "GenerateContent",
        }
    }

    /// The path and the body of a small streaming request for the model `m`.
    pub fn request(self) -> (&'static str, Value) {
        let messages = json!([{"role": "user", "content": "hello"}]);
        match self {
            Self::Messages => (
                "/v1/messages",
                json!({"model": "m", "stream": true, "max_tokens": 1000, "messages": messages}),
            ),
            Self::Chat => (
                "/v1/chat/completions",
                json!({"model": "m", "stream": true, "messages": messages}),
            ),
            Self::Responses => (
                "/v1/responses",
                json!({"model": "m", "stream": true, "input": messages}),
            ),
            Self::Gemini => (
                "/v1beta/models/m:streamGenerateContent?alt=sse",
                json!({"contents": [{"parts": [{"text": "hello"}]}]}),
            ),
        }
    }

    /// How many tool results the request holds.
    pub fn results_in(self, request: &Received) -> usize {
        let mark = match self {
            Self::Messages => r#""type":"tool_result""#,
            Self::Chat => r#""role":"tool""#,
            Self::Responses => r#"_call_output""#,
            Self::Gemini => r#""functionResponse":"#,
        };
        request.body.matches(mark).count()
    }

    /// Streams `turn` as server-sent events.
    pub fn answer(self, turn: Turn) -> Answer {
        let id = format!("call_{}", fastrand::u32(..));
        let events = match self {
            Self::Messages => messages_events(turn, &id),
            Self::Chat => chat_events(turn, &id),
            Self::Responses => responses_events(turn, &id),
            Self::Gemini => gemini_events(turn),
        };
        server_sent_events(&events)
    }
}

/// A successful answer that has one chunk for each event.
pub(super) fn server_sent_events(events: &[Value]) -> Answer {
    let answer = Answer {
        status: 200,
        chunks: events.iter().map(server_sent_event).collect(),
        ..Answer::default()
    };
    answer.header("content-type", "text/event-stream; charset=utf-8")
}

fn server_sent_event(event: &Value) -> String {
    if let Some(kind) = event["type"].as_str() {
        format!("event: {kind}\ndata: {event}\n\n")
    } else if let Some(text) = event.as_str() {
        format!("data: {text}\n\n")
    } else {
        format!("data: {event}\r\n\r\n")
    }
}

fn messages_events(turn: Turn, id: &str) -> Vec<Value> {
    let (block, delta, stop_reason) = match turn.call {
        Some((name, arguments)) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "done"}),
            "end_turn",
        ),
    };
    let message = json!({
        "id": id,
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": {
            "input_tokens": turn.input - turn.cached,
            "cache_read_input_tokens": turn.cached,
            "output_tokens": 1,
        },
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason},
            "usage": {"output_tokens": turn.output},
        }),
        json!({"type": "message_stop"}),
    ]
}

fn chat_events(turn: Turn, id: &str) -> Vec<Value> {
    let choice = match turn.call {
        Some((name, arguments)) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            json!({"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"})
        }
        None => json!({"index": 0, "delta": {"content": "done"}, "finish_reason": "stop"}),
    };
    let usage = json!({
        "prompt_tokens": turn.input,
        "completion_tokens": turn.output,
        "prompt_tokens_details": {"cached_tokens": turn.cached},
    });
    vec![
        json!({"choices": [choice]}),
        json!({"choices": [], "usage": usage}),
        "[DONE]".into(),
    ]
}

fn responses_events(turn: Turn, id: &str) -> Vec<Value> {
    let item = match turn.call {
        Some((name, Value::String(text))) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": text})
        }
        Some((name, arguments)) => json!({
            "type": "function_call",
            "id": format!("fc_{id}"),
            "call_id": id,
            "name": name,
            "arguments": arguments.to_string(),
        }),
        None => json!({
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "done"}],
        }),
    };
    let usage = json!({
        "input_tokens": turn.input,
        "output_tokens": turn.output,
        "total_tokens": turn.input + turn.output,
        "input_tokens_details": {"cached_tokens": turn.cached},
    });
    let response = json!({"id": id, "status": "completed", "usage": usage});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": response}),
    ]
}

fn gemini_events(turn: Turn) -> Vec<Value> {
    let part = match turn.call {
        Some((name, args)) => json!({"functionCall": {"name": name, "args": args}}),
        None => json!({"text": "done"}),
    };
    let first = json!({
        "candidates": [{"content": {"role": "model", "parts": [{"text": "…"}]}}],
        "usageMetadata": {"promptTokenCount": turn.input},
    });
    let last = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": turn.input,
            "cachedContentTokenCount": turn.cached,
            "candidatesTokenCount": turn.output - 1,
            "thoughtsTokenCount": 1,
        },
    });
    vec![first, last]
}
