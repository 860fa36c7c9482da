//! The audit log's page, which merges the logs of the four services.

use std::{cmp::Reverse, collections::BTreeSet};

use futures_util::future::try_join_all;
use maud::{Markup, html};
use paddock_api::{
    Error, METHODS, Result, ServiceName, Time,
    common::{AuditQuery, AuditRecord},
    field,
};
use prost_types::Timestamp;
use strum::VariantArray;

use crate::{
    context::PageContext,
    error::PageResult,
    form::FormData,
    widgets::{
        forms::{SelectOption, filters, id_field, select_or_any},
        sections::{PAGE_SIZE, empty_state, heading, next_page_link, table},
        tags::decision_tag,
        text::{issue_link, run_link},
        time::local_time,
    },
};

const DESCRIPTION: &str = "Every decision, newest first. It holds no arguments, results or text.";
const COLUMNS: [&str; 6] = ["Time", "Caller", "Action", "Outcome", "Issue", "Service"];
/// The value of the `who` filter that stands for every run. Any other is a caller's id.
const ANY_RUN: &str = "runs";

pub async fn show(ctx: PageContext) -> PageResult {
    let mut records = load_records(&ctx).await?;
    // The next page begins at the time of the first record that does not fit on this one.
    let first_left_out = records.get(PAGE_SIZE as usize);
    let next_until = field::or_empty(first_left_out.and_then(|record| record.time));
    records.truncate(PAGE_SIZE as usize);

    let content = html! {
        (heading("Audit log", DESCRIPTION))
        (filter_form(&ctx))
        @if records.is_empty() {
            (empty_state("No decisions", "None has been recorded that fits these filters."))
        } @else {
            @let rows = html! { @for record in &records { (row(&ctx, record)) } };
            (table("Decisions", &COLUMNS, rows))
        }
        (next_page_link(&ctx.query, "until", &next_until, "Older"))
    };
    Ok(ctx.render("Audit log", content))
}

/// Loads a page of records, and one more, from each chosen service. The newest comes first.
async fn load_records(ctx: &PageContext) -> Result<Vec<AuditRecord>> {
    let query = audit_query(&ctx.query)?;
    let wants_all = ctx.query.get("service").is_empty();
    let mut requests = Vec::new();
    for &service in ServiceName::VARIANTS {
        if wants_all || ctx.query.has("service", service.into()) {
            requests.push(ctx.api.list_audit(service, query.clone()));
        }
    }
    let pages = try_join_all(requests).await?;
    let mut records: Vec<_> = pages.into_iter().flat_map(|page| page.records).collect();
    records.sort_by_key(|record| Reverse(record.time.map(Time::from)));
    Ok(records)
}

fn audit_query(filters: &FormData) -> Result<AuditQuery> {
    let mut caller_id = filters.get("who");
    if caller_id == ANY_RUN {
        caller_id.clear();
    }
    Ok(AuditQuery {
        run_id: filters.get("run"),
        refused_only: filters.has("outcome", "refused"),
        runs_only: filters.has("who", ANY_RUN),
        caller_id,
        action: filters.get("action"),
        newest_first: true,
        page_size: PAGE_SIZE + 1,
        until: parse_until(&filters.get("until"))?,
        ..Default::default()
    })
}

fn parse_until(text: &str) -> Result<Option<Timestamp>> {
    if text.is_empty() {
        return Ok(None);
    }
    let problem = "must be a time such as 2027-01-31T09:00:00Z";
    let time = text.parse().map_err(|_| Error::invalid("until", problem))?;
    Ok(Some(time))
}

fn filter_form(ctx: &PageContext) -> Markup {
    let query = &ctx.query;
    let mut callers = vec![SelectOption::new(ANY_RUN, "any run")];
    callers.extend_from_slice(&ctx.names.people);
    let actions: BTreeSet<_> = METHODS.iter().map(|method| method.action).collect();
    let services = ServiceName::VARIANTS.iter().map(SelectOption::plain);
    filters(html! {
        (select_or_any(query, "who", "Caller", callers))
        (select_or_any(query, "action", "Action", actions.iter().map(SelectOption::plain)))
        (select_or_any(query, "outcome", "Outcome", [SelectOption::plain("refused")]))
        (select_or_any(query, "service", "Service", services))
        (id_field(query, "run", "Run"))
        div.field {
            label for="until" { "Until" }
            input #until name="until" value=(query.get("until"))
                placeholder="2027-01-31T09:00:00Z" autocomplete="off";
        }
    })
}

fn row(ctx: &PageContext, record: &AuditRecord) -> Markup {
    let method_name = record.method.rsplit('/').next().unwrap_or_default();
    html! {
        tr {
            td { (local_time(record.time)) }
            td {
                @if !record.run_id.is_empty() {
                    (ctx.names.of(&record.agent_id)) " " (run_link(&record.run_id))
                } @else if let Some(caller) = &record.caller {
                    (ctx.names.actor(caller))
                } @else {
                    span.quiet { "unknown" }
                }
            }
            td {
                code { (record.action) }
                @if let Some(step) = &record.step { " " (step.tool) }
                " " span.quiet { (method_name) }
            }
            td { (decision_tag(record.allowed, &record.reason)) }
            td { (issue_link(&record.issue_id)) }
            td.quiet {
                (record.service)
                @if !record.via.is_empty() { ", via " (record.via) }
            }
        }
    }
}
