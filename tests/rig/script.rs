//! A scripted model, in the words of each API.

use serde_json::{Value, json};

use super::{Answer, Received};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Messages,
    Chat,
    Responses,
    Gemini,
}

/// One answer: a tool call, or else the last word.
#[derive(Clone, Default)]
pub struct Turn {
    /// The tool's name, and its arguments or its text.
    pub call: Option<(String, Value)>,
    /// With the cached ones.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Api {
    pub const ALL: [Self; 4] = [Self::Messages, Self::Chat, Self::Responses, Self::Gemini];

    pub fn of(request: &Received) -> Option<Self> {
        let ends = [
            "/messages",
            "/chat/completions",
            "/responses",
            "GenerateContent",
        ];
        let path = request.path.split('?').next().unwrap();
        Self::ALL
            .into_iter()
            .zip(ends)
            .find(|(_, end)| path.ends_with(end))
            .map(|(api, _)| api)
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

    pub fn answer(
        self,
        Turn {
            call,
            input,
            cached,
            output,
        }: Turn,
    ) -> Answer {
        let id = format!("call_{}", fastrand::u32(..));
        let events = match self {
            Self::Messages => {
                let usage = json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": 1});
                let (block, delta, reason) = match call {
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
                let message = json!({"id": id, "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage});
                vec![
                    json!({"type": "message_start", "message": message}),
                    json!({"type": "content_block_start", "index": 0, "content_block": block}),
                    json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                    json!({"type": "content_block_stop", "index": 0}),
                    json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}),
                    json!({"type": "message_stop"}),
                ]
            }
            Self::Chat => {
                let (delta, reason) = call.map_or((json!({"content": "done"}), "stop"), |(name, arguments)| {
                    let function = json!({"name": name, "arguments": arguments.to_string()});
                    (json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}), "tool_calls")
                });
                let usage = json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}});
                vec![
                    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}),
                    json!({"choices": [], "usage": usage}),
                    "[DONE]".into(),
                ]
            }
            Self::Responses => {
                let item = match call {
                    Some((name, Value::String(text))) => {
                        json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": text})
                    }
                    Some((name, arguments)) => {
                        json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments.to_string()})
                    }
                    None => {
                        json!({"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]})
                    }
                };
                let details = json!({"cached_tokens": cached});
                let usage = json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output, "input_tokens_details": details});
                vec![
                    json!({"type": "response.created", "response": {"id": id}}),
                    json!({"type": "response.output_item.added", "output_index": 0, "item": item}),
                    json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
                    json!({"type": "response.completed", "response": {"id": id, "status": "completed", "usage": usage}}),
                ]
            }
            Self::Gemini => {
                let part = call.map_or(
                    json!({"text": "done"}),
                    |(name, args)| json!({"functionCall": {"name": name, "args": args}}),
                );
                let usage = json!({"promptTokenCount": input, "cachedContentTokenCount": cached, "candidatesTokenCount": output - 1, "thoughtsTokenCount": 1});
                vec![
                    json!({"candidates": [{"content": {"role": "model", "parts": [{"text": "…"}]}}], "usageMetadata": {"promptTokenCount": input}}),
                    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}], "usageMetadata": usage}),
                ]
            }
        };
        let write = |event: Value| match (event["type"].as_str(), event.as_str()) {
            (Some(kind), _) => format!("event: {kind}\ndata: {event}\n\n"),
            (_, Some(text)) => format!("data: {text}\n\n"),
            _ => format!("data: {event}\r\n\r\n"),
        };
        Answer {
            status: 200,
            chunks: events.into_iter().map(write).collect(),
            ..Answer::default()
        }
        .header("content-type", "text/event-stream; charset=utf-8")
    }
}
