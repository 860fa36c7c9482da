//! The endpoints of model APIs that the gateway passes on, and the fields that each may have.

use http::Method;
use paddock_api::{Result, route::is_plain_path, secrets::ModelApi};

use super::filter::denied;

const ANTHROPIC_FIELDS: &str = "\
    model messages system tools tool_choice max_tokens stream stop_sequences temperature top_k \
    top_p thinking metadata output_config output_format context_management cache_control";
const CHAT_FIELDS: &str = "\
    model messages tools tool_choice parallel_tool_calls max_tokens max_completion_tokens n stream \
    stream_options stop temperature top_p frequency_penalty presence_penalty logit_bias logprobs \
    top_logprobs seed response_format reasoning_effort verbosity store metadata user \
    safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options";
const RESPONSES_FIELDS: &str = "\
    model input instructions tools tool_choice parallel_tool_calls max_output_tokens stream \
    stream_options temperature top_p top_logprobs text reasoning include truncation store metadata \
    client_metadata user safety_identifier prompt_cache_key prompt_cache_retention \
    prompt_cache_options";
const GEMINI_FIELDS: &str = "\
    contents systemInstruction tools toolConfig generationConfig safetySettings system_instruction \
    tool_config generation_config safety_settings";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// Anthropic's Messages API.
    Messages,
    /// OpenAI's Chat Completions API.
    Chat,
    /// OpenAI's Responses API.
    Responses,
    /// Gemini's `generateContent` and `streamGenerateContent`.
    Generate,
    /// Anthropic's `count_tokens`.
    CountMessages,
    /// Gemini's `countTokens`.
    CountContents,
    /// Any provider's list of models.
    ListModels,
}

impl Endpoint {
    /// Identifies a request's endpoint. It refuses any other, since that could not be metered.
    pub fn find(api: ModelApi, method: &Method, path: &str) -> Result<Self> {
        let found = match method.as_str() {
            _ if !is_plain_path(path) => None,
            "GET" if path.ends_with("/models") => Some(Self::ListModels),
            "POST" => Self::for_post(api, path),
            _ => None,
        };
        found.ok_or_else(|| denied(format_args!("{method} {path:.120}")))
    }

    fn for_post(api: ModelApi, path: &str) -> Option<Self> {
        match api {
            ModelApi::Anthropic if path.ends_with("/v1/messages") => Some(Self::Messages),
            ModelApi::Anthropic if path.ends_with("/v1/messages/count_tokens") => {
                Some(Self::CountMessages)
            }
            ModelApi::Openai if path.ends_with("/chat/completions") => Some(Self::Chat),
            ModelApi::Openai if path.ends_with("/responses") => Some(Self::Responses),
            ModelApi::Gemini => match GeminiPath::parse(path)?.verb {
                "generateContent" | "streamGenerateContent" => Some(Self::Generate),
                "countTokens" => Some(Self::CountContents),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn is_billed(self) -> bool {
        matches!(
            self,
            Self::Messages | Self::Chat | Self::Responses | Self::Generate
        )
    }

    pub fn is_gemini(self) -> bool {
        matches!(self, Self::Generate | Self::CountContents)
    }

    /// Returns whether a request to this endpoint may have the top-level field `name`.
    pub fn allows_field(self, name: &str) -> bool {
        let fields = match self {
            Self::Messages | Self::CountMessages => ANTHROPIC_FIELDS,
            Self::Chat => CHAT_FIELDS,
            Self::Responses => RESPONSES_FIELDS,
            Self::Generate | Self::CountContents => GEMINI_FIELDS,
            Self::ListModels => return false,
        };
        fields.split(' ').any(|field| field == name)
    }
}

/// The parts of a path that ends in `/models/MODEL:VERB`.
pub struct GeminiPath<'a> {
    pub model: &'a str,
    verb: &'a str,
}

impl<'a> GeminiPath<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let (parent, last) = path.rsplit_once('/')?;
        if !parent.ends_with("/models") {
            return None;
        }
        let (model, verb) = last.rsplit_once(':')?;
        Some(Self { model, verb })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_endpoints_that_can_be_metered_are_found() {
        for (api, path) in [
            (ModelApi::Anthropic, "/v1/files"),
            (ModelApi::Anthropic, "/v1/messages/batches"),
            (ModelApi::Openai, "/v1/files/x/../../responses"),
            (ModelApi::Openai, "/v1/embeddings"),
            (ModelApi::Gemini, "/upload/v1beta/files"),
            (ModelApi::Gemini, "/v1beta/models/m:batchGenerateContent"),
            (ModelApi::Gemini, "/v1beta/tunedModels/m:generateContent"),
        ] {
            assert!(Endpoint::find(api, &Method::POST, path).is_err(), "{path}");
        }
        let path = "/v1beta/models/m:streamGenerateContent";
        let found = Endpoint::find(ModelApi::Gemini, &Method::POST, path);
        assert_eq!(found.unwrap(), Endpoint::Generate);
    }
}
