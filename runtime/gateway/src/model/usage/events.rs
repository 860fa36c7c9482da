//! Says what one event of a response means, in each format. No I/O.

use serde_json::Value;

use crate::model::{
    endpoint::Format,
    features::walk::{JsonObject, as_list},
};

const MAX_ERROR_NAME: usize = 64;

/// Returns the usage figures that `event` has.
pub fn figures_in(event: &Value) -> Option<&JsonObject> {
    let places = [
        &event["usage"],
        &event["message"]["usage"],
        &event["response"]["usage"],
        &event["usageMetadata"],
        &event["x_groq"]["usage"],
        &event["choices"][0]["usage"],
    ];
    places.into_iter().find_map(Value::as_object)
}

/// Returns whether `event`, which has figures, says that the model has finished.
pub fn is_last(format: Format, event: &Value) -> bool {
    let event_type = type_of(event);
    match format {
        Format::Messages => {
            event_type == "message_delta" && event["delta"]["stop_reason"].is_string()
        }
        Format::Chat => all_have(&event["choices"], "finish_reason"),
        Format::Responses => matches!(
            event_type,
            "response.completed" | "response.done" | "response.incomplete" | "response.failed"
        ),
        Format::Gemini => {
            all_have(&event["candidates"], "finishReason")
                || event["promptFeedback"]["blockReason"].is_string()
        }
        Format::Converse => true,
    }
}

/// Returns whether `event` may hold some of the model's answer, or show that it is thinking.
pub fn is_output(format: Format, event: &Value) -> bool {
    let event_type = type_of(event);
    match format {
        Format::Messages => event_type.starts_with("content_block") || is_filled(&event["content"]),
        Format::Chat => as_list(&event["choices"]).iter().any(|choice| {
            let parts = choice["delta"]
                .as_object()
                .or(choice["message"].as_object());
            let mut parts = parts.into_iter().flatten();
            parts.any(|(name, part)| name != "role" && is_filled(part))
        }),
        Format::Responses => {
            !event["output_index"].is_null()
                || event_type.ends_with(".delta")
                || is_filled(&event["output"])
        }
        Format::Gemini => as_list(&event["candidates"])
            .iter()
            .any(|candidate| is_filled(&candidate["content"]["parts"])),
        Format::Converse => !event["contentBlockIndex"].is_null() || is_filled(&event["output"]),
    }
}

/// Returns the name of the error that `event` reports, if it reports one.
pub fn error_name(event: &Value) -> Option<&str> {
    if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
        return Some(reason);
    }
    let errors = [&event["error"], &event["response"]["error"]];
    let error = match errors.into_iter().find(|error| is_filled(error)) {
        Some(error) => error,
        None if matches!(type_of(event), "error" | "response.failed") => event,
        None => return None,
    };
    let mut names = ["code", "status", "type"].into_iter();
    Some(names.find_map(|key| error[key].as_str()).unwrap_or("error"))
}

/// Makes a provider's name for an error fit for a log, which must hold no free text.
pub fn plain_name(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if (1..=MAX_ERROR_NAME).contains(&name.len()) && name.bytes().all(is_plain) {
        name.to_owned()
    } else {
        "error".to_owned()
    }
}

fn type_of(event: &Value) -> &str {
    event["type"].as_str().unwrap_or_default()
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(object) => !object.is_empty(),
        _ => false,
    }
}

/// Returns whether `list` is an array in which every item has a string under `key`.
fn all_have(list: &Value, key: &str) -> bool {
    list.as_array()
        .is_some_and(|items| items.iter().all(|item| is_filled(&item[key])))
}
