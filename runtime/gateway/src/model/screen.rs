//! Keeps a model request to what stays between the agent and the model. No I/O.
//!
//! A provider will also search, fetch URLs, run code, call MCP servers and keep files. Each of those is a way out of
//! the sandbox, and has a cost that cannot be bounded beforehand. Providers keep adding more, so this is a list of
//! what is allowed.

use paddock_api::{Error, Result};
use paddock_trust::Reason;
use serde_json::{Map, Value};

/// Every `type` that is text, inline media, a setting, or a tool that the client itself runs.
const TYPES: &str = "text image document base64 content tool_use tool_result tool_reference tool_addition \
    tool_removal tool_definition thinking redacted_thinking ephemeral enabled disabled adaptive auto any none tool \
    custom json_schema json_object thinking_turns tool_uses input_tokens tokens message agent_message input_text \
    output_text input_image image_url input_file file refusal function function_call function_call_output \
    custom_tool_call custom_tool_call_output reasoning summary_text reasoning_text encrypted_content namespace \
    additional_tools allowed_tools configuration_update local_shell local_shell_call local_shell_call_output \
    apply_patch apply_patch_call apply_patch_call_output tool_search_call tool_search_output";
/// These go on with a version's date.
const DATED_TYPES: [&str; 5] = [
    "bash_",
    "text_editor_",
    "memory_",
    "clear_thinking_",
    "clear_tool_uses_",
];
/// Parts of the names of models that search by themselves.
const ONLINE_MODELS: [&str; 4] = ["search", "online", "sonar", "compound"];

/// What a request holds besides text, which its size says little about.
#[derive(Default)]
pub struct Media {
    pub images: u64,
    pub has_documents: bool,
}

pub struct Screen<'a> {
    /// What the operator allows besides.
    pub features: &'a [String],
    pub media: Media,
}

pub fn denied(what: impl std::fmt::Display) -> Error {
    Error::new(
        Reason::ProviderFeatureDenied,
        format!("{what} is not passed on to a provider"),
    )
}

impl Screen<'_> {
    fn check(&self, is_known: bool, kind: &str, name: &str) -> Result<()> {
        if is_known || self.features.iter().any(|feature| feature == name) {
            return Ok(());
        }
        Err(denied(format_args!("the {kind} `{name:.80}`")))
    }

    pub fn model(&self, name: &str) -> Result<()> {
        self.check(
            !ONLINE_MODELS
                .iter()
                .any(|part| name.to_lowercase().contains(part)),
            "model",
            name,
        )
    }

    pub fn request(&mut self, request: &Map<String, Value>, fields: &str) -> Result<()> {
        for (name, value) in request {
            let asks_nothing = matches!(value, Value::Null | Value::Bool(false));
            self.check(
                asks_nothing || fields.split(' ').any(|field| field == name),
                "field",
                name,
            )?;
        }
        // Any other does more work than its cap says.
        let mode = request
            .get("reasoning")
            .and_then(|reasoning| reasoning["mode"].as_str())
            .unwrap_or("standard");
        self.check(mode == "standard", "reasoning mode", mode)?;
        self.object(request)
    }

    /// Gemini's tools have no `type`. Each is named by its only key.
    pub fn gemini_tools(&self, tools: &Value) -> Result<()> {
        let mut keys = items(tools)
            .iter()
            .flat_map(Value::as_object)
            .flat_map(Map::keys);
        keys.try_for_each(|key| self.check(plain(key) == "functiondeclarations", "tool", key))
    }

    fn object(&mut self, object: &Map<String, Value>) -> Result<()> {
        for (key, value) in object {
            match (plain(key).as_str(), value) {
                // Schemas, and the arguments and results of the client's own tools, mean nothing to a provider.
                (
                    "parameters" | "args" | "response" | "format" | "metadata" | "clientmetadata",
                    _,
                )
                | (_, Value::Null) => {}
                ("input", _) if object.get("type").is_some_and(|kind| kind == "tool_use") => {}
                (name, _) if name.ends_with("schema") => {}
                ("type", kind) => self.kind(kind.as_str().unwrap_or_default(), object)?,
                // The table has no price for a cache that lasts longer.
                ("ttl", Value::String(ttl)) => self.check(
                    matches!(ttl.as_str(), "5m" | "30m" | "1h"),
                    "cache lifetime",
                    ttl,
                )?,
                ("fileid", _) => self.check(false, "field", key)?,
                (name, Value::String(place)) if name.ends_with("url") || name.ends_with("uri") => {
                    self.check(place.starts_with("data:"), "address in", key)?;
                }
                ("mimetype", kind)
                    if kind.as_str().is_some_and(|kind| kind.starts_with("image/")) =>
                {
                    self.media.images += 1
                }
                ("mimetype", _) => self.media.has_documents = true,
                _ => self.value(value)?,
            }
        }
        Ok(())
    }

    fn value(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Object(object) => self.object(object),
            Value::Array(items) => items.iter().try_for_each(|item| self.value(item)),
            _ => Ok(()),
        }
    }

    fn kind(&mut self, kind: &str, object: &Map<String, Value>) -> Result<()> {
        self.media.images += u64::from(matches!(kind, "image" | "input_image" | "image_url"));
        self.media.has_documents |= matches!(kind, "document" | "input_file" | "file");
        let is_dated = |start: &&str| {
            kind.strip_prefix(start)
                .is_some_and(|date| date.parse::<u32>().is_ok())
        };
        let is_known = TYPES.split_whitespace().any(|known| known == kind)
            || DATED_TYPES.iter().any(is_dated)
            || (kind == "tool_search"
                && object
                    .get("execution")
                    .is_some_and(|place| place == "client"));
        self.check(is_known, "type", kind)
    }
}

/// Some providers take a key in any letter case, with or without its underscores.
pub fn plain(key: &str) -> String {
    key.chars()
        .filter(|c| *c != '_')
        .flat_map(char::to_lowercase)
        .collect()
}

/// Some take one item in place of a list.
pub fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}
