//! A model call's span and metrics, under OpenTelemetry's GenAI names.
//!
//! Neither holds any of the agent's text.

use paddock_api::{runs::Usage, secrets::ModelApi};
use tracing::{Span, field::Empty};

use super::usage::Tokens;

/// Creates the span for one model call.
pub fn span(api: ModelApi) -> Span {
    tracing::info_span!(
        "chat",
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider_name(api),
        gen_ai.request.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
    )
}

/// Records what a call used, in the current span and in the metrics.
///
/// `model` must be a name from the table of prices. The agent's own spelling could carry a message.
pub(super) fn record_usage(
    api: ModelApi,
    model: Option<&str>,
    reported: Option<Tokens>,
    charged: Usage,
) {
    let span = Span::current();
    span.record("gen_ai.request.model", model);
    if let Some(tokens) = reported {
        let input = i64::try_from(tokens.all_input()).ok();
        let output = i64::try_from(tokens.output).ok();
        span.record("gen_ai.usage.input_tokens", input);
        span.record("gen_ai.usage.output_tokens", output);
    }
    let provider = provider_name(api);
    metrics::counter!("paddock_model_tokens_total", "provider" => provider)
        .increment(charged.tokens);
    metrics::counter!("paddock_model_money_micros_total", "provider" => provider)
        .increment(charged.money_micros);
}

fn provider_name(api: ModelApi) -> &'static str {
    match api {
        ModelApi::Anthropic => "anthropic",
        ModelApi::Gemini => "gcp.gemini",
        ModelApi::Bedrock => "aws.bedrock",
        ModelApi::Vertex => "gcp.vertex_ai",
        ModelApi::Azure => "azure.ai.openai",
        ModelApi::Openai | ModelApi::Unspecified => "openai",
    }
}
