//! Checks and rewrites a model request, and works out the most tokens that it can use. No I/O.
//!
//! The body that is sent on is written afresh from what was parsed, so the provider cannot read it
//! differently.

use bytes::Bytes;
use paddock_api::{Error, Result, json::check_values};
use serde_json::{Map, Value};

use super::{
    endpoint::{Endpoint, GeminiPath},
    filter::{FeatureFilter, Media},
    output_limit::limit_output,
};

/// The tokens that a provider adds to a prompt, such as its own description of the tools.
const OVERHEAD_TOKENS: u64 = 4_096;
const TOKENS_PER_IMAGE: u64 = 50_000;
/// No model reads more, so this also bounds a document, whose size says nothing of its pages.
const MAX_INPUT_TOKENS: u64 = 2_000_000;
const MAX_MODEL_NAME: usize = 128;
/// Space for the fields that the gateway adds, so that a large buffer need not double for them.
const ADDED_BYTES: usize = 256;
const SERVICE_TIER: &str = "service_tier";

pub type JsonObject = Map<String, Value>;

/// A request's body as it will be sent.
pub struct PreparedRequest {
    pub body: Bytes,
    /// It is `None` for a request that costs nothing.
    pub limits: Option<TokenLimits>,
}

/// The most tokens that a request can use.
pub struct TokenLimits {
    pub model: String,
    pub input: u64,
    pub output: u64,
}

/// Checks and rewrites the `body` of a request for `path` on `host`.
///
/// `features` names what the operator allows beyond what the gateway knows.
pub fn prepare(
    endpoint: Endpoint,
    host: &str,
    path: &str,
    body: &[u8],
    features: &[String],
) -> Result<PreparedRequest> {
    if endpoint == Endpoint::ListModels {
        return Ok(PreparedRequest {
            body: Bytes::new(),
            limits: None,
        });
    }
    let mut request = parse(body)?;
    let service_tier = take_service_tier(&mut request, endpoint, host);
    // With a fallback, another model would answer, at another price.
    request.shift_remove("fallbacks");

    let mut filter = FeatureFilter::new(features);
    filter.check_request(endpoint, &request)?;
    let model = model_name(endpoint, path, &request)?.to_owned();
    filter.check_model(&model)?;

    let max_output = limit_output(endpoint, &mut request)?;
    if let Some(tier) = service_tier {
        request.insert(SERVICE_TIER.into(), tier.into());
    }
    let mut rewritten = Vec::with_capacity(body.len() + ADDED_BYTES);
    serde_json::to_writer(&mut rewritten, &request).map_err(Error::internal)?;

    let limits = max_output.map(|output| TokenLimits {
        model,
        input: max_input_tokens(rewritten.len(), &filter.media),
        output,
    });
    Ok(PreparedRequest {
        body: rewritten.into(),
        limits,
    })
}

fn parse(body: &[u8]) -> Result<JsonObject> {
    check_values("request", body)?;
    serde_json::from_slice(body).map_err(|error| {
        let problem = format!("must be a JSON object, not compressed: {error}");
        Error::invalid("request", problem)
    })
}

/// Removes a `service_tier` that the table of prices covers, and returns the one to send, if any.
///
/// Any other tier stays in the request, where the filter refuses it.
fn take_service_tier(
    request: &mut JsonObject,
    endpoint: Endpoint,
    host: &str,
) -> Option<&'static str> {
    let requested = request.get(SERVICE_TIER).and_then(Value::as_str);
    let is_standard_only = requested == Some("standard_only");
    if is_standard_only || matches!(requested, Some("auto" | "default")) {
        request.shift_remove(SERVICE_TIER);
    }
    // Given no tier, OpenAI uses whichever the key's project is set to. Other servers with the same
    // API may not know the field.
    if host == "api.openai.com" && endpoint.is_billed() {
        return Some("default");
    }
    is_standard_only.then_some("standard_only")
}

fn model_name<'a>(endpoint: Endpoint, path: &'a str, request: &'a JsonObject) -> Result<&'a str> {
    let name = if endpoint.is_gemini() {
        GeminiPath::parse(path).map(|path| path.model)
    } else {
        request.get("model").and_then(Value::as_str)
    };
    match name {
        Some(name) if is_model_name(name) => Ok(name),
        _ => Err(Error::invalid("model", "must name a model")),
    }
}

fn is_model_name(name: &str) -> bool {
    let mut bytes = name.bytes();
    name.len() <= MAX_MODEL_NAME && bytes.all(|byte| byte.is_ascii_graphic() && byte != b'%')
}

fn max_input_tokens(body_length: usize, media: &Media) -> u64 {
    if media.has_documents {
        return MAX_INPUT_TOKENS;
    }
    // A token is at least one byte.
    let tokens = body_length as u64 + OVERHEAD_TOKENS + media.images * TOKENS_PER_IMAGE;
    tokens.min(MAX_INPUT_TOKENS)
}

#[cfg(test)]
mod tests;
