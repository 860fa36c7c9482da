//! Checks and rewrites a model request, and works out the most that it can cost. No I/O.
//!
//! The body that is sent on is written afresh from what was parsed, so the provider cannot read it
//! differently. A parsed body is several times the size of its text, so none leaves this module.

mod contents;
mod counting;
mod input_bound;
mod output_limit;
mod wrap_up;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use paddock_api::{Error, Result, bounds::MAX_MODEL_NAME, json::check_values};
use serde_json::Value;

use self::contents::Contents;
pub use self::{
    counting::CountRequest,
    input_bound::{CountedPrompts, InputBound},
    output_limit::OutputLimit,
    wrap_up::{CallCost, WrapUp},
};
use super::{
    cost_bound::CostBound,
    endpoint::{Endpoint, Format, Operation, segment_after},
    features::{
        FeatureFilter, Objection, denied,
        walk::{JsonObject, as_list},
    },
    prices::Prices,
};

/// Space for the fields that the gateway adds, so that a large buffer need not double for them.
const ADDED_BYTES: usize = 1_024;
const SERVICE_TIER: &str = "service_tier";

/// Where a request goes, and what the gateway knows about its run.
pub struct RequestContext<'a> {
    pub endpoint: &'a Endpoint,
    /// The host's name, with its port if the route has one.
    pub host: &'a str,
    pub path: &'a str,
    /// The headers that are sent, as text. They can change how a prompt is counted.
    pub headers: &'a str,
    /// The features that the runner's operator allows.
    pub allowed_features: &'a [String],
    pub prices: &'a Prices,
    pub counted: &'a CountedPrompts,
    pub wrap_up: &'a WrapUp,
}

/// A request's body as it will be sent, if nothing stands in its way.
pub struct PreparedRequest {
    pub body: Bytes,
    pub objections: Vec<Objection>,
    /// It is `None` for a request that costs nothing.
    pub bound: Option<CostBound>,
}

/// Checks and rewrites the `body` of a request.
pub fn prepare(context: &RequestContext<'_>, body: &[u8]) -> Result<PreparedRequest> {
    let endpoint = context.endpoint;
    let mut request = parse(body)?;
    let project = segment_after(context.path, "projects");
    let mut filter = FeatureFilter::new(context.allowed_features, project);
    if endpoint.is_billed() {
        filter.check_request(endpoint.format, &mut request);
    } else {
        check_counted_request(&mut filter, endpoint.format, &mut request)?;
    }
    let model = model_name(endpoint, &request)?.to_owned();
    filter.check_model(&model);
    let objections = filter.finish()?;
    check_format(context, &request)?;

    let mut bound = None;
    if endpoint.is_billed() {
        set_required_options(context, &mut request);
        context.wrap_up.add_notes(endpoint.format, &mut request);
        bound = Some(bound_cost(context, model, &mut request)?);
    }
    Ok(PreparedRequest {
        body: serialize(&request, body.len())?,
        objections,
        bound,
    })
}

/// Rewrites a prepared `body`, so that each of its answers has at most `tokens`.
pub fn with_lower_output(format: Format, body: &[u8], tokens: u64) -> Result<Bytes> {
    let mut request = parse(body)?;
    output_limit::lower(format, &mut request, tokens);
    serialize(&request, body.len())
}

fn parse(body: &[u8]) -> Result<JsonObject> {
    check_values("request", body)?;
    serde_json::from_slice(body).map_err(|error| {
        let problem = format!("must be a JSON object, not compressed: {error}");
        Error::invalid("request", problem)
    })
}

fn serialize(request: &JsonObject, expected_length: usize) -> Result<Bytes> {
    let mut text = Vec::with_capacity(expected_length + ADDED_BYTES);
    serde_json::to_writer(&mut text, request).map_err(Error::internal)?;
    Ok(text.into())
}

/// Checks a request to count tokens. Gemini and Bedrock wrap the request that is to be counted.
fn check_counted_request(
    filter: &mut FeatureFilter<'_>,
    format: Format,
    request: &mut JsonObject,
) -> Result<()> {
    let wrapper = match format {
        Format::Gemini => "generateContentRequest",
        Format::Converse => "input",
        _ => "",
    };
    let wrapped = request.shift_remove(wrapper);
    filter.check_request(format, request);
    let Some(Value::Object(mut wrapped)) = wrapped else {
        return Ok(());
    };
    if format == Format::Gemini {
        filter.check_request(format, &mut wrapped);
    } else {
        for (name, inner) in &mut wrapped {
            check_bedrock_input(filter, name, inner)?;
        }
    }
    request.insert(wrapper.into(), wrapped.into());
    Ok(())
}

fn check_bedrock_input(
    filter: &mut FeatureFilter<'_>,
    name: &str,
    inner: &mut Value,
) -> Result<()> {
    if let ("converse", Value::Object(request)) = (name, &mut *inner) {
        filter.check_request(Format::Converse, request);
        return Ok(());
    }
    let encoded = inner["body"].as_str().filter(|_| name == "invokeModel");
    let Some(body) = encoded.and_then(|text| BASE64_STANDARD.decode(text).ok()) else {
        let problem = "must have `converse`, or `invokeModel` with a `body` in base64";
        return Err(Error::invalid("input", problem));
    };
    let mut request = parse(&body)?;
    filter.check_request(Format::Messages, &mut request);
    let checked = BASE64_STANDARD.encode(serialize(&request, body.len())?);
    *inner = serde_json::json!({"body": checked});
    Ok(())
}

fn model_name<'a>(endpoint: &'a Endpoint, request: &'a JsonObject) -> Result<&'a str> {
    let in_body = request.get("model").and_then(Value::as_str);
    match endpoint.model.as_deref().or(in_body) {
        Some(name) if is_model_name(name) => Ok(name),
        _ => Err(Error::invalid("model", "must name a model")),
    }
}

fn is_model_name(name: &str) -> bool {
    let mut bytes = name.bytes();
    name.len() <= MAX_MODEL_NAME && bytes.all(|byte| byte.is_ascii_graphic() && byte != b'%')
}

/// Refuses what only its shape gives away.
fn check_format(context: &RequestContext<'_>, request: &JsonObject) -> Result<()> {
    let endpoint = context.endpoint;
    let is_on_a_cloud = endpoint.format == Format::Messages && endpoint.model.is_some();
    if is_on_a_cloud && !request.contains_key("anthropic_version") {
        return Err(denied("a request that is not in Claude's format"));
    }
    let is_reference =
        |item: &Value| item.is_object() && item["type"].is_null() && item["role"].is_null();
    if endpoint.format == Format::Responses
        && let Some(input) = request.get("input")
        && as_list(input).iter().any(is_reference)
    {
        return Err(denied("a reference to a stored item"));
    }
    Ok(())
}

/// Has the provider report its usage, store nothing, and use the tier that the prices are for.
fn set_required_options(context: &RequestContext<'_>, request: &mut JsonObject) {
    let Endpoint {
        format, operation, ..
    } = *context.endpoint;
    if operation == Operation::Compact {
        return;
    }
    if format == Format::Responses || request.contains_key("store") {
        request.insert("store".into(), false.into());
    }
    // Mistral always reports its usage, and refuses to be asked.
    let is_streamed = request.get("stream") == Some(&Value::Bool(true));
    if format == Format::Chat && is_streamed && !context.host.ends_with(".mistral.ai") {
        object_at(request, "stream_options", |options| {
            options.insert("include_usage".into(), true.into());
        });
    }

    let tier = request.get(SERVICE_TIER).and_then(Value::as_str);
    if matches!(tier, None | Some("auto" | "default")) {
        request.shift_remove(SERVICE_TIER);
        // Given no tier, OpenAI uses whichever the key's project is set to. Other servers with the
        // same API may not know the field.
        if context.host == "api.openai.com" {
            request.insert(SERVICE_TIER.into(), "default".into());
        }
    }
}

/// Edits the object that `parent` has under `key`, which replaces anything else that is there.
fn object_at<T>(parent: &mut JsonObject, key: &str, edit: impl FnOnce(&mut JsonObject) -> T) -> T {
    let slot = parent.entry(key).or_insert(Value::Null);
    let mut object = match slot.take() {
        Value::Object(object) => object,
        _ => JsonObject::new(),
    };
    let result = edit(&mut object);
    *slot = object.into();
    result
}

/// Gives `request` the limits that it lacks, and returns the most that it can then use.
fn bound_cost(
    context: &RequestContext<'_>,
    model: String,
    request: &mut JsonObject,
) -> Result<CostBound> {
    let format = context.endpoint.format;
    let contents = Contents::of_request(request);
    let mut quote = context.prices.quote(&model);
    if contents.asks_for_long_context || context.headers.contains(contents::LONG_CONTEXT_BETA) {
        quote.extend_context_window();
    }
    if contents.searches_tools && format == Format::Responses {
        output_limit::limit_tool_calls(request);
    }
    let output = output_limit::ensure(context, quote.max_output, request)?;
    Ok(CostBound {
        input: input_bound::measure(context, &model, request)?,
        output,
        passes: contents.passes(),
        caching: contents.caching(format),
        model,
        quote,
    })
}

#[cfg(test)]
mod tests;
