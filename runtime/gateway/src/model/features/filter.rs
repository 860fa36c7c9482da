//! Finds what a model request asks for beyond running the model. No I/O.

use std::collections::HashSet;

use paddock_api::{Error, Result, bounds::MAX_UNKNOWN_FEATURES};
use serde_json::Value;

use super::{
    Feature, Objection, Place, Treatment,
    walk::{JsonObject, Member, as_list, visit_members},
};
use crate::model::endpoint::Format;

/// Parts of the names of models that search the web by themselves, or that use stored settings.
const ONLINE_MODELS: [&str; 6] = [
    "search",
    "online",
    "sonar",
    "compound",
    "@preset",
    "multi-agent",
];
/// The normalized keys that hold words for the model, which may well begin with a URL.
const TEXT_KEYS: [&str; 30] = [
    "text",
    "content",
    "contents",
    "system",
    "instructions",
    "input",
    "output",
    "result",
    "error",
    "stdout",
    "stderr",
    "code",
    "description",
    "title",
    "name",
    "filename",
    "displayname",
    "context",
    "thinking",
    "reasoning",
    "reasoningcontent",
    "refusal",
    "summary",
    "query",
    "queries",
    "stop",
    "stopsequences",
    "user",
    "patch",
    "diff",
];
/// The normalized keys that hold a file's bytes, in base64 or as a `data:` URL.
const INLINE_KEYS: [&str; 3] = ["filedata", "data", "bytes"];
const ADDRESS_STARTS: [&str; 9] = [
    "http:", "https:", "ws:", "wss:", "ftp:", "file:", "gs:", "s3:", "arn:",
];

/// How much of a name an objection keeps. It is more than a declared name can have, so a name that
/// has been cut matches none.
const MAX_NAME: usize = 256;

const FETCHES: &str = "it holds an address, from which the provider would fetch";
const MALFORMED: &str = "its key is too long, or it has a list where none belongs";
const SEARCHES: &str = "it reaches the web by itself";
const RESUMES: &str = "it has no result yet, so the provider would run it";
const OTHER_ACCOUNT: &str = "it may belong to another account, which would see the prompt";

/// Checks one request against the table.
pub struct FeatureFilter<'a> {
    /// The names that the runner's operator allows, whatever the table says.
    allowed: &'a [String],
    /// The Vertex AI project that the request is for.
    project: Option<&'a str>,
    objections: Vec<Objection>,
    /// The ids of calls of the provider's own tools that have no result so far.
    open_calls: HashSet<String>,
}

impl<'a> FeatureFilter<'a> {
    pub fn new(allowed: &'a [String], project: Option<&'a str>) -> Self {
        Self {
            allowed,
            project,
            objections: Vec::new(),
            open_calls: HashSet::new(),
        }
    }

    /// Returns what stands in the way of the request, or a refusal if that is too much to list.
    pub fn finish(mut self) -> Result<Vec<Objection>> {
        if !self.open_calls.is_empty() {
            self.object_to("type", "server_tool_use", Some(RESUMES));
        }
        if self.objections.len() > MAX_UNKNOWN_FEATURES {
            let unit = "features that the gateway does not pass on";
            return Err(Error::too_large("request", MAX_UNKNOWN_FEATURES, unit));
        }
        Ok(self.objections)
    }

    pub fn check_model(&mut self, name: &str) {
        // A maker's name, such as `nousresearch/`, says nothing about its models.
        let lowercase = name.to_lowercase().replace("research/", "/");
        if ONLINE_MODELS.iter().any(|part| lowercase.contains(part)) {
            self.object_to("model", name, Some(SEARCHES));
        }
    }

    /// Checks `request`, and takes out the fields that are not to be sent.
    pub fn check_request(&mut self, format: Format, request: &mut JsonObject) {
        let place = Place::Field(format);
        request.retain(|name, _| !Feature::has_treatment(place, name, Treatment::Remove));
        self.check_fields(place, request);
        if let Some(Value::Object(fields)) = request.get("additionalModelRequestFields") {
            self.check_fields(Place::ModelField, fields);
        }
        let untyped_tools = match format {
            Format::Gemini => request.get("tools"),
            Format::Converse => request.get("toolConfig").map(|config| &config["tools"]),
            _ => None,
        };
        for tool in untyped_tools.map(as_list).unwrap_or_default() {
            if let Value::Object(tool) = tool {
                self.check_tool(tool);
            }
        }
        visit_members(request, "", &mut |member| self.check_member(member));
    }

    fn check_fields(&mut self, place: Place, fields: &JsonObject) {
        for (name, value) in fields {
            if !asks_nothing(value) {
                self.check_name(place, name);
            }
        }
    }

    fn check_tool(&mut self, tool: &JsonObject) {
        for (name, value) in tool {
            if !value.is_null() {
                self.check_name(Place::Tool, name);
            }
        }
    }

    fn check_member(&mut self, member: &Member<'_>) {
        if member.is_malformed() {
            return self.object_to("field", member.key, Some(MALFORMED));
        }
        if let Some(feature) = Feature::find(Place::Key, member.name) {
            return self.object_to("field", member.key, Some(feature.reason));
        }
        let text = member.value.as_str();
        if member.name == "type" {
            return self.check_type(text.unwrap_or_default(), member);
        }
        if let Some(setting) = setting_of(member)
            && !member.value.is_object()
        {
            // Google also takes the number that stands for a value.
            let value = text.map_or_else(|| member.value.to_string(), str::to_lowercase);
            return self.check_name(Place::Setting(setting), &value);
        }
        let Some(text) = text else {
            return;
        };
        if self.is_in_another_account(member.name, text) {
            return self.object_to("field", member.key, Some(OTHER_ACCOUNT));
        }
        self.check_for_address(member, text);
    }

    fn check_type(&mut self, type_name: &str, member: &Member<'_>) {
        let field = |name: &str| member.object.get(name).unwrap_or(&Value::Null);
        // This says which of OpenAI's shells it is: the client's, or one that OpenAI hosts.
        if type_name == "shell" && field("environment")["type"] == "local" {
            return;
        }
        self.check_name(Place::Type, type_name);

        let tool = field("name").as_str().unwrap_or_default();
        if matches!(type_name, "server_tool_use" | "mcp_tool_use") {
            if let Some(id) = field("id").as_str()
                && !tool.starts_with("tool_search_tool_")
            {
                self.open_calls.insert(id.to_owned());
            }
        } else if type_name.ends_with("_tool_result")
            && let Some(id) = field("tool_use_id").as_str()
        {
            self.open_calls.remove(id);
        }
    }

    /// Whether `text` names a content filter that the operator may not own.
    fn is_in_another_account(&self, name: &str, text: &str) -> bool {
        if name == "guardrailidentifier" {
            return text.contains(':');
        }
        if !name.ends_with("templatename") {
            return false;
        }
        let own_prefix = self.project.map(|project| format!("projects/{project}/"));
        let is_own = own_prefix.is_some_and(|prefix| text.starts_with(&prefix));
        !is_own || text.contains(['.', '%'])
    }

    fn check_for_address(&mut self, member: &Member<'_>, text: &str) {
        let name = member.name;
        if TEXT_KEYS.contains(&name) || text.starts_with("data:") || is_only_read(member) {
            return;
        }
        let is_address_key = ["url", "urls", "uri", "uris"]
            .iter()
            .any(|ending| name.ends_with(ending));
        // Base64 has neither of these characters, and no address does without both.
        let is_not_inline =
            INLINE_KEYS.contains(&name) && (text.contains(':') || text.contains('.'));
        let is_model = name == "model" || name == "modelid";
        if is_address_key || is_not_inline || (!is_model && starts_like_address(text)) {
            self.object_to("field", member.key, Some(FETCHES));
        }
    }

    fn check_name(&mut self, place: Place, name: &str) {
        let feature = Feature::find(place, &place.spelling(name));
        if feature.is_none_or(|feature| feature.treatment == Treatment::Refuse) {
            self.object_to(place.kind(), name, feature.map(|feature| feature.reason));
        }
    }

    fn object_to(&mut self, kind: &'static str, name: &str, reason: Option<&'static str>) {
        let is_allowed = self.allowed.iter().any(|allowed| allowed == name);
        if is_allowed || self.objections.len() > MAX_UNKNOWN_FEATURES {
            return;
        }
        let objection = Objection {
            kind,
            name: name[..name.floor_char_boundary(MAX_NAME)].to_owned(),
            reason,
        };
        if !self.objections.contains(&objection) {
            self.objections.push(objection);
        }
    }
}

fn asks_nothing(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// Returns the table's name for the setting that `member` is, if it is one.
fn setting_of(member: &Member<'_>) -> Option<&'static str> {
    match (member.parent, member.name) {
        ("", "servicetier") => Some("service_tier"),
        ("", "speed") => Some("speed"),
        ("", "inferencegeo") => Some("inference_geo"),
        ("performanceconfig", "latency") => Some("latency"),
        ("reasoning", "mode") => Some("reasoning.mode"),
        (_, "ttl") => Some("ttl"),
        _ => None,
    }
}

/// Whether `member` says where an earlier result came from, or is a document of plain text.
fn is_only_read(member: &Member<'_>) -> bool {
    matches!(
        (member.parent, member.object_type(), member.name),
        ("content", "web_search_result" | "web_fetch_result", "url")
            | ("content", "search_result", "source")
            | ("searchresult", _, "source")
            | ("source", "text", "data")
    )
}

/// Whether a parser of URLs could take `text` for one. Those skip spaces and control characters.
fn starts_like_address(text: &str) -> bool {
    let start: String = text
        .chars()
        .filter(|c| !c.is_whitespace() && !c.is_control())
        .take("https:".len())
        .map(|c| c.to_ascii_lowercase())
        .collect();
    ADDRESS_STARTS
        .iter()
        .any(|address| start.starts_with(address))
}
