//! Bedrock's two streaming APIs, which answer in AWS's binary event stream.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Answer, REASONING, REASONING_SIGNATURE, Turn, anthropic, new_id, text_of};

/// Anthropic's own events, each in base64. Bedrock adds its own counts to the last.
pub fn invoke_answer(request: &Value, turn: &Turn) -> Answer {
    let mut events = anthropic::events(request, turn);
    let message_stop = events.last_mut().unwrap();
    message_stop["amazon-bedrock-invocationMetrics"] = json!({
        "inputTokenCount": turn.input - turn.cached,
        "outputTokenCount": turn.output,
        "cacheReadInputTokenCount": turn.cached,
        "cacheWriteInputTokenCount": 0,
        "invocationLatency": 900,
        "firstByteLatency": 400,
    });

    let mut stream = EventStream::default();
    for event in events {
        let encoded = BASE64_STANDARD.encode(event.to_string());
        stream.push("chunk", json!({"bytes": encoded}));
    }
    stream.into_answer()
}

pub fn converse_answer(turn: &Turn) -> Answer {
    let mut stream = EventStream::default();
    stream.push("messageStart", json!({"role": "assistant"}));
    let reasoning = json!({"reasoningContent": {"text": REASONING}});
    let signature = json!({"reasoningContent": {"signature": REASONING_SIGNATURE}});
    stream.push_block(0, &[reasoning, signature]);
    stream.push_block(1, &[json!({"text": text_of(turn)})]);

    let mut stop_reason = "end_turn";
    if let Some((name, arguments)) = &turn.call {
        let tool_use = json!({"toolUseId": new_id("tooluse_"), "name": name, "type": "tool_use"});
        let start = json!({"contentBlockIndex": 2, "start": {"toolUse": tool_use}});
        stream.push("contentBlockStart", start);
        stream.push_block(2, &[json!({"toolUse": {"input": arguments.to_string()}})]);
        stop_reason = "tool_use";
    }
    stream.push("messageStop", json!({"stopReason": stop_reason}));

    let usage = json!({
        "inputTokens": turn.input - turn.cached,
        "cacheReadInputTokens": turn.cached,
        "cacheWriteInputTokens": 0,
        "outputTokens": turn.output,
        "totalTokens": turn.input + turn.output,
        "serverToolUsage": {},
    });
    let metadata = json!({"usage": usage, "metrics": {"latencyMs": 900}});
    stream.push("metadata", metadata);
    stream.into_answer()
}

#[derive(Default)]
struct EventStream {
    bytes: Vec<u8>,
}

impl EventStream {
    /// Shorter than any frame, so that a reader has to join them.
    const CHUNK_BYTES: usize = 61;

    fn push(&mut self, event_type: &'static str, mut payload: Value) {
        // Bedrock pads each event, to hide the length of its tokens.
        payload["p"] = json!("abcdefghijklmnop");
        let message = Message::new(payload.to_string())
            .add_header(text_header(":event-type", event_type))
            .add_header(text_header(":content-type", "application/json"))
            .add_header(text_header(":message-type", "event"));
        write_message_to(&message, &mut self.bytes).unwrap();
    }

    /// Adds the deltas of one of Converse's content blocks, and its end.
    fn push_block(&mut self, index: usize, deltas: &[Value]) {
        for delta in deltas {
            let payload = json!({"contentBlockIndex": index, "delta": delta});
            self.push("contentBlockDelta", payload);
        }
        self.push("contentBlockStop", json!({"contentBlockIndex": index}));
    }

    fn into_answer(self) -> Answer {
        let chunks = self.bytes.chunks(Self::CHUNK_BYTES);
        let answer = Answer {
            status: 200,
            binary_chunks: chunks.map(Bytes::copy_from_slice).collect(),
            ..Answer::default()
        };
        answer.header("content-type", "application/vnd.amazon.eventstream")
    }
}

fn text_header(name: &'static str, value: &'static str) -> Header {
    Header::new(name, HeaderValue::String(value.into()))
}
