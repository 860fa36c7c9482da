//! A review as Markdown.

use paddock_api::review::block;
use paddock_text::{inert, inert_line};

use super::{output::WARNING, written::WrittenReview};
use crate::{commands::run::summary::Summary, failure};

pub fn page(written: &WrittenReview, summary: &Summary) -> String {
    let verdict = summary.verdict_in_words();
    let mut page = format!("## Review: {verdict}\n\n> {WARNING}\n\n");
    if let Some(run) = &summary.run
        && !summary.is_complete()
    {
        let reason = run.stop_reason();
        page += &format!("**The review did not complete** (`{reason}`).\n\n");
    }
    let setup = summary.result.setup.as_ref();
    if setup.is_some_and(|setup| !setup.failure.is_empty()) {
        page += "**The project's set-up failed**, so the reviewer may not have run its tests.\n\n";
    }
    page += &written.review.markdown();

    let reviewed = summary.provenance().into_iter();
    let reviewed = reviewed.map(|row| format!("{:7} {}", row.label, row.text));
    let blocked = summary.blocked().into_iter().map(|blocked| {
        let detail = inert_line(&blocked.detail);
        format!("{} ×{}: {detail}", blocked.reason, blocked.count)
    });
    let withheld = summary.withheld_files.iter();
    let withheld = withheld.map(|name| inert_line(name).into_owned());
    let patch_notes = summary.patch_notes(usize::MAX).into_iter();

    page += &section("Reviewed", reviewed);
    page += &section("Set-up", summary.setup());
    page += &section("Packages", summary.dependencies());
    page += &section("Notes", written.notes.clone());
    page += &section("Blocked", blocked);
    page += &section("Withheld from the reviewer", withheld);
    page += &section("Patch", patch_notes.map(|note| note.text));
    page += &section("Cost", summary.cost());
    page += &section("Provider", summary.model_failures());
    page += &section("Warnings", summary.warnings.clone());
    page += &section("Error", summary.problem.as_ref().map(failure::sentence));
    inert(&page).into_owned()
}

/// A heading and a code block, or nothing if there are no lines.
fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = Vec::from_iter(lines);
    if lines.is_empty() {
        return String::new();
    }
    format!("\n### {heading}\n\n{}", block(&lines.join("\n")))
}
