//! Reads what a model call used from the provider's own figures, as its response goes by.

use std::{convert::Infallible, pin::pin};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use paddock_api::{json::check_values, secrets::ModelApi};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use sse_stream::SseByteStream;

use super::{filter::as_list, request::JsonObject, response_memory::HeldBytes};
use crate::proxy::relay::Relay;

/// The tokens that a call used. Each token is counted in exactly one field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The tokens that were written to a cache that lasts for an hour.
    pub long_cache_write: u64,
}

impl Tokens {
    /// Returns all the input tokens, cached or not.
    pub fn all_input(self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
            .saturating_add(self.long_cache_write)
    }
}

/// Collects the usage figures from one response.
pub struct UsageReader {
    api: ModelApi,
    /// These are running totals, so a later figure replaces an earlier one.
    figures: JsonObject,
    /// Whether the model has finished, so that the figures are the last.
    is_final: bool,
    used_nothing: bool,
}

impl UsageReader {
    pub fn new(api: ModelApi) -> Self {
        Self {
            api,
            figures: JsonObject::new(),
            is_final: false,
            used_nothing: false,
        }
    }

    /// Records that the provider is known to have done no work.
    pub fn set_nothing_used(&mut self) {
        self.used_nothing = true;
    }

    /// Forwards a stream of server-sent events, and reads the usage in them.
    pub async fn read_events(&mut self, relay: &mut Relay, held: HeldBytes) {
        let mut events = pin!(SseByteStream::new(forwarded_chunks(relay, &held)));
        while let Some(Ok(event)) = events.next().await {
            // Most events are a few words of text, and need no parsing.
            if let Some(data) = event.data
                && data.contains("usage")
                && let Some(event) = parse(data.as_bytes())
            {
                self.read_event(&event);
            }
            held.release();
        }
    }

    /// Forwards a response that is one JSON value, and reads the usage in it.
    pub async fn read_body(&mut self, relay: &mut Relay, held: HeldBytes) {
        let mut chunks = forwarded_chunks(relay, &held);
        let mut body = Vec::new();
        while let Some(Ok(chunk)) = chunks.next().await {
            body.extend_from_slice(&chunk);
        }
        if let Some(body) = parse(&body) {
            for part in as_list(&body) {
                self.read_event(part);
            }
            self.is_final = true;
        }
    }

    /// Returns what the call used, or `None` if the provider has not given its final figures.
    pub fn tokens(&self) -> Option<Tokens> {
        if self.used_nothing {
            return Some(Tokens::default());
        }
        if !self.is_final {
            return None;
        }
        let figures = Value::Object(self.figures.clone());
        match self.api {
            ModelApi::Anthropic => anthropic_tokens(&figures),
            ModelApi::Gemini => gemini_tokens(&figures),
            _ => openai_tokens(&figures),
        }
    }

    fn read_event(&mut self, event: &Value) {
        let candidates = [
            &event["usage"],
            &event["message"]["usage"],
            &event["response"]["usage"],
            &event["usageMetadata"],
        ];
        let Some(figures) = candidates.into_iter().find_map(Value::as_object) else {
            return;
        };
        for (name, value) in figures {
            if !value.is_null() {
                self.figures.insert(name.clone(), value.clone());
            }
        }
        self.is_final = is_last_event(self.api, event);
    }
}

/// Returns whether `event` says that the model has finished.
fn is_last_event(api: ModelApi, event: &Value) -> bool {
    let event_type = event["type"].as_str().unwrap_or_default();
    match api {
        ModelApi::Anthropic => {
            event_type == "message_delta" && event["delta"]["stop_reason"].is_string()
        }
        ModelApi::Gemini => {
            all_have(&event["candidates"], "finishReason")
                || event["promptFeedback"]["blockReason"].is_string()
        }
        _ => {
            let ends_response = matches!(
                event_type,
                "response.completed" | "response.incomplete" | "response.failed"
            );
            ends_response || all_have(&event["choices"], "finish_reason")
        }
    }
}

/// Returns whether `list` is an array in which every item has a string under `key`.
fn all_have(list: &Value, key: &str) -> bool {
    list.as_array()
        .is_some_and(|items| items.iter().all(|item| item[key].is_string()))
}

fn count_or_zero(figure: &Value) -> u64 {
    figure.as_u64().unwrap_or(0)
}

/// Reads Anthropic's figures, whose count of input leaves out the cached tokens.
fn anthropic_tokens(figures: &Value) -> Option<Tokens> {
    let all_cache_writes = count_or_zero(&figures["cache_creation_input_tokens"]);
    let long_cache_write = count_or_zero(&figures["cache_creation"]["ephemeral_1h_input_tokens"]);
    Some(Tokens {
        input: figures["input_tokens"].as_u64()?,
        output: figures["output_tokens"].as_u64()?,
        cache_read: count_or_zero(&figures["cache_read_input_tokens"]),
        cache_write: all_cache_writes.saturating_sub(long_cache_write),
        long_cache_write,
    })
}

/// Reads Gemini's figures, whose count of input includes the cached tokens.
fn gemini_tokens(figures: &Value) -> Option<Tokens> {
    let prompt = figures["promptTokenCount"].as_u64()?;
    let tool_prompt = count_or_zero(&figures["toolUsePromptTokenCount"]);
    let candidates = count_or_zero(&figures["candidatesTokenCount"]);
    let thoughts = count_or_zero(&figures["thoughtsTokenCount"]);
    let cache_read = count_or_zero(&figures["cachedContentTokenCount"]);
    let all_input = prompt.saturating_add(tool_prompt);
    Some(Tokens {
        input: all_input.saturating_sub(cache_read),
        output: candidates.saturating_add(thoughts),
        cache_read,
        ..Tokens::default()
    })
}

/// Reads OpenAI's figures, whose count of input includes the cached tokens.
fn openai_tokens(figures: &Value) -> Option<Tokens> {
    let is_chat = figures["prompt_tokens"].is_u64();
    let [input, output, details] = if is_chat {
        [
            "prompt_tokens",
            "completion_tokens",
            "prompt_tokens_details",
        ]
    } else {
        ["input_tokens", "output_tokens", "input_tokens_details"]
    };
    let all_input = figures[input].as_u64()?;
    let cache_read = count_or_zero(&figures[details]["cached_tokens"]);
    let cache_write = count_or_zero(&figures[details]["cache_write_tokens"]);
    Some(Tokens {
        input: all_input.saturating_sub(cache_read.saturating_add(cache_write)),
        output: figures[output].as_u64()?,
        cache_read,
        cache_write,
        long_cache_write: 0,
    })
}

/// Parses a response or an event.
///
/// If it has too many values to hold, as with long lists of probabilities, only its usage is kept.
fn parse(text: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct OnlyUsage<'a> {
        #[serde(borrow, alias = "usageMetadata")]
        usage: &'a RawValue,
    }

    if check_values("response", text).is_ok() {
        return serde_json::from_slice(text).ok();
    }
    let only_usage: OnlyUsage = serde_json::from_slice(text).ok()?;
    let usage = only_usage.usage.get();
    check_values("usage", usage.as_bytes()).ok()?;
    let usage: Value = serde_json::from_str(usage).ok()?;
    Some(json!({"usage": usage}))
}

/// Yields each chunk as it is forwarded. It ends early if the run's responses hold too much memory.
fn forwarded_chunks<'a>(
    relay: &'a mut Relay,
    held: &'a HeldBytes,
) -> BoxStream<'a, Result<Bytes, Infallible>> {
    let chunks = stream::unfold(relay, move |relay: &'a mut Relay| async move {
        let chunk = relay.forward_chunk().await?;
        if !held.grow(chunk.len()) {
            return None;
        }
        Some((Ok(chunk), relay))
    });
    chunks.boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what is known after each of `events`.
    fn after_each<const N: usize>(api: ModelApi, events: [Value; N]) -> [Option<Tokens>; N] {
        let mut reader = UsageReader::new(api);
        events.map(|event| {
            reader.read_event(&event);
            reader.tokens()
        })
    }

    #[test]
    fn anthropic_totals_replace_each_other_and_cache_counts_are_extra() {
        let start = json!({
            "input_tokens": 10,
            "output_tokens": 1,
            "cache_read_input_tokens": 200,
            "cache_creation_input_tokens": 30,
            "cache_creation": {"ephemeral_1h_input_tokens": 12},
        });
        let events = [
            json!({"type": "message_start", "message": {"usage": start}}),
            json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 5}}),
            json!({
                "type": "message_delta",
                "delta": {"stop_reason": "end_turn"},
                "usage": {"input_tokens": null, "output_tokens": 9},
            }),
        ];
        let used = Tokens {
            input: 10,
            output: 9,
            cache_read: 200,
            cache_write: 18,
            long_cache_write: 12,
        };
        let known = after_each(ModelApi::Anthropic, events);
        assert_eq!(known, [None, None, Some(used)]);
    }

    #[test]
    fn the_details_of_a_chat_are_included_in_its_totals() {
        let early = json!({"prompt_tokens": 100, "completion_tokens": 1});
        let last = json!({
            "prompt_tokens": 100,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": 60},
            "completion_tokens_details": {"reasoning_tokens": 15},
        });
        let events = [
            json!({"choices": [{"finish_reason": null}], "usage": early}),
            json!({"choices": [{"finish_reason": "stop"}], "usage": null}),
            json!({"choices": [], "usage": last}),
        ];
        let used = Tokens {
            input: 40,
            output: 20,
            cache_read: 60,
            ..Tokens::default()
        };
        let known = after_each(ModelApi::Openai, events);
        assert_eq!(known, [None, None, Some(used)]);
    }

    #[test]
    fn the_details_of_a_response_are_included_in_its_totals() {
        let usage = json!({
            "input_tokens": 9,
            "output_tokens": 2,
            "input_tokens_details": {"cache_write_tokens": 4},
        });
        let events = [
            json!({"type": "response.failed", "response": {"usage": null}}),
            json!({"type": "response.incomplete", "response": {"usage": usage}}),
        ];
        let used = Tokens {
            input: 5,
            output: 2,
            cache_write: 4,
            ..Tokens::default()
        };
        assert_eq!(after_each(ModelApi::Openai, events), [None, Some(used)]);
    }

    #[test]
    fn gemini_thoughts_are_output() {
        let usage = json!({
            "promptTokenCount": 50,
            "cachedContentTokenCount": 20,
            "candidatesTokenCount": 3,
            "thoughtsTokenCount": 7,
        });
        let events = [
            json!({"candidates": [{}], "usageMetadata": {"promptTokenCount": 50}}),
            json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}),
        ];
        let used = Tokens {
            input: 30,
            output: 10,
            cache_read: 20,
            ..Tokens::default()
        };
        assert_eq!(after_each(ModelApi::Gemini, events), [None, Some(used)]);
    }

    #[test]
    fn figures_that_make_no_sense_are_missing_figures() {
        for usage in [
            json!({}),
            json!({"prompt_tokens": -1, "completion_tokens": 1}),
            json!({"prompt_tokens": "1"}),
        ] {
            let event = json!({"choices": [], "usage": usage});
            assert_eq!(after_each(ModelApi::Openai, [event]), [None]);
        }
    }
}
