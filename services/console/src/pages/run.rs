//! One run's page: its timeline, log, budget and details. It refreshes while the run is live.

use axum::extract::Path;
use futures_util::future::try_join_all;
use maud::{Markup, html};
use paddock_api::{
    Channel, Result, ServiceName, Time,
    common::{AuditQuery, AuditRecord, SourceTrust},
    runs::{
        Account, Issue, Level, ListArtifactsRequest, ListArtifactsResponse, ListStepsRequest,
        ListStepsResponse, ReadLogRequest, Run, RunStatus, Step,
    },
};
use paddock_display::{
    amounts::{gauges, millis_between},
    run::why_stopped,
    timeline::adds_to_steps,
};
use strum::VariantArray;

use super::{get_account, get_issue, get_run, quarantine, run_actions, runs, timeline};
use crate::{
    context::PageContext,
    error::PageResult,
    widgets::{
        gauges::gauge,
        sections::next_page_link,
        tags::{Tone, run_state_tag, trust_tags, verdict_tag},
        text::{
            box_if_untrusted, inert_text, prose, run_link, sentence, stamped_inline, with_spaces,
        },
        time::ago,
    },
};

const STEPS_PER_PAGE: i32 = 100;
const MAX_ARTIFACTS: i32 = 10;
/// The most refusals from each service. It is several times what the gateway records of one kind,
/// so that one kind hides no other.
const MAX_REFUSALS: i32 = 200;
const LOG_TAIL_BYTES: u32 = 64 << 10;
/// A live run can write its log as fast as this page reads it, so the reads are bounded.
const MAX_LOG_READS: usize = 16;
const POLL_SECONDS: u32 = 2;

pub async fn show(ctx: PageContext, Path(id): Path<String>) -> PageResult {
    let page = RunPage::load(&ctx, &id).await?;
    Ok(ctx.render("Run", page.render(&ctx)))
}

struct RunPage {
    run: Run,
    issue: Issue,
    account: Option<Account>,
    /// One page of steps, oldest first.
    steps: Vec<Step>,
    earlier_steps_token: String,
    refused_calls: Vec<AuditRecord>,
    artifacts: ListArtifactsResponse,
    log: LogTail,
    trace_id: Option<String>,
}

/// The end of a run's log.
#[derive(Default)]
struct LogTail {
    text: String,
    stamp: Option<SourceTrust>,
    /// Whether the log has more before this.
    is_truncated: bool,
}

impl RunPage {
    async fn load(ctx: &PageContext, id: &str) -> Result<Self> {
        let api = &ctx.api;
        let run = get_run(api, id).await?;
        let (mut steps, account, issue, artifacts) = tokio::try_join!(
            list_latest_steps(ctx, &run),
            get_account(api, Level::Run, &run.id),
            get_issue(api, &run.issue_id),
            list_artifacts(api, &run),
        )?;
        steps.steps.reverse();
        let (log, trace_id, refused_calls) = tokio::try_join!(
            read_log_tail(api, &run),
            find_trace_id(api, &run),
            list_refused_calls(api, &run),
        )?;
        Ok(Self {
            run,
            issue,
            account,
            steps: steps.steps,
            earlier_steps_token: steps.next_page_token,
            refused_calls,
            artifacts,
            log,
            trace_id,
        })
    }

    fn is_live(&self) -> bool {
        self.run.end_time.is_none()
    }

    fn render(&self, ctx: &PageContext) -> Markup {
        let earlier_steps = &self.earlier_steps_token;
        html! {
            div #run data-live="swap" data-poll=[self.is_live().then_some(POLL_SECONDS)] {
                (self.header(ctx))
                (self.stop_note())
                div.columns {
                    div {
                        h2 { "Timeline" }
                        (next_page_link(&ctx.query, "page", earlier_steps, "Earlier steps"))
                        (timeline::render(ctx, &self.run, &self.steps, &self.refused_calls))
                        (self.log())
                        @if !self.artifacts.artifacts.is_empty() { (self.artifacts(ctx)) }
                    }
                    aside aria-label="Budget and details" {
                        @if let Some(account) = &self.account { (self.budget(account)) }
                        (self.details(ctx))
                    }
                }
            }
        }
    }

    fn header(&self, ctx: &PageContext) -> Markup {
        let run = &self.run;
        html! {
            header.top {
                div.spread {
                    h1 { "Run of " (ctx.names.of(&run.agent_id)) }
                    @if self.is_live() && ctx.may_approve() { (run_actions::run_buttons(ctx, run)) }
                }
                p.meta {
                    span {
                        (run_state_tag(run))
                        " " (verdict_tag(run.verdict()))
                        " " (trust_tags(run.preset(), run.tainted))
                    }
                    span { (ago(run.create_time)) }
                    span.clip {
                        "on "
                        a href={ "/issues/" (run.issue_id) } { (stamped_inline(&self.issue.title)) }
                    }
                }
            }
        }
    }

    /// Says why the run ended or was halted, if it was.
    fn stop_note(&self) -> Markup {
        let Some(why) = why_stopped(&self.run, &self.steps) else {
            return html! {};
        };
        let tone = match self.run.status() {
            RunStatus::Succeeded => Tone::Plain,
            _ => Tone::Warn,
        };
        let advice =
            "Resuming helps only once that budget is raised, as with `paddock budget raise`.";
        html! {
            p #stopped .note.(tone) {
                (sentence(&why.detail))
                @if self.is_live() && self.run.halted_by.is_some() { " " (prose(advice)) }
            }
        }
    }

    fn log(&self) -> Markup {
        let log = &self.log;
        let truncation_note = format!(
            "This is the end of it. `paddock logs {}` has more.",
            self.run.id
        );
        let text = html! {
            div #log .log role="region" aria-label="Log" tabindex="0" {
                div.exact { (inert_text(&log.text)) }
            }
        };
        html! {
            h2 { "Log" }
            @if log.is_truncated { p.quiet { (prose(&truncation_note)) } }
            @if log.text.is_empty() {
                p.quiet { "It has printed nothing." }
            } @else {
                (box_if_untrusted(log.stamp.as_ref(), text))
            }
        }
    }

    fn artifacts(&self, ctx: &PageContext) -> Markup {
        html! {
            h2 { "In quarantine" }
            (quarantine::artifact_list(ctx, &self.artifacts.artifacts))
            @if !self.artifacts.next_page_token.is_empty() {
                p { a href={ "/quarantine?show=all&run=" (self.run.id) } { "All of it" } }
            }
        }
    }

    fn budget(&self, account: &Account) -> Markup {
        let run = &self.run;
        let mut spent = account.spent.unwrap_or_default();
        let limits = account.budget.as_ref().and_then(|budget| budget.lifetime);
        let mut limits = limits.unwrap_or_default();
        // Time is shown as it passes, against the run's deadline.
        let until = run.end_time.unwrap_or_else(|| Time::now().into());
        spent.time_millis = millis_between(run.start_time, Some(until));
        limits.time_millis = Some(millis_between(run.start_time, run.deadline));
        html! {
            h2 { "Budget" }
            div.panel {
                @for amount in gauges(spent, limits) { (gauge(&amount)) }
            }
        }
    }

    fn details(&self, ctx: &PageContext) -> Markup {
        let run = &self.run;
        html! {
            h2 { "Details" }
            dl.panel.facts {
                dt { "Id" }
                dd.id.copy { (run.id) }
                dt { "Attempt" }
                dd {
                    (run.attempt)
                    @if !run.retry_of_run_id.is_empty() {
                        ", after " (run_link(&run.retry_of_run_id))
                    }
                }
                @if !run.parent_run_id.is_empty() {
                    dt { "Parent" }
                    dd { (run_link(&run.parent_run_id)) }
                }
                @if let Some(duration) = runs::duration(run) {
                    dt { "Took" }
                    dd { (duration) }
                }
                @if let Some(trace_id) = &self.trace_id {
                    dt { "Trace" }
                    dd.id { (trace_link(ctx, trace_id)) }
                }
                @for refusal in &run.refusals {
                    dt { "Blocked" }
                    dd {
                        code { (refusal.action) }
                        " " (with_spaces(&refusal.reason)) " ×" (refusal.count)
                    }
                }
                dt { "Records" }
                dd {
                    a href={ "/audit?run=" (run.id) } { "Every call" }
                    ", " a href={ "/secrets?run=" (run.id) } { "secrets" }
                }
            }
        }
    }
}

/// Renders a link to a trace, or only its id if the console does not know the tracing tool.
fn trace_link(ctx: &PageContext, trace_id: &str) -> Markup {
    html! {
        @if let Some(url) = &ctx.site.trace_url {
            a href=(url.replace("{id}", trace_id)) rel="noreferrer" { "Open the trace" }
        } @else {
            (trace_id)
        }
    }
}

async fn list_latest_steps(ctx: &PageContext, run: &Run) -> Result<ListStepsResponse> {
    let request = ListStepsRequest {
        run_id: run.id.clone(),
        newest_first: true,
        page_size: STEPS_PER_PAGE,
        page_token: ctx.query.get("page"),
        ..Default::default()
    };
    Ok(ctx.api.steps().list_steps(request).await?.into_inner())
}

async fn list_artifacts(api: &Channel, run: &Run) -> Result<ListArtifactsResponse> {
    let request = ListArtifactsRequest {
        run_id: run.id.clone(),
        newest_first: true,
        page_size: MAX_ARTIFACTS,
        ..Default::default()
    };
    Ok(api.quarantine().list_artifacts(request).await?.into_inner())
}

async fn read_log_tail(api: &Channel, run: &Run) -> Result<LogTail> {
    let mut request = ReadLogRequest {
        run_id: run.id.clone(),
        tail: LOG_TAIL_BYTES,
        ..Default::default()
    };
    let mut log = LogTail::default();
    for _ in 0..MAX_LOG_READS {
        let response = api.runs().read_log(request.clone()).await?.into_inner();
        let Some(piece) = response.text else { break };
        log.text.push_str(&piece.text);
        log.stamp = log.stamp.or(piece.source_trust);
        log.is_truncated |= response.skipped > 0;
        request.offset = response.next_offset;
    }
    let excess = log.text.len().saturating_sub(LOG_TAIL_BYTES as usize);
    if excess > 0 {
        log.text.drain(..log.text.ceil_char_boundary(excess));
        log.is_truncated = true;
    }
    Ok(log)
}

/// Returns the id of the trace that the run's latest call belongs to, if that was traced.
async fn find_trace_id(api: &Channel, run: &Run) -> Result<Option<String>> {
    let query = AuditQuery {
        run_id: run.id.clone(),
        newest_first: true,
        page_size: 1,
        ..Default::default()
    };
    let page = api.list_audit(ServiceName::Runs, query).await?;
    let mut trace_ids = page.records.into_iter().map(|record| record.trace_id);
    Ok(trace_ids.find(|id| !id.is_empty()))
}

async fn list_refused_calls(api: &Channel, run: &Run) -> Result<Vec<AuditRecord>> {
    let query = AuditQuery {
        run_id: run.id.clone(),
        refused_only: true,
        newest_first: true,
        page_size: MAX_REFUSALS,
        ..Default::default()
    };
    let services = ServiceName::VARIANTS.iter();
    let requests = services.map(|&service| api.list_audit(service, query.clone()));
    let pages = try_join_all(requests).await?;
    let records = pages.into_iter().flat_map(|page| page.records);
    Ok(records.filter(adds_to_steps).collect())
}
