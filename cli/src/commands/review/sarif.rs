//! A review as SARIF 2.1.0.

use paddock_api::runs::{Finding, Review, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::output::WARNING;
use crate::commands::run::summary::Summary;

/// With `:` encoded, no file's name can be read as a URL.
const NOT_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical | Severity::High => "error",
        Severity::Medium => "warning",
        _ => "note",
    }
}

fn result(finding: &Finding) -> Value {
    // Even in plain text, brackets make a link, and braces a placeholder.
    let escaped = [("\\", "\\\\"), ("[", "\\["), ("]", "\\]"), ("{", "{{"), ("}", "}}")];
    let text =
        escaped.into_iter().fold(finding.text.clone(), |text, (plain, escaped)| text.replace(plain, escaped));
    // GitHub refuses a result that is nowhere.
    let file = paddock_api::field::given(&finding.file).unwrap_or(".");
    let mut place = json!({"artifactLocation": {"uri": utf8_percent_encode(file, NOT_IN_PATHS).to_string()}});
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
    let mut run = json!({
        "tool": {"driver": {"name": "Paddock", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{"executionSuccessful": summary.is_complete()}],
        "properties": {"verdict": summary.run.as_ref().map(|run| run.verdict().to_string())},
    });
    // An empty list would say that the change was looked at and is clean.
    if summary.is_complete() || !review.findings.is_empty() {
        run["results"] = review.findings.iter().map(result).collect();
    }
    json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
}
