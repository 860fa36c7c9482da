//! Turns each format's usage figures into tokens. No I/O.

use serde_json::Value;

use crate::model::{endpoint::Format, features::walk::as_list};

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

/// A provider's figures for one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reported {
    pub tokens: Tokens,
    /// The most input that one pass of the model can have read.
    pub longest_input: u64,
    /// The tokens that only the total has. They are charged as output, which is the dearer kind.
    pub unexplained: u64,
    /// The call's cost in millionths of a dollar, which some routers state.
    pub stated_cost: Option<u64>,
}

impl Tokens {
    /// Returns all the input tokens, cached or not.
    pub fn all_input(self) -> u64 {
        self.input
            .saturating_add(self.cache_read)
            .saturating_add(self.cache_write)
            .saturating_add(self.long_cache_write)
    }

    fn total(self) -> u64 {
        self.all_input().saturating_add(self.output)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            long_cache_write: self.long_cache_write.saturating_add(other.long_cache_write),
        }
    }
}

/// Reads `figures`, unless they lack what every response in `format` has.
pub fn read(format: Format, figures: &Value) -> Option<Reported> {
    let mut tokens = match format {
        Format::Messages => anthropic_tokens(figures)?,
        Format::Chat | Format::Responses => openai_tokens(figures)?,
        Format::Gemini => gemini_tokens(figures)?,
        Format::Converse => converse_tokens(figures)?,
    };
    let mut longest_input = tokens.all_input();

    // Anthropic's own figures leave out some of the passes that this list has.
    let passes = as_list(&figures["iterations"]).iter();
    let passes: Vec<_> = passes.filter_map(anthropic_tokens).collect();
    let all_passes = passes.iter().copied().fold(Tokens::default(), Tokens::plus);
    if all_passes.total() >= tokens.total() && !passes.is_empty() {
        tokens = all_passes;
        longest_input = passes.iter().map(|pass| pass.all_input()).fold(0, u64::max);
    }

    let total = first_count(figures, &["total_tokens", "totalTokenCount", "totalTokens"]);
    let unexplained = total.saturating_sub(tokens.total());
    tokens.output = tokens.output.saturating_add(unexplained);
    let dollars = figures["cost"].as_f64();
    Some(Reported {
        tokens,
        longest_input,
        unexplained,
        stated_cost: dollars.map(|dollars| (dollars * 1e6).round() as u64),
    })
}

fn count_or_zero(figure: &Value) -> u64 {
    figure.as_u64().unwrap_or(0)
}

/// Returns the first count above zero that `figures` has under one of `names`, or else zero.
fn first_count(figures: &Value, names: &[&str]) -> u64 {
    let mut counts = names.iter().map(|name| count_or_zero(&figures[name]));
    counts.find(|count| *count > 0).unwrap_or(0)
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

/// Reads Converse's figures, whose count of input leaves out the cached tokens.
fn converse_tokens(figures: &Value) -> Option<Tokens> {
    let long_cache_write = as_list(&figures["cacheDetails"])
        .iter()
        .filter(|detail| detail["ttl"] == "1h")
        .map(|detail| count_or_zero(&detail["inputTokens"]))
        .fold(0, u64::saturating_add);
    let all_cache_writes = count_or_zero(&figures["cacheWriteInputTokens"]);
    Some(Tokens {
        input: figures["inputTokens"].as_u64()?,
        output: figures["outputTokens"].as_u64()?,
        cache_read: count_or_zero(&figures["cacheReadInputTokens"]),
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
    // DeepSeek, Mistral and Moonshot each have a name of their own for cached tokens.
    let other_names = [
        "prompt_cache_hit_tokens",
        "num_cached_tokens",
        "cached_tokens",
    ];
    let cache_read =
        count_or_zero(&figures[details]["cached_tokens"]).max(first_count(figures, &other_names));
    let cache_write = count_or_zero(&figures[details]["cache_write_tokens"]);
    // A router reports a cache that Gemini has just made as both written and read.
    let cache_read = cache_read.min(all_input.saturating_sub(cache_write));
    Some(Tokens {
        input: all_input.saturating_sub(cache_read.saturating_add(cache_write)),
        output: figures[output].as_u64()?,
        cache_read,
        cache_write,
        long_cache_write: 0,
    })
}
