//! A review as SARIF 2.1.0.

use paddock_api::{
    field::given,
    runs::{Finding, Provenance, Review, Severity, Verdict},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::output::WARNING;
use crate::commands::run::summary::Summary;

/// With `:` encoded, no file's name can be read as a URL.
const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');
const NOT_IN_URLS: &AsciiSet = &NOT_IN_PATHS
    .remove(b':')
    .remove(b'%')
    .remove(b'~')
    .remove(b'[')
    .remove(b']');

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical | Severity::High => "error",
        Severity::Medium => "warning",
        _ => "note",
    }
}

/// Even in plain text, brackets make a link, and braces a placeholder.
fn plain(text: &str) -> String {
    let escapes = [
        ("\\", "\\\\"),
        ("[", "\\["),
        ("]", "\\]"),
        ("{", "{{"),
        ("}", "}}"),
    ];
    escapes
        .into_iter()
        .fold(text.to_owned(), |text, (special, escaped)| {
            text.replace(special, escaped)
        })
}

fn result(finding: &Finding) -> Value {
    let text = plain(&finding.text);
    // GitHub refuses a result that is nowhere.
    let file = given(&finding.file).unwrap_or(".");
    let mut place =
        json!({"artifactLocation": {"uri": utf8_percent_encode(file, NOT_IN_PATHS).to_string()}});
    if finding.line > 0 {
        place["region"] = json!({"startLine": finding.line});
    }
    json!({
        "ruleId": format!("review/{}", finding.severity()),
        "level": level(finding.severity()),
        "message": {"text": format!("Untrusted: {text}")},
        "locations": [{"physicalLocation": place}],
    })
}

/// SARIF wants an absolute URI, which neither a path nor `host:path` is.
fn repository_uri(repository: &str) -> String {
    let encoded = |text| utf8_percent_encode(text, NOT_IN_URLS);
    match repository.split_once(':') {
        _ if repository.starts_with('/') => {
            format!("file://{}", utf8_percent_encode(repository, NOT_IN_PATHS))
        }
        Some((host, path)) if !path.starts_with("//") && !host.starts_with('[') => {
            format!(
                "ssh://{}/{}",
                encoded(host),
                encoded(path.trim_start_matches('/'))
            )
        }
        _ => encoded(repository).to_string(),
    }
}

fn version_control(provenance: &Provenance) -> Value {
    json!({
        "repositoryUri": repository_uri(&provenance.repository),
        "revisionId": provenance.commit,
        "properties": {"base": given(&provenance.base), "mergeBase": given(&provenance.merge_base)},
    })
}

pub fn log(review: &Review, summary: &Summary) -> Value {
    let rule = |severity: &Severity| {
        json!({
            "id": format!("review/{severity}"),
            "shortDescription": {"text": format!("A reviewer's finding of {severity} severity")},
            "fullDescription": {"text": WARNING},
            "defaultConfiguration": {"level": level(*severity)},
        })
    };
    let rules: Vec<_> = Severity::VARIANTS[1..].iter().map(rule).collect();
    let verdict = Some(summary.verdict()).filter(|verdict| *verdict != Verdict::Unspecified);
    let notes = summary
        .patch_notes(usize::MAX)
        .into_iter()
        .map(|note| note.text)
        .chain(summary.warnings.clone());
    let notes: Vec<_> = notes
        .map(|text| json!({"level": "warning", "message": {"text": plain(&text)}}))
        .collect();
    let mut run = json!({
        "tool": {"driver": {"name": "Paddock", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{"executionSuccessful": summary.is_complete(), "toolExecutionNotifications": notes}],
        "properties": {"verdict": verdict.map(|verdict| verdict.to_string())},
    });
    if let Some(provenance) = &summary.result.provenance {
        run["versionControlProvenance"] = json!([version_control(provenance)]);
    }
    // An empty list would say that the change was looked at and is clean.
    if summary.is_complete() || !review.findings.is_empty() {
        run["results"] = review.findings.iter().map(result).collect();
    }
    json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
}
