//! What agents and projects have spent, against their budgets.

use axum::{
    Form,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use paddock_api::{all, policy::Role, runs::*};
use paddock_display::amounts::{Gauge, gauges};

use crate::{fault::Page, fields::Fields, parts::*, visit::Visit};

const MEASURES: [&str; 5] = ["money", "tokens", "steps", "tool cost", "time"];

fn payer(account: &Account) -> Payer {
    account
        .budget
        .as_ref()
        .and_then(|budget| budget.payer.clone())
        .unwrap_or_default()
}

fn measures(account: &Account, is_lifetime: bool) -> [Gauge; 5] {
    let budget = account.budget.clone().unwrap_or_default();
    let (spent, limits) = if is_lifetime {
        (account.spent, budget.lifetime)
    } else {
        (account.spent_this_month, budget.monthly)
    };
    gauges(spent.unwrap_or_default(), limits.unwrap_or_default())
}

fn switch(visit: &Visit, account: &Account, name: &str) -> Markup {
    let payer = payer(account);
    let form = |verb, label, confirm| {
        action(
            "/spend",
            &[
                ("do", verb),
                ("level", &payer.level().to_string()),
                ("id", &payer.id),
            ],
            label,
            confirm,
        )
    };
    let warning = format!(
        "Pause {name}? All its runs are cancelled, and none starts until an admin lifts the pause."
    );
    html! {
        @if account.paused { (tag("bad", "paused")) " " @if visit.role == Role::Admin { (form("lift", "Lift", None)) } }
        @else if visit.may_approve() { (form("pause", "Pause", Some(&warning))) }
    }
}

fn chart(
    visit: &Visit,
    accounts: &[Account],
    level: Level,
    pick: impl Fn(&Account) -> Option<Gauge>,
) -> Markup {
    let mut rows: Vec<_> = accounts
        .iter()
        .filter(|account| payer(account).level() == level)
        .filter_map(|account| Some((account, pick(account)?)))
        .collect();
    rows.sort_by_key(|(_, gauge)| std::cmp::Reverse(gauge.spent));
    let most = rows.first().map_or(0, |(_, gauge)| gauge.spent);
    html! {
        h2 { "By " (level) }
        @if rows.is_empty() { p.quiet { "No " (level) " has spent anything." } } @else {
            ul.panel.chart {
                @for (account, gauge) in &rows {
                    @let name = visit.names.of(&payer(account).id);
                    li {
                        span.clip { strong { (name) } @if account.warning { " " (tag("warn", format!("{}% of a budget", account.percent))) } }
                        (bar(if account.warning { "warn" } else { "busy" }, gauge.spent, most))
                        span.figure { (figures(gauge)) }
                        span.figure { (switch(visit, account, &name)) }
                    }
                }
            }
        }
    }
}

pub async fn show(visit: Visit) -> Page {
    let query = &visit.query;
    let accounts = all!(
        visit.api.budgets(),
        list_budgets,
        ListBudgetsRequest::default(),
        accounts
    );
    let is_lifetime = query.has("window", "all");
    let measure = MEASURES
        .into_iter()
        .find(|name| query.has("measure", name))
        .unwrap_or(MEASURES[0]);
    let pick = |account: &Account| {
        measures(account, is_lifetime)
            .into_iter()
            .find(|gauge| gauge.name == measure)
    };
    let content = html! {
        (heading("Spend", "What has been charged, and the limits that it counts against. Months are in UTC."))
        (filters(html! {
            (select(query, ("measure", "Measure"), MEASURES.map(|name| (name, name))))
            (select(query, ("window", "Period"), [("", "this month"), ("all", "all time")]))
        }))
        @if accounts.is_empty() { (empty("Nothing has been spent", "Each run's steps, tokens, money and time are counted here.")) } @else {
            @for company in accounts.iter().filter(|account| payer(account).level() == Level::Company) {
                div.spread { h2 { "The company" } div { (switch(&visit, company, "the whole company")) } }
                div.panel.totals { @for own in measures(company, is_lifetime) { (gauge(&own)) } }
            }
            (chart(&visit, &accounts, Level::Agent, pick))
            (chart(&visit, &accounts, Level::Project, pick))
        }
    };
    Ok(visit.page("Spend", content))
}

pub async fn pause(visit: Visit, Form(form): Form<Fields>) -> Page {
    let payer = Some(Payer {
        level: form.choice::<Level>("level")?.into(),
        id: form.get("id"),
    });
    visit
        .api
        .budgets()
        .set_paused(SetPausedRequest {
            payer,
            paused: !form.has("do", "lift"),
        })
        .await?;
    Ok(Redirect::to("/spend").into_response())
}
