//! Streamed answers in the full shape that each real service gives them.
//!
//! An answer of [`Api`] has only what a client needs. These also have the reasoning, signatures and
//! other fields that a real service adds, and that a real client then sends back.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod responses;

use super::{Answer, Api, Received, Turn, script::server_sent_events};

/// The opaque value that comes with a model's reasoning. Clients must send it back unchanged.
/// It is base64, because Google's Python SDK decodes it.
pub const REASONING_SIGNATURE: &str = "c2lnbmVkLXRob3VnaHRz";

const REASONING: &str = "One step at a time.";
/// When each answer says that it was made, in seconds since the epoch.
const CREATED_AT: u64 = 1_798_761_600;

/// The way in which one service streams a model's answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Anthropic,
    /// Claude on Vertex AI.
    VertexAnthropic,
    /// Claude on Bedrock, through `InvokeModelWithResponseStream`.
    BedrockInvoke,
    BedrockConverse,
    OpenaiChat,
    OpenRouter,
    /// At OpenAI or on Azure.
    OpenaiResponses,
    /// At Google AI or on Vertex AI.
    Gemini,
}

impl Dialect {
    /// Whether the request's path is that of a streamed model call.
    pub fn is_call(self, request: &Received) -> bool {
        let suffix = match self {
            Self::Anthropic => "/messages",
            Self::VertexAnthropic => ":streamRawPredict",
            Self::BedrockInvoke => "/invoke-with-response-stream",
            Self::BedrockConverse => "/converse-stream",
            Self::OpenaiChat | Self::OpenRouter => "/chat/completions",
            Self::OpenaiResponses => "/responses",
            Self::Gemini => ":streamGenerateContent",
        };
        request.path_without_query().ends_with(suffix)
    }

    /// How many tool results the request holds.
    pub fn results_in(self, request: &Received) -> usize {
        match self {
            Self::Anthropic | Self::VertexAnthropic | Self::BedrockInvoke => {
                Api::Messages.results_in(request)
            }
            Self::BedrockConverse => request.body.matches(r#""toolResult":"#).count(),
            Self::OpenaiChat | Self::OpenRouter => Api::Chat.results_in(request),
            Self::OpenaiResponses => Api::Responses.results_in(request),
            Self::Gemini => Api::Gemini.results_in(request),
        }
    }

    /// Streams `turn` in answer to `request`. One of its output tokens counts as reasoning.
    pub fn answer(self, request: &Received, turn: &Turn) -> Answer {
        let body = request.json();
        match self {
            Self::Anthropic | Self::VertexAnthropic => {
                server_sent_events(&anthropic::events(&body, turn))
            }
            Self::BedrockInvoke => bedrock::invoke_answer(&body, turn),
            Self::BedrockConverse => bedrock::converse_answer(turn),
            Self::OpenaiChat => chat::openai_answer(&body, turn),
            Self::OpenRouter => chat::openrouter_answer(&body, turn),
            Self::OpenaiResponses => server_sent_events(&responses::events(&body, turn)),
            Self::Gemini => server_sent_events(&gemini::events(turn)),
        }
    }
}

/// What the model says: a remark before a tool call, or else its last word.
fn text_of(turn: &Turn) -> &'static str {
    match turn.call {
        Some(_) => "I will check.",
        None => "done",
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}{:016x}", fastrand::u64(..))
}
