//! Makes sure that a model request limits its output, so that its cost can be reserved. No I/O.
//!
//! It also makes the request report its usage, and asks the provider to store nothing.

use paddock_api::{Error, Result};
use serde_json::{Value, json};

use super::{
    endpoint::Endpoint,
    filter::{as_list, denied, normalize_key},
    request::JsonObject,
};

// The limits for requests that set none.
const MESSAGES_DEFAULT: u64 = 32_000;
const CHAT_DEFAULT: u64 = 16_384;
const RESPONSES_DEFAULT: u64 = 32_768;
const GENERATE_DEFAULT: u64 = 32_768;

/// Gives `request` a limit if it has none, and returns the most tokens that it can produce.
///
/// Returns `None` for an endpoint that is not billed.
pub fn limit_output(endpoint: Endpoint, request: &mut JsonObject) -> Result<Option<u64>> {
    let max_tokens = match endpoint {
        Endpoint::Messages => ensure_limit(request, &["max_tokens"], MESSAGES_DEFAULT)?,
        Endpoint::Chat => limit_chat(request)?,
        Endpoint::Responses => limit_responses(request)?,
        Endpoint::Generate => limit_generate(request)?,
        Endpoint::CountMessages | Endpoint::CountContents | Endpoint::ListModels => {
            return Ok(None);
        }
    };
    Ok(Some(max_tokens))
}

fn limit_chat(request: &mut JsonObject) -> Result<u64> {
    if request.get("stream") == Some(&Value::Bool(true)) {
        request.insert("stream_options".into(), json!({"include_usage": true}));
    }
    if let Some(store) = request.get_mut("store") {
        *store = false.into();
    }
    let names = ["max_completion_tokens", "max_tokens"];
    let limit = ensure_limit(request, &names, CHAT_DEFAULT)?;
    let choices = largest_number(request, &["n"])?.unwrap_or(1);
    Ok(limit.saturating_mul(choices))
}

fn limit_responses(request: &mut JsonObject) -> Result<u64> {
    request.insert("store".into(), false.into());
    if let Some(input) = request.get("input")
        && as_list(input).iter().any(is_stored_item_reference)
    {
        return Err(denied("a reference to a stored item"));
    }
    ensure_limit(request, &["max_output_tokens"], RESPONSES_DEFAULT)
}

fn is_stored_item_reference(item: &Value) -> bool {
    item.is_object() && item["type"].is_null() && item["role"].is_null()
}

fn limit_generate(request: &mut JsonObject) -> Result<u64> {
    let camel_case = request.shift_remove("generationConfig");
    let snake_case = request.shift_remove("generation_config");
    let mut config = match (camel_case, snake_case) {
        (Some(Value::Object(config)), _) | (_, Some(Value::Object(config))) => config,
        _ => JsonObject::new(),
    };
    let limit = ensure_limit(&mut config, &["maxOutputTokens"], GENERATE_DEFAULT)?;
    let candidates = largest_number(&config, &["candidateCount"])?.unwrap_or(1);
    request.insert("generationConfig".into(), config.into());
    Ok(limit.saturating_mul(candidates))
}

/// Returns the largest limit that `object` has under any of `names`, or else `default`.
///
/// Unless one of `names` is there exactly, the limit is written under the first of them, so that
/// the provider is sure to read it.
fn ensure_limit(object: &mut JsonObject, names: &[&str], default: u64) -> Result<u64> {
    let limit = largest_number(object, names)?.unwrap_or(default);
    let has_exact_name = names
        .iter()
        .any(|name| object.get(*name).is_some_and(Value::is_u64));
    if !has_exact_name {
        let name = names[0];
        object.retain(|key, _| normalize_key(key) != normalize_key(name));
        object.insert(name.into(), limit.into());
    }
    Ok(limit)
}

/// Returns the largest value that `object` has under any spelling of any of `names`.
fn largest_number(object: &JsonObject, names: &[&str]) -> Result<Option<u64>> {
    let names: Vec<_> = names.iter().map(|name| normalize_key(name)).collect();
    let mut largest = None;
    for (key, value) in object {
        if value.is_null() || !names.contains(&normalize_key(key)) {
            continue;
        }
        match value.as_u64() {
            Some(number) if number > 0 => largest = largest.max(Some(number)),
            _ => return Err(Error::invalid(key, "must be a whole number above 0")),
        }
    }
    Ok(largest)
}
