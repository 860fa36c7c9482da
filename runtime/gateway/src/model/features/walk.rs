//! Visits the parts of a model request that a provider acts on. No I/O.

use serde_json::{Map, Value};

pub type JsonObject = Map<String, Value>;

/// No real key is longer. What stands under a longer one is not visited, as that could take long.
const MAX_KEY: usize = 256;
/// The normalized keys whose values ask nothing of a provider.
const OPAQUE_KEYS: [&str; 19] = [
    // Schemas, and the arguments and results of the client's own tools.
    "parameters",
    "format",
    "inputexamples",
    "args",
    "arguments",
    "response",
    "json",
    "operation",
    // Labels.
    "metadata",
    "clientmetadata",
    "requestmetadata",
    "labels",
    // What a provider said about an earlier answer of its own.
    "caller",
    "citations",
    "action",
    "actions",
    "outcome",
    "reasoningdetails",
    "parsedarguments",
];
/// The normalized keys under which SDKs keep an earlier answer that they have parsed.
const PARSED_KEYS: [&str; 2] = ["parsed", "parsedoutput"];

/// One key of an object, with its value, or with one item of its list.
pub struct Member<'a> {
    pub object: &'a JsonObject,
    /// The normalized key under which `object` stands.
    pub parent: &'a str,
    pub key: &'a str,
    /// The normalized `key`.
    pub name: &'a str,
    pub value: &'a Value,
}

impl Member<'_> {
    /// The `type` of the object that has this member.
    pub fn object_type(&self) -> &str {
        let type_name = self.object.get("type").and_then(Value::as_str);
        type_name.unwrap_or_default()
    }

    /// Whether it has a shape that no API has. Providers differ in how they read such a value.
    pub fn is_malformed(&self) -> bool {
        self.value.is_array() || self.key.len() > MAX_KEY
    }

    fn is_opaque(&self) -> bool {
        match self.name {
            "input" => self.parent == "tooluse" || self.object_type().ends_with("tool_use"),
            // A file among these is read again, as part of the prompt.
            "annotations" => self.value["type"] != "file",
            "outputs" | "results" => self.object_type().ends_with("_call"),
            name => {
                OPAQUE_KEYS.contains(&name)
                    || PARSED_KEYS.contains(&name)
                    || name.ends_with("schema")
            }
        }
    }
}

/// Calls `visit` for each member of `object` at any depth, except for null and opaque ones.
pub fn visit_members(object: &JsonObject, parent: &str, visit: &mut impl FnMut(&Member<'_>)) {
    for (key, value) in object {
        let member = Member {
            object,
            parent,
            key,
            name: &normalize_key(key),
            value,
        };
        visit_member(&member, visit);
    }
}

fn visit_member(member: &Member<'_>, visit: &mut impl FnMut(&Member<'_>)) {
    match member.value {
        Value::Array(items) if member.name != "type" && member.key.len() <= MAX_KEY => {
            for value in items {
                visit_item(&Member { value, ..*member }, visit);
            }
        }
        _ => visit_item(member, visit),
    }
}

fn visit_item(member: &Member<'_>, visit: &mut impl FnMut(&Member<'_>)) {
    if member.value.is_null() || member.is_opaque() {
        return;
    }
    visit(member);
    if let Value::Object(object) = member.value
        && !member.is_malformed()
    {
        visit_members(object, member.name, visit);
    }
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
        Value::Null => &[],
        item => std::slice::from_ref(item),
    }
}
