//! A model call's span and counts, under OpenTelemetry's GenAI names. Neither holds any of the agent's text.

use paddock_api::{runs::Usage, secrets::ModelApi};
use tracing::{Span, field::Empty};

use super::usage::Tokens;

fn provider(api: ModelApi) -> &'static str {
    match api {
        ModelApi::Anthropic => "anthropic",
        ModelApi::Gemini => "gcp.gemini",
        _ => "openai",
    }
}

pub fn span(api: ModelApi) -> Span {
    tracing::info_span!(
        "chat",
        otel.kind = "client",
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider(api),
        gen_ai.request.model = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
    )
}

/// `model` is its name in the table of prices. The agent's own spelling could carry a message.
pub(super) fn settled(api: ModelApi, model: Option<&str>, tokens: Option<Tokens>, charged: Usage) {
    let span = Span::current();
    let count = |count| i64::try_from(count).ok();
    span.record("gen_ai.request.model", model);
    span.record(
        "gen_ai.usage.input_tokens",
        tokens.and_then(|tokens| count(tokens.all_input())),
    );
    span.record(
        "gen_ai.usage.output_tokens",
        tokens.and_then(|tokens| count(tokens.output)),
    );
    metrics::counter!("paddock_model_tokens_total", "provider" => provider(api))
        .increment(charged.tokens);
    metrics::counter!("paddock_model_money_micros_total", "provider" => provider(api))
        .increment(charged.money_micros);
}
