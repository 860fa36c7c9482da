//! A review's findings, each beside the lines that it is about.

use maud::{Markup, html};
use paddock_api::{Channel, Result, bounds::PARCEL_PIECE, runs::*};

use crate::{
    diff::{self, Line},
    parts::{boxed, tag, words},
};

/// A browser is slow to lay out more.
const MAX_LINES: usize = 3_000;
const MAX_WIDTH: usize = 1_000;

fn lines(lines: &[Line<'_>], marked: u32) -> Markup {
    html! {
        div.diff {
            @for line in lines {
                @let shown = &line.text[..line.text.floor_char_boundary(MAX_WIDTH)];
                div.(line.kind).here[line.number == Some(marked)] {
                    span.number { @if let Some(number) = line.number { (number) } }
                    span { (words(shown)) @if shown.len() < line.text.len() { " " (tag("warn", "the rest of this line is not shown")) } }
                }
            }
        }
    }
}

pub async fn draw(api: &Channel, artifact: &Artifact, run_id: &str) -> Result<Markup> {
    if run_id.is_empty() {
        return Ok(html! {});
    }
    let (mut issues, mut runs) = (api.issues(), api.runs());
    let (review, stored) = tokio::try_join!(
        issues.get_review(GetReviewRequest { issue_id: artifact.issue_id.clone() }),
        runs.read_parcel(ReadParcelRequest { run_id: run_id.into(), parcel: Parcel::Diff.into(), number: 0 }),
    )?;
    let review = Some(review.into_inner())
        .filter(|review| review.artifact_id == artifact.id)
        .and_then(|review| review.review);
    let (findings, stored) = (review.unwrap_or_default().findings, stored.into_inner().content);
    let text = String::from_utf8_lossy(&stored);
    let (files, mut room) = (diff::read(&text), MAX_LINES);
    let is_cut = stored.len() == PARCEL_PIECE
        || files.iter().map(|file| file.lines.len() + 1).sum::<usize>() > MAX_LINES;
    let shown = files.iter().map_while(|file| {
        let count = file.lines.len().min(room.checked_sub(1)?);
        room -= count + 1;
        Some((file.name, &file.lines[..count]))
    });
    Ok(html! {
        @if !findings.is_empty() {
            h2 { "Findings" }
            (boxed(true, html! {
                @for finding in &findings {
                    div.finding {
                        div {
                            p { (tag(match finding.severity() { Severity::Critical | Severity::High => "bad", Severity::Medium => "warn", _ => "plain" }, finding.severity())) " " code { (words(&finding.place())) } }
                            p.text { (words(&finding.text)) }
                        }
                        @match files.iter().find(|file| file.name == finding.file).and_then(|file| file.around(finding.line)) {
                            Some(around) => (lines(around, finding.line)),
                            None if finding.line > 0 => p.quiet { "That line is not in the stored diff." },
                            None => {},
                        }
                    }
                }
            }))
        }
        @if !files.is_empty() {
            details.panel {
                summary { "The change under review: " (files.len()) @if files.len() == 1 { " file" } @else { " files" } }
                @if is_cut { p.note.warn { "This is only the start of it." } }
                (boxed(true, html! { @for (name, own) in shown { p.file { code { (words(name)) } } (lines(own, 0)) } }))
            }
        }
    })
}
