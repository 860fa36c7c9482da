//! The page that lists runs.

use maud::{Markup, html};
use paddock_api::runs::{ListRunsRequest, Run, RunStatus, StopReason};
use paddock_display::amounts::{self, millis_between};

use crate::{
    context::PageContext,
    error::PageResult,
    widgets::{
        forms::{SelectOption, filters, id_field, select_or_any},
        sections::{PAGE_SIZE, empty_state, heading, next_page_link, table},
        tags::{run_state_tag, trust_tags, verdict_tag},
        text::{issue_link, short_id, with_spaces},
        time::ago,
    },
};

const COLUMNS: [&str; 7] = [
    "Agent", "State", "Verdict", "Preset", "Issue", "Queued", "Took",
];

pub async fn list(ctx: PageContext) -> PageResult {
    let query = &ctx.query;
    let request = ListRunsRequest {
        page_token: query.get("page"),
        agent_id: query.get("agent"),
        issue_id: query.get("issue"),
        status: query.choice::<RunStatus>("status")?.into(),
        newest_first: true,
        page_size: PAGE_SIZE,
        halted_only: false,
    };
    let page = ctx.api.runs().list_runs(request).await?.into_inner();
    let content = html! {
        (heading("Runs", "Each attempt by an agent at an issue, newest first."))
        (filters(html! {
            (select_or_any(query, "agent", "Agent", ctx.names.agents.clone()))
            (select_or_any(query, "status", "State", SelectOption::for_enum::<RunStatus>()))
            (id_field(query, "issue", "Issue"))
        }))
        div #runs data-live="swap" data-poll="5" {
            @if page.runs.is_empty() {
                (empty_state("No runs", "Start one with `paddock run` or `paddock review`."))
            } @else {
                (runs_table(&ctx, &page.runs))
            }
            (next_page_link(query, "page", &page.next_page_token, "Older"))
        }
    };
    Ok(ctx.render("Runs", content))
}

pub fn runs_table(ctx: &PageContext, runs: &[Run]) -> Markup {
    let rows = html! { @for run in runs { (row(ctx, run)) } };
    table("Runs", &COLUMNS, rows)
}

/// Says how long a run took, if it has started and ended.
pub fn duration(run: &Run) -> Option<String> {
    if run.start_time.is_none() || run.end_time.is_none() {
        return None;
    }
    Some(amounts::time(millis_between(run.start_time, run.end_time)))
}

fn row(ctx: &PageContext, run: &Run) -> Markup {
    let state_says_why = matches!(
        run.stop_reason(),
        StopReason::Unspecified | StopReason::Completed | StopReason::Cancelled
    );
    html! {
        tr {
            td {
                a.name href={ "/runs/" (run.id) } { (ctx.names.of(&run.agent_id)) }
                " " span.id.quiet { (short_id(&run.id)) }
            }
            td {
                (run_state_tag(run))
                @if !state_says_why { " " span.quiet { (with_spaces(run.stop_reason())) } }
                @if !run.admission_reason.is_empty() { " " code.quiet { (run.admission_reason) } }
            }
            td { (verdict_tag(run.verdict())) }
            td { (trust_tags(run.preset(), run.tainted)) }
            td { (issue_link(&run.issue_id)) }
            td { (ago(run.create_time)) }
            td { (duration(run).unwrap_or_default()) }
        }
    }
}
