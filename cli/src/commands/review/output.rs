//! A review as text, Markdown, JSON or SARIF. In each, the reviewer's words are marked, and stay text.

use std::path::PathBuf;

use anyhow::{Context, Result};
use paddock_api::{json, review::block, runs::Review};
use paddock_gateway::Blocked;
use paddock_text::{inert, inert_line};
use serde_json::json;

use super::{outcome::Outcome, sarif};
use crate::{commands::run::summary::Summary, failure, files, print::line};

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
    /// The form of the review on standard output
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    /// Also write it to this .md, .json or .sarif file
    #[arg(long, value_name = "FILE", value_parser = saved)]
    save: Vec<(PathBuf, Format)>,
}

fn saved(path: &str) -> Result<(PathBuf, Format)> {
    let endings = [
        (".sarif", Format::Sarif),
        (".sarif.json", Format::Sarif),
        (".json", Format::Json),
        (".md", Format::Markdown),
    ];
    let found = endings
        .into_iter()
        .find(|(ending, _)| path.to_lowercase().ends_with(ending));
    Ok((
        path.into(),
        found
            .context("its name must end in .md, .json or .sarif")?
            .1,
    ))
}

impl Output {
    pub fn check(&self) -> Result<()> {
        self.save
            .iter()
            .try_for_each(|(path, _)| files::check(path))
    }

    /// Without the files that [`Output::check`] has complained of.
    pub fn writable(mut self) -> Self {
        self.save.retain(|(path, _)| files::check(path).is_ok());
        self
    }

    pub fn is_for_people(&self, as_json: bool) -> bool {
        !as_json && self.format == Format::Text
    }

    pub fn present(&self, outcome: &Outcome, summary: &Summary, as_json: bool) -> Result<()> {
        let render = |format| {
            anyhow::Ok(match format {
                Format::Text => text(outcome),
                Format::Markdown => markdown(outcome, summary),
                Format::Json => format!("{}\n", as_value(outcome, summary)?),
                Format::Sarif => format!("{:#}\n", sarif::log(&outcome.review, summary)),
            })
        };
        let shown = render(if as_json { Format::Json } else { self.format })?;
        // One that cannot be written must not cost the others.
        let mut written = if shown.is_empty() {
            Ok(())
        } else {
            line(shown.trim_end())
        };
        for (path, format) in &self.save {
            written = written.and(files::write(path, render(*format)?.as_bytes()));
        }
        written
    }
}

/// Behind a bar, so that none of its lines can pass for Paddock's own.
fn text(
    Outcome {
        review: Review { summary, findings },
        notes,
        ..
    }: &Outcome,
) -> String {
    let quoted = |text: &str| {
        inert(text.trim())
            .lines()
            .map(|line| format!("│ {line}\n"))
            .collect::<String>()
    };
    let findings = findings.iter().map(|found| {
        format!(
            "{:9} {}\n{}",
            found.severity(),
            inert_line(&found.place()),
            quoted(&found.text)
        )
    });
    let notes = notes.iter().map(|text| format!("note\n{}", quoted(text)));
    let parts: Vec<_> = [quoted(summary)]
        .into_iter()
        .filter(|part| !part.is_empty())
        .chain(findings)
        .chain(notes)
        .collect();
    if parts.is_empty() {
        String::new()
    } else {
        format!("\n── review (untrusted) ──\n{}", parts.join("\n"))
    }
}

fn markdown(outcome: &Outcome, summary: &Summary) -> String {
    let verdict = summary.verdict_in_words();
    let mut page = format!("## Review: {verdict}\n\n> {WARNING}\n\n");
    if let Some(run) = summary.run.as_ref().filter(|_| !summary.is_complete()) {
        page += &format!(
            "**The review did not complete** (`{}`).\n\n",
            run.stop_reason()
        );
    }
    page += &outcome.review.markdown();
    let blocked = |Blocked {
                       reason,
                       detail,
                       count,
                   }| format!("{reason} ×{count}: {}", inert_line(&detail));
    let reviewed = summary
        .provenance()
        .into_iter()
        .map(|(label, text)| format!("{label:7} {text}"));
    let sections = [
        ("Reviewed", reviewed.collect()),
        ("Notes", outcome.notes.clone()),
        (
            "Blocked",
            summary.blocked().into_iter().map(blocked).collect(),
        ),
        (
            "Withheld from the reviewer",
            summary
                .withheld_files
                .iter()
                .map(|name| inert_line(name).into())
                .collect(),
        ),
        (
            "Patch",
            summary
                .patch_notes(usize::MAX)
                .into_iter()
                .map(|note| note.text)
                .collect(),
        ),
        ("Cost", summary.cost()),
        ("Provider", summary.failures()),
        ("Warnings", summary.warnings.clone()),
        (
            "Error",
            summary.problem.iter().map(failure::sentence).collect(),
        ),
    ];
    for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        page += &format!("\n### {heading}\n\n{}", block(&lines.join("\n")));
    }
    inert(&page).into_owned()
}

fn as_value(outcome: &Outcome, summary: &Summary) -> Result<serde_json::Value> {
    let mut value = summary.json()?;
    let mut review = json::of(&outcome.review)?;
    review["untrusted"] = true.into();
    review["notes"] = json!(outcome.notes);
    review["artifact_id"] = json!(paddock_api::field::given(&outcome.artifact_id));
    value["review"] = review;
    Ok(value)
}
