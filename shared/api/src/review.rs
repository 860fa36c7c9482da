//! What makes a review valid, and its form as Markdown.

use prost::Message;
use serde_json::Value;

use crate::{
    Error, Result, field, json,
    runs::{Finding, Findings, FinishIssueRequest, Review, Severity, Verdict},
};

const MAX_SIZE: usize = 128 << 10;
const MAX_FINDINGS: usize = 500;
const MAX_FILE: usize = 1_024;

impl FinishIssueRequest {
    /// Reads an agent's report: a review's JSON, with a `verdict` beside its fields.
    pub fn from_report(issue_id: String, mut report: Value) -> Result<Self> {
        let verdict = report
            .as_object_mut()
            .and_then(|report| report.remove("verdict"))
            .unwrap_or_default();
        let verdict: Option<Verdict> = verdict
            .as_str()
            .and_then(|word| word.to_lowercase().parse().ok());
        let words = "must be `approve`, `request_changes`, `reject` or `inconclusive`";
        let verdict = verdict
            .ok_or_else(|| Error::invalid("verdict", words))?
            .into();
        let mut review: Review = json::read(report)?;
        // Agents name files as their tools do.
        for Finding { file, .. } in &mut review.findings {
            *file = file
                .strip_prefix("/workspace/")
                .or(file.strip_prefix("./"))
                .unwrap_or(file)
                .to_owned();
        }
        Ok(Self {
            issue_id,
            verdict,
            review: Some(review),
            ..Self::default()
        })
    }
}

impl Review {
    /// Validates the review, and sorts its gravest findings first.
    pub fn checked(mut self) -> Result<Self> {
        field::count("review.findings", self.findings.len(), MAX_FINDINGS)?;
        if self.encoded_len() > MAX_SIZE {
            return Err(Error::too_large("review", MAX_SIZE, "bytes"));
        }
        field::text("review.summary", &self.summary, MAX_SIZE)?;
        for (number, finding) in (1..).zip(&self.findings) {
            finding
                .check()
                .map_err(|error| error.about(format_args!("finding {number}")))?;
        }
        self.findings.sort_by_key(|finding| finding.severity);
        Ok(self)
    }

    pub fn counts(&self) -> Findings {
        let count = |severity| {
            self.findings
                .iter()
                .filter(|found| found.severity() == severity)
                .count() as u32
        };
        Findings {
            critical: count(Severity::Critical),
            high: count(Severity::High),
            medium: count(Severity::Medium),
            low: count(Severity::Low),
        }
    }

    /// The review as Markdown. All of the reviewer's text is in code blocks and spans, so none of
    /// it becomes a link, an image or a mention.
    pub fn markdown(&self) -> String {
        let mut sections = Vec::new();
        if let Some(summary) = field::given(self.summary.trim()) {
            sections.push(block(summary));
        }
        for finding in &self.findings {
            let mut heading = format!("**{}**", finding.severity());
            if let Some(place) = field::given(&finding.place()) {
                let ticks = ticks(place, 1);
                heading += &format!(" {ticks} {place} {ticks}");
            }
            sections.push(format!("{heading}\n\n{}", block(&finding.text)));
        }
        sections.join("\n")
    }
}

impl Finding {
    /// The finding's file and line, as in `src/main.rs:12`.
    pub fn place(&self) -> String {
        if self.line == 0 {
            self.file.clone()
        } else {
            format!("{}:{}", self.file, self.line)
        }
    }

    fn check(&self) -> Result<()> {
        field::required(
            "severity",
            field::choice::<Severity>("severity", self.severity)?,
        )?;
        field::filled("text", &self.text, MAX_SIZE)?;
        if self.file.is_empty() {
            return if self.line == 0 {
                Ok(())
            } else {
                Err(Error::invalid("line", "needs a `file`"))
            };
        }
        field::relative_path("file", &self.file, MAX_FILE)?;
        Ok(())
    }
}

/// A fence for `text`: more backticks than it has in a row.
fn ticks(text: &str, at_least: usize) -> String {
    "`".repeat(
        text.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .fold(at_least, usize::max),
    )
}

/// Puts `text` in a Markdown code block that it cannot close.
pub fn block(text: &str) -> String {
    format!("{0}text\n{1}\n{0}\n", ticks(text, 3), text.trim_end())
}
