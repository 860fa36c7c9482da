//! Refuses a model request that would make the provider do more than run the model. No I/O.
//!
//! A provider will also search, fetch URLs, run code, call MCP servers and keep files. Each of
//! those is a way out of the sandbox, and has a cost that cannot be bounded beforehand. Providers
//! keep adding more, so this is a list of what is allowed.

use std::fmt::Display;

use paddock_api::{Error, Result};
use paddock_trust::Reason;
use serde_json::Value;

use super::{endpoint::Endpoint, request::JsonObject};

/// Every `type` that is text, inline media, a setting, or a tool that the client itself runs.
const TYPES: &str = "\
    text image document base64 content tool_use tool_result tool_reference tool_addition \
    tool_removal tool_definition thinking redacted_thinking ephemeral enabled disabled adaptive \
    auto any none tool custom json_schema json_object thinking_turns tool_uses input_tokens tokens \
    message agent_message input_text output_text input_image image_url input_file file refusal \
    function function_call function_call_output custom_tool_call custom_tool_call_output reasoning \
    summary_text reasoning_text encrypted_content namespace additional_tools allowed_tools \
    configuration_update local_shell local_shell_call local_shell_call_output apply_patch \
    apply_patch_call apply_patch_call_output tool_search_call tool_search_output";
/// The allowed types that end in the date of their version, without that date.
const DATED_TYPES: [&str; 5] = [
    "bash_",
    "text_editor_",
    "memory_",
    "clear_thinking_",
    "clear_tool_uses_",
];
/// The normalized keys whose values mean nothing to a provider: schemas, and the arguments and
/// results of the client's own tools.
const OPAQUE_KEYS: [&str; 6] = [
    "parameters",
    "args",
    "response",
    "format",
    "metadata",
    "clientmetadata",
];
/// The table of prices has none for a cache that lasts longer.
const CACHE_LIFETIMES: [&str; 3] = ["5m", "30m", "1h"];
/// Parts of the names of models that search the web by themselves.
const ONLINE_MODELS: [&str; 4] = ["search", "online", "sonar", "compound"];

/// What a request holds besides text. Its size says little about how many tokens those are.
#[derive(Default)]
pub struct Media {
    pub images: u64,
    pub has_documents: bool,
}

/// Checks one request, and counts the media in it.
pub struct FeatureFilter<'a> {
    /// What the operator allows beyond the lists here.
    extra_features: &'a [String],
    pub media: Media,
}

impl<'a> FeatureFilter<'a> {
    pub fn new(extra_features: &'a [String]) -> Self {
        Self {
            extra_features,
            media: Media::default(),
        }
    }

    pub fn check_model(&self, name: &str) -> Result<()> {
        let lowercase = name.to_lowercase();
        if ONLINE_MODELS.iter().any(|part| lowercase.contains(part)) {
            self.require_feature("model", name)?;
        }
        Ok(())
    }

    pub fn check_request(&mut self, endpoint: Endpoint, request: &JsonObject) -> Result<()> {
        for (name, value) in request {
            let asks_nothing = matches!(value, Value::Null | Value::Bool(false));
            if !asks_nothing && !endpoint.allows_field(name) {
                self.require_feature("field", name)?;
            }
        }
        // Any other mode does more work than the limit on its output says.
        if let Some(reasoning) = request.get("reasoning")
            && let Some(mode) = reasoning["mode"].as_str()
            && mode != "standard"
        {
            self.require_feature("reasoning mode", mode)?;
        }
        self.check_object(request)?;
        if endpoint.is_gemini()
            && let Some(tools) = request.get("tools")
        {
            self.check_gemini_tools(tools)?;
        }
        Ok(())
    }

    /// Refuses `name`, which is not in the lists here, unless the operator has allowed it.
    fn require_feature(&self, what: &str, name: &str) -> Result<()> {
        if self.extra_features.iter().any(|feature| feature == name) {
            return Ok(());
        }
        Err(denied(format_args!("the {what} `{name:.80}`")))
    }

    /// Checks Gemini's tools. They have no `type`: each is named by its only key.
    fn check_gemini_tools(&self, tools: &Value) -> Result<()> {
        for tool in as_list(tools).iter().filter_map(Value::as_object) {
            for key in tool.keys() {
                if normalize_key(key) != "functiondeclarations" {
                    self.require_feature("tool", key)?;
                }
            }
        }
        Ok(())
    }

    fn check_value(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Object(object) => self.check_object(object),
            Value::Array(items) => items.iter().try_for_each(|item| self.check_value(item)),
            _ => Ok(()),
        }
    }

    fn check_object(&mut self, object: &JsonObject) -> Result<()> {
        for (key, value) in object {
            let name = normalize_key(key);
            if value.is_null() || is_opaque(&name, object) {
                continue;
            }
            match (name.as_str(), value.as_str()) {
                ("type", type_name) => self.check_type(type_name.unwrap_or_default(), object)?,
                ("ttl", Some(ttl)) if !CACHE_LIFETIMES.contains(&ttl) => {
                    self.require_feature("cache lifetime", ttl)?;
                }
                ("fileid", _) => self.require_feature("field", key)?,
                (name, Some(address)) if is_address_key(name) && !address.starts_with("data:") => {
                    self.require_feature("address in", key)?;
                }
                ("mimetype", Some(mime_type)) if mime_type.starts_with("image/") => {
                    self.media.images += 1;
                }
                ("mimetype", _) => self.media.has_documents = true,
                _ => self.check_value(value)?,
            }
        }
        Ok(())
    }

    /// Checks the `type` of `object`, and counts the object if it is media.
    fn check_type(&mut self, type_name: &str, object: &JsonObject) -> Result<()> {
        match type_name {
            "image" | "input_image" | "image_url" => self.media.images += 1,
            "document" | "input_file" | "file" => self.media.has_documents = true,
            _ => {}
        }
        if !is_allowed_type(type_name, object) {
            self.require_feature("type", type_name)?;
        }
        Ok(())
    }
}

/// Returns whether the provider only passes on what `object` has under the normalized key `name`.
fn is_opaque(name: &str, object: &JsonObject) -> bool {
    if name == "input" {
        return object.get("type").and_then(Value::as_str) == Some("tool_use");
    }
    OPAQUE_KEYS.contains(&name) || name.ends_with("schema")
}

fn is_address_key(name: &str) -> bool {
    name.ends_with("url") || name.ends_with("uri")
}

fn is_allowed_type(type_name: &str, object: &JsonObject) -> bool {
    if type_name == "tool_search" {
        return object.get("execution").and_then(Value::as_str) == Some("client");
    }
    TYPES.split_whitespace().any(|known| known == type_name) || is_dated_type(type_name)
}

fn is_dated_type(type_name: &str) -> bool {
    DATED_TYPES
        .iter()
        .filter_map(|prefix| type_name.strip_prefix(prefix))
        .any(|date| date.parse::<u32>().is_ok())
}

/// Builds the refusal of something that the gateway does not pass on.
pub fn denied(what: impl Display) -> Error {
    let message = format!("{what} is not passed on to a provider");
    Error::new(Reason::ProviderFeatureDenied, message)
}

/// Lowercases a key and drops its underscores, since some providers take any such spelling.
pub fn normalize_key(key: &str) -> String {
    key.chars()
        .filter(|c| *c != '_')
        .flat_map(char::to_lowercase)
        .collect()
}

/// Reads `value` as a list. Some providers take a single item in place of one.
pub fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        item => std::slice::from_ref(item),
    }
}
