//! One run, live.

use axum::{
    Form,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use futures_util::future::try_join_all;
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result, ServiceName, Time,
    common::{AuditQuery, Text},
    policy::Role,
    runs::*,
};
use paddock_display::{
    amounts::{self, gauges},
    run::{adds_to_steps, millis, why_stopped},
};
use paddock_trust::Reason;
use strum::VariantArray;

use super::{quarantine, timeline};
use crate::{fault::Page, fields::Fields, parts::*, visit::Visit};

const STEPS: i32 = 100;
/// From each service. It is several times what the gateway records of one kind, so that one kind hides no other.
const REFUSALS: i32 = 200;
const LOG_TAIL: u32 = 64 << 10;

/// The end of the log, and whether there is more before it.
async fn log(api: &Channel, run_id: &str) -> Result<(Text, bool)> {
    let mut request = ReadLogRequest {
        run_id: run_id.into(),
        tail: LOG_TAIL,
        ..Default::default()
    };
    let mut log = Text::default();
    let mut is_cut = false;
    // Bounded, since a live run can write as fast as this reads.
    for _ in 0..16 {
        let part = api.runs().read_log(request.clone()).await?.into_inner();
        let Some(text) = part.text else { break };
        (log.text, log.source_trust) = (
            log.text + &text.text,
            log.source_trust.or(text.source_trust),
        );
        request.offset = part.next_offset;
        is_cut = is_cut || part.skipped > 0;
    }
    let start = log
        .text
        .ceil_char_boundary(log.text.len().saturating_sub(LOG_TAIL as usize));
    Ok((
        Text {
            text: log.text[start..].into(),
            ..log
        },
        is_cut || start > 0,
    ))
}

fn is_own_limit(run: &Run) -> bool {
    run.halted_by
        .as_ref()
        .is_some_and(|payer| payer.id == run.id)
}

async fn double(api: &Channel, run_id: String) -> Result<()> {
    let run = api
        .runs()
        .get_run(GetRunRequest {
            run_id: run_id.clone(),
        })
        .await?
        .into_inner()
        .run
        .filter(is_own_limit);
    let (halt, payer) = run.map(|run| (run.halt(), run.halted_by)).ok_or_else(|| {
        Error::new(
            Reason::IllegalTransition,
            "its own limit is not what holds it",
        )
    })?;
    let accounts = api
        .budgets()
        .list_budgets(ListBudgetsRequest {
            payer: payer.clone(),
            ..Default::default()
        })
        .await?
        .into_inner()
        .accounts;
    let limits = accounts
        .into_iter()
        .find_map(|account| account.budget?.lifetime)
        .unwrap_or_default();
    let of = |reason, limit: Option<u64>| limit.filter(|_| halt == reason).unwrap_or(0);
    let by = Usage {
        steps: of(StopReason::StepLimit, limits.steps),
        tokens: of(StopReason::TokenExhausted, limits.tokens),
        tool_cost: of(StopReason::ToolBudgetExceeded, limits.tool_cost),
        money_micros: of(StopReason::CostExceeded, limits.money_micros),
        time_millis: 0,
    };
    // Named for the limit as it stands, so that a second click adds nothing.
    api.budgets()
        .raise_budget(RaiseBudgetRequest {
            request_id: format!("{run_id} {halt} {}", amounts::describe(Some(by))),
            payer,
            by: Some(by),
        })
        .await?;
    Ok(api
        .runs()
        .resume_run(ResumeRunRequest { run_id })
        .await
        .map(drop)?)
}

fn buttons(visit: &Visit, run: &Run) -> Markup {
    let agent = visit.names.of(&run.agent_id);
    let to = visit.path.as_str();
    let pause = format!(
        "Pause {agent}? All its runs are cancelled, and none starts until an admin lifts the pause."
    );
    html! {
        @if is_own_limit(run) && visit.role == Role::Admin { (action(to, &[("do", "double")], "Double the limit and resume", None)) }
        @if run.halt() != StopReason::Unspecified { (action(to, &[("do", "resume")], "Resume", None)) }
        (action(to, &[("do", "cancel")], "Cancel run", Some("Cancel this run? Its token dies at once.")))
        (action("/spend", &[("do", "pause"), ("level", "agent"), ("id", &run.agent_id)], "Pause agent", Some(&pause)))
    }
}

fn budget(run: &Run, account: &Account) -> Markup {
    let until = run.end_time.or(Some(Time::now().into()));
    let spent = Usage {
        time_millis: millis(run.start_time, until),
        ..account.spent.unwrap_or_default()
    };
    let limits = account
        .budget
        .as_ref()
        .and_then(|budget| budget.lifetime)
        .unwrap_or_default();
    html! { @for own in gauges(spent, Limits { time_millis: Some(millis(run.start_time, run.deadline)), ..limits }) { (gauge(&own)) } }
}

pub async fn show(visit: Visit, Path(run_id): Path<String>) -> Page {
    let Visit { api, query, .. } = &visit;
    let run = api
        .runs()
        .get_run(GetRunRequest { run_id })
        .await?
        .into_inner()
        .run
        .unwrap_or_default();
    let id = || run.id.clone();
    let mut steps = api.steps();
    let mut budgets = api.budgets();
    let mut issues = api.issues();
    let mut held = api.quarantine();
    let calls = AuditQuery {
        run_id: id(),
        newest_first: true,
        page_size: REFUSALS,
        ..Default::default()
    };
    let (steps, accounts, issue, held) = tokio::try_join!(
        steps.list_steps(ListStepsRequest {
            run_id: id(),
            newest_first: true,
            page_size: STEPS,
            page_token: query.get("page"),
            ..Default::default()
        }),
        budgets.list_budgets(ListBudgetsRequest {
            payer: Some(Payer {
                level: Level::Run.into(),
                id: id()
            }),
            ..Default::default()
        }),
        issues.get_issue(GetIssueRequest {
            issue_id: run.issue_id.clone()
        }),
        held.list_artifacts(ListArtifactsRequest {
            run_id: id(),
            newest_first: true,
            page_size: 10,
            ..Default::default()
        }),
    )?;
    let ((log, is_cut), latest, refused) = tokio::try_join!(
        log(api, &run.id),
        api.list_audit(
            ServiceName::Runs,
            AuditQuery {
                page_size: 1,
                ..calls.clone()
            }
        ),
        try_join_all(ServiceName::VARIANTS.iter().map(|room| api.list_audit(
            *room,
            AuditQuery {
                refused_only: true,
                ..calls.clone()
            }
        ))),
    )?;
    let ListStepsResponse {
        mut steps,
        next_page_token: earlier,
    } = steps.into_inner();
    let held = held.into_inner();
    steps.reverse();
    let refused: Vec<_> = refused
        .into_iter()
        .flat_map(|page| page.records)
        .filter(adds_to_steps)
        .collect();
    let trace = latest
        .records
        .into_iter()
        .map(|record| record.trace_id)
        .find(|id| !id.is_empty());
    let is_live = run.end_time.is_none();
    let content = html! {
        div #run data-live="swap" data-poll=[is_live.then_some(2)] {
            header.top {
                div.spread { h1 { "Run of " (visit.names.of(&run.agent_id)) } @if is_live && visit.may_approve() { div.buttons { (buttons(&visit, &run)) } } }
                p.meta {
                    span { (run_state(&run)) " " (verdict(run.verdict())) " " (trust(run.preset(), run.tainted)) }
                    span { (ago(run.create_time)) }
                    span.clip { "on " a href={ "/issues/" (run.issue_id) } { (line(&issue.into_inner().issue.unwrap_or_default().title)) } }
                }
            }
            @if let Some(why) = why_stopped(&run, &steps) {
                p #stopped .note.(if run.status() == RunStatus::Succeeded { "plain" } else { "warn" }) {
                    (sentence(why.split_once(": ").map_or(&why, |(_, rest)| rest)))
                    @if is_live && run.halted_by.is_some() { " " (prose("Resuming helps only once that budget is raised, as with `paddock budget raise`.")) }
                }
            }
            div.columns {
                div {
                    h2 { "Timeline" }
                    (more(query, "page", &earlier, "Earlier steps"))
                    (timeline::draw(&visit, &run, &steps, &refused))
                    h2 { "Log" }
                    @if is_cut { p.quiet { (prose(&format!("This is the end of it. `paddock logs {}` has more.", run.id))) } }
                    @if log.text.is_empty() { p.quiet { "It has printed nothing." } } @else {
                        (boxed(is_untrusted(log.source_trust.as_ref()), html! { div #log .log role="region" aria-label="Log" tabindex="0" { div.exact { (words(&log.text)) } } }))
                    }
                    @if !held.artifacts.is_empty() {
                        h2 { "In quarantine" }
                        (quarantine::rows(&visit, &held.artifacts))
                        @if !held.next_page_token.is_empty() { p { a href={ "/quarantine?show=all&run=" (run.id) } { "All of it" } } }
                    }
                }
                aside aria-label="Budget and details" {
                    @if let Some(account) = accounts.into_inner().accounts.first() { h2 { "Budget" } div.panel { (budget(&run, account)) } }
                    h2 { "Details" }
                    dl.panel.facts {
                        dt { "Id" } dd.id.copy { (run.id) }
                        dt { "Attempt" } dd { (run.attempt) @if !run.retry_of_run_id.is_empty() { ", after " (link("runs", &run.retry_of_run_id)) } }
                        @if !run.parent_run_id.is_empty() { dt { "Parent" } dd { (link("runs", &run.parent_run_id)) } }
                        @if run.start_time.and(run.end_time).is_some() { dt { "Took" } dd { (amounts::time(millis(run.start_time, run.end_time))) } }
                        @if let Some(trace) = &trace {
                            dt { "Trace" }
                            dd.id { @match &visit.site.trace_url { Some(url) => a href=(url.replace("{id}", trace)) rel="noreferrer" { "Open the trace" }, None => (trace) } }
                        }
                        @for refusal in &run.refusals { dt { "Blocked" } dd { code { (refusal.action) } " " (spaced(&refusal.reason)) " ×" (refusal.count) } }
                        dt { "Records" } dd { a href={ "/audit?run=" (run.id) } { "Every call" } ", " a href={ "/secrets?run=" (run.id) } { "secrets" } }
                    }
                }
            }
        }
    };
    Ok(visit.page("Run", content))
}

pub async fn act(visit: Visit, Path(run_id): Path<String>, Form(form): Form<Fields>) -> Page {
    let api = &visit.api;
    match form.get("do").as_str() {
        "cancel" => drop(api.runs().cancel_run(CancelRunRequest { run_id }).await?),
        "double" => double(api, run_id).await?,
        "resume" => drop(api.runs().resume_run(ResumeRunRequest { run_id }).await?),
        verb @ ("happened" | "not_done") => drop(
            api.steps()
                .settle_step(SettleStepRequest {
                    step_id: form.get("step"),
                    happened: verb == "happened",
                    ..Default::default()
                })
                .await?,
        ),
        _ => return Err(Error::invalid("do", "is not one of the choices").into()),
    }
    Ok(Redirect::to(&visit.path).into_response())
}
