//! The JSON Schema of a policy document, for editors.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::Document;

impl JsonSchema for Document {
    fn schema_name() -> Cow<'static, str> {
        "Policy".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let trust_preset = json_schema!({"enum": ["standard", "low_trust_review"]});
        let authorization_policy = json_schema!({
            "type": "object",
            "properties": {
                "trustPreset": trust_preset,
                "reviewPreset": review_preset(),
                "trustBoundary": trust_boundary(),
            },
        });
        json_schema!({
            "type": "object",
            "properties": {
                "trustPreset": nullable(trust_preset),
                "reviewPreset": nullable(review_preset()),
                "authorizationPolicy": nullable(authorization_policy),
            },
        })
    }
}

fn review_preset() -> Schema {
    let properties = json!({
        "id": {"const": "low_trust_review"},
        "version": {"const": 1},
        "rawOutputDisposition": {"const": "quarantine"},
    });
    strict_object(properties, &["id", "version", "rawOutputDisposition"])
}

fn trust_boundary() -> Schema {
    let id = json_schema!({"type": "string", "format": "uuid"});
    let promotion_target = json!({"type": {"const": "issue"}, "issueId": id});
    let properties = json!({
        "mode": {"const": "low_trust_review"},
        "companyId": id,
        "projectIds": list("The projects, by name or id, whose issues are in scope."),
        "rootIssueId": id,
        "issueIds": list("Individual issues that are in scope. Their children are not included."),
        "allowedAgentIds": list("The agents, by name or id, that a run may see and assign to."),
        "allowedSecretBindingIds": list("The bindings, by name or id, that a run may use."),
        "allowedToolClasses": list("The tool classes that a run may use."),
        "outputPromotionTarget": strict_object(promotion_target, &["type", "issueId"]),
    });
    strict_object(properties, &["mode"])
}

/// An object that allows no other properties.
fn strict_object(properties: Value, required: &[&str]) -> Schema {
    json_schema!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn list(description: &str) -> Schema {
    json_schema!({"type": "array", "items": {"type": "string"}, "description": description})
}

fn nullable(schema: Schema) -> Schema {
    json_schema!({"anyOf": [schema, {"type": "null"}]})
}
