//! All that waits for a person.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension,
    extract::State,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, future::try_join_all};
use maud::html;
use paddock_api::{
    Result,
    interactions::{CardState, GetCardRequest, ListCardsRequest, WatchCardsRequest},
    runs::*,
};

use super::{cards::Shown, issues, runs};
use crate::{Site, fault::Page, fields::Fields, parts::*, session::Session, visit::Visit};

const SHOWN: i32 = 25;

pub async fn show(visit: Visit) -> Page {
    let Visit { api, query, .. } = &visit;
    let pending = ListCardsRequest {
        state: CardState::Pending.into(),
        page_size: SHOWN,
        page_token: query.get("page"),
        ..Default::default()
    };
    let stuck = ListSituationsRequest {
        for_people: true,
        page_size: SHOWN,
        page_token: query.get("issues"),
        ..Default::default()
    };
    let mut cards = api.cards();
    let mut situations = api.issues();
    let (pending, stuck) =
        tokio::try_join!(cards.list_cards(pending), situations.list_situations(stuck))?;
    let pending = pending.into_inner();
    let stuck = stuck.into_inner();
    let mut runs = api.runs();
    let mut steps = api.steps();
    let mut budgets = api.budgets();
    let (halted, unknown, company) = tokio::try_join!(
        runs.list_runs(ListRunsRequest {
            halted_only: true,
            page_size: SHOWN,
            ..Default::default()
        }),
        steps.list_steps(ListStepsRequest {
            state: StepState::Unknown.into(),
            page_size: SHOWN,
            ..Default::default()
        }),
        budgets.list_budgets(ListBudgetsRequest {
            payer: Some(Payer {
                level: Level::Company.into(),
                id: String::new()
            }),
            ..Default::default()
        }),
    )?;
    let halted = halted.into_inner().runs;
    let unknown = unknown.into_inner().steps;
    let shown: Result<_> =
        try_join_all(pending.cards.into_iter().map(|card| Shown::load(api, card))).await;
    let shown = shown?;
    let done = match query.get("done") {
        card_id if card_id.is_empty() => None,
        card_id => {
            cards
                .get_card(GetCardRequest { card_id })
                .await?
                .into_inner()
                .card
        }
    };
    let content = html! {
        (heading("Inbox", "What waits for a person, oldest first. Silence is a no."))
        @if let Some(card) = done { p.note.good role="status" { "The card is " (spaced(card.state())) ". " a href={ "/cards/" (card.id) } { "See it" } } }
        @if company.get_ref().accounts.iter().any(|own| own.paused) { p.note.warn { "The company is paused, so no run starts. " a href="/spend" { "See Spend" } } }
        div #cards .stack data-live="keep" data-events="/events" { @for card in &shown { (card.draw(&visit, &Fields::default())) } }
        div #rest data-live="swap" {
            (more(query, "page", &pending.next_page_token, "Later cards"))
            @if shown.is_empty() && stuck.situations.is_empty() && halted.is_empty() && unknown.is_empty() {
                (empty("Nothing is waiting", "When an agent needs an answer or an approval, it appears here at once."))
            }
            @if !halted.is_empty() { h2 { "Runs that are halted" } (runs::rows(&visit, &halted)) }
            @if !unknown.is_empty() {
                h2 { "Steps whose outcome is unknown" }
                ul.panel.rows { @for step in &unknown { li { p.meta { a.name href={ "/runs/" (step.run_id) } { (line(&step.tool)) } span { (ago(step.create_time)) } } } } }
            }
            @if !stuck.situations.is_empty() {
                h2 { "Issues that need a person" }
                ul.panel.rows {
                    @for situation in &stuck.situations {
                        li { (issues::row(&visit, situation)) (block(&situation.issue.clone().and_then(|issue| issue.handoff?.action))) }
                    }
                }
                (more(query, "issues", &stuck.next_page_token, "Later issues"))
            }
            @if let Some(note) = paddock_display::issue::held_back(stuck.held_back) { p.note.warn { (note) } }
        }
        p.keys.quiet { kbd { "j" } " and " kbd { "k" } " move between cards, and " kbd { "Tab" } " within one." }
    };
    Ok(visit.page("Inbox", content))
}

/// Says that something has happened to a card, and nothing of what. It ends when the person's right to know does.
pub async fn events(State(site): State<Arc<Site>>, Extension(session): Extension<Session>) -> Page {
    let api = site.api.as_caller(&session.token.unwrap_or_default());
    let changes = api
        .cards()
        .watch_cards(WatchCardsRequest::default())
        .await?
        .into_inner();
    let events = changes
        .take_while(|change| std::future::ready(change.is_ok()))
        .map(|_| Ok::<_, Infallible>(Event::default().data("changed")));
    let stream = Sse::new(events.take_until(site.stop.clone().cancelled_owned()))
        .keep_alive(KeepAlive::default());
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}
