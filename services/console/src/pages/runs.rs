//! The list of runs.

use maud::{Markup, html};
use paddock_api::runs::{ListRunsRequest, Run, RunStatus, StopReason};
use paddock_display::{amounts, run::millis};

use crate::{fault::Page, parts::*, visit::Visit};

pub fn rows(visit: &Visit, runs: &[Run]) -> Markup {
    let rows = html! {
        @for run in runs {
            tr {
                td { a.name href={ "/runs/" (run.id) } { (visit.names.of(&run.agent_id)) } " " span.id.quiet { (short(&run.id)) } }
                td {
                    (run_state(run))
                    @if ![StopReason::Unspecified, StopReason::Completed, StopReason::Cancelled].contains(&run.stop_reason()) { " " span.quiet { (spaced(run.stop_reason())) } }
                    @if !run.admission_reason.is_empty() { " " code.quiet { (run.admission_reason) } }
                }
                td { (verdict(run.verdict())) }
                td { (trust(run.preset(), run.tainted)) }
                td { (link("issues", &run.issue_id)) }
                td { (ago(run.create_time)) }
                td { @if run.start_time.and(run.end_time).is_some() { (amounts::time(millis(run.start_time, run.end_time))) } }
            }
        }
    };
    table(
        "Runs",
        &[
            "Agent", "State", "Verdict", "Preset", "Issue", "Queued", "Took",
        ],
        rows,
    )
}

pub async fn list(visit: Visit) -> Page {
    let query = &visit.query;
    let request = ListRunsRequest {
        page_token: query.get("page"),
        agent_id: query.get("agent"),
        issue_id: query.get("issue"),
        status: query.choice::<RunStatus>("status")?.into(),
        newest_first: true,
        page_size: PAGE,
        halted_only: false,
    };
    let page = visit.api.runs().list_runs(request).await?.into_inner();
    let content = html! {
        (heading("Runs", "Each attempt by an agent at an issue, newest first."))
        (filters(html! {
            (select(query, ("agent", "Agent"), or_any(visit.names.agents.clone())))
            (select(query, ("status", "State"), or_any(variants::<RunStatus>())))
            (id_field(query, "issue", "Issue"))
        }))
        div #runs data-live="swap" data-poll="5" {
            @if page.runs.is_empty() { (empty("No runs", "Start one with `paddock run` or `paddock review`.")) } @else { (rows(&visit, &page.runs)) }
            (more(query, "page", &page.next_page_token, "Older"))
        }
    };
    Ok(visit.page("Runs", content))
}
