//! A policy document inside a file: any shape, with the line of each part, and with names where ids go.

use std::{borrow::Cow, fmt};

use paddock_api::policy::Policy;
use paddock_trust::parse_document;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::{Current, Fault, current::Kind};

const BOUNDARY: [&str; 2] = ["authorizationPolicy", "trustBoundary"];
const NAMED_LISTS: [(&str, Kind); 3] = [
    ("projectIds", Kind::Project),
    ("allowedAgentIds", Kind::Agent),
    ("allowedSecretBindingIds", Kind::Binding),
];

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Document(Spanned<Node>);

enum Node {
    Scalar(Value),
    /// A list's keys are its positions.
    Branch {
        is_list: bool,
        children: Vec<Child>,
    },
}

struct Child {
    key: String,
    line: u64,
    node: Node,
}

impl Document {
    /// The policy, and the keys that belong to other settings and are not acted on.
    pub fn policy(&self, names: &Current) -> Result<(Policy, Vec<String>), Fault> {
        let mut json = self.0.value.json();
        for (list, kind) in NAMED_LISTS {
            let items = json
                .pointer_mut(&format!("/{}/{list}", BOUNDARY.join("/")))
                .and_then(Value::as_array_mut);
            for (position, item) in items.into_iter().flatten().enumerate() {
                let Some(name) = item.as_str() else { continue };
                let line = self.line(BOUNDARY.into_iter().chain([list, &position.to_string()]));
                *item = names
                    .id(kind, name)
                    .map_err(|problem| Fault::new(line, problem))?
                    .into();
            }
        }
        let parsed = parse_document(&json).map_err(|error| {
            let line = self.line(error.path.iter().map(String::as_str));
            let mut fault = match error.path.last().filter(|_| !error.known.is_empty()) {
                Some(key) if key == BOUNDARY[1] => Fault::new(
                    line,
                    "`trustBoundary` belongs directly under `authorizationPolicy`",
                ),
                Some(key) => Fault::unknown_key(line, key, error.known),
                None if error.path.is_empty() => Fault::new(line, format!("a policy {error}")),
                None => Fault::new(line, &error),
            };
            fault.problem += &format!(" ({})", error.reason);
            fault
        })?;
        // Such a key was meant to contain, and passing over it would leave the door open.
        for key in &parsed.ignored {
            let path = key
                .strip_prefix("authorizationPolicy.")
                .map_or(vec![key.as_str()], |inner| vec![BOUNDARY[0], inner]);
            if path
                .iter()
                .fold(&json, |value, key| &value[key])
                .to_string()
                .contains("\"low_trust_review\"")
            {
                let problem = format!(
                    "`{key}` names the low-trust preset and is no policy key; use `trustPreset` or `authorizationPolicy.trustBoundary`"
                );
                return Err(Fault::new(self.line(path.into_iter()), problem));
            }
        }
        Ok(((&parsed.policy).into(), parsed.ignored))
    }

    /// The line of as much of `path` as exists.
    fn line<'a>(&self, path: impl Iterator<Item = &'a str>) -> u64 {
        let mut line = self.0.referenced.line();
        let mut node = &self.0.value;
        for key in path {
            let Node::Branch { children, .. } = node else {
                break;
            };
            let Some(child) = children.iter().find(|child| child.key == key) else {
                break;
            };
            line = child.line;
            node = &child.node;
        }
        line
    }
}

impl Node {
    fn json(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::Branch {
                is_list: true,
                children,
            } => children.iter().map(|child| child.node.json()).collect(),
            Self::Branch { children, .. } => Value::Object(
                children
                    .iter()
                    .map(|child| (child.key.clone(), child.node.json()))
                    .collect(),
            ),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a policy document")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some(item) = items.next_element::<Spanned<Node>>()? {
            children.push(Child {
                key: children.len().to_string(),
                line: item.referenced.line(),
                node: item.value,
            });
        }
        Ok(Node::Branch {
            is_list: true,
            children,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some((key, node)) = entries.next_entry::<Spanned<String>, Node>()? {
            children.push(Child {
                key: key.value,
                line: key.referenced.line(),
                node,
            });
        }
        Ok(Node::Branch {
            is_list: false,
            children,
        })
    }
}

impl JsonSchema for Document {
    fn schema_name() -> Cow<'static, str> {
        "Policy".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let closed = |properties: Value, required: &[&str]| json_schema!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let list = |description| json_schema!({"type": "array", "items": {"type": "string"}, "description": description});
        let id = json_schema!({"type": "string", "format": "uuid"});
        let preset = json_schema!({"enum": ["standard", "low_trust_review"]});
        let review = closed(
            serde_json::json!({"id": {"const": "low_trust_review"}, "version": {"const": 1}, "rawOutputDisposition": {"const": "quarantine"}}),
            &["id", "version", "rawOutputDisposition"],
        );
        let boundary = serde_json::json!({
            "mode": {"const": "low_trust_review"},
            "companyId": id,
            "projectIds": list("Projects, by name or id, whose issues are in scope."),
            "rootIssueId": id,
            "issueIds": list("Single issues in scope. Their children do not follow."),
            "allowedAgentIds": list("Agents, by name or id, that a run may see and assign to."),
            "allowedSecretBindingIds": list("Bindings, by name or id, that a run may use."),
            "allowedToolClasses": list("Tool classes that a run may use."),
            "outputPromotionTarget": closed(serde_json::json!({"type": {"const": "issue"}, "issueId": id}), &["type", "issueId"]),
        });
        let or_null = |schema: &Schema| json_schema!({"anyOf": [schema, {"type": "null"}]});
        let authorization = json_schema!({
            "type": "object",
            "properties": {"trustPreset": preset, "reviewPreset": review, "trustBoundary": closed(boundary, &["mode"])},
        });
        json_schema!({
            "type": "object",
            "properties": {"trustPreset": or_null(&preset), "reviewPreset": or_null(&review), "authorizationPolicy": or_null(&authorization)},
        })
    }
}
