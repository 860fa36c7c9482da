//! The inbox, which has everything that waits for a person.

use std::{convert::Infallible, future::ready, sync::Arc};

use axum::{
    Extension,
    extract::State,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::StreamExt;
use maud::{Markup, html};
use paddock_api::{
    Channel, Result,
    interactions::{Card, CardState, ListCardsRequest, ListCardsResponse, WatchCardsRequest},
    runs::{
        Level, ListRunsRequest, ListSituationsRequest, ListSituationsResponse, ListStepsRequest,
        Run, Step, StepState,
    },
};
use paddock_display::issue::held_back;

use super::{
    cards::{CardView, get_card},
    get_account, issues, runs,
};
use crate::{
    Site,
    context::PageContext,
    error::PageResult,
    form::FormData,
    session::Session,
    widgets::{
        sections::{empty_state, heading, next_page_link},
        text::{stamped_block, stamped_inline, with_spaces},
        time::ago,
    },
};

/// The most items in each of the inbox's lists.
const LIST_SIZE: i32 = 25;
const WHEN_EMPTY: &str = "When an agent needs an answer or an approval, it appears here at once.";

pub async fn show(ctx: PageContext) -> PageResult {
    let inbox = Inbox::load(&ctx).await?;
    Ok(ctx.render("Inbox", inbox.render(&ctx)))
}

/// Streams an event whenever a card changes. The event says nothing about the card.
///
/// The stream ends as soon as the person may not watch cards.
pub async fn events(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
) -> PageResult {
    let api = site.api.as_caller(&session.token.unwrap_or_default());
    let request = WatchCardsRequest::default();
    let changes = api.cards().watch_cards(request).await?.into_inner();
    let events = changes
        .take_while(|change| ready(change.is_ok()))
        .map(|_| Ok::<_, Infallible>(Event::default().data("changed")))
        .take_until(site.stop.clone().cancelled_owned());
    let stream = Sse::new(events).keep_alive(KeepAlive::default());
    // The header keeps nginx from holding events back.
    Ok(([("x-accel-buffering", "no")], stream).into_response())
}

struct Inbox {
    cards: Vec<CardView>,
    later_cards_token: String,
    issues: ListSituationsResponse,
    halted_runs: Vec<Run>,
    unknown_steps: Vec<Step>,
    is_company_paused: bool,
    /// The card that the person has just answered.
    answered_card: Option<Card>,
}

impl Inbox {
    async fn load(ctx: &PageContext) -> Result<Self> {
        let api = &ctx.api;
        let (cards, issues) = tokio::try_join!(list_pending_cards(ctx), list_waiting_issues(ctx))?;
        let (halted_runs, unknown_steps, company) = tokio::try_join!(
            list_halted_runs(api),
            list_unknown_steps(api),
            get_account(api, Level::Company, ""),
        )?;
        let card_views = CardView::load_all(api, cards.cards).await?;
        let answered_card = match ctx.query.get("done").as_str() {
            "" => None,
            id => Some(get_card(api, id).await?),
        };
        Ok(Self {
            cards: card_views,
            later_cards_token: cards.next_page_token,
            issues,
            halted_runs,
            unknown_steps,
            is_company_paused: company.is_some_and(|account| account.paused),
            answered_card,
        })
    }

    fn is_empty(&self) -> bool {
        self.cards.is_empty()
            && self.issues.situations.is_empty()
            && self.halted_runs.is_empty()
            && self.unknown_steps.is_empty()
    }

    fn render(&self, ctx: &PageContext) -> Markup {
        html! {
            (heading("Inbox", "What waits for a person, oldest first. Silence is a no."))
            (self.notices())
            div #cards .stack data-live="keep" data-events="/events" {
                @for card in &self.cards { (card.render(ctx, &FormData::default())) }
            }
            div #rest data-live="swap" {
                (next_page_link(&ctx.query, "page", &self.later_cards_token, "Later cards"))
                @if self.is_empty() { (empty_state("Nothing is waiting", WHEN_EMPTY)) }
                @if !self.halted_runs.is_empty() {
                    h2 { "Runs that are halted" }
                    (runs::runs_table(ctx, &self.halted_runs))
                }
                @if !self.unknown_steps.is_empty() { (self.unknown_steps()) }
                @if !self.issues.situations.is_empty() { (self.waiting_issues(ctx)) }
                @if let Some(note) = held_back(self.issues.held_back) { p.note.warn { (note) } }
            }
            p.keys.quiet {
                kbd { "j" } " and " kbd { "k" } " move between cards, and "
                kbd { "Tab" } " within one."
            }
        }
    }

    fn notices(&self) -> Markup {
        html! {
            @if let Some(card) = &self.answered_card {
                p.note.good role="status" {
                    "The card is " (with_spaces(card.state())) ". "
                    a href={ "/cards/" (card.id) } { "See it" }
                }
            }
            @if self.is_company_paused {
                p.note.warn {
                    "The company is paused, so no run starts. "
                    a href="/spend" { "See Spend" }
                }
            }
        }
    }

    fn unknown_steps(&self) -> Markup {
        html! {
            h2 { "Steps whose outcome is unknown" }
            ul.panel.rows {
                @for step in &self.unknown_steps {
                    li {
                        p.meta {
                            a.name href={ "/runs/" (step.run_id) } { (stamped_inline(&step.tool)) }
                            span { (ago(step.create_time)) }
                        }
                    }
                }
            }
        }
    }

    fn waiting_issues(&self, ctx: &PageContext) -> Markup {
        html! {
            h2 { "Issues that need a person" }
            ul.panel.rows {
                @for situation in &self.issues.situations {
                    li {
                        (issues::row(ctx, situation))
                        (stamped_block(&issues::handoff_of(situation).action))
                    }
                }
            }
            (next_page_link(&ctx.query, "issues", &self.issues.next_page_token, "Later issues"))
        }
    }
}

async fn list_pending_cards(ctx: &PageContext) -> Result<ListCardsResponse> {
    let request = ListCardsRequest {
        state: CardState::Pending.into(),
        page_size: LIST_SIZE,
        page_token: ctx.query.get("page"),
        ..Default::default()
    };
    Ok(ctx.api.cards().list_cards(request).await?.into_inner())
}

async fn list_waiting_issues(ctx: &PageContext) -> Result<ListSituationsResponse> {
    let request = ListSituationsRequest {
        for_people: true,
        page_size: LIST_SIZE,
        page_token: ctx.query.get("issues"),
        ..Default::default()
    };
    let response = ctx.api.issues().list_situations(request).await?;
    Ok(response.into_inner())
}

async fn list_halted_runs(api: &Channel) -> Result<Vec<Run>> {
    let request = ListRunsRequest {
        halted_only: true,
        page_size: LIST_SIZE,
        ..Default::default()
    };
    Ok(api.runs().list_runs(request).await?.into_inner().runs)
}

async fn list_unknown_steps(api: &Channel) -> Result<Vec<Step>> {
    let request = ListStepsRequest {
        state: StepState::Unknown.into(),
        page_size: LIST_SIZE,
        ..Default::default()
    };
    Ok(api.steps().list_steps(request).await?.into_inner().steps)
}
