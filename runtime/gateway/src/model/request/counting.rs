//! Builds the request that has a provider count a prompt, which is free. No I/O.

use bytes::Bytes;
use serde_json::{Value, json};

use super::parse;
use crate::model::endpoint::{Endpoint, Format, Operation};

const MESSAGES_FIELDS: &str =
    "model messages system tools tool_choice thinking output_config output_format";
const RESPONSES_FIELDS: &str =
    "model input instructions tools tool_choice parallel_tool_calls text reasoning";
const GEMINI_FIELDS: &str = "contents systemInstruction system_instruction tools generationConfig";

/// A request to count the input of another.
pub struct CountRequest {
    pub path: String,
    pub body: Bytes,
}

impl CountRequest {
    /// Builds the count for the prepared `body` of a request to `path`, if its API has one.
    pub fn new(endpoint: &Endpoint, path: &str, body: &[u8]) -> Option<Self> {
        let (count_path, fields) = match (endpoint.format, &endpoint.model) {
            _ if endpoint.operation != Operation::Generate => return None,
            (Format::Messages, None) => (format!("{path}/count_tokens"), MESSAGES_FIELDS),
            (Format::Responses, None) => (format!("{path}/input_tokens"), RESPONSES_FIELDS),
            (Format::Gemini, _) => {
                let (model_path, _verb) = path.rsplit_once(':')?;
                (format!("{model_path}:countTokens"), GEMINI_FIELDS)
            }
            _ => return None,
        };
        let mut request = parse(body).ok()?;
        request.retain(|name, _| fields.split(' ').any(|field| field == name));
        let mut request = Value::Object(request);

        // The Gemini API takes tools only inside a wrapper, which Vertex AI does not have.
        if let Some(model) = &endpoint.model
            && !path.contains("/publishers/")
        {
            request["model"] = format!("models/{model}").into();
            request = json!({"generateContentRequest": request});
        }
        Some(Self {
            path: count_path,
            body: serde_json::to_vec(&request).ok()?.into(),
        })
    }

    /// Reads the count from the provider's answer.
    pub fn read_answer(body: &[u8]) -> Option<u64> {
        let answer = parse(body).ok()?;
        let count = answer.get("input_tokens").or(answer.get("totalTokens"))?;
        count.as_u64().filter(|count| *count > 0)
    }
}
