//! The four services' audit logs, as one.

use futures_util::future::try_join_all;
use maud::html;
use paddock_api::{Error, METHODS, ServiceName, Time, common::AuditQuery, field};
use prost_types::Timestamp;
use strum::VariantArray;

use crate::{fault::Page, parts::*, visit::Visit};

pub async fn show(visit: Visit) -> Page {
    let Visit {
        api, query, names, ..
    } = &visit;
    let until = field::given(&query.get("until"))
        .map(str::parse::<Timestamp>)
        .transpose()
        .map_err(|_| Error::invalid("until", "must be a time such as 2027-01-31T09:00:00Z"))?;
    let wanted = AuditQuery {
        run_id: query.get("run"),
        refused_only: query.has("outcome", "refused"),
        runs_only: query.has("who", "runs"),
        caller_id: Some(query.get("who"))
            .filter(|who| who != "runs")
            .unwrap_or_default(),
        action: query.get("action"),
        newest_first: true,
        page_size: PAGE + 1,
        until,
        ..Default::default()
    };
    let rooms = ServiceName::VARIANTS
        .iter()
        .filter(|room| query.get("service").is_empty() || query.has("service", (**room).into()));
    let mut records: Vec<_> = try_join_all(rooms.map(|room| api.list_audit(*room, wanted.clone())))
        .await?
        .into_iter()
        .flat_map(|page| page.records)
        .collect();
    records.sort_by_key(|record| std::cmp::Reverse(record.time.map(Time::from)));
    let older = field::or_empty(records.get(PAGE as usize).and_then(|record| record.time));
    let rows = html! {
        @for record in records.iter().take(PAGE as usize) {
            tr {
                td { (moment(record.time)) }
                td {
                    @if !record.run_id.is_empty() { (names.of(&record.agent_id)) " " (link("runs", &record.run_id)) }
                    @else if let Some(caller) = &record.caller { (names.actor(caller)) } @else { span.quiet { "unknown" } }
                }
                td {
                    code { (record.action) } @if let Some(step) = &record.step { " " (step.tool) }
                    " " span.quiet { (record.method.rsplit('/').next().unwrap_or_default()) }
                }
                td { (outcome(record.allowed, &record.reason)) }
                td { (link("issues", &record.issue_id)) }
                td.quiet { (record.service) @if !record.via.is_empty() { ", via " (record.via) } }
            }
        }
    };
    let actions: std::collections::BTreeSet<_> =
        METHODS.iter().map(|method| method.action).collect();
    let content = html! {
        (heading("Audit log", "Every decision, newest first. It holds no arguments, results or text."))
        (filters(html! {
            (select(query, ("who", "Caller"), or_any([("runs".into(), "any run".into())].into_iter().chain(names.people.clone()))))
            (select(query, ("action", "Action"), or_any(actions.into_iter().map(|action| (action.into(), action.into())))))
            (select(query, ("outcome", "Outcome"), [("", "any"), ("refused", "refused")]))
            (select(query, ("service", "Service"), or_any(ServiceName::VARIANTS.iter().map(|room| (room.to_string(), room.to_string())))))
            (id_field(query, "run", "Run"))
            div.field { label for="until" { "Until" } input #until name="until" value=(query.get("until")) placeholder="2027-01-31T09:00:00Z" autocomplete="off"; }
        }))
        @if records.is_empty() { (empty("No decisions", "None has been recorded that fits these filters.")) } @else {
            (table("Decisions", &["Time", "Caller", "Action", "Outcome", "Issue", "Service"], rows))
        }
        (more(query, "until", &older, "Older"))
    };
    Ok(visit.page("Audit log", content))
}
