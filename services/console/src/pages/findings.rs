//! A review's commits, cost and patch, and its findings, each beside the lines that it is about.

use maud::{Markup, html};
use paddock_api::{Channel, Result, bounds::PARCEL_PIECE, money, runs::*};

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

/// The review that an artifact is. For any other artifact of a run, that run's result alone.
pub async fn record(api: &Channel, artifact: &Artifact, run_id: &str) -> Result<GetReviewResponse> {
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
    let result = api.issues().get_review(request).await?.into_inner().result;
    Ok(GetReviewResponse {
        result,
        ..Default::default()
    })
}

/// What the run was given, what it cost and what it left.
async fn facts(api: &Channel, result: &RunResult, run_id: &str) -> Result<Markup> {
    let payer = Some(Payer {
        level: Level::Run.into(),
        id: run_id.into(),
    });
    let accounts = api
        .budgets()
        .list_budgets(ListBudgetsRequest {
            payer,
            ..Default::default()
        })
        .await?;
    let spent = accounts
        .into_inner()
        .accounts
        .pop()
        .and_then(|account| account.spent)
        .unwrap_or_default();
    let provenance = result.provenance.clone().unwrap_or_default();
    let notes =
        paddock_display::patch::notes(&result.patch_notes.clone().unwrap_or_default(), usize::MAX);
    Ok(html! {
        dl.panel.facts {
            dt { "Repository" } dd.id { (words(&provenance.repository)) }
            dt { "Commit" } dd.id { (words(&provenance.commit)) }
            @if !provenance.base.is_empty() { dt { "Base" } dd.id { (words(&provenance.base)) } }
            @if provenance.merge_base != provenance.base { dt { "Merge base" } dd.id { (words(&provenance.merge_base)) } }
            dt { "Cost" } dd { (money::show(spent.money_micros)) ", for " (spent.tokens) " tokens" }
            @if result.patch_bytes > 0 { dt { "Patch" } dd { (result.patch_bytes) " bytes: " code { "paddock runs patch " (run_id) } } }
        }
        @if !notes.is_empty() { (boxed(true, html! { @for note in notes { p.text { (words(&note.text)) } } })) }
    })
}

pub async fn draw(api: &Channel, record: GetReviewResponse, run_id: &str) -> Result<Markup> {
    let mut stored = Vec::new();
    if !run_id.is_empty() {
        let request = ReadParcelRequest {
            run_id: run_id.into(),
            parcel: Parcel::Diff.into(),
            number: 0,
        };
        stored = api.runs().read_parcel(request).await?.into_inner().content;
    }
    let facts = match &record.result {
        Some(result) => facts(api, result, run_id).await?,
        None => html! {},
    };
    let findings = record.review.unwrap_or_default().findings;
    let text = String::from_utf8_lossy(&stored);
    let files = diff::read(&text);
    let mut room = MAX_LINES;
    let is_cut = stored.len() == PARCEL_PIECE
        || files.iter().map(|file| file.lines.len() + 1).sum::<usize>() > MAX_LINES;
    let shown = files.iter().map_while(|file| {
        let count = file.lines.len().min(room.checked_sub(1)?);
        room -= count + 1;
        Some((file.name, &file.lines[..count]))
    });
    Ok(html! {
        (facts)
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
