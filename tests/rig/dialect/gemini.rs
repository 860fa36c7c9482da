//! The chunks of Gemini's `streamGenerateContent`.

use serde_json::{Value, json};

use super::{REASONING_SIGNATURE, Turn, new_id, text_of};

/// Each chunk has the totals so far, and the last one has an empty text.
pub fn events(turn: &Turn) -> Vec<Value> {
    let mut part = match &turn.call {
        Some((name, args)) => json!({"functionCall": {"name": name, "args": args}}),
        None => json!({"text": text_of(turn)}),
    };
    part["thoughtSignature"] = json!(REASONING_SIGNATURE);

    let usage = json!({
        "promptTokenCount": turn.input,
        "cachedContentTokenCount": turn.cached,
        "candidatesTokenCount": turn.output - 1,
        "thoughtsTokenCount": 1,
        "totalTokenCount": turn.input + turn.output,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": turn.input}],
    });
    let first = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}],
        "usageMetadata": usage,
        "modelVersion": "gemini-2.5-flash",
        "responseId": new_id(""),
    });
    let mut last = first.clone();
    let candidate = &mut last["candidates"][0];
    candidate["content"]["parts"] = json!([{"text": ""}]);
    candidate["finishReason"] = json!("STOP");
    vec![first, last]
}
