//! A review as SARIF 2.1.0.

use paddock_api::{
    field::given,
    runs::{Finding, Provenance, Review, Severity},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::output::WARNING;
use crate::commands::run::summary::Summary;

/// `:` is among them, so that no file's name can be read as a URL.
const ENCODED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
const ENCODED_IN_URLS: &AsciiSet = &ENCODED_IN_PATHS
    .remove(b':')
    .remove(b'%')
    .remove(b'~')
    .remove(b'[')
    .remove(b']');

/// The whole SARIF document.
pub fn log(review: &Review, summary: &Summary) -> Value {
    let rules: Vec<_> = Severity::VARIANTS
        .iter()
        .filter(|severity| **severity != Severity::Unspecified)
        .map(|severity| rule(*severity))
        .collect();
    let mut run = json!({
        "tool": {
            "driver": {"name": "Paddock", "version": env!("CARGO_PKG_VERSION"), "rules": rules},
        },
        "invocations": [{
            "executionSuccessful": summary.is_complete(),
            "toolExecutionNotifications": notifications(summary),
        }],
        "properties": {"verdict": summary.verdict_name()},
    });
    if let Some(provenance) = &summary.result.provenance {
        run["versionControlProvenance"] = json!([version_control(provenance)]);
    }
    // An empty list would say that the change was looked at and is clean.
    if summary.is_complete() || !review.findings.is_empty() {
        run["results"] = review.findings.iter().map(result).collect();
    }
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    })
}

fn rule(severity: Severity) -> Value {
    json!({
        "id": format!("review/{severity}"),
        "shortDescription": {"text": format!("A reviewer's finding of {severity} severity")},
        "fullDescription": {"text": WARNING},
        "defaultConfiguration": {"level": level(severity)},
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical | Severity::High => "error",
        Severity::Medium => "warning",
        _ => "note",
    }
}

fn notifications(summary: &Summary) -> Vec<Value> {
    let patch_notes = summary.patch_notes(usize::MAX);
    let patch_notes = patch_notes.iter().map(|note| &note.text);
    patch_notes
        .chain(&summary.warnings)
        .map(|text| json!({"level": "warning", "message": {"text": escape(text)}}))
        .collect()
}

fn result(finding: &Finding) -> Value {
    // GitHub refuses a result that has no location.
    let file = given(&finding.file).unwrap_or(".");
    let mut location = json!({"artifactLocation": {"uri": encode_path(file)}});
    if finding.line > 0 {
        location["region"] = json!({"startLine": finding.line});
    }
    json!({
        "ruleId": format!("review/{}", finding.severity()),
        "level": level(finding.severity()),
        "message": {"text": format!("Untrusted: {}", escape(&finding.text))},
        "locations": [{"physicalLocation": location}],
    })
}

/// Escapes a message. Even in SARIF's plain text, brackets make a link and braces a placeholder.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}

fn version_control(provenance: &Provenance) -> Value {
    json!({
        "repositoryUri": repository_uri(&provenance.repository),
        "revisionId": provenance.commit,
        "properties": {
            "base": given(&provenance.base),
            "mergeBase": given(&provenance.merge_base),
        },
    })
}

/// SARIF wants an absolute URI, which neither a path nor git's `host:path` is.
fn repository_uri(repository: &str) -> String {
    if repository.starts_with('/') {
        return format!("file://{}", encode_path(repository));
    }
    if let Some((host, path)) = repository.split_once(':')
        && !path.starts_with("//")
        && !host.starts_with('[')
    {
        let path = path.trim_start_matches('/');
        return format!("ssh://{}/{}", encode_url(host), encode_url(path));
    }
    encode_url(repository)
}

fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, ENCODED_IN_PATHS).to_string()
}

fn encode_url(url: &str) -> String {
    utf8_percent_encode(url, ENCODED_IN_URLS).to_string()
}
