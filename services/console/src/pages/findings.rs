//! The part of an artifact's page that is about the run that wrote it.
//!
//! That is the run's commits, cost and patch, a review's findings, each beside the lines that it is
//! about, and the change under review.

use maud::{Markup, html};
use paddock_api::{
    Channel, Result,
    bounds::TRANSFER_PIECE_BYTES,
    money,
    runs::{
        Artifact, ArtifactKind, Finding, GetReviewRequest, GetReviewResponse, Level, Parcel,
        ReadParcelRequest, RunResult, Severity, Usage,
    },
};
use paddock_display::patch;

use super::get_account;
use crate::{
    diff::{self, DiffLine, FileDiff},
    widgets::{
        tags::{Tone, tag},
        text::{inert_text, untrusted_box},
    },
};

// A browser is slow to lay out more.
const MAX_LINES: usize = 3_000;
const MAX_LINE_BYTES: usize = 1_000;

/// Loads the review that `artifact` is. For any other artifact, it loads only its run's result.
///
/// `run_id` is the run that wrote the artifact, and is empty if no run did.
pub async fn load_review(
    api: &Channel,
    artifact: &Artifact,
    run_id: &str,
) -> Result<GetReviewResponse> {
    let mut request = GetReviewRequest {
        issue_id: artifact.issue_id.clone(),
        ..Default::default()
    };
    if artifact.kind() == ArtifactKind::Review {
        request.artifact_id.clone_from(&artifact.id);
        return Ok(api.issues().get_review(request).await?.into_inner());
    }
    if run_id.is_empty() {
        return Ok(GetReviewResponse::default());
    }
    request.run_id = run_id.into();
    let response = api.issues().get_review(request).await?;
    Ok(GetReviewResponse {
        result: response.into_inner().result,
        ..Default::default()
    })
}

/// Loads the run's diff and cost, and renders them with `review`.
pub async fn render(api: &Channel, review: GetReviewResponse, run_id: &str) -> Result<Markup> {
    let diff_bytes = load_diff(api, run_id).await?;
    let summary = match &review.result {
        Some(result) => {
            let account = get_account(api, Level::Run, run_id).await?;
            let spent = account.and_then(|account| account.spent);
            result_summary(result, spent.unwrap_or_default(), run_id)
        }
        None => html! {},
    };
    let findings = review.review.unwrap_or_default().findings;
    let diff_text = String::from_utf8_lossy(&diff_bytes);
    let files = diff::parse(&diff_text);
    // Each file's name takes a line too.
    let line_count: usize = files.iter().map(|file| file.lines.len() + 1).sum();
    let is_truncated = diff_bytes.len() == TRANSFER_PIECE_BYTES || line_count > MAX_LINES;
    Ok(html! {
        (summary)
        @if !findings.is_empty() {
            h2 { "Findings" }
            (untrusted_box(html! { @for each in &findings { (finding(each, &files)) } }))
        }
        @if !files.is_empty() {
            details.panel {
                summary {
                    "The change under review: " (files.len())
                    @if files.len() == 1 { " file" } @else { " files" }
                }
                @if is_truncated { p.note.warn { "This is only the start of it." } }
                (untrusted_box(start_of_diff(&files)))
            }
        }
    })
}

/// Loads the first piece of the diff that the run was given.
async fn load_diff(api: &Channel, run_id: &str) -> Result<Vec<u8>> {
    if run_id.is_empty() {
        return Ok(Vec::new());
    }
    let request = ReadParcelRequest {
        run_id: run_id.into(),
        parcel: Parcel::Diff.into(),
        number: 0,
    };
    Ok(api.runs().read_parcel(request).await?.into_inner().content)
}

/// Renders what the run was given, what it cost and what it left.
fn result_summary(result: &RunResult, spent: Usage, run_id: &str) -> Markup {
    let provenance = result.provenance.clone().unwrap_or_default();
    let notes = patch::notes(&result.patch_notes.clone().unwrap_or_default(), usize::MAX);
    html! {
        dl.panel.facts {
            dt { "Repository" }
            dd.id { (inert_text(&provenance.repository)) }
            dt { "Commit" }
            dd.id { (inert_text(&provenance.commit)) }
            @if !provenance.base.is_empty() {
                dt { "Base" }
                dd.id { (inert_text(&provenance.base)) }
            }
            @if provenance.merge_base != provenance.base {
                dt { "Merge base" }
                dd.id { (inert_text(&provenance.merge_base)) }
            }
            @if let Some(setup) = &result.setup {
                dt { "Set-up" }
                dd { (inert_text(&paddock_display::setup::summary(setup))) }
            }
            @if let Some(dependencies) = &result.dependencies {
                dt { "Packages" }
                dd { (inert_text(&paddock_display::dependencies::summary(dependencies))) }
            }
            dt { "Cost" }
            dd { (money::show(spent.money_micros)) ", for " (spent.tokens) " tokens" }
            @if result.patch_bytes > 0 {
                dt { "Patch" }
                dd { (result.patch_bytes) " bytes: " code { "paddock runs patch " (run_id) } }
            }
        }
        @if !notes.is_empty() {
            (untrusted_box(html! { @for note in &notes { p.text { (inert_text(&note.text)) } } }))
        }
    }
}

fn finding(finding: &Finding, files: &[FileDiff<'_>]) -> Markup {
    let tone = match finding.severity() {
        Severity::Critical | Severity::High => Tone::Bad,
        Severity::Medium => Tone::Warn,
        _ => Tone::Plain,
    };
    let file = files.iter().find(|file| file.name == finding.file);
    let context = file.and_then(|file| file.around(finding.line));
    html! {
        div.finding {
            div {
                p { (tag(tone, finding.severity())) " " code { (inert_text(&finding.place())) } }
                p.text { (inert_text(&finding.text)) }
            }
            @if let Some(lines) = context {
                (diff_lines(lines, Some(finding.line)))
            } @else if finding.line > 0 {
                p.quiet { "That line is not in the stored diff." }
            }
        }
    }
}

/// Renders the first [`MAX_LINES`] of a diff.
fn start_of_diff(files: &[FileDiff<'_>]) -> Markup {
    let mut rendered = Vec::new();
    let mut lines_left = MAX_LINES;
    for file in files {
        if lines_left == 0 {
            break;
        }
        // The file's name takes one line.
        lines_left -= 1;
        let shown = &file.lines[..file.lines.len().min(lines_left)];
        lines_left -= shown.len();
        rendered.push(html! {
            p.file { code { (inert_text(file.name)) } }
            (diff_lines(shown, None))
        });
    }
    html! { @for file in rendered { (file) } }
}

/// Renders lines of a diff, and highlights the one whose number in the new file is `highlighted`.
fn diff_lines(lines: &[DiffLine<'_>], highlighted: Option<u32>) -> Markup {
    html! {
        div.diff {
            @for line in lines {
                @let shown = &line.text[..line.text.floor_char_boundary(MAX_LINE_BYTES)];
                div.(line.kind).here[highlighted.is_some() && line.number == highlighted] {
                    span.number { @if let Some(number) = line.number { (number) } }
                    span {
                        (inert_text(shown))
                        @if shown.len() < line.text.len() {
                            " " (tag(Tone::Warn, "the rest of this line is not shown"))
                        }
                    }
                }
            }
        }
    }
}
