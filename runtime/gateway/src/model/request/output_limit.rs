//! Makes sure that a model request limits its output, so that its cost can be reserved. No I/O.

use paddock_api::{Error, Result};
use serde_json::Value;

use super::{RequestContext, contents::TOOL_SEARCH_PASSES, object_at};
use crate::model::{
    endpoint::{Format, Operation},
    features::walk::{JsonObject, normalize_key},
};

/// What a compaction is taken to write at most, if its model's own maximum is not known.
const MAX_COMPACTION: u64 = 128_000;
/// The gateway lowers no limit below this, since a shorter answer is of no use.
const LEAST_OUTPUT: u64 = 256;
/// Anthropic needs 1,024 tokens for thinking, and as many are left for the answer.
const LEAST_OUTPUT_WITH_THINKING: u64 = 2_048;
/// Bedrock refuses a limit above the model's own, and no model's is below this.
const LEAST_MODEL_MAXIMUM: u64 = 4_096;

const MODEL_FIELDS: &str = "additionalModelRequestFields";
const CHAT_NAMES: [&str; 2] = ["max_completion_tokens", "max_tokens"];
/// These take Chat Completions' limit only under its older name.
const HOSTS_WITH_OLDER_NAME: [&str; 9] = [
    ".mistral.ai",
    ".deepseek.com",
    ".moonshot.ai",
    ".together.xyz",
    ".together.ai",
    ".z.ai",
    ".nvidia.com",
    "ollama.com",
    ".huggingface.co",
];
/// Ollama's, whose host is usually the user's own.
const PORT_WITH_OLDER_NAME: &str = ":11434";
/// The top-level fields that may hold a budget for thinking, each with the budget's place in it.
const THINKING_BUDGETS: [(&str, &str); 4] = [
    ("thinking", "/budget_tokens"),
    ("reasoning", "/max_tokens"),
    (MODEL_FIELDS, "/thinking/budget_tokens"),
    (MODEL_FIELDS, "/reasoning_config/budget_tokens"),
];

/// The output that a request allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimit {
    /// The limit on each answer.
    pub tokens: u64,
    /// How far `tokens` may be lowered.
    pub least: u64,
    /// How many answers it asks for.
    pub choices: u64,
    /// Predicted tokens, which are charged as output even if the model rejects them.
    pub predicted: u64,
}

impl OutputLimit {
    /// The most output tokens of one pass, if each answer is limited to `tokens`.
    pub fn total(&self, tokens: u64) -> u64 {
        let per_answer = tokens.saturating_add(self.predicted);
        per_answer.saturating_mul(self.choices)
    }
}

/// Gives `request` a limit if it has none, and returns it. `model_maximum` is the model's own.
pub fn ensure(
    context: &RequestContext<'_>,
    model_maximum: Option<u64>,
    request: &mut JsonObject,
) -> Result<OutputLimit> {
    let format = context.endpoint.format;
    let default = match (format, model_maximum) {
        (Format::Converse, None) => LEAST_MODEL_MAXIMUM,
        (_, maximum) => default_limit(format).min(maximum.unwrap_or(u64::MAX)),
    };
    let mut choices = None;
    let tokens = match format {
        _ if context.endpoint.operation == Operation::Compact => {
            let tokens = model_maximum.unwrap_or(MAX_COMPACTION);
            return Ok(OutputLimit {
                tokens,
                least: tokens,
                choices: 1,
                predicted: 0,
            });
        }
        // With this limit, Anthropic only writes the prompt to its cache.
        Format::Messages if request.get("max_tokens").is_some_and(|limit| limit == 0) => 0,
        Format::Messages => ensure_limit(request, "max_tokens", default)?,
        Format::Responses => ensure_limit(request, "max_output_tokens", default)?,
        Format::Chat => {
            choices = largest_number(request, &["n"])?;
            ensure_chat_limit(request, context.host, default)?
        }
        Format::Gemini => {
            if let Some(config) = request.shift_remove("generation_config") {
                request.entry("generationConfig").or_insert(config);
            }
            object_at(request, "generationConfig", |config| {
                choices = largest_number(config, &["candidateCount"])?;
                ensure_limit(config, "maxOutputTokens", default)
            })?
        }
        Format::Converse => {
            remove_second_limit(request);
            object_at(request, "inferenceConfig", |config| {
                ensure_limit(config, "maxTokens", default)
            })?
        }
    };

    let least = if has_thinking_budget(request) {
        LEAST_OUTPUT_WITH_THINKING
    } else {
        LEAST_OUTPUT
    };
    let prediction = request.get("prediction").filter(|value| !value.is_null());
    Ok(OutputLimit {
        tokens,
        least: least.min(tokens),
        choices: choices.unwrap_or(1),
        predicted: prediction.map_or(0, |value| value.to_string().len() as u64),
    })
}

fn default_limit(format: Format) -> u64 {
    match format {
        Format::Messages | Format::Converse => 32_000,
        Format::Chat => 16_384,
        Format::Responses | Format::Gemini => 32_768,
    }
}

/// Lowers the limit that [`ensure`] has left in `request` to `tokens`, and thinking with it.
pub fn lower(format: Format, request: &mut JsonObject, tokens: u64) {
    match format {
        Format::Messages => lower_numbers(request, &["max_tokens"], tokens),
        Format::Chat => lower_numbers(request, &CHAT_NAMES, tokens),
        Format::Responses => lower_numbers(request, &["max_output_tokens"], tokens),
        Format::Gemini => object_at(request, "generationConfig", |config| {
            lower_numbers(config, &["maxOutputTokens"], tokens);
        }),
        Format::Converse => object_at(request, "inferenceConfig", |config| {
            lower_numbers(config, &["maxTokens"], tokens);
        }),
    }
    for (field, pointer) in THINKING_BUDGETS {
        let settings = request.get_mut(field);
        if let Some(budget) = settings.and_then(|settings| settings.pointer_mut(pointer))
            && budget.as_u64().is_some_and(|budget| budget > tokens / 2)
        {
            *budget = (tokens / 2).into();
        }
    }
}

/// Limits how often OpenAI searches the tools, since it runs the model again after each search.
pub fn limit_tool_calls(request: &mut JsonObject) {
    let most = TOOL_SEARCH_PASSES - 1;
    let asked = request.get("max_tool_calls").and_then(Value::as_u64);
    let limit = asked.filter(|asked| (1..most).contains(asked));
    request.insert("max_tool_calls".into(), limit.unwrap_or(most).into());
}

fn has_thinking_budget(request: &JsonObject) -> bool {
    THINKING_BUDGETS.iter().any(|(field, pointer)| {
        let budget = request.get(*field).and_then(|value| value.pointer(pointer));
        budget.is_some_and(Value::is_u64)
    })
}

/// Amazon's models have an `inferenceConfig` of their own, of which only `topK` is not a repeat.
fn remove_second_limit(request: &mut JsonObject) {
    let fields = request.get_mut(MODEL_FIELDS);
    if let Some(Value::Object(config)) = fields.and_then(|fields| fields.get_mut("inferenceConfig"))
    {
        config.retain(|key, _| normalize_key(key) == "topk");
    }
}

fn ensure_chat_limit(request: &mut JsonObject, host: &str, default: u64) -> Result<u64> {
    let [newer, older] = CHAT_NAMES;
    let limit = largest_number(request, &CHAT_NAMES)?.unwrap_or(default);
    let reads_only_older = host.ends_with(PORT_WITH_OLDER_NAME)
        || HOSTS_WITH_OLDER_NAME
            .iter()
            .any(|name| host.ends_with(name));
    if reads_only_older {
        request.shift_remove(newer);
        request.insert(older.into(), limit.into());
    } else if !CHAT_NAMES.iter().any(|name| has_number(request, name)) {
        request.insert(newer.into(), limit.into());
    }
    Ok(limit)
}

/// Returns the largest limit that `object` has under any spelling of `name`, or else `default`.
///
/// Unless `name` is there exactly, the limit is written under it, so that the provider is sure to
/// read it.
fn ensure_limit(object: &mut JsonObject, name: &str, default: u64) -> Result<u64> {
    let limit = largest_number(object, &[name])?.unwrap_or(default);
    if !has_number(object, name) {
        object.retain(|key, _| normalize_key(key) != normalize_key(name));
        object.insert(name.into(), limit.into());
    }
    Ok(limit)
}

fn has_number(object: &JsonObject, name: &str) -> bool {
    object.get(name).is_some_and(Value::is_u64)
}

fn is_spelling_of(key: &str, names: &[&str]) -> bool {
    let key = normalize_key(key);
    names.iter().any(|name| normalize_key(name) == key)
}

/// Returns the largest value that `object` has under any spelling of any of `names`.
fn largest_number(object: &JsonObject, names: &[&str]) -> Result<Option<u64>> {
    let mut largest = None;
    for (key, value) in object {
        if value.is_null() || !is_spelling_of(key, names) {
            continue;
        }
        match value.as_u64() {
            Some(number) if number > 0 => largest = largest.max(Some(number)),
            _ => return Err(Error::invalid(key, "must be a whole number above 0")),
        }
    }
    Ok(largest)
}

fn lower_numbers(object: &mut JsonObject, names: &[&str], most: u64) {
    for (key, value) in object {
        if is_spelling_of(key, names) && value.as_u64().is_some_and(|number| number > most) {
            *value = most.into();
        }
    }
}
