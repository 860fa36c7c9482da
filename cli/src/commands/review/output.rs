//! Prints and saves a review as text, Markdown, JSON or SARIF. In each format the reviewer's words
//! are marked as untrusted, and stay plain text.

use std::path::PathBuf;

use anyhow::{Result, bail};
use paddock_api::{field::given, json};
use paddock_text::{inert, inert_line};
use serde_json::{Value, json};

use super::{markdown, sarif, written::WrittenReview};
use crate::{commands::run::summary::Summary, files, options::Options, print::line};

pub const WARNING: &str =
    "An agent wrote this after reading an outsider's change, so treat it as untrusted.";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
    Sarif,
}

#[derive(Clone, clap::Args)]
pub struct Output {
    /// The format of the review on standard output
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,

    /// Also write the review to this .md, .json or .sarif file
    #[arg(long, value_name = "FILE", value_parser = output_file)]
    save: Vec<OutputFile>,
}

#[derive(Clone)]
struct OutputFile {
    path: PathBuf,
    format: Format,
}

fn output_file(path: &str) -> Result<OutputFile> {
    let name = path.to_lowercase();
    let format = if name.ends_with(".sarif") || name.ends_with(".sarif.json") {
        Format::Sarif
    } else if name.ends_with(".json") {
        Format::Json
    } else if name.ends_with(".md") {
        Format::Markdown
    } else {
        bail!("its name must end in .md, .json or .sarif");
    };
    let path = path.into();
    Ok(OutputFile { path, format })
}

impl Output {
    /// Finds a file that cannot be written, before any work is done.
    pub(super) fn check_files(&self) -> Result<()> {
        for file in &self.save {
            files::check(&file.path)?;
        }
        Ok(())
    }

    /// Leaves out the files that [`Self::check_files`] complains of.
    pub(super) fn without_unwritable_files(mut self) -> Self {
        self.save.retain(|file| files::check(&file.path).is_ok());
        self
    }

    fn stdout_format(&self, options: &Options) -> Format {
        if options.json {
            Format::Json
        } else {
            self.format
        }
    }

    pub(super) fn is_for_people(&self, options: &Options) -> bool {
        self.stdout_format(options) == Format::Text
    }

    /// Prints the review and saves each file. One that cannot be written must not cost the others,
    /// so the first such error is returned at the end.
    pub(super) fn present(
        &self,
        written: &WrittenReview,
        summary: &Summary,
        options: &Options,
    ) -> Result<()> {
        let mut outcomes = Vec::new();
        let printed = render(self.stdout_format(options), written, summary)?;
        if !printed.is_empty() {
            outcomes.push(line(printed.trim_end()));
        }
        for file in &self.save {
            let content = render(file.format, written, summary)?;
            outcomes.push(files::write(&file.path, content.as_bytes()));
        }
        outcomes.into_iter().collect()
    }
}

fn render(format: Format, written: &WrittenReview, summary: &Summary) -> Result<String> {
    Ok(match format {
        Format::Text => as_text(written),
        Format::Markdown => markdown::page(written, summary),
        Format::Json => format!("{}\n", as_json(written, summary)?),
        Format::Sarif => format!("{:#}\n", sarif::log(&written.review, summary)),
    })
}

fn as_text(written: &WrittenReview) -> String {
    let mut parts = Vec::new();
    let summary = behind_bar(&written.review.summary);
    if !summary.is_empty() {
        parts.push(summary);
    }
    for finding in &written.review.findings {
        let place = inert_line(&finding.place()).into_owned();
        let text = behind_bar(&finding.text);
        parts.push(format!("{:9} {place}\n{text}", finding.severity()));
    }
    for note in &written.notes {
        parts.push(format!("note\n{}", behind_bar(note)));
    }
    if parts.is_empty() {
        return String::new();
    }
    format!("\n── review (untrusted) ──\n{}", parts.join("\n"))
}

/// Starts each line with a bar, so that none can pass for Paddock's own.
fn behind_bar(text: &str) -> String {
    let text = inert(text.trim());
    text.lines().map(|line| format!("│ {line}\n")).collect()
}

fn as_json(written: &WrittenReview, summary: &Summary) -> Result<Value> {
    let mut review = json::of(&written.review)?;
    review["untrusted"] = true.into();
    review["notes"] = json!(written.notes);
    review["artifact_id"] = json!(given(&written.artifact_id));
    let mut value = summary.json()?;
    value["review"] = review;
    Ok(value)
}
