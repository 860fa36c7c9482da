//! Reads a policy document in its JSON form, which is also Paperclip's.
//!
//! The two outer levels may hold other settings, so they pass unknown keys, except those that look
//! like a misspelt or misplaced key of ours. The inner objects refuse every unknown key.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::{Boundary, Id, Policy, Preset, Reason};

type Object = Map<String, Value>;

const TOP_KEYS: &[&str] = &["trustPreset", "reviewPreset", "authorizationPolicy"];
const AUTHORIZATION_KEYS: &[&str] = &["trustPreset", "reviewPreset", "trustBoundary"];
const REVIEW_KEYS: &[&str] = &["id", "version", "rawOutputDisposition"];
const PROMOTION_KEYS: &[&str] = &["type", "issueId"];
const BOUNDARY_KEYS: &[&str] = &[
    "mode",
    "companyId",
    "projectIds",
    "rootIssueId",
    "issueIds",
    "allowedAgentIds",
    "allowedSecretBindingIds",
    "allowedToolClasses",
    "outputPromotionTarget",
];
const RESERVED_PREFIXES: [&str; 4] = [
    "trust",
    "reviewpreset",
    "authorizationpolicy",
    "authorisationpolicy",
];
const LOW_TRUST: &str = "low_trust_review";

/// A well-formed document.
#[derive(Debug, Default)]
pub struct Parsed {
    pub policy: Policy,
    /// The paths of the keys that belong to other settings.
    pub ignored: Vec<String>,
}

/// The keys as the start of a message, such as "`a.b` ". It is empty for the top level.
fn quote_path(path: &[String]) -> String {
    if path.is_empty() {
        return String::new();
    }
    format!("`{}` ", path.join("."))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", quote_path(.path))]
pub struct DocumentError {
    pub reason: Reason,
    /// The keys that lead to the mistake.
    pub path: Vec<String>,
    pub problem: &'static str,
    /// For an unknown key, the keys that are known at its level.
    pub known: &'static [&'static str],
}

impl DocumentError {
    fn new(problem: &'static str) -> Self {
        Self {
            reason: Reason::InvalidAuthorizationPolicy,
            path: Vec::new(),
            problem,
            known: &[],
        }
    }

    fn unknown_key(key: &str, known: &'static [&'static str]) -> Self {
        Self {
            known,
            ..Self::new("is not a known key here")
        }
        .at(key)
    }

    fn at(mut self, key: &str) -> Self {
        self.path.insert(0, key.to_owned());
        self
    }
}

type Result<T> = std::result::Result<T, DocumentError>;

pub fn parse_document(document: &Value) -> Result<Parsed> {
    let mut parsed = Parsed::default();
    if document.is_null() {
        return Ok(parsed);
    }
    let mut top = object(document)?.clone();
    top.retain(|_, value| !value.is_null());

    presets(&top, &mut parsed.policy).map_err(|error| DocumentError {
        reason: Reason::UnsupportedTrustPreset,
        ..error
    })?;
    open_level(&top, TOP_KEYS, "", &mut parsed.ignored)?;
    optional(&top, "authorizationPolicy", |value| {
        let level = object(value)?;
        presets(level, &mut parsed.policy)?;
        open_level(
            level,
            AUTHORIZATION_KEYS,
            "authorizationPolicy.",
            &mut parsed.ignored,
        )?;
        parsed.policy.boundary = optional(level, "trustBoundary", boundary)?;
        Ok(())
    })?;
    Ok(parsed)
}

/// Naming the low-trust preset anywhere wins over naming the standard one anywhere else.
fn presets(level: &Object, policy: &mut Policy) -> Result<()> {
    let named = optional(level, "trustPreset", |value| {
        let preset = value.as_str().and_then(|name| name.parse::<Preset>().ok());
        preset.ok_or(DocumentError::new(
            "must be `standard` or `low_trust_review`",
        ))
    })?;
    for preset in [named, optional(level, "reviewPreset", review_preset)?]
        .into_iter()
        .flatten()
    {
        if policy.preset != Some(Preset::LowTrustReview) {
            policy.preset = Some(preset);
        }
    }
    Ok(())
}

fn review_preset(value: &Value) -> Result<Preset> {
    let level = closed_level(value, REVIEW_KEYS)?;
    exactly(
        level,
        "id",
        |v| v == LOW_TRUST,
        "must be `low_trust_review`",
    )?;
    exactly(
        level,
        "version",
        |v| v.as_f64() == Some(1.0),
        "must be the number 1",
    )?;
    exactly(
        level,
        "rawOutputDisposition",
        |v| v == "quarantine",
        "must be `quarantine`",
    )?;
    Ok(Preset::LowTrustReview)
}

fn boundary(value: &Value) -> Result<Boundary> {
    let level = closed_level(value, BOUNDARY_KEYS)?;
    exactly(
        level,
        "mode",
        |v| v == LOW_TRUST,
        "must be `low_trust_review`",
    )?;
    Ok(Boundary {
        company: optional(level, "companyId", id)?,
        projects: optional(level, "projectIds", |v| list(v, id))?,
        root: optional(level, "rootIssueId", id)?,
        issues: optional(level, "issueIds", |v| list(v, id))?,
        agents: optional(level, "allowedAgentIds", |v| list(v, id))?,
        bindings: optional(level, "allowedSecretBindingIds", |v| list(v, id))?,
        tool_classes: optional(level, "allowedToolClasses", |v| list(v, tool_class))?,
        promotion_target: optional(level, "outputPromotionTarget", |value| {
            let level = closed_level(value, PROMOTION_KEYS)?;
            exactly(level, "type", |v| v == "issue", "must be `issue`")?;
            optional(level, "issueId", id)?.ok_or(DocumentError::new("is required").at("issueId"))
        })?,
    })
}

fn open_level(
    level: &Object,
    known: &'static [&str],
    prefix: &str,
    ignored: &mut Vec<String>,
) -> Result<()> {
    for (key, value) in level {
        if known.contains(&key.as_str()) || value.is_null() {
            continue;
        }
        let letters: String = key
            .to_lowercase()
            .chars()
            .filter(char::is_ascii_lowercase)
            .collect();
        if RESERVED_PREFIXES
            .iter()
            .any(|reserved| letters.starts_with(reserved))
        {
            return Err(DocumentError::unknown_key(key, known));
        }
        ignored.push(format!("{prefix}{key}"));
    }
    Ok(())
}

fn closed_level<'a>(value: &'a Value, known: &'static [&str]) -> Result<&'a Object> {
    let level = object(value)?;
    match level.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(DocumentError::unknown_key(key, known)),
        None => Ok(level),
    }
}

fn optional<T>(
    level: &Object,
    key: &str,
    read: impl FnOnce(&Value) -> Result<T>,
) -> Result<Option<T>> {
    level
        .get(key)
        .map(read)
        .transpose()
        .map_err(|error| error.at(key))
}

fn exactly(
    level: &Object,
    key: &str,
    is_right: fn(&Value) -> bool,
    problem: &'static str,
) -> Result<()> {
    level
        .get(key)
        .filter(|value| is_right(value))
        .map(drop)
        .ok_or(DocumentError::new(problem).at(key))
}

fn object(value: &Value) -> Result<&Object> {
    value
        .as_object()
        .ok_or(DocumentError::new("must be an object"))
}

fn list<T: Ord>(value: &Value, read: fn(&Value) -> Result<T>) -> Result<BTreeSet<T>> {
    let items = value
        .as_array()
        .ok_or(DocumentError::new("must be a list"))?;
    items
        .iter()
        .enumerate()
        .map(|(i, item)| read(item).map_err(|error| error.at(&i.to_string())))
        .collect()
}

fn id<T: Id>(value: &Value) -> Result<T> {
    value
        .as_str()
        .and_then(|text| text.parse().ok())
        .ok_or(DocumentError::new("must be a UUID"))
}

fn tool_class(value: &Value) -> Result<String> {
    value
        .as_str()
        .and_then(Boundary::tool_class)
        .ok_or(DocumentError::new("must be a non-blank string"))
}
