//! The page that shows what the company, its agents and its projects have spent.

use std::cmp::Reverse;

use axum::{
    Form,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, Render, html};
use paddock_api::{
    all,
    runs::{Account, Level, ListBudgetsRequest, Payer, SetPausedRequest},
};
use paddock_display::amounts::{Gauge, gauges};

use crate::{
    context::PageContext,
    error::PageResult,
    form::FormData,
    widgets::{
        forms::{ActionButton, SelectOption, filters, select},
        gauges::{bar, figures, gauge},
        sections::{empty_state, heading},
        tags::{Tone, tag},
    },
};

const PATH: &str = "/spend";
const DESCRIPTION: &str =
    "What has been charged, and the limits that it counts against. Months are in UTC.";
const WHEN_EMPTY: &str = "Each run's steps, tokens, money and time are counted here.";
/// The names of the gauges that the charts can show. The first is the default.
const MEASURES: [&str; 5] = ["money", "tokens", "steps", "tool cost", "time"];

pub async fn show(ctx: PageContext) -> PageResult {
    let request = ListBudgetsRequest::default();
    let accounts = all!(ctx.api.budgets(), list_budgets, request, accounts);
    let periods = [
        SelectOption::new("", "this month"),
        SelectOption::new("all", "all time"),
    ];
    let content = html! {
        (heading("Spend", DESCRIPTION))
        (filters(html! {
            (select(&ctx.query, "measure", "Measure", MEASURES.map(SelectOption::plain)))
            (select(&ctx.query, "window", "Period", periods))
        }))
        @if accounts.is_empty() {
            (empty_state("Nothing has been spent", WHEN_EMPTY))
        } @else {
            @for company in at_level(&accounts, Level::Company) { (company_totals(&ctx, company)) }
            (chart(&ctx, &accounts, Level::Agent))
            (chart(&ctx, &accounts, Level::Project))
        }
    };
    Ok(ctx.render("Spend", content))
}

/// Handles the buttons that pause a payer and that lift its pause.
pub async fn set_paused(ctx: PageContext, Form(form): Form<FormData>) -> PageResult {
    let payer = Payer {
        level: form.choice::<Level>("level")?.into(),
        id: form.get("id"),
    };
    let request = SetPausedRequest {
        payer: Some(payer),
        paused: !form.has("do", "lift"),
    };
    ctx.api.budgets().set_paused(request).await?;
    Ok(Redirect::to(PATH).into_response())
}

/// Renders the button that pauses `payer`, which is called `name`.
pub fn pause_button(payer: &Payer, name: &str, label: &str) -> Markup {
    let question = format!(
        "Pause {name}? All its runs are cancelled, and none starts until an admin lifts the pause."
    );
    let button = payer_button(payer, "pause", label);
    button.confirm(question).render()
}

fn payer_button<'a>(payer: &Payer, action: &str, label: &'a str) -> ActionButton<'a> {
    ActionButton::new(PATH, action, label)
        .field("level", payer.level())
        .field("id", &payer.id)
}

/// Says whether an account is paused, with the button to change that if the person may.
fn pause_control(ctx: &PageContext, account: &Account, name: &str) -> Markup {
    let payer = payer_of(account);
    html! {
        @if account.paused {
            (tag(Tone::Bad, "paused")) " "
            @if ctx.is_admin() { (payer_button(&payer, "lift", "Lift")) }
        } @else if ctx.may_approve() {
            (pause_button(&payer, name, "Pause"))
        }
    }
}

fn company_totals(ctx: &PageContext, company: &Account) -> Markup {
    html! {
        div.spread {
            h2 { "The company" }
            div { (pause_control(ctx, company, "the whole company")) }
        }
        div.panel.totals {
            @for amount in gauges_for_period(&ctx.query, company) { (gauge(&amount)) }
        }
    }
}

struct ChartRow<'a> {
    account: &'a Account,
    amount: Gauge,
}

/// Renders the chosen measure for each account at `level`, the largest first.
fn chart(ctx: &PageContext, accounts: &[Account], level: Level) -> Markup {
    let measure = chosen_measure(&ctx.query);
    let mut rows = Vec::new();
    for account in at_level(accounts, level) {
        for amount in gauges_for_period(&ctx.query, account) {
            if amount.name == measure {
                rows.push(ChartRow { account, amount });
            }
        }
    }
    rows.sort_by_key(|row| Reverse(row.amount.spent));
    html! {
        h2 { "By " (level) }
        @if let Some(largest) = rows.first() {
            ul.panel.chart {
                @for row in &rows { (chart_row(ctx, row, largest.amount.spent)) }
            }
        } @else {
            p.quiet { "No " (level) " has spent anything." }
        }
    }
}

fn chart_row(ctx: &PageContext, row: &ChartRow<'_>, largest: u64) -> Markup {
    let account = row.account;
    let name = ctx.names.of(&payer_of(account).id);
    let tone = if account.warning {
        Tone::Warn
    } else {
        Tone::Busy
    };
    html! {
        li {
            span.clip {
                strong { (name) }
                @if account.warning {
                    " " (tag(Tone::Warn, format!("{}% of a budget", account.percent)))
                }
            }
            (bar(tone, row.amount.spent, largest))
            span.figure { (figures(&row.amount)) }
            span.figure { (pause_control(ctx, account, &name)) }
        }
    }
}

fn chosen_measure(query: &FormData) -> &'static str {
    let chosen = MEASURES.into_iter().find(|name| query.has("measure", name));
    chosen.unwrap_or(MEASURES[0])
}

/// Returns an account's gauges for the period that `query` has chosen.
fn gauges_for_period(query: &FormData, account: &Account) -> [Gauge; 5] {
    let budget = account.budget.clone().unwrap_or_default();
    let (spent, limits) = if query.has("window", "all") {
        (account.spent, budget.lifetime)
    } else {
        (account.spent_this_month, budget.monthly)
    };
    gauges(spent.unwrap_or_default(), limits.unwrap_or_default())
}

fn at_level(accounts: &[Account], level: Level) -> impl Iterator<Item = &Account> {
    accounts
        .iter()
        .filter(move |account| payer_of(account).level() == level)
}

fn payer_of(account: &Account) -> Payer {
    let budget = account.budget.as_ref();
    let payer = budget.and_then(|budget| budget.payer.clone());
    payer.unwrap_or_default()
}
