//! Which endpoint a model request is for, and the most tokens that it can use. No I/O.
//!
//! What is sent on is written afresh from what was parsed, so the provider cannot read it differently.

use bytes::Bytes;
use http::Method;
use paddock_api::{Error, Result, json::check_values, route::is_plain_path, secrets::ModelApi};
use serde_json::{Map, Value, json};

use super::screen::{Media, Screen, denied, items, plain};

/// What a provider adds to a prompt, such as its own account of the tools.
const OVERHEAD: u64 = 4_096;
const PER_IMAGE: u64 = 50_000;
/// No model reads more, so this also bounds a document, whose size says nothing of its pages.
const LONGEST_INPUT: u64 = 2_000_000;
const MAX_MODEL_NAME: usize = 128;
/// Room for the fields that the gateway adds, so that a large request's buffer need not double for them.
const ADDED_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Messages,
    Chat,
    Responses,
    Generate,
    CountMessages,
    CountContents,
    ListModels,
}

pub struct Prepared {
    pub body: Bytes,
    /// `None` for a request that costs nothing.
    pub bound: Option<Bound>,
}

pub struct Bound {
    pub model: String,
    pub input: u64,
    pub output: u64,
}

type Object = Map<String, Value>;

impl Endpoint {
    pub fn find(api: ModelApi, method: &Method, path: &str) -> Result<Self> {
        let ends = |tail| path.ends_with(tail);
        let (folder, last) = path.rsplit_once('/').unwrap_or_default();
        let verb = last
            .rsplit_once(':')
            .filter(|_| folder.ends_with("/models"))
            .map(|(_, verb)| verb);
        let found = match (api, method.as_str(), verb) {
            _ if !is_plain_path(path) => None,
            (_, "GET", _) if ends("/models") => Some(Self::ListModels),
            (ModelApi::Anthropic, "POST", _) if ends("/v1/messages") => Some(Self::Messages),
            (ModelApi::Anthropic, "POST", _) if ends("/v1/messages/count_tokens") => {
                Some(Self::CountMessages)
            }
            (ModelApi::Openai, "POST", _) if ends("/chat/completions") => Some(Self::Chat),
            (ModelApi::Openai, "POST", _) if ends("/responses") => Some(Self::Responses),
            (ModelApi::Gemini, "POST", Some("generateContent" | "streamGenerateContent")) => {
                Some(Self::Generate)
            }
            (ModelApi::Gemini, "POST", Some("countTokens")) => Some(Self::CountContents),
            _ => None,
        };
        found.ok_or_else(|| denied(format_args!("{method} {path:.120}")))
    }

    pub fn is_billed(self) -> bool {
        matches!(
            self,
            Self::Messages | Self::Chat | Self::Responses | Self::Generate
        )
    }

    fn fields(self) -> &'static str {
        match self {
            Self::Messages | Self::CountMessages => {
                "model messages system tools tool_choice max_tokens stream stop_sequences temperature top_k top_p \
                 thinking metadata output_config output_format context_management cache_control"
            }
            Self::Chat => {
                "model messages tools tool_choice parallel_tool_calls max_tokens max_completion_tokens n stream \
                 stream_options stop temperature top_p frequency_penalty presence_penalty logit_bias logprobs \
                 top_logprobs seed response_format reasoning_effort verbosity store metadata user safety_identifier \
                 prompt_cache_key prompt_cache_retention prompt_cache_options"
            }
            Self::Responses => {
                "model input instructions tools tool_choice parallel_tool_calls max_output_tokens stream \
                 stream_options temperature top_p top_logprobs text reasoning include truncation store metadata \
                 client_metadata user safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options"
            }
            Self::Generate | Self::CountContents => {
                "contents systemInstruction tools toolConfig generationConfig safetySettings system_instruction tool_config \
                 generation_config safety_settings"
            }
            Self::ListModels => "",
        }
    }

    pub fn prepare(
        self,
        (host, path): (&str, &str),
        body: &[u8],
        features: &[String],
    ) -> Result<Prepared> {
        if self == Self::ListModels {
            return Ok(Prepared {
                body: Bytes::new(),
                bound: None,
            });
        }
        check_values("request", body)?;
        let mut request: Object = serde_json::from_slice(body).map_err(|error| {
            Error::invalid(
                "request",
                format_args!("must be a JSON object, not compressed: {error}"),
            )
        })?;
        // These are the prices that the table has.
        let is_usual =
            |tier: &&Value| matches!(tier.as_str(), Some("auto" | "default" | "standard_only"));
        let mut tier = request.get("service_tier").filter(is_usual).cloned();
        if tier.is_some() {
            request.shift_remove("service_tier");
        }
        tier.take_if(|tier| tier != "standard_only");
        // Left unsaid, it is whatever the key's project is set to. Other servers may not know the field.
        if host == "api.openai.com" && self.is_billed() {
            tier = Some("default".into());
        }
        // Another model would answer, at another price.
        request.shift_remove("fallbacks");
        let mut screen = Screen {
            features,
            media: Media::default(),
        };
        screen.request(&request, self.fields())?;
        let model = match self {
            Self::Generate | Self::CountContents => {
                screen.gemini_tools(request.get("tools").unwrap_or(&Value::Null))?;
                path.rsplit('/')
                    .next()
                    .and_then(|last| last.rsplit_once(':'))
                    .map(|(model, _)| model)
            }
            _ => request.get("model").and_then(Value::as_str),
        };
        let is_name = |name: &&str| {
            name.len() <= MAX_MODEL_NAME
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_graphic() && byte != b'%')
        };
        let model = model
            .filter(is_name)
            .ok_or_else(|| Error::invalid("model", "must name a model"))?
            .to_owned();
        screen.model(&model)?;

        let output = self
            .is_billed()
            .then(|| self.cap_output(&mut request))
            .transpose()?;
        request.extend(tier.map(|tier| ("service_tier".into(), tier)));
        let mut rewritten = Vec::with_capacity(body.len() + ADDED_BYTES);
        serde_json::to_writer(&mut rewritten, &request).map_err(Error::internal)?;
        let body = Bytes::from(rewritten);
        // A token is at least one byte.
        let input = match screen.media {
            Media {
                has_documents: true,
                ..
            } => LONGEST_INPUT,
            Media { images, .. } => {
                LONGEST_INPUT.min(body.len() as u64 + OVERHEAD + images * PER_IMAGE)
            }
        };
        Ok(Prepared {
            body,
            bound: output.map(|output| Bound {
                model,
                input,
                output,
            }),
        })
    }

    /// Gives the request a cap on its output if it has none, and makes it report its usage and keep nothing.
    fn cap_output(self, request: &mut Object) -> Result<u64> {
        match self {
            Self::Chat => {
                if request.get("stream").is_some_and(|stream| stream == true) {
                    request.insert("stream_options".into(), json!({"include_usage": true}));
                }
                request
                    .entry("store")
                    .and_modify(|store| *store = false.into());
                let cap = cap(request, &["max_completion_tokens", "max_tokens"], 16_384)?;
                Ok(cap.saturating_mul(number(request, &["n"])?.unwrap_or(1)))
            }
            Self::Responses => {
                request.insert("store".into(), false.into());
                let is_reference = |item: &Value| {
                    item.is_object() && item["type"].is_null() && item["role"].is_null()
                };
                if request
                    .get("input")
                    .is_some_and(|input| items(input).iter().any(is_reference))
                {
                    return Err(denied("a reference to a stored item"));
                }
                cap(request, &["max_output_tokens"], 32_768)
            }
            Self::Generate => {
                let given = [
                    request.shift_remove("generationConfig"),
                    request.shift_remove("generation_config"),
                ];
                let mut config = given
                    .into_iter()
                    .flatten()
                    .find_map(|config| config.as_object().cloned())
                    .unwrap_or_default();
                let most = cap(&mut config, &["maxOutputTokens"], 32_768)?
                    .saturating_mul(number(&config, &["candidateCount"])?.unwrap_or(1));
                request.insert("generationConfig".into(), config.into());
                Ok(most)
            }
            _ => cap(request, &["max_tokens"], 32_000),
        }
    }
}

/// The largest value under any spelling of any of `names`.
fn number(object: &Object, names: &[&str]) -> Result<Option<u64>> {
    let given = object.iter().filter(|(key, value)| {
        !value.is_null() && names.iter().any(|name| plain(name) == plain(key))
    });
    let read = |(key, value): (&String, &Value)| {
        value
            .as_u64()
            .filter(|number| *number > 0)
            .ok_or_else(|| Error::invalid(key, "must be a whole number above 0"))
    };
    Ok(given
        .map(read)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .max())
}

fn cap(object: &mut Object, names: &[&str], default: u64) -> Result<u64> {
    let given = number(object, names)?;
    let is_spelt_right = names
        .iter()
        .any(|name| object.get(*name).is_some_and(Value::is_u64));
    let cap = given.unwrap_or(default);
    if !is_spelt_right {
        object.retain(|key, _| plain(key) != plain(names[0]));
        object.insert(names[0].into(), cap.into());
    }
    Ok(cap)
}

#[cfg(test)]
mod tests;
