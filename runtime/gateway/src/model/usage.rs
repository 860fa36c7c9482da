//! Reads what a call used from the provider's own figures, as its response goes by.

use std::{convert::Infallible, pin::pin};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use paddock_api::{json::check_values, secrets::ModelApi};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use sse_stream::SseByteStream;

use super::allowance::Share;
use crate::proxy::relay::Relay;

/// Each token is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// Written to a cache that lasts for an hour.
    pub long_cache_write: u64,
}

impl Tokens {
    pub fn all_input(self) -> u64 {
        [
            self.input,
            self.cache_read,
            self.cache_write,
            self.long_cache_write,
        ]
        .into_iter()
        .fold(0, u64::saturating_add)
    }
}

pub struct Reading {
    api: ModelApi,
    /// Figures are running totals, so a later one replaces an earlier one.
    figures: Map<String, Value>,
    /// The model has finished, so the figures are the last.
    is_final: bool,
    is_free: bool,
}

impl Reading {
    pub fn new(api: ModelApi) -> Self {
        Self {
            api,
            figures: Map::new(),
            is_final: false,
            is_free: false,
        }
    }

    /// The provider did no work.
    pub fn free(&mut self) {
        self.is_free = true;
    }

    pub async fn follow(&mut self, relay: &mut Relay, is_stream: bool, share: Share) {
        if is_stream {
            let mut events = pin!(SseByteStream::new(chunks(relay, &share)));
            while let Some(Ok(event)) = events.next().await {
                // Most events are a few words of text, and need no parsing.
                let telling = event.data.filter(|data| data.contains("usage"));
                telling
                    .and_then(|data| parse(data.as_bytes()))
                    .inspect(|event| self.take(event));
                share.release();
            }
        } else if let Some(body) = parse(&whole(relay, &share).await) {
            body.as_array()
                .map_or(std::slice::from_ref(&body), Vec::as_slice)
                .iter()
                .for_each(|part| self.take(part));
            self.is_final = true;
        }
        drop(share);
        relay.pass_all().await;
    }

    fn take(&mut self, event: &Value) {
        let places = [
            &event["usage"],
            &event["message"]["usage"],
            &event["response"]["usage"],
            &event["usageMetadata"],
        ];
        let figures = places.into_iter().find_map(Value::as_object);
        let given = figures
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        self.figures
            .extend(given.map(|(name, value)| (name.clone(), value.clone())));

        let all_finished = |list: &str, reason: &str| {
            event[list]
                .as_array()
                .is_some_and(|items| items.iter().all(|item| item[reason].is_string()))
        };
        let kind = event["type"].as_str().unwrap_or_default();
        let is_last = match self.api {
            ModelApi::Anthropic => {
                kind == "message_delta" && event["delta"]["stop_reason"].is_string()
            }
            ModelApi::Gemini => {
                all_finished("candidates", "finishReason")
                    || event["promptFeedback"]["blockReason"].is_string()
            }
            _ => {
                matches!(
                    kind,
                    "response.completed" | "response.incomplete" | "response.failed"
                ) || all_finished("choices", "finish_reason")
            }
        };
        if figures.is_some() {
            self.is_final = is_last;
        }
    }

    /// `None` when the provider has not said.
    pub fn tokens(&self) -> Option<Tokens> {
        if self.is_free {
            return Some(Tokens::default());
        }
        let figures = Some(Value::Object(self.figures.clone())).filter(|_| self.is_final)?;
        let get = |path: &str| figures.pointer(&format!("/{path}"))?.as_u64();
        let or_zero = |path: &str| get(path).unwrap_or(0);
        Some(match self.api {
            ModelApi::Anthropic => {
                let long_cache_write = or_zero("cache_creation/ephemeral_1h_input_tokens");
                Tokens {
                    input: get("input_tokens")?,
                    output: get("output_tokens")?,
                    cache_read: or_zero("cache_read_input_tokens"),
                    cache_write: or_zero("cache_creation_input_tokens")
                        .saturating_sub(long_cache_write),
                    long_cache_write,
                }
            }
            ModelApi::Gemini => {
                let input =
                    get("promptTokenCount")?.saturating_add(or_zero("toolUsePromptTokenCount"));
                let output =
                    or_zero("candidatesTokenCount").saturating_add(or_zero("thoughtsTokenCount"));
                with_cache_included(input, output, or_zero("cachedContentTokenCount"), 0)
            }
            _ => {
                let (input, output) = if get("prompt_tokens").is_some() {
                    ("prompt", "completion")
                } else {
                    ("input", "output")
                };
                let [cache_read, cache_write] = ["cached_tokens", "cache_write_tokens"]
                    .map(|name| or_zero(&format!("{input}_tokens_details/{name}")));
                with_cache_included(
                    get(&format!("{input}_tokens"))?,
                    get(&format!("{output}_tokens"))?,
                    cache_read,
                    cache_write,
                )
            }
        })
    }
}

/// A response or an event. Of one with too many values to hold, such as long lists of probabilities, only the
/// usage is kept.
fn parse(text: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    struct OnlyUsage<'a> {
        #[serde(borrow, alias = "usageMetadata")]
        usage: &'a RawValue,
    }

    if check_values("response", text).is_ok() {
        return serde_json::from_slice(text).ok();
    }
    let usage = serde_json::from_slice::<OnlyUsage>(text).ok()?.usage.get();
    check_values("usage", usage.as_bytes()).ok()?;
    Some(json!({"usage": serde_json::from_str::<Value>(usage).ok()?}))
}

/// It ends early if the chunks outgrow the allowance.
fn chunks<'a>(relay: &'a mut Relay, share: &'a Share) -> BoxStream<'a, Result<Bytes, Infallible>> {
    let next = move |relay: &'a mut Relay| async move {
        let chunk = relay.next().await.filter(|chunk| share.grow(chunk.len()))?;
        Some((Ok(chunk), relay))
    };
    stream::unfold(relay, next).boxed()
}

async fn whole(relay: &mut Relay, share: &Share) -> Vec<u8> {
    let mut chunks = chunks(relay, share);
    let mut body = Vec::new();
    while let Some(Ok(chunk)) = chunks.next().await {
        body.extend_from_slice(&chunk);
    }
    body
}

fn with_cache_included(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Tokens {
    let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
    Tokens {
        input,
        output,
        cache_read,
        cache_write,
        long_cache_write: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is known after each event.
    fn after_each<const N: usize>(api: ModelApi, events: [Value; N]) -> [Option<[u64; 5]>; N] {
        let mut reading = Reading::new(api);
        events.map(|event| {
            reading.take(&event);
            reading.tokens().map(|t| {
                [
                    t.input,
                    t.output,
                    t.cache_read,
                    t.cache_write,
                    t.long_cache_write,
                ]
            })
        })
    }

    #[test]
    fn anthropic_totals_replace_each_other_and_cache_counts_are_extra() {
        let start = json!({"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 200,
            "cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 12}});
        let events = [
            json!({"type": "message_start", "message": {"usage": start}}),
            json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 5}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": null, "output_tokens": 9}}),
        ];
        assert_eq!(
            after_each(ModelApi::Anthropic, events),
            [None, None, Some([10, 9, 200, 18, 12])]
        );
    }

    #[test]
    fn openai_details_are_included_already() {
        let chat = [
            json!({"choices": [{"finish_reason": null}], "usage": {"prompt_tokens": 100, "completion_tokens": 1}}),
            json!({"choices": [{"finish_reason": "stop"}], "usage": null}),
            json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20,
                "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 15}}}),
        ];
        assert_eq!(
            after_each(ModelApi::Openai, chat),
            [None, None, Some([40, 20, 60, 0, 0])]
        );
        let responses = [
            json!({"type": "response.failed", "response": {"usage": null}}),
            json!({"type": "response.incomplete", "response": {"usage": {"input_tokens": 9, "output_tokens": 2,
                "input_tokens_details": {"cache_write_tokens": 4}}}}),
        ];
        assert_eq!(
            after_each(ModelApi::Openai, responses),
            [None, Some([5, 2, 0, 4, 0])]
        );
    }

    #[test]
    fn gemini_thoughts_are_output() {
        let usage = json!({"promptTokenCount": 50, "cachedContentTokenCount": 20, "candidatesTokenCount": 3, "thoughtsTokenCount": 7});
        let events = [
            json!({"candidates": [{}], "usageMetadata": {"promptTokenCount": 50}}),
            json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}),
        ];
        assert_eq!(
            after_each(ModelApi::Gemini, events),
            [None, Some([30, 10, 20, 0, 0])]
        );
    }

    #[test]
    fn figures_that_make_no_sense_are_missing_figures() {
        for usage in [
            json!({}),
            json!({"prompt_tokens": -1, "completion_tokens": 1}),
            json!({"prompt_tokens": "1"}),
        ] {
            assert_eq!(
                after_each(ModelApi::Openai, [json!({"choices": [], "usage": usage})]),
                [None]
            );
        }
    }
}
